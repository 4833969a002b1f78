//! Adds a recording up: by function, thread, CPU, library or line, as a tree, or against another.
//!
//! Samples are first summed by stack, and everything else works from those sums. So the cost is
//! that of the samples plus the distinct stack nodes, and nothing recurses on a stack's depth.

mod branches;
mod calls;
mod cost;
mod counts;
mod diff;
mod filter;
mod groups;
mod keys;
mod metrics;
mod own_frames;
mod preorder;
mod rollup;
#[cfg(test)]
mod tests;
mod tree;
mod waits;

pub use branches::HotBranch;
pub use calls::Call;
pub use cost::{Cost, Weight};
pub use diff::{
    Change, Diff, DiffGap, DiffOptions, FunctionChange, Measure, NothingInCommon, Side,
};
pub use filter::Filter;
pub use groups::Group;
pub use keys::Grouping;
pub use waits::{name_waits_by_caller, Place, ThreadTimes, Waits};

pub(crate) use counts::Counts;
pub(crate) use own_frames::own_frames;
pub(crate) use tree::{Label, Tree, CUT_SHORT};

use crate::model::{retain_samples, Attribution, Event, Profile, Sample};
use filter::Matcher;
use perfmon::gap::{self, Gap};
use std::borrow::Cow;
use std::sync::Arc;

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
    matcher: Matcher,
    samples: Cow<'a, [Sample]>,
    /// For each of `samples`, a weight for each event.
    weights: Cow<'a, [u64]>,
    by_stack: Counts,
    whole: Cost,
}

impl<'a> Selection<'a> {
    /// Adds up those of `profile`'s samples that pass `filter`.
    pub fn new(profile: &'a Profile, filter: Filter) -> Self {
        let (matcher, events) = (Matcher::new(&filter, profile), profile.facts.events.len());
        let (samples, weights) = profile.sample_columns();
        let (mut samples, mut weights) = (Cow::from(samples), Cow::from(weights));
        if filter != Filter::default() {
            retain_samples(samples.to_mut(), weights.to_mut(), |sample, weights| {
                matcher.select(sample, weights)
            });
        }
        let mut by_stack = Counts::new(profile.stacks.len(), events + 1);
        for (sample, weights) in samples.iter().zip(weights.chunks_exact(events.max(1))) {
            let count = amount(sample, weights, Weight::Samples);
            by_stack.add_split(sample.stack.index(), count, weights);
        }
        let whole = Cost::row(&Arc::new(by_stack.sum()), 0);
        Self { profile, matcher, samples, weights, by_stack, whole }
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
        // A source that counts nothing but samples has them as its event too.
        let charged = events.filter(|&(index, event)| {
            event.attribution != Attribution::TotalOnly && (index, &*event.name) != (0, "samples")
        });
        charged.map(|(index, event)| (Weight::Event(index), event))
    }

    /// How much of `weight` `cost` has, in the event's own unit.
    pub fn amount(&self, cost: &Cost, weight: Weight) -> f64 {
        match weight {
            Weight::Samples => cost.of(weight) as f64,
            Weight::Event(event) => cost.of(weight) as f64 * self.profile.facts.events[event].scale,
        }
    }

    /// The share of all the selected `weight` that `cost` has, unless there is none.
    pub fn share(&self, cost: &Cost, weight: Weight) -> Option<f64> {
        let whole = Some(self.whole.of(weight)).filter(|&whole| whole > 0)?;
        Some(cost.of(weight) as f64 / whole as f64)
    }

    /// What shares are taken of unless the user says: `wall-time` if the recording has waits.
    /// Otherwise it is the timebase's count, because at a fixed frequency one sample may stand for
    /// more cycles than another.
    pub fn main_weight(&self) -> Weight {
        let facts = &self.profile.facts;
        let event = Weight::Event(facts.wall_events().map_or(0, |events| events.wall_time));
        let is_counted = !facts.events.is_empty() && self.whole.of(event) > 0;
        if is_counted {
            event
        } else {
            Weight::Samples
        }
    }

    /// For a format with one number for each stack: samples if they all stand for the same
    /// amount, and otherwise [`main_weight`](Self::main_weight). Either gives the report's shares.
    pub fn plainest_weight(&self) -> Weight {
        /// Samples this near their mean change no share by more than its last digit.
        const EVEN: f64 = 0.001;

        let main = self.main_weight();
        let mean = self.whole.of(main) as f64 / self.whole.of(Weight::Samples) as f64;
        let is_even = |(sample, weights)| {
            let [samples, amount] = [Weight::Samples, main].map(|it| amount(sample, weights, it));
            (amount as f64 - samples as f64 * mean).abs() <= amount as f64 * EVEN
        };
        if self.profile.facts.wall_events().is_none() && self.samples().all(is_even) {
            Weight::Samples
        } else {
            main
        }
    }

    fn samples(&self) -> impl Iterator<Item = (&Sample, &[u64])> {
        self.samples.iter().zip(self.weights.chunks_exact(self.profile.facts.events.len().max(1)))
    }

    /// Whether each thread has all its samples in the selected time, or none.
    fn is_of_whole_threads(&self) -> bool {
        let applied = self.profile.facts.selected.as_ref();
        self.matcher.keeps_threads_whole() && applied.is_none_or(|it| it.whole_threads)
    }

    pub(crate) fn by_stack(&self) -> &Counts {
        &self.by_stack
    }
}

/// What one sample adds to a row of [`Counts`].
pub(crate) fn columns<'a>(sample: &Sample, weights: &'a [u64]) -> impl Iterator<Item = u64> + 'a {
    std::iter::once(amount(sample, weights, Weight::Samples)).chain(weights.iter().copied())
}

/// How much of `weight` one sample has.
pub(crate) fn amount(sample: &Sample, weights: &[u64], weight: Weight) -> u64 {
    match weight {
        Weight::Samples if sample.event == 0 => sample.count,
        Weight::Samples => 0,
        Weight::Event(event) => weights.get(event).copied().unwrap_or(0),
    }
}

/// What the run missed, and the metrics that its counters cannot give, largest first.
pub fn gaps(profile: &Profile) -> Vec<Gap> {
    let mut gaps = profile.facts.gaps();
    gaps.extend(metrics::left_out(&profile.facts));
    gap::sort(&mut gaps);
    gaps
}

/// Those of the [`gaps`] that are worth saying, as sentences.
pub fn caveats(profile: &Profile) -> Vec<String> {
    gap::notes(&gaps(profile))
}
