//! What the symbol of some generated code says of its frame, whichever file the symbol came from.

use crate::model::{Frame, FrameKind, Library};
use crate::runtime::Symbol;
use crate::symbolize::context::Context;
use crate::unwind::Rule;

/// The frame of generated code at `address`, which is called by that address if it has no symbol.
pub(super) fn frame_of(symbol: Option<Symbol<'_>>, address: u64, cx: &mut Context<'_>) -> Frame {
    let library = cx.interner.library(Library::new(Library::JIT));
    let symbol =
        symbol.unwrap_or_else(|| Symbol { name: format!("{address:#x}"), ..Symbol::default() });
    Frame {
        file: symbol.file.map(|file| cx.interner.file(file.into())),
        line: symbol.line,
        address: Some(address),
        kind: FrameKind::Generated,
        ..Frame::new(cx.interner.function(symbol.name, library))
    }
}

/// How to leave generated code that has no unwind table.
pub(super) fn rule_of(symbol: &Symbol<'_>) -> Rule {
    match symbol.is_trampoline {
        true => Rule::Trampoline,
        false => Rule::FramePointer,
    }
}
