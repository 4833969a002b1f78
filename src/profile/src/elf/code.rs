//! A function's machine code, with its lines and the names of what it calls.

use super::Elf;
use crate::disassemble::sweep;
use crate::listing::{describe, Places};
use crate::model::{Listing, ListingKind, MAX_FUNCTION_BYTES};
use crate::source_text::SourceText;
use std::ops::Range;
use std::path::Path;

/// How much is taken from a sampled instruction on, where nothing says what function it is in.
const UNBOUNDED_BYTES: u64 = 64;
const LONGEST_INSTRUCTION: u64 = 15;
/// Go's tables are read from a function's start for each address, so larger ones get no lines.
const MAX_GO_BYTES: usize = 32 << 10;

impl Elf {
    /// The offsets of the function at `offset`.
    pub fn code_range(&self, offset: u64) -> Option<Range<u64>> {
        let segment = self.segments.iter().find(|segment| segment.offsets.contains(&offset))?;
        let address = self.address_of(offset)?;
        let covered = || self.table_entry(address).map(|(range, _)| range);
        let range = (self.plt.stub(address).or_else(|| self.names.symbols.range(address)))
            .or_else(covered)
            .or_else(|| self.names.symbols.extent(address))
            .filter(|range| range.contains(&address))
            .unwrap_or(address..address.saturating_add(UNBOUNDED_BYTES));
        let start = offset.checked_sub(address - range.start)?.max(segment.offsets.start);
        Some(start..offset.saturating_add(range.end - address).min(segment.offsets.end))
    }

    /// The code at `offsets`, unless it is too large, or the file is closed or has changed.
    pub fn listing(&self, offsets: Range<u64>) -> Option<Listing> {
        let mut listing = self.bare_listing(offsets)?;
        self.describe(&mut listing);
        Some(listing)
    }

    /// The instructions that begin within `wanted`, of the function at `function`, and their offsets.
    pub fn excerpt(
        &self,
        function: Range<u64>,
        wanted: Range<u64>,
    ) -> Option<(Range<u64>, Listing)> {
        let end = function.end.min(wanted.end.saturating_add(LONGEST_INSTRUCTION));
        let mut listing = self.bare_listing(function.start..end)?;
        // Only a walk from the function's start tells where x86 instructions begin.
        let all = sweep(listing.arch()?, &listing.bytes, function.start)
            .map(|(at, it)| at..at + it.length as u64);
        let within =
            all.skip_while(|it| it.start < wanted.start).take_while(|it| it.start < wanted.end);
        let range = within.reduce(|first, last| first.start..last.end)?;
        let [start, end] =
            [range.start, range.end].map(|offset| (offset - function.start) as usize);
        (listing.bytes, listing.kind) = (listing.bytes[start..end].into(), ListingKind::Excerpt);
        listing.address = listing.address.checked_add(start as u64)?;
        self.describe(&mut listing);
        Some((range, listing))
    }

    fn bare_listing(&self, offsets: Range<u64>) -> Option<Listing> {
        let (file, _) = self.open.as_ref().filter(|(file, _)| !file.lacks_code)?;
        let length = Some(offsets.end - offsets.start).filter(|&it| it <= MAX_FUNCTION_BYTES)?;
        let mut bytes = vec![0; length as usize];
        self.read_code(offsets.start, &mut bytes)?;
        let mut listing = Listing::new(file.arch?, self.address_of(offsets.start)?, bytes);
        listing.built = self.modified();
        Some(listing)
    }

    /// When the file was last written, in nanoseconds since 1970.
    pub fn modified(&self) -> Option<u64> {
        self.open.as_ref()?.0.input.modified()
    }

    /// Gives `listing`, which has this file's code, its lines and names.
    pub fn describe(&self, listing: &mut Listing) {
        let start = listing.address;
        let go = self.go.as_ref().filter(|go| go.function_at(start).is_some());
        let dwarf = self.names.dwarf().filter(|it| go.is_none() && !it.is_only_in_discarded(start));
        let go = go.filter(|_| listing.bytes.len() <= MAX_GO_BYTES);
        let places_at = |address, places: &mut Places| {
            for source in go.and_then(|go| go.sources(address)).unwrap_or_default() {
                let name = source.name.as_ref().map(String::as_bytes);
                places.push(name, source.file.as_deref(), source.line);
            }
            if let Some(dwarf) = dwarf {
                // What was found before any damage is of no use without its outer functions.
                if dwarf.visit(address, |name, file, line| places.push(name, file, line)).is_err() {
                    places.clear();
                }
            }
        };
        describe(listing, places_at, |address| self.name_of_target(address));

        let mut known = self.checksums.borrow_mut();
        for file in &mut listing.files {
            // A file that is older than the program is taken to be what was compiled.
            let of_text = || {
                let text =
                    SourceText::read(Some(Path::new(&file.path)).filter(|it| it.is_absolute())?);
                let built = i128::from(listing.built?);
                Some(text.ok().filter(|text| text.modified <= built)?.checksum())
            };
            let find =
                || dwarf.and_then(|dwarf| dwarf.checksum(start, &file.path)).or_else(of_text);
            file.checksum = *known.entry(file.path.clone()).or_insert_with(find);
        }
    }

    /// The function that `address` is in, or that the global offset table points to there.
    fn name_of_target(&self, address: u64) -> Option<String> {
        let function = |address: u64| {
            let range = self.names.symbols.range(address);
            let covered = || self.table_entry(address).map(|(range, _)| range);
            let start = range.or_else(covered).map(|range| range.start);
            let name = (self.go.as_ref().and_then(|go| go.name_at(address)))
                .or_else(|| self.names.symbols.name(address, start))?;
            Some(match start.map_or(0, |start| address.wrapping_sub(start)) {
                0 => name,
                within => format!("{name}+{within:#x}"),
            })
        };
        let stored = || {
            let mut pointer = [0; 8];
            self.open.as_ref()?.0.at(address)?.read_exact_at(&mut pointer, 0)?;
            Some(u64::from_le_bytes(pointer))
        };
        (self.plt.name(address))
            .or_else(|| self.plt.name_in_slot(address, stored, function))
            .or_else(|| function(address))
    }
}
