//! Chooses running processes by their user, name or cgroup.

use super::cgroups::{Cgroup, Hierarchy};
use super::processes::Proc;
use procfs::process::{Stat, StatFlags};
use procfs::FromRead;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;

/// Linux keeps this many bytes of a process's name.
const NAME_BYTES: usize = 15;

/// The last argument of a shell that works for a process begins with this, that process's id and `_`.
pub(crate) const HELPER_PREFIX: &str = "cpuperf_";

/// A test of a process's name.
type NameTest = Box<dyn Fn(&str) -> bool>;

/// The conditions that a process must all meet. The calling process and its helpers never do.
#[derive(Default)]
pub struct ProcessQuery {
    /// Its effective user.
    pub user: Option<u32>,
    /// Only a query with this finds the kernel's own threads.
    pub name: Option<NameTest>,
    /// It is in one of these, or below one.
    pub cgroups: Option<(Hierarchy, Vec<Cgroup>)>,
    /// Whether this user must be able to trace it, as measuring without privilege requires.
    pub is_traceable: bool,
}

/// A process that met a [`ProcessQuery`].
pub struct QueriedProcess {
    /// Its id.
    pub pid: u32,
    /// Its name.
    pub name: String,
}

impl ProcessQuery {
    /// Those that are running now, in the order of their ids.
    pub fn run(&self, proc: Proc) -> Vec<QueriedProcess> {
        let mut pids = match &self.cgroups {
            Some((hierarchy, cgroups)) => hierarchy.processes(cgroups.clone()),
            None => proc.processes(),
        };
        pids.sort_unstable();
        let others = pids.into_iter().filter(|&pid| pid != std::process::id());
        others.filter_map(|pid| self.test(pid)).collect()
    }

    fn test(&self, pid: u32) -> Option<QueriedProcess> {
        let owner = fs::metadata(format!("/proc/{pid}")).ok()?.uid();
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        let is_kernels = stat.flags & StatFlags::PF_KTHREAD.bits() != 0;
        // The state is that of the first thread, which may end before the others.
        let is_running = !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1;
        let name = whole_name(pid, &stat.comm).unwrap_or(stat.comm.clone());
        let is_met = is_running
            && self.user.is_none_or(|user| user == owner)
            && self.name.as_ref().map_or(!is_kernels, |test| test(&name) || test(&stat.comm))
            && !(stat.comm == "sh" && is_own_helper(pid))
            // The kernel guards this link as it does a process's counters.
            && (!self.is_traceable || fs::read_link(format!("/proc/{pid}/ns/user")).is_ok());
        is_met.then_some(QueriedProcess { pid, name })
    }
}

/// The name of the process's program, if `name` is that cut short.
fn whole_name(pid: u32, name: &str) -> Option<String> {
    if name.len() < NAME_BYTES {
        return None;
    }
    // A script is named by its interpreter's first argument.
    let start = arguments(pid)?;
    let mut programs = start.split('\0').take(2).filter_map(|path| path.rsplit('/').next());
    programs.find(|program| program.starts_with(name)).map(String::from)
}

fn is_own_helper(pid: u32) -> bool {
    let prefix = format!("{HELPER_PREFIX}{}_", std::process::id());
    arguments(pid).is_some_and(|all| all.rsplit('\0').nth(1).unwrap_or("").starts_with(&prefix))
}

/// The start of the process's command line, with a NUL after each argument.
fn arguments(pid: u32) -> Option<String> {
    let mut start = Vec::new();
    File::open(format!("/proc/{pid}/cmdline")).ok()?.take(4096).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}
