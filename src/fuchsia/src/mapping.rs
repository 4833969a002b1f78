//! A client's view of a buffer.

#![allow(unsafe_code)]

use fuchsia_runtime::vmar_root_self;
use perfmon_abi::protocol::Buffer;
use std::ops::Range;

/// A whole VMO, mapped read-only.
pub(crate) struct Mapping {
    address: usize,
    size: usize,
}

impl Mapping {
    pub(crate) fn new(vmo: &zx::Vmo) -> Result<Self, zx::Status> {
        let size = vmo.get_size()? as usize;
        // A VMO that shrank would turn a read into a fault.
        let flags = zx::VmarFlags::PERM_READ | zx::VmarFlags::REQUIRE_NON_RESIZABLE;
        Ok(Self { address: vmar_root_self().map(0, vmo, 0, size, flags)?, size })
    }
}

impl Buffer for Mapping {
    fn bytes(&self, range: Range<usize>) -> Option<&[u8]> {
        if range.start > range.end || range.end > self.size {
            return None;
        }
        let start = (self.address + range.start) as *const u8;
        // SAFETY: The range is inside the mapping, which lasts as long as `self`. `Buffer` has
        // its caller ask only for bytes that the kernel is not writing.
        Some(unsafe { std::slice::from_raw_parts(start, range.len()) })
    }

    fn copy_to(&self, offset: usize, copy: &mut [u8]) -> Option<()> {
        if offset.checked_add(copy.len())? > self.size {
            return None;
        }
        for (address, byte) in (self.address + offset..).zip(copy) {
            // SAFETY: The address is inside the mapping. A volatile read makes no reference, and
            // assumes nothing of what the kernel writes meanwhile.
            *byte = unsafe { (address as *const u8).read_volatile() };
        }
        Some(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: This is the range that `new` mapped, and no borrow of it outlives `self`.
        let _ = unsafe { vmar_root_self().unmap(self.address, self.size) };
    }
}
