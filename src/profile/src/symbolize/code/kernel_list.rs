//! Reads text in the format of `/proc/kallsyms`.
//!
//! The kernel takes tens of milliseconds to print it. Its own symbols come first and in order, so
//! the list is read only as far as the addresses that have been seen.

use std::io::BufRead;
use std::ops::Range;

/// The list has no sizes. A symbol further than this from an address is not taken to hold it.
pub(super) const MAX_FUNCTION_BYTES: u64 = 128 << 10;
const END_OF_TEXT: &str = "_etext";

pub(super) struct Symbols<R> {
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
    pub fn new(unread: Option<R>) -> Self {
        Self { unread, symbols: Vec::new(), text: String::new() }
    }

    /// The function at `address`, and whether it is in a module.
    pub fn name(&mut self, address: u64) -> Option<(&str, bool)> {
        self.read_past(address);
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let (symbol, next) = (self.symbols[..after].last()?, self.symbols.get(after)?);
        let (name, module) = (&self.text[symbol.name.clone()], &self.text[symbol.module.clone()]);
        // What follows the end of a text section or of a module, or lies between two BPF programs,
        // may be code that was loaded after the list was read.
        let holds_it = symbol.is_code
            && address - symbol.address < MAX_FUNCTION_BYTES
            && !matches!(name, END_OF_TEXT | "_einittext")
            && module == &self.text[next.module.clone()]
            && module != "[bpf]";
        holds_it.then_some((name, !module.is_empty()))
    }

    /// Whether all that has been read hides its addresses.
    pub fn is_empty(&self) -> bool {
        self.symbols.is_empty()
    }

    /// Each symbol in the kernel's own code, with its name if it is a function. The last is the end.
    /// This must be the first thing that is asked.
    pub fn own_text(
        &mut self,
    ) -> Option<impl ExactSizeIterator<Item = (u64, Option<&str>)> + Clone> {
        let is_at_end = |symbols: &[Symbol], text: &str| {
            symbols.last().is_some_and(|last| text[last.name.clone()] == *END_OF_TEXT)
        };
        self.read_until(is_at_end);
        let is_plain = self.unread.is_some() && self.symbols.is_sorted_by_key(|it| it.address);
        let symbols = self.symbols.iter();
        is_plain.then(|| {
            symbols.map(|it| (it.address, it.is_code.then(|| &self.text[it.name.clone()])))
        })
    }

    fn read_past(&mut self, address: u64) {
        self.read_until(|symbols, _| {
            matches!(symbols, [first, .., last]
                if last.module.is_empty() && (first.address..last.address).contains(&address))
        });
    }

    fn read_until(&mut self, is_enough: impl Fn(&[Symbol], &str) -> bool) {
        let Some(unread) = &mut self.unread else { return };
        let mut line = String::new();
        while !is_enough(&self.symbols, &self.text) {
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
        assert_eq!(symbols.name(0x50ff), Some(("first", false)));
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
            assert_eq!(symbols.name(address).map(|(name, _)| name), name, "{address:#x}");
        }
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        assert_eq!(Symbols::new(Some(&b"0000 T one\n0000 T two\n"[..])).name(0x5000), None);
    }
}
