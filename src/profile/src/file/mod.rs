//! The recording file: a header, then checksummed blocks of entries. `docs/recording-format.md`
//! has the tables.
//!
//! An entry refers only to earlier ones, so every run of whole blocks from the start is itself a
//! recording. That is what is left after a kill or a full disk.

mod entry;
mod load;
mod read;
mod version1;
mod write;

pub use read::{read, ReadError};
pub use write::write;
pub(crate) use write::Writer;

/// Where a recording goes, and is looked for, if no file is named.
pub const DEFAULT_PATH: &str = "cpuperf.rec";
/// The first bytes of every recording.
pub const MAGIC: [u8; 8] = *b"\x89CPUPERF";
/// The most frames in a stack, inlined ones included.
pub const MAX_DEPTH: usize = crate::model::MAX_DEPTH;

const VERSION: u32 = 2;
const MAX_BLOCK_BYTES: usize = 16 << 20;
/// An entry's lists take many times their length in memory.
const MAX_ENTRY_BYTES: usize = 1 << 20;
const MAX_EVENTS: usize = 512;
const MAX_CPUS: u32 = 1 << 16;

/// Each checksum continues the one before, so a block that is moved or missing is noticed too.
fn checksum(previous: u32, payload: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(previous);
    hasher.update(&(payload.len() as u32).to_le_bytes());
    hasher.update(payload);
    hasher.finalize()
}
