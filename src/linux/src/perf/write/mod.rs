//! Writing records to the buffers that the client reads.

pub mod memfd;
pub mod sink;

mod segment;
