//! `-D` and `--control`: when the counters are on.
//!
//! A thread of its own keeps to the schedule. The recorder can spend a second on a large program's
//! symbols, and a pause must not wait for that.

use crate::failure::Failure;
use cpuperf_runs::ending::Intervals;
use perfmon::linux::Pauser;
use perfmon_linux::launch::{readable, Control, Request};
use std::collections::VecDeque;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The times into a run at which the counters, which start paused, are turned on and off in turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Delay(Vec<Duration>);

impl FromStr for Delay {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time = |text: &str| {
            let text = text.trim();
            Some(Duration::from_millis(
                text.strip_suffix("ms").unwrap_or(text).parse::<u32>().ok()?.into(),
            ))
        };
        let range =
            |text: &str| text.split_once('-').and_then(|(on, off)| Some([time(on)?, time(off)?]));
        let times = match time(text) {
            _ if text.trim() == "-1" => Some(Vec::new()),
            Some(delay) => Some(vec![delay]),
            None => text.split(',').map(range).collect::<Option<Vec<_>>>().map(|it| it.concat()),
        };
        (times.filter(|times| times.is_sorted()).map(Self))
            .ok_or("give whole milliseconds, -1, or rising ranges such as 100-200,500-600")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ControlPipes {
    commands: PathBuf,
    acks: Option<PathBuf>,
}

impl FromStr for ControlPipes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let usage = "give fifo:CTL or fifo:CTL,ACK with the FIFOs' paths, or fd:N or fd:N,M";
        let (kind, names) = text.split_once(':').ok_or(usage)?;
        let path = |name: &str| match kind {
            "fifo" if !name.is_empty() => Ok(PathBuf::from(name)),
            "fd" if name.parse::<u32>().is_ok() => Ok(format!("/proc/self/fd/{name}").into()),
            _ => Err(usage),
        };
        let (commands, acks) = names.split_once(',').unwrap_or((names, ""));
        let (commands, acks) =
            (path(commands)?, (!acks.is_empty()).then(|| path(acks)).transpose()?);
        match acks.as_ref() == Some(&commands) {
            true => Err("cpuperf would read its own answers; give two pipes"),
            false => Ok(Self { commands, acks }),
        }
    }
}

/// What pauses and resumes one run.
#[derive(Default)]
pub struct Schedule {
    pub starts_paused: bool,
    /// When the counters are next to be turned on or off, and whether that pauses them.
    changes: VecDeque<(Duration, bool)>,
    control: Option<Control>,
}

impl Schedule {
    pub fn new(delay: Option<&Delay>, pipes: Option<&ControlPipes>) -> Result<Self, Failure> {
        let open = |pipes: &ControlPipes| Control::open(&pipes.commands, pipes.acks.as_deref());
        let control = pipes.map(open).transpose().map_err(|cause| {
            Failure::usage(format!(
                "{cause}; --control needs pipes that exist, such as mkfifo makes"
            ))
        })?;
        let Some(Delay(times)) = delay else { return Ok(Self { control, ..Self::default() }) };
        if times.is_empty() && control.is_none() {
            return Err(Failure::usage(
                "with -D -1 nothing would start the counters; add --control",
            ));
        }
        let mut changes =
            VecDeque::from_iter(times.iter().copied().zip([false, true].into_iter().cycle()));
        let starts_paused = changes.pop_front_if(|(time, _)| time.is_zero()).is_none();
        Ok(Self { starts_paused, changes, control })
    }

    /// How long the run is paused at its start, if that is known beforehand.
    pub fn delay(&self) -> Duration {
        self.changes
            .front()
            .filter(|_| self.starts_paused)
            .map_or(Duration::ZERO, |&(time, _)| time)
    }
}

/// What has happened in a run so far.
#[derive(Default)]
pub struct Log {
    pub intervals: Intervals,
    /// The first control command that was not understood.
    pub unknown_command: Option<String>,
    pub was_stopped: bool,
    pub wants_snapshot: bool,
    /// Why the counters could not be paused or resumed.
    pub failure: Option<Failure>,
}

/// A schedule that is being kept to, until this is dropped.
pub struct Scheduler {
    log: Arc<Mutex<Log>>,
    /// The thread, and a socket that either side shuts to wake the other.
    thread: Option<(JoinHandle<()>, UnixStream)>,
}

