//! The machine's files.

use super::parse_cpu_list;
use std::fs;
use std::path::{Path, PathBuf};

/// Where `/sys` and `/proc` are: `/`, or a tree that stands for another machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Root(pub PathBuf);

impl Root {
    /// `path` has no leading slash.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }

    pub fn online_cpus(&self) -> Vec<u32> {
        let list = text(self.join("sys/devices/system/cpu/online"));
        list.and_then(|list| parse_cpu_list(&list)).unwrap_or_default()
    }
}

/// A small file's text, trimmed. `None` if it cannot be read.
pub(super) fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The sorted names in a directory. Empty if it cannot be read.
pub(super) fn entries(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}
