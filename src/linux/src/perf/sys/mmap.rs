//! Shared memory that is unmapped on drop.

#![allow(unsafe_code)]

use rustix::io::Errno;
use rustix::mm::{mmap, munmap, MapFlags, ProtFlags};
use std::os::fd::BorrowedFd;

/// The start of a file, mapped shared. It gives only a pointer, since another process may write it.
pub struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: a mapping belongs to no thread, and gives out only a raw pointer.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: BorrowedFd<'_>, len: usize, access: ProtFlags) -> Result<Self, Errno> {
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start = unsafe { mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, file, 0) }?;
        Ok(Self { start: start.cast(), len })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and every borrow of it has ended.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
