//! The bytes of an ELF file.
//!
//! They are read into memory of our own and never mapped: a mapped file that is overwritten would
//! give another build's names, and one that is truncated would raise SIGBUS.

use super::Bytes;
use crate::regular_file::modified;
use object::read::ReadCacheOps;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::rc::Rc;

enum Backing {
    /// With its size and modification time when it was opened.
    File(File, (u64, i128)),
    Memory(Vec<u8>),
}

/// An open file, bytes in memory, or a part of either.
#[derive(Clone)]
pub(crate) struct Input {
    backing: Rc<Backing>,
    start: u64,
    length: u64,
    /// Where [`io::Read`] reads next.
    position: u64,
}

impl From<File> for Input {
    fn from(file: File) -> Self {
        let (length, time) = file.metadata().map_or((0, 0), |file| (file.len(), modified(&file)));
        Self { backing: Backing::File(file, (length, time)).into(), start: 0, length, position: 0 }
    }
}

impl From<Vec<u8>> for Input {
    fn from(bytes: Vec<u8>) -> Self {
        let length = bytes.len() as u64;
        Self { backing: Backing::Memory(bytes).into(), start: 0, length, position: 0 }
    }
}

impl Input {
    /// Whether nothing has written to the file since it was opened.
    pub(super) fn is_unchanged(&self) -> bool {
        match &*self.backing {
            Backing::File(file, then) => {
                file.metadata().is_ok_and(|now| (now.len(), modified(&now)) == *then)
            }
            Backing::Memory(_) => true,
        }
    }

    /// When the file was last written, in nanoseconds since 1970.
    pub(super) fn modified(&self) -> Option<u64> {
        match &*self.backing {
            Backing::File(_, (_, time)) => (*time).try_into().ok(),
            Backing::Memory(_) => None,
        }
    }

    /// Text that no other bytes have on this machine, if these are in a file.
    pub(super) fn identity(&self) -> Option<String> {
        let Backing::File(file, _) = &*self.backing else { return None };
        // Unlike the time of modification, that of the last change cannot be set.
        let it = file.metadata().ok().filter(|_| self.is_unchanged())?;
        let (device, inode, seconds, part) = (it.dev(), it.ino(), it.ctime(), it.ctime_nsec());
        Some(format!("{device:x}-{inode:x}-{seconds:x}.{part:x}-{:x}", self.start))
    }

    /// The `length` bytes at `offset`, if there are that many.
    pub(super) fn part(&self, offset: u64, length: u64) -> Option<Self> {
        offset.checked_add(length).filter(|&end| end <= self.length)?;
        Some(Self {
            backing: self.backing.clone(),
            start: self.start + offset,
            length,
            position: 0,
        })
    }

    pub(super) fn len(&self) -> u64 {
        self.length
    }

    /// Everything from `offset` on.
    pub(super) fn tail(&self, offset: u64) -> Option<Self> {
        self.part(offset, self.length.checked_sub(offset)?)
    }

    pub(super) fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Option<()> {
        offset.checked_add(buffer.len() as u64).filter(|&end| end <= self.length)?;
        let offset = self.start + offset;
        match &*self.backing {
            Backing::File(file, _) => file.read_exact_at(buffer, offset).ok(),
            Backing::Memory(bytes) => {
                buffer.copy_from_slice(&bytes[offset as usize..][..buffer.len()]);
                Some(())
            }
        }
    }

    /// All of its bytes.
    pub(super) fn load(&self) -> Option<Bytes> {
        filled(self.length, |buffer| self.read_exact_at(buffer, 0))
    }
}

/// Has `fill` write `length` bytes straight into their final place. Making an `Rc` of a `Vec`
/// would hold them twice.
pub(super) fn filled(length: u64, fill: impl FnOnce(&mut [u8]) -> Option<()>) -> Option<Bytes> {
    let length = usize::try_from(length).ok().filter(|_| length <= super::MAX_BYTES)?;
    let mut bytes: Rc<[u8]> = std::iter::repeat_n(0, length).collect();
    fill(Rc::get_mut(&mut bytes)?)?;
    Some(Bytes::new(bytes, gimli::NativeEndian::default()))
}

impl io::Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.length.saturating_sub(self.position).min(buffer.len() as u64) as usize;
        self.read_exact_at(&mut buffer[..count], self.position).ok_or(io::ErrorKind::Other)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl ReadCacheOps for Input {
    fn len(&mut self) -> Result<u64, ()> {
        Ok(self.length)
    }

    fn seek(&mut self, position: u64) -> Result<u64, ()> {
        self.position = position;
        Ok(position)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ()> {
        io::Read::read(self, buffer).map_err(drop)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<(), ()> {
        io::Read::read_exact(self, buffer).map_err(drop)
    }
}
