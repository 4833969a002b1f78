//! A run from its release to its end, with its pauses.

use super::schedule::{Log, Scheduler};
use super::selection::{Selection, Watched};
use super::Target;
use crate::failure::Failure;
use crate::output;
use cpuperf_runs::ending::{self, Intervals};
use perfmon::gap::{Gap, Kind};
use perfmon_abi::extended::Scope;
use perfmon_linux::launch::{Children, End, Ending, Wake};
use std::io;
use std::time::{Duration, Instant};

/// How often to look whether threads or cgroups are still there.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// A [`Target`] that has been released.
pub struct Running {
    target: Target,
    scheduler: Scheduler,
    /// Whether the scheduler's alarm has been acted on.
    is_ending: bool,
    next_watch: Option<Instant>,
}

impl Running {
    pub(super) fn new(mut target: Target) -> Self {
        let schedule = std::mem::take(&mut target.schedule);
        let scheduler = Scheduler::start(schedule, target.pauser.clone(), target.run.started());
        let is_watched = !matches!(target.selection.watched, Watched::Nothing);
        let next_watch = is_watched.then(|| Instant::now() + WATCH_INTERVAL);
        Self { target, scheduler, is_ending: false, next_watch }
    }

    pub fn started(&self) -> Instant {
        self.target.run.started()
    }

    /// Sleeps until the run ends or `tick` comes.
    pub fn wait(&mut self, tick: Option<Instant>) -> Result<Wake, Failure> {
        loop {
            let mut log = self.scheduler.log();
            if let Some(failure) = log.failure.take() {
                self.is_ending = true;
                return Err(failure);
            }
            let Target { selection, run, command, .. } = &mut self.target;
            if log.was_stopped {
                self.is_ending = true;
                run.expire();
            }
            drop(log);
            let until = [tick, self.next_watch].into_iter().flatten().min();
            let alarm = self.scheduler.alarm().filter(|_| !self.is_ending);
            if run.wait_or_read(until, alarm).map_err(cannot_wait)? == Wake::Ended {
                return Ok(Wake::Ended);
            }
            let now = Instant::now();
            if self.next_watch.is_some_and(|time| time <= now) {
                self.next_watch = Some(now + WATCH_INTERVAL);
                // With no command, the run ends with its last thread or cgroup.
                if selection.watched.poll(&mut selection.gaps) && command.is_none() {
                    run.expire();
                }
            }
            if tick.is_some_and(|time| time <= now) {
                if matches!(selection.scope, Scope::Command(_)) {
                    run.time_exit();
                }
                return Ok(Wake::Tick);
            }
        }
    }

    /// Has the run end now. A command is terminated.
    pub fn stop(&mut self) {
        self.target.run.expire();
    }

    /// Whether the control command `snapshot` has come since the last call.
    pub fn take_snapshot_request(&mut self) -> bool {
        std::mem::take(&mut self.scheduler.log().wants_snapshot)
    }

    /// Notes a reading of the target's `cpu_time` so far, which was asked for at `began`.
    pub fn add_reading(&mut self, began: Instant, cpu_time: Option<Duration>) {
        if let Some(cpu_time) = cpu_time {
            let during = began - self.started()..self.started().elapsed();
            self.scheduler.log().intervals.add(during, cpu_time);
        }
    }

    /// The run's pauses and readings so far.
    pub fn intervals(&self) -> Intervals {
        self.scheduler.log().intervals.clone()
    }

    /// Prints `failure`, which has ended the measurement. A command is the user's work, so it is
    /// still waited for, and still gets our signals and our acknowledgements.
    pub fn abandon(self, failure: Failure) -> Failure {
        let status = output::report(failure);
        if self.target.command.is_some() {
            let _ = self.finish();
        }
        Failure::silent(status)
    }

    /// Waits for the end. Stop the counters first: a command whose time is up is terminated now.
    pub fn finish(self) -> Result<Finished, Failure> {
        let Target { selection: Selection { scope, mut gaps, mut watched, .. }, run, .. } =
            self.target;
        watched.poll(&mut gaps);
        let started = run.started();
        let (ending, children) = run.finish_with_children().map_err(cannot_wait)?;
        let Log { intervals, unknown_command, was_stopped, .. } =
            std::mem::take(&mut *self.scheduler.log());
        gaps.extend(unknown_command.map(|text| Gap::new(Kind::UnknownCommand).subject(text)));
        Ok(Finished { ending, children, intervals, started, scope, gaps, was_stopped })
    }
}

/// How a [`Target`] ended.
pub struct Finished {
    pub ending: Ending,
    pub children: Children,
    pub intervals: Intervals,
    started: Instant,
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

    /// When the last of what was measured ended, if it all has.
    pub fn ended_at(&self) -> Option<Instant> {
        let is_all =
            matches!(self.scope, Scope::Command(_)) && self.children.left_running.is_none();
        (is_all && self.ending.cause == End::Exited).then(|| self.started + self.ending.elapsed)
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
