//! Finds the file that a process really mapped. By now its path may lead to another file, or to
//! none, and the file itself may have been written over.
//!
//! Neither id that the kernel gives is proof. An inode's number is used again, and a build id need
//! not cover the symbol table, so two builds that differ only in names can share one. So the file
//! must also be one that has not changed since it was mapped.

use crate::regular_file::open_regular;
use crate::source::{original_path, FileRef, Stamp};
use perfmon::buffer::{FileId, Mapping};
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The `statfs` types that give `stat` another device than they give a mapping: overlayfs, btrfs,
/// bcachefs and FUSE.
const TWO_DEVICES: [u32; 4] = [0x794c_7630, 0x9123_683e, 0xca45_1a4e, 0x6573_5546];
/// A change time this many nanoseconds ahead of now is by another clock than ours.
const OTHER_CLOCK: i128 = 1_000_000_000;

/// File times come from a clock that may lag by a tick of the kernel's.
pub(super) const CLOCK_LAG: i128 = 20_000_000;

/// Times are in nanoseconds since 1970.
pub(crate) struct Search<'a> {
    pub mapping: &'a Mapping<'a>,
    /// The file was mapped no later than this.
    pub mapped: i128,
    pub now: i128,
}

impl Search<'_> {
    /// Looks through `/proc` for the process and then its `ancestors`, and last in our own root.
    pub fn in_proc(&self, ancestors: impl Iterator<Item = u32>) -> Option<FileRef> {
        let &Mapping { pid, start, length, .. } = self.mapping;
        let under = |pid| self.under(Path::new(&format!("/proc/{pid}/root")));
        // Following this link needs privileges.
        let range =
            || format!("/proc/{pid}/map_files/{start:x}-{:x}", start.saturating_add(length));
        // A file that took the path just after the mapping can have a time just before it.
        let mut by_path = under(pid);
        (by_path.take_if(|file| file.stamp.changed + CLOCK_LAG <= self.mapped))
            .or_else(|| self.through(range().into(), false))
            .or_else(|| self.through(format!("/proc/{pid}/exe").into(), true))
            .or(by_path)
            .or_else(|| ancestors.into_iter().find_map(under))
            .or_else(|| self.under(Path::new("/")))
    }

    /// Opens a file that its process goes on writing, so that only its inode can be checked.
    pub fn growing(&self) -> Option<File> {
        let &Mapping { pid, start, length, .. } = self.mapping;
        let places = [
            Path::new(&format!("/proc/{pid}/root")).join(self.path().strip_prefix("/").ok()?),
            format!("/proc/{pid}/map_files/{start:x}-{:x}", start.saturating_add(length)).into(),
            self.path().into(),
        ];
        places.iter().find_map(|path| {
            open_regular(path)
                .filter(|file| file.metadata().is_ok_and(|it| self.has_its_inode(&it, path)))
        })
    }

    /// Looks at the mapping's path below `root`.
    pub fn under(&self, root: &Path) -> Option<FileRef> {
        let relative = self.path().strip_prefix("/").ok()?;
        let path = root.join(relative);
        let file = path.metadata().ok().filter(|file| self.has_its_inode(file, &path))?;
        let stamp = Stamp::of(&file);
        let is_proved = match self.mapping.file {
            FileId::Inode { .. } => stamp.changed <= self.mapped,
            // Renaming a file moves its change time, so only a directory can have been swapped.
            FileId::BuildId(_) => {
                let mut directories =
                    relative.ancestors().skip(1).filter(|it| *it != Path::new(""));
                !self.is_later(stamp.changed)
                    && original_path(self.mapping.path) == self.mapping.path
                    && !directories.any(|directory| self.was_renamed(&root.join(directory)))
            }
        };
        is_proved.then(|| FileRef {
            paths: vec![path, self.path().into()],
            stamp,
            root: Some(root.into()),
        })
    }

    /// Follows a link in `/proc` to the very file, whatever has become of its path.
    fn through(&self, link: PathBuf, is_program: bool) -> Option<FileRef> {
        let target = link.read_link().ok()?;
        let target = target.as_os_str().as_bytes();
        let file = link.metadata().ok().filter(|file| self.has_its_inode(file, &link))?;
        let stamp = Stamp::of(&file);
        let has_build_id = matches!(self.mapping.file, FileId::BuildId(_));
        // The process may have mapped another file since. Under `chroot` the link is the longer.
        let target = original_path(target);
        let is_same = !has_build_id || target.ends_with(self.path().as_os_str().as_bytes());
        // Linux lets nothing write to a program that is running.
        let only_moved =
            stamp.modified <= self.mapped && (has_build_id || is_program || file.nlink() == 0);
        (is_same && (stamp.changed <= self.mapped || only_moved)).then(|| FileRef {
            paths: vec![link, self.path().into()],
            stamp,
            root: Some(format!("/proc/{}/root", self.mapping.pid).into()),
        })
    }

    fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(original_path(self.mapping.path)))
    }

    fn has_its_inode(&self, file: &Metadata, path: &Path) -> bool {
        let FileId::Inode { major, minor, inode } = self.mapping.file else {
            return file.is_file();
        };
        let has_two_devices =
            || rustix::fs::statfs(path).is_ok_and(|it| TWO_DEVICES.contains(&(it.f_type as u32)));
        file.is_file()
            && file.ino() == inode
            && (file.dev() == rustix::fs::makedev(major, minor) || has_two_devices())
    }

    /// A network file system's clock, or ours before it was set back, proves nothing either way.
    fn is_later(&self, time: i128) -> bool {
        time > self.mapped && time < self.now + OTHER_CLOCK
    }

    /// A new entry in a directory moves both of its times, and renaming it only the change time.
    fn was_renamed(&self, directory: &Path) -> bool {
        let stamp = directory.metadata().map(|directory| Stamp::of(&directory));
        stamp.is_ok_and(|stamp| self.is_later(stamp.changed) && stamp.modified != stamp.changed)
    }
}
