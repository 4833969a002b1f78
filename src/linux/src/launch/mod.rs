//! Starts a command so that all of it is measured, and waits for a measurement to end.

mod child;
mod command;
mod control;
mod descendants;
mod exit_time;
mod forks;
mod orphans;
mod privileged;
mod process_tree;
mod readable;
mod run;
mod signals;
mod tracer;

pub use child::{inherited_memory, ExecError, Held, Usage};
pub use privileged::obstacle;
pub use run::{End, Ending, Run, Wake};

// For this project's own programs.
#[doc(hidden)]
pub use {
    control::{Control, Request},
    descendants::{Descendants, LeftOut},
    orphans::Orphans,
    privileged::find_program,
    readable::readable,
    run::Children,
    signals::{interruption, survive_file_size_limit, write_interruptibly, UserSignal},
    tracer::{Stop, StopCause, Tracer},
};
