//! The processes that measured ones fork during a run. They inherit the counters, but the run
//! would end without them when the attached processes exit, as a server's do when it daemonizes.

use super::process_tree::Process;
use crate::system::Proc;
use std::collections::BTreeSet;

pub(super) struct Forks {
    proc: Proc,
    /// Every pid at the latest poll. Only new ones need to be read.
    seen: BTreeSet<u32>,
    /// The measured processes that are running, whether attached or forked.
    running: Vec<Process>,
    attached: BTreeSet<u32>,
}

impl Forks {
    /// Make this before listing the processes to attach to, so that none falls between.
    pub fn new(proc: Proc) -> Self {
        let seen = proc.processes().into_iter().collect();
        Self { proc, seen, running: Vec::new(), attached: BTreeSet::new() }
    }

    pub fn attach(&mut self, process: &Process) {
        self.attached.insert(process.pid);
        self.running.push(process.clone());
    }

    /// The forked processes that were running at the latest poll.
    pub fn running(&self) -> impl Iterator<Item = &Process> {
        self.running.iter().filter(|process| !self.attached.contains(&process.pid))
    }

    pub fn poll(&mut self) {
        let (proc, mut ended_stacks) = (self.proc, BTreeSet::new());
        let mut parents = BTreeSet::from_iter(self.running.iter().map(|process| process.pid));
        self.running.retain_mut(|process| match process.read_again(proc) {
            Some(now) if now.is_running => {
                // A process that is exiting no longer shows its stack.
                if now.stack.is_some() {
                    *process = now;
                }
                true
            }
            _ => {
                ended_stacks.extend(process.stack);
                false
            }
        });

        let pids = BTreeSet::from_iter(proc.processes());
        let new = pids.difference(&self.seen).filter_map(|&pid| Process::read(proc, pid));
        let mut new = Vec::from_iter(new.filter(|process| process.is_running));
        new.sort_by_key(|process| process.identity().1);
        self.seen = pids;
        // A child whose parent has exited has a new one. Until an `exec` it is known by its stack,
        // whose random address a fork keeps. If its parent has that address too, it is a sibling.
        let is_orphan = |process: &Process| {
            process.stack.is_some_and(|stack| ended_stacks.contains(&stack))
                && Process::read(proc, process.parent).is_none_or(|it| it.stack != process.stack)
        };
        for process in new {
            if parents.contains(&process.parent) || is_orphan(&process) {
                parents.insert(process.pid);
                self.running.push(process);
            }
        }
    }
}
