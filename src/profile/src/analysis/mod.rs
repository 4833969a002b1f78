//! Adds a recording up: by function, thread, CPU, library or line, as a tree, or against another.
//!
//! Samples are first summed by stack, and everything else works from those sums. So the cost is
//! that of the samples plus the distinct stack nodes, and nothing recurses on a stack's depth.

mod calls;
mod counts;
mod diff;
mod groups;
mod rollup;
#[cfg(test)]
mod tests;
mod tree;

pub use calls::Call;
pub use diff::{Change, Diff, FunctionChange, Measure, NothingInCommon};
pub use groups::Grouping;

pub(crate) use counts::Counts;
pub(crate) use tree::{Label, Tree, CUT_SHORT};

use crate::model::{Attribution, Event, Id, Profile, Sample, Thread};
use perfmon::linux::metrics::{self, Derived};
use std::borrow::Cow;
use std::ops::Range;

/// Which samples to look at. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only those in these nanoseconds since the recording began.
    pub time: Option<Range<u64>>,
    /// Only those on these CPUs.
    pub cpus: Option<Vec<u32>>,
    /// Only those of these threads.
    pub threads: Option<Vec<Id<Thread>>>,
}

/// What is being added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Samples of the timebase.
    Samples,
    /// The raw counts of the event at this place in [`Facts::events`](crate::model::Facts::events).
    Event(usize),
}

impl Weight {
    /// Its place in a row of [`Counts`].
    pub(crate) fn column(self) -> usize {
        match self {
            Self::Samples => 0,
            Self::Event(event) => event + 1,
        }
    }
}

/// The samples and the raw event counts that fell to something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cost(Vec<u64>);

impl Cost {
    /// How much of `weight` there is.
    pub fn of(&self, weight: Weight) -> u64 {
        self.0[weight.column()]
    }

    fn is_zero(&self) -> bool {
        self.0.iter().all(|&count| count == 0)
    }
}

/// Who gets the self cost of code that was inlined. Totals are the same either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inlined {
    /// The function that it was inlined into, as in perf. Debug information then changes no share.
    #[default]
    InCaller,
    /// The inlined function.
    Apart,
}

/// One function, thread, CPU, library or line.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// What it is.
    pub name: Cow<'a, str>,
    /// What it belongs to, such as a function's library; may be empty.
    pub within: Cow<'a, str>,
    /// What fell in it.
    pub own: Cost,
    /// What fell in it or in anything that it called. Recursion counts once.
    pub total: Cost,
}

/// The samples of a recording that pass a [`Filter`].
pub struct Selection<'a> {
    profile: &'a Profile,
    filter: Filter,
    by_stack: Counts,
    whole: Cost,
}

impl<'a> Selection<'a> {
    /// Adds up those of `profile`'s samples that pass `filter`.
    pub fn new(profile: &'a Profile, mut filter: Filter) -> Self {
        filter.cpus.iter_mut().for_each(|cpus| cpus.sort_unstable());
        filter.threads.iter_mut().for_each(|threads| threads.sort_unstable());
        let width = profile.facts.events.len() + 1;
        let mut by_stack = Counts::new(profile.stacks.len(), width);
        for (sample, weights) in profile.samples().filter(|(sample, _)| filter.passes(sample)) {
            by_stack.add(sample.stack.index(), columns(sample, weights));
        }
        let mut whole = Counts::new(1, width);
        (0..profile.stacks.len()).for_each(|stack| whole.add_from(0, &by_stack, stack));
        Self { profile, filter, by_stack, whole: Cost(whole.row(0).to_vec()) }
    }

    /// Adds up all of `profile`'s samples.
    pub fn all(profile: &'a Profile) -> Self {
        Self::new(profile, Filter::default())
    }

    /// The recording.
    pub fn profile(&self) -> &'a Profile {
        self.profile
    }

    /// Everything that was selected.
    pub fn whole(&self) -> &Cost {
        &self.whole
    }

    /// The events whose counts reach stacks. The weights of the others mean nothing.
    pub fn counters(&self) -> impl Iterator<Item = (Weight, &'a Event)> {
        let events = self.profile.facts.events.iter().enumerate();
        let charged = events.filter(|(_, event)| event.attribution != Attribution::TotalOnly);
        charged.map(|(index, event)| (Weight::Event(index), event))
    }

    /// The figures, such as instructions per cycle, that the counters give.
    pub fn metrics(&self) -> Vec<Derived> {
        let events = self.profile.facts.events.iter();
        let charged = |event: &Event| event.attribution != Attribution::TotalOnly;
        metrics::derive(events.map(|event| (if charged(event) { &*event.name } else { "" }, 0)))
    }

    /// One of [`metrics`](Self::metrics) for `cost`, unless it would divide by zero.
    pub fn value(&self, metric: &Derived, cost: &Cost) -> Option<f64> {
        let events = &self.profile.facts.events;
        metric.value(|event| Some(cost.of(Weight::Event(event)) as f64 * events[event].scale))
    }

    /// What shares are taken of unless the user says: the timebase's count, because at a fixed
    /// frequency one sample may stand for more cycles than another.
    pub fn main_weight(&self) -> Weight {
        match self.whole.0.get(1) {
            Some(1..) => Weight::Event(0),
            _ => Weight::Samples,
        }
    }

    pub(crate) fn by_stack(&self) -> &Counts {
        &self.by_stack
    }
}

impl Filter {
    fn passes(&self, sample: &Sample) -> bool {
        self.time.as_ref().is_none_or(|time| time.contains(&sample.time))
            && self.cpus.as_ref().is_none_or(|cpus| cpus.binary_search(&sample.cpu).is_ok())
            && self.threads.as_ref().is_none_or(|ids| ids.binary_search(&sample.thread).is_ok())
    }
}

/// What one sample adds to a row of [`Counts`].
pub(crate) fn columns<'a>(sample: &Sample, weights: &'a [u64]) -> impl Iterator<Item = u64> + 'a {
    std::iter::once(u64::from(sample.event == 0)).chain(weights.iter().copied())
}

/// The run's caveats, and those that only adding up its samples shows.
pub fn caveats(profile: &Profile) -> Vec<String> {
    /// Every thread has a last part of a period, so a little is always left over.
    const LEFT_OVER: f64 = 0.05;

    let mut charged = Counts::new(1, profile.facts.events.len());
    profile.samples().for_each(|(_, weights)| charged.add(0, weights.iter().copied()));
    let mut caveats = profile.facts.caveats();
    for (event, &charged) in profile.facts.events.iter().zip(charged.row(0)).skip(1) {
        let Some(total) = event.total else { continue };
        let missing = total.saturating_sub(charged) as f64 / total as f64;
        if event.attribution != Attribution::TotalOnly && missing > LEFT_OVER {
            caveats.push(format!(
                "{:.0}% of the run's {} is charged to no function, because no sample followed it.",
                missing * 100.0,
                event.name
            ));
        }
    }
    caveats
}
