//! Captures of upstream's workflow (a `.cpsession` and its buffers), read as recordings.

mod counter;
mod names;
mod source;
mod survey;

pub(crate) use counter::Counter;
pub(crate) use survey::Run;
pub use survey::Survey;

use crate::model::Profile;
use perfmon::FileError;
use std::path::Path;

/// The capture whose `.cpsession` is at `path`, as a recording.
pub fn read(path: &Path) -> Result<Profile, FileError> {
    source::profile(&Survey::open(path)?)
}
