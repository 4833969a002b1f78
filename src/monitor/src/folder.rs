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
/// A folder comes to hold weeks of files. It is listed seldom enough that each new file pays for
/// this many names.
const NAMES_A_FILE: usize = 500;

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

/// The size of this host's finished files. It is too high if some were taken away since the listing.
#[derive(Default)]
pub(crate) struct Usage {
    pub bytes: u64,
    files_until_listing: usize,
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

    /// Gives an open file its finished name, once all of it is on the disk. Returns its size.
    pub(crate) fn finish(&self, stem: &str, is_complete: bool) -> io::Result<u64> {
        let (open, mark) = (self.hidden(stem, OPEN), if is_complete { "" } else { INCOMPLETE });
        let finished = self.path.join(format!("{stem}{mark}{}", self.format.extension()));
        if self.format == Format::Recording {
            return publish(&File::open(&open)?, &open, &finished);
        }
        let mut profile = file::read(File::open(&open)?).map_err(io::Error::other)?;
        profile.hide_runtime_frames();
        profile.charge_followers_to_user_code();
        let converting = self.hidden(stem, CONVERTING);
        let _ = fs::remove_file(&converting);
        let mut out = BufWriter::new(create(&converting)?);
        let written = export::parquet(&profile, &mut out)
            .and_then(|()| out.flush())
            .and_then(|()| publish(out.get_ref(), &converting, &finished));
        let _ = fs::remove_file(if written.is_ok() { open } else { converting });
        written
    }

    pub(crate) fn discard(&self, stem: &str) {
        let _ = fs::remove_file(self.hidden(stem, OPEN));
    }

    /// Adds the file `newest`, of `bytes`, to `usage`, and removes others if they no longer fit.
    pub(crate) fn account(&self, usage: &mut Usage, newest: &str, bytes: u64) -> io::Result<()> {
        usage.bytes += bytes;
        match usage.files_until_listing.checked_sub(1).filter(|_| usage.bytes <= self.keep) {
            Some(files) => usage.files_until_listing = files,
            None => *usage = self.prune(newest)?,
        }
        Ok(())
    }

    /// If this host's finished files do not fit, removes the oldest, and never `newest`.
    fn prune(&self, newest: &str) -> io::Result<Usage> {
        let names = self.names()?;
        let mut files = Vec::from_iter(names.iter().filter_map(|name| {
            let formats = [Format::Recording, Format::Parquet];
            let stem = formats.iter().find_map(|format| name.strip_suffix(format.extension()))?;
            let stem = Some(stem.strip_suffix(INCOMPLETE).unwrap_or(stem));
            let stem = stem.filter(|stem| self.is_own(stem))?;
            let file = self.path.join(name).symlink_metadata().ok().filter(|it| it.is_file())?;
            Some((stem, name, file.len()))
        }));
        // A file with a later name is from before the clock was set back.
        files.sort_unstable_by_key(|&(stem, ..)| (stem <= newest, stem));
        let mut bytes: u64 = files.iter().map(|file| file.2).sum();
        // With a little room to spare, a full folder need not be listed for each new file.
        let goal = self.keep - if bytes > self.keep { self.keep / 100 } else { 0 };
        for (_, name, size) in &files[..files.len().saturating_sub(1)] {
            if bytes > goal && fs::remove_file(self.path.join(name)).is_ok() {
                bytes -= size;
            }
        }
        Ok(Usage { bytes, files_until_listing: names.len() / NAMES_A_FILE })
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

/// Syncs `file`, renames it, and gives its size.
fn publish(file: &File, from: &Path, to: &Path) -> io::Result<u64> {
    file.sync_data()?;
    let bytes = file.metadata()?.len();
    fs::rename(from, to).map(|()| bytes)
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
        assert_eq!(folder.prune(&folder.stem(4_000_000_000)).unwrap().bytes, 20);
        assert_eq!(own.map(|name| dir.path().join(name).exists()), [false, false, true, true]);
        assert!(others.iter().all(|name| dir.path().join(name).exists()));
        assert!(Folder::open(dir.path(), "web/1", Format::Recording, 25).is_err());
    }

    /// Finishes a file of 10 bytes for each of `seconds`, and gives the seconds of those that stay.
    fn kept(keep: u64, seconds: impl Iterator<Item = u64> + Clone) -> Vec<u64> {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path(), "a", Format::Recording, keep).unwrap();
        let stem = |second: u64| folder.stem(second * 1_000_000_000);
        let path = |second| dir.path().join(stem(second) + ".rec");
        let mut usage = Usage::default();
        for second in seconds.clone() {
            fs::write(path(second), [0; 10]).unwrap();
            folder.account(&mut usage, &stem(second), 10).unwrap();
            assert!(usage.bytes <= keep.max(10));
        }
        let kept = Vec::from_iter(seconds.filter(|&second| path(second).exists()));
        assert_eq!(usage.bytes, 10 * kept.len() as u64);
        kept
    }

    #[test]
    fn the_latest_files_stay_even_if_the_clock_is_set_back() {
        assert_eq!(kept(25, [100, 101, 1, 2].into_iter()), [1, 2]);
        assert_eq!(kept(1, [100, 1].into_iter()), [1]);
    }

    #[test]
    fn a_large_folder_is_held_to_its_size_between_listings() {
        assert_eq!(kept(6000, 0..603), Vec::from_iter(7..603));
    }
}
