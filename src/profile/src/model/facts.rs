//! What a run measured, and what it missed.

use super::Sample;
use perfmon::gap::{self, Gap};
use perfmon::linux::{self, metrics::Extent};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::ops::{Not, Range};

/// What a filter left.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Selected {
    /// The filter, in the user's words.
    pub filter: String,
    /// How many samples of the timebase passed.
    pub samples: u64,
    pub time: Option<Range<u64>>,
    /// Whether each thread kept all its samples in that time, or none.
    pub whole_threads: bool,
}

/// The facts of a run. Print [`summary`](Self::summary) and [`caveats`](Self::caveats).
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Facts {
    /// What was measured: a command line, `process 12`, `CPUs 0,1` or `all CPUs`.
    pub target: String,
    /// The system that it ran on; may be empty.
    pub machine: String,
    /// The name of that system; may be empty.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub host: String,
    /// What the user said of it, such as its release or region.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// When it began, in nanoseconds since 1970; 0 if unknown.
    pub started: u64,
    /// How long it lasted, in nanoseconds.
    pub duration: u64,
    /// The events. The first is the timebase.
    pub events: Vec<Event>,
    /// How often the timebase was sampled, if known.
    pub rate: Option<Rate>,
    /// How many samples of the timebase were kept.
    pub samples: u64,
    /// How many of those have a stack that was cut short.
    pub cut_short: u64,
    /// How many samples were taken but found no room.
    pub lost: u64,
    /// How many times the kernel paused sampling because it cost too much.
    pub throttled: u64,
    /// Whether samples are missing that nothing counted, so that `lost` and `throttled` are too low.
    #[serde(skip_serializing_if = "Not::not")]
    pub losses_uncounted: bool,
    /// The nanoseconds for which the target was on a CPU, if known.
    pub cpu_time: Option<u64>,
    /// The nanoseconds that the kept samples stand for, if the timebase tells.
    pub sampled_time: Option<u64>,
    /// Whether samples that fell in the kernel were dropped.
    pub kernel_hidden: bool,
    /// Whether `cpu_time` is that of whole CPUs, busy or not.
    pub idle_counted: bool,
    /// How many threads ended.
    pub threads_ended: u64,
    /// How many of those were never sampled.
    pub threads_unsampled: u64,
    /// Whether the recording goes on to the end of the run.
    pub complete: bool,
    /// Caveats that the other fields do not imply, as whole sentences. [`gaps`](Self::gaps) has
    /// them as values.
    pub notes: Vec<String>,
    /// Whether the run is a stretch of time that the user chose, and not a command from its start
    /// to its end. Counts then grow with its length.
    #[serde(skip_serializing_if = "Not::not")]
    pub window: bool,
    /// Whether whole CPUs were measured, and not tasks.
    #[serde(skip_serializing_if = "Not::not")]
    pub of_cpus: bool,
    /// Whether the samples' times and CPUs are unknown. So is a `duration` of 0.
    #[serde(skip_serializing_if = "Not::not")]
    pub untimed: bool,
    /// Whether the samples' CPUs are unknown, though their times may be known.
    #[serde(skip_serializing_if = "Not::not")]
    pub cpus_unknown: bool,
    /// When it began, in nanoseconds on the clock of the perf.data that it came from; otherwise 0.
    #[serde(skip_serializing_if = "is_zero")]
    pub clock_origin: u64,
    /// The id of the boot, for which alone the kernel's addresses hold; empty if unknown.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub boot_id: String,
    #[serde(skip)]
    pub(crate) observed: Observed,
    /// The gaps that the other fields do not imply.
    #[serde(skip)]
    pub(crate) stored: Vec<Gap>,
    /// The sum of each event's weights; empty until there is a sample.
    #[serde(skip)]
    pub(crate) charged: Vec<u64>,
    /// What a filter left of the samples. The other fields are still those of the whole run.
    #[serde(skip)]
    pub(crate) selected: Option<Selected>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// Time that was seen to pass where the timebase takes no samples, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Observed {
    /// In the mode that is not sampled, by the scheduler's own accounts.
    pub hidden_time: u64,
    /// Idle, beyond what the idle thread's samples stand for.
    pub idle_time: u64,
    /// The threads that began and ended within one period, with no sample.
    pub brief_threads: u64,
    /// The sum of their lifetimes.
    pub brief_time: u64,
}

/// Something that was counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// Its name, as typed.
    pub name: String,
    /// The unit after `scale` is applied: `ns` for clocks, empty for plain occurrences.
    pub unit: String,
    /// What one raw count is worth in `unit`.
    pub scale: f64,
    /// How its counts reach stacks.
    pub attribution: Attribution,
    /// Its raw count over the whole run, if known. What came after a thread's last sample is in
    /// here but in no weight.
    pub total: Option<u64>,
    /// The modes that its weights cover, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modes: Option<Modes>,
    /// Whether it measures the whole machine, whatever the target.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub system_wide: bool,
    /// Whether it is a level or a share, whose totals do not add up.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_level: bool,
    /// The core types that count it. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub core_types: Vec<String>,
    /// How near to their causes its samples land, from 0 to 3 as for `:ppp`. Only a core's events
    /// have this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<u8>,
    /// How many samples it took, if it is not the timebase and the source tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub samples: Option<u64>,
    /// The part of `total` that is an estimate, for the time in which it had no counter.
    #[serde(skip)]
    pub estimated: u64,
}

