//! Where the files that describe the machine are.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static ROOT: OnceLock<PathBuf> = OnceLock::new();

/// The directory that has `sys` and `proc`: `/`, unless a test stands in for another machine.
/// Files about processes are always read from the real `/proc`.
pub fn root() -> &'static Path {
    ROOT.get().map_or(Path::new("/"), PathBuf::as_path)
}

pub(crate) fn set_root(root: PathBuf) {
    ROOT.set(root).expect("a process has one root");
}
