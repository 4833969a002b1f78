//! The limit on open files.

use rustix::io::Errno;
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};
use std::os::fd::{AsRawFd, OwnedFd};

/// Runs `create`, and raises the soft limit on descriptors when it is near. A program that stays
/// well below its limit keeps it.
pub fn with_descriptors(create: impl Fn() -> Result<OwnedFd, Errno>) -> Result<OwnedFd, Errno> {
    // Room for the files that the rest of the program opens.
    const SPARE: u64 = 64;
    let created = create();
    let needed = match &created {
        Ok(fd) => fd.as_raw_fd() as u64 + SPARE,
        Err(Errno::MFILE) => u64::MAX,
        Err(_) => return created,
    };
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = current != maximum
        && current.is_some_and(|current| current < needed)
        && setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).is_ok();
    match created {
        Err(_) if raised => create(),
        created => created,
    }
}
