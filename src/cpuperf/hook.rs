//! Commands that run around the measured ones, and are not measured themselves.

use crate::failure::Failure;
use crate::target::Target;
use cpuperf_runs::ending;
use perfmon_linux::launch::End;
use std::os::fd::BorrowedFd;

/// Runs `text`, which came from `flag`, under `shell`. It must succeed.
pub fn run(
    flag: &str,
    shell: &str,
    text: &str,
    streams: [Option<BorrowedFd<'_>>; 3],
) -> Result<(), Failure> {
    let words = [shell, "-c", text].map(Into::into);
    let ending = Target::command(&words, streams, false)?.release()?.finish()?.ending;
    match (ending.cause, ending.failure) {
        (End::Interrupted(signal), _) => Err(Failure::silent(128 + signal as u8)),
        (_, Some(exit)) => {
            let how = ending::failure(exit).subject;
            Err(Failure::new(ending.status, format!("{flag} `{text}` ended with {how}")))
        }
        _ => Ok(()),
    }
}
