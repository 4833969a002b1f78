//! What the end of a run shows that its measurement missed.

use perfmon::gap::{Gap, Kind};
use perfmon::linux::{Pauses, Scope};
use perfmon_linux::launch::{Children, End, Ending};
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

/// Finds time off the CPU between readings of the counters.
///
/// In any interval, nothing was running for at least its length less the CPU time used in it.
/// Short intervals keep a phase of parallel work from hiding a phase of waiting. Its clock
/// stands still during a pause.
#[derive(Clone, Debug, Default)]
pub struct Intervals {
    pauses: Pauses,
    /// When the latest reading was over.
    start: Duration,
    cpu_time: Duration,
    off_cpu: Duration,
}

impl Intervals {
    /// Adds a reading of the `cpu_time` so far, taken at some moment `during` this part of the run.
    pub fn add(&mut self, during: Range<Duration>, cpu_time: Duration) {
        self.off_cpu += self.since_reading(self.measured(Duration::ZERO..during.start), cpu_time);
        (self.start, self.cpu_time) = (self.measured(Duration::ZERO..during.end), cpu_time);
    }

    /// Notes that the counters were paused or resumed, this long into the run.
    pub fn set_paused(&mut self, paused: bool, time: Duration) {
        self.pauses.set(paused, nanoseconds(time));
    }

    /// Whether the counters have been paused at any time.
    pub fn has_pauses(&self) -> bool {
        !self.pauses.is_empty()
    }

    /// For how much of this part of the run the counters were on.
    pub fn measured(&self, part: Range<Duration>) -> Duration {
        let paused = self.pauses.time_within(nanoseconds(part.start)..nanoseconds(part.end));
        part.end.saturating_sub(part.start + Duration::from_nanos(paused))
    }

    /// The pauses in this part of the run.
    pub fn pauses(&self, part: Range<Duration>) -> Vec<Gap> {
        let mut gaps = self.pauses.gaps(nanoseconds(part.start)..nanoseconds(part.end));
        let times = gaps.iter_mut().flat_map(|gap| [&mut gap.from, &mut gap.to]).flatten();
        times.for_each(|time| *time += part.start);
        gaps
    }

    fn since_reading(&self, now: Duration, cpu_time: Duration) -> Duration {
        now.saturating_sub(self.start).saturating_sub(cpu_time.saturating_sub(self.cpu_time))
    }

    /// The time taken by the readings is in no interval, so the run as a whole may show more.
    fn until(&self, end: Duration, cpu_time: Duration) -> Duration {
        (self.off_cpu + self.since_reading(end, cpu_time)).max(end.saturating_sub(cpu_time))
    }
}

/// The gaps of a run whose counters were on for `measured` of the CPU time of `scope`.
pub fn gaps(
    scope: &Scope,
    ending: &Ending,
    children: &Children,
    measured: Option<Duration>,
    intervals: &Intervals,
) -> Vec<Gap> {
    let measured = measured.filter(|_| !scope.is_cpus());
    let terminated = (ending.cause == End::TimeUp && ending.usage.is_some())
        .then(|| Gap::new(Kind::CommandTerminated).during(ending.elapsed, ending.elapsed));
    // What the tree used and the counters did not see is the left-out children's.
    let others = children.left_out.as_ref().map_or(Duration::ZERO, |left_out| {
        let tree_time = left_out.tree_time.filter(|_| !intervals.has_pauses());
        let rest = tree_time.zip(measured).map(|(tree, it)| tree.saturating_sub(it));
        rest.unwrap_or_default().max(left_out.cpu_time)
    });
    let left_out = children.left_out.as_ref().map(|left_out| {
        let gap = Gap::new(Kind::ChildrenLeftOut).count(left_out.count as u64);
        let mut gap = gap.subject(&left_out.busiest).time(others);
        gap.total = measured.map(|measured| nanoseconds(measured + others));
        gap
    });
    // Time that the counters missed is still time in which something ran.
    let used = usage(ending)
        .filter(|_| matches!(scope, Scope::Command(_)) && !intervals.has_pauses())
        .map(|(user, system)| user + system);
    let off_cpu = measured.map(|measured| {
        let unmeasured = used.unwrap_or_default().saturating_sub(measured) + others;
        let elapsed = intervals.measured(Duration::ZERO..ending.elapsed);
        let off = intervals.until(elapsed, measured).saturating_sub(unmeasured);
        off_cpu(elapsed, elapsed.saturating_sub(off))
    });
    let gaps = [off_cpu, ending.failure.map(failure), left_running(ending, children), left_out];
    gaps.into_iter().chain([terminated]).flatten().collect()
}

