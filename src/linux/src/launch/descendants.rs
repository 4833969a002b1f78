//! The children that attached processes already had. Counters pass only to children that are
//! forked later, so these must be attached one by one, or accounted for as left out.

use super::forks::Forks;
use super::process_tree::{self, Process};
use crate::system::Proc;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A process that exits takes its figures with it, so they are read this often.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// With very many processes, polling slows down so as to use one part in this of a CPU.
const POLL_COST: u32 = 100;
/// What `/proc` rounds off a process's user and system times, on average. Its parent gets that too.
const ROUNDING: Duration = Duration::from_millis(10);

/// The running descendants of some processes, apart from this process and its own.
pub struct Descendants {
    proc: Proc,
    roots: Vec<Member>,
    /// Each is after its parent.
    members: Vec<Member>,
    are_measured: bool,
    forks: Forks,
    next_poll: Instant,
}

struct Member {
    first: Process,
    last: Process,
    is_gone: bool,
}

/// Descendants that were not measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeftOut {
    /// How many were running when the run began.
    pub count: usize,
    /// What they and their own later children were seen to use during the run.
    pub cpu_time: Duration,
    /// If any has exited, and so took its last figures with it: what the whole tree used, attached
    /// processes included.
    pub tree_time: Option<Duration>,
    /// The name and pid of the one that used the most.
    pub busiest: String,
}

impl Descendants {
    /// Lists them now. If they `are_measured`, a run waits for them as it does for `roots`.
    /// Otherwise it adds up what they use.
    pub fn of(proc: Proc, roots: &[u32], are_measured: bool) -> Self {
        let forks = Forks::new(proc);
        let all = process_tree::descendants(proc, roots, is_this_process).into_iter();
        let member = |last: Process| Member { first: last.clone(), last, is_gone: false };
        let members = all.filter(|process| process.is_running).map(member).collect();
        let roots = roots.iter().filter_map(|&pid| Process::read(proc, pid)).map(member).collect();
        Self {
            proc,
            roots,
            members,
            are_measured,
            forks,
            next_poll: Instant::now() + POLL_INTERVAL,
        }
    }

    /// Their ids.
    pub fn pids(&self) -> impl Iterator<Item = u32> + '_ {
        self.members.iter().map(|member| member.first.pid)
    }

    /// Whether a run must go on although the attached processes have exited.
    pub(super) fn are_awaited(&self) -> bool {
        let is_running = |member: &Member| !member.is_gone && member.last.is_running;
        self.are_measured && (self.members.iter().any(is_running) || self.left_running().is_some())
    }

    /// The processes that were forked with counters and are running, if any are.
    pub(super) fn left_running(&self) -> Option<Vec<String>> {
        Some(Vec::from_iter(self.forks.running().map(Process::to_string)))
            .filter(|it| !it.is_empty())
    }

    pub(super) fn next_poll(&self) -> Instant {
        self.next_poll
    }

    pub(super) fn poll(&mut self) {
        let began = Instant::now();
        for member in
            self.roots.iter_mut().chain(&mut self.members).filter(|member| !member.is_gone)
        {
            match member.last.read_again(self.proc) {
                Some(now) => member.last = now,
                None => member.is_gone = true,
            }
        }
        self.forks.poll();
        self.next_poll = began + POLL_INTERVAL.max(began.elapsed() * POLL_COST);
    }

    /// Counts their time from now on.
    pub(super) fn start(&mut self) {
        let members = self.members.iter().filter(|_| self.are_measured);
        self.roots.iter().chain(members).for_each(|member| self.forks.attach(&member.last));
        self.poll();
        for all in [&mut self.roots, &mut self.members] {
            all.retain(|member| !member.is_gone);
            all.iter_mut().for_each(|member| member.first = member.last.clone());
        }
    }

    pub(super) fn left_out(&mut self) -> Option<LeftOut> {
        if self.are_measured || self.members.is_empty() {
            return None;
        }
        self.poll();
        let growth = |it: &Member| it.last.total_time.saturating_sub(it.first.total_time);
        let busiest = self.members.iter().max_by_key(|it| growth(it))?.last.to_string();
        let members = Vec::from_iter(&self.members);
        let tree = Vec::from_iter(self.roots.iter().chain(&self.members));
        Some(LeftOut {
            count: members.len(),
            cpu_time: self.used_by(&members),
            tree_time: members.iter().any(|it| it.is_gone).then(|| self.used_by(&tree)),
            busiest,
        })
    }

    /// The CPU time of `processes` since the start, with that of their later children.
    fn used_by(&self, processes: &[&Member]) -> Duration {
        let sum = |time: &dyn Fn(&Member) -> Duration| processes.iter().map(|it| time(it)).sum();
        // There are two ways to add it up, and each may be too low. The first lacks children that
        // came and went.
        let own: Duration = sum(&|it| it.last.own_time.saturating_sub(it.first.own_time));

        // The second has the time of those that are gone through the parents that waited for them,
        // so it lacks any whose parent did not wait.
        let pids = BTreeSet::from_iter(processes.iter().map(|it| it.last.pid));
        let passed = |it: &Member| it.is_gone && pids.contains(&it.last.parent);
        let after = sum(&|it| if passed(it) { Duration::ZERO } else { it.last.total_time });
        let before =
            sum(&|it| it.first.total_time + if passed(it) { ROUNDING } else { Duration::ZERO });

        let living =
            Vec::from_iter(processes.iter().filter(|it| !it.is_gone).map(|it| it.last.pid));
        let younger = process_tree::descendants(self.proc, &living, is_this_process);
        own.max(after.saturating_sub(before)) + younger.iter().map(|it| it.total_time).sum()
    }
}

fn is_this_process(process: &Process) -> bool {
    process.pid == std::process::id()
}
