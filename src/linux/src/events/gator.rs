//! gator's counter names, from version 5.19 and from today's.

use super::arm_cores::{ArmCore, CORES};
use super::builtin::{no_pmu, TYPE_HARDWARE, TYPE_RAW};
use super::generic::Generic;
use super::machine::{across, Machine};
use super::pmu::{fold, Pmu};
use super::polled::{disk_names, Only, Quantity, QUANTITIES};
use super::terms::{self, invalid, Term};
use super::{suggest, tracepoints, Class, Part, ResolvedEvent, Source};
use perfmon_abi::extended::Kind;
use perfmon_abi::{Refusal, Status};

pub(super) const CONTENTION: &str = "Linux_cpu_wait_contention";

/// A name, its suffix after a cluster's name, the tracepoint, and a description.
#[rustfmt::skip]
pub(super) const TRACEPOINTS: [(&str, &str, (&str, &str), &str); 3] = [
    ("Linux_irq_irq", "irq", ("irq", "irq_handler_exit"), "Interrupts handled"),
    ("Linux_irq_softirq", "softirq", ("irq", "softirq_exit"), "Soft interrupts handled"),
    ("Linux_sched_switch", "switch", ("sched", "sched_switch"), "Context switches"),
];

/// The counters of the uncore PMUs that gator knows, besides a cycle counter.
#[rustfmt::skip]
const UNCORE_COUNTERS: [(&str, u8); 11] = [
    ("cci_400", 4), ("cci_400_r1", 4), ("cci_500", 8), ("cci_550", 8), ("ccn", 8), ("arm_cmn", 8),
    ("arm_dsu", 6), ("l2c", 2), ("l3c", 4), ("mc", 4), ("mcb", 4),
];
/// gator's names for cores that it does not know.
const ANY_CORE: [&str; 2] = ["other", "arm_aarch64"];
/// Its name for the generic events, where a slot's number is one of `PERF_COUNT_HW_*`.
pub(super) const PERF_HARDWARE: &str = "Perf_Hardware";

/// A `Linux_*` counter.
pub(super) fn linux(machine: &Machine, name: &str) -> Option<Result<ResolvedEvent, Refusal>> {
    let is = |known: &str| known.eq_ignore_ascii_case(name);
    let root = &machine.root;
    if is(CONTENTION) {
        return Some(Ok(ResolvedEvent::new(Kind::Share, "%", Source::Contention)));
    }
    if let Some((.., (subsystem, name), _)) = TRACEPOINTS.iter().find(|row| is(row.0)) {
        return Some(tracepoints::resolve(root, subsystem, name));
    }
    if is("ftrace_power_cpu_idle") {
        return Some(tracepoints::resolve(root, "power", "cpu_idle"));
    }
    if let Some((quantity, ..)) = QUANTITIES.iter().find(|row| row.1.iter().any(|name| is(name))) {
        return Some(Ok(quantity.event(root, Only::All)));
    }
    let (disk, quantity) = match name.strip_prefix("diskstats_")?.rsplit_once('_')? {
        (disk, "reads") => (disk, Quantity::BlockRead),
        (disk, "writes") => (disk, Quantity::BlockWritten),
        _ => return None,
    };
    let disks = disk_names(root);
    Some(match disks.iter().any(|known| known == disk) {
        true => Ok(quantity.event(root, Only::Device(disk.into()))),
        false => Err(suggest::unknown("block device", disk, disks)),
    })
}

/// What follows a PMU's name.
#[derive(Clone, Copy)]
enum Suffix {
    Cycles,
    Slot(u8),
    Tracepoint(&'static str, &'static str),
    Polled(Quantity),
}

impl Suffix {
    fn parse(text: &str) -> Option<Self> {
        let tracepoint = TRACEPOINTS.iter().find(|row| row.1 == text);
        Some(match (text, tracepoint) {
            (_, Some(&(.., (subsystem, name), _))) => Self::Tracepoint(subsystem, name),
            ("ccnt", _) => Self::Cycles,
            ("freq", _) => Self::Polled(Quantity::Frequency),
            ("user", _) => Self::Polled(Quantity::User),
            ("system", _) => Self::Polled(Quantity::System),
            _ => Self::Slot(text.strip_prefix("cnt")?.parse().ok()?),
        })
    }
}