/// The user and system time of the command during the run. One that was terminated went on using
/// time after the counters stopped, and has none.
pub fn usage(ending: &Ending) -> Option<(Duration, Duration)> {
    ending.usage.filter(|_| ending.cause != End::TimeUp).map(|usage| (usage.user, usage.system))
}

/// How long nothing was running, at the least, in a run that used `cpu_time`. That is exact if no
/// two threads ever ran at once. Otherwise their overlap hides an equal time of waiting.
pub fn off_cpu(elapsed: Duration, cpu_time: Duration) -> Gap {
    Gap::new(Kind::OffCpu).time(elapsed.saturating_sub(cpu_time)).of(nanoseconds(elapsed))
}

/// That a command ended with `status`, which is no success.
pub fn failure(status: ExitStatus) -> Gap {
    Gap::new(Kind::CommandFailed).subject(match status.signal() {
        Some(signal) => signal_hook::low_level::signal_name(signal)
            .map_or_else(|| format!("signal {signal}"), String::from),
        None => format!("status {}", status.code().unwrap_or_default()),
    })
}

/// The processes of a command that outlived the run, if any did.
pub fn left_running(ending: &Ending, children: &Children) -> Option<Gap> {
    let names = children.left_running.as_ref()?;
    let mut gap = Gap::new(Kind::LeftRunning);
    if let Some(first) = names.first() {
        gap = gap.count(names.len() as u64).subject(first);
    }
    Some(match ending.cause {
        End::Exited => gap,
        _ if children.get_signals || ending.left_running.is_some() => {
            gap.cause("the signal did not end all of the command")
        }
        _ => gap.cause("cpuperf signals only the first process; add --with-children"),
    })
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use perfmon::gap;

    #[test]
    fn a_failure_names_its_status_or_signal() {
        assert_eq!(
            [3 << 8, 11, 0x80 | 6, 40].map(|raw| failure(ExitStatus::from_raw(raw)).to_string()),
            [
                "The command failed with status 3.",
                "The command was killed by SIGSEGV.",
                "The command was killed by SIGABRT.",
                "The command was killed by signal 40."
            ]
        );
    }

    #[test]
    fn parallel_work_does_not_hide_waiting_in_another_interval() {
        // Four threads work for 1 s, and then all wait for 3 s. The reading takes 10 ms.
        let (ms, mut intervals) = (Duration::from_millis, Intervals::default());
        assert_eq!(intervals.until(ms(4000), ms(4000)), ms(0));
        intervals.add(ms(1000)..ms(1010), ms(4000));
        assert_eq!(intervals.until(ms(4000), ms(4000)), ms(2990));
    }

    #[test]
    fn a_pause_is_not_time_off_the_cpu() {
        // One thread runs throughout, and is counted only in the last second of three.
        let (ms, mut intervals) = (Duration::from_millis, Intervals::default());
        intervals.set_paused(true, ms(0));
        intervals.add(ms(1000)..ms(1010), ms(0));
        intervals.set_paused(false, ms(2000));
        assert_eq!(intervals.measured(ms(0)..ms(3000)), ms(1000));
        assert_eq!(intervals.until(ms(1000), ms(1000)), ms(0));
        assert_eq!(intervals.pauses(ms(1500)..ms(3000))[0].from, Some(ms(1500)));
    }

    #[test]
    fn waiting_is_a_note_if_it_is_most_of_the_run_and_follows_only_a_crash() {
        let notes = |elapsed, busy| {
            let waited = off_cpu(Duration::from_millis(elapsed), Duration::from_millis(busy));
            gap::notes(&[failure(ExitStatus::from_raw(9)), waited])
        };
        assert!(notes(1000, 490)[1].contains("at least 510.0ms of 1.0s (51.0%)"));
        assert_eq!([(1000, 510), (1000, 4000), (3, 1)].map(|(a, b)| notes(a, b).len()), [1; 3]);
    }
}
