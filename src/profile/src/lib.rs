//! cpuperf's recordings.

#![forbid(unsafe_code)]

pub mod analysis;
pub mod capture;
pub mod export;
pub mod file;
pub mod fxt;
pub mod model;
pub mod record;
