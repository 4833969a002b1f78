//! cpuperf's recordings.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod capture;
mod elf;
pub mod export;
pub mod file;
pub mod fxt;
pub mod model;
mod ranges;
pub mod record;
mod regular_file;
mod sink;
mod unwind;
