//! The event tables and the bytes of a buffer, against known answers.

mod buffer;
mod events;
