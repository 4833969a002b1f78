//! Refusals for system calls that fail for reasons other than the event.

use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;

/// The refusal for a call that failed with `errno` while trying to `act`.
pub fn system_failure(act: &str, errno: Errno) -> Refusal {
    let cause = format!("could not {act}: {errno}");
    match errno {
        Errno::MFILE | Errno::NFILE => Refusal::new(Status::NO_RESOURCES, cause)
            .fix("raise the hard limit on open files (`ulimit -Hn`), or measure less at once"),
        Errno::NOMEM => Refusal::new(Status::NO_MEMORY, cause).fix("measure less at once"),
        _ => Refusal::new(Status::INTERNAL, cause),
    }
}
