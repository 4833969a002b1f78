//! Refusals for system calls that fail for reasons other than the event.

use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;
use rustix::process::{getrlimit, Resource};

/// The refusal for a call that failed with `errno` while trying to `act`.
pub fn system_failure(act: &str, errno: Errno) -> Refusal {
    let refusal = |status, cause: String| Refusal::new(status, format!("could not {act}: {cause}"));
    match (errno, getrlimit(Resource::Nofile).maximum, getrlimit(Resource::As).current) {
        (Errno::MFILE, Some(limit), _) => {
            refusal(Status::NO_RESOURCES, format!("the limit of {limit} open files is reached"))
                .fix("raise `ulimit -Hn`, or measure less at once")
        }
        (Errno::NFILE, ..) => {
            refusal(Status::NO_RESOURCES, "the system's limit on open files is reached".into())
                .fix("raise the sysctl fs.file-max, or measure less at once")
        }
        (Errno::NOMEM, _, Some(limit)) => {
            let limit = address_space_limit(limit);
            refusal(Status::NO_MEMORY, limit.cause).fix(limit.fix)
        }
        (Errno::NOMEM, ..) => {
            refusal(Status::NO_MEMORY, errno.to_string()).fix("measure less at once")
        }
        _ => refusal(Status::INTERNAL, errno.to_string()),
    }
}

/// The refusal for memory that does not fit in an address space of `limit` bytes.
pub fn address_space_limit(limit: u64) -> Refusal {
    let cause = format!("`ulimit -v` limits the address space to {} KiB", limit / 1024);
    Refusal::new(Status::NO_MEMORY, cause).fix("raise that limit")
}
