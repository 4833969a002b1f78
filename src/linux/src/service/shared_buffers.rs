//! Buffers that clients may still have.
//!
//! A client can keep a buffer after its session, and the seals that protect the buffer also stop
//! us from emptying it. Its pages stay charged to the service, so they must stay on the client's
//! account. The kernel reports a memfd as deleted when its last descriptor or mapping goes, in
//! whichever process, and an inotify watch does not itself keep the file.

use super::limits::Lease;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use std::collections::{HashMap, HashSet};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct SharedBuffers {
    inotify: OwnedFd,
    leases: Mutex<HashMap<i32, Arc<[Lease]>>>,
}

impl SharedBuffers {
    pub fn new() -> Result<Self, Errno> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify, leases: Mutex::default() })
    }

    /// Keeps `lease` for as long as anyone has `buffer`.
    pub fn share(&self, buffer: BorrowedFd<'_>, lease: &Arc<[Lease]>) -> Result<(), Errno> {
        let path = format!("/proc/self/fd/{}", buffer.as_raw_fd());
        let watch = inotify::add_watch(&self.inotify, path, WatchFlags::DELETE_SELF)?;
        self.leases().insert(watch, Arc::clone(lease));
        Ok(())
    }

    /// Gives up the leases of the buffers that are gone.
    pub fn collect(&self) {
        let mut leases = self.leases();
        let mut room = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(&self.inotify, &mut room);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                match self.watches() {
                    Ok(watches) => leases.retain(|watch, _| watches.contains(watch)),
                    Err(error) => tracing::warn!("freed buffers stay on their accounts: {error}"),
                }
            }
            leases.remove(&event.wd());
        }
    }

    /// The watches whose buffers still exist.
    fn watches(&self) -> std::io::Result<HashSet<i32>> {
        let path = format!("/proc/self/fdinfo/{}", self.inotify.as_raw_fd());
        let watch = |line: &str| {
            i32::from_str_radix(line.strip_prefix("inotify wd:")?.split(' ').next()?, 16).ok()
        };
        Ok(std::fs::read_to_string(path)?.lines().filter_map(watch).collect())
    }

    fn leases(&self) -> MutexGuard<'_, HashMap<i32, Arc<[Lease]>>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Readable when there is something to collect.
impl AsFd for SharedBuffers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::fs::{memfd_create, MemfdFlags};

    #[test]
    fn more_buffers_than_inotify_can_tell_of_are_all_given_back() {
        let shared = SharedBuffers::new().unwrap();
        let (freed, kept): (Arc<[Lease]>, Arc<[Lease]>) = (Arc::new([]), Arc::new([]));
        let share = |lease| {
            let buffer = memfd_create("test", MemfdFlags::CLOEXEC).unwrap();
            shared.share(buffer.as_fd(), lease).unwrap();
            buffer
        };
        // Each makes two events, and the queue holds 16,384 by default.
        (0..9000).for_each(|_| drop(share(&freed)));
        let _buffer = share(&kept);
        shared.collect();
        // Another test's fork may have one of them for a moment.
        assert!(Arc::strong_count(&freed) < 100 && Arc::strong_count(&kept) == 2);
    }
}
