//! Names for kernel addresses.
//!
//! The kernel takes tens of milliseconds to print `/proc/kallsyms`. Its own symbols come first and
//! in order, so the list is read only as far as the addresses that have been seen. They hold for the
//! whole boot. A module's hold only while the list of modules stays the same.

use super::CodeSource;
use crate::elf::demangled;
use crate::model::{Frame, FrameKind, Id, Library};
use crate::source::{Host, KernelModule};
use crate::symbolize::context::Context;
use crate::unwind::Rule;
use perfmon::gap::Kind;
use rustc_hash::FxHashMap;
use std::io::BufRead;
use std::ops::Range;

/// The list has no sizes. A symbol further than this from an address is not taken to hold it.
const MAX_FUNCTION_BYTES: u64 = 128 << 10;

#[derive(Default)]
pub(in crate::symbolize) struct Kallsyms {
    /// `Some(None)` if the host has no list.
    symbols: Option<Option<Symbols<Box<dyn BufRead>>>>,
    /// Each with whether it is in the kernel itself.
    frames: FxHashMap<u64, (Id<Frame>, bool)>,
    library: Option<Library>,
    modules: String,
    /// The batch in which `modules` was last compared with the host's.
    compared_in: u64,
    /// When `modules` was found to have changed.
    changed_by: u64,
}

impl Kallsyms {
    pub fn new(host: &dyn Host) -> Self {
        Self { modules: host.kernel_modules(), ..Self::default() }
    }

    pub fn begin_segment(&mut self) {
        self.frames.clear();
    }

    /// For a sample in the kernel whose address this user may not see.
    pub fn add_hidden_frame(&mut self, cx: &mut Context<'_>) {
        let library = self.library(cx.host);
        cx.state.frames.push(cx.interner.label(Library::KERNEL, library, FrameKind::Kernel));
    }

    /// The kernel's own name for the function at `address`, which a stack has passed through.
    pub fn name(&mut self, address: u64) -> Option<&str> {
        self.symbols.as_mut()?.as_mut()?.name(address).map(|(name, _)| name)
    }

    fn library(&mut self, host: &dyn Host) -> Library {
        let new = || Library { build_id: host.kernel_build_id(), ..Library::new(Library::KERNEL) };
        self.library.get_or_insert_with(new).clone()
    }

    fn frame(&mut self, name: Option<String>, address: u64, cx: &mut Context<'_>) -> Id<Frame> {
        let (library, name) = match cx.host.kernel_module(address).cloned() {
            Some(KernelModule { name: path, build_id, function }) => {
                (Library { build_id, ..Library::new(path) }, function.or(name))
            }
            None => (self.library(cx.host), name),
        };
        let library = cx.interner.library(library);
        cx.interner.bare_frame(name, library, address, FrameKind::Kernel)
    }

    fn look_up(&mut self, address: u64, cx: &mut Context<'_>) -> (Id<Frame>, bool) {
        if let Some(&known) = self.frames.get(&address) {
            return known;
        }
        let open = || cx.host.kernel_symbols().map(|text| Symbols::new(Some(text)));
        let mut symbols = self.symbols.get_or_insert_with(open).as_mut();
        let found = symbols.as_mut().and_then(|symbols| symbols.name(address));
        let is_core = found.is_some_and(|(_, in_module)| !in_module);
        let name = found.map(|(name, _)| demangled(name.as_bytes()));
        if symbols.is_some_and(|list| list.symbols.is_empty()) {
            let cause =
                "/proc/kallsyms hides them from this user; see the sysctl kernel.kptr_restrict";
            cx.state.state_once(Kind::NoKernelSymbols, |gap| gap.cause(cause));
        }
        let known = (self.frame(name, address, cx), is_core);
        self.frames.insert(address, known);
        known
    }

    fn compare_modules(&mut self, cx: &Context<'_>) {
        if std::mem::replace(&mut self.compared_in, cx.state.batch) == cx.state.batch {
            return;
        }
        let modules = cx.host.kernel_modules();
        if modules != self.modules {
            (self.modules, self.changed_by, self.symbols) = (modules, cx.host.now(), None);
            self.frames.retain(|_, &mut (_, is_core)| is_core);
        }
    }
}

impl CodeSource for Kallsyms {
    fn add_frames(&mut self, address: u64, cx: &mut Context<'_>) -> Rule {
        let (mut frame, is_core) = self.look_up(address, cx);
        if !is_core {
            self.compare_modules(cx);
            frame = if cx.time < self.changed_by {
                cx.state.flag(Kind::ModulesChanged);
                self.frame(None, address, cx)
            } else {
                self.look_up(address, cx).0
            };
        }
        cx.state.frames.push(frame);
        // The kernel unwinds its own stack.
        Rule::Outermost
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

    /// The function at `address`, and whether it is in a module.
    fn name(&mut self, address: u64) -> Option<(&str, bool)> {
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
        holds_it.then_some((name, !module.is_empty()))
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
