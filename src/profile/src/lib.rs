//! cpuperf's recordings.

pub mod file;
pub mod model;
