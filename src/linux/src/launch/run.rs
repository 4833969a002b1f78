//! The one way to wait for a measurement to end.

use super::child::{ExecError, Held, Usage};
use super::command::Command;
use super::descendants::{Descendants, LeftOut};
use super::exit_time::ExitTime;
use super::orphans::Orphans;
use super::readable::readable;
use super::signals::{Interrupt, Interrupts};
use super::tracer::Tracer;
use rustix::io::Errno;
use rustix::process::{pidfd_open, Pid, PidfdFlags, Signal};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Mutex, PoisonError};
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
    /// We were sent this signal: SIGINT, SIGTERM or SIGHUP.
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
    /// How the command ended, if it failed or crashed of its own accord.
    pub failure: Option<ExitStatus>,
}

/// The processes of a run's target that its measurement does not wholly cover.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Children {
    /// The name and pid of each measured process that outlived the run, if any did. The list
    /// is empty if `/proc` does not show them.
    pub left_running: Option<Vec<String>>,
    /// Whether signals for the command went to all its processes, and not only the first.
    pub get_signals: bool,
    /// The descendants of attached processes that had no counters.
    pub left_out: Option<LeftOut>,
}

/// The span of a measurement: it lasts until a command ends, attached processes end, a duration
/// passes, or SIGINT, SIGTERM or SIGHUP comes. Attached processes are never signalled.
pub struct Run {
    interrupts: Interrupts,
    /// The lock is never taken. It keeps a `Run` `Sync` and `UnwindSafe`, which a tracer is not.
    tracer: Mutex<Option<Tracer>>,
    command: Option<Command>,
    /// Those that are still running; `None` if none was ever attached.
    attached: Option<Vec<OwnedFd>>,
    descendants: Option<Descendants>,
    duration: Option<Duration>,
    started: Instant,
    /// When to give up waiting.
    deadline: Option<Instant>,
    /// What giving up will mean.
    cause: End,
    elapsed: Option<Duration>,
    /// Whether the command's first process was still running when a signal was sent to it.
    was_signalled: bool,
    children: Children,
    exit_time: Option<ExitTime>,
}

impl Run {
    /// A run that has not begun. Make it before starting any thread: from here on SIGINT, SIGTERM
    /// and SIGHUP are blocked, and only [`wait`](Self::wait) notices them.
    pub fn new(command: Option<Held>, duration: Option<Duration>) -> io::Result<Self> {
        Ok(Self {
            interrupts: Interrupts::catch()?,
            tracer: Mutex::default(),
            command: command.map(Command::new),
            attached: None,
            descendants: None,
            duration,
            started: Instant::now(),
            deadline: None,
            cause: End::TimeUp,
            elapsed: None,
            was_signalled: false,
            children: Children::default(),
            exit_time: None,
        })
    }

    /// Adds a running process. A run with no command ends when the last of them does.
    pub fn attach(&mut self, pid: u32) -> io::Result<()> {
        let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
        self.attached.get_or_insert_default().push(pidfd);
        Ok(())
    }

    /// Keeps track of the processes that outlive the command. If `wait`, the run lasts until they
    /// have all ended, and they get the signals that the command gets.
    #[doc(hidden)]
    pub fn follow_orphans(&mut self, orphans: Orphans, wait: bool) {
        if let Some(command) = &mut self.command {
            (command.orphans, command.with_children) = (Some(orphans), wait);
            self.children.get_signals = wait;
        }
    }

    /// Keeps track of the attached processes' descendants.
    #[doc(hidden)]
    pub fn follow_descendants(&mut self, descendants: Descendants) {
        self.descendants = Some(descendants);
    }

    /// Lets the command begin ahead of the run, under a tracer that says how far. It is killed
    /// unless the run is released. The inner error is that it cannot be traced, and has not begun.
    #[doc(hidden)]
    pub fn trace(&mut self) -> Result<io::Result<&mut Tracer>, ExecError> {
        let Some(Command { held, .. }) = &mut self.command else {
            return Ok(Err(io::ErrorKind::InvalidInput.into()));
        };
        let tracer = Tracer::attach(held.pid());
        if tracer.is_ok() {
            held.release()?;
        }
        Ok(tracer.map(|tracer| self.tracer().insert(tracer)))
    }

