//! One event's result, and all that qualifies it.

use super::{Event, EventSpec};
use crate::gap;
use perfmon_abi::extended::{CaveatKind, EventInfo, Kind};
use perfmon_abi::{EventId, Refusal, Status};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// A number in its event's unit.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Value {
    /// Occurrences, nanoseconds or bytes.
    Whole(u64),
    /// A share, or a quantity whose event has a scale.
    Real(f64),
}

impl From<Value> for f64 {
    fn from(value: Value) -> Self {
        match value {
            Value::Whole(value) => value as f64,
            Value::Real(value) => value,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(value) => value.fmt(f),
            Self::Real(value) => value.fmt(f),
        }
    }
}

/// Something that a count missed while it ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gap {
    /// A CPU was offline.
    Offline {
        /// The CPU.
        cpu: u32,
        /// For how long.
        time: Duration,
    },
    /// Linux stopped measuring threads that started a setuid or unreadable program.
    Detached {
        /// The id of the first.
        thread: u32,
        /// How many there were.
        threads: u64,
    },
    /// Readings or thread records found no room, or could not be taken.
    Lost,
    /// On some CPU or core type the event never had a counter, so there is nothing to scale.
    NeverRanSomewhere,
    /// The command used much more CPU time than it was measured for.
    Unseen {
        /// The time measured.
        measured: Duration,
        /// The time used.
        used: Duration,
    },
    /// The kernel paused a sampled counter, because its samples cost too much.
    Throttled {
        /// How many times.
        times: u64,
    },
    /// A CPU was added to the machine during the run, and is not measured.
    CpuAdded {
        /// The CPU.
        cpu: u32,
    },
    /// A cgroup was made during the run, and ran before it had counters of its own.
    CgroupFoundLate {
        /// The CPU time that it had used by then, if that is known.
        missed: Option<Duration>,
        /// The CPU time for which it was counted.
        measured: Duration,
    },
}

impl From<Gap> for gap::Gap {
    fn from(gap: Gap) -> Self {
        use gap::Kind;
        match gap {
            Gap::Offline { cpu, time } => Self::new(Kind::CpuOffline).subject(cpu).time(time),
            Gap::Detached { thread, threads } => {
                Self::new(Kind::Detached).subject(thread).count(threads)
            }
            Gap::Throttled { times } => Self::new(Kind::Throttled).count(times),
            Gap::CpuAdded { cpu } => Self::new(Kind::CpuAdded).subject(cpu),
            Gap::CgroupFoundLate { missed: None, .. } => Self::new(Kind::CgroupFoundLate),
            Gap::CgroupFoundLate { missed: Some(missed), measured } => {
                Self::new(Kind::CgroupFoundLate)
                    .time(missed)
                    .of((missed + measured).as_nanos() as u64)
            }
            Gap::Lost => Self::new(Kind::LostReadings),
            Gap::NeverRanSomewhere => Self::new(Kind::NeverScheduled),
            Gap::Unseen { measured, used } => Self::new(Kind::UncountedTime)
                .time(used.saturating_sub(measured))
                .of(used.as_nanos() as u64),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&gap::Gap::from(*self).clause())
    }
}

/// What the readings amount to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Found {
    Value(Value),
    NoReading,
    NeverRan,
    /// The command has not reached its `exec`, or has not visited the event's core type.
    NeverEnabled,
    Paused,
}

/// An event's value, or the reason that it has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Count {
    pub(super) event: Arc<Event>,
    pub(super) found: Found,
    pub(super) enabled: u64,
    pub(super) running: u64,
    pub(super) gaps: Vec<Gap>,
}

impl Count {
    /// A time that no counter measured, such as a run's length, or why it is not known.
    #[doc(hidden)]
    pub fn of_time(spec: EventSpec, time: Result<Duration, Refusal>) -> Self {
        let mut info = EventInfo::new(EventId::NONE);
        info.unit = "ns".into();
        let value = time.as_ref().map(|time| Value::Whole(time.as_nanos() as u64));
        let found = value.map_or(Found::NoReading, Found::Value);
        let (info, caveats, parts_left_out) = (time.map(|_| info), Vec::new(), Vec::new());
        let event = Arc::new(Event { spec, info, caveats, precision: None, parts_left_out });
        Self { event, found, enabled: 0, running: 0, gaps: Vec::new() }
    }

    /// The event.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The value. If [`running`](Self::running) is below 1, it is an estimate for the whole time.
    /// A gauge on several CPUs gives their mean, and a share is a percentage.
    #[inline]
    pub fn value(&self) -> Result<Value, Refusal> {
        let refusal = match self.found {
            Found::Value(value) => return Ok(value),
            Found::NoReading => match &self.event.info {
                Err(refusal) => return Err(refusal.clone()),
                Ok(_) if self.gaps.iter().any(|gap| matches!(gap, Gap::Offline { .. })) => {
                    Refusal::new(Status::NOT_FOUND, "its CPU was offline")
                }
                Ok(_) => Refusal::new(Status::INTERNAL, "no reading was taken"),
            },
            Found::NeverRan => Refusal::new(Status::NO_RESOURCES, "it never had a counter").fix(
                "count fewer events at once, measure for longer, or use smaller groups \
                     (kernel.nmi_watchdog=1 takes a counter too)",
            ),
            Found::Paused => Refusal::new(Status::BAD_STATE, "measuring was paused all the time"),
            Found::NeverEnabled if self.is_on_one_core_type() => {
                Refusal::new(Status::NOT_FOUND, "the command never ran on a core of this type")
            }
            Found::NeverEnabled => Refusal::new(Status::BAD_STATE, "the command has not started"),
        };
        Err(refusal.event(self.event.id().unwrap_or_default()))
    }

    fn is_on_one_core_type(&self) -> bool {
        let Event { info, parts_left_out, .. } = &*self.event;
        info.as_ref().is_ok_and(|info| info.parts.len() == parts_left_out.len() + 1)
    }

    /// The value's unit; empty for plain occurrences.
    pub fn unit(&self) -> &str {
        self.event.info.as_ref().map_or("", |info| &info.unit)
    }

    /// The share of the time that the event had a counter, from 0 to 1. Gauges have none, nor do
    /// events that were not read.
    pub fn running(&self) -> Option<f64> {
        let is_gauge = self.event.info.as_ref().ok()?.kind == Kind::Gauge;
        match self.found {
            Found::NoReading | Found::NeverEnabled | Found::Paused => None,
            _ if is_gauge => None,
            _ if self.running >= self.enabled => Some(1.0),
            _ => Some(self.running as f64 / self.enabled as f64),
        }
    }

    /// For how long there was something to count, summed over threads or CPUs.
    pub fn enabled(&self) -> Duration {
        Duration::from_nanos(self.enabled)
    }

    /// What was missed during the run. [`Event::caveats`] has what was known before it.
    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// All that the value misses, known before the run or during it.
    pub fn missed(&self) -> impl Iterator<Item = gap::Gap> + '_ {
        let before = self.event.caveats.iter().map(|caveat| {
            let kind = match caveat.kind {
                CaveatKind::KernelLeftOut => gap::Kind::KernelLeftOut,
                _ => gap::Kind::Caveat,
            };
            gap::Gap::new(kind).cause(&caveat.why)
        });
        let all = before.chain(self.gaps.iter().map(|&gap| gap.into()));
        all.map(|gap| gap.event(&self.event.spec.label))
    }

    /// The same as [`missed`](Self::missed), in words.
    pub fn caveats(&self) -> impl Iterator<Item = String> + '_ {
        self.missed().map(|gap| gap.clause())
    }
}
