//! The output file. Its name leads to a readable recording at all times: the earlier one until the
//! run has begun, and the new one from then on.

use crate::failure::Failure;
use perfmon::Replacement;
use perfmon_linux::launch;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

pub struct Destination {
    path: PathBuf,
    replacement: Replacement,
    /// Whether the file was made for a run that has not begun.
    is_provisional: bool,
    has_begun: bool,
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
        let replacement = check_unused(path).and_then(|()| Replacement::create(path));
        let replacement = replacement.map_err(|error| {
            let path = path.display();
            Failure::internal(format!("cannot write to {path}: {error}; name another file with -o"))
        })?;
        let path = path.into();
        Ok(Self { path, replacement, is_provisional: false, has_begun: false, written: 0 })
    }

    /// Call this with the header written, just before the command starts. If there is no earlier
    /// file to keep should the command fail to start, the new one appears now.
    pub fn prepare(&mut self) -> io::Result<()> {
        check_unused(&self.path)?;
        if !self.path.exists() {
            self.commit()?;
            self.is_provisional = true;
        }
        Ok(())
    }

    /// The run has begun, so the earlier file is replaced.
    pub fn begin(&mut self) -> io::Result<()> {
        self.is_provisional = false;
        self.commit()?;
        self.has_begun = true;
        Ok(())
    }

    fn commit(&mut self) -> io::Result<()> {
        self.replacement.commit()?;
        // Some file systems have no locks, and that is no reason not to record.
        let _ = self.replacement.file().try_lock();
        Ok(())
    }

    /// How many bytes the file has.
    pub fn written(&self) -> u64 {
        if self.has_begun {
            self.written
        } else {
            0
        }
    }
}

fn check_unused(path: &Path) -> io::Result<()> {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    match file.map(|file| file.try_lock_shared()) {
        Some(Err(TryLockError::WouldBlock)) => {
            Err(io::Error::other("another cpuperf is recording to it"))
        }
        _ => Ok(()),
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        launch::write_interruptibly(self.replacement.file().as_fd(), bytes)
            .inspect(|&length| self.written += length as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if self.is_provisional {
            let _ = self.path.canonicalize().and_then(fs::remove_file);
        }
    }
}
