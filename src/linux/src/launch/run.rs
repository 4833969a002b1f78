//! The one way to wait for a measurement to end.

use super::child::{ExecError, Held, Usage};
use super::signals::Interrupts;
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{pidfd_open, Pid, PidfdFlags, Signal};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

/// How long an interrupted command has to end before the results are printed without it.
const INTERRUPT_GRACE: Duration = Duration::from_secs(1);
/// How long a command whose time is up has between SIGTERM and SIGKILL.
const TERMINATE_GRACE: Duration = Duration::from_secs(3);

/// Why [`Run::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// The caller's time came, and the run goes on.
    Tick,
    /// The run is over: stop measuring, then call [`Run::finish`].
    Ended,
}

/// What ended a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// The command ended or, if there is none, every attached process did.
    Exited,
    /// Its duration passed.
    TimeUp,
    /// We were sent this signal: SIGINT or SIGTERM.
    Interrupted(i32),
}

/// How a run went.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Ending {
    /// What ended it.
    pub cause: End,
    /// The status to exit with: the command's, or 128 plus the signal that ended it. Without one,
    /// 128 plus the signal that interrupted us, or 0.
    pub status: u8,
    /// From release to the end.
    pub elapsed: Duration,
    /// What the command used, if it has ended.
    pub usage: Option<Usage>,
    /// The command's process id, if it has not.
    pub left_running: Option<u32>,
}

/// The span of a measurement: it lasts until a command ends, attached processes end, a duration
/// passes, or SIGINT or SIGTERM comes. Attached processes are never signalled.
pub struct Run {
    interrupts: Interrupts,
    command: Option<Held>,
    /// Those that are still running.
    attached: Vec<OwnedFd>,
    duration: Option<Duration>,
    started: Instant,
    /// When to give up waiting.
    deadline: Option<Instant>,
    /// What giving up will mean.
    cause: End,
    elapsed: Option<Duration>,
}

impl Run {
    /// A run that has not begun. Make it before starting any thread: from here on SIGINT and
    /// SIGTERM are blocked, and only [`wait`](Self::wait) notices them.
    pub fn new(command: Option<Held>, duration: Option<Duration>) -> io::Result<Self> {
        Ok(Self {
            interrupts: Interrupts::catch()?,
            command,
            attached: Vec::new(),
            duration,
            started: Instant::now(),
            deadline: None,
            cause: End::TimeUp,
            elapsed: None,
        })
    }

    /// Adds a running process. A run with no command ends when the last of them does.
    pub fn attach(&mut self, pid: u32) -> io::Result<()> {
        let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        self.attached.push(pidfd_open(pid, PidfdFlags::empty())?);
        Ok(())
    }

    /// Starts the clock and the command.
    pub fn release(&mut self) -> Result<(), ExecError> {
        // One that came before the fork has not reached the command, whoever sent it.
        if let Ok(Some(interrupt)) = self.interrupts.take() {
            self.interrupt(interrupt.signal, false);
        } else {
            self.deadline = self.duration.and_then(|duration| Instant::now().checked_add(duration));
        }
        self.started = Instant::now();
        self.command.as_mut().map_or(Ok(()), Held::release)
    }

    /// When it was released.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// Sleeps until the run ends or `tick` comes.
    pub fn wait(&mut self, tick: Option<Instant>) -> io::Result<Wake> {
        while self.elapsed.is_none() {
            // All must end, so it is enough to watch one at a time.
            let watched =
                self.command.as_ref().map(Held::pidfd).or(self.attached.last().map(AsFd::as_fd));
            let until = [tick, self.deadline].into_iter().flatten().min();
            let [interrupted, ended] = readable([Some(self.interrupts.as_fd()), watched], until)?;
            let now = Instant::now();
            if interrupted {
                if let Some(interrupt) = self.interrupts.take()? {
                    self.interrupt(interrupt.signal, interrupt.from_terminal);
                }
            } else if ended {
                self.attached.pop();
                if self.command.is_some() || self.attached.is_empty() {
                    self.elapsed = Some(now - self.started);
                    if self.cause == End::TimeUp {
                        self.cause = End::Exited;
                    }
                }
            } else if self.deadline.is_some_and(|deadline| deadline <= now) {
                self.elapsed = Some(now - self.started);
            } else if tick.is_some_and(|tick| tick <= now) {
                return Ok(Wake::Tick);
            }
        }
        Ok(Wake::Ended)
    }

    fn interrupt(&mut self, signal: Signal, from_terminal: bool) {
        let mut grace = Duration::ZERO;
        if let Some(command) = &self.command {
            if !(from_terminal && command.shares_our_group()) {
                command.signal(signal);
            }
            grace = INTERRUPT_GRACE;
        }
        if self.cause == End::TimeUp {
            self.cause = End::Interrupted(signal.as_raw());
            self.deadline = Some(Instant::now() + grace);
        }
    }

    /// Collects the command, after waiting for the run to end. One whose time is up is terminated.
    /// One that has outlived an interrupt is left to deal with it.
    pub fn finish(mut self) -> io::Result<Ending> {
        self.wait(None)?;
        let mut ending = Ending {
            cause: self.cause,
            status: if let End::Interrupted(signal) = self.cause { 128 + signal as u8 } else { 0 },
            elapsed: self.elapsed.unwrap_or_default(),
            usage: None,
            left_running: None,
        };
        let Some(command) = &self.command else { return Ok(ending) };
        let ends_within = |time| {
            readable([Some(command.pidfd()), None], Some(Instant::now() + time))
                .map(|[ended, _]| ended)
        };
        if self.cause == End::TimeUp {
            for signal in [Signal::TERM, Signal::KILL] {
                command.signal(signal);
                if ends_within(TERMINATE_GRACE)? {
                    break;
                }
            }
        }
        if self.cause == End::Exited || ends_within(Duration::ZERO)? {
            let (status, usage) = command.reap()?;
            ending.status =
                status.signal().map_or(status.code(), |n| Some(128 + n)).unwrap_or(0) as u8;
            ending.usage = Some(usage);
        } else {
            ending.left_running = Some(command.pid());
        }
        Ok(ending)
    }
}

/// Which of `fds` can be read, once any can or `until` has come. The absent ones come last.
fn readable(fds: [Option<BorrowedFd<'_>>; 2], until: Option<Instant>) -> io::Result<[bool; 2]> {
    let mut polled: Vec<_> =
        fds.into_iter().flatten().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    rustix::io::retry_on_intr(|| {
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref())
    })?;
    Ok([0, 1].map(|index| polled.get(index).is_some_and(|fd| !fd.revents().is_empty())))
}
