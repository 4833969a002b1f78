//! Opens and reads files that other programs name, and may change at any time.

use rustix::fs::OFlags;
use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// Opens `path` only if it is a regular file: a pipe would block, and a device might act.
pub(crate) fn open_regular(path: &Path) -> Option<File> {
    path.metadata().ok().filter(Metadata::is_file)?;
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits() as i32;
    let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

/// The modification time, in nanoseconds since 1970.
pub(crate) fn modified(file: &Metadata) -> i128 {
    i128::from(file.mtime()) * 1_000_000_000 + i128::from(file.mtime_nsec())
}
