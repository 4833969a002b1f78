//! Lays a recording's files out in one address space, as pprof's `-disasm` and `-list` need.
//!
//! A recording has offsets in files, which may have been at other addresses in each process. pprof
//! finds an address's offset from its mapping, and tells files apart by address alone.

use super::proto::Mapping;
use crate::model::{Frame, Id, Library, Profile};
use std::ops::Range;

/// Each file has this many bytes of addresses to itself.
const ROOM: u64 = 1 << 36;

/// For each library that is a file, the offsets from the start of the first segment that a frame is
/// in, to the last frame.
pub(super) struct Spans(Vec<Option<Range<u64>>>);

impl Spans {
    pub fn new(profile: &Profile) -> Self {
        let mut spans = vec![None::<Range<u64>>; profile.libraries.len()];
        for (_, frame) in profile.frames.iter() {
            let id = profile.functions[frame.function].library;
            let library = &profile.libraries[id];
            let offset = frame.address.filter(|&it| it < ROOM && !library.path.starts_with('['));
            let Some(offset) = offset else { continue };
            let segments =
                library.segments.iter().map(|it| it.offset..it.offset.saturating_add(it.size));
            let segment =
                segments.into_iter().find(|it| it.contains(&offset)).unwrap_or(0..offset + 1);
            let span = spans[id.index()].get_or_insert(segment.clone());
            *span = span.start.min(segment.start)..span.end.max(segment.end).min(ROOM);
        }
        Self(spans)
    }

    /// 0 if it has none.
    pub fn address(&self, profile: &Profile, frame: &Frame) -> u64 {
        let library = profile.functions[frame.function].library;
        match (frame.address, &self.0[library.index()]) {
            (Some(offset), Some(_)) => base(library).wrapping_add(offset),
            (address, _) => address.unwrap_or(0),
        }
    }

    /// A mapping that has only its addresses.
    pub fn mapping(&self, library: Id<Library>) -> Mapping {
        let Some(span) = &self.0[library.index()] else { return Mapping::default() };
        let [memory_start, memory_limit] = [span.start, span.end].map(|it| base(library) + it);
        Mapping { memory_start, memory_limit, file_offset: span.start, ..Mapping::default() }
    }
}

fn base(library: Id<Library>) -> u64 {
    (library.index() as u64 + 1) * ROOM
}