/// The hardware that gator means by a PMU's name.
struct Cluster<'a> {
    name: &'a str,
    /// Empty where sysfs names none, and raw events must do.
    pmus: Vec<&'a Pmu>,
    /// `None` means those of the PMUs.
    cpus: Option<Vec<u32>>,
    core: Option<&'static ArmCore>,
}

/// A counter of one PMU, such as `ARMv8_Cortex_A53_cnt0:0x8`. `None` if `name` is not of that
/// form. A slot's event may come in `terms` instead.
pub(super) fn counter(
    machine: &Machine,
    name: &str,
    terms: &[Term],
) -> Option<Result<ResolvedEvent, Refusal>> {
    let (name, number) = name.split_once(':').map_or((name, None), |(name, n)| (name, Some(n)));
    let (pmu, suffix) = name.rsplit_once('_')?;
    let suffix = Suffix::parse(&suffix.to_ascii_lowercase())?;
    let cluster = Cluster::find(machine, pmu)?;
    Some(cluster.and_then(|cluster| {
        let number = match (number, terms) {
            (None, []) => None,
            (Some(number), []) => Some(terms::number(number.trim())?),
            (None, [Term { key, value: terms::Value::Number(n) }]) if key == "event" => Some(*n),
            _ => return Err(invalid("a slot takes one event number", format!("write {name}:0x8"))),
        };
        match (suffix, number) {
            (Suffix::Slot(slot), _) if cluster.counters().is_some_and(|count| slot >= count) => {
                let count = cluster.counters().unwrap_or_default();
                let fix = format!("use {pmu}_cnt0 to {pmu}_cnt{}", count - 1);
                Err(invalid(format!("{pmu} has {count} counters"), fix))
            }
            (Suffix::Slot(_) | Suffix::Cycles, Some(number)) => cluster.numbered(machine, number),
            (Suffix::Slot(_), None) => Err(invalid(
                format!("{name} is an empty slot"),
                format!("give it an event number, as in {name}:0x8"),
            )),
            (Suffix::Cycles, None) => cluster.cycles(machine),
            (_, Some(_)) => Err(invalid(format!("{name} takes no event number"), "drop it")),
            (Suffix::Polled(quantity), None) => Ok(quantity
                .event(&machine.root, cluster.some_cpus(machine).map_or(Only::All, Only::Cpus))),
            (Suffix::Tracepoint(subsystem, name), None) => {
                let mut event = tracepoints::resolve(&machine.root, subsystem, name)?;
                // As in gator, it counts all that happens on the cluster, whatever the scope.
                if let (Source::Perf { class, parts }, Some(cpus)) =
                    (&mut event.source, cluster.some_cpus(machine))
                {
                    (*class, parts[0].cpus) = (Class::Uncore, Some(cpus));
                }
                Ok(event)
            }
        }
    }))
}

