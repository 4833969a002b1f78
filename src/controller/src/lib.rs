//! The controller behind `fuchsia.perfmon.cpu.Controller`: one state machine, over any [`Kernel`].

mod connection;
mod edge;
mod error;
mod kernel;
mod machine;
mod mtrace;
mod request;
mod staging;

pub use connection::{Connection, Controller};
pub use edge::MapHandle;
pub use error::{Error, Rule};
pub use kernel::{ExtendedKernel, Kernel};
pub use machine::{host_model, Machine};
pub use mtrace::{Buffers, Mtrace, MtraceControl};
pub use request::Request;
pub use staging::check_config;
