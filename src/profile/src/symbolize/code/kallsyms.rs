//! Names for kernel addresses.
//!
//! The kernel's own symbols hold for the whole boot. A module's hold only while the list of modules
//! stays the same.

use super::kernel_list::Symbols;
use super::kernel_table::KernelTable;
use super::CodeSource;
use crate::cache::Cache;
use crate::elf::demangled;
use crate::model::{Frame, FrameKind, Id, Library};
use crate::source::{Host, KernelModule};
use crate::symbolize::context::Context;
use crate::unwind::Rule;
use perfmon::gap::Kind;
use rustc_hash::FxHashMap;
use std::io::BufRead;

#[derive(Default)]
pub(in crate::symbolize) struct Kallsyms {
    /// `Some(None)` if there is no cache, or the list is not this machine's.
    table: Option<Option<KernelTable>>,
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
        self.symbol(address).map(|(name, _)| name)
    }

    /// The function at `address`, and whether it is in a module, by the sources that are open.
    fn symbol(&mut self, address: u64) -> Option<(&str, bool)> {
        match self.table.iter_mut().flatten().find(|it| it.addresses.contains(&address)) {
            Some(table) => Some((table.name(address)?, false)),
            None => self.symbols.as_mut()?.as_mut()?.name(address),
        }
    }

    fn open_source_of(&mut self, address: u64, host: &dyn Host) {
        let table = self.table.get_or_insert_with(|| {
            KernelTable::of(&host.boot_id()?, host.kernel_symbols()?, &Cache::open()?)
        });
        if !table.as_ref().is_some_and(|table| table.addresses.contains(&address)) {
            let open = || host.kernel_symbols().map(|text| Symbols::new(Some(text)));
            self.symbols.get_or_insert_with(open);
        }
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
        self.open_source_of(address, cx.host);
        let found = self.symbol(address);
        let is_core = found.is_some_and(|(_, in_module)| !in_module);
        let name = found.map(|(name, _)| demangled(name.as_bytes()));
        if self.symbols.iter().flatten().any(Symbols::is_empty) {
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
