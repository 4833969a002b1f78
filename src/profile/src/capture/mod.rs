//! Captures of upstream's workflow (a `.cpsession` and its buffers), read as recordings.

mod counter;
mod maps;
mod names;
mod owners;
mod source;
mod survey;

pub(crate) use counter::Counter;
pub use maps::MapsSaver;
pub(crate) use survey::Run;
pub use survey::Survey;

use crate::load_map::{self, LoadMap};
use crate::model::Profile;
use perfmon::FileError;
use std::path::Path;

/// The capture whose `.cpsession` is at `path`, as a recording. Its addresses have names if its
/// mappings were saved with it.
pub fn read(path: &Path) -> Result<Profile, FileError> {
    source::profile(&Survey::open(path)?, &LoadMap::default())
}

/// Why a capture cannot be read with a [`LoadMap`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The capture is missing or damaged.
    #[error(transparent)]
    Capture(#[from] FileError),
    /// A file of the map cannot be the capture's.
    #[error(transparent)]
    LoadMap(#[from] load_map::Error),
}

/// As [`read`], with the names that the files of `map` give its addresses.
pub fn read_with(path: &Path, map: &LoadMap) -> Result<Profile, Error> {
    let survey = Survey::open(path)?;
    map.check_arch(survey.arch)?;
    Ok(source::profile(&survey, map)?)
}