impl Scheduler {
    pub fn start(schedule: Schedule, pauser: Pauser, started: Instant) -> Self {
        let mut scheduler = Self { log: Arc::default(), thread: None };
        scheduler.log().intervals.set_paused(schedule.starts_paused, Duration::ZERO);
        if schedule.control.is_some() || !schedule.changes.is_empty() {
            let log = Arc::clone(&scheduler.log);
            let spawned = UnixStream::pair().and_then(|(ours, socket)| {
                let thread = SchedulerThread { schedule, pauser, started, log, socket };
                Ok((std::thread::Builder::new().spawn(|| thread.run())?, ours))
            });
            match spawned {
                Ok(thread) => scheduler.thread = Some(thread),
                Err(error) => scheduler.log().failure = Some(cannot_schedule(error)),
            }
        }
        scheduler
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    /// Becomes readable, for good, when the log says that the run should end.
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.thread.as_ref().map(|(_, socket)| socket.as_fd())
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if let Some((thread, socket)) = self.thread.take() {
            let _ = socket.shutdown(Shutdown::Both).map(|()| thread.join());
        }
    }
}

struct SchedulerThread {
    schedule: Schedule,
    pauser: Pauser,
    started: Instant,
    log: Arc<Mutex<Log>>,
    socket: UnixStream,
}

impl SchedulerThread {
    fn run(mut self) {
        loop {
            let Schedule { changes, control, .. } = &mut self.schedule;
            let next_change = changes.front().map(|&(time, _)| self.started + time);
            match readable(
                [Some(self.socket.as_fd()), control.as_ref().map(AsFd::as_fd)],
                next_change,
            ) {
                Ok([true, _]) => return,
                Ok(_) => {}
                Err(error) => {
                    return self.raise_alarm(|log| log.failure = Some(cannot_schedule(error)))
                }
            }
            let requests = control.as_mut().map(Control::read).unwrap_or_default();
            if let Some((_, paused)) =
                changes.pop_front_if(|(time, _)| *time <= self.started.elapsed())
            {
                self.set_paused(paused);
            }
            requests.into_iter().for_each(|request| self.obey(request));
        }
    }

    /// Every command is acknowledged, so that no program waits for ever.
    fn obey(&mut self, request: Request) {
        match request {
            Request::Enable => self.set_paused(false),
            Request::Disable => self.set_paused(true),
            Request::Ping => {}
            Request::Snapshot => lock(&self.log).wants_snapshot = true,
            Request::Stop => self.raise_alarm(|log| log.was_stopped = true),
            Request::Unknown(text) => _ = lock(&self.log).unknown_command.get_or_insert(text),
        }
        self.schedule.control.iter_mut().for_each(Control::acknowledge);
    }

    fn set_paused(&self, paused: bool) {
        // A pause is noted as lying within the time that the counters were off.
        let before = self.started.elapsed();
        match self.pauser.set_paused(paused) {
            Ok(true) => {
                let time = if paused { self.started.elapsed() } else { before };
                lock(&self.log).intervals.set_paused(paused, time);
            }
            Ok(false) => {}
            Err(refusal) => self.raise_alarm(|log| log.failure = Some(refusal.into())),
        }
    }

    fn raise_alarm(&self, note: impl FnOnce(&mut Log)) {
        note(&mut lock(&self.log));
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

fn lock(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}

fn cannot_schedule(error: io::Error) -> Failure {
    Failure::internal(format!("cannot wait for -D or --control: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_is_a_time_or_ranges() {
        let changes = |text: &str| {
            let schedule = Schedule::new(Some(&text.parse().ok()?), None).ok()?;
            let changes = schedule.changes.iter().map(|&(time, paused)| (time.as_millis(), paused));
            Some((schedule.starts_paused, Vec::from_iter(changes)))
        };
        assert_eq!(changes("0"), Some((false, vec![])));
        assert_eq!(changes(" 250ms"), Some((true, vec![(250, false)])));
        assert_eq!(changes("0-10,20-30"), Some((false, vec![(10, true), (20, false), (30, true)])));
        assert_eq!(["-1", "-2", "1.5", "20-10", "5,6", ""].map(changes), [const { None }; 6]);
    }
}
