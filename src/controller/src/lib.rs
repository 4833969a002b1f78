//! The controller behind `fuchsia.perfmon.cpu.Controller`: one state machine, over any [`Kernel`].

mod connection;
mod edge;
mod error;
mod kernel;
mod request;

pub use connection::{Connection, Controller};
pub use edge::MapHandle;
pub use error::{Error, Rule};
pub use kernel::{ExtendedKernel, Kernel};
pub use request::Request;
