//! Fuchsia's `fixed:`, `arch:`, `model:` and `misc:` events, on Linux.

use super::generic::Generic;
use super::machine::{across, Machine};
use super::polled::{Only, Quantity};
use super::terms::Term;
use super::{suggest, ResolvedEvent};
use perfmon_abi::{Encoding, Event as Row, EventId, Group, Model, Refusal, Status};

/// The generic event behind each of Intel's fixed and architectural ones, and whether it means the
/// same on another vendor's x86.
const INTEL: [(Group, &str, &str, bool); 10] = [
    (Group::Fixed, "instructions_retired", "instructions", true),
    (Group::Fixed, "unhalted_core_cycles", "cycles", true),
    (Group::Fixed, "unhalted_reference_cycles", "ref-cycles", true),
    (Group::Arch, "unhalted_core_cycles", "cpu-cycles", true),
    (Group::Arch, "instructions_retired", "instructions", true),
    (Group::Arch, "unhalted_reference_cycles", "bus-cycles", false),
    (Group::Arch, "llc_references", "cache-references", false),
    (Group::Arch, "llc_misses", "cache-misses", false),
    (Group::Arch, "branch_instructions_retired", "branch-instructions", true),
    (Group::Arch, "branch_misses_retired", "branch-misses", true),
];

/// The memory controller's events, and the bytes in one count of those that are in bytes.
const MEMORY: [(&str, &str, Option<f64>); 5] = [
    ("memory_bytes_read", "data_reads", Some(64.0)),
    ("memory_bytes_written", "data_writes", Some(64.0)),
    ("memory_gt_requests", "gt_requests", None),
    ("memory_ia_requests", "ia_requests", None),
    ("memory_io_requests", "io_requests", None),
];

/// The table that this machine's names and ids come from.
pub(super) fn table(machine: &Machine) -> Model {
    machine.model().unwrap_or(Model::Intel)
}

pub(super) fn by_name(
    machine: &Machine,
    group: Group,
    name: &str,
) -> Result<ResolvedEvent, Refusal> {
    let own = table(machine);
    let models = std::iter::once(&own).chain(Model::ALL);
    match models.clone().find_map(|model| Some((*model, model.event_named(group, name)?))) {
        Some((model, row)) if model.arch() == own.arch() => event(machine, row),
        Some((model, _)) => Err(unsupported(format!("it is an event of {}", model.arch().name()))),
        None => {
            let names = models.flat_map(|model| model.events()).map(ToString::to_string);
            Err(suggest::unknown("event", &format!("{group}:{name}"), names))
        }
    }
}

pub(super) fn by_id(machine: &Machine, id: EventId) -> Result<ResolvedEvent, Refusal> {
    let arch = table(machine).arch();
    let row = arch.event(id).ok_or_else(|| {
        Refusal::new(Status::INVALID_ARGS, format!("{} has no event {id}", arch.name()))
    })?;
    event(machine, row)
}

fn event(machine: &Machine, row: &Row) -> Result<ResolvedEvent, Refusal> {
    let intel = INTEL.iter().find(|entry| (entry.0, entry.1) == (row.group(), row.name));
    let generic = |name| machine.generic(Generic::named(name).expect("these names are perf's"));
    let is_ours = machine.model().is_some_and(|model| model.event(row.id).is_some());
    match (row.encoding, intel) {
        (Encoding::Misc { .. }, _) => misc(machine, row),
        (_, Some(&(_, _, name, true))) if !is_ours => generic(name),
        _ if !is_ours => Err(unsupported("it is an event of another model of CPU".into())),
        (Encoding::Fixed { .. }, _) => generic(intel.map_or("cycles", |entry| entry.2)),
        // Linux names an architectural event only where CPUID offers it.
        (Encoding::Intel { selector }, Some(&(_, _, name, _)))
            if !machine.core_pmus().is_empty() =>
        {
            across(&machine.core_pmus(), |pmu| match pmu.event_named(name) {
                Some(_) => pmu.event(&[Term::number("config", selector.into())]),
                None => Err(pmu.lacks(row.name)),
            })
        }
        (Encoding::Intel { selector }, _) => machine.raw(selector.into()),
        (Encoding::Arm { code }, _) => machine.raw(code.into()),
        _ => Err(unsupported("Linux has no way to count it".into())),
    }
}

fn misc(machine: &Machine, row: &Row) -> Result<ResolvedEvent, Refusal> {
    if row.name == "package_temperature" {
        return Ok(Quantity::PackageTemperature.event(&machine.root, Only::All));
    }
    let Some(&(_, name, bytes)) = MEMORY.iter().find(|entry| entry.0 == row.name) else {
        return Err(unsupported("Linux does not expose this register of the package".into()));
    };
    let mut pmus = machine.pmus_called("uncore_imc");
    pmus.retain(|pmu| pmu.event_named(name).is_some());
    if pmus.is_empty() {
        return Err(unsupported(format!("this machine has no uncore_imc/{name}/")));
    }
    let event = across(&pmus, |pmu| pmu.event(&[Term::named(name)]))?;
    let unit = if bytes.is_some() { "bytes" } else { "" };
    Ok(ResolvedEvent { scale: bytes.unwrap_or(1.0), unit: unit.into(), ..event })
}

fn unsupported(cause: String) -> Refusal {
    Refusal::new(Status::NOT_SUPPORTED, cause).fix("see `cpuperf list` for this machine's events")
}
