//! cpuperf's recordings.

pub mod capture;
pub mod file;
pub mod fxt;
pub mod model;
pub mod record;
