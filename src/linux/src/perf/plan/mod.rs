//! From requested events to groups of attrs. Nothing here opens a counter for the client.

pub mod group_spec;
pub mod grouping;
pub mod job;
