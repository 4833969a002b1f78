//! Client library for CPU performance counters.
pub mod text;

mod read;

pub use perfmon_abi::buffer::{self, Record};
pub use perfmon_abi::protocol::{
    Buffer, Controller, EventConfig, EventFlags, Properties, PropertyFlags,
};
pub use perfmon_abi::{EventId, Group, Refusal, Status};
pub use read::{Entry, Fault, Merged, ReadError, Reader};

#[cfg(target_os = "linux")]
pub mod linux;
