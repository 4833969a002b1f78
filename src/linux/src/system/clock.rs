//! The clock of every record: the kernel's own `CLOCK_MONOTONIC`.
//!
//! A time namespace shifts that clock for its processes, but not in perf's records. So the shift is
//! taken off again here, and a client and a service in different namespaces agree.

use perfmon_abi::{Refusal, Status};
use rustix::time::{clock_gettime, ClockId};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The kernel gives the first time namespace this fixed number.
const FIRST_NAMESPACE: &str = "time:[4026531834]";

/// How far our clock is ahead of the kernel's, in nanoseconds; `None` if that cannot be found out.
static SHIFT: LazyLock<Option<i64>> = LazyLock::new(shift);

/// The time that a sample taken now would have, in nanoseconds.
#[inline]
pub fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec - SHIFT.unwrap_or(0)) as u64
}

/// The CPU time that the calling thread has used, in nanoseconds.
pub(crate) fn thread_time() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    (time.tv_sec * 1_000_000_000 + time.tv_nsec) as u64
}

/// Refuses if [`now`] cannot be proved to be on the samples' clock.
pub fn check_clock() -> Result<(), Refusal> {
    SHIFT.map(drop).ok_or_else(|| {
        let cause = "the times of samples may be shifted, since /proc does not show this \
                     process's time namespace";
        Refusal::new(Status::NOT_SUPPORTED, cause).fix("mount /proc")
    })
}

fn shift() -> Option<i64> {
    let Ok(ours) = fs::read_link("/proc/self/ns/time") else {
        // A kernel with no time namespaces still has the directory.
        return Path::new("/proc/self/ns").exists().then_some(0);
    };
    if ours == Path::new(FIRST_NAMESPACE) {
        return Some(0);
    }
    // The offsets are those of the children's namespace, which differs after an `unshare`.
    if fs::read_link("/proc/self/ns/time_for_children").ok()? != ours {
        return None;
    }
    monotonic_offset(&fs::read_to_string("/proc/self/timens_offsets").ok()?)
}

fn monotonic_offset(offsets: &str) -> Option<i64> {
    offsets.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // Linux 5.6 gave the clock's number.
        ["monotonic" | "1", seconds, nanoseconds] => seconds
            .parse::<i64>()
            .ok()?
            .checked_mul(1_000_000_000)?
            .checked_add(nanoseconds.parse().ok()?),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_offset_has_positive_nanoseconds() {
        let offsets = "monotonic          -2 500000000\nboottime            7         0\n";
        assert_eq!(monotonic_offset(offsets), Some(-1_500_000_000));
    }
}
