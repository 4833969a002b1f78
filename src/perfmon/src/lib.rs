//! Client library for CPU performance counters.
