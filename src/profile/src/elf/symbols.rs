//! Function names from a symbol table.

use super::{demangled, Input, Parsed};
use object::read::elf::{ElfSymbol, FileHeader, Sym, SymbolTable};
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSymbol, ReadCache};
use object::{SectionKind, SymbolKind};
use std::cmp::Reverse;
use std::ops::Range;

#[derive(Default)]
pub(super) struct Symbols {
    /// In order of address, one for each.
    symbols: Vec<Symbol>,
    strings: Vec<u8>,
}

struct Symbol {
    start: u64,
    /// The section's end, if the symbol has no size.
    end: u64,
    sized: bool,
    name: u32,
}

impl Symbols {
    /// From `.symtab`, if there is one.
    pub fn full<Header: FileHeader<Endian = Endianness>>(elf: &Parsed<'_, Header>) -> Option<Self> {
        Self::read(elf, elf.elf_symbol_table(), elf.symbols())
    }

    /// From `.dynsym`. It leaves out most functions, so only a size says where one ends.
    pub fn exported<Header: FileHeader<Endian = Endianness>>(elf: &Parsed<'_, Header>) -> Self {
        let sized = elf.dynamic_symbols().filter(|symbol| symbol.size() > 0);
        Self::read(elf, elf.elf_dynamic_symbol_table(), sized).unwrap_or_default()
    }

    fn read<'a: 'b, 'b, Header: FileHeader<Endian = Endianness>>(
        elf: &'b Parsed<'a, Header>,
        table: &SymbolTable<'a, Header, &'a ReadCache<Input>>,
        entries: impl Iterator<Item = ElfSymbol<'a, 'b, Header, &'a ReadCache<Input>>>,
    ) -> Option<Self> {
        let strings = elf.section_by_index(table.string_section()).ok()?.data().ok()?.to_vec();
        // On 32-bit Arm, the lowest bit of a function's address says that it is Thumb code.
        let mask = if elf.architecture() == Architecture::Arm { !1 } else { !0 };
        let ranked = entries.filter_map(|entry| {
            let section = elf.section_by_index(entry.section_index()?).ok()?;
            let name = entry.elf_symbol().st_name(elf.endian());
            let (start, sized) = (entry.address() & mask, entry.size() > 0);
            let is_code = match entry.kind() {
                SymbolKind::Text => true,
                // Assembly often leaves out the type. `$x` and `.L1` are only the assembler's marks.
                SymbolKind::Unknown | SymbolKind::Label => {
                    section.kind() == SectionKind::Text
                        && !matches!(strings.get(name as usize), Some(b'$' | b'.' | 0))
                }
                _ => false,
            };
            let end = match sized {
                true => start.checked_add(entry.size())?,
                false => section.address().checked_add(section.size())?,
            };
            let symbol = Symbol { start, end, sized, name };
            is_code.then_some((symbol, entry.is_weak(), entry.is_local()))
        });
        let mut ranked: Vec<_> = ranked.collect();
        // Of several names for one address, the public one is the best known.
        ranked.sort_unstable_by(|a, b| {
            let rank = |(symbol, weak, local): &(Symbol, bool, bool)| {
                let name = text(&strings, symbol.name);
                let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
                (!symbol.sized, *weak, *local, underscores, Reverse(name.len()), symbol.name)
            };
            a.0.start.cmp(&b.0.start).then_with(|| rank(a).cmp(&rank(b)))
        });
        let mut symbols: Vec<_> = ranked.into_iter().map(|(symbol, ..)| symbol).collect();
        symbols.dedup_by(|next, kept| {
            next.start == kept.start || (!next.sized && kept.sized && next.start < kept.end)
        });
        (!symbols.is_empty()).then_some(Self { symbols, strings })
    }

    fn before(&self, address: u64) -> Option<&Symbol> {
        self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)].last()
    }

    /// The function at `address`. `start` is where the unwind table says that it begins, which
    /// stops a symbol with no size from claiming the functions after it.
    pub fn name(&self, address: u64, start: Option<u64>) -> Option<String> {
        let symbol = self.before(address).filter(|symbol| address < symbol.end)?;
        (symbol.sized || start.is_none_or(|start| start <= symbol.start))
            .then(|| demangled(text(&self.strings, symbol.name)))
    }

    /// The addresses of the function at `address`, if its symbol has a size.
    pub fn range(&self, address: u64) -> Option<Range<u64>> {
        let symbol = self.before(address).filter(|symbol| symbol.sized && address < symbol.end)?;
        Some(symbol.start..symbol.end)
    }

    /// Whether a function with a size begins after `first`, and no later than `last`.
    pub fn begins_in(&self, first: u64, last: u64) -> bool {
        self.before(last).is_some_and(|symbol| symbol.sized && symbol.start > first)
    }

    /// Whether `address` is in arm64's signal trampoline, which has no unwind table.
    pub fn is_sigreturn(&self, address: u64) -> bool {
        self.before(address).is_some_and(|symbol| {
            address < symbol.end && text(&self.strings, symbol.name) == b"__kernel_rt_sigreturn"
        })
    }
}

/// The name at `offset`, without its `@VERSION`.
fn text(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    rest.split(|byte| matches!(byte, 0 | b'@')).next().unwrap_or_default()
}
