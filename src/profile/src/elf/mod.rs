//! What unwinding and naming need from an ELF file: for an offset in it, the rule and the function.

mod cfi;
mod dwarf;
mod input;
mod plt;
mod symbols;

pub(crate) use input::Input;

use crate::unwind::Rule;
use cfi::Cfi;
use dwarf::Dwarf;
use object::read::elf::{ElfFile, FileHeader};
use object::{elf, Endianness, FileKind, Object, ObjectSegment, ReadCache};
use std::ops::Range;
use std::path::Path;
use symbols::Symbols;

type Parsed<'a, Header> = ElfFile<'a, Header, &'a ReadCache<Input>>;
type Bytes = gimli::EndianRcSlice<gimli::NativeEndian>;

/// The entry point's code has no caller. Where no table says how long it is, this is assumed.
const ENTRY_BYTES: u64 = 128;

/// What is known of a file before it is read.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    /// Where it was mapped from. Its debug files are looked for beside that.
    pub path: &'a Path,
    /// A file with another build id is refused.
    pub build_id: Option<&'a [u8]>,
}

impl<'a> Origin<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, build_id: None }
    }
}

/// Why a file was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Error {
    NotElf,
    Damaged,
    OtherBuild,
    /// It was written to while it was read.
    Changed,
}

/// A part of the file that is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub offsets: Range<u64>,
    /// The link address of its first byte.
    pub address: u64,
}

pub(crate) struct Elf {
    build_id: Vec<u8>,
    dwarf_unusable: bool,
    segments: Vec<Segment>,
    entry: u64,
    cfi: Cfi,
    symbols: Symbols,
    plt: plt::Plt,
    dwarf: Option<Dwarf>,
}

/// A function that an address is in, whether called or inlined.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Source {
    pub name: Option<String>,
    pub file: Option<String>,
    pub line: u32,
}

/// The function that an address is in.
#[derive(Debug)]
pub(crate) struct Function {
    /// Innermost first, and never empty. The last is the function that was really called.
    pub sources: Vec<Source>,
    /// The link address where it begins, if that is known; else the address itself.
    pub start: u64,
    /// In bytes; 0 if unknown.
    #[expect(dead_code, reason = "recordings do not keep it yet")]
    pub size: u64,
}

impl Elf {
    pub fn read(input: impl Into<Input>, origin: &Origin<'_>) -> Result<Self, Error> {
        let input = input.into();
        let cache = ReadCache::new(input.clone());
        let elf = match FileKind::parse(&cache) {
            Ok(FileKind::Elf64) => Self::parse::<elf::FileHeader64<_>>(&cache, origin),
            Ok(FileKind::Elf32) => Self::parse::<elf::FileHeader32<_>>(&cache, origin),
            _ => Err(Error::NotElf),
        };
        input.is_unchanged().then_some(elf).ok_or(Error::Changed)?
    }

    fn parse<Header: FileHeader<Endian = Endianness>>(
        cache: &ReadCache<Input>,
        &Origin { path, build_id: expected }: &Origin<'_>,
    ) -> Result<Self, Error> {
        let elf = Parsed::<Header>::parse(cache).map_err(|_| Error::Damaged)?;
        let build_id = elf.build_id().ok().flatten().unwrap_or_default();
        if expected.is_some_and(|expected| expected != build_id) {
            return Err(Error::OtherBuild);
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
            Segment { offsets: offset..offset.saturating_add(size), address: segment.address() }
        });
        Ok(Self {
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

    /// Empty if the file has none.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Whether it has debug information that is too large or too damaged to use.
    pub fn has_unusable_dwarf(&self) -> bool {
        self.dwarf_unusable
    }

    /// The link address of the byte at `offset`, which is what the file's own tables use. Going by
    /// offsets makes no assumption about how a linker aligns its segments.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments().iter().find(|segment| segment.offsets.contains(&offset))?;
        Some(segment.address.wrapping_add(offset - segment.offsets.start))
    }

    /// How to leave the code at `offset`.
    pub fn rule(&self, offset: u64) -> Rule {
        let Some(address) = self.address_of(offset) else { return Rule::FramePointer };
        let at_entry = self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_BYTES;
        match self.cfi.function_at(address) {
            _ if self.is_sigreturn(address) => Rule::Signal,
            Some((_, rule)) => rule,
            None if self.plt.name(address).is_some() => Rule::Stub,
            None if at_entry && !self.symbols.begins_in(self.entry, address) => Rule::Outermost,
            None => Rule::FramePointer,
        }
    }

    /// The function at `offset`, if a segment holds that.
    pub fn function(&self, offset: u64) -> Option<Function> {
        let address = self.address_of(offset)?;
        let (covered, rule) = self.cfi.function_at(address).unzip();
        let begins = covered.as_ref().map(|range| range.start);
        let range = self.symbols.range(address).or(covered).unwrap_or(address..address);
        let is_signal = matches!(rule, Some(Rule::Signal)) || self.is_sigreturn(address);
        let stub = self.plt.name(address).or_else(|| is_signal.then(|| "[signal]".into()));
        let dwarf = self.dwarf.as_ref().filter(|_| stub.is_none());
        let mut sources = dwarf.map(|dwarf| dwarf.sources(address)).unwrap_or_default();
        let mut outermost = sources.pop().unwrap_or_default();
        outermost.name = stub.or_else(|| self.symbols.name(address, begins)).or(outermost.name);
        sources.push(outermost);
        Some(Function { sources, start: range.start, size: range.end.wrapping_sub(range.start) })
    }

    /// A handler returns to the trampoline's first byte, and a caller is looked up one before.
    fn is_sigreturn(&self, address: u64) -> bool {
        self.symbols.is_sigreturn(address.wrapping_add(1))
    }
}

pub(crate) fn demangled(name: &[u8]) -> String {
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
