//! Reads source files whose paths come from debug information or from a recording, and so from anyone.

use crate::regular_file::{modified, open_regular};
use md5::{Digest, Md5};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 32 << 20;

/// No other file is read, so that a path cannot lead to a key or a password.
const EXTENSIONS: &str = "adb ads asm c c++ cc cjs cl clj cpp cppm cr cs cu cuh cxx d def f f03 f08 \
    f77 f90 f95 for go groovy h h++ hh hpp hs hxx i ii inc inl ipp ispc ixx java jl js jsx kt l ll lua \
    m mjs ml mm nim odin pas php pxd pxi py pyx rb rl rs s scala swift sx tcc tpp ts tsx txx v vala \
    wat y yy zig";

pub(crate) struct SourceText {
    /// With links resolved.
    pub path: PathBuf,
    pub bytes: Vec<u8>,
    /// In nanoseconds since 1970.
    pub modified: i128,
}

/// Why a file was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unread {
    Missing,
    NotSource,
    TooLarge,
}

impl SourceText {
    pub fn read(path: &Path) -> Result<Self, Unread> {
        let path = path.canonicalize().map_err(|_| Unread::Missing)?;
        let is_source = match path.extension() {
            Some(found) => EXTENSIONS.split(' ').any(|known| found.eq_ignore_ascii_case(known)),
            // The C++ library's headers have none.
            None => path.ancestors().any(|it| it.ends_with("include/c++")),
        };
        if !is_source {
            return Err(Unread::NotSource);
        }
        let file = open_regular(&path).ok_or(Unread::Missing)?;
        if file.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
            return Err(Unread::TooLarge);
        }
        let mut bytes = Vec::new();
        (&file).take(MAX_BYTES).read_to_end(&mut bytes).map_err(|_| Unread::Missing)?;
        let modified = modified(&file.metadata().map_err(|_| Unread::Missing)?);
        Ok(Self { path, bytes, modified })
    }

    pub fn checksum(&self) -> [u8; 16] {
        Md5::digest(&self.bytes).into()
    }
}
