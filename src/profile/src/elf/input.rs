//! The bytes of an ELF file.
//!
//! They are read into memory of our own and never mapped: a mapped file that is overwritten would
//! give another build's names, and one that is truncated would raise SIGBUS.

use crate::regular_file::modified;
use object::read::ReadCacheOps;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

enum Backing {
    /// With its modification time when it was opened.
    File(File, i128),
    Memory(Vec<u8>),
}

/// An open file, or bytes in memory.
#[derive(Clone)]
pub(crate) struct Input {
    backing: Rc<Backing>,
    length: u64,
    /// Where [`ReadCacheOps`] reads next.
    position: u64,
}

impl From<File> for Input {
    fn from(file: File) -> Self {
        let (length, time) = file.metadata().map_or((0, 0), |file| (file.len(), modified(&file)));
        Self { backing: Backing::File(file, time).into(), length, position: 0 }
    }
}

impl From<Vec<u8>> for Input {
    fn from(bytes: Vec<u8>) -> Self {
        Self { length: bytes.len() as u64, backing: Backing::Memory(bytes).into(), position: 0 }
    }
}

impl Input {
    /// Whether nothing has written to the file since it was opened.
    pub(super) fn is_unchanged(&self) -> bool {
        match &*self.backing {
            Backing::File(file, time) => {
                file.metadata().is_ok_and(|now| (now.len(), modified(&now)) == (self.length, *time))
            }
            Backing::Memory(_) => true,
        }
    }

    pub(super) fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Option<()> {
        match &*self.backing {
            Backing::File(file, _) => file.read_exact_at(buffer, offset).ok(),
            Backing::Memory(bytes) => {
                let rest = bytes.get(usize::try_from(offset).ok()?..)?;
                buffer.copy_from_slice(rest.get(..buffer.len())?);
                Some(())
            }
        }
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
        let left = self.length.saturating_sub(self.position);
        let count = left.min(buffer.len() as u64) as usize;
        self.read_exact(&mut buffer[..count]).map(|()| count)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<(), ()> {
        self.read_exact_at(buffer, self.position).ok_or(())?;
        self.position += buffer.len() as u64;
        Ok(())
    }
}
