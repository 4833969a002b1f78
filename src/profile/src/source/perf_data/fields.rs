//! Takes little-endian fields from the front of untrusted bytes.

use zerocopy::little_endian::U64;
use zerocopy::FromBytes;

pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    pub fn u16(&mut self) -> Option<u16> {
        Some(u16::from_le_bytes(*self.bytes(2)?.first_chunk()?))
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(4)?.first_chunk()?))
    }

    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(8)?.first_chunk()?))
    }

    pub fn words(&mut self, count: u64) -> Option<&'a [U64]> {
        <[U64]>::ref_from_bytes(self.bytes(count.checked_mul(8)?)?).ok()
    }

    /// A length, then that many bytes of text and padding.
    pub fn string(&mut self) -> Option<String> {
        let length = self.u32()?;
        self.bytes(length.into()).map(text)
    }
}

pub(super) fn before_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The text before the first NUL. No name that perf writes is longer than a path.
pub(super) fn text(bytes: &[u8]) -> String {
    const MAX_BYTES: usize = 4096;
    String::from_utf8_lossy(before_nul(&bytes[..bytes.len().min(MAX_BYTES)])).into_owned()
}
