//! Reading counters and ring buffers while a job runs.

pub mod collector;
pub mod ring_reader;

mod cgroup_counts;
mod contention;
mod demux;
mod exit_counts;
#[cfg(test)]
mod hybrid_tests;
mod increases;
mod polls;
mod readings;
mod ring_set;
mod ring_size;
mod waits;