    fn tracer(&mut self) -> &mut Option<Tracer> {
        self.tracer.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the clock and the command.
    pub fn release(&mut self) -> Result<(), ExecError> {
        // A signal that came before the fork has not reached the command, whoever sent it.
        if let Ok(Some(interrupt)) = self.interrupts.take() {
            self.interrupt(Interrupt { reached_our_group: false, ..interrupt });
        } else {
            self.deadline = self.duration.and_then(|duration| Instant::now().checked_add(duration));
        }
        self.started = Instant::now();
        self.descendants.iter_mut().for_each(Descendants::start);
        self.tracer().take().into_iter().for_each(Tracer::release);
        self.command.as_mut().map_or(Ok(()), |command| command.held.release())
    }

    /// When it was released.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// Sleeps until the run ends or `tick` comes.
    pub fn wait(&mut self, tick: Option<Instant>) -> io::Result<Wake> {
        self.wait_or_read(tick, None)
    }

    /// Has the elapsed time end with the command, however late that is noticed. It suits a caller
    /// that is busy between ticks, and measures nothing but the command.
    #[doc(hidden)]
    pub fn time_exit(&mut self) {
        let pidfd = self.command.as_ref().and_then(|command| command.watched()[0]);
        if let (Some(pidfd), None) = (pidfd, &self.exit_time) {
            self.exit_time = ExitTime::watch(pidfd).ok();
        }
    }

    /// Has the run end now, as it would when its duration passed.
    #[doc(hidden)]
    pub fn expire(&mut self) {
        if self.cause == End::TimeUp {
            self.deadline = Some(Instant::now());
        }
    }

    /// As [`wait`](Self::wait), with a tick too as soon as `input` can be read.
    #[doc(hidden)]
    pub fn wait_or_read(
        &mut self,
        tick: Option<Instant>,
        input: Option<BorrowedFd<'_>>,
    ) -> io::Result<Wake> {
        while self.elapsed.is_none() {
            let [target, orphans] = match &self.command {
                Some(command) => command.watched(),
                // All must end, so it is enough to watch one at a time.
                None => [self.attached.iter().flatten().last().map(AsFd::as_fd), None],
            };
            let next_poll = self.descendants.as_ref().map(Descendants::next_poll);
            let until = [tick, self.deadline, next_poll].into_iter().flatten().min();
            let [interrupted, target, orphans, has_input] =
                readable([Some(self.interrupts.as_fd()), target, orphans, input], until)?;
            let now = Instant::now();
            let has_come = |time: Option<Instant>| time.is_some_and(|time| time <= now);
            if interrupted {
                if let Some(interrupt) = self.interrupts.take()? {
                    self.interrupt(interrupt);
                }
            } else if self.target_has_ended([target, orphans])? {
                if self.cause == End::TimeUp {
                    self.cause = End::Exited;
                }
                self.end(now);
            } else if has_come(self.deadline) {
                self.end(now);
            } else if has_come(next_poll) {
                self.descendants.iter_mut().for_each(Descendants::poll);
            } else if has_input || has_come(tick) {
                return Ok(Wake::Tick);
            }
        }
        Ok(Wake::Ended)
    }

    fn target_has_ended(&mut self, readable: [bool; 2]) -> io::Result<bool> {
        if let Some(command) = &mut self.command {
            return command.reap(readable);
        }
        let Some(attached) = &mut self.attached else { return Ok(false) };
        if readable[0] {
            attached.pop();
            if attached.is_empty() {
                self.descendants.iter_mut().for_each(Descendants::poll);
            }
        }
        Ok(attached.is_empty() && !self.descendants.as_ref().is_some_and(Descendants::are_awaited))
    }

    /// The counters are still on, so all that is slow here must be part of the elapsed time. The
    /// search of `/proc` for a command's processes waits for [`finish`](Self::finish).
    fn end(&mut self, mut now: Instant) {
        if self.cause == End::Exited {
            self.children.left_running = match &self.command {
                Some(command) => {
                    command.orphans.as_ref().is_some_and(Orphans::surely_any_left).then(Vec::new)
                }
                None => self.descendants.as_ref().and_then(Descendants::left_running),
            };
        }
        self.children.left_out = self.descendants.as_mut().and_then(Descendants::left_out);
        if self.descendants.is_some() || self.children.get_signals {
            now = Instant::now();
        } else if self.cause == End::Exited && self.children.left_running.is_none() {
            now = self.exit_time.as_ref().and_then(ExitTime::get).map_or(now, |it| it.min(now));
        }
        self.elapsed = Some(now - self.started);
    }

    fn interrupt(&mut self, interrupt: Interrupt) {
        let grace = if self.command.is_some() { INTERRUPT_GRACE } else { Duration::ZERO };
        self.signal(interrupt);
        if self.cause == End::TimeUp {
            self.cause = End::Interrupted(interrupt.signal.as_raw());
            self.deadline = Some(Instant::now() + grace);
        }
    }

    fn signal(&mut self, interrupt: Interrupt) {
        if let Some(command) = &self.command {
            self.was_signalled |= command.exit().is_none();
            command.signal(interrupt);
        }
    }

    /// Collects the command, after waiting for the run to end. One whose time is up is terminated.
    /// One that has outlived an interrupt is left to deal with it.
    pub fn finish(self) -> io::Result<Ending> {
        Ok(self.finish_with_children()?.0)
    }

    /// As [`finish`](Self::finish), with what became of the children that the run followed.
    #[doc(hidden)]
    pub fn finish_with_children(mut self) -> io::Result<(Ending, Children)> {
        self.wait(None)?;
        if self.cause == End::TimeUp {
            for signal in [Signal::TERM, Signal::KILL] {
                self.signal(Interrupt { signal, reached_our_group: false });
                if self.command_ends_within(TERMINATE_GRACE)? {
                    break;
                }
            }
        }
        if self.cause != End::Exited {
            self.command_ends_within(Duration::ZERO)?;
        }
        // A process that has ended since the run did was still cut off, though it has no name now.
        let named = self.command.as_ref().and_then(Command::running);
        self.children.left_running = named.or(self.children.left_running);

        let (exit, usage) = self.command.as_ref().and_then(Command::exit).unzip();
        let status = match (exit, self.cause) {
            (Some(exit), _) => exit.signal().map_or(exit.code(), |n| Some(128 + n)).unwrap_or(0),
            (None, End::Interrupted(signal)) => 128 + signal,
            (None, _) => 0,
        };
        // Any status may answer a request to stop, but a crash on the way out is still a crash.
        let asked = [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL].map(Signal::as_raw);
        let obeyed = |exit: &ExitStatus| exit.signal().is_none_or(|signal| asked.contains(&signal));
        let ending = Ending {
            cause: self.cause,
            status: status as u8,
            elapsed: self.elapsed.unwrap_or_default(),
            usage,
            left_running: self.command.filter(|_| exit.is_none()).map(|it| it.held.pid()),
            failure: exit.filter(|exit| !(exit.success() || self.was_signalled && obeyed(exit))),
        };
        Ok((ending, self.children))
    }

    fn command_ends_within(&mut self, time: Duration) -> io::Result<bool> {
        let Some(command) = &mut self.command else { return Ok(true) };
        let until = Instant::now() + time;
        let mut wait = Instant::now();
        loop {
            let readable = readable(command.watched(), Some(wait))?;
            let has_ended = command.reap(readable)?;
            if has_ended || Instant::now() >= until {
                return Ok(has_ended);
            }
            wait = until;
        }
    }
}
