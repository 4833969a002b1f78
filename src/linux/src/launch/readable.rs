//! Waits for any of a few descriptors.

use rustix::event::{poll, PollFd, PollFlags, Timespec};
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

/// Which of `fds` can be read, once any can or `until` has come.
pub fn readable<const N: usize>(
    fds: [Option<BorrowedFd<'_>>; N],
    until: Option<Instant>,
) -> io::Result<[bool; N]> {
    let mut polled: Vec<_> =
        fds.into_iter().flatten().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| {
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
    })?;
    let mut results = polled.iter().map(|fd| !fd.revents().is_empty());
    Ok(fds.map(|fd| fd.is_some() && results.next() == Some(true)))
}
