//! What unwinding and naming need from an ELF file.
//!
//! The sections are read into memory of our own and never mapped: a mapped file that is
//! overwritten would give another build's names, and one that is truncated would raise SIGBUS.

mod cfi;
mod dwarf;
mod plt;
mod symbols;

use super::unwind::Step;
use cfi::Cfi;
use dwarf::Dwarf;
use object::read::elf::{ElfFile, FileHeader};
use object::{elf, Endianness, FileKind, Object, ObjectSegment, ReadCache};
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use symbols::Symbols;

type Parsed<'a, Header> = ElfFile<'a, Header, &'a ReadCache<File>>;

/// The entry point's code has no caller. Where no table says how long it is, this is assumed.
const ENTRY_BYTES: u64 = 128;

pub(super) struct Elf {
    pub build_id: Vec<u8>,
    /// Whether it has debug information that is too large or too damaged to use.
    pub dwarf_unusable: bool,
    /// The file offsets of each loaded segment, and the address of its first byte.
    segments: Vec<(Range<u64>, u64)>,
    entry: u64,
    cfi: Cfi,
    symbols: Symbols,
    plt: plt::Plt,
    dwarf: Option<Dwarf>,
}

/// A function that an address is in, whether called or inlined.
#[derive(Default)]
pub(super) struct Source {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: u32,
}

/// All that a file says about an address.
pub(super) struct Description {
    /// Innermost first. The last is the function that was really called.
    pub sources: Vec<Source>,
    /// Where the function begins, if that is known; else the address itself.
    pub start: u64,
    pub step: Step,
}

impl Elf {
    /// Reads `file`, which was mapped from `path`, unless it lacks the `build_id` that is expected.
    pub fn read(file: File, path: &Path, build_id: Option<&[u8]>) -> Option<Self> {
        let cache = ReadCache::new(file);
        match FileKind::parse(&cache).ok()? {
            FileKind::Elf64 => Self::parse::<elf::FileHeader64<_>>(&cache, path, build_id),
            FileKind::Elf32 => Self::parse::<elf::FileHeader32<_>>(&cache, path, build_id),
            _ => None,
        }
    }

    fn parse<Header: FileHeader<Endian = Endianness>>(
        cache: &ReadCache<File>,
        path: &Path,
        expected: Option<&[u8]>,
    ) -> Option<Self> {
        let elf = Parsed::<Header>::parse(cache).ok()?;
        let build_id = elf.build_id().ok().flatten().unwrap_or_default();
        if expected.is_some_and(|expected| expected != build_id) {
            return None;
        }
        let read = |debug: &Parsed<'_, Header>, debug_path: &Path| {
            (Symbols::full(debug), Dwarf::read(debug, debug_path))
        };
        let (symbols, dwarf) =
            dwarf::with_debug_file(&elf, path, read).unwrap_or_else(|| read(&elf, path));
        let symbols =
            symbols.or_else(|| Symbols::full(&elf)).unwrap_or_else(|| Symbols::exported(&elf));
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        Some(Self {
            build_id: build_id.to_vec(),
            cfi: Cfi::read(&elf),
            dwarf_unusable: dwarf.is_err(),
            segments: segments.collect(),
            entry: elf.entry(),
            plt: plt::Plt::read(&elf, &symbols),
            symbols,
            dwarf: dwarf.ok().flatten(),
        })
    }

    /// The address that the file's own tables use for the byte at `offset`. Going by offsets makes
    /// no assumption about how a linker aligns its segments.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|(range, _)| range.contains(&offset))?;
        Some(address.wrapping_add(offset - range.start))
    }

    pub fn describe(&self, address: u64) -> Description {
        let (begins, step) = self.cfi.function_at(address).unzip();
        let start = begins.unwrap_or(address);
        let only = |name: String, step| {
            let sources = vec![Source { name: Some(name), ..Source::default() }];
            Description { sources, start, step }
        };
        if let Some(name) = self.plt.name(address) {
            return only(name, step.unwrap_or(Step::Stub));
        }
        // A handler returns to the trampoline's first byte, and a caller is looked up one before.
        if matches!(step, Some(Step::Signal)) || self.symbols.is_sigreturn(address.wrapping_add(1))
        {
            return only("[signal]".into(), Step::Signal);
        }

        let mut sources = self.dwarf.as_ref().map(|it| it.sources(address)).unwrap_or_default();
        if sources.is_empty() {
            sources.push(Source::default());
        }
        if let Some(name) = self.symbols.name(address, begins) {
            sources.last_mut().expect("there is one").name = Some(name);
        }
        let at_entry = self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_BYTES;
        let step = step.unwrap_or(if at_entry && !self.symbols.begins_in(self.entry, address) {
            Step::Outermost
        } else {
            Step::FramePointer
        });
        Description { sources, start, step }
    }
}

pub(super) fn demangled(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    // ThinLTO's suffix is a hash, which would keep two builds' functions from being compared.
    let name = name.split(".llvm.").next().unwrap_or_default();
    // The C++ demangler also reads bare types, and would make `float` of a C function called `f`.
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    // The C++ demangler leaves a comma before an empty parameter pack.
    addr2line::demangle_auto(name.into(), None).replace(", >", ">")
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("_ZN3app4work17h0123456789abcdefE.llvm.42", "app::work"),
            ("_RNvCs1234_3app4work", "app::work"),
            ("_ZN3BoxIiJEE3runEv.llvm.42", "Box<int>::run()"),
            ("i", "i"),
        ] {
            assert_eq!(super::demangled(symbol.as_bytes()), name);
        }
    }
}