/// The CPU modes that a number covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Modes {
    /// User mode alone.
    User,
    /// The kernel alone.
    Kernel,
    /// Both.
    Both,
}

impl Event {
    /// An event with a scale of 1 and no total.
    pub fn new(name: impl Into<String>, unit: impl Into<String>, attribution: Attribution) -> Self {
        Self {
            name: name.into(),
            unit: unit.into(),
            scale: 1.0,
            attribution,
            total: None,
            modes: None,
            system_wide: false,
            is_level: false,
            core_types: Vec::new(),
            precision: None,
            samples: None,
            estimated: 0,
        }
    }
}

/// How an event's counts reach stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Attribution {
    /// It takes samples of its own, where it occurs.
    Sampled,
    /// Its increase since the timebase's previous sample is charged to the stack of the next.
    Follower,
    /// They do not: its weights are 0 and mean nothing, and it has only a total.
    TotalOnly,
}

/// How often the timebase was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rate {
    /// This many times a second of CPU time.
    Frequency(u64),
    /// Once in this many occurrences.
    Period(u64),
}

impl Facts {
    #[inline]
    pub(crate) fn count(&mut self, sample: &Sample, weights: &[u64], cut_short: bool) {
        if sample.event == 0 {
            self.samples = self.samples.saturating_add(sample.count);
            self.cut_short = self.cut_short.saturating_add(sample.count * u64::from(cut_short));
        }
        if self.charged.len() != weights.len() {
            self.charged.resize(weights.len(), 0);
        }
        for (sum, &weight) in self.charged.iter_mut().zip(weights) {
            *sum = sum.saturating_add(weight);
        }
    }

    /// The raw count of an event that samples carry, which is what its rows add up to.
    pub fn charged(&self, event: usize) -> u64 {
        self.charged.get(event).copied().unwrap_or(0)
    }

    /// The work that an event's weights saw, which says what they can be divided by.
    pub fn extent(&self, event: usize) -> Extent {
        let event = &self.events[event];
        let mut extent = Extent::default();
        extent.modes = match event.modes {
            Some(Modes::User) => linux::Modes::User,
            Some(Modes::Kernel) => linux::Modes::Kernel,
            Some(Modes::Both) => linux::Modes::Both,
            None => linux::Modes::Allowed,
        };
        extent.core_types.clone_from(&event.core_types);
        (extent.of_cpus, extent.system_wide) = (self.of_cpus, event.system_wide);
        extent.multiplexed = event.estimated > 0;
        // Followers are in the timebase's group.
        let is_timebase = std::ptr::eq(event, &self.events[0]);
        extent.group = u16::from(is_timebase || event.attribution == Attribution::Follower);
        extent
    }

    /// Adds something that was missed, and that the other fields do not imply.
    pub fn add_gap(&mut self, gap: Gap) {
        self.set_gaps([&self.stored[..], &[gap]].concat());
    }

    /// Replaces the stored gaps, and the notes that were made from them.
    pub(crate) fn set_gaps(&mut self, gaps: Vec<Gap>) {
        self.notes = [gap::notes(&gaps), self.plain_notes()].concat();
        self.stored = gaps;
    }

    /// The notes that came as words: from format 1, or from a program that pushed them.
    pub(crate) fn plain_notes(&self) -> Vec<String> {
        let made: HashSet<_> = gap::notes(&self.stored).into_iter().collect();
        self.notes.iter().filter(|&note| !made.contains(note)).cloned().collect()
    }

    /// Everything that a reader must know before trusting the numbers, largest first, as sentences.
    pub fn caveats(&self) -> Vec<String> {
        gap::notes(&self.gaps())
    }

    /// `count`, which is `lost` or `throttled`, unless it is known to be too low.
    pub fn if_counted(&self, count: u64) -> Option<u64> {
        (!self.losses_uncounted).then_some(count)
    }

    /// For how many nanoseconds of `part` of the run measuring was paused.
    pub fn paused_within(&self, part: Range<u64>) -> u64 {
        let share = |gap: &Gap| {
            let [from, to] = [gap.from, gap.to].map(|it| it.map(|it| it.as_nanos() as u64));
            let (from, to) = from.zip(to).unwrap_or((0, self.duration));
            let within = to.min(part.end).saturating_sub(from.max(part.start));
            let paused = u128::from(gap.amount?) * u128::from(within);
            Some(paused.checked_div(to.saturating_sub(from).into())? as u64)
        };
        let pauses = self.stored.iter().filter(|gap| gap.kind == gap::Kind::Paused);
        pauses
            .filter_map(share)
            .fold(0, u64::saturating_add)
            .min(part.end.saturating_sub(part.start))
    }

    /// Whether samples say on which CPU they were taken.
    pub fn knows_cpus(&self) -> bool {
        !self.untimed && !self.cpus_unknown
    }

    /// [`duration`](Self::duration), unless the source does not give it.
    pub fn known_duration(&self) -> Option<u64> {
        Some(self.duration).filter(|&duration| duration > 0 || !self.untimed)
    }

    /// [`cut_short`](Self::cut_short), unless the source does not mark such stacks.
    pub fn known_cut_short(&self) -> Option<u64> {
        Some(self.cut_short).filter(|&count| count > 0 || !(self.untimed && self.losses_uncounted))
    }

    /// Sampled time over CPU time, if both are known.
    pub fn coverage(&self) -> Option<f64> {
        Some(self.sampled_time? as f64 / self.cpu_time.filter(|&time| time > 0)? as f64)
    }
}
