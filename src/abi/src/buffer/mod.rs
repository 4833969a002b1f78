//! The bytes of a per-CPU buffer: a [`Header`], then [`Record`]s back to back, little-endian and
//! 4-byte aligned. `docs/buffers.md` has the tables.

mod decode;
mod encode;
mod layout;
mod record;
mod switch;

pub use decode::Damage;
pub use record::{
    Branch, Branches, FileId, Loss, LossKind, Mapping, Reading, Record, Registers, Sample, Thread,
    ThreadChange, Words,
};
pub use switch::{SleepReason, Sleeper, Switch, ThreadState};

use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Upstream's format.
pub const VERSION_UPSTREAM: u16 = 0;
/// Upstream's format, plus records that carry their length.
pub const VERSION_EXTENDED: u16 = 1;

/// The values of [`Header::arch`].
pub mod arch {
    /// Neither of the others.
    pub const UNKNOWN: u16 = 0;
    /// x86-64.
    pub const X64: u16 = 1;
    /// 64-bit Arm.
    pub const ARM64: u16 = 2;
}

/// The start of every buffer.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Header {
    /// [`VERSION_UPSTREAM`] or [`VERSION_EXTENDED`].
    pub version: U16,
    /// One of [`arch`].
    pub arch: U16,
    /// [`Header::FULL`] and [`Header::UNDERCOUNTED`].
    pub flags: U32,
    /// The rate of the clock in time records. On Linux that is `CLOCK_MONOTONIC`, in nanoseconds.
    pub ticks_per_second: I64,
    /// Where the records end, counted from the start of the header.
    pub capture_end: U64,
}

impl Header {
    /// The header's size, and so the offset of the first record.
    pub const SIZE: usize = size_of::<Self>();
    /// Records were dropped for want of room.
    pub const FULL: u32 = 0x1;
    /// The counters were off for part of the run: shared with another user, throttled, or on a CPU
    /// that went offline. Only Linux sets it, and only in version 0, which has no record for that.
    pub const UNDERCOUNTED: u32 = 0x2;
}
