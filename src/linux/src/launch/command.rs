//! A launched command with all its processes, from its release until it is collected.

use super::child::{Held, Usage};
use super::orphans::Orphans;
use super::signals::Interrupt;
use rustix::process::{self, Pid};
use std::io;
use std::os::fd::BorrowedFd;
use std::process::ExitStatus;

pub(super) struct Command {
    pub held: Held,
    pub orphans: Option<Orphans>,
    /// Whether it lasts until its orphans have ended too.
    pub with_children: bool,
    /// How its first process ended, once that is reaped.
    exit: Option<(ExitStatus, Usage)>,
}

impl Command {
    pub fn new(held: Held) -> Self {
        Self { held, orphans: None, with_children: false, exit: None }
    }

    /// What to poll for the end of the first process, and of any other child.
    pub fn watched(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [self.exit.is_none().then(|| self.held.pidfd()), self.orphans.as_ref().map(Orphans::exits)]
    }

    /// Reaps what has ended, given which of [`watched`](Self::watched) are readable, and says
    /// whether the command is over.
    pub fn reap(&mut self, [first_ended, other_ended]: [bool; 2]) -> io::Result<bool> {
        if let Some(orphans) = self.orphans.as_mut().filter(|_| first_ended || other_ended) {
            self.exit = self.exit.or(orphans.reap(self.held.pid())?);
        }
        if first_ended && self.exit.is_none() {
            self.exit = Some(self.held.reap()?);
        }
        let is_waiting =
            || self.with_children && self.orphans.as_ref().is_some_and(Orphans::any_left);
        Ok(self.exit.is_some() && !is_waiting())
    }

    /// The status of the first process, and what all that have ended used.
    pub fn exit(&self) -> Option<(ExitStatus, Usage)> {
        let (status, usage) = self.exit?;
        Some((status, usage.plus(self.orphans.as_ref().map_or(Usage::NONE, Orphans::usage))))
    }

    /// The names of its running processes, as for [`Children`](super::Children).
    pub fn running(&self) -> Option<Vec<String>> {
        match self.orphans.as_ref()?.running() {
            Some(all) if all.is_empty() => None,
            all => Some(all.iter().flatten().map(ToString::to_string).collect()),
        }
    }

    /// Signals the processes that the run waits for, unless the signal has reached them already.
    pub fn signal(&self, Interrupt { signal, reached_our_group }: Interrupt) {
        let needs_it =
            |pid| !reached_our_group || process::getpgid(Some(pid)) != Ok(process::getpgrp());
        // Listed first, since a parent that dies of the signal leaves its children mid-move.
        let others =
            self.orphans.as_ref().filter(|_| self.with_children).and_then(Orphans::running);
        if Pid::from_raw(self.held.pid() as i32).is_some_and(needs_it) {
            self.held.signal(signal);
        }
        let others = others.into_iter().flatten().filter(|other| other.pid != self.held.pid());
        for pid in others.filter_map(|other| Pid::from_raw(other.pid as i32)) {
            if needs_it(pid) {
                let _ = process::kill_process(pid, signal);
            }
        }
    }
}
