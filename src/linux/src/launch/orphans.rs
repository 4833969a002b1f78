//! The descendants of a command that outlive their parents.
//!
//! This process becomes a subreaper, so Linux makes every such orphan its child. That holds for a
//! daemon too, whatever session it moves to. Something of the command is then running exactly as
//! long as this process has a child.

use super::child::{self, Usage};
use super::process_tree::{self, Process};
use super::signals::SignalFd;
use crate::system::Proc;
use rustix::io::Errno;
use rustix::process::{self, WaitId, WaitIdOptions};
use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitStatus;

/// Adopts the orphans of the next command. While its run waits, it reaps every child of this
/// process, so it is not for a program that has children of its own to wait for.
pub struct Orphans {
    exits: SignalFd,
    /// Descendants that are not the command's: those of an earlier run, or of a shell that became
    /// this process by `exec`.
    earlier: BTreeSet<(u32, u64)>,
    /// What the orphans that have ended used.
    usage: Usage,
}

impl Orphans {
    /// Call this before forking the command, and before starting any thread.
    pub fn adopt() -> io::Result<Self> {
        process::set_child_subreaper(Some(process::getpid()))?;
        let exits = SignalFd::block(&[libc::SIGCHLD])?;
        let mut orphans = Self { exits, earlier: BTreeSet::new(), usage: Usage::NONE };
        while child::reap_any()?.is_some() {}
        orphans.earlier = orphans.descendants().iter().flatten().map(Process::identity).collect();
        Ok(orphans)
    }

    /// Readable when there may be a child to reap.
    pub(super) fn exits(&self) -> BorrowedFd<'_> {
        self.exits.as_fd()
    }

    /// Reaps the children that have ended. If `command` is among them, this is how it ended.
    pub(super) fn reap(&mut self, command: u32) -> io::Result<Option<(ExitStatus, Usage)>> {
        self.exits.take()?;
        let mut exit = None;
        while let Some((pid, status, usage)) = child::reap_any()? {
            if pid == command {
                exit = Some((status, usage));
            } else if self.earlier.iter().all(|&(earlier, _)| earlier != pid) {
                self.usage = self.usage.plus(usage);
            }
        }
        Ok(exit)
    }

    pub(super) fn usage(&self) -> Usage {
        self.usage
    }

    /// Whether one system call is enough to show that a process of the command has not been reaped.
    pub(super) fn surely_any_left(&self) -> bool {
        self.earlier.is_empty() && has_children()
    }

    /// Whether any process of the command has yet to be reaped.
    pub(super) fn any_left(&self) -> bool {
        match self.earlier.is_empty() {
            true => has_children(),
            false => self.descendants().is_none_or(|all| !all.is_empty()),
        }
    }

    /// The command's processes that are running; `None` if some may be that `/proc` does not show.
    pub(super) fn running(&self) -> Option<Vec<Process>> {
        Some(self.descendants()?.into_iter().filter(|process| process.is_running).collect())
    }

    fn descendants(&self) -> Option<Vec<Process>> {
        if !has_children() {
            return Some(Vec::new());
        }
        let is_earlier = |process: &Process| self.earlier.contains(&process.identity());
        let all = process_tree::descendants(Proc::check().ok()?, &[std::process::id()], is_earlier);
        (!all.is_empty() || !self.earlier.is_empty()).then_some(all)
    }
}

fn has_children() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(process::waitid(WaitId::All, options), Err(Errno::CHILD))
}
