//! Entries for the fuzzer.

use super::layout::Layout;
use super::{Elf, Origin};
use crate::unwind::{self, Arch, Call, Code, Registers, Rule, Snapshot};
use std::ops::Range;
use std::path::Path;

/// How many addresses of each segment are asked about.
const PROBES: u64 = 48;

/// Reads `bytes` as an ELF file, and names and unwinds addresses all over its code. Returns the
/// names, so that a seed can be shown to reach its tables.
pub fn elf(bytes: &[u8]) -> Vec<String> {
    let origin = Origin { offset: bytes.len() as u64, ..Origin::new(Path::new("/nowhere/file")) };
    let Ok(elf) = Elf::read(bytes.to_vec(), &origin) else { return Vec::new() };
    let text =
        Layout::read(bytes.to_vec().into()).and_then(|file| Some(file.section(".text")?.offsets()));
    let segments = elf.segments().iter().take(2).map(|segment| segment.offsets.clone());
    let mut names = Vec::new();
    for range in text.into_iter().chain(segments) {
        let step = (range.end - range.start) / PROBES + 1;
        for offset in range.step_by(step as usize) {
            let Some(function) = elf.function(offset) else { continue };
            assert!(!function.sources.is_empty());
            names.extend(function.sources.into_iter().filter_map(|source| source.name));
            for arch in [Arch::X86_64, Arch::Arm64] {
                let registers = Registers::new(arch, offset, 0x1000, 0x1010, offset);
                let stack = &bytes[bytes.len().saturating_sub(64)..];
                let snapshot = Snapshot { registers, stack, chain: [offset; 2].into_iter() };
                let mut addresses = Vec::new();
                unwind::walk(snapshot, &mut MappedAtZero(&elf), 4, &mut addresses);
                assert!(addresses.len() <= 4 && addresses[0] == offset);
            }
        }
    }
    names
}

/// Where in the ELF file `bytes` its DWARF sections lie.
pub fn dwarf_range(bytes: &[u8]) -> Option<Range<usize>> {
    let file = Layout::read(bytes.to_vec().into())?;
    let names = ["aranges", "info", "abbrev", "line", "frame", "str", "line_str", "rnglists"];
    let ranges =
        names.iter().filter_map(|name| Some(file.section(&format!(".debug_{name}"))?.offsets()));
    let all = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    Some(all.start as usize..all.end as usize)
}

struct MappedAtZero<'a>(&'a Elf);

impl Code for MappedAtZero<'_> {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self.0.address_of(address).map(|_| self.0.rule(address))
    }

    fn call_before(&mut self, address: u64) -> Option<Call> {
        self.0.address_of(address).and_then(|_| self.0.call_before(address))
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        self.0.function_start(address)
    }
}
