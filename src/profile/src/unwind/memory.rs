//! The top of a thread's stack, as the kernel copied it.

use super::Stop;

/// An address this far above the stack pointer is taken to be on another stack.
const MAX_STACK_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    /// The address of the first byte.
    pub start: u64,
    /// The eight bytes at an address, if they are in the copy.
    pub read: &'a dyn Fn(u64) -> Option<u64>,
}

impl Memory<'_> {
    /// The eight bytes at `address`.
    pub fn word(self, address: u64) -> Result<u64, Stop> {
        let offset = address.checked_sub(self.start).filter(|&offset| offset < MAX_STACK_BYTES);
        let offset = offset.ok_or(Stop::OtherStack)?;
        (self.read)(address).ok_or(Stop::CopyUsedUp { needed: offset.saturating_add(8) })
    }
}
