//! pprof's `profile.proto`, which Go, Fuchsia's `ffx profiler` and many others write.

mod addresses;
mod code;
mod decode;
mod events;
mod proto;
mod read;
mod stamp;
mod write;

pub use read::read;
pub(crate) use write::write;

/// Why a file cannot be read as pprof.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The system could not read it.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// It is some other kind of file.
    #[error("it is not a pprof profile")]
    NotPprof,
    /// It begins as pprof does, but breaks the format.
    #[error("it is a pprof profile that {0}; copy or record it again")]
    Malformed(&'static str),
    /// It is past a limit.
    #[error("it is a pprof profile with more than {0}; cut it down with `pprof -proto -focus`")]
    TooLarge(&'static str),
    /// Some value is negative.
    #[error(
        "it has negative values, as a difference of two pprof profiles does; give the two \
         profiles to `cpuperf diff`"
    )]
    Negative,
}

const UNDEFINED: ReadError = ReadError::Malformed("refers to something that it does not define");
