//! The folder of recordings: their names, how one comes to be finished, and which are removed.
//!
//! The open file is always a recording, whatever the format, as only that survives a kill. Its name
//! begins with a dot, so that neither a glob nor an engine that reads the folder takes it.

use chrono::{DateTime, NaiveDateTime};
use cpuperf_profile::{export, file};
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// Names sort by time.
const TIME: &str = "%Y%m%dT%H%M%S%.3fZ";
const OPEN: &str = ".open";
const CONVERTING: &str = ".converting";
const INCOMPLETE: &str = "-incomplete";
/// Recordings show what every user runs.
const MODE: u32 = 0o640;

/// The format of finished files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// cpuperf's own.
    Recording,
    /// The table that `export::parquet` writes.
    Parquet,
}

impl Format {
    fn extension(self) -> &'static str {
        match self {
            Self::Recording => ".rec",
            Self::Parquet => ".parquet",
        }
    }
}

/// A folder that this process alone writes one host's recordings to.
pub struct Folder {
    path: PathBuf,
    /// How this host's names begin.
    prefix: String,
    format: Format,
    keep: u64,
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, and finishes what a killed monitor left in it. The finished
    /// files of `host` will be held to `keep` bytes.
    pub fn open(path: &Path, host: &str, format: Format, keep: u64) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let plain = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-';
        let prefix = format!("cpuperf-{}-", host.replace(|c| !plain(c), "_"));
        let lock_path = path.join(format!(".{prefix}lock"));
        let lock = create(&lock_path).or_else(|error| File::open(&lock_path).or(Err(error)))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::other("another monitor of this host writes there")
            }
            TryLockError::Error(error) => error,
        })?;
        let folder = Self { path: path.into(), prefix, format, keep, _lock: lock };
        for name in folder.names()? {
            let stem = |ending| {
                name.strip_prefix('.')?.strip_suffix(ending).filter(|it| folder.is_own(it))
            };
            if stem(CONVERTING).is_some() {
                let _ = fs::remove_file(path.join(&name));
            } else if let Some(stem) = stem(OPEN) {
                let recording = File::open(path.join(&name)).map(file::read);
                match recording {
                    Ok(Ok(it)) => _ = folder.finish(stem, it.facts.complete),
                    Ok(Err(file::ReadError::NothingIntact)) => folder.discard(stem),
                    _ => {}
                }
            }
        }
        Ok(folder)
    }

    /// The name, with no ending, of the recording that began at `started` nanoseconds since 1970.
    pub(crate) fn stem(&self, started: u64) -> String {
        format!("{}{}", self.prefix, DateTime::from_timestamp_nanos(started as i64).format(TIME))
    }

    pub(crate) fn create(&self, stem: &str) -> io::Result<File> {
        create(&self.hidden(stem, OPEN))
    }

    /// Gives an open file its finished name, once all of it is on the disk.
    pub(crate) fn finish(&self, stem: &str, is_complete: bool) -> io::Result<()> {
        let (open, mark) = (self.hidden(stem, OPEN), if is_complete { "" } else { INCOMPLETE });
        let finished = self.path.join(format!("{stem}{mark}{}", self.format.extension()));
        if self.format == Format::Recording {
            File::open(&open)?.sync_data()?;
            return fs::rename(open, finished);
        }
        let mut profile = file::read(File::open(&open)?).map_err(io::Error::other)?;
        profile.hide_runtime_frames();
        let converting = self.hidden(stem, CONVERTING);
        let _ = fs::remove_file(&converting);
        let mut out = BufWriter::new(create(&converting)?);
        let written = export::parquet(&profile, &mut out)
            .and_then(|()| out.flush())
            .and_then(|()| out.get_ref().sync_data())
            .and_then(|()| fs::rename(&converting, finished));
        let _ = fs::remove_file(if written.is_ok() { open } else { converting });
        written
    }

    pub(crate) fn discard(&self, stem: &str) {
        let _ = fs::remove_file(self.hidden(stem, OPEN));
    }

    /// Removes the oldest of this host's finished files until the rest fit, and gives the size of
    /// the rest. The newest always stays.
    pub(crate) fn prune(&self) -> io::Result<u64> {
        let mut names = self.names()?;
        names.retain(|name| {
            let formats = [Format::Recording, Format::Parquet];
            let stem = formats.iter().find_map(|format| name.strip_suffix(format.extension()));
            stem.is_some_and(|stem| self.is_own(stem.strip_suffix(INCOMPLETE).unwrap_or(stem)))
        });
        names.sort();
        let (mut kept, mut seen) = (0, 0);
        for path in names.iter().rev().map(|name| self.path.join(name)) {
            let Some(file) = path.symlink_metadata().ok().filter(|it| it.is_file()) else {
                continue;
            };
            seen += file.len();
            if seen <= self.keep || kept == 0 || fs::remove_file(path).is_err() {
                kept += file.len();
            }
        }
        Ok(kept)
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.path)?.flatten();
        Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn is_own(&self, stem: &str) -> bool {
        let time = stem.strip_prefix(&self.prefix).unwrap_or_default();
        NaiveDateTime::parse_from_str(time, TIME)
            .is_ok_and(|it| it.format(TIME).to_string() == time)
    }

    fn hidden(&self, stem: &str, ending: &str) -> PathBuf {
        self.path.join(format!(".{stem}{ending}"))
    }
}

/// It follows no link, and replaces nothing.
fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(MODE).open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_hosts_oldest_files_are_removed() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path(), "web/1", Format::Recording, 25).unwrap();
        assert_eq!(folder.stem(1_500_000_000), "cpuperf-web_1-19700101T000001.500Z");
        let own = [(1, ".rec"), (2, "-incomplete.rec"), (3, ".parquet"), (4, ".rec")];
        let own = own.map(|(time, ending)| folder.stem(time * 1_000_000_000) + ending);
        let others = [
            "cpuperf.rec",
            "cpuperf-web_1-19700101T000000.000Z.rec.saved",
            "cpuperf-web_1-19700101T000000Z.rec",
            "cpuperf-web_1-b-19700101T000000.000Z.rec",
        ];
        for name in own.iter().map(String::as_str).chain(others) {
            fs::write(dir.path().join(name), [0; 10]).unwrap();
        }
        assert_eq!(folder.prune().unwrap(), 20);
        assert_eq!(own.map(|name| dir.path().join(name).exists()), [false, false, true, true]);
        assert!(others.iter().all(|name| dir.path().join(name).exists()));
        assert!(Folder::open(dir.path(), "web/1", Format::Recording, 25).is_err());
    }
}
