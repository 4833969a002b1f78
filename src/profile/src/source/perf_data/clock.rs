//! When a recording was made, by this machine's clocks. A perf.data names no boot, and seldom a date.

use super::scan::Scan;
use crate::source::live::nanoseconds;
use rustix::time::ClockId;

/// How far perf's clock, which is the scheduler's, may be from the kernel's others, in nanoseconds.
const CLOCK_ERROR: i128 = 30_000_000_000;
/// What reading several clocks in turn, and the coarse clock of file times, can put a time out by.
const READING_ERROR: i128 = 50_000_000;

/// Times are in nanoseconds since 1970.
pub(super) struct Date {
    /// The recording began no later than this.
    pub began_by: i128,
    /// Whether its times and its kernel's release fit the present boot.
    pub fits_this_boot: bool,
}

impl Date {
    /// For a file that was last `written` then.
    pub fn of(scan: &Scan, written: i128) -> Self {
        let now = nanoseconds(ClockId::Realtime);
        let (origin, duration) = (i128::from(scan.origin()), i128::from(scan.duration()));
        let stated =
            scan.header.clock.map(|(date, time)| i128::from(date) - i128::from(time) + origin);
        let is_from_boot = scan.header.attrs[0].is_timed_from_boot();
        let stated = stated.or((!is_from_boot).then_some(origin));
        let began_by = stated.unwrap_or(written - duration + READING_ERROR);

        // A copy of a file has a later date. That cannot be later than its times say, in this boot.
        let awake = nanoseconds(ClockId::Monotonic).min(nanoseconds(ClockId::MonotonicRaw));
        let by_uptime = now - awake + origin + READING_ERROR;
        let booted = now - nanoseconds(ClockId::Boottime);
        let since_boot = if is_from_boot { origin - CLOCK_ERROR - origin / 1000 } else { 0 };
        let release = &scan.header.release;
        let fits_this_boot = began_by >= booted + since_boot.max(0)
            && (release.is_empty()
                || release.as_bytes() == rustix::system::uname().release().to_bytes());
        let is_bounded = fits_this_boot && stated.is_none() && scan.times.is_some();
        Self {
            began_by: if is_bounded { began_by.min(by_uptime) } else { began_by },
            fits_this_boot,
        }
    }
}
