//! The streams of records that make up a recording.
//!
//! A file is one stream, and what it holds compressed is another. `perf record --threads` writes a
//! directory with a file for each of its threads.

use super::framing::Records;
use super::zstd::Decompressed;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

#[derive(Clone)]
pub(super) struct Part {
    pub file: Rc<File>,
    pub bytes: Range<u64>,
    /// Whether it is the records inside the compressed ones of `bytes`.
    pub is_compressed: bool,
}

impl Part {
    pub fn records(&self) -> Records {
        let stored = Records::new(self.clone());
        match self.is_compressed {
            true => Records::new(Decompressed::new(stored)),
            false => stored,
        }
    }
}

/// Gives the stored bytes. Parts share a file, so none moves its position.
impl Read for Part {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.bytes.end - self.bytes.start).min(room.len() as u64) as usize;
        let count = self.file.read_at(&mut room[..wanted], self.bytes.start)?;
        self.bytes.start += count as u64;
        Ok(count)
    }
}
