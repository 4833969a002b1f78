//! What a client asked for, in one form for both protocols.

use crate::events::{Class, Part, ResolvedEvent, Source};
use crate::system::OpenCgroup;
use perfmon_abi::extended::{GuestFilter, Modes, PlannedEvent, Rate, Scope, Split};
use perfmon_abi::protocol::{EventConfig, EventFlags};
use perfmon_abi::{EventId, Refusal};
use std::sync::Arc;

/// The events of a session, and what they measure.
#[derive(Clone, Default)]
pub struct Job {
    pub events: Vec<RequestedEvent>,
    /// Once the counters are being opened, a scope of cgroups is its CPUs here, and `cgroups`.
    pub scope: Scope,
    /// If there are any, only what runs in these is measured. None is below another.
    pub cgroups: Vec<Arc<OpenCgroup>>,
    pub split: Split,
    pub stack_bytes: u32,
    pub stacks_may_grow: bool,
    pub starts_paused: bool,
    pub no_inherit: bool,
    /// 0 leaves the size of the rings for samples to us.
    pub ring_bytes: u32,
    /// Whether the client speaks only upstream's protocol, and so gets version-0 buffers.
    pub upstream: bool,
}

/// One event of a [`Job`].
#[derive(Clone)]
pub struct RequestedEvent {
    pub id: EventId,
    pub event: ResolvedEvent,
    pub modes: Modes,
    pub rate: Rate,
    pub group: u16,
    pub timebase: bool,
    /// For upstream's protocol: whether a sample's record has the program counter.
    pub pc: bool,
    pub last_branch: bool,
    pub precision: Option<u8>,
    pub guests: GuestFilter,
    pub fallbacks: Fallbacks,
}

/// What staging has given up of an event so far, so that the kernel would open it.
#[derive(Clone, Default)]
pub struct Fallbacks {
    /// Why only user mode is counted, once including the kernel has been refused.
    pub kernel_denied: Option<Refusal>,
    /// The precision to try next.
    pub precision: u8,
    /// Whether guests are left out, though the client did not ask for that.
    pub guests_excluded: bool,
    /// The core PMUs that refused the event, of several.
    pub pmus_left_out: Vec<String>,
}

impl Job {
    pub fn is_sampled(&self) -> bool {
        self.events.iter().any(RequestedEvent::is_sampled)
    }

    /// Whether it measures CPUs, whatever runs on them.
    pub fn on_cpus(&self) -> bool {
        self.scope.is_cpus()
    }

    /// Whether each CPU's readings go to that CPU's buffer.
    pub fn by_cpu(&self) -> bool {
        self.on_cpus() || self.split == Split::Cpu || self.is_sampled()
    }

    /// Whether each thread that starts later reports its counts when it ends.
    pub fn has_exit_counts(&self) -> bool {
        self.split == Split::Thread && self.inherits()
    }

    /// Whether a thread needs a counter on each CPU. An inherited counter has a ring only then.
    pub fn opens_per_cpu(&self) -> bool {
        self.by_cpu() || self.has_exit_counts()
    }

    /// Whether threads and children that start later are followed.
    pub fn inherits(&self) -> bool {
        !self.no_inherit && matches!(self.scope, Scope::Command(_) | Scope::Processes(_))
    }
}

impl RequestedEvent {
    pub fn planned(planned: &PlannedEvent, event: ResolvedEvent) -> Self {
        let &PlannedEvent { id, modes, rate, group, timebase, precision, guests, .. } = planned;
        let (pc, last_branch, fallbacks) = (false, planned.branches, Fallbacks::default());
        Self {
            id,
            event,
            modes,
            rate,
            group,
            timebase,
            pc,
            last_branch,
            precision,
            guests,
            fallbacks,
        }
    }

    pub fn configured(slot: &EventConfig, event: ResolvedEvent) -> Self {
        let has = |flag| slot.flags.contains(flag);
        Self {
            id: slot.event,
            modes: match (has(EventFlags::OS), has(EventFlags::USER)) {
                // Zircon ignores the modes of the package's counters too.
                _ if slot.event.group() == Some(perfmon_abi::Group::Misc) => Modes::Both,
                (true, false) => Modes::Kernel,
                (false, true) => Modes::User,
                _ => Modes::Both,
            },
            event,
            rate: if slot.rate == 0 { Rate::Count } else { Rate::Period(slot.rate.into()) },
            group: 0,
            timebase: has(EventFlags::TIMEBASE),
            pc: has(EventFlags::PC),
            last_branch: has(EventFlags::LAST_BRANCH),
            precision: Some(0),
            guests: GuestFilter::Any,
            fallbacks: Fallbacks::default(),
        }
    }

    pub fn is_sampled(&self) -> bool {
        self.rate != Rate::Count
    }

    /// `None` unless `perf_event_open` counts it.
    pub fn class(&self) -> Option<Class> {
        match self.event.source {
            Source::Perf { class, .. } => Some(class),
            _ => None,
        }
    }

    /// The event on each PMU that has not refused it, with that part's number.
    pub fn parts(&self) -> impl Iterator<Item = (u16, &Part)> {
        let parts = match &self.event.source {
            Source::Perf { parts, .. } => &parts[..],
            _ => &[],
        };
        (0..).zip(parts).filter(|(_, part)| !self.fallbacks.pmus_left_out.contains(&part.pmu))
    }

    /// Its part, if it is a uprobe.
    pub fn uprobe(&self) -> Option<&Part> {
        self.parts().map(|(_, part)| part).find(|part| part.pmu == Part::UPROBE)
    }

    /// Whether each sample is weighed by reading the counter.
    ///
    /// To keep a frequency the kernel keeps changing the period, and the one that it reports with
    /// a sample is not what was counted. A clock's period is fixed.
    pub fn is_weighed_by_count(&self) -> bool {
        matches!(self.rate, Rate::Frequency(_)) && self.class() != Some(Class::Clock)
    }

    /// Whether it is a core event that is sampled, so that its samples have a precision.
    pub fn has_precision(&self) -> bool {
        self.is_sampled() && self.class() == Some(Class::Core)
    }

    /// Whether it follows the scope, and so can share a group with other such events.
    pub fn is_groupable(&self) -> bool {
        self.class().is_some_and(|class| class != Class::Uncore)
    }

    /// Whether it is a clock that is only counted, which gives the same in any mode.
    pub fn ignores_modes(&self) -> bool {
        self.class() == Some(Class::Clock) && !self.is_sampled()
    }

    pub fn is_one_mode(&self) -> bool {
        matches!(self.modes, Modes::User | Modes::Kernel)
    }
}
