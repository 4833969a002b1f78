//! Lays a recording's files out in one address space, as pprof's `-disasm` and `-list` need.
//!
//! A recording has offsets in files, which may have been at other addresses in each process. pprof
//! finds an address's offset from its mapping, and tells files apart by address alone. The program
//! stays where it was linked, since `go tool pprof` of Go 1.19 ignores mappings.

use super::proto::Mapping;
use crate::model::{Frame, Id, Library, Profile};
use std::ops::Range;

/// Each file has this many bytes of addresses to itself.
const ROOM: u64 = 1 << 36;

#[derive(Clone)]
struct Span {
    /// Adding this to an offset gives its address.
    base: u64,
    /// Those of the segments that frames are in.
    offsets: Range<u64>,
}

/// One for each library that is a file.
pub(super) struct Spans(Vec<Option<Span>>);

/// Whether `library` is a program, which pprof expects in the first mapping.
pub(super) fn is_program(library: &Library) -> bool {
    !library.name().starts_with('[') && !library.name().contains(".so")
}

impl Spans {
    pub fn new(profile: &Profile) -> Self {
        let program = profile.libraries.iter().find(|(_, it)| is_program(it)).map(|(id, _)| id);
        let mut spans = vec![None::<Span>; profile.libraries.len()];
        for (_, frame) in profile.frames.iter() {
            let id = profile.functions[frame.function].library;
            let library = &profile.libraries[id];
            let offset = frame.address.filter(|&it| it < ROOM && !library.path.starts_with('['));
            let Some(offset) = offset else { continue };
            let mut segments =
                library.segments.iter().map(|it| it.offset..it.offset.saturating_add(it.size));
            let segment = segments.find(|it| it.contains(&offset)).unwrap_or(0..offset + 1);
            let linked =
                library.link_address(offset).filter(|&it| it < ROOM && Some(id) == program);
            let base = linked
                .and_then(|it| it.checked_sub(offset))
                .unwrap_or((id.index() as u64 + 2) * ROOM);
            let Span { offsets, .. } =
                spans[id.index()].get_or_insert(Span { base, offsets: segment.clone() });
            *offsets = offsets.start.min(segment.start)..offsets.end.max(segment.end).min(ROOM);
        }
        Self(spans)
    }

    /// 0 if it has none.
    pub fn address(&self, profile: &Profile, frame: &Frame) -> u64 {
        let span = self.0[profile.functions[frame.function].library.index()].as_ref();
        frame.address.map_or(0, |address| address.wrapping_add(span.map_or(0, |span| span.base)))
    }

    /// A mapping that has only its addresses.
    pub fn mapping(&self, library: Id<Library>) -> Mapping {
        let Some(Span { base, offsets }) = &self.0[library.index()] else {
            return Mapping::default();
        };
        let (memory_start, memory_limit) = (base + offsets.start, base + offsets.end);
        Mapping { memory_start, memory_limit, file_offset: offsets.start, ..Mapping::default() }
    }
}
