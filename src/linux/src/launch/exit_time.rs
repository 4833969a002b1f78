//! Notes when a process ends, though the thread that waits for it may be busy just then.

use super::readable::readable;
use rustix::pipe::{pipe_with, PipeFlags};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

pub(super) struct ExitTime {
    time: Arc<OnceLock<Instant>>,
    /// Closing this ends the thread.
    _alive: OwnedFd,
}

impl ExitTime {
    pub fn watch(pidfd: BorrowedFd<'_>) -> io::Result<Self> {
        let (pidfd, (dropped, _alive)) =
            (pidfd.try_clone_to_owned()?, pipe_with(PipeFlags::CLOEXEC)?);
        let time = Arc::<OnceLock<Instant>>::default();
        let stamp = time.clone();
        std::thread::Builder::new().name("exit-time".into()).spawn(move || {
            if let Ok([true, _]) = readable([Some(pidfd.as_fd()), Some(dropped.as_fd())], None) {
                stamp.get_or_init(Instant::now);
            }
        })?;
        Ok(Self { time, _alive })
    }

    pub fn get(&self) -> Option<Instant> {
        self.time.get().copied()
    }
}
