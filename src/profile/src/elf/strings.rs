//! The names of a file's symbols, which are most of what naming its code would hold in memory.

use super::Input;
use std::borrow::Cow;

/// Most names are shorter.
const FIRST_READ: u64 = 256;

/// String tables, one after another.
#[derive(Default)]
pub(super) struct Strings {
    /// The first table, if it stays in its file, with its size.
    in_file: Option<(Input, u32)>,
    loaded: Vec<u8>,
}

impl Strings {
    /// Adds a table of `size` bytes, and gives the offset at which it begins.
    pub fn add(&mut self, table: Input, size: u32, may_stay_in_file: bool) -> Option<u32> {
        let (start, loaded) = (self.in_file.as_ref().map_or(0, |it| it.1), self.loaded.len());
        let first = start.checked_add(loaded.try_into().ok()?)?;
        if may_stay_in_file && first == 0 && u64::from(size) > super::LARGE_TABLE_BYTES {
            self.in_file = Some((table, size));
        } else {
            self.loaded.resize(loaded + size as usize, 0);
            table.read_exact_at(&mut self.loaded[loaded..], 0)?;
        }
        Some(first)
    }

    pub fn is_in_file(&self) -> bool {
        self.in_file.is_some()
    }

    /// The string at `offset`, and perhaps more after its NUL. It is empty if there is none, or if
    /// its file has changed.
    pub fn from(&self, offset: u32) -> Cow<'_, [u8]> {
        let start = match &self.in_file {
            Some((table, size)) if offset < *size => {
                return read(table, offset.into(), (size - offset).into())
                    .unwrap_or_default()
                    .into()
            }
            in_file => in_file.as_ref().map_or(0, |it| it.1),
        };
        self.loaded.get((offset - start) as usize..).unwrap_or_default().into()
    }
}

fn read(table: &Input, offset: u64, left: u64) -> Option<Vec<u8>> {
    let mut length = FIRST_READ;
    loop {
        let mut bytes = vec![0; length.min(left) as usize];
        table.read_exact_at(&mut bytes, offset)?;
        if length >= left || bytes.contains(&0) {
            return table.is_unchanged().then_some(bytes);
        }
        length *= 8;
    }
}
