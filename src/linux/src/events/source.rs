//! What an event name means on this machine: the result of resolving, and the input of staging.

use super::builtin::{TYPE_BREAKPOINT, TYPE_TRACEPOINT};
use super::polled::{Only, Polled, Quantity};
use super::root::Root;
use perfmon_abi::buffer::ThreadState;
use perfmon_abi::extended::{Kind, Origin};
use std::ffi::CString;

/// A resolved event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ResolvedEvent {
    pub kind: Kind,
    /// Empty for plain occurrences.
    pub unit: String,
    pub scale: f64,
    /// The sample period that the name asked for.
    pub period: Option<u64>,
    /// Which of a tracepoint's hits count.
    pub filter: Option<CString>,
    pub source: Source,
}

/// Where an event's values come from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    /// `perf_event_open`, on one PMU or several: each core type, or each instance of an uncore PMU.
    Perf { class: Class, parts: Vec<Part> },
    /// A file under `/proc` or `/sys`.
    Polled(Polled),
    /// Time during which a runnable thread waited for the CPU, from context-switch records.
    Contention,
    /// Time that the scope's threads spent in a state, from their context-switch records.
    Waits(ThreadState),
}

/// How an event behaves, as far as staging must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A software event that is charged to the mode that caused it, as page faults and
    /// `syscalls:` tracepoints are.
    Software,
    /// `task-clock` or `cpu-clock`. The mode filters its samples, but not its count.
    Clock,
    /// A software event or tracepoint that fires in the kernel. In user mode it opens, and reads 0.
    InKernel,
    /// Needs one of a core's counters, and so may be multiplexed.
    Core,
    /// Follows tasks and CPUs, but can neither sample nor filter by mode, as `msr` events.
    FreeRunning,
    /// Belongs to the package. It opens on its own CPUs, whatever the scope.
    Uncore,
}

/// An event on one PMU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    /// The PMU's name in sysfs.
    pub pmu: String,
    /// `perf_event_attr.type`.
    pub perf_type: u32,
    /// `config`, `config1`, `config2` and `config3`. A breakpoint has `bp_type` first.
    pub config: [u64; 4],
    /// The CPUs of its core type, or an uncore PMU's `cpumask`. `None` means every CPU.
    pub cpus: Option<Vec<u32>>,
}

impl ResolvedEvent {
    /// An event of a scale of 1, which is not sampled.
    pub(super) fn new(kind: Kind, unit: &str, source: Source) -> Self {
        Self { kind, unit: unit.into(), scale: 1.0, period: None, filter: None, source }
    }

    pub fn origin(&self) -> Origin {
        let Source::Perf { class, parts } = &self.source else { return Origin::Other };
        match class {
            _ if matches!(parts[0].perf_type, TYPE_TRACEPOINT | TYPE_BREAKPOINT) => {
                Origin::Tracepoint
            }
            Class::Clock => Origin::Clock,
            Class::Software | Class::InKernel => Origin::Software,
            Class::Core | Class::FreeRunning | Class::Uncore => Origin::Hardware,
        }
    }

    /// `None` unless `perf_event_open` counts it.
    pub fn perf_type(&self) -> Option<u32> {
        let Source::Perf { parts, .. } = &self.source else { return None };
        Some(parts[0].perf_type)
    }

    pub(super) fn with_parts(self, class: Class, parts: Vec<Part>) -> Self {
        Self { source: Source::Perf { class, parts }, ..self }
    }

    /// A counter of plain occurrences.
    pub(super) fn perf(class: Class, parts: Vec<Part>) -> Self {
        Self::new(Kind::Counter, "", Source::Perf { class, parts })
    }
}

impl Quantity {
    pub(super) fn event(self, root: &Root, only: Only) -> ResolvedEvent {
        let (kind, unit) = self.kind_and_unit();
        ResolvedEvent::new(kind, unit, Source::Polled(self.polled(root, only)))
    }
}

impl Part {
    /// In place of `tracepoint`, as the PMU of a tracepoint that is a uprobe.
    pub const UPROBE: &str = "uprobe";

    /// An event that opens on every CPU.
    pub(super) fn anywhere(pmu: &str, perf_type: u32, config: u64) -> Self {
        Self { pmu: pmu.into(), perf_type, config: [config, 0, 0, 0], cpus: None }
    }
}
