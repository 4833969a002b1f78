//! What is slow to work out and the same in every run, kept in the user's cache directory.
//!
//! An entry's name says all that its contents depend on. One that is missing, damaged or cannot be
//! written is only worked out again.

use crate::regular_file::open_regular;
use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 256 << 20;
/// Each file ends with the CRC-32 of its name and its contents.
const CHECKSUM_BYTES: u64 = 4;

pub(crate) struct Cache {
    directory: PathBuf,
    max_bytes: u64,
}

/// `$XDG_CACHE_HOME`, or `~/.cache`.
pub(crate) fn home() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))
}

impl Cache {
    /// `None` if this user has no directory for it that only they can use.
    pub fn open() -> Option<Self> {
        Self::at(home()?.join("cpuperf"), MAX_BYTES)
    }

    pub fn at(directory: PathBuf, max_bytes: u64) -> Option<Self> {
        let user = rustix::process::geteuid().as_raw();
        // Under `sudo -E` the home is another user's, who could swap the directory.
        let owners = directory.ancestors().skip(1).filter_map(|it| Some(it.metadata().ok()?.uid()));
        let owners = Vec::from_iter(owners);
        if owners.first() != Some(&user) || owners.iter().any(|&it| it != user && it != 0) {
            return None;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).ok()?;
        let found = directory.symlink_metadata().ok()?;
        let is_private = found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0;
        is_private.then_some(Self { directory, max_bytes })
    }

    /// The file of the entry `name`, and the length of the contents that it begins with.
    pub fn get(&self, name: &str) -> Option<(File, u64)> {
        let mut file = open_regular(&self.directory.join(name))?;
        let length = file.metadata().ok()?.len().checked_sub(CHECKSUM_BYTES)?;
        let (mut sum, mut block) = (checksum_of(name), [0; 32 << 10]);
        let mut contents = (&file).take(length);
        while let count @ 1.. = contents.read(&mut block).ok()? {
            sum.update(&block[..count]);
        }
        let mut stored = [0; CHECKSUM_BYTES as usize];
        file.read_exact(&mut stored).ok()?;
        (stored == sum.finalize().to_le_bytes()).then_some((file, length))
    }

    /// Stores `contents`, unless they would take over half of the cache.
    pub fn put(&self, name: &str, contents: &[u8]) -> Option<()> {
        let size = Some(contents.len() as u64).filter(|&size| size <= self.max_bytes / 2)?;
        prune(&self.directory, self.max_bytes - size - CHECKSUM_BYTES)?;
        let mut sum = checksum_of(name);
        sum.update(contents);
        let mut file = tempfile::NamedTempFile::new_in(&self.directory).ok()?;
        file.write_all(contents).ok()?;
        file.write_all(&sum.finalize().to_le_bytes()).ok()?;
        file.persist(self.directory.join(name)).ok().map(drop)
    }
}

fn checksum_of(name: &str) -> crc32fast::Hasher {
    let mut sum = crc32fast::Hasher::new();
    sum.update(name.as_bytes());
    sum
}

/// Removes the files that have gone unused for longest, until the rest have at most `bytes`.
fn prune(directory: &Path, bytes: u64) -> Option<()> {
    let mut files = Vec::from_iter(fs::read_dir(directory).ok()?.flatten().filter_map(|entry| {
        let file = entry.metadata().ok()?;
        Some((file.accessed().ok()?.max(file.modified().ok()?), file.len(), entry.path()))
    }));
    files.sort_unstable();
    let mut kept = 0;
    for (_, size, path) in files.into_iter().rev() {
        kept += size;
        if kept > bytes {
            let _ = fs::remove_file(path);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::{FileExt, PermissionsExt};
    use std::time::{Duration, UNIX_EPOCH};

    fn cache(max_bytes: u64) -> (tempfile::TempDir, Cache) {
        let home = tempfile::tempdir().unwrap();
        let cache = Cache::at(home.path().join("new/cpuperf"), max_bytes).unwrap();
        (home, cache)
    }

    fn contents(cache: &Cache, name: &str) -> Option<Vec<u8>> {
        let (file, length) = cache.get(name)?;
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, 0).unwrap();
        Some(bytes)
    }

    #[test]
    fn an_entry_that_is_damaged_or_renamed_is_missing() {
        let (_home, cache) = cache(1000);
        cache.put("a", b"whole").unwrap();
        assert_eq!(contents(&cache, "a").unwrap(), b"whole");
        let stored = fs::read(cache.directory.join("a")).unwrap();
        let changed = [b"W", &stored[1..]].concat();
        for (name, bytes) in [("b", &stored[..]), ("a", &stored[1..]), ("a", &changed), ("a", &[])]
        {
            fs::write(cache.directory.join(name), bytes).unwrap();
            assert_eq!(contents(&cache, name), None);
        }
    }

    #[test]
    fn the_oldest_entries_make_room() {
        let (_home, cache) = cache(100);
        for (second, name) in (0..).zip(["a", "b", "c"]) {
            cache.put(name, &[0; 40]).unwrap();
            let time = UNIX_EPOCH + Duration::from_secs(second);
            let times = fs::FileTimes::new().set_accessed(time).set_modified(time);
            File::open(cache.directory.join(name)).unwrap().set_times(times).unwrap();
        }
        assert_eq!(cache.put("large", &[0; 51]), None);
        assert_eq!(["a", "b", "c"].map(|name| cache.get(name).is_some()), [false, true, true]);
    }

    #[test]
    fn a_directory_that_others_can_use_is_no_cache() {
        let (home, cache) = cache(100);
        let link = home.path().join("link");
        std::os::unix::fs::symlink(&cache.directory, &link).unwrap();
        assert!(Cache::at(link, 100).is_none());
        fs::set_permissions(&cache.directory, fs::Permissions::from_mode(0o750)).unwrap();
        assert!(Cache::at(cache.directory, 100).is_none());
    }
}
