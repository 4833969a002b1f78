//! Captures of upstream's workflow (a `.cpsession` and its buffers), read as recordings.

mod counter;
mod maps;
mod names;
mod owners;
mod scan;
mod source;

pub(crate) use counter::Counter;
pub use maps::MapsSaver;
pub(crate) use scan::Iteration;
pub use scan::Scan;

use crate::load_map::{self, LoadMap};
use crate::model::Profile;
use perfmon::FileError;
use std::path::Path;

/// The name that [`Scan`] was released under.
#[deprecated(note = "use `Scan`")]
pub type Survey = Scan;

/// The capture whose `.cpsession` is at `path`, as a recording. Its addresses have names if its
/// mappings were saved with it.
pub fn read(path: &Path) -> Result<Profile, FileError> {
    source::profile(&Scan::open(path)?, &LoadMap::default())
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
    let scan = Scan::open(path)?;
    map.check_arch(scan.arch)?;
    Ok(source::profile(&scan, map)?)
}
