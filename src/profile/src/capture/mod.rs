//! Captures of upstream's workflow (a `.cpsession` and its buffers), read as recordings.

mod import;
mod names;
mod survey;

pub use survey::Survey;
pub(crate) use survey::{Counter, Run};

use crate::model::Profile;
use perfmon::FileError;
use std::path::Path;

/// The capture whose `.cpsession` is at `path`, as a recording.
pub fn read(path: &Path) -> Result<Profile, FileError> {
    import::profile(&Survey::open(path)?)
}
