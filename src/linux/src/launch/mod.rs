//! Starts a command so that all of it is measured, and waits for a measurement to end.

mod child;
mod privileged;
mod run;
mod signals;

pub use child::{inherited_memory, ExecError, Held, Usage};
pub use privileged::obstacle;
pub use run::{End, Ending, Run, Wake};
