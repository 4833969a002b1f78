//! What unwinding and naming need from an ELF file: for an offset in it, the rule and the function.

mod cfi;
mod code;
mod debug_file;
mod dwarf;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod go;
mod inlined;
mod input;
mod layout;
pub(crate) mod le;
mod loadable;
mod lookup;
mod names;
mod plt;
mod rules;
mod sframe;
mod strings;
mod symbols;
mod units;

pub(crate) use cfi::GeneratedCfi;
pub(crate) use input::Input;
pub(crate) use loadable::Loadable;
pub(crate) use lookup::{Definition, SymbolFile, SymbolKind};

use crate::regular_file::open_regular;
use crate::unwind::{Call, FrameLayout, Rule};
use debug_file::Search;
use go::Go;
use layout::{with_parsed, Layout};
use names::Names;
use object::{Object, RelocationTarget};
use rules::Rules;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

type Bytes = gimli::EndianRcSlice<gimli::NativeEndian>;

/// The most that is held of one table, and of all of a file's DWARF, uncompressed.
const MAX_BYTES: u64 = 1 << 30;
/// With [`Origin::low_memory`], a table that is larger stays in its file, which then stays open.
const LARGE_TABLE_BYTES: u64 = 256 << 10;
/// The entry point's code has no caller. Where no table says how long it is, this is assumed.
const ENTRY_BYTES: u64 = 128;
/// A member of an archive can be mapped only if it begins at a multiple of this.
const PAGE_BYTES: u64 = 4096;
/// How far before its mapped code a member of an archive may begin.
const MAX_MEMBER_BYTES: u64 = 256 << 20;
/// How many files stay open so that their code can be read. Descriptors are limited.
const MAX_OPEN_FILES: usize = 256;

thread_local! {
    /// Its count of owners is one more than the number of files that stay open.
    static OPEN_FILES: Rc<()> = Rc::default();
}

/// What is known of a file before it is read.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    /// Where it was mapped from. Its debug files are looked for beside that.
    pub path: &'a Path,
    /// A file with another build id is refused.
    pub build_id: Option<&'a [u8]>,
    /// The offset that was mapped. In an archive, it tells which member is meant.
    pub offset: u64,
    /// The root directory of the process, which may be in a container.
    pub root: Option<&'a Path>,
    /// More places to look for debug files.
    pub debug_dirs: &'a [PathBuf],
    /// Whether to do without DWARF, and to leave large tables in the file until an entry is needed.
    pub low_memory: bool,
}

impl<'a> Origin<'a> {
    pub fn new(path: &'a Path) -> Self {
        Self { path, build_id: None, offset: 0, root: None, debug_dirs: &[], low_memory: false }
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
    /// Their offsets are in the whole file, even if that is an archive.
    segments: Vec<Segment>,
    entry: u64,
    go: Option<Go>,
    rules: Rules,
    names: Names,
    plt: plt::Plt,
    /// Those of source files, by path.
    checksums: RefCell<FxHashMap<String, Option<[u8; 16]>>>,
    /// The file, and a share of [`OPEN_FILES`].
    open: Option<(Layout, Rc<()>)>,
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
}

impl Elf {
    pub fn read(input: impl Into<Input>, origin: &Origin<'_>) -> Result<Self, Error> {
        let input = input.into();
        let (start, member) = member(&input, origin.offset).ok_or(Error::NotElf)?;
        let elf = Layout::read(member)
            .map(Layout::in_place_of_program)
            .ok_or(Error::Damaged)
            .and_then(|it| Self::of(it, start, origin));
        input.is_unchanged().then_some(elf).ok_or(Error::Changed)?
    }

    /// Any file with the build id of `origin`: that at its path, or else just its debug file.
    pub fn find(origin: &Origin<'_>) -> Option<Self> {
        let build_id = origin.build_id.filter(|id| !id.is_empty())?;
        open_regular(origin.path)
            .and_then(|file| Self::read(file, origin).ok())
            .or_else(|| Self::of(Search::new(origin).any_with(build_id)?, 0, origin).ok())
    }

