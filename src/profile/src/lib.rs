//! cpuperf's recordings.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod annotate;
mod cache;
pub mod capture;
mod disassemble;
mod elf;
pub mod export;
pub mod file;
pub mod fxt;
pub mod history;
pub mod late_names;
mod listing;
pub mod load_map;
pub mod model;
pub mod perf_data;
pub mod pprof;
#[doc(hidden)]
pub mod probes;
mod ranges;
pub mod record;
mod regular_file;
pub mod runtime;
mod sink;
mod source;
mod source_text;
mod symbolize;
mod unwind;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
