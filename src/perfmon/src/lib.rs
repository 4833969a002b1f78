//! Client library for CPU performance counters.
//!
//! - To count a region of your own program, on Linux: `linux::Counters`.
//! - To count on every CPU, on Linux or Fuchsia: put events from [`find_event`] in a [`Config`],
//!   and run a [`Session`].
//! - To read the results, live or saved: [`Reader`], [`Merged`] and [`Capture`].
//! - To know what a result missed: [`gap`].
//! - To do what upstream's commands do: [`Spec`] and [`tool`].

#![forbid(unsafe_code)]

pub mod gap;
// Shared with the other crates of this repository, and not for programs outside it.
#[doc(hidden)]
pub mod text;
pub mod tool;

mod capture;
mod config;
mod events;
mod file_error;
mod json;
mod read;
mod replacement;
mod session;
mod spec;

pub use capture::{BufferFile, Capture, CapturedEvent, Details, ResultFile};
pub use config::{Config, Mode};
pub use events::{default_model, find_event, find_model};
pub use file_error::FileError;
pub use perfmon_abi::buffer::{self, Record};
pub use perfmon_abi::protocol::{
    Buffer, Controller, EventConfig, EventFlags, Properties, PropertyFlags,
};
pub use perfmon_abi::{Arch, Encoding, Event, EventId, Group, Model, Refusal, Status};
pub use read::{Entry, Fault, Merged, ReadError, Reader};
#[doc(hidden)]
pub use replacement::Replacement;
pub use session::{is_supported, Session, SessionError};
pub use spec::{Spec, SpecEvent};

#[cfg(target_os = "linux")]
pub mod linux;
