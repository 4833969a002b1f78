//! Writing records to one CPU's buffer.

use super::memfd::Writer;
use perfmon_abi::buffer::{arch, Header, Record};
use std::ops::Range;
use zerocopy::IntoBytes;

const ARCH: u16 = if cfg!(target_arch = "x86_64") {
    arch::X64
} else if cfg!(target_arch = "aarch64") {
    arch::ARM64
} else {
    arch::UNKNOWN
};

/// The part of a buffer that is being written: all of it, or one half.
pub struct Segment {
    writer: Writer,
    /// Where the header is, and where the next record goes.
    used: Range<usize>,
    /// What the latest time record said.
    time: Option<u64>,
    pub flags: u32,
}

impl Segment {
    pub fn new(writer: Writer) -> Self {
        Self { writer, used: 0..Header::SIZE, time: None, flags: 0 }
    }

    /// Begins an empty segment at `offset`.
    #[inline]
    pub fn begin(&mut self, offset: usize) {
        (self.used, self.time, self.flags) = (offset..offset + Header::SIZE, None, 0);
    }

    /// Appends `records` at `time` if the segment then holds at most `limit` bytes; otherwise none.
    #[inline]
    pub fn append<'a>(
        &mut self,
        time: u64,
        records: impl IntoIterator<Item = Record<'a>>,
        limit: usize,
    ) -> Option<()> {
        let end = (self.used.start + limit).max(self.used.end);
        let room = self.writer.bytes(self.used.end..end);
        let mut size = 0;
        if self.time != Some(time) {
            size += Record::Time { ticks: time as i64 }.encode(room)?;
        }
        for record in records {
            size += record.encode(&mut room[size..])?;
        }
        self.used.end += size;
        self.time = Some(time);
        Some(())
    }

    /// Writes the header, which makes the records so far readable.
    #[inline]
    pub fn seal(&mut self, version: u16) {
        let header = Header {
            version: version.into(),
            arch: ARCH.into(),
            flags: self.flags.into(),
            ticks_per_second: 1_000_000_000.into(),
            capture_end: (self.used.len() as u64).into(),
        };
        let start = self.used.start;
        self.writer.bytes(start..start + Header::SIZE).copy_from_slice(header.as_bytes());
    }
}
