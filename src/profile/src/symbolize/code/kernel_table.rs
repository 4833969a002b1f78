//! The kernel's own functions, which hold for the whole boot, as a table in the cache.
//!
//! It is searched where it lies, since a short run needs only a few names. It has the number of rows,
//! the rows in order of address, and the names.

use super::kernel_list::{Symbols, MAX_FUNCTION_BYTES};
use crate::cache::Cache;
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::BufRead;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Row {
    address: u64,
    /// Where the name is in the file. It is empty unless this is a function.
    name_offset: u32,
    name_length: u32,
}

const FIRST_ROW: u64 = size_of::<u64>() as u64;

pub(super) struct KernelTable {
    file: File,
    rows: u64,
    pub addresses: Range<u64>,
    known: FxHashMap<u64, Option<String>>,
}

impl KernelTable {
    /// The table for the boot `boot_id`, which is made from `list` if need be.
    pub fn of(boot_id: &str, mut list: impl BufRead, cache: &Cache) -> Option<Self> {
        // The start of the list differs if its addresses have since been hidden from this user.
        let name = format!("kernel-1-{boot_id}-{:x}", crc32fast::hash(list.fill_buf().ok()?));
        let (file, _) = cache.get(&name).or_else(|| {
            cache.put(&name, &encode(Symbols::new(Some(list)).own_text()?))?;
            cache.get(&name)
        })?;
        let rows: u64 = read(&file, 0)?;
        let addresses = row(&file, 0)?.address..row(&file, rows.checked_sub(1)?)?.address;
        Some(Self { file, rows, addresses, known: FxHashMap::default() })
    }

    /// The function at one of [`addresses`](Self::addresses).
    pub fn name(&mut self, address: u64) -> Option<&str> {
        let search = || {
            let (mut at_or_before, mut after) = (0, self.rows - 1);
            while after - at_or_before > 1 {
                let middle = at_or_before.midpoint(after);
                match row(&self.file, middle)?.address <= address {
                    true => at_or_before = middle,
                    false => after = middle,
                }
            }
            let found = row(&self.file, at_or_before)?;
            address.checked_sub(found.address).filter(|&it| it < MAX_FUNCTION_BYTES)?;
            let mut name = vec![0; found.name_length as usize];
            self.file.read_exact_at(&mut name, found.name_offset.into()).ok()?;
            String::from_utf8(name).ok().filter(|name| !name.is_empty())
        };
        self.known.entry(address).or_insert_with(search).as_deref()
    }
}

fn read<T: FromBytes + IntoBytes>(file: &File, offset: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    file.read_exact_at(value.as_mut_bytes(), offset).ok().map(|()| value)
}

fn row(file: &File, number: u64) -> Option<Row> {
    read(file, FIRST_ROW + number * size_of::<Row>() as u64)
}

fn encode<'a>(symbols: impl ExactSizeIterator<Item = (u64, Option<&'a str>)> + Clone) -> Vec<u8> {
    let mut bytes = (symbols.len() as u64).as_bytes().to_vec();
    let mut name_offset = (bytes.len() + symbols.len() * size_of::<Row>()) as u32;
    for (address, name) in symbols.clone() {
        let name_length = name.map_or(0, str::len) as u32;
        bytes.extend_from_slice(Row { address, name_offset, name_length }.as_bytes());
        name_offset += name_length;
    }
    symbols.filter_map(|(_, name)| name).for_each(|name| bytes.extend_from_slice(name.as_bytes()));
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "5000 T _stext\n5000 T first\n5100 D table\n5200 t second\n95200 t far\n\
        95300 T _etext\n99000 t one\t[m]\n";

    #[test]
    fn the_table_names_what_the_list_does_and_only_for_the_same_list() {
        let home = tempfile::tempdir().unwrap();
        let cache = Cache::at(home.path().join("cache"), 1 << 20).unwrap();
        for _made_and_found in 0..2 {
            let mut table = KernelTable::of("boot", LIST.as_bytes(), &cache).unwrap();
            assert_eq!(
                (table.addresses.clone(), table.name(0x5000)),
                (0x5000..0x95300, Some("first"))
            );
            let mut list = Symbols::new(Some(LIST.as_bytes()));
            for address in table.addresses.clone().step_by(0x100) {
                assert_eq!(table.name(address), list.name(address).map(|(name, _)| name));
            }
        }
        assert!(KernelTable::of("boot", &b"0000 T _stext\n0000 T _etext\n"[..], &cache).is_none());
    }
}
