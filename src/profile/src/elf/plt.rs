//! Names for the stubs that calls to other libraries go through, which have no symbols.
//!
//! Linkers lay stubs out in many ways, but each jumps through a slot of the global offset table,
//! and that slot's relocation names the target.

use super::demangled;
use super::layout::Parsed;
use super::symbols::Symbols;
use object::read::elf::FileHeader;
use object::RelocationTarget;
use object::{Architecture, Endianness, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BND: &[u8] = &[0xf2];
const JMP_INDIRECT: &[u8] = &[0xff, 0x25];
const BTI_C: &[u8] = &0xd503_245f_u32.to_le_bytes();

#[derive(Default)]
pub(super) struct Plt {
    sections: Vec<Range<u64>>,
    /// From the start of each stub to its target, if that has a name.
    stubs: BTreeMap<u64, Option<Vec<u8>>>,
    /// The global offset table, and its slots that the loader fills. Code can call through those.
    table: Range<u64>,
    slots: FxHashMap<u64, Slot>,
}

enum Slot {
    Symbol(Vec<u8>),
    Address(u64),
}

impl Plt {
    pub fn read<Header: FileHeader<Endian = Endianness>>(
        elf: &Parsed<'_, Header>,
        symbols: &Symbols,
    ) -> Self {
        let mut plt = Self::default();
        let mut stub_of_slot = FxHashMap::default();
        for section in SECTIONS.iter().filter_map(|name| elf.section_by_name(name)) {
            let (start, code) = (section.address(), section.data().unwrap_or_default());
            let Some(end) = start.checked_add(code.len() as u64) else { continue };
            plt.sections.push(start..end);
            for offset in (0..code.len()).step_by(8) {
                let stub = start + offset as u64;
                let slot = match elf.architecture() {
                    Architecture::X86_64 => x86_64_slot(stub, &code[offset..]),
                    Architecture::Aarch64 => arm64_slot(stub, &code[offset..]),
                    _ => None,
                };
                if let Some(slot) = slot {
                    plt.stubs.insert(stub, None);
                    stub_of_slot.insert(slot, stub);
                }
            }
        }
        if let Some(table) = elf.section_by_name(".got") {
            plt.table = table.address()..table.address().saturating_add(table.size());
        }
        for (slot, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let stub = stub_of_slot.get(&slot);
            if stub.is_none() && !plt.table.contains(&slot) {
                continue;
            }
            let target = match relocation.target() {
                RelocationTarget::Symbol(index) => elf
                    .dynamic_symbol_table()
                    .and_then(|table| table.symbol_by_index(index).ok()?.name_bytes().ok())
                    .map(|name| Slot::Symbol(name.into())),
                _ => Some(Slot::Address(relocation.addend() as u64)),
            };
            if let Some(&stub) = stub {
                let name = target.as_ref().and_then(|target| match target {
                    Slot::Symbol(name) => Some(name.clone()),
                    // This function picks an implementation, and has the public name.
                    &Slot::Address(address) => symbols.name(address, None).map(String::into_bytes),
                });
                plt.stubs.insert(stub, name);
            }
            plt.slots.extend(target.map(|target| (slot, target)));
        }
        plt
    }

    pub fn contains(&self, address: u64) -> bool {
        self.sections.iter().any(|section| section.contains(&address))
    }

    /// The addresses of the stub at `address`.
    pub fn stub(&self, address: u64) -> Option<Range<u64>> {
        let section = self.sections.iter().find(|section| section.contains(&address))?;
        let mut after = self.stubs.range(address + 1..section.end);
        let before = self.stubs.range(section.start..=address).next_back();
        Some(before.map_or(section.start, |it| *it.0)..after.next().map_or(section.end, |it| *it.0))
    }

    /// What the global offset table points to at `address`. `stored` reads a slot that the linker
    /// filled, and `function` names an address.
    pub fn name_in_slot(
        &self,
        address: u64,
        stored: impl FnOnce() -> Option<u64>,
        function: impl FnOnce(u64) -> Option<String>,
    ) -> Option<String> {
        match self.slots.get(&address) {
            Some(Slot::Symbol(name)) => Some(demangled(name)),
            Some(&Slot::Address(target)) => function(target),
            None => function(self.table.contains(&address).then(stored)??),
        }
    }

    /// `memcpy@plt`, or `[plt]` where the target is unknown; `None` outside the stubs.
    pub fn name(&self, address: u64) -> Option<String> {
        let section = self.sections.iter().find(|section| section.contains(&address))?;
        Some(match self.stubs.range(section.start..=address).next_back() {
            Some((_, Some(target))) => format!("{}@plt", demangled(target)),
            _ => "[plt]".into(),
        })
    }
}

/// Decodes `[endbr64] [bnd] jmp *slot(%rip)`.
fn x86_64_slot(address: u64, code: &[u8]) -> Option<u64> {
    let rest = code.strip_prefix(ENDBR64).unwrap_or(code);
    let rest = rest.strip_prefix(BND).unwrap_or(rest);
    let (distance, rest) = rest.strip_prefix(JMP_INDIRECT)?.split_first_chunk()?;
    let next = address + (code.len() - rest.len()) as u64;
    Some(next.wrapping_add_signed(i32::from_le_bytes(*distance).into()))
}

/// Decodes `[bti c] adrp x16, page; ldr x17, [x16, #offset]`.
fn arm64_slot(address: u64, code: &[u8]) -> Option<u64> {
    let rest = code.strip_prefix(BTI_C).unwrap_or(code);
    let address = address + (code.len() - rest.len()) as u64;
    let (adrp, rest) = rest.split_first_chunk()?;
    let (adrp, ldr) = (u32::from_le_bytes(*adrp), u32::from_le_bytes(*rest.first_chunk()?));
    if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
        return None;
    }
    let pages = (adrp >> 5 & 0x7_ffff) << 2 | adrp >> 29 & 3;
    let pages = i64::from((pages << 11) as i32 >> 11);
    let offset = i64::from(ldr >> 10 & 0xfff) * 8;
    Some((address & !0xfff).wrapping_add_signed(pages * 4096 + offset))
}
