//! What must be known of a file to place it at an address by hand.

use super::layout::Layout;
use super::Segment;
use crate::regular_file::open_regular;
use crate::unwind::Arch;
use std::path::Path;

pub(crate) struct Loadable {
    /// Empty if it has none.
    pub build_id: Vec<u8>,
    pub arch: Option<Arch>,
    /// The link address of its first segment. A position-independent file has 0.
    pub first_address: u64,
    /// Its executable segments, with the offsets that [`Elf`](super::Elf) goes by.
    pub code: Vec<Segment>,
}

impl Loadable {
    /// `None` unless `path` is an ELF file that can be read.
    pub fn read(path: &Path) -> Option<Self> {
        let Layout { build_id, arch, segments, code, .. } =
            Layout::read(open_regular(path)?.into())?;
        let first_address = segments.iter().map(|segment| segment.address).min().unwrap_or(0);
        Some(Self { build_id, arch, first_address, code })
    }
}
