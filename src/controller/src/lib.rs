//! The controller behind `fuchsia.perfmon.cpu.Controller`: one state machine, over any [`Kernel`].

// For this repository's clients, and not for programs outside it.
#[doc(hidden)]
pub mod remote;

mod connection;
mod error;
mod in_process;
mod kernel;
mod machine;
mod mtrace;
mod request;
mod staging;

pub use connection::{Connection, Controller};
pub use error::{Error, Rule};
pub use in_process::MapHandle;
pub use kernel::{ExtendedKernel, Kernel};
pub use machine::{host_model, Machine};
pub use mtrace::{Buffers, Mtrace, MtraceControl};
pub use request::Request;
pub use staging::{check_config, usually_lacks};
