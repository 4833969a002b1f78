//! Where the recorded kernel had its code, and whether a list of symbols is that kernel's.

use super::fields::text;
use super::header::Header;
use crate::model::Library;
use crate::ranges::Ranges;
use crate::source::KernelModule;
use perfmon::buffer::{FileId, Mapping};
use std::ops::Range;
use std::sync::LazyLock;

/// perf's name for the kernel. In a mapping, the name of a symbol follows it.
const KERNEL_PATH: &str = "[kernel.kallsyms]";

#[derive(Default)]
pub(super) struct KernelLayout {
    /// A symbol and its address, unless perf's user could not see that.
    anchor: Option<(String, u64)>,
    /// Where perf took the kernel itself to be.
    range: Range<u64>,
    build_id: Option<Vec<u8>>,
    /// Each with its first address. `None` where different code has taken turns.
    modules: Ranges<Option<(u64, KernelModule)>>,
}

impl KernelLayout {
    pub fn add_mapping(&mut self, mapping: &Mapping<'_>, header: &Header) {
        let (path, end) = (text(mapping.path), mapping.start.saturating_add(mapping.length));
        let build_id = match mapping.file {
            FileId::BuildId(id) => Some(id.to_vec()),
            FileId::Inode { .. } => None,
        };
        if let Some(symbol) = path.strip_prefix(KERNEL_PATH) {
            self.anchor = Some((symbol.into(), mapping.offset)).filter(|it| it.1 != 0);
            // A user who may not see the kernel's addresses gets 0 for both.
            self.range = mapping.start..if end == 0 { u64::MAX } else { end };
            self.build_id = build_id;
        } else if let Some(name) = module_name(&path) {
            let build_id = build_id.or(header.build_id(mapping.path).map(Vec::from));
            let module =
                KernelModule { name, build_id: build_id.unwrap_or_default(), function: None };
            self.modules.insert(mapping.start..end, Some((mapping.start, module)));
        }
    }

    pub fn add_symbol(&mut self, start: u64, length: u32, name: &[u8]) {
        let function = text(name);
        let name = if function.starts_with("bpf_") { "[bpf]" } else { "[generated]" }.into();
        let module = (start, KernelModule { name, build_id: Vec::new(), function: Some(function) });
        let range = start..start.saturating_add(length.into());
        // An older perf has each module reach to the next, so only generated code is a rival.
        let is_rival = |old: &Option<(u64, KernelModule)>| {
            old.as_ref().is_none_or(|old| old.1.function.is_some() && *old != module)
        };
        let is_reused = self.modules.overlapping(range.clone()).any(is_rival);
        self.modules.insert(range, (!is_reused).then_some(module));
    }

    pub fn build_id<'a>(&'a self, header: &'a Header) -> Option<&'a [u8]> {
        self.build_id.as_deref().or(header.build_id(KERNEL_PATH.as_bytes()))
    }

    /// What holds `address`, unless that is the kernel itself.
    pub fn module(&self, address: u64) -> Option<&KernelModule> {
        static UNKNOWN: LazyLock<KernelModule> = LazyLock::new(|| KernelModule {
            name: Library::UNKNOWN.into(),
            build_id: Vec::new(),
            function: None,
        });
        match self.modules.get(address) {
            Some(Some((_, module))) => Some(module),
            None if self.range.contains(&address) => None,
            _ => Some(&UNKNOWN),
        }
    }

    /// Whether the module that kallsyms calls `name` began at `start`.
    pub fn has_module(&self, name: &str, start: u64) -> bool {
        matches!(self.modules.get(start), Some(Some((at, it))) if *at == start && it.name == name)
    }

    /// Whether the kernel was where `list` has it. `None` if perf did not record where.
    pub fn begins_as(&self, list: &str) -> Option<bool> {
        let (name, address) = self.anchor.as_ref()?;
        Some(symbols(list).find(|it| it.name == name).is_some_and(|it| it.address == *address))
    }

    /// Whether the kernel ended where `list` has it. Two builds all but never have the same size.
    pub fn ends_as(&self, list: &str) -> bool {
        symbols(list)
            .any(|it| matches!(it.name, "_etext" | "_edata") && it.address == self.range.end)
    }

    /// `list`, with a module's symbols only where that module was, and only if it `is_trusted`.
    pub fn without_other_modules(&self, list: &str, is_trusted: impl Fn(&str) -> bool) -> String {
        let kept = symbols(list).filter(|it| match self.module(it.address) {
            _ if it.module.is_empty() => true,
            module => {
                module.is_some_and(|module| module.name == it.module) && is_trusted(it.module)
            }
        });
        kept.flat_map(|symbol| [symbol.line, "\n"]).collect()
    }
}

/// Whether `list` has any address. Linux shows zeros to those who may not see them.
pub(super) fn has_addresses(list: &str) -> bool {
    symbols(list).any(|symbol| symbol.address != 0)
}

struct Symbol<'a> {
    line: &'a str,
    address: u64,
    name: &'a str,
    module: &'a str,
}

fn symbols(list: &str) -> impl Iterator<Item = Symbol<'_>> {
    list.lines().filter_map(|line| {
        let mut fields = line.split_ascii_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok()?;
        Some(Symbol { line, address, name: fields.nth(1)?, module: fields.next().unwrap_or("") })
    })
}

/// `[snd_pcm]` for `/lib/modules/snd-pcm.ko.xz`, as perf and kallsyms have it.
fn module_name(path: &str) -> Option<String> {
    if path.starts_with('[') {
        return Some(path.into());
    }
    let (name, _) = path.rsplit('/').next()?.rsplit_once(".ko")?;
    Some(format!("[{}]", name.replace('-', "_")))
}
