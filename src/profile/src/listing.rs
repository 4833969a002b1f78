//! Adds to a function's bytes the line of each instruction, and the names of what it calls.

use crate::disassemble::sweep;
use crate::model::{ListedFile, Listing, Place};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The functions at one address, innermost first, as [`describe`] collects them.
#[derive(Default)]
pub(crate) struct Places {
    names: Strings,
    files: Strings,
    chain: Vec<Place>,
}

impl Places {
    /// Adds the next function outwards. Its name may be mangled.
    pub fn push(&mut self, name: Option<&[u8]>, file: Option<&str>, line: u32) {
        let name = name.map_or(0, |name| self.names.number(name));
        let file = file.map_or(0, |file| self.files.number(file.as_bytes()));
        self.chain.push(Place { caller: 0, name, file, line });
    }

    /// Takes back what was pushed for this address.
    pub fn clear(&mut self) {
        self.chain.clear();
    }
}

#[derive(Default)]
struct Strings {
    numbers: FxHashMap<Vec<u8>, u32>,
    list: Vec<String>,
}

impl Strings {
    /// Counted from 1.
    fn number(&mut self, text: &[u8]) -> u32 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            self.list.push(String::from_utf8_lossy(text).into_owned());
            self.numbers.insert(text.into(), self.list.len() as u32);
            self.list.len() as u32
        })
    }
}

/// Fills in the lines and targets of `listing`, whose files then have no checksums. `places_at`
/// pushes the functions at an address, and `name_at` names what is at an address elsewhere.
pub(crate) fn describe(
    listing: &mut Listing,
    mut places_at: impl FnMut(u64, &mut Places),
    name_at: impl Fn(u64) -> Option<String>,
) {
    let Some(arch) = listing.arch() else { return };
    let Listing { address: start, bytes, places, runs, .. } = listing;
    places.clear();
    runs.clear();
    let (mut found, mut numbers) = (Places::default(), FxHashMap::default());
    let mut references = BTreeSet::new();
    for (address, decoded) in sweep(arch, bytes, *start) {
        let is_elsewhere = |it: &u64| it.wrapping_sub(*start) >= bytes.len() as u64;
        references.extend(decoded.reference().filter(is_elsewhere));
        places_at(address, &mut found);
        let place = found.chain.drain(..).rev().fold(0, |caller, place| {
            let place = Place { caller, ..place };
            *numbers.entry(place).or_insert_with(|| {
                places.push(place);
                places.len() as u32
            })
        });
        match runs.last_mut() {
            Some((length, latest)) if *latest == place => *length += decoded.length as u32,
            _ => runs.push((decoded.length as u32, place)),
        }
    }
    listing.names = found.names.list;
    let files = found.files.list.into_iter();
    listing.files = files.map(|path| ListedFile { path, checksum: None }).collect();
    listing.targets = references.into_iter().filter_map(|it| Some((it, name_at(it)?))).collect();
}
