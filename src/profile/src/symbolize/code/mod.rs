//! Where code gets its names. A new runtime or format is one more [`CodeSource`].

mod generated;
mod image;
mod jitdump;
mod jitdump_format;
mod kallsyms;
mod kept_code;
mod kernel_list;
mod kernel_table;
mod perf_map;
mod symbol_frame;

pub(super) use generated::Generated;
pub(super) use image::{Images, SharedImage};
#[cfg(feature = "fuzzing")]
pub use jitdump::fuzz as fuzz_jitdump;
pub(super) use kallsyms::Kallsyms;
pub(crate) use perf_map::unambiguous_names;

use super::context::Context;
use crate::unwind::Rule;

pub(super) trait CodeSource {
    /// Adds to the stack in hand the frames that were at `position` at `cx.time`, innermost first,
    /// and says how to leave that code. A name that cannot be proved to have held at that time is
    /// left as an address, and counted in `cx.state`.
    fn add_frames(&mut self, position: u64, cx: &mut Context<'_>) -> Rule;
}
