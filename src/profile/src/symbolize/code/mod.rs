//! Where code gets its names. A new runtime or format is one more [`CodeSource`].

mod image;
mod kallsyms;
mod perf_map;

pub(super) use image::{Images, SharedImage};
pub(super) use kallsyms::Kallsyms;
pub(super) use perf_map::PerfMap;

use super::context::Context;
use crate::unwind::Rule;

pub(super) trait CodeSource {
    /// Adds to the stack in hand the frames that were at `position` at `cx.time`, innermost first,
    /// and says how to leave that code. A name that cannot be proved to have held at that time is
    /// left as an address, and counted in `cx.state`.
    fn add_frames(&mut self, position: u64, cx: &mut Context<'_>) -> Rule;
}
