//! The contracts of the perfmon stack: events, the two protocols, the kernel's structs and the
//! bytes of a buffer. Nothing here does I/O.

#![forbid(unsafe_code)]

pub mod buffer;
pub mod extended;
pub mod mtrace;
pub mod protocol;
// Shared with the other crates of this repository, and not for programs outside it.
#[doc(hidden)]
pub mod suggest;

mod description;
mod event;
mod model;
mod refusal;
mod tables;

pub use event::{EventId, Group};
pub use model::{Arch, Model};
pub use refusal::{Refusal, Status};
pub use tables::{Encoding, Event};
