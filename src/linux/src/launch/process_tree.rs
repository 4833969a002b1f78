//! Who descends from whom, and what each has used, as `/proc` has it.

use crate::system::Proc;
use procfs::process::Stat;
use procfs::FromRead;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

/// A process at one moment.
#[derive(Clone, Debug)]
pub(super) struct Process {
    pub pid: u32,
    pub parent: u32,
    name: String,
    start_time: u64,
    /// The address at which its first stack began, if we may see that.
    pub stack: Option<u64>,
    /// False for a zombie.
    pub is_running: bool,
    /// The CPU time of its threads, in steps of 10 ms.
    pub own_time: Duration,
    /// `own_time`, with that of the descendants that it has waited for.
    pub total_time: Duration,
}

impl Process {
    pub fn read(_: Proc, pid: u32) -> Option<Self> {
        let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
        let time = |ticks: u64| Duration::from_millis(ticks * 1000 / procfs::ticks_per_second());
        let own_time = time(stat.utime + stat.stime);
        Some(Self {
            pid,
            parent: stat.ppid as u32,
            start_time: stat.starttime,
            stack: Some(stat.startstack).filter(|&address| address != 0),
            // The state is that of the first thread, which may end before the others.
            is_running: !matches!(stat.state, 'Z' | 'X') || stat.num_threads > 1,
            own_time,
            total_time: own_time + time((stat.cutime + stat.cstime) as u64),
            name: stat.comm,
        })
    }

    /// The same process now, unless it is gone.
    pub fn read_again(&self, proc: Proc) -> Option<Self> {
        Self::read(proc, self.pid).filter(|now| now.identity() == self.identity())
    }

    /// Unlike the pid alone, this is never used again.
    pub fn identity(&self) -> (u32, u64) {
        (self.pid, self.start_time)
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (pid {})", self.name, self.pid)
    }
}

/// The descendants of `roots`, each after its parent. The roots themselves are left out, and so is
/// any process that is `pruned`, with all below it.
pub(super) fn descendants(
    proc: Proc,
    roots: &[u32],
    pruned: impl Fn(&Process) -> bool,
) -> Vec<Process> {
    let mut children: BTreeMap<u32, Vec<Process>> = BTreeMap::new();
    for process in proc.processes().into_iter().filter_map(|pid| Process::read(proc, pid)) {
        if !roots.contains(&process.pid) && !pruned(&process) {
            children.entry(process.parent).or_default().push(process);
        }
    }
    let mut found = Vec::from_iter(roots.iter().filter_map(|root| children.remove(root)).flatten());
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        let more = children.remove(&parent.pid);
        found.extend(more.into_iter().flatten());
        next += 1;
    }
    found
}
