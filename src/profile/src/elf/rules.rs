//! Every table of unwind rules that a file and its debug file have.

use super::cfi::{Cfi, EhFrameInFile};
use super::layout::Layout;
use super::sframe::Sframe;
use super::Bytes;
use crate::unwind::Rule;
use gimli::{DebugFrame, EhFrame};
use std::ops::Range;

/// One program may have several, since each of its objects was compiled with its own flags.
pub(super) struct Rules {
    eh_frame: Option<Cfi<EhFrame<Bytes>>>,
    /// In place of `eh_frame`.
    in_file: Option<EhFrameInFile>,
    debug_frame: Option<Cfi<DebugFrame<Bytes>>>,
    sframe: Option<Sframe>,
}

impl Rules {
    pub fn read(file: &Layout, debug: Option<&Layout>, low_memory: bool) -> Self {
        let in_file = low_memory.then(|| EhFrameInFile::new(file)).flatten();
        let in_debug =
            || Cfi::debug_frame(debug?).filter(|_| debug.is_some_and(|it| it.input.is_unchanged()));
        Self {
            eh_frame: in_file.is_none().then(|| Cfi::eh_frame(file)).flatten(),
            in_file,
            debug_frame: Cfi::debug_frame(file).or_else(in_debug),
            sframe: Sframe::read(file),
        }
    }

    /// The addresses of the function at `address`, and how to leave it, if a table covers it.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        (self.eh_frame.as_ref().and_then(|table| table.function_at(address)))
            .or_else(|| self.in_file.as_ref()?.function_at(address))
            .or_else(|| self.debug_frame.as_ref()?.function_at(address))
            .or_else(|| self.sframe.as_ref()?.function_at(address))
    }
}
