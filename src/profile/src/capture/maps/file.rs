//! The file's contents. Unknown keys are ignored, so that a later release can add some. Times are
//! in the buffers' ticks.

use serde::{Deserialize, Serialize};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

pub const SUFFIX: &str = ".maps.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Maps {
    /// The time of the first iteration's last record, which ties this file to its run.
    pub first_stop: u64,
    /// The changes are complete up to this time.
    pub until: u64,
    pub files: Vec<MappedFile>,
    /// In order of time, for the sampled processes and those that they were forked from.
    pub changes: Vec<Change>,
    pub kernel: Kernel,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub ticks: u64,
    pub pid: u32,
    pub what: What,
}

/// A process that was running at the start has a `Name`, and then a `Map` of each of its mappings.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    /// It began with a copy of its parent's mappings.
    Fork {
        parent: u32,
    },
    /// It began a program of this name, with no mappings.
    Exec(String),
    Name(String),
    /// `file` is a position in [`Maps::files`].
    Map {
        start: u64,
        length: u64,
        offset: u64,
        file: usize,
    },
    /// Why the mappings that it had at the start could not be read.
    Hidden(String),
    /// Changes of any process were lost.
    Lost,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MappedFile {
    /// As the process saw it, or a name such as `[vdso]`.
    pub path: Text,
    /// In hexadecimal; empty if it has none.
    pub build_id: String,
    /// `None` if there is no file, or it was gone or had changed by the end of the iteration.
    pub state: Option<FileState>,
}

/// A path that is not UTF-8 is a list of bytes.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Text {
    Utf8(String),
    Bytes(Vec<u8>),
}

impl Text {
    pub fn new(bytes: &[u8]) -> Self {
        str::from_utf8(bytes).map_or_else(|_| Self::Bytes(bytes.into()), |it| Self::Utf8(it.into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Utf8(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// Times are seconds and nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileState {
    pub size: u64,
    pub modified: (i64, i64),
    pub changed: (i64, i64),
}

impl FileState {
    pub fn of(file: &Metadata) -> Self {
        let (modified, changed) =
            ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
        Self { size: file.len(), modified, changed }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Kernel {
    pub build_id: String,
    /// The lines of `/proc/kallsyms` on both sides of each sampled address, in order of address.
    pub symbols: Vec<String>,
    /// Whether modules came or went during the run. None of their lines are kept then.
    pub modules_changed: bool,
}
