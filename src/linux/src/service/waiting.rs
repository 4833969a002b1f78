//! How long a client waits for the service.
//!
//! A program that wants its results after Ctrl-C blocks the signal and reads it when it is ready.
//! A stalled service must not put that off for a minute, so a call is given up once such a signal
//! has come. It is not given up at once, since the last flush comes after the signal.

use crate::launch::interruption;
use rustix::io::Errno;
use std::time::{Duration, Instant};

/// Far longer than the slowest call, which opens tens of thousands of counters.
pub const PATIENCE: Duration = Duration::from_secs(60);
/// How long a call may still take after a signal.
const AFTER_A_SIGNAL: Duration = Duration::from_secs(2);
/// How long one attempt may block.
pub const STEP: Duration = Duration::from_millis(100);

/// Repeats `attempt` while it fails with `AGAIN`. `CANCELED` if a signal cut that short.
pub fn patiently<T>(mut attempt: impl FnMut() -> Result<T, Errno>) -> Result<T, Errno> {
    let (start, mut signalled) = (Instant::now(), None);
    loop {
        match attempt() {
            Err(Errno::AGAIN) if start.elapsed() < PATIENCE => {}
            result => return result,
        }
        signalled = signalled.or_else(|| interruption().map(|_| Instant::now()));
        if signalled.is_some_and(|since| since.elapsed() >= AFTER_A_SIGNAL) {
            return Err(Errno::CANCELED);
        }
    }
}