impl<'a> Cluster<'a> {
    /// `None` if neither gator nor this machine has a PMU of that name.
    fn find(machine: &'a Machine, name: &'a str) -> Option<Result<Self, Refusal>> {
        let known = CORES.iter().find(|core| core.is_called(name));
        let named = machine.pmus_called(name);
        if !named.is_empty() {
            return Some(Ok(Self { name, pmus: named, cpus: None, core: known }));
        }
        if ANY_CORE.contains(&&*fold(name)) || name.eq_ignore_ascii_case(PERF_HARDWARE) {
            return Some(Ok(Self { name, pmus: machine.core_pmus(), cpus: None, core: None }));
        }
        let absent = |what: &str| {
            let refusal =
                Refusal::new(Status::NOT_SUPPORTED, format!("this machine has no {what}"));
            Err(refusal.fix("see `cpuperf info` for what it has"))
        };
        let Some(known) = known else {
            let stem = fold(name.trim_end_matches(|c: char| c.is_ascii_digit()));
            let is = |row: &(&str, u8)| [&fold(name), stem.trim_end_matches('_')].contains(&row.0);
            return UNCORE_COUNTERS.iter().any(is).then(|| absent(name));
        };
        let types = machine.core_types().iter();
        let types = types.filter(|core| core.arm().is_some_and(|core| core.is_called(name)));
        let mut cpus: Vec<u32> = types.flat_map(|core| core.cpus()).copied().collect();
        cpus.sort_unstable();
        // Match by the PMU's name, which works while a cluster is offline, and by the cores' ids,
        // which works for a PMU with a generic name.
        let mut pmus = machine.core_pmus();
        pmus.retain(|pmu| {
            let serves = |cpu| pmu.cpus().is_none_or(|own| own.contains(cpu));
            known.is_called(pmu.name()) || cpus.iter().any(serves)
        });
        if pmus.is_empty() && cpus.is_empty() {
            return Some(absent(known.name));
        }
        // One PMU may serve several designs, and a number means something else on each.
        let others = machine.core_types().iter().flat_map(|core| core.cpus());
        let mut others = others.filter(|cpu| !cpus.contains(cpu));
        let shared =
            others.any(|cpu| pmus.iter().any(|p| p.cpus().is_none_or(|own| own.contains(cpu))));
        let cpus = (shared || pmus.is_empty()).then_some(cpus);
        Some(Ok(Self { name, pmus, cpus, core: Some(known) }))
    }

    fn counters(&self) -> Option<u8> {
        self.core.map(|core| core.counters).or_else(|| uncore_counters(self.pmus.first()?))
    }

    /// The cluster's CPUs, or `None` if it has all of the machine's.
    fn some_cpus(&self, machine: &Machine) -> Option<Vec<u32>> {
        let of_pmus = || self.pmus.iter().map(|pmu| pmu.cpus()).collect::<Option<Vec<_>>>();
        let cpus = self.cpus.clone().or_else(|| Some(of_pmus()?.concat()))?;
        let leaves_out = machine.root.online_cpus().iter().any(|cpu| !cpus.contains(cpu));
        (leaves_out && !cpus.is_empty()).then_some(cpus)
    }

    fn cycles(&self, machine: &Machine) -> Result<ResolvedEvent, Refusal> {
        match self.core {
            Some(core) => self.numbered(machine, core.cycle_event()),
            None => across(&self.pmus, |pmu| match pmu.event(&[Term::named("cycles")]) {
                Err(refusal) if refusal.status == Status::NOT_FOUND => Err(pmu.lacks("cycles")),
                cycles => cycles,
            }),
        }
    }

    fn numbered(&self, machine: &Machine, config: u64) -> Result<ResolvedEvent, Refusal> {
        if self.name.eq_ignore_ascii_case(PERF_HARDWARE) {
            return across(&self.pmus, |pmu| {
                pmu.generic(Generic { perf_type: TYPE_HARDWARE, config })
            });
        }
        let mut event = match (&self.pmus[..], self.core) {
            ([], None) => return Err(no_pmu()),
            ([], Some(core)) => {
                ResolvedEvent::perf(Class::Core, vec![Part::anywhere(core.gator, TYPE_RAW, config)])
            }
            (pmus, _) => across(pmus, |pmu| pmu.event(&[Term::number("config", config)]))?,
        };
        if let (Source::Perf { parts, .. }, Some(_)) = (&mut event.source, &self.cpus) {
            parts.iter_mut().for_each(|part| part.cpus = self.some_cpus(machine));
        }
        Ok(event)
    }
}

/// How many programmable counters gator gives an uncore PMU.
pub(super) fn uncore_counters(pmu: &Pmu) -> Option<u8> {
    UNCORE_COUNTERS.iter().find(|row| row.0 == fold(pmu.base_name())).map(|row| row.1)
}
