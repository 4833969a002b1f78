//! Every table of unwind rules that a file and its debug file have.

use super::cfi::Cfi;
use super::layout::Layout;
use super::sframe::Sframe;
use super::Bytes;
use crate::unwind::Rule;
use gimli::{DebugFrame, EhFrame};
use std::ops::Range;

/// One program may have several, since each of its objects was compiled with its own flags.
pub(super) struct Rules {
    eh_frame: Option<Cfi<EhFrame<Bytes>>>,
    debug_frame: Option<Cfi<DebugFrame<Bytes>>>,
    sframe: Option<Sframe>,
}

impl Rules {
    pub fn read(file: &Layout, debug: Option<&Layout>) -> Self {
        let in_debug =
            || Cfi::debug_frame(debug?).filter(|_| debug.is_some_and(|it| it.input.is_unchanged()));
        Self {
            eh_frame: Cfi::eh_frame(file),
            debug_frame: Cfi::debug_frame(file).or_else(in_debug),
            sframe: Sframe::read(file),
        }
    }

    /// The addresses of the function at `address`, and how to leave it, if a table covers it.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        (self.eh_frame.as_ref().and_then(|table| table.function_at(address)))
            .or_else(|| self.debug_frame.as_ref()?.function_at(address))
            .or_else(|| self.sframe.as_ref()?.function_at(address))
    }
}