    /// `file` begins `start` bytes into what was mapped.
    fn of(file: Layout, start: u64, origin: &Origin<'_>) -> Result<Self, Error> {
        if origin.build_id.is_some_and(|expected| expected != file.build_id) {
            return Err(Error::OtherBuild);
        }
        let go = Go::read(&file, || relocated_pointers(&file));
        // Go's own tables say all that its DWARF does. Only C code has an `.eh_frame`.
        let is_all_go = go.is_some() && file.section(".eh_frame").is_none();
        let search = Search::new(origin);
        let is_stripped = file.section(".debug_info").is_none() && !is_all_go;
        let debug = is_stripped.then(|| search.debug_file(&file)).flatten();
        let embedded = debug.is_none().then(|| debug_file::embedded(&file)).flatten();
        let low_memory = origin.low_memory;
        let names =
            Names::read(&file, debug.as_ref(), embedded.as_ref(), &search, !is_all_go, low_memory);
        let rules = Rules::read(
            &file,
            debug.as_ref().map(|(debug, _)| debug).or(embedded.as_ref()),
            low_memory,
        );
        let plt = with_parsed!(file.tables, |elf| Some(plt::Plt::read(&elf, &names.symbols)));
        let segments = file.segments.iter().map(|Segment { offsets, address }| Segment {
            offsets: offsets.start.saturating_add(start)..offsets.end.saturating_add(start),
            address: *address,
        });
        let share = OPEN_FILES.with(Rc::clone);
        Ok(Self {
            build_id: file.build_id.clone(),
            segments: segments.collect(),
            entry: file.entry,
            go,
            rules,
            names,
            plt: plt.unwrap_or_default(),
            checksums: RefCell::default(),
            open: (Rc::strong_count(&share) <= MAX_OPEN_FILES + 1)
                .then(|| (file.without_tables(), share)),
        })
    }

    /// Empty if the file has none.
    pub fn build_id(&self) -> &[u8] {
        &self.build_id
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Whether it has debug information that is too large, incomplete or too damaged to use.
    pub fn has_unusable_dwarf(&self) -> bool {
        self.names.has_unusable_dwarf()
    }

    /// The link address of the byte at `offset`, which is what the file's own tables use. Going by
    /// offsets makes no assumption about how a linker aligns its segments.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let segment = self.segments().iter().find(|segment| segment.offsets.contains(&offset))?;
        Some(segment.address.wrapping_add(offset - segment.offsets.start))
    }

    /// How to leave the code at `offset`.
    pub fn rule(&self, offset: u64) -> Rule {
        let Some(address) = self.address_of(offset) else { return Rule::Missing };
        let at_entry = self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_BYTES;
        match self.table_entry(address) {
            _ if self.is_sigreturn(address) => Rule::Signal,
            Some((_, rule)) => rule,
            None if self.plt.contains(address) => Rule::Stub,
            None if at_entry && !self.names.symbols.begins_in(self.entry, address) => {
                Rule::Outermost
            }
            None => Rule::Missing,
        }
    }

    /// The function at `offset`, if a segment holds that.
    pub fn function(&self, offset: u64) -> Option<Function> {
        self.address_of(offset).map(|address| self.function_at(address))
    }

    /// The offset at which the function at `offset` begins, if its symbol or a table says.
    pub fn function_start(&self, offset: u64) -> Option<u64> {
        let address = self.address_of(offset)?;
        let range =
            self.names.symbols.range(address).or_else(|| Some(self.table_entry(address)?.0))?;
        offset.checked_sub(address.checked_sub(range.start)?)
    }

    /// The function at the link address `address`.
    pub fn function_at(&self, address: u64) -> Function {
        let (covered, rule) = self.table_entry(address).unzip();
        let begins = covered.as_ref().map(|range| range.start);
        let range = self.names.symbols.range(address).or(covered).unwrap_or(address..address);
        let is_signal = matches!(rule, Some(Rule::Signal)) || self.is_sigreturn(address);
        let stub = self.plt.name(address).or_else(|| is_signal.then(|| "[signal]".into()));
        let sources = stub
            .map(|name| vec![Source { name: Some(name), ..Source::default() }])
            .or_else(|| self.go.as_ref()?.sources(address))
            .unwrap_or_else(|| self.names.sources(address, begins));
        Function { sources, start: range.start }
    }

    /// Fills `buffer` with the code at `offset`, unless the file is closed or has changed.
    pub fn read_code(&self, offset: u64, buffer: &mut [u8]) -> Option<()> {
        let (file, _) = self.open.as_ref()?;
        file.at(self.address_of(offset)?)?.read_exact_at(buffer, 0)?;
        file.input.is_unchanged().then_some(())
    }

