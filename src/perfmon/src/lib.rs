//! Client library for CPU performance counters.
pub mod text;
