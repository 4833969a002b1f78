//! What the symbol of some generated code says of its frame, whichever file the symbol came from.

use crate::model::{Frame, FrameKind, Library};
use crate::runtime::{is_runtime_source, Symbol};
use crate::symbolize::context::Context;
use crate::unwind::Rule;
use perfmon::gap::Kind;

/// The frame of generated code at `address`, which is called by that address if it has no symbol.
pub(super) fn frame_of(symbol: Option<Symbol<'_>>, address: u64, cx: &mut Context<'_>) -> Frame {
    let library = cx.interner.library(Library::new(Library::JIT));
    let symbol =
        symbol.unwrap_or_else(|| Symbol { name: format!("{address:#x}"), ..Symbol::default() });
    let (file, name) = (symbol.file.map(|file| cx.interner.file(file.into())), symbol.name);
    let function = cx.interner.function(name.clone(), library);
    let is_other = |file| {
        *cx.state.scripts.entry(function).or_insert((file, symbol.line)) != (file, symbol.line)
    };
    // A runtime's own modules have many, which nobody asks about.
    let is_users = symbol.file.is_some_and(|it| !is_runtime_source(it));
    if is_users && file.is_some_and(is_other) {
        cx.state.state_once(Kind::Namesakes, |gap| gap.subject(name));
    }
    Frame {
        file,
        line: symbol.line,
        address: Some(address),
        kind: FrameKind::Generated,
        ..Frame::new(function)
    }
}

/// How to leave generated code that has no unwind table.
pub(super) fn rule_of(symbol: &Symbol<'_>) -> Rule {
    match symbol.is_trampoline {
        true => Rule::Trampoline,
        false => Rule::FramePointer,
    }
}
