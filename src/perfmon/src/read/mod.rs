//! Readers of buffers, live or saved. They copy nothing, and no bytes make them panic.

mod merged;
mod reader;
mod snapshot;
mod ticks;

pub use merged::Merged;
pub use reader::{Entry, Fault, ReadError, Reader};
pub(crate) use snapshot::Snapshot;
pub(crate) use ticks::Ticking;
