//! What a process has mapped where, at the time of the record in hand.
//!
//! Records keep this true, since Linux reports each new executable mapping. Once records are lost,
//! an address may hold another file than the last one reported. The host then says what is mapped
//! now, and for earlier samples an address is believed only if both agree.

use super::code::SharedImage;
use super::context::Context;
use crate::ranges::Ranges;
use perfmon::buffer::Mapping;
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone)]
pub(super) struct Region {
    pub image: SharedImage,
    /// Adding this to an address, with wrapping, gives its offset in the file.
    pub to_offset: u64,
    /// Whether files have taken turns here, so that one may have left and come back unseen.
    is_reused: bool,
    /// The file that this memory replaced. A program may copy its code there, to get huge pages.
    pub original: Option<Rc<Original>>,
}

pub(super) struct Original {
    pub image: SharedImage,
    pub to_offset: u64,
    /// Whether the memory holds the file's code.
    pub is_copied: OnceCell<bool>,
}

impl Original {
    /// Whether the process `pid` has the file's code at `address` now.
    pub fn is_at(&self, pid: u32, address: u64, cx: &Context<'_>) -> bool {
        const COMPARED_BYTES: usize = 256;

        let memory = cx.host.memory(pid, address, COMPARED_BYTES);
        self.image.borrow_mut().has_code(address.wrapping_add(self.to_offset), &memory, cx)
    }
}

impl Region {
    fn is_same(&self, other: &Self) -> bool {
        let is_anonymous = |region: &Self| region.image.borrow().is_anonymous();
        Rc::ptr_eq(&self.image, &other.image) && self.to_offset == other.to_offset
            || is_anonymous(self) && is_anonymous(other)
    }
}

pub(super) enum Found<'a> {
    Region(&'a Region),
    /// Records were lost, and what was here cannot be proved.
    Unproved,
    Unmapped,
}

/// A clone shares its table with the original until either changes.
#[derive(Clone, Default)]
pub(super) struct AddressSpace {
    regions: Rc<Ranges<Region>>,
    /// What the host had at a later time, and that time.
    later: Option<(Rc<Ranges<Region>>, u64)>,
    /// Addresses whose contents changed with no record, and a time by which they had.
    changed: Vec<(Range<u64>, u64)>,
}

impl AddressSpace {
    pub fn map(&mut self, mapping: &Mapping<'_>, image: SharedImage) {
        let to_offset = mapping.offset.wrapping_sub(mapping.start);
        let mut region = Region { image, to_offset, is_reused: false, original: None };
        let range = range_of(mapping);
        region.is_reused = self
            .regions
            .overlapping(range.clone())
            .any(|old| old.is_reused || !old.is_same(&region));
        if region.image.borrow().is_anonymous() {
            region.original = self.regions.overlapping(range.clone()).find_map(|old| {
                let (image, to_offset) = match &old.original {
                    Some(original) => (original.image.clone(), original.to_offset),
                    None if old.image.borrow().is_anonymous() => return None,
                    None => (old.image.clone(), old.to_offset),
                };
                Some(Original { image, to_offset, is_copied: OnceCell::new() }.into())
            });
        }
        Rc::make_mut(&mut self.regions).insert(range, region);
    }

    /// Forgets what is at the addresses of `mapping`.
    pub fn unmap(&mut self, mapping: &Mapping<'_>) {
        Rc::make_mut(&mut self.regions).remove(range_of(mapping));
    }

    /// Believes only what agrees with `later` until `time`, and from then on is `later`.
    pub fn doubt_until(&mut self, time: u64, later: Self) {
        self.later = Some((later.regions, time));
    }

    /// Believes nothing of the addresses of `mapping` until `time`.
    pub fn doubt_addresses(&mut self, mapping: &Mapping<'_>, time: u64) {
        let change = (range_of(mapping), time);
        if !self.changed.contains(&change) {
            self.changed.push(change);
        }
    }

    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &Region> {
        self.regions.overlapping(range)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.later.is_some()
    }

    /// Moves on to `time`.
    pub fn advance(&mut self, time: u64) {
        self.changed.retain(|(_, until)| time < *until);
        if let Some((regions, _)) = self.later.take_if(|(_, until)| *until <= time) {
            self.regions = regions;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.regions.is_empty()
    }

    pub fn find(&self, address: u64) -> Found<'_> {
        if self.changed.iter().any(|(range, _)| range.contains(&address)) {
            return Found::Unproved;
        }
        let region = self.regions.get(address);
        let Some((later, _)) = &self.later else {
            return region.map_or(Found::Unmapped, Found::Region);
        };
        match (region, later.get(address)) {
            (Some(region), Some(later)) if region.is_same(later) && !region.is_reused => {
                Found::Region(region)
            }
            _ => Found::Unproved,
        }
    }
}

pub(super) fn range_of(mapping: &Mapping<'_>) -> Range<u64> {
    mapping.start..mapping.start.saturating_add(mapping.length)
}
