//! The machine code of a sampled function, with what is needed to annotate it anywhere.
//!
//! A [`Listing`] refers to nothing outside itself, and a recording holds it packed. So it is made
//! once for any number of segments, and costs a reader nothing until that function is annotated.

use super::{Id, Library};
use crate::unwind::Arch;
use flate2::{read::DeflateDecoder, write::DeflateEncoder, Compression};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::io::{Read, Write};
use std::ops::Range;
use std::sync::Arc;

/// The code of a larger function is not kept.
pub(crate) const MAX_FUNCTION_BYTES: u64 = 1 << 20;
/// A packed listing must fit in an entry of the file, beside its name.
const MAX_PACKED_BYTES: usize = 950 << 10;
const MAX_UNPACKED_BYTES: u64 = 8 << 20;

/// Where a [`Listing`] was.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MachineCode {
    pub library: Id<Library>,
    /// The function's name if it was generated, as an address then means nothing alone; else empty.
    pub name: String,
    /// In the terms of [`Frame::address`](super::Frame::address).
    pub range: Range<u64>,
    pub packed: Arc<[u8]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    /// ELF's number for the architecture.
    machine: u16,
    /// The link address of the first byte.
    pub address: u64,
    pub bytes: Vec<u8>,
    pub kind: ListingKind,
    /// When its file was last written, in nanoseconds since 1970.
    pub built: Option<u64>,
    /// Those of inlined functions, as the compiler mangled them.
    pub names: Vec<String>,
    pub files: Vec<ListedFile>,
    pub places: Vec<Place>,
    /// For each run of bytes, its length and its place, counted from 1; 0 for none.
    pub runs: Vec<(u32, u32)>,
    /// What is at the addresses outside the function that its instructions refer to, in order.
    pub targets: Vec<(u64, String)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum ListingKind {
    /// A whole function, as it was compiled.
    #[default]
    Compiled,
    /// A whole function, read from the process after the sample. It may have been patched.
    FromMemory,
    /// The instructions around a sample in a large function.
    Excerpt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedFile {
    pub path: String,
    /// The MD5 of the text that was compiled, if that is known.
    pub checksum: Option<[u8; 16]>,
}

/// A line of the function, or of one that was inlined. Each number counts from 1; 0 is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Place {
    /// The earlier place into which this one's function was inlined.
    pub caller: u32,
    pub name: u32,
    pub file: u32,
    pub line: u32,
}

impl Listing {
    pub fn new(arch: Arch, address: u64, bytes: Vec<u8>) -> Self {
        let machine = match arch {
            Arch::X86_64 => 62,
            Arch::Arm64 => 183,
        };
        Self { machine, address, bytes, ..Self::default() }
    }

    /// `None` for one that only a later release knows.
    pub fn arch(&self) -> Option<Arch> {
        let is_it = |&arch: &Arch| Self::new(arch, 0, Vec::new()).machine == self.machine;
        [Arch::X86_64, Arch::Arm64].into_iter().find(is_it)
    }

    /// `None` if it is too large.
    pub fn pack(&self) -> Option<Arc<[u8]>> {
        let plain = postcard::to_stdvec(self).expect("a listing is plain data");
        thread_local! {
            /// Making one takes longer than most listings do.
            static ENCODER: RefCell<DeflateEncoder<Vec<u8>>> =
                DeflateEncoder::new(Vec::new(), Compression::fast()).into();
        }
        let packed = ENCODER
            .with_borrow_mut(|it| it.write_all(&plain).and_then(|()| it.reset(Vec::new())))
            .ok()?;
        (plain.len() as u64 <= MAX_UNPACKED_BYTES && packed.len() <= MAX_PACKED_BYTES)
            .then(|| packed.into())
    }
}

impl MachineCode {
    /// `None` if it is damaged.
    pub fn unpack(&self) -> Option<Listing> {
        let mut plain = Vec::new();
        DeflateDecoder::new(&*self.packed).take(MAX_UNPACKED_BYTES).read_to_end(&mut plain).ok()?;
        let listing: Listing = postcard::from_bytes(&plain).ok()?;
        let length = listing.bytes.len() as u64;
        let is_sound = |(index, place): (usize, &Place)| {
            place.caller as usize <= index
                && place.name as usize <= listing.names.len()
                && place.file as usize <= listing.files.len()
        };
        (self.range.start.checked_add(length) == Some(self.range.end)
            && length <= MAX_FUNCTION_BYTES
            && listing.address.checked_add(length).is_some()
            && listing.places.iter().enumerate().all(is_sound)
            && listing.runs.iter().all(|&(_, place)| place as usize <= listing.places.len()))
        .then_some(listing)
    }
}
