//! Why a perf.data is refused.

use std::io;
use std::path::PathBuf;

/// Why a perf.data cannot be read. One that is only cut short or damaged gives what it has.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file could not be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It does not begin as a perf.data does.
    #[error("it is not a perf.data")]
    NotPerfData,
    /// It is of a sort that is not read, which the text names.
    #[error("{0}")]
    Unsupported(&'static str),
    /// Its description of its events is missing or makes no sense.
    #[error("its header is cut short or damaged, so no record can be read")]
    BadHeader,
    /// It is past the limit that the text states.
    #[error("it has more than {0}, which is the limit")]
    TooLarge(&'static str),
    /// It was written to between the two passes over it.
    #[error("it changed while it was read")]
    Changed,
    /// The kernel's symbols that were given could not be read.
    #[error("{}: {}", .0.display(), .1)]
    Kallsyms(PathBuf, #[source] io::Error),
}
