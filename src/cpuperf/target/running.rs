//! A run from its release to its end, with its pauses.

use super::selection::Watched;
use super::Target;
use crate::failure::Failure;
use crate::output;
use cpuperf_profile::record::Recorder;
use cpuperf_runs::ending::{self, Intervals};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::Stream;
use perfmon_abi::extended::Scope;
use perfmon_abi::Refusal;
use perfmon_linux::launch::{Children, Control, Ending, Request, Wake};
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

/// How often to look whether threads or cgroups are still there.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Counters that `-D` and `--control` can turn off and on.
pub trait Pausable {
    fn set_paused(&mut self, paused: bool) -> Result<(), Refusal>;
}

impl Pausable for Stream {
    fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        Stream::set_paused(self, paused)
    }
}

impl Pausable for Recorder {
    fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        Recorder::set_paused(self, paused)
    }
}

/// For a run that has nothing to pause.
pub struct NoCounters;

impl Pausable for NoCounters {
    fn set_paused(&mut self, _: bool) -> Result<(), Refusal> {
        Ok(())
    }
}

/// A [`Target`] that has been released.
pub struct Running {
    target: Target,
    pub intervals: Intervals,
    next_watch: Option<Instant>,
    was_stopped: bool,
    wants_snapshot: bool,
}

impl Running {
    pub(super) fn new(target: Target) -> Self {
        let mut intervals = Intervals::default();
        intervals.set_paused(target.schedule.starts_paused, Duration::ZERO);
        let is_watched = !matches!(target.selection.watched, Watched::Nothing);
        let next_watch = is_watched.then(|| Instant::now() + WATCH_INTERVAL);
        Self { target, intervals, next_watch, was_stopped: false, wants_snapshot: false }
    }

    pub fn started(&self) -> Instant {
        self.target.run.started()
    }

    /// Sleeps until the run ends or `tick` comes, and meanwhile pauses and resumes `counters`.
    pub fn wait(
        &mut self,
        tick: Option<Instant>,
        counters: &mut impl Pausable,
    ) -> Result<Wake, Failure> {
        loop {
            let (started, Target { run, schedule, .. }) = (self.started(), &mut self.target);
            let next_change = schedule.changes.front().map(|&(time, _)| started + time);
            let pending = schedule.control.as_ref().filter(|it| it.has_pending()).map(|_| started);
            let until = [tick, next_change, pending, self.next_watch].into_iter().flatten().min();
            let input = schedule.control.as_ref().map(AsFd::as_fd);
            if run.wait_or_read(until, input).map_err(cannot_wait)? == Wake::Ended {
                return Ok(Wake::Ended);
            }
            let now = Instant::now();
            let has_come = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            if let Some((_, paused)) = schedule.changes.pop_front_if(|_| has_come(next_change)) {
                self.set_paused(paused, counters)?;
            }
            if let Some(request) = self.target.schedule.control.as_mut().and_then(Control::take) {
                self.obey(request, counters)?;
            }
            if has_come(self.next_watch) {
                self.next_watch = Some(now + WATCH_INTERVAL);
                self.watch();
            }
            if has_come(tick) {
                return Ok(Wake::Tick);
            }
        }
    }

    fn set_paused(&mut self, paused: bool, counters: &mut impl Pausable) -> Result<(), Failure> {
        // A pause is noted as lying within the time that the counters were off.
        let before = self.started().elapsed();
        counters.set_paused(paused)?;
        self.intervals.set_paused(paused, if paused { self.started().elapsed() } else { before });
        Ok(())
    }

    /// Every command is acknowledged, so that no program waits for ever.
    fn obey(&mut self, request: Request, counters: &mut impl Pausable) -> Result<(), Failure> {
        let mut done = Ok(());
        match request {
            Request::Enable => done = self.set_paused(false, counters),
            Request::Disable => done = self.set_paused(true, counters),
            Request::Ping => {}
            Request::Snapshot => self.wants_snapshot = true,
            Request::Stop => {
                self.was_stopped = true;
                self.target.run.expire();
            }
            Request::Unknown(text) => {
                let gaps = &mut self.target.selection.gaps;
                if gaps.iter().all(|gap| gap.kind != Kind::UnknownCommand) {
                    gaps.push(Gap::new(Kind::UnknownCommand).subject(text));
                }
            }
        }
        self.target.schedule.control.iter_mut().for_each(Control::acknowledge);
        done
    }

    /// With no command, the run ends with its last thread or cgroup.
    fn watch(&mut self) {
        let Target { selection, run, command, .. } = &mut self.target;
        if selection.watched.poll(&mut selection.gaps) && command.is_none() {
            run.expire();
        }
    }

    /// Whether the control command `snapshot` has come since the last call.
    pub fn take_snapshot_request(&mut self) -> bool {
        std::mem::take(&mut self.wants_snapshot)
    }

    /// Notes a reading of the target's `cpu_time` so far, which was asked for at `began`.
    pub fn add_reading(&mut self, began: Instant, cpu_time: Option<Duration>) {
        if let Some(cpu_time) = cpu_time {
            self.intervals.add(began - self.started()..self.started().elapsed(), cpu_time);
        }
    }

    /// Prints `failure`, which has ended the measurement. A command is the user's work, so it is
    /// still waited for, and still gets our signals and our acknowledgements.
    pub fn abandon(mut self, failure: Failure) -> Failure {
        let status = output::report(failure);
        if self.target.command.is_some() {
            let _ = self.wait(None, &mut NoCounters).and_then(|_| self.finish());
        }
        Failure::silent(status)
    }

    /// Waits for the end. Stop the counters first: a command whose time is up is terminated now.
    pub fn finish(self) -> Result<Finished, Failure> {
        let Self { target: Target { mut selection, run, .. }, intervals, was_stopped, .. } = self;
        selection.watched.poll(&mut selection.gaps);
        let (ending, children) = run.finish_with_children().map_err(cannot_wait)?;
        let (scope, gaps) = (selection.scope, selection.gaps);
        Ok(Finished { ending, children, intervals, scope, gaps, was_stopped })
    }
}

/// How a [`Target`] ended.
pub struct Finished {
    pub ending: Ending,
    pub children: Children,
    pub intervals: Intervals,
    scope: Scope,
    gaps: Vec<Gap>,
    was_stopped: bool,
}

impl Finished {
    /// What a measurement that covered `cpu_time` of the target missed, other than its pauses.
    pub fn gaps(&self, cpu_time: Option<Duration>) -> Vec<Gap> {
        let mut at_end =
            ending::gaps(&self.scope, &self.ending, &self.children, cpu_time, &self.intervals);
        for gap in
            at_end.iter_mut().filter(|it| self.was_stopped && it.kind == Kind::CommandTerminated)
        {
            gap.cause = "the control command `stop` came".into();
        }
        self.gaps.iter().cloned().chain(at_end).collect()
    }

    /// The user and system time of the command, if it was measured from its start to its end.
    pub fn usage(&self) -> Option<(Duration, Duration)> {
        ending::usage(&self.ending).filter(|_| !self.intervals.has_pauses())
    }

    /// For how long the counters were on.
    pub fn measured(&self) -> Duration {
        self.intervals.measured(Duration::ZERO..self.ending.elapsed)
    }

    pub fn pauses(&self) -> Vec<Gap> {
        self.intervals.pauses(Duration::ZERO..self.ending.elapsed)
    }
}

pub fn cannot_wait(error: io::Error) -> Failure {
    Failure::internal(format!("cannot wait for the run to end: {error}"))
}
