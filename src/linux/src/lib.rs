//! The controller's kernel on Linux, over `perf_event_open`.

mod events;
mod heap;
mod perf;

pub use events::{format_cpu_list, nearest_name, parse_cpu_list, CoreType, Listed, Machine, Pmu};
#[doc(hidden)]
pub use heap::{return_freed_memory, ExitOnFailure};
pub use perf::{check_kernel_version, KernelFeature};

/// The syntax of event names, shared with `perfmon`. It is no part of the API.
#[doc(hidden)]
pub mod names {
    pub use crate::events::generic_event_name;
    pub use crate::events::{
        after_prefix, alignment, is_probe, is_universal, Breakpoint, EventName, NamePart, Term,
        Trigger, Value, CALL_PREFIX, FILTER_SEPARATOR, MEMORY_PREFIX,
    };
}

pub mod launch;
#[doc(hidden)]
pub mod loops;
#[doc(hidden)]
pub mod seam;
pub mod service;
#[doc(hidden)]
pub mod system;
#[doc(hidden)]
pub mod uprobes;

/// Entries into private parsers, for this project's fuzzer. They are no part of the API.
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::events::fuzzing::*;
    pub use crate::perf::sys::fuzzing::*;
    pub use crate::service::fuzzing::*;
}

use perfmon_abi::extended::ExtendedController;

/// A connection to a controller in this process, which may measure what this process may.
pub fn embedded() -> Box<dyn ExtendedController> {
    let kernel = perf::PerfEvent::new(Box::new(perf::access::Unrestricted));
    Box::new(perfmon_controller::Controller::new(kernel).connect())
}
