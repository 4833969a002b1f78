//! From a name to the places in an ELF file that have it.

use super::debug_file::{self, Search};
use super::layout::{with_parsed, Layout, Parsed};
use super::{dwarf, inlined, Origin, Segment};
use object::read::elf::{FileHeader, Sym};
use object::{elf, Endianness, Object, ObjectSection, ObjectSymbol, SectionKind};
use std::fs::File;

/// `R_X86_64_IRELATIVE` and `R_AARCH64_IRELATIVE`.
const IRELATIVE: [u64; 2] = [37, 1032];

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SymbolKind {
    Function,
    /// Its address is that of a function which picks the real one, once, for the loader.
    Ifunc,
    Variable,
    ThreadLocal,
}

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    /// As in the file, but with no `@VERSION`.
    pub symbol: String,
    pub kind: SymbolKind,
    /// The link address.
    pub address: u64,
    pub size: u64,
    /// Whether other files can use it.
    pub is_exported: bool,
    /// Whether it is a version that only old programs use.
    pub is_obsolete: bool,
}

/// An ELF file, with what else holds its symbols.
pub(crate) struct SymbolFile {
    file: Layout,
    search: Search,
    debug: Option<(Layout, Search)>,
    embedded: Option<Layout>,
}

impl SymbolFile {
    pub fn read(file: File, origin: &Origin<'_>) -> Option<Self> {
        let (file, search) = (Layout::read(file.into())?, Search::new(origin));
        let is_stripped = file.section(".debug_info").is_none();
        let debug = is_stripped.then(|| search.debug_file(&file)).flatten();
        let embedded = debug.is_none().then(|| debug_file::embedded(&file)).flatten();
        Some(Self { file, search, debug, embedded })
    }

    /// The symbols whose names have `part` in them. One may be listed twice, from two tables.
    pub fn definitions(&self, part: &str) -> Vec<Definition> {
        let others = self.debug.iter().map(|(debug, _)| debug).chain(&self.embedded);
        let tables = [(&self.file, true), (&self.file, false)].into_iter();
        let mut all = Vec::new();
        for (file, is_exported) in tables.chain(others.map(|file| (file, false))) {
            with_parsed!(file.tables, |elf| add_table(&elf, is_exported, part, &mut all));
        }
        all
    }

    /// Whether it has more than the symbols that it exports.
    pub fn has_symbol_table(&self) -> bool {
        self.file.section(".symtab").is_some() || self.debug.is_some() || self.embedded.is_some()
    }

    pub fn is_go(&self) -> bool {
        self.file.section(".go.buildinfo").is_some()
    }

    /// The executable segments.
    pub fn code(&self) -> &[Segment] {
        &self.file.code
    }

    /// The offset in the file of the code at the link address `address`.
    pub fn code_offset(&self, address: u64) -> Option<u64> {
        self.code().iter().find_map(|Segment { offsets, address: start }| {
            offsets.start.checked_add(address.checked_sub(*start)?).filter(|it| *it < offsets.end)
        })
    }

    /// The path of the dynamic loader that it names.
    pub fn interpreter(&self) -> Option<Vec<u8>> {
        let bytes = self.file.load(self.file.section(".interp")?)?;
        bytes.bytes().split(|&byte| byte == 0).next().map(<[u8]>::to_vec)
    }

    /// The link address at which the loader stores the choice of the IFUNC at `resolver`, and the
    /// word that is there before.
    pub fn ifunc_slot(&self, resolver: u64) -> Option<(u64, u64)> {
        let names = [".rela.plt", ".rela.iplt", ".rela.dyn"].iter();
        let mut tables = names.filter_map(|name| self.file.load(self.file.section(name)?));
        let slot = tables.find_map(|table| {
            let words = table.bytes().as_chunks().0.as_chunks().0.iter();
            let mut relocations = words.map(|it: &[[u8; 8]; 3]| it.map(u64::from_ne_bytes));
            relocations.find(|&[_, info, addend]| IRELATIVE.contains(&info) && addend == resolver)
        })?[0];
        let mut before = [0; 8];
        self.file.at(slot)?.read_exact_at(&mut before, 0)?;
        Some((slot, u64::from_ne_bytes(before)))
    }

    /// In how many places a function was inlined whose symbol or plain name `is_it` accepts.
    /// `None` if there is no debug information to tell, for the function at `addresses`.
    pub fn inlined_copies(&self, addresses: &[u64], is_it: impl Fn(&str) -> bool) -> Option<u64> {
        let (file, search) =
            self.debug.as_ref().map_or((&self.file, &self.search), |it| (&it.0, &it.1));
        file.section(".debug_info")?;
        inlined::copies(&dwarf::sections(file, search)?, addresses, is_it)
    }
}

fn add_table<Header: FileHeader<Endian = Endianness>>(
    elf: &Parsed<'_, Header>,
    is_exported: bool,
    part: &str,
    all: &mut Vec<Definition>,
) -> Option<()> {
    let (table, entries) = match is_exported {
        true => (elf.elf_dynamic_symbol_table(), elf.dynamic_symbols()),
        false => (elf.elf_symbol_table(), elf.symbols()),
    };
    let (endian, strings) = (elf.endian(), elf.section_by_index(table.string_section()).ok()?);
    let strings = strings.data().ok()?;
    let versions = elf.elf_section_table().versions(endian, elf.data()).ok().flatten();
    all.extend(entries.filter_map(|entry| {
        let name = strings.get(entry.elf_symbol().st_name(endian) as usize..)?;
        let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_str().ok();
        let name = name.filter(|name| !name.is_empty() && name.contains(part))?;
        let section = elf.section_by_index(entry.section_index()?).ok()?;
        let kind = match entry.elf_symbol().st_type() {
            elf::STT_FUNC => SymbolKind::Function,
            elf::STT_NOTYPE if section.kind() == SectionKind::Text => SymbolKind::Function,
            elf::STT_GNU_IFUNC => SymbolKind::Ifunc,
            elf::STT_OBJECT => SymbolKind::Variable,
            elf::STT_TLS => SymbolKind::ThreadLocal,
            _ => return None,
        };
        let (symbol, version) = name.split_once('@').unwrap_or((name, "@"));
        let is_obsolete = match versions.as_ref().filter(|_| is_exported) {
            Some(versions) => versions.version_index(endian, entry.index()).is_hidden(),
            None => !version.starts_with('@') && kind != SymbolKind::Variable,
        };
        let (address, size) = (entry.address(), entry.size());
        Some(Definition { symbol: symbol.into(), kind, address, size, is_exported, is_obsolete })
    }));
    Some(())
}
