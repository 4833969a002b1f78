//! Reads a recording, or as much of its start as is intact.

use super::load::Loader;
use super::{checksum, MAGIC, MAX_BLOCK_BYTES, VERSION};
use crate::model::Profile;
use perfmon::gap::{Gap, Kind};
use std::io::{self, BufReader, Read};

/// Why a recording cannot be read at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system could not read it.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It does not begin with [`MAGIC`].
    #[error("it is not a recording; `cpuperf record` makes one")]
    NotARecording,
    /// It is in a format of this version.
    #[error(
        "it is in format {0}, and this cpuperf reads formats 1 to {VERSION}; use a newer cpuperf"
    )]
    Version(u32),
    /// Not even its first block is intact.
    #[error(
        "it is cut short or damaged at its very start, so nothing is left of it; record again"
    )]
    NothingIntact,
    /// A block has the right checksum, but breaks the format or its limits.
    #[error("the block at byte {offset} {problem}; cpuperf did not write it")]
    Malformed {
        /// Where the block begins.
        offset: u64,
        /// What is wrong with it.
        problem: &'static str,
    },
}

/// Reads a recording. One that is cut short or damaged gives the part before that place, with
/// [`complete`](crate::model::Facts::complete) false.
pub fn read(input: impl Read) -> Result<Profile, ReadError> {
    let mut input = BufReader::new(input);
    let mut bytes = Vec::new();
    let mut offset = MAGIC.len() as u64 + 4;
    input.by_ref().take(offset).read_to_end(&mut bytes)?;
    if !bytes.starts_with(&MAGIC) && !MAGIC.starts_with(&bytes) {
        return Err(ReadError::NotARecording);
    }
    let mut loader = match word(&bytes, MAGIC.len()) {
        Some(version @ 1..=VERSION) => Loader::new(version),
        Some(version) => return Err(ReadError::Version(version)),
        None => return Err(ReadError::NothingIntact),
    };

    let mut previous = crc32fast::hash(&bytes);
    let damaged = loop {
        bytes.clear();
        input.by_ref().take(8).read_to_end(&mut bytes)?;
        if loader.has_ended() {
            break !bytes.is_empty();
        }
        let Some((length, expected)) = word(&bytes, 0).zip(word(&bytes, 4)) else { break false };
        if length as usize > MAX_BLOCK_BYTES {
            break true;
        }
        bytes.clear();
        input.by_ref().take(length.into()).read_to_end(&mut bytes)?;
        if bytes.len() < length as usize {
            break false;
        }
        if checksum(previous, &bytes) != expected {
            break true;
        }
        loader.block(&bytes).map_err(|problem| ReadError::Malformed { offset, problem })?;
        previous = expected;
        offset += 8 + u64::from(length);
    };

    let mut profile = loader.finish().ok_or(ReadError::NothingIntact)?;
    if damaged {
        profile.facts.complete = false;
        profile.facts.add_gap(Gap::new(Kind::Damaged).subject(offset));
    }
    Ok(profile)
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
