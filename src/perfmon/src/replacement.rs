//! Replaces a file so that its name always leads to something whole.
//!
//! The new contents gather in a file that has no name, so a process that is killed leaves nothing
//! behind, and a measured command sees nothing new in the directory. A commit copies the contents
//! to a temporary name, and renames that over the old file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::{fchown, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Names that stand for an open descriptor. A rename would part the file from its other writers.
const DESCRIPTORS: [&str; 4] = ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"];

/// The successor of a file. Until [`commit`](Self::commit), the old one is untouched.
///
/// A pipe, a device or a descriptor has no contents to keep, and is written directly.
#[derive(Debug)]
pub struct Replacement {
    file: File,
    pending: Option<Pending>,
}

#[derive(Debug)]
struct Pending {
    /// With symbolic links followed, so that they stay.
    path: PathBuf,
    old: Option<File>,
}

impl Replacement {
    /// Fails now if `path` cannot be written. For a FIFO, this waits for a reader.
    pub fn create(path: &Path) -> io::Result<Self> {
        let is_descriptor = DESCRIPTORS.iter().any(|prefix| path.starts_with(prefix));
        // The kernel's checks of links and files in shared directories apply only with `create`.
        let open = || File::options().write(true).append(is_descriptor).create(true).open(path);
        let pending = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound && names_a_file(path) => {
                Pending { path: path.into(), old: None }
            }
            _ => {
                let is_dangling_link = !path.exists();
                let old = open()?;
                let opened = old.metadata()?;
                if is_descriptor || !opened.is_file() {
                    return Ok(Self { file: old, pending: None });
                }
                let path = path.canonicalize()?;
                let named = path.metadata()?;
                if (named.dev(), named.ino()) != (opened.dev(), opened.ino()) {
                    return Err(io::Error::other("another program is replacing it"));
                }
                if is_dangling_link {
                    fs::remove_file(&path)?;
                }
                Pending { path, old: (!is_dangling_link).then_some(old) }
            }
        };
        let (file, name) = match temporary(&pending.path.with_file_name("."), 0o600) {
            Err(error) if pending.old.is_some() && is_fixed_name(&error) => {
                temporary(&std::env::temp_dir(), 0o600)?
            }
            result => result?,
        };
        fs::remove_file(name)?;
        Ok(Self { file, pending: Some(pending) })
    }

    /// Replaces `path` with `bytes`.
    pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
        let mut replacement = Self::create(path)?;
        replacement.write_all(bytes)?;
        replacement.commit()
    }

    /// Puts what has been written in the old file's place, with its owner and permissions. Later
    /// writes extend the new file, and later commits do nothing.
    ///
    /// The old file is overwritten if a new one cannot stand in for it: if it has other hard links
    /// or an owner that we cannot give, or is a mount point, or its directory is read-only.
    pub fn commit(&mut self) -> io::Result<()> {
        let Some(pending) = &self.pending else { return Ok(()) };
        self.file = match (pending.rename_copy_of(&self.file), &pending.old) {
            (Err(error), Some(old)) if is_fixed_name(&error) => {
                overwrite(&self.file, old)?;
                old.try_clone()?
            }
            (result, _) => result?,
        };
        self.pending = None;
        Ok(())
    }

    /// The file that writes go to now.
    pub fn file(&self) -> &File {
        &self.file
    }
}

impl Pending {
    fn rename_copy_of(&self, contents: &File) -> io::Result<File> {
        let old = self.old.as_ref().map(File::metadata).transpose()?;
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let (file, name) = temporary(&self.path.with_file_name("."), mode)?;
        let renamed = (old.map_or(Ok(()), |old| stand_in(&file, &old)))
            .and_then(|()| copy(contents, &file))
            .and_then(|_| fs::rename(&name, &self.path));
        renamed.map(|()| file).inspect_err(|_| _ = fs::remove_file(&name))
    }
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn names_a_file(path: &Path) -> bool {
    path.file_name().is_some() && !path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// Whether `error` says that a directory's entries cannot be changed.
fn is_fixed_name(error: &io::Error) -> bool {
    use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy)
}

/// Gives `new` the owner and permissions of `old`, unless it could not take the place of `old`.
fn stand_in(new: &File, old: &fs::Metadata) -> io::Result<()> {
    // Only the result matters: some file systems refuse these, and give every file the same.
    let _ = fchown(new, Some(old.uid()), Some(old.gid()));
    let _ = new.set_permissions(old.permissions());
    let new = new.metadata()?;
    match old.nlink() <= 1 && (new.uid(), new.gid()) == (old.uid(), old.gid()) {
        true => Ok(()),
        false => Err(ErrorKind::PermissionDenied.into()),
    }
}

/// The part that needs more room is written first, so that a full disk leaves `old` as it was.
fn overwrite(mut from: &File, mut old: &File) -> io::Result<()> {
    let length = old.seek(SeekFrom::End(0))?;
    from.seek(SeekFrom::Start(length))?;
    io::copy(&mut from, &mut old).inspect_err(|_| _ = old.set_len(length))?;
    old.rewind()?;
    old.set_len(copy(from, old)?)
}

fn copy(mut from: &File, mut to: &File) -> io::Result<u64> {
    from.rewind()?;
    io::copy(&mut from, &mut to)
}

fn temporary(directory: &Path, mode: u32) -> io::Result<(File, PathBuf)> {
    let mut attempt = 0;
    loop {
        let name = directory.join(format!(".cpuperf-{}-{attempt}", std::process::id()));
        match File::options().read(true).write(true).create_new(true).mode(mode).open(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
            file => return Ok((file?, name)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::{symlink, PermissionsExt};

    fn names(directory: &Path) -> Vec<std::ffi::OsString> {
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    }

    #[test]
    fn the_old_file_stays_until_the_commit_and_nothing_else_shows() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        drop(Replacement::create(&path).unwrap());
        assert!(names(directory.path()).is_empty());

        fs::write(&path, "the old one").unwrap();
        let mut replacement = Replacement::create(&path).unwrap();
        replacement.write_all(b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"the old one");
        assert_eq!(names(directory.path()), ["file"]);
        replacement.commit().unwrap();
        replacement.write_all(b", and more").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new, and more");
        assert_eq!(names(directory.path()), ["file"]);
    }

    #[test]
    fn links_and_permissions_stay() {
        let directory = tempfile::tempdir().unwrap();
        let [file, link] = ["file", "link"].map(|name| directory.path().join(name));
        fs::write(&file, "old").unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
        symlink("file", &link).unwrap();
        Replacement::write_whole(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file).unwrap(), b"new");
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o640);
    }

    #[test]
    fn hard_links_stay_and_a_dangling_link_gets_no_empty_file() {
        let directory = tempfile::tempdir().unwrap();
        let [file, link, other] = ["file", "link", "other"].map(|name| directory.path().join(name));
        symlink("file", &link).unwrap();
        drop(Replacement::create(&link).unwrap());
        assert!(!file.exists());
        Replacement::write_whole(&link, b"old").unwrap();
        fs::hard_link(&file, &other).unwrap();
        for contents in ["a longer one", "short"] {
            Replacement::write_whole(&file, contents.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&other).unwrap(), contents);
        }
    }

    #[test]
    fn a_place_that_cannot_be_written_fails_at_once() {
        let directory = tempfile::tempdir().unwrap();
        for name in ["", "absent/", "absent/file"] {
            assert!(Replacement::create(&directory.path().join(name)).is_err(), "{name}");
        }
    }
}
