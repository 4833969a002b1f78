//! Buffers that clients may still have.
//!
//! A client can keep a buffer after its session, and the seals that protect the buffer also stop
//! us from emptying it. Its pages stay charged to the service, so they must stay on the client's
//! account. The kernel reports a memfd as deleted when its last descriptor or mapping goes, in
//! whichever process, and an inotify watch does not itself keep the file.

use super::limits::Lease;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct LentBuffers {
    inotify: OwnedFd,
    leases: Mutex<HashMap<i32, Arc<Lease>>>,
}

impl LentBuffers {
    pub fn new() -> Result<Self, Errno> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        Ok(Self { inotify, leases: Mutex::default() })
    }

    /// Keeps `lease` for as long as anyone has `buffer`.
    pub fn lend(&self, buffer: BorrowedFd<'_>, lease: &Arc<Lease>) -> Result<(), Errno> {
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
                tracing::warn!("some freed buffers will count against their users until a restart");
            }
            leases.remove(&event.wd());
        }
    }

    fn leases(&self) -> MutexGuard<'_, HashMap<i32, Arc<Lease>>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Readable when there is something to collect.
impl AsFd for LentBuffers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}
