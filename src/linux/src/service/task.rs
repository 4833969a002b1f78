//! Processes and threads, as `/proc` shows them.

use super::sys;
use rustix::fs::{self, Mode, OFlags};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};

/// A process or thread, pinned: once it has ended, reading it fails, whoever has its number next.
pub struct Task(OwnedFd);

/// The credentials that the ptrace rules look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Real, effective and saved.
    pub uids: [u32; 3],
    pub gids: [u32; 3],
    /// The permitted set.
    pub capabilities: u64,
    pub dumpable: bool,
}

pub struct TaskStatus {
    pub identity: Identity,
    /// Its id in our pid namespace, and then in each one down to its own.
    pub ids: Vec<u32>,
}

const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const FILE: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

impl Task {
    pub fn pin(id: u32) -> io::Result<Self> {
        Ok(Self(fs::open(format!("/proc/{id}"), DIRECTORY, Mode::empty())?))
    }

    /// Fails unless `tid` is one of this process's threads.
    pub fn thread(&self, tid: u32) -> io::Result<Self> {
        Ok(Self(fs::openat(&self.0, format!("task/{tid}"), DIRECTORY, Mode::empty())?))
    }

    pub fn status(&self) -> io::Result<TaskStatus> {
        let file = fs::openat(&self.0, "status", FILE, Mode::empty())?;
        let owner = fs::fstat(&file)?.st_uid;
        let mut bytes = Vec::with_capacity(4096);
        File::from(file).read_to_end(&mut bytes)?;
        parse_status(&String::from_utf8_lossy(&bytes), owner)
            .ok_or(io::ErrorKind::InvalidData.into())
    }

    pub fn user_namespace(&self) -> io::Result<Namespace> {
        Namespace::new(fs::openat(&self.0, "ns/user", FILE, Mode::empty())?)
    }

    pub fn pid_namespace(&self) -> io::Result<Namespace> {
        Namespace::new(fs::openat(&self.0, "ns/pid", FILE, Mode::empty())?)
    }
}

/// The kernel escapes line ends in a task's name, so the name cannot forge a line.
fn parse_status(text: &str, owner: u32) -> Option<TaskStatus> {
    let field = |name| text.split('\n').find_map(|line| line.strip_prefix(name));
    let numbers = |name| -> Option<Vec<u32>> {
        field(name)?.split_whitespace().map(|number| number.parse().ok()).collect()
    };
    let uids: [u32; 3] = *numbers("Uid:")?.first_chunk()?;
    let identity = Identity {
        uids,
        gids: *numbers("Gid:")?.first_chunk()?,
        capabilities: u64::from_str_radix(field("CapPrm:")?.trim(), 16).ok()?,
        // The files of a task that is not dumpable belong to root. So do those of one that has
        // no memory left to protect, which the kernel lets through.
        dumpable: (owner == uids[1] && owner != 0) || field("VmSize:").is_none(),
    };
    Some(TaskStatus { identity, ids: numbers("NSpid:").or_else(|| numbers("Pid:"))? })
}

/// A user or pid namespace. Holding it keeps its inode number from being used again.
pub struct Namespace {
    file: OwnedFd,
    inode: u64,
}

/// Where a task's user namespace lies, seen from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Same,
    /// In or under a child namespace, which this user made.
    Below {
        owner: u32,
    },
    Unrelated,
}

impl Namespace {
    fn new(file: OwnedFd) -> io::Result<Self> {
        Ok(Self { inode: fs::fstat(&file)?.st_ino as _, file })
    }

    /// This and its ancestors, as far up as we may see.
    fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |namespace| {
            sys::parent_namespace(namespace.file.as_fd()).and_then(Self::new).ok()
        })
    }

    /// Whether `other` is this or lies under it.
    pub fn contains(&self, other: Self) -> bool {
        other.lineage().any(|namespace| namespace.inode == self.inode)
    }

    pub fn relation(&self, other: Self) -> io::Result<Relation> {
        if other.inode == self.inode {
            return Ok(Relation::Same);
        }
        let lineage: Vec<_> = other.lineage().collect();
        Ok(match lineage.windows(2).find(|pair| pair[1].inode == self.inode) {
            Some(pair) => Relation::Below { owner: sys::namespace_owner(&pair[0].file)? },
            None => Relation::Unrelated,
        })
    }
}

/// Whether an error says only that the task has ended.
pub fn is_gone(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH))
}
