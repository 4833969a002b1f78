//! Finds the file that a process really mapped. By now its path may lead to another file, or to
//! none, and the file itself may have been written over.

use crate::regular_file::modified;
use perfmon::buffer::{FileId, Mapping};
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

pub(super) const VDSO: &[u8] = b"[vdso]";

/// What tells one build from another at the same path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    BuildId(Vec<u8>),
    /// A file that has not been written since it was mapped. Its device is left out, because
    /// overlayfs and btrfs give `stat` another than they give mappings.
    Inode {
        inode: u64,
        changed: i128,
    },
    Vdso,
    /// It has no file, or the file is gone.
    None,
}

impl Identity {
    /// Of a file that was mapped no later than `mapped`, in nanoseconds since 1970.
    pub fn of(mapping: &Mapping<'_>, mapped: i128) -> Self {
        match mapping.file {
            // A 32-bit process has another vDSO than a 64-bit one, and has it below 4 GiB.
            _ if mapping.path == VDSO && (mapping.start >> 32 != 0) == (usize::BITS == 64) => {
                Self::Vdso
            }
            FileId::BuildId(id) => Self::BuildId(id.to_vec()),
            FileId::Inode { inode: 0, .. } => Self::None,
            FileId::Inode { inode, .. } => places(mapping)
                .iter()
                .filter_map(|place| place.metadata().ok())
                .find(|file| file.ino() == inode && changed(file) <= mapped)
                .map_or(Self::None, |file| Self::Inode { inode, changed: changed(&file) }),
        }
    }

    /// Whether `file` may be the one. A build id is checked as the file is read.
    pub fn admits(&self, file: &File) -> bool {
        match *self {
            Self::Inode { inode, changed: then } => {
                file.metadata().is_ok_and(|file| file.ino() == inode && changed(&file) <= then)
            }
            Self::BuildId(_) | Self::Vdso => true,
            Self::None => false,
        }
    }
}

/// When the contents last may have changed. `cp -p` sets the modification time back, so the change
/// time is the one to trust, except that deleting the file moves that too.
fn changed(file: &Metadata) -> i128 {
    match file.nlink() {
        0 => modified(file),
        _ => i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec()),
    }
}

/// The mapping's path, without the mark that Linux adds to a deleted file's.
pub(super) fn path<'a>(mapping: &Mapping<'a>) -> &'a Path {
    Path::new(OsStr::from_bytes(mapping.path.strip_suffix(b" (deleted)").unwrap_or(mapping.path)))
}

/// Where the file may be found. The first needs privileges; all but the third, a live process.
pub(super) fn places(mapping: &Mapping<'_>) -> [PathBuf; 4] {
    let &Mapping { pid, start, length, .. } = mapping;
    let path = path(mapping);
    [
        format!("/proc/{pid}/map_files/{start:x}-{:x}", start.saturating_add(length)).into(),
        Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path)),
        path.into(),
        format!("/proc/{pid}/exe").into(),
    ]
}

/// A copy of our own vDSO, which is every process's.
pub(super) fn vdso() -> Option<Vec<u8>> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let mapping = super::procfs::mappings(0, &maps).find(|mapping| mapping.path == VDSO)?;
    let mut bytes = vec![0; mapping.length as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, mapping.start).ok()?;
    Some(bytes)
}
