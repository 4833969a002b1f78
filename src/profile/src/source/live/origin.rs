//! A recording's times, on the samples' clock and on the wall clock.

use perfmon::buffer::Sleeper;
use perfmon_linux::system;
use rustix::time::{clock_gettime, ClockId};

/// When the recording began, on the samples' clock.
#[derive(Clone, Copy)]
pub(crate) struct Origin(u64);

impl Origin {
    pub fn now() -> Self {
        Self(system::now())
    }

    /// The time in the recording of a record's `time`.
    pub fn since(self, time: u64) -> u64 {
        time.saturating_sub(self.0)
    }

    /// The time on the samples' clock of a `time` in the recording.
    pub fn plus(self, time: u64) -> u64 {
        self.0 + time
    }

    /// `sleeper`, with its time in the recording.
    pub fn of_sleeper(self, sleeper: Sleeper<'_>) -> Sleeper<'_> {
        Sleeper { read_until: self.since(sleeper.read_until), ..sleeper }
    }

    pub fn elapsed(self) -> u64 {
        self.since(system::now())
    }

    /// In nanoseconds since 1970. The wall clock can be set, and runs on during a suspend, so this
    /// holds only for recent times.
    pub fn on_wall_clock(self) -> i128 {
        // Reading the wall clock last errs towards a later time, which refuses no unchanged file.
        let elapsed = i128::from(self.elapsed());
        nanoseconds(ClockId::Realtime) - elapsed
    }
}

pub(crate) fn nanoseconds(clock: ClockId) -> i128 {
    let time = clock_gettime(clock);
    i128::from(time.tv_sec) * 1_000_000_000 + i128::from(time.tv_nsec)
}
