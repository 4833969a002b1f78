//! The options that say what to measure, and when.

use super::schedule::{ControlPipes, Delay};
use perfmon_abi::extended::MAX_SCOPE_ENTRIES;
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// The options that choose CPUs or cgroups, which no option that chooses processes goes with.
pub const NOT_PROCESSES: [&str; 5] = ["all_cpus", "cpus", "cgroups", "units", "containers"];

#[derive(clap::Args)]
pub struct TargetArgs {
    /// Measure everything on every CPU
    #[arg(short, long)]
    pub(super) all_cpus: bool,

    /// Measure everything on these CPUs, as in `0,2-3`
    #[arg(short = 'C', long = "cpu", value_name = "LIST", value_parser = cpu_list)]
    pub(super) cpus: Option<BTreeSet<u32>>,

    /// Measure running processes, with all their threads
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',')]
    #[arg(conflicts_with_all = NOT_PROCESSES)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pub(super) pids: Vec<u32>,

    /// Measure running threads, and nothing that they start
    #[arg(short, long = "tid", value_name = "TID", value_delimiter = ',')]
    #[arg(conflicts_with_all = NOT_PROCESSES, conflicts_with_all = ["pids", "with_children"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pub(super) tids: Vec<u32>,

    /// Measure the running processes of this user, given by name or number
    #[arg(short, long = "uid", visible_alias = "user", value_name = "USER", value_parser = user)]
    #[arg(conflicts_with_all = NOT_PROCESSES, conflicts_with_all = ["pids", "tids"])]
    pub(super) user: Option<User>,

    /// Measure the running processes whose name matches this regular expression, as for pgrep
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    #[arg(conflicts_with_all = NOT_PROCESSES, conflicts_with_all = ["pids", "tids"])]
    pub(super) name: Option<Regex>,

    /// Measure all that runs in these cgroups, or below them
    #[arg(short = 'G', long = "cgroup", value_name = "CGROUP", value_delimiter = ',')]
    pub(super) cgroups: Vec<PathBuf>,

    /// Measure a systemd unit, such as `nginx` or `user.slice`
    #[arg(long = "unit", value_name = "NAME", value_delimiter = ',')]
    pub(super) units: Vec<String>,

    /// Measure a container, given the start of its id
    #[arg(long = "container", value_name = "ID", value_delimiter = ',')]
    pub(super) containers: Vec<String>,

    /// Include the children that the processes of -p or --name already have, and wait for those
    /// that outlive CMD
    #[arg(long)]
    pub(super) with_children: bool,

    /// Start measuring after MS milliseconds; with -1, only when --control says; with ranges such
    /// as `100-200,500-600`, only within them
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true)]
    pub(super) delay: Option<Delay>,

    /// Take perf's commands `enable`, `disable`, `ping` and `stop` from the FIFO CTL, and answer
    /// each on ACK; `fd:N[,M]` names open pipes
    #[arg(long, value_name = "fifo:CTL[,ACK]")]
    pub(super) control: Option<ControlPipes>,

    /// Stop after this many seconds, counted from the end of -D's delay
    #[arg(long, value_name = "S", value_parser = seconds)]
    pub(super) duration: Option<Duration>,

    /// The command to measure; with any other target, it only sets how long to measure
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone)]
pub(super) struct User {
    pub id: u32,
    pub as_typed: String,
}

impl TargetArgs {
    /// The command, unless it only sets how long to measure processes that are running already.
    pub fn measured_command(&self) -> &[OsString] {
        match self.names_processes() || self.names_cgroups() {
            true => &[],
            false => &self.command,
        }
    }

    /// Whether a measurement ends by itself, so that another like it can follow.
    pub fn is_repeatable(&self) -> bool {
        !self.command.is_empty() || self.duration.is_some()
    }

    /// Ends the run after `duration`, unless `--duration` ends it sooner.
    pub fn stop_after(&mut self, duration: Duration) {
        self.duration = Some(self.duration.map_or(duration, |own| own.min(duration)));
    }

    /// Makes the target every CPU, unless another was given.
    pub fn default_to_all_cpus(&mut self) {
        self.all_cpus |=
            !(self.names_processes() || self.names_cgroups()) && self.command.is_empty();
    }

    pub fn has_schedule(&self) -> bool {
        self.delay.is_some() || self.control.is_some()
    }

    /// Has a measurement that would not end by itself end after `duration`.
    pub fn limit(&mut self, duration: Duration) {
        self.duration = self.duration.or(self.command.is_empty().then_some(duration));
    }

    pub fn is_whole_machine(&self) -> bool {
        self.all_cpus && self.cpus.is_none() && !self.names_cgroups()
    }

    pub fn names_cpus(&self) -> bool {
        self.all_cpus || self.cpus.is_some()
    }

    pub fn names_cgroups(&self) -> bool {
        !(self.cgroups.is_empty() && self.units.is_empty() && self.containers.is_empty())
    }

    fn names_processes(&self) -> bool {
        !(self.pids.is_empty() && self.tids.is_empty())
            || self.user.is_some()
            || self.name.is_some()
    }
}

fn user(text: &str) -> Result<User, &'static str> {
    let as_typed = text.trim().to_owned();
    let by_name = || uzers::get_user_by_name(&as_typed).map(|user| user.uid());
    let id = as_typed.parse().ok().or_else(by_name);
    Ok(User { id: id.ok_or("there is no such user; give a name or a number")?, as_typed })
}

fn pattern(text: &str) -> Result<Regex, String> {
    match text {
        "" => Err("give part of a process's name".into()),
        _ => Regex::new(text)
            .map_err(|error| format!("{error}; it is a regular expression, so write .* for *")),
    }
}

pub fn cpu_list(text: &str) -> Result<BTreeSet<u32>, String> {
    let cpus = perfmon_linux::parse_cpu_list(text).filter(|cpus| !cpus.is_empty());
    cpus.map(BTreeSet::from_iter)
        .ok_or(format!("list CPUs below {MAX_SCOPE_ENTRIES}, with rising ranges, as in 0,2-3"))
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .filter(|seconds| (1e-6..=1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("give a positive number of seconds up to 1e9, such as 5 or 0.25")
}
