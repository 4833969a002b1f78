//! The symbols and the DWARF of a file, each from the best place that has them.

use super::debug_file::Search;
use super::dwarf::Dwarf;
use super::layout::Layout;
use super::symbols::{Symbols, Table};
use super::Source;

pub(super) struct Names {
    pub symbols: Symbols,
    /// `Some(None)` if there is DWARF, but it cannot be used.
    dwarf: Option<Option<Dwarf>>,
}

impl Names {
    /// `debug` is the separate debug file of `file`, and `embedded` its MiniDebugInfo.
    pub fn read(
        file: &Layout,
        debug: Option<&(Layout, Search)>,
        embedded: Option<&Layout>,
        search: &Search,
        wants_dwarf: bool,
        low_memory: bool,
    ) -> Self {
        let full = |file: &Layout| {
            Symbols::read([(file, Table::Full)], low_memory).filter(|_| file.input.is_unchanged())
        };
        let partial = || {
            let embedded = embedded.map(|file| (file, Table::Partial));
            Symbols::read([(file, Table::Exported)].into_iter().chain(embedded), low_memory)
        };
        let symbols =
            debug.and_then(|(debug, _)| full(debug)).or_else(|| full(file)).or_else(partial);
        let (holder, own) = debug.map_or((file, search), |(debug, own)| (debug, own));
        let has_dwarf = wants_dwarf && !low_memory && holder.section(".debug_info").is_some();
        Self {
            symbols: symbols.unwrap_or_default(),
            dwarf: has_dwarf.then(|| Dwarf::read(holder, own, search.clone())),
        }
    }

    pub fn dwarf(&self) -> Option<&Dwarf> {
        self.dwarf.as_ref()?.as_ref()
    }

    pub fn has_unusable_dwarf(&self) -> bool {
        self.dwarf.as_ref().is_some_and(|dwarf| dwarf.as_ref().is_none_or(Dwarf::is_incomplete))
    }

    /// The functions at `address`, innermost first, and at least one. `start` is where an unwind
    /// table says that the outermost begins.
    pub fn sources(&self, address: u64, start: Option<u64>) -> Vec<Source> {
        let mut sources = self.dwarf().map(|dwarf| dwarf.sources(address)).unwrap_or_default();
        let mut outermost = sources.pop().unwrap_or_default();
        outermost.name = self.symbols.name(address, start).or(outermost.name);
        // glibc defines some functions by inlining their own internal alias.
        let is_alias = |inlined: &mut Source| {
            let names = inlined.name.as_deref().zip(outermost.name.as_deref());
            names.is_some_and(|(inlined, own)| is_internal_alias(inlined, own))
        };
        if let Some(Source { file, line, .. }) = sources.pop_if(is_alias) {
            (outermost.file, outermost.line) = (file, line);
        }
        sources.push(outermost);
        sources
    }
}

/// Whether `name` is what glibc calls the function `public` within itself, as in `__GI___libc_read`.
fn is_internal_alias(name: &str, public: &str) -> bool {
    name.strip_prefix("__GI_").is_some_and(|name| {
        let name = name.trim_start_matches('_');
        name.strip_prefix("libc_").unwrap_or(name) == public.trim_start_matches('_')
    })
}

#[test]
fn only_a_functions_own_alias_is_merged_into_it() {
    let names = ["__GI___libc_read", "__GI_read", "__GI___read_nocancel", "__libc_read"];
    assert_eq!(names.map(|name| is_internal_alias(name, "read")), [true, true, false, false]);
}
