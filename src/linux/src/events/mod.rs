//! Event names, and what this machine offers for them.

mod arm_cores;
mod arm_events;
mod breakpoint;
mod builtin;
mod catalog;
mod cores;
mod cpu_list;
mod describe;
mod filter;
mod fuchsia;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod gator;
mod generic;
mod machine;
mod name;
mod pmu;
mod polled;
mod properties;
mod resolver;
mod root;
mod source;
mod suggest;
mod terms;
#[cfg(test)]
mod tests;
mod tracepoints;

pub use breakpoint::{
    after_prefix, alignment, is_probe, Breakpoint, Trigger, CALL_PREFIX, MEMORY_PREFIX,
};
pub(crate) use builtin::{
    no_pmu, TYPE_BREAKPOINT, TYPE_HARDWARE, TYPE_RAW, TYPE_SOFTWARE, TYPE_TRACEPOINT,
};
pub use catalog::Listed;
pub use cores::CoreType;
pub use cpu_list::{format_cpu_list, parse_cpu_list};
pub(crate) use filter::rejected as filter_rejected;
pub use filter::FILTER_SEPARATOR;
pub use generic::generic_event_name;
pub(crate) use generic::wait;
pub use machine::Machine;
pub use name::{EventName, NamePart};
pub use pmu::Pmu;
pub(crate) use polled::{Poller, Polling};
pub use resolver::is_universal;
pub(crate) use resolver::Resolver;
pub(crate) use source::{Class, Part, ResolvedEvent, Source};
pub use suggest::nearest_name;
pub use terms::{Term, Value};
