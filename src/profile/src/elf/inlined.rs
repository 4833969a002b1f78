//! Counts the places where a function was inlined.

use super::Bytes;
use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitOffset};
use rustc_hash::FxHashMap;

/// How many references may lie between an inlined copy and the entry with its name.
const MAX_REFERENCES: usize = 8;

/// The number of inlined copies of the functions whose symbol, or failing that whose plain name,
/// `is_it` accepts. `None` if the debug information is damaged or is in split units, or if it shows
/// no copy and says nothing of the code at one of the functions' `addresses`.
pub(super) fn copies(
    dwarf: &Dwarf<Bytes>,
    addresses: &[u64],
    is_it: impl Fn(&str) -> bool,
) -> Option<u64> {
    let names = Names { own: Units::of(dwarf)?, supplement: dwarf.sup().and_then(Units::of) };
    let mut total = 0;
    for unit in &names.own.units {
        if unit.dwo_id.is_some() {
            return None;
        }
        for (origin, count) in origins(unit).ok()? {
            let name = names.follow(&names.own, unit, origin, MAX_REFERENCES);
            total += if name.is_some_and(|name| is_it(&name)) { count } else { 0 };
        }
    }
    // One library that was built with -g gives a whole program debug sections.
    (total > 0 || addresses.iter().all(|&address| names.own.describe(address))).then_some(total)
}

/// A reference to another entry, by what its offset is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reference {
    Unit(UnitOffset),
    File(DebugInfoOffset),
    Supplement(DebugInfoOffset),
}

impl Reference {
    fn of(value: AttributeValue<Bytes>) -> Option<Self> {
        match value {
            AttributeValue::UnitRef(offset) => Some(Self::Unit(offset)),
            AttributeValue::DebugInfoRef(offset) => Some(Self::File(offset)),
            AttributeValue::DebugInfoRefSup(offset) => Some(Self::Supplement(offset)),
            _ => None,
        }
    }
}

/// The functions that are inlined in `unit`, and how often each is.
fn origins(unit: &Unit<Bytes>) -> gimli::Result<FxHashMap<Reference, u64>> {
    let (mut entries, mut origins) = (unit.entries_raw(None)?, FxHashMap::default());
    while !entries.is_empty() {
        let Some(entry) = entries.read_abbreviation()? else { continue };
        if entry.tag() != gimli::DW_TAG_inlined_subroutine {
            entries.skip_attributes(entry.attributes())?;
            continue;
        }
        for &specification in entry.attributes() {
            let attribute = entries.read_attribute(specification)?;
            let is_origin = attribute.name() == gimli::DW_AT_abstract_origin;
            if let Some(origin) = Reference::of(attribute.value()).filter(|_| is_origin) {
                *origins.entry(origin).or_default() += 1;
            }
        }
    }
    Ok(origins)
}

struct Units<'a> {
    dwarf: &'a Dwarf<Bytes>,
    /// In order of offset.
    units: Vec<Unit<Bytes>>,
}

impl<'a> Units<'a> {
    fn of(dwarf: &'a Dwarf<Bytes>) -> Option<Self> {
        let (mut headers, mut units) = (dwarf.units(), Vec::new());
        while let Some(header) = headers.next().ok()? {
            units.push(dwarf.unit(header).ok()?);
        }
        Some(Self { dwarf, units })
    }

    /// Whether the code at the link address `address` is in some unit.
    fn describe(&self, address: u64) -> bool {
        self.units.iter().filter_map(|unit| self.dwarf.unit_ranges(unit).ok()).any(|mut ranges| {
            std::iter::from_fn(|| ranges.next().ok()?)
                .any(|range| (range.begin..range.end).contains(&address))
        })
    }

    fn at(&self, offset: DebugInfoOffset) -> Option<(&Self, &Unit<Bytes>, UnitOffset)> {
        let after = self.units.partition_point(|unit| unit.header.offset().0 <= offset.0);
        let unit = self.units[..after].last()?;
        Some((self, unit, offset.to_unit_offset(&unit.header)?))
    }
}

struct Names<'a> {
    own: Units<'a>,
    supplement: Option<Units<'a>>,
}

impl Names<'_> {
    /// The name of the entry that `reference`, which is in `unit` of `file`, leads to.
    fn follow(
        &self,
        file: &Units<'_>,
        unit: &Unit<Bytes>,
        reference: Reference,
        references_left: usize,
    ) -> Option<String> {
        let (file, unit, offset) = match reference {
            Reference::Unit(offset) => (file, unit, offset),
            Reference::File(offset) => file.at(offset)?,
            Reference::Supplement(offset) => self.supplement.as_ref()?.at(offset)?,
        };
        let entry = unit.entry(offset).ok()?;
        let text = |name| {
            let text = file.dwarf.attr_string(unit, entry.attr_value(name)?).ok()?;
            Some(String::from_utf8_lossy(text.bytes()).into_owned())
        };
        let declared = || {
            let mut links = [gimli::DW_AT_specification, gimli::DW_AT_abstract_origin].into_iter();
            let next = Reference::of(links.find_map(|link| entry.attr_value(link))?)?;
            self.follow(file, unit, next, references_left.checked_sub(1)?)
        };
        text(gimli::DW_AT_linkage_name).or_else(declared).or_else(|| text(gimli::DW_AT_name))
    }
}
