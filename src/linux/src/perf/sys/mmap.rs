//! Shared memory that is unmapped on drop.

#![allow(unsafe_code)]

use rustix::io::Errno;
use rustix::mm::{mmap, munmap, MapFlags, ProtFlags};
use std::os::fd::BorrowedFd;
use zerocopy::FromBytes;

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

    /// Fills `copy` from `offset` on, even while others write there. `None` if it is out of range.
    #[inline]
    pub fn copy_to(&self, offset: usize, copy: &mut [u8]) -> Option<()> {
        const WORD: usize = size_of::<usize>();
        if offset.checked_add(copy.len())? > self.len {
            return None;
        }
        let (head, rest) = copy.split_at_mut((offset.wrapping_neg() % WORD).min(copy.len()));
        let (words, tail) = <[[u8; WORD]]>::mut_from_prefix(rest).ok()?;
        // SAFETY: the range is mapped, and `head` ends on a word boundary, as the mapping begins on
        // one. Volatile reads make no reference, and assume nothing of what others do meanwhile.
        unsafe {
            let mut from = self.start.add(offset);
            for byte in head {
                (*byte, from) = (from.read_volatile(), from.add(1));
            }
            for word in words {
                (*word, from) =
                    (from.cast::<usize>().read_volatile().to_ne_bytes(), from.add(WORD));
            }
            for byte in tail {
                (*byte, from) = (from.read_volatile(), from.add(1));
            }
        }
        Some(())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and every borrow of it has ended.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
