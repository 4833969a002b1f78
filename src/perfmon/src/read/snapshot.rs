//! A private copy of a buffer's records, which the controller cannot change under a reader.

use perfmon_abi::buffer::Header;
use perfmon_abi::protocol::Buffer;
use std::ops::Range;
use zerocopy::{FromZeros, IntoBytes};

/// More spare room than this is given back, so that one burst does not hold memory for good.
const MOST_SPARE_BYTES: usize = 8 << 20;

/// It keeps its room, so that a later copy of the same size allocates nothing.
#[derive(Default)]
pub(crate) struct Snapshot {
    room: Vec<u8>,
    len: usize,
}

impl Snapshot {
    /// Copies the header at the start of `range`, and as much more of `range` as it says is used.
    /// If the buffer is smaller than that, the copy is empty, which a reader calls damaged.
    #[inline]
    pub(crate) fn take(&mut self, buffer: &dyn Buffer, range: Range<usize>) {
        self.len = self.copy(buffer, range).unwrap_or(0);
    }

    #[inline]
    fn copy(&mut self, buffer: &dyn Buffer, range: Range<usize>) -> Option<usize> {
        let mut header = Header::new_zeroed();
        buffer.copy_to(range.start, header.as_mut_bytes())?;
        let len =
            header.capture_end.get().max(Header::SIZE as u64).min(range.len() as u64) as usize;
        if len > self.room.len() || self.room.len() - len > MOST_SPARE_BYTES {
            // Pages of zeros cost nothing until they are written.
            self.room = vec![0; len + len.min(MOST_SPARE_BYTES / 2)];
        }
        buffer.copy_to(range.start, &mut self.room[..len])?;
        Some(len)
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.room[..self.len]
    }
}
