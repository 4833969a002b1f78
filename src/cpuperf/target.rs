//! The options that say what to measure, and for how long.

use crate::connect::Connector;
use crate::failure::Failure;
use crate::output;
use cpuperf_profile::probes::{Placed, Probes};
use cpuperf_runs::ending::{self, Intervals};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::EventSpec;
use perfmon_abi::extended::{Scope, MAX_SCOPE_ENTRIES};
use perfmon_abi::Refusal;
use perfmon_linux::launch::{self, Children, Descendants, Ending, Held, Orphans, Run, Wake};
use perfmon_linux::system::Proc;
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

/// How many times to attach to a server that forks meanwhile.
const ATTACH_ATTEMPTS: usize = 3;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// Measure everything on every CPU
    #[arg(short, long)]
    all_cpus: bool,

    /// Measure everything on these CPUs, as in `0,2-3`
    #[arg(short = 'C', long = "cpu", value_name = "LIST", value_parser = cpu_list)]
    cpus: Option<BTreeSet<u32>>,

    /// Measure running processes, with all their threads
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["all_cpus", "cpus"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pids: Vec<u32>,

    /// Include the children that -p's processes already have, and wait for those that outlive CMD
    #[arg(long)]
    with_children: bool,

    /// Stop after this many seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    duration: Option<Duration>,

    /// The command to measure; with -a, -C or -p, it only sets how long to measure
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl TargetArgs {
    /// Forks the command, if there is one, and holds it short of `exec`. Call this before starting
    /// any thread: from here on, only the [`Run`] notices Ctrl-C.
    pub fn prepare(&self) -> Result<Target, Failure> {
        let command = (!self.command.is_empty()).then(|| spawn(&self.command, [None; 3]));
        let command = command.transpose()?;
        let mut scope = match (&self.cpus, &command) {
            (Some(cpus), _) => Scope::Cpus(cpus.iter().copied().collect()),
            _ if self.all_cpus => Scope::System,
            _ if !self.pids.is_empty() => Scope::Processes(Vec::new()),
            (_, Some((command, _))) => Scope::Command(command.pid()),
            _ => {
                return Err(Failure::usage(
                    "there is nothing to measure; give a command, -p PID, -C LIST or -a",
                ))
            }
        };
        let has_command = command.is_some();
        let mut run = new_run(command, self.duration, self.with_children)?;
        let mut gaps = Vec::new();
        if let Scope::Processes(attached) = &mut scope {
            for pid in BTreeSet::from_iter(self.pids.iter().copied()) {
                match run.attach(pid) {
                    Ok(()) => attached.push(pid),
                    Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => {
                        gaps.push(Gap::new(Kind::AlreadyExited).subject(pid))
                    }
                    Err(error) => return Err(cannot_attach(pid, error)),
                }
            }
            if attached.is_empty() {
                let pids = Vec::from_iter(gaps.iter().map(|gap| &*gap.subject)).join(" or ");
                return Err(Failure::usage(format!("there is no process {pids}")));
            }
        }
        Ok(Target { scope, run, has_command, with_children: self.with_children, gaps })
    }

    /// The command, unless it only sets how long to measure something else.
    pub fn measured_command(&self) -> &[OsString] {
        if self.pids.is_empty() {
            &self.command
        } else {
            &[]
        }
    }

    /// Readies `events` for this target. Call this before [`prepare`](Self::prepare).
    pub fn probes(&self, events: &[EventSpec], connector: &Connector) -> Result<Probes, Failure> {
        Ok(Probes::new(events, self.measured_command(), connector.chooser())?)
    }

    /// Whether a measurement ends by itself, so that another like it can follow.
    pub fn is_repeatable(&self) -> bool {
        !self.command.is_empty() || self.duration.is_some()
    }

    pub fn is_whole_machine(&self) -> bool {
        self.all_cpus && self.cpus.is_none()
    }

    /// Why the command, if it is what `scope` measures, cannot be followed.
    pub fn obstacle(&self, scope: &Scope) -> Option<Refusal> {
        launch::obstacle(self.command.first().filter(|_| matches!(scope, Scope::Command(_)))?)
    }

    /// What is measured, in a few words.
    pub fn describe(&self) -> String {
        match (&self.cpus, &self.pids[..]) {
            (Some(cpus), _) => {
                let list = perfmon_linux::format_cpu_list(&Vec::from_iter(cpus.iter().copied()));
                format!("CPU{} {list}", if cpus.len() == 1 { "" } else { "s" })
            }
            _ if self.all_cpus => "all CPUs".into(),
            (_, []) => self.command.join(" ".as_ref()).to_string_lossy().into_owned(),
            (_, [pid]) => format!("process {pid}"),
            (_, pids) => {
                format!("processes {}", Vec::from_iter(pids.iter().map(u32::to_string)).join(", "))
            }
        }
    }
}

fn spawn(
    words: &[OsString],
    streams: [Option<BorrowedFd<'_>>; 3],
) -> Result<(Held, Orphans), Failure> {
    let orphans = Orphans::adopt().map_err(cannot_launch)?;
    Ok((Held::spawn(words, streams).map_err(cannot_launch)?, orphans))
}

fn new_run(
    command: Option<(Held, Orphans)>,
    duration: Option<Duration>,
    with_children: bool,
) -> Result<Run, Failure> {
    let (held, orphans) = command.unzip();
    let mut run = Run::new(held, duration).map_err(cannot_launch)?;
    if let Some(orphans) = orphans {
        run.follow_orphans(orphans, with_children);
    }
    Ok(run)
}

/// Something to measure, before it runs.
pub struct Target {
    scope: Scope,
    run: Run,
    has_command: bool,
    with_children: bool,
    /// What is known to be left out before the run.
    gaps: Vec<Gap>,
}

impl Target {
    /// As [`TargetArgs::prepare`], for a command whose stdin, stdout and stderr may not be ours.
    pub fn command(
        words: &[OsString],
        streams: [Option<BorrowedFd<'_>>; 3],
        with_children: bool,
    ) -> Result<Self, Failure> {
        let command = spawn(words, streams)?;
        let scope = Scope::Command(command.0.pid());
        let run = new_run(Some(command), None, with_children)?;
        Ok(Self { scope, run, has_command: true, with_children, gaps: Vec::new() })
    }

    /// Has `open` open counters for the events of `probes`, once they have their places.
    pub fn stage<T>(
        &mut self,
        probes: &mut Probes,
        mut open: impl FnMut(Placed) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (opened, gaps) = self.attach(|scope, run| {
            let mut placed = probes.place(scope, run)?;
            let gaps = std::mem::take(&mut placed.gaps);
            Ok((open(placed)?, gaps))
        })?;
        self.gaps.extend(gaps);
        Ok(opened)
    }

    /// Has `open` open counters on the scope.
    ///
    /// A child that an attached process forks meanwhile may have inherited them or not. If there
    /// is one, this drops the result and starts over, so that every child is either measured or
    /// known to be left out.
    fn attach<T>(
        &mut self,
        mut open: impl FnMut(Scope, &mut Run) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Scope::Processes(roots) = &self.scope else {
            return open(self.scope.clone(), &mut self.run);
        };
        let proc = match Proc::check() {
            Ok(proc) => proc,
            Err(refusal) if self.with_children => return Err(refusal.into()),
            Err(refusal) => {
                let cause =
                    format!("any children that were already running are left out: {refusal}");
                self.gaps.push(Gap::new(Kind::Caveat).cause(cause));
                return open(self.scope.clone(), &mut self.run);
            }
        };
        let list = || Descendants::of(proc, roots, self.with_children);
        let (mut known, mut attempts) = (list(), 0);
        loop {
            let children = known.pids().filter(|_| self.with_children);
            let opened = open(
                Scope::Processes(roots.iter().copied().chain(children).collect()),
                &mut self.run,
            )?;
            attempts += 1;
            let (before, now) = (BTreeSet::from_iter(known.pids()), list());
            let new = now.pids().filter(|pid| !before.contains(pid)).count();
            if new == 0 || attempts == ATTACH_ATTEMPTS {
                self.gaps.extend(
                    (new > 0).then(|| Gap::new(Kind::ForkedDuringAttach).count(new as u64)),
                );
                self.run.follow_descendants(known);
                return Ok(opened);
            }
            known = now;
        }
    }

    /// Lets the command go, once the counters have started.
    pub fn release(mut self) -> Result<Running, Failure> {
        self.run.release().map_err(|error| Failure::new(error.status(), error))?;
        Ok(Running { target: self, intervals: Intervals::default() })
    }
}

/// A [`Target`] that has been released.
pub struct Running {
    target: Target,
    intervals: Intervals,
}

impl Running {
    pub fn started(&self) -> Instant {
        self.target.run.started()
    }

    /// Sleeps until the run ends or `tick` comes.
    pub fn wait(&mut self, tick: Option<Instant>) -> Result<Wake, Failure> {
        self.target.run.wait(tick).map_err(cannot_wait)
    }

    /// Notes a reading of the target's `cpu_time` so far, which was asked for at `began`.
    pub fn add_reading(&mut self, began: Instant, cpu_time: Option<Duration>) {
        if let Some(cpu_time) = cpu_time {
            self.intervals.add(began - self.started()..self.started().elapsed(), cpu_time);
        }
    }

    /// Prints `failure`, which has ended the measurement. A command is the user's work, so it is
    /// still waited for, and still gets our signals.
    pub fn abandon(self, failure: Failure) -> Failure {
        let status = output::report(failure);
        if self.target.has_command {
            let _ = self.finish();
        }
        Failure::silent(status)
    }

    /// Waits for the end. Stop the counters first: a command whose time is up is terminated now.
    pub fn finish(self) -> Result<Finished, Failure> {
        let Target { scope, run, gaps, .. } = self.target;
        let (ending, children) = run.finish_with_children().map_err(cannot_wait)?;
        Ok(Finished { ending, children, scope, gaps, intervals: self.intervals })
    }
}

/// How a [`Target`] ended.
pub struct Finished {
    pub ending: Ending,
    pub children: Children,
    scope: Scope,
    gaps: Vec<Gap>,
    intervals: Intervals,
}

impl Finished {
    /// What a measurement that covered `cpu_time` of the target missed.
    pub fn gaps(&self, cpu_time: Option<Duration>) -> Vec<Gap> {
        let at_end =
            ending::gaps(&self.scope, &self.ending, &self.children, cpu_time, &self.intervals);
        self.gaps.iter().cloned().chain(at_end).collect()
    }
}

pub fn cannot_wait(error: io::Error) -> Failure {
    Failure::internal(format!("cannot wait for the run to end: {error}"))
}

fn cannot_launch(error: io::Error) -> Failure {
    Failure::internal(format!("cannot prepare the run: {error}"))
}

fn cannot_attach(pid: u32, error: io::Error) -> Failure {
    match Errno::from_io_error(&error) {
        Some(Errno::INVAL | Errno::NOENT) => Failure::usage(format!(
            "{pid} is a thread, not a process; give the Tgid from /proc/{pid}/status"
        )),
        _ => Failure::internal(format!("cannot watch process {pid}: {error}")),
    }
}

pub fn cpu_list(text: &str) -> Result<BTreeSet<u32>, String> {
    let cpus = perfmon_linux::parse_cpu_list(text).filter(|cpus| !cpus.is_empty());
    cpus.map(BTreeSet::from_iter)
        .ok_or(format!("list CPUs below {MAX_SCOPE_ENTRIES}, with rising ranges, as in 0,2-3"))
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .filter(|seconds| (1e-6..=1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("give a positive number of seconds up to 1e9, such as 5 or 0.25")
}
