//! The kernel's interface.

pub mod attr;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod host;
pub mod mmap;
pub mod records;
pub mod ring_buffer;
pub mod thread_identity;

mod counter_fd;
mod descriptors;
mod errors;
mod threads;

pub use counter_fd::{open, open_is_served, CounterFd};
pub use descriptors::with_descriptors;
pub use errors::{address_space_limit, system_failure};
pub use threads::{wake_promptly, with_signals_blocked};
