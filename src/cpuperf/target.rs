//! The options that say what to measure, and for how long.

use crate::failure::Failure;
use perfmon_abi::extended::{Scope, MAX_SCOPE_ENTRIES};
use perfmon_abi::Refusal;
use perfmon_linux::launch::{self, End, Ending, Held, Run};
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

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
        let command = (!self.command.is_empty()).then(|| Held::spawn(&self.command, [None; 3]));
        let command = command.transpose().map_err(cannot_launch)?;
        let pids = BTreeSet::from_iter(self.pids.iter().copied());
        let scope = match (&self.cpus, &command) {
            (Some(cpus), _) => Scope::Cpus(cpus.iter().copied().collect()),
            _ if self.all_cpus => Scope::System,
            _ if !pids.is_empty() => Scope::Processes(pids.iter().copied().collect()),
            (_, Some(command)) => Scope::Command(command.pid()),
            _ => {
                return Err(Failure::usage(
                    "there is nothing to measure; give a command, -p PID, -C LIST or -a",
                ))
            }
        };
        let mut run = Run::new(command, self.duration).map_err(cannot_launch)?;
        for pid in pids {
            match run.attach(pid) {
                // Staging names the processes that have ended, and refuses if all have.
                Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => {}
                attached => attached.map_err(|error| cannot_attach(pid, error))?,
            }
        }
        Ok(Target { scope, run })
    }

    /// Whether a measurement ends by itself, so that another like it can follow.
    pub fn is_repeatable(&self) -> bool {
        !self.command.is_empty() || self.duration.is_some()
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

/// Something to measure, before it runs.
pub struct Target {
    scope: Scope,
    run: Run,
}

impl Target {
    /// As [`TargetArgs::prepare`], for a command whose stdin, stdout and stderr may not be ours.
    pub fn command(
        words: &[OsString],
        streams: [Option<BorrowedFd<'_>>; 3],
    ) -> Result<Self, Failure> {
        let held = Held::spawn(words, streams).map_err(cannot_launch)?;
        let scope = Scope::Command(held.pid());
        Ok(Self { scope, run: Run::new(Some(held), None).map_err(cannot_launch)? })
    }

    /// The scope to stage.
    pub fn scope(&self) -> Scope {
        self.scope.clone()
    }

    /// Lets the command go, once the counters have started.
    pub fn release(mut self) -> Result<Run, Failure> {
        self.run.release().map_err(|error| Failure::new(error.status(), error))?;
        Ok(self.run)
    }
}

/// What to tell the user when a command did not end by itself.
pub fn remark(ending: &Ending) -> Option<String> {
    match (ending.left_running, ending.cause, ending.usage) {
        (Some(pid), ..) => Some(format!("the command is still running, as process {pid}")),
        (_, End::TimeUp, Some(_)) => {
            Some("the duration passed, so the command was terminated".into())
        }
        _ => None,
    }
}

/// The failure for an error from [`Run::wait`] or [`Run::finish`].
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
