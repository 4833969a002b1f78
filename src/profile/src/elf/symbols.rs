//! Function names from symbol tables.

use super::layout::{with_parsed, Layout, Parsed};
use super::strings::Strings;
use super::{demangled, Input};
use object::read::elf::{FileHeader, Sym};
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSymbol};
use object::{SectionKind, SymbolKind};
use std::ops::Range;

#[derive(Default)]
pub(super) struct Symbols {
    /// In order of address, one for each.
    symbols: Vec<Symbol>,
    strings: Strings,
}

struct Symbol {
    start: u64,
    /// The section's end, if the symbol has no size.
    end: u64,
    sized: bool,
    local: bool,
    weak: bool,
    name: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Table {
    /// `.symtab`
    Full,
    /// `.symtab` of a file that lacks many functions, so that only a size says where one ends.
    Partial,
    /// `.dynsym`, which is partial too.
    Exported,
}

impl Symbols {
    /// The functions of all of `tables`; `None` if there are none.
    pub fn read<'a>(
        tables: impl IntoIterator<Item = (&'a Layout, Table)>,
        low_memory: bool,
    ) -> Option<Self> {
        let mut all = Self::default();
        for (file, table) in tables {
            with_parsed!(file.tables, |elf| all.add(&elf, &file.input, table, low_memory));
        }
        let Self { symbols, strings } = &mut all;
        symbols.sort_unstable_by_key(|symbol| symbol.start);
        for aliases in symbols.chunk_by_mut(|a, b| a.start == b.start) {
            aliases.sort_by_cached_key(|symbol| symbol.rank(strings));
        }
        symbols.dedup_by(|next, kept| {
            next.start == kept.start || (!next.sized && kept.sized && next.start < kept.end)
        });
        symbols.shrink_to_fit();
        (!symbols.is_empty()).then_some(all)
    }

    fn add<Header: FileHeader<Endian = Endianness>>(
        &mut self,
        elf: &Parsed<'_, Header>,
        input: &Input,
        table: Table,
        low_memory: bool,
    ) -> Option<()> {
        let (names, entries) = match table {
            Table::Exported => {
                (elf.elf_dynamic_symbol_table().string_section(), elf.dynamic_symbols())
            }
            _ => (elf.elf_symbol_table().string_section(), elf.symbols()),
        };
        let (offset, size) = elf.section_by_index(names).ok()?.file_range()?;
        let names = input.part(offset, size).filter(|_| size <= super::MAX_BYTES)?;
        let first = self.strings.add(names, size as u32, low_memory)?;
        // On 32-bit Arm, the lowest bit of a function's address says that it is Thumb code.
        let mask = if elf.architecture() == Architecture::Arm { !1 } else { !0 };
        self.symbols.extend(entries.filter_map(|entry| {
            let section = elf.section_by_index(entry.section_index()?).ok()?;
            let offset = entry.elf_symbol().st_name(elf.endian());
            let name =
                first.checked_add(Some(offset).filter(|&it| it > 0 && u64::from(it) < size)?)?;
            let (start, sized) = (entry.address() & mask, entry.size() > 0);
            let is_code = match entry.kind() {
                SymbolKind::Text => true,
                // Assembly often leaves out the type. `$x` and `.L1` are only the assembler's marks.
                SymbolKind::Unknown | SymbolKind::Label => {
                    section.kind() == SectionKind::Text
                        && !matches!(self.strings.from(name).first(), Some(0 | b'$' | b'.'))
                }
                _ => false,
            };
            let end = match sized {
                true => start.checked_add(entry.size())?,
                false => section.address().checked_add(section.size())?,
            };
            let (local, weak) = (entry.is_local(), entry.is_weak());
            (is_code && (sized || table == Table::Full)).then_some(Symbol {
                start,
                end,
                sized,
                local,
                weak,
                name,
            })
        }));
        Some(())
    }

    fn before(&self, address: u64) -> Option<&Symbol> {
        self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)].last()
    }

    /// The function at `address`. `start` is where the unwind table says that it begins, which
    /// stops a symbol with no size from claiming the functions after it.
    pub fn name(&self, address: u64, start: Option<u64>) -> Option<String> {
        let symbol = self.before(address).filter(|symbol| address < symbol.end)?;
        (symbol.sized || start.is_none_or(|start| start <= symbol.start))
            .then(|| demangled(text(&self.strings.from(symbol.name))))
            .filter(|name| !name.is_empty())
    }

    /// The addresses of the function at `address`, if its symbol has a size.
    pub fn range(&self, address: u64) -> Option<Range<u64>> {
        let symbol = self.before(address).filter(|symbol| symbol.sized && address < symbol.end)?;
        Some(symbol.start..symbol.end)
    }

    /// From the symbol at `address` to the next, for one that has no size.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let after = self.symbols.partition_point(|symbol| symbol.start <= address);
        let symbol = self.symbols[..after].last()?;
        Some(
            symbol.start..self.symbols.get(after).map_or(symbol.end, |it| it.start.min(symbol.end)),
        )
    }

    /// Whether a function with a size begins after `first`, and no later than `last`.
    pub fn begins_in(&self, first: u64, last: u64) -> bool {
        self.before(last).is_some_and(|symbol| symbol.sized && symbol.start > first)
    }

    /// Whether `address` is in arm64's signal trampoline, which has no unwind table.
    pub fn is_sigreturn(&self, address: u64) -> bool {
        // It is in the vDSO, whose table is small.
        self.before(address).filter(|_| !self.strings.is_in_file()).is_some_and(|symbol| {
            address < symbol.end
                && text(&self.strings.from(symbol.name)) == b"__kernel_rt_sigreturn"
        })
    }
}

impl Symbol {
    /// Of several names for one address, the one that programs call it by has the lowest rank:
    /// `write`, although it is weak, and not `__write` or `__GI___libc_write`.
    fn rank(&self, strings: &Strings) -> impl Ord {
        let whole = strings.from(self.name);
        let name = text(&whole);
        // The vDSO's plain names would read as the C library's functions calling themselves.
        let plain = if name.starts_with(b"__vdso_") { b"" } else { name };
        let underscores = plain.iter().take_while(|&&byte| byte == b'_').count();
        // `name@VERSION` is kept for old programs; the current one is `name@@VERSION`.
        let version = &whole[name.len()..];
        let is_obsolete = version.starts_with(b"@") && !version.starts_with(b"@@");
        (
            (name.is_empty(), !self.sized),
            underscores > 0,
            self.local,
            is_obsolete,
            underscores,
            self.weak,
            name.len(),
            self.name,
        )
    }
}

/// The name that `rest` begins with, without its `@VERSION`.
fn text(rest: &[u8]) -> &[u8] {
    rest.split(|byte| matches!(byte, 0 | b'@')).next().unwrap_or_default()
}
