//! Finds the DWARF unit that describes an address, and parses only that one.
//!
//! `addr2line` begins by parsing the head of every unit, and the C library has thousands. So where
//! `.debug_aranges` names an address's unit, that is given to it as if it were the only one.

use super::{Bytes, Input};
use crate::ranges::Ranges;
use gimli::{DebugAranges, DebugInfo, DwarfSections, NativeEndian, Reader};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

pub(super) type Context = addr2line::Context<Bytes>;

/// The contents of `.debug_info`.
pub(super) enum Info {
    Loaded(Bytes),
    /// A file in the cache, which nothing writes to.
    Cached(Input),
}

impl Info {
    fn read(&self, offset: u64, length: u64) -> Option<Bytes> {
        match self {
            Self::Loaded(all) => {
                let end = offset.checked_add(length).filter(|&end| end <= all.len() as u64)?;
                Some(all.range(offset as usize..end as usize))
            }
            Self::Cached(all) => all.part(offset, length)?.load().filter(|_| all.is_unchanged()),
        }
    }

    fn len(&self) -> u64 {
        match self {
            Self::Loaded(all) => all.len() as u64,
            Self::Cached(all) => all.len(),
        }
    }

    /// The size of the unit at `offset`, unless that is in the 64-bit format.
    fn unit_size(&self, offset: u64) -> Option<u64> {
        let length = self.read(offset, 4)?.read_initial_length().ok()?.0;
        Some(length as u64 + 4)
    }
}

pub(super) struct Units {
    info: Info,
    /// All the other sections.
    sections: DwarfSections<Bytes>,
    supplement: Option<DwarfSections<Bytes>>,
    /// The offset of the unit of each address, and of all units, that `.debug_aranges` lists.
    ranges: Ranges<u64>,
    listed: FxHashSet<u64>,
    lists_all: OnceCell<bool>,
    /// By offset. `None` for a unit that cannot stand alone.
    single: RefCell<FxHashMap<u64, Option<Rc<Context>>>>,
    whole: OnceCell<Option<Rc<Context>>>,
}

impl Units {
    pub fn new(
        info: Info,
        sections: DwarfSections<Bytes>,
        supplement: Option<DwarfSections<Bytes>>,
    ) -> Self {
        // Units that share a supplement refer to it, and to each other.
        let table = supplement.is_none().then(|| table(&sections.debug_aranges).ok()).flatten();
        let (ranges, listed) = table.unwrap_or_default();
        let (lists_all, single, whole) = Default::default();
        Self { info, sections, supplement, ranges, listed, lists_all, single, whole }
    }

    /// What knows about `address`, if anything may.
    pub fn context(&self, address: u64) -> Option<Rc<Context>> {
        let single = match self.ranges.get(address) {
            Some(&unit) => {
                self.single.borrow_mut().entry(unit).or_insert_with(|| self.parse_one(unit)).clone()
            }
            None if *self.lists_all.get_or_init(|| self.are_all_listed()) => return None,
            None => None,
        };
        single.or_else(|| self.whole.get_or_init(|| self.parse_all()).clone())
    }

    /// Whether `.debug_aranges` has `address` in code that the linker kept.
    pub fn lists(&self, address: u64) -> bool {
        self.ranges.get(address).is_some()
    }

    /// Whether all of the units were needed, and could not be parsed.
    pub fn is_damaged(&self) -> bool {
        self.whole.get().is_some_and(Option::is_none)
    }

    fn are_all_listed(&self) -> bool {
        let next = |&offset: &u64| {
            Some(offset + self.listed.get(&offset).and_then(|_| self.info.unit_size(offset))?)
        };
        std::iter::successors(Some(0), next).last() == Some(self.info.len())
    }

    fn parse_one(&self, offset: u64) -> Option<Rc<Context>> {
        let mut dwarf = self.sections.borrow(Bytes::clone);
        dwarf.debug_info = DebugInfo::from(self.info.read(offset, self.info.unit_size(offset)?)?);
        dwarf.debug_aranges = DebugAranges::from(Bytes::new([].into(), NativeEndian::default()));
        // The unit now lies at offset 0, where any reference by offset would find something else.
        has_only_own_references(&dwarf).ok().filter(|&is_so| is_so)?;
        Context::from_dwarf(dwarf).ok().map(Rc::new)
    }

    fn parse_all(&self) -> Option<Rc<Context>> {
        let mut dwarf = self.sections.borrow_with_sup(self.supplement.as_ref(), Bytes::clone);
        dwarf.debug_info = DebugInfo::from(self.info.read(0, self.info.len())?);
        Context::from_dwarf(dwarf).ok().map(Rc::new)
    }
}

fn table(aranges: &DebugAranges<Bytes>) -> gimli::Result<(Ranges<u64>, FxHashSet<u64>)> {
    let (mut ranges, mut units) = (Ranges::default(), FxHashSet::default());
    let mut headers = aranges.headers();
    while let Some(header) = headers.next()? {
        let (unit, mut entries) = (header.debug_info_offset().0 as u64, header.entries());
        units.insert(unit);
        while let Some(gimli::Range { begin, end }) = entries.next()?.map(|it| it.range()) {
            // The linker moves what it discards to address 0.
            if begin != 0 {
                ranges.insert(begin..end, unit);
            }
        }
    }
    Ok((ranges, units))
}

/// Whether the first unit's entries refer to each other only by their place within it.
fn has_only_own_references(dwarf: &gimli::Dwarf<Bytes>) -> gimli::Result<bool> {
    let Some(header) = dwarf.units().next()? else { return Ok(false) };
    let abbreviations = dwarf.abbreviations(&header)?;
    let mut entries = header.entries_raw(&abbreviations, None)?;
    while !entries.is_empty() {
        let attributes = entries.read_abbreviation()?.map_or(&[][..], |it| it.attributes());
        let may_leave = |form| matches!(form, gimli::DW_FORM_ref_addr | gimli::DW_FORM_indirect);
        if attributes.iter().any(|it| may_leave(it.form())) {
            return Ok(false);
        }
        entries.skip_attributes(attributes)?;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::super::layout::Layout;
    use super::*;

    fn frames(context: Option<Rc<Context>>, address: u64) -> Vec<String> {
        let Some(context) = context else { return Vec::new() };
        let mut frames = context.find_frames(address).skip_all_loads().unwrap();
        Vec::from_iter(std::iter::from_fn(|| frames.next().unwrap()).map(|frame| {
            let name = frame.function.map(|it| it.name.to_string_lossy().unwrap().into_owned());
            format!("{name:?} {:?}", frame.location.map(|it| (it.file, it.line)))
        }))
    }

    #[test]
    fn one_unit_gives_what_all_of_them_do() {
        let program = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
        let file = Layout::read(program.into()).unwrap();
        let load = |name| file.section(name).and_then(|section| file.load(section));
        let sections = DwarfSections::load(|id| {
            Ok::<_, ()>(load(id.name()).unwrap_or(Bytes::new([].into(), NativeEndian::default())))
        });
        let units = Units::new(Info::Loaded(load(".debug_info").unwrap()), sections.unwrap(), None);
        let (whole, text) = (units.parse_all(), file.section(".text").unwrap());
        for address in (text.address..).step_by(text.size() as usize / 50).take(50) {
            let expected = frames(whole.clone(), address);
            assert_eq!(frames(units.context(address), address), expected, "at {address:#x}");
        }
        assert!(units.single.borrow().values().flatten().count() > 5);
    }
}
