//! Little-endian numbers at an offset in untrusted bytes.

pub(crate) fn u32(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn u64(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A `u32` that is a count or another offset.
pub(crate) fn index(bytes: &[u8], offset: usize) -> Option<usize> {
    u32(bytes, offset)?.try_into().ok()
}
