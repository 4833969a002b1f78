//! Where a symbol is in a running process, and running a command until it is anywhere.

use super::files::{self, Module};
use super::search::Found;
use crate::elf::{Definition, SymbolKind};
use perfmon::{Refusal, Status};
use perfmon_linux::launch::{Stop, StopCause, Tracer};
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The link address at which the calls or accesses of `definition` happen in process `pid`. `None`
/// while the loader has yet to choose an IFUNC's implementation.
pub(super) fn link_address(module: &Module, definition: &Definition, pid: u32) -> Option<u64> {
    if definition.kind != SymbolKind::Ifunc {
        return Some(definition.address);
    }
    let bias = module.bias(&files::mappings(pid).ok()?)?;
    let (slot, before) = module.symbols.ifunc_slot(definition.address)?;
    let mut word = [0; 8];
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    memory.read_exact_at(&mut word, slot.wrapping_add(bias)).ok()?;
    Some(u64::from_ne_bytes(word)).filter(|&it| it != before).map(|it| it.wrapping_sub(bias))
}

/// The one address that `link_address` of `module` has in all of `pids` that have the file.
pub(super) fn in_processes(
    module: &Module,
    link_address: u64,
    pids: &[u32],
) -> Result<u64, Refusal> {
    let all =
        Vec::from_iter(pids.iter().filter_map(|&pid| Some((pid, files::mappings(pid).ok()?))));
    let first = all.iter().find_map(|(pid, mappings)| Some((pid, module.bias(mappings)?)));
    let Some((first, bias)) = first else {
        let cause = format!("the target has not loaded {}", module.path.display());
        return Err(Refusal::new(Status::NOT_FOUND, cause).fix("attach once it has"));
    };
    let address = link_address.wrapping_add(bias);
    let differs = all.iter().find(|(_, mappings)| match module.bias(mappings) {
        Some(other) => other != bias,
        None => mappings.iter().any(|it| (it.start..it.start + it.length).contains(&address)),
    });
    let Some((other, _)) = differs else { return Ok(address) };
    let cause =
        format!("a breakpoint has one address, and processes {first} and {other} differ there");
    Err(Refusal::new(Status::NOT_SUPPORTED, cause)
        .fix("measure one of them; root counts call: events in any number, with uprobes"))
}

/// Where a command was stopped.
pub(super) struct Loaded {
    pub pid: u32,
    /// Whether it has run no instruction yet.
    pub is_untouched: bool,
    /// How many programs it and its children have started, its own included.
    pub programs: usize,
}

/// Runs a command until one process has loaded all of `modules`, and chosen the implementations of
/// the IFUNCs among `symbols`. `None` if it ends first.
pub(super) fn run_until_loaded(
    tracer: &mut Tracer,
    modules: &[&Module],
    symbols: &[&Found],
) -> Option<Loaded> {
    let (mut stops, mut programs, mut mapped_by) = (0, 0, None);
    while let Some(Stop { thread, cause }) = tracer.next_stop() {
        stops += 1;
        programs += usize::from(cause == StopCause::Exec);
        // A loader also protects the holes of a file that it has only begun to map.
        if cause != StopCause::Protect {
            let mappings = files::mappings(thread).unwrap_or_default();
            match modules.iter().all(|module| module.bias(&mappings).is_some()) {
                true => mapped_by = Some(thread),
                false => _ = mapped_by.take_if(|it| *it == thread),
            }
        }
        let is_chosen = |Found { module, definitions, .. }: &&Found| {
            definitions.iter().all(|it| link_address(module, it, thread).is_some())
        };
        if mapped_by == Some(thread) && symbols.iter().all(is_chosen) {
            let status = procfs::process::Process::new(thread as i32).and_then(|it| it.status());
            return Some(Loaded {
                pid: status.ok()?.tgid as u32,
                is_untouched: stops == 1,
                programs,
            });
        }
    }
    None
}
