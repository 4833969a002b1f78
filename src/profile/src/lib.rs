//! cpuperf's recordings.

pub mod model;
