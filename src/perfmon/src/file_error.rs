//! What is wrong with a spec or a capture, and where.

use std::fmt;
use std::path::{Path, PathBuf};

/// A file that cannot be used. It displays as `file:line: cause; fix`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileError {
    /// The file; `None` for bytes that came from elsewhere.
    pub path: Option<PathBuf>,
    /// The line at fault, from 1, in a text file.
    pub line: Option<u32>,
    /// The cause, and the fix if there is one.
    pub message: String,
}

impl FileError {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { path: None, line: None, message: message.to_string() }
    }

    pub(crate) fn at(line: u32, message: impl fmt::Display) -> Self {
        Self { line: Some(line), ..Self::new(message) }
    }

    pub(crate) fn unreadable(error: std::io::Error) -> Self {
        Self::new(format!("cannot read it: {error}"))
    }

    /// The same error, in the file at `path`.
    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self { path: Some(path.into()), ..self }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}:{line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for FileError {}

impl From<FileError> for std::io::Error {
    fn from(error: FileError) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}
