//! Gives the sink a function's machine code once in each segment that samples it.

use crate::model::{Id, Library, Listing, MachineCode};
use crate::symbolize::context::Context;
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct KeptCode {
    samples: u32,
    /// `Some(None)` if it could not be read.
    packed: Option<Option<Arc<[u8]>>>,
    /// The latest segment that has it.
    segment: Option<u64>,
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

    /// Whether a sample has anything to add.
    pub fn is_due(&self, cx: &Context<'_>) -> bool {
        self.segment != Some(cx.state.segment)
    }
}
