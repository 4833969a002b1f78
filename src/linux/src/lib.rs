//! The controller's kernel on Linux, over `perf_event_open`.

mod events;

pub use events::{format_cpu_list, parse_cpu_list};

pub mod launch;
