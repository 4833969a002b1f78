//! Who is at the other end of a connection, and how it numbers processes.

use super::policy::Tracer;
use super::sys::{self, Credentials};
use super::task::{Namespace, Task};
use crate::system::Proc;
use rustix::event::{poll, PollFd, PollFlags, Timespec};
use std::collections::HashMap;
use std::io;
use std::os::fd::BorrowedFd;

/// A client's process.
pub struct Peer {
    pub tracer: Tracer,
    pub users: Namespace,
    /// `None` if it shares our pid namespace.
    pub pids: Option<PidView>,
}

impl Peer {
    pub fn of(socket: BorrowedFd<'_>, credentials: &Credentials) -> io::Result<Self> {
        let &Credentials { pid, uid, gid } = credentials;
        let task = Task::pin(pid)?;
        if let Some(pidfd) = sys::peer_pidfd(socket)? {
            // If the peer is still alive, its pid was not reused, so the pinned task is the peer.
            if poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&Timespec::default()))? != 0 {
                return Err(io::ErrorKind::NotFound.into());
            }
        }
        // Capabilities are read before the namespace, so that those which a peer gains by entering
        // a new namespace are never credited to it in the old one.
        let (status, users) = (task.status()?, task.user_namespace()?);
        // Capabilities gained by running a privileged program after connecting do not count.
        let unchanged = status.identity.dumpable && status.identity.uids == [uid; 3];
        let capabilities = if unchanged { status.identity.capabilities } else { 0 };
        let pids = match status.ids.len().saturating_sub(1) {
            0 => None,
            depth => Some(PidView { namespace: task.pid_namespace()?, depth }),
        };
        Ok(Self { tracer: Tracer { uid, gid, capabilities }, users, pids })
    }
}

/// A pid namespace under ours.
pub struct PidView {
    namespace: Namespace,
    depth: usize,
}

impl PidView {
    /// A task's id in this namespace, if it has one.
    pub fn id_of(&self, task: &Task) -> Option<u32> {
        let id = *task.status().ok()?.ids.get(self.depth)?;
        self.namespace.contains(task.pid_namespace().ok()?).then_some(id)
    }

    /// Maps each process's id in this namespace to its id in ours. With `threads`, each thread's.
    pub fn id_map(&self, threads: bool) -> HashMap<u32, u32> {
        let theirs = |ours| Some((self.id_of(&Task::pin(ours).ok()?)?, ours));
        let Ok(proc) = Proc::check() else { return HashMap::new() };
        let processes = proc.processes().into_iter().filter_map(theirs);
        if !threads {
            return processes.collect();
        }
        let threads = processes.flat_map(|(_, pid)| proc.threads(pid));
        threads.filter_map(theirs).collect()
    }
}
