//! The kernel's interface.

pub mod attr;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod host;
pub mod mmap;
pub mod records;
pub mod ring_buffer;
pub mod thread_identity;

mod calls;
mod errors;

pub use calls::*;
pub use errors::system_failure;
