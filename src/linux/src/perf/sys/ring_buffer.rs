//! One of the kernel's ring buffers.

#![allow(unsafe_code)]

use super::attr::{Attr, Flags, Site};
use super::counter_fd::{open, CounterFd};
use super::mmap::Mapping;
use crate::seam::stand_in;
use rustix::io::Errno;
use rustix::mm::ProtFlags;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

// Offsets in `perf_event_mmap_page`.
const DATA_HEAD: usize = 1024;
const DATA_TAIL: usize = 1032;
/// A ring that is larger than four times this is so in order to outlast a late reader.
const MOST_BEFORE_WAKEUP: usize = 4 << 20;

/// A ring, mapped from a dummy event of its own. Counters are redirected into it, so it outlives
/// any one thread, and a CPU's absence.
pub struct RingBuffer {
    mapping: Mapping,
    owner: CounterFd,
    size: usize,
    /// Positions count the bytes ever written. Ours to read are `tail..head`.
    tail: u64,
    head: u64,
}

impl RingBuffer {
    /// A ring for counters with `site`'s CPU. `size` is a power of two, and at least a page.
    pub fn new(site: Site, size: usize) -> Result<Self, Errno> {
        let mut attr = Attr::dummy();
        attr.flags |= Flags::WATERMARK;
        attr.wakeup_watermark = (size / 4).min(MOST_BEFORE_WAKEUP) as u32;
        let owner = open(&attr, site, None)?;
        let len = rustix::param::page_size() + size;
        let mapping = Mapping::new(owner.as_fd(), len, ProtFlags::READ | ProtFlags::WRITE)?;
        Ok(Self { mapping, owner, size, tail: 0, head: 0 })
    }

    /// Becomes readable when the ring is a quarter full, or sooner.
    pub fn owner(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned and inside the first page, which is mapped for as long
        // as `self` lives; the kernel accesses each as a single word.
        unsafe { AtomicU64::from_ptr(self.mapping.start().add(offset).cast()) }
    }

    /// The positions of the records that are complete and not yet released.
    pub fn unread(&mut self) -> Range<u64> {
        let head = self.position(DATA_HEAD).load(Ordering::Acquire);
        // A 32-bit kernel's positions wrap at 32 bits.
        let ahead = head.wrapping_sub(self.tail) as u32;
        self.head = self.tail + u64::from(ahead).min(self.size as u64);
        self.tail..self.head
    }

    /// The room that the kernel had left at the last [`unread`](Self::unread).
    pub fn room(&self) -> usize {
        self.size - (self.head - self.tail) as usize
    }

    /// The `len` unread bytes at `position`, copied to `scratch` if they wrap around.
    pub fn bytes<'a>(
        &'a self,
        position: u64,
        len: usize,
        scratch: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        if position < self.tail || position + len as u64 > self.head {
            return None;
        }
        let piece = |offset: usize, len: usize| {
            // SAFETY: both pieces lie in the data area, within `tail..head`, where the kernel does
            // not write until `release`, which needs this borrow to have ended.
            unsafe {
                let data = self.mapping.start().add(self.mapping.len() - self.size);
                std::slice::from_raw_parts(data.add(offset), len)
            }
        };
        let offset = position as usize & (self.size - 1);
        let first = piece(offset, len.min(self.size - offset));
        if first.len() == len {
            return Some(first);
        }
        scratch.clear();
        scratch.extend_from_slice(first);
        scratch.extend_from_slice(piece(0, len - first.len()));
        Some(scratch)
    }

    /// As [`bytes`](Self::bytes), for one whole record.
    pub fn record<'a>(
        &'a self,
        position: u64,
        len: usize,
        scratch: &'a mut Vec<u8>,
    ) -> Option<&'a [u8]> {
        if let Some(kernel) = stand_in() {
            let record = self.bytes(position, len, scratch)?;
            if let Some(other) = kernel.record(self.owner().as_raw_fd(), record) {
                *scratch = other;
                return Some(scratch);
            }
        }
        self.bytes(position, len, scratch)
    }

    /// Gives the room before `position` back to the kernel.
    pub fn release(&mut self, position: u64) {
        if position != self.tail {
            self.tail = position.clamp(self.tail, self.head);
            self.position(DATA_TAIL).store(self.tail, Ordering::Release);
        }
    }
}