    /// The call that would return to `offset`, if any would. Its target is an offset too.
    pub fn call_before(&self, offset: u64) -> Option<Call> {
        let rule = self.rule(offset.checked_sub(1)?);
        // The kernel pushes this return address itself.
        if rule == Rule::Signal {
            return Some(Call::Indirect);
        }
        let (mut code, arch) = ([0; Call::MAX_BYTES], self.open.as_ref().and_then(|it| it.0.arch));
        let read = self.read_code(offset.saturating_sub(code.len() as u64), &mut code);
        let (Some(arch), Some(())) = (arch, read) else { return Some(Call::Unreadable) };
        Some(match Call::decode(arch, &code, offset)? {
            _ if rule == Rule::Outermost => Call::ByOutermost,
            Call::To(target) if self.plt.contains(self.address_of(target)?) => Call::Indirect,
            call => call,
        })
    }

    /// The frame of the function at `offset`, if its code sets a frame pointer. Its start is an offset.
    pub fn frame_layout(&self, offset: u64) -> Option<FrameLayout> {
        let (address, arch) = (self.address_of(offset)?, self.open.as_ref()?.0.arch?);
        let covered = self.table_entry(address).map(|(range, _)| range);
        let range = covered.or_else(|| self.names.symbols.range(address))?;
        let start = offset.checked_sub(address.checked_sub(range.start)?)?;
        let length = range.end.saturating_sub(range.start).min(FrameLayout::MAX_CODE_BYTES);
        let mut code = vec![0; length as usize];
        self.read_code(start, &mut code)?;
        FrameLayout::of(arch, start, &code)
    }

    /// The addresses of the function at `address`, and how to leave it, by whichever table has it.
    fn table_entry(&self, address: u64) -> Option<(Range<u64>, Rule)> {
        let go = self.go.as_ref().and_then(|go| go.function_at(address));
        go.or_else(|| self.rules.function_at(address))
    }

    /// A handler returns to the trampoline's first byte, and a caller is looked up one before.
    fn is_sigreturn(&self, address: u64) -> bool {
        self.names.symbols.is_sigreturn(address.wrapping_add(1))
    }
}

/// Empty if `file` has none, or is not ELF.
pub(crate) fn build_id(file: std::fs::File) -> Vec<u8> {
    Layout::read(file.into()).map(|layout| layout.build_id).unwrap_or_default()
}

/// Where a copy or a debug file of the file of `origin` may be.
pub(crate) fn places_of(origin: &Origin<'_>) -> Vec<PathBuf> {
    Search::new(origin).places_of(origin.build_id.unwrap_or_default())
}

/// Whether `input` is an ELF file itself, and no archive.
pub(crate) fn is_elf(input: impl Into<Input>) -> bool {
    member(&input.into(), 0).is_some()
}

/// The ELF file that holds `offset`, and where in `input` it begins: at 0, unless that is an archive.
fn member(input: &Input, offset: u64) -> Option<(u64, Input)> {
    let pages = (offset.saturating_sub(MAX_MEMBER_BYTES) / PAGE_BYTES..=offset / PAGE_BYTES).rev();
    let start = [0].into_iter().chain(pages.map(|page| page * PAGE_BYTES)).find(|&start| {
        let mut magic = [0; 4];
        input.read_exact_at(&mut magic, start).is_some() && magic == *b"\x7fELF"
    })?;
    Some((start, input.tail(start)?))
}

/// The pointers into a position-independent file that its loader will write, by their addresses.
fn relocated_pointers(file: &Layout) -> Vec<(u64, u64)> {
    let pointers = with_parsed!(file.tables, |elf| elf.dynamic_relocations().map(|relocations| {
        let relative = relocations.filter(|(_, it)| it.target() == RelocationTarget::Absolute);
        relative.map(|(address, it)| (address, it.addend() as u64)).collect()
    }));
    pointers.unwrap_or_default()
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
    use super::{Elf, Origin};
    use std::fs::{self, File};

    #[test]
    fn tables_that_stay_in_the_file_give_the_same_answers_until_it_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("copy");
        fs::copy(std::env::current_exe().unwrap(), &path).unwrap();
        let [loaded, in_file] = [false, true].map(|low_memory| {
            let origin = Origin { low_memory, ..Origin::new(&path) };
            Elf::read(File::open(&path).unwrap(), &origin).unwrap()
        });
        let answers = |elf: &Elf, address| {
            Some((elf.names.symbols.name(address, None)?, elf.table_entry(address)?))
        };
        let mut known = Vec::new();
        for address in (0..in_file.segments.last().unwrap().address).step_by(4099) {
            let expected = answers(&loaded, address);
            assert_eq!(answers(&in_file, address), expected, "at {address:#x}");
            known.extend(expected.map(|_| address));
        }
        assert!(known.len() > 100);

        File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
        assert_eq!(in_file.names.symbols.name(known[0], None), None);
        assert_eq!(in_file.table_entry(known[0]), None);
    }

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
