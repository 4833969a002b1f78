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
        for (slot, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let Some(&stub) = stub_of_slot.get(&slot) else { continue };
            let target = match relocation.target() {
                RelocationTarget::Symbol(index) => elf
                    .dynamic_symbol_table()
                    .and_then(|table| table.symbol_by_index(index).ok()?.name_bytes().ok())
                    .map(<[u8]>::to_vec),
                // The addend is the function that picks an implementation, and has the public name.
                _ => symbols.name(relocation.addend() as u64, None).map(String::into_bytes),
            };
            plt.stubs.insert(stub, target);
        }
        plt
    }

    pub fn contains(&self, address: u64) -> bool {
        self.sections.iter().any(|section| section.contains(&address))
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
