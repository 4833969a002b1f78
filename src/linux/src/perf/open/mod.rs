//! Opening a job's counters, and explaining those that the kernel refuses.

pub mod attach;
pub mod group;
pub mod hotplug;
pub mod staging;

mod caveats;
mod diagnose;
mod fallback;
mod group_fit;
