//! Names for kernel addresses.
//!
//! The kernel takes tens of milliseconds to print `/proc/kallsyms`. Its own symbols come first and
//! in order, so the list is read only as far as the addresses that have been seen.

use super::catalog::Catalog;
use crate::elf::demangled;
use crate::model::{Frame, Id, Library};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

/// The list has no sizes. A symbol further than this from an address is not taken to hold it.
const MAX_FUNCTION_BYTES: u64 = 128 << 10;

#[derive(Default)]
pub(super) struct Kernel {
    symbols: Option<Symbols<BufReader<File>>>,
    frames: FxHashMap<u64, Id<Frame>>,
    named: bool,
}

impl Kernel {
    pub fn frame(&mut self, address: u64, catalog: &mut Catalog) -> Id<Frame> {
        *self.frames.entry(address).or_insert_with(|| {
            let open = || Symbols::new(File::open("/proc/kallsyms").ok().map(BufReader::new));
            let name = self.symbols.get_or_insert_with(open).name(address);
            self.named |= name.is_some();
            let name =
                name.map_or_else(|| format!("{address:#x}"), |name| demangled(name.as_bytes()));
            let library = catalog.library(Library::new(Library::KERNEL));
            catalog.bare_frame(name, library)
        })
    }

    /// For a sample in the kernel whose address this user may not see.
    pub fn hidden_frame(catalog: &mut Catalog) -> Id<Frame> {
        let library = catalog.library(Library::new(Library::KERNEL));
        catalog.bare_frame(Library::KERNEL.into(), library)
    }

    pub fn note(&self) -> Option<String> {
        (!self.frames.is_empty() && !self.named).then(|| {
            "Kernel frames have only addresses, because /proc/kallsyms hides them from this user. \
             See the sysctl kernel.kptr_restrict."
                .to_owned()
        })
    }
}

struct Symbols<R> {
    unread: Option<R>,
    /// In order of address.
    symbols: Vec<Symbol>,
    text: String,
}

struct Symbol {
    address: u64,
    is_code: bool,
    name: Range<usize>,
    module: Range<usize>,
}

impl<R: BufRead> Symbols<R> {
    fn new(unread: Option<R>) -> Self {
        Self { unread, symbols: Vec::new(), text: String::new() }
    }

    fn name(&mut self, address: u64) -> Option<&str> {
        self.read_past(address);
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let (symbol, next) = (self.symbols[..after].last()?, self.symbols.get(after)?);
        let (name, module) = (&self.text[symbol.name.clone()], &self.text[symbol.module.clone()]);
        // What follows the end of a text section or of a module, or lies between two BPF programs,
        // may be code that was loaded after the list was read.
        let holds_it = symbol.is_code
            && address - symbol.address < MAX_FUNCTION_BYTES
            && !matches!(name, "_etext" | "_einittext")
            && module == &self.text[next.module.clone()]
            && module != "[bpf]";
        holds_it.then_some(name)
    }

    fn read_past(&mut self, address: u64) {
        let Some(unread) = &mut self.unread else { return };
        let spans_it = |symbols: &[Symbol]| {
            matches!(symbols, [first, .., last]
                if last.module.is_empty() && (first.address..last.address).contains(&address))
        };
        let mut line = String::new();
        while !spans_it(&self.symbols) {
            line.clear();
            if !unread.read_line(&mut line).is_ok_and(|length| length > 0) {
                self.symbols.sort_by_key(|symbol| symbol.address);
                self.unread = None;
                return;
            }
            let mut fields = line.split_ascii_whitespace();
            let mut field = || fields.next().unwrap_or_default();
            let (start, kind) = (u64::from_str_radix(field(), 16).unwrap_or(0), field());
            let is_code = matches!(kind, "t" | "T" | "w" | "W");
            // Offsets of per-CPU variables come before the code, and hidden addresses read as 0.
            if start == 0 || (self.symbols.is_empty() && !is_code) {
                continue;
            }
            let [name, module] = [field(), field()].map(|text| {
                self.text.push_str(text);
                self.text.len() - text.len()..self.text.len()
            });
            self.symbols.push(Symbol { address: start, is_code, name, module });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "10 A percpu\n5000 T _stext\n5000 T first\n5100 t second\n5200 T _etext\n\
        6000 D data\n9100 t two\t[m]\n9000 t one\t[m]\n9200 d table\t[m]\n\
        1000 t low\t[n]\n1100 t last\t[n]\n";

    #[test]
    fn only_addresses_inside_functions_get_names() {
        let mut symbols = Symbols::new(Some(LIST.as_bytes()));
        assert_eq!(symbols.name(0x50ff), Some("first"));
        assert_eq!(symbols.symbols.len(), 3, "it reads no further than it must");
        for (address, name) in [
            (0x1010, Some("low")),
            (0x5100, Some("second")),
            (0x9001, Some("one")),
            (0x91ff, Some("two")),
            (0x20, None),
            (0x2000, None),
            (0x5300, None),
            (0x6001, None),
            (0x9300, None),
        ] {
            assert_eq!(symbols.name(address), name, "{address:#x}");
        }
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        assert_eq!(Symbols::new(Some(&b"0000 T one\n0000 T two\n"[..])).name(0x5000), None);
    }
}
