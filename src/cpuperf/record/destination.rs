//! The output file, which is left as it was until the run has really begun.

use crate::failure::Failure;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub struct Destination {
    path: PathBuf,
    file: File,
    is_regular: bool,
    /// Whether the file was made for a run that has not begun.
    provisional: bool,
    written: u64,
}

impl Destination {
    /// Finds out now, before the command runs, whether `path` can be written.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        if path == Path::new("-") {
            return Err(Failure::usage(
                "standard output belongs to the measured program; give -o a file or a pipe",
            ));
        }
        let cannot = |cause: &dyn fmt::Display| {
            let path = path.display();
            Failure::internal(format!("cannot write to {path}: {cause}; name another file with -o"))
        };
        let (file, provisional) = match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                (File::options().write(true).create(true).truncate(false).open(path), false)
            }
            file => (file, true),
        };
        let file = file.map_err(|error| cannot(&error))?;
        let is_regular = file.metadata().map_err(|error| cannot(&error))?.is_file();
        if is_regular && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Err(cannot(&"another cpuperf is recording to it"));
        }
        Ok(Self { path: path.into(), file, is_regular, provisional, written: 0 })
    }

    /// Gives up the previous contents.
    pub fn begin(&mut self) -> io::Result<()> {
        self.provisional = false;
        if self.is_regular {
            self.file.set_len(0)?;
        }
        Ok(())
    }

    pub fn written(&self) -> u64 {
        self.written
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&length| self.written += length as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if self.provisional {
            let _ = fs::remove_file(&self.path);
        }
    }
}
