//! Listing processes and threads.

use perfmon_abi::{Refusal, Status};
use procfs::process::Stat;
use procfs::FromRead;
use std::fs;

/// Proof that the numbers in `/proc` are those of this process's pid namespace.
///
/// After `unshare --pid` with no new mount they are not, and `/proc/2` describes another process
/// than the one that system calls know as 2. Get this before reading `/proc/PID` at all.
#[derive(Clone, Copy, Debug)]
pub struct Proc(());

impl Proc {
    /// Refuses if `/proc` is missing, or is another pid namespace's.
    pub fn check() -> Result<Self, Refusal> {
        let cause = match fs::read("/proc/self/status") {
            Ok(status) if namespace_depth(&String::from_utf8_lossy(&status)) <= 1 => {
                return Ok(Self(()))
            }
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                let cause = format!("cannot read /proc/self/status: {error}");
                return Err(Refusal::new(Status::NO_RESOURCES, cause));
            }
            Err(_) if !fs::exists("/proc/version").unwrap_or(false) => "/proc is not mounted",
            _ => "/proc belongs to another pid namespace, so its numbers mean other processes",
        };
        Err(Refusal::new(Status::NOT_SUPPORTED, cause)
            .fix("mount this namespace's own, as `unshare --mount-proc` does"))
    }

    /// Every process that this user can see.
    pub fn processes(self) -> Vec<u32> {
        numbered("/proc")
    }

    /// Whether the thread `tid` exists and has not ended.
    pub fn is_running(self, tid: u32) -> bool {
        let stat = Stat::from_file(format!("/proc/{tid}/task/{tid}/stat"));
        stat.is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X'))
    }

    /// The threads of process `pid`. Empty if there is no such process.
    pub fn threads(self, pid: u32) -> Vec<u32> {
        numbered(&format!("/proc/{pid}/task"))
    }
}

/// `NSpid` has a process's id in the namespace of `/proc`, and in each from there down to its own.
fn namespace_depth(status: &str) -> usize {
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
    ids.map_or(0, |ids| ids.split_whitespace().count())
}

fn numbered(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}
