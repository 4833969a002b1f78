//! Event names, and what this machine offers for them.

mod cpu_list;
mod generic;
mod polled;
mod resolver;
mod root;
mod source;
mod suggest;
mod tracepoints;

pub use cpu_list::{format_cpu_list, parse_cpu_list};
pub(crate) use polled::{Polled, Poller, Polling};
pub(crate) use resolver::Resolver;
pub(crate) use source::{Class, Event, Part, Source};
