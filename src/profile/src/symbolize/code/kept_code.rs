//! Gives the sink a function's machine code once in each segment that samples it.

use crate::elf::Elf;
use crate::model::{Id, Library, Listing, MachineCode};
use crate::symbolize::context::Context;
use std::ops::Range;
use std::sync::Arc;

/// A large program has thousands of functions with a sample or two, whose code would be most of its
/// recording. So one in a file is kept whole once it has a sample for every so many bytes, or
/// [`ENOUGH_SAMPLES`]. Until then there are only excerpts, which reach so far each way from a sample.
const BYTES_A_SAMPLE: u64 = 512;
const ENOUGH_SAMPLES: u64 = 8;
const EXCERPT_REACH: u64 = 48;

#[derive(Default)]
pub(super) struct KeptCode {
    samples: u32,
    /// `Some(None)` if it could not be read.
    packed: Option<Option<Arc<[u8]>>>,
    /// The latest segment that has it.
    segment: Option<u64>,
    /// The excerpts that were given, each with its segment.
    excerpts: Vec<(u64, Range<u64>)>,
}

impl KeptCode {
    /// Counts a sample in the function at `range`. `name` is empty unless that was generated.
    pub fn sampled(
        &mut self,
        (library, name, range): (Id<Library>, &str, Range<u64>),
        cx: &mut Context<'_>,
        read: impl FnOnce(&Context<'_>) -> Option<Listing>,
    ) {
        self.samples = self.samples.saturating_add(1);
        if cx.state.code_after.is_none_or(|least| self.samples < least) {
            return;
        }
        self.segment = Some(cx.state.segment);
        if let Some(packed) = self.packed.get_or_insert_with(|| read(cx)?.pack()).clone() {
            cx.interner.sink.code(&MachineCode { library, name: name.into(), range, packed });
        }
    }

    /// As [`sampled`](Self::sampled), for a sample at `offset` of a file.
    pub fn sampled_in_file(
        &mut self,
        (library, elf): (Id<Library>, &Elf),
        function: Range<u64>,
        offset: u64,
        cx: &mut Context<'_>,
    ) -> Option<()> {
        let needed = ((function.end - function.start) / BYTES_A_SAMPLE).min(ENOUGH_SAMPLES);
        if u64::from(self.samples) + 1 >= needed {
            self.sampled((library, "", function.clone()), cx, |_| elf.listing(function));
            return Some(());
        }
        self.samples += 1;
        cx.state.code_after.filter(|&least| self.samples >= least)?;
        let mut wanted = offset.saturating_sub(EXCERPT_REACH)..offset.saturating_add(EXCERPT_REACH);
        for (_, given) in self.excerpts.iter().filter(|(segment, _)| *segment == cx.state.segment) {
            if given.start <= offset {
                wanted.start = wanted.start.max(given.end);
            } else {
                wanted.end = wanted.end.min(given.start);
            }
        }
        let (range, listing) =
            elf.excerpt(function, Some(wanted).filter(|it| it.contains(&offset))?)?;
        self.excerpts.push((cx.state.segment, range.clone()));
        let (name, packed) = (String::new(), listing.pack()?);
        cx.interner.sink.code(&MachineCode { library, name, range, packed });
        Some(())
    }

    /// Whether a sample has anything to add.
    pub fn is_due(&self, cx: &Context<'_>) -> bool {
        self.segment != Some(cx.state.segment)
    }
}
