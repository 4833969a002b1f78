//! Two recordings, function by function, in absolute amounts.

mod gaps;
mod measures;
mod names;
mod noise;

pub use gaps::{DiffGap, Side};
pub use measures::Measure;

use super::rollup::{inclusive, outermost, owners};
use super::{Counts, Inlined, Label, Tree};
use crate::model::{Facts, Frame, Library, Profile, Table};
use measures::Source;
use noise::{Judge, Moments};
use perfmon::gap::Gap;
use std::borrow::Cow;
use std::cmp::Reverse;

/// Windows that were meant to be equally long differ by less than this. Their amounts are shown as
/// they are, though the test for noise still allows for the difference.
const SAME_LENGTH: f64 = 0.05;
/// Each function or stack has a [`Change`] for each measure. Past this many in all ...
const MAX_CHANGES: usize = 4 << 20;
/// ... measures are left out, down to this many.
const ALWAYS_COMPARED: usize = 32;

/// How to compare.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DiffOptions {
    /// Who gets the self cost of inlined code.
    pub inlined: Inlined,
    /// Whether to divide amounts by each run's length, where both are known. By default that is
    /// done if a run is a [window](Facts::window) and the lengths differ.
    pub per_second: Option<bool>,
    /// An event that is compared however many others there are.
    pub event: Option<String>,
}

/// One amount in both recordings.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// In the first, in the unit of its [`Measure`].
    pub before: f64,
    /// In the second.
    pub after: f64,
    /// Whether they differ by more than sampling noise, allowing for how many were compared, and
    /// for all that either recording has in no row.
    pub significant: bool,
}

impl Change {
    /// The second amount less the first.
    pub fn difference(&self) -> f64 {
        // Equal amounts that were summed in different ways differ in their last bits.
        let difference = self.after - self.before;
        if difference.abs() > self.before * 1e-9 {
            difference
        } else {
            0.0
        }
    }

    /// The second amount over the first, unless the first is zero.
    pub fn ratio(&self) -> Option<f64> {
        (self.before > 0.0).then(|| self.after / self.before)
    }
}

/// A function of either recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionChange<'a> {
    /// The name that it was matched by.
    pub name: Cow<'a, str>,
    /// Its library in the second recording or, if it is not there, in the first.
    pub library: &'a Library,
    /// For each [`Measure`], what fell in it.
    pub own: Vec<Change>,
    /// For each [`Measure`], what fell in it or in anything that it called.
    pub total: Vec<Change>,
}

/// Two recordings have no event in common.
#[derive(Debug, thiserror::Error)]
#[error("the recordings measured different things, {0} and {1}\nRecord both with the same -e.")]
pub struct NothingInCommon(String, String);

/// How a second recording differs from a first.
pub struct Diff<'a> {
    profiles: [&'a Profile; 2],
    own_gaps: [Vec<Gap>; 2],
    per_second: bool,
    measures: Vec<Measure>,
    /// The measures past the limit.
    left_out: Vec<Measure>,
    /// One for each of `measures`.
    judges: Vec<Judge>,
    functions: Vec<FunctionChange<'a>>,
    /// For each recording, where each of its functions is in `functions`.
    matched: [Vec<usize>; 2],
    by_stack: [Counts<Moments>; 2],
}

impl<'a> Diff<'a> {
    /// Matches the functions of `before` and `after` by name, whatever file they were in.
    pub fn new(
        before: &'a Profile,
        after: &'a Profile,
        inlined: Inlined,
    ) -> Result<Self, NothingInCommon> {
        Self::with_options(before, after, &DiffOptions { inlined, ..DiffOptions::default() })
    }

    /// As [`new`](Self::new), with more choices.
    pub fn with_options(
        before: &'a Profile,
        after: &'a Profile,
        options: &DiffOptions,
    ) -> Result<Self, NothingInCommon> {
        let profiles = [before, after];
        let facts = profiles.map(|profile| &profile.facts);
        let own_gaps = facts.map(Facts::gaps);
        let (measures, left_out) = within_limit(measures::in_common(facts)?, profiles, options);

        let seconds = facts.map(|facts| length(facts) as f64 / 1e9);
        let is_timed = seconds.iter().all(|&seconds| seconds > 0.0);
        let by_rate = is_timed && options.per_second.unwrap_or(facts.iter().any(|it| it.window));
        let per_second = by_rate && (options.per_second.is_some() || lengths_differ(facts));
        let factors = seconds.map(|seconds| if per_second { 1.0 / seconds } else { 1.0 });
        let sources = [0, 1].map(|side| Vec::from_iter(measures.iter().map(|it| it.sources[side])));
        let by_stack =
            [0, 1].map(|it| measures::sum_by_stack(profiles[it], &sources[it], factors[it]));
        let stackless = [0, 1].map(|side| measures::stackless(profiles[side], &sources[side]));
        let wholes = by_stack.each_ref().map(Counts::sum);
        let judge = |(index, measure): (usize, &Measure)| {
            let mut leeway = measure.leeway(facts, &own_gaps);
            // Time that lacks a stack in one recording alone may belong to any function.
            let [first, second] = [0, 1].map(|side| stackless[side][index] * factors[side]);
            leeway[0].missing += (first - second).max(0.0) / factors[0];
            leeway[1].missing += (second - first).max(0.0) / factors[1];
            Judge {
                wholes: wholes.each_ref().map(|whole| whole.row(0)[index]),
                leeway: [0, 1].map(|side| leeway[side].times(factors[side])),
                lengths: if by_rate && !per_second { seconds } else { [1.0; 2] },
            }
        };
        let judges: Vec<_> = measures.iter().enumerate().map(judge).collect();

        let mut names = Table::default();
        let matched = names::common_names(profiles)
            .map(|side| side.into_iter().map(|it| names.intern(it).index()).collect::<Vec<_>>());
        let mut libraries = vec![None; names.len()];
        for (profile, matched) in profiles.iter().zip(&matched) {
            for ((_, function), &index) in profile.functions.iter().zip(matched) {
                libraries[index] = Some(&profile.libraries[function.library]);
            }
        }

        let [first, second] = [0, 1].map(|side| {
            let (profile, by_stack, rows) = (profiles[side], &by_stack[side], names.len());
            let stacks = &profile.stacks;
            let function_of = |it| matched[side][profile.frames[stacks[it].frame].function.index()];
            let own = by_stack.gather(rows, owners(profile, stacks, function_of, options.inlined));
            (own, inclusive(stacks, by_stack).gather(rows, outermost(stacks, rows, function_of)))
        });
        let own = by_row(names.len(), &[first.0, second.0], &judges);
        let total = by_row(names.len(), &[first.1, second.1], &judges);
        let functions = (names.iter().zip(libraries.into_iter().flatten()))
            .zip(own.into_iter().zip(total))
            .map(|(((_, name), library), (own, total))| FunctionChange {
                name: name.clone(),
                library,
                own,
                total,
            })
            .collect();
        Ok(Self {
            profiles,
            own_gaps,
            per_second,
            measures,
            left_out,
            judges,
            functions,
            matched,
            by_stack,
        })
    }

    /// The first recording and the second.
    pub fn profiles(&self) -> [&'a Profile; 2] {
        self.profiles
    }

    /// What is compared. There is at least one; time comes first if both recordings tell it.
    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    /// The place in [`measures`](Self::measures) of the one to show unless the user says:
    /// `wall-time` if both recordings have waits, and otherwise the first.
    pub fn main_measure(&self) -> usize {
        let wall_time = self.profiles[0].facts.wall_events().map(|it| Source::Event(it.wall_time));
        self.measures.iter().position(|it| Some(it.sources[0]) == wall_time).unwrap_or(0)
    }

    /// Whether every amount is for one second of its run, and not for the whole run.
    pub fn is_per_second(&self) -> bool {
        self.per_second
    }

    /// Each name that selects a measure, with its place in [`measures`](Self::measures). A clock
    /// that is the timebase is compared as `time`, and has both names.
    pub fn measure_names(&self) -> Vec<(&str, usize)> {
        let mut names: Vec<_> = self.measures.iter().map(|it| it.name.as_str()).zip(0..).collect();
        for (side, profile) in self.profiles.iter().enumerate() {
            if let Source::Event(event) = self.measures[0].sources[side] {
                let name = profile.facts.events[event].name.as_str();
                names.extend(names.iter().all(|it| it.0 != name).then_some((name, 0)));
            }
        }
        names
    }

    /// Every function, in no particular order.
    pub fn functions(&self) -> &[FunctionChange<'a>] {
        &self.functions
    }

    /// Every function, by the change that `of` picks from it: significant changes first, and then
    /// the largest.
    pub fn ranked(&self, of: impl Fn(&FunctionChange) -> Change) -> Vec<&FunctionChange<'a>> {
        let mut functions = Vec::from_iter(&self.functions);
        functions.sort_by_cached_key(|function| {
            let change = of(function);
            // The bits of floats that are not negative are in the same order as their values.
            let sizes = [change.difference(), change.after].map(|it| it.abs().to_bits());
            Reverse((change.significant, sizes))
        });
        functions
    }

    /// For each [`Measure`], all that was sampled.
    pub fn whole(&self) -> Vec<Change> {
        self.judges.iter().flat_map(|judge| changes(judge, &[judge.wholes])).collect()
    }

    /// Both recordings' stacks in one tree.
    pub(crate) fn calls(&self) -> Calls<'_> {
        let mut tree = Tree::new();
        // One build may inline what the other calls, so that must not set nodes apart.
        let nodes = [0, 1].map(|side| {
            let function_of = |frame: &Frame| self.matched[side][frame.function.index()];
            tree.add_stacks(self.profiles[side], |frame| Label::function(function_of(frame)))
        });
        let totals = [0, 1].map(|side| {
            let own =
                self.by_stack[side].gather(tree.len(), nodes[side].iter().copied().enumerate());
            own.inclusive(|node| tree.parent(node))
        });
        Calls { tree, totals, judges: &self.judges }
    }
}

/// A call tree of two recordings, labelled with places in [`Diff::functions`].
pub(crate) struct Calls<'a> {
    pub tree: Tree,
    totals: [Counts<Moments>; 2],
    judges: &'a [Judge],
}

impl Calls<'_> {
    /// The change in each node's total.
    pub fn changes(&self, measure: usize) -> Vec<Change> {
        changes(&self.judges[measure], &pairs(self.tree.len(), &self.totals, measure))
    }
}

/// The nanoseconds of a run that are compared.
fn length(facts: &Facts) -> u64 {
    let time = facts.selected_time();
    time.end.saturating_sub(time.start) - facts.paused_within(time)
}

fn lengths_differ(facts: [&Facts; 2]) -> bool {
    let [before, after] = facts.map(|facts| length(facts) as f64);
    before.min(after) > 0.0 && (before - after).abs() > SAME_LENGTH * before.min(after)
}

/// The measures that are compared, and those that are left out.
fn within_limit(
    measures: Vec<Measure>,
    profiles: [&Profile; 2],
    options: &DiffOptions,
) -> (Vec<Measure>, Vec<Measure>) {
    let rows: usize = profiles.iter().map(|it| it.functions.len().max(it.stacks.len())).sum();
    let limit = (MAX_CHANGES / rows.max(1)).max(ALWAYS_COMPARED);
    let is_wanted = |it: &Measure| options.event.as_ref() == Some(&it.name);
    let mut place = 0..;
    measures.into_iter().partition(|it| place.next() < Some(limit) || is_wanted(it))
}

/// For each of `rows` rows, a change for each measure.
fn by_row(rows: usize, sums: &[Counts<Moments>; 2], judges: &[Judge]) -> Vec<Vec<Change>> {
    let mut by_row: Vec<_> = (0..rows).map(|_| Vec::with_capacity(judges.len())).collect();
    for (measure, judge) in judges.iter().enumerate() {
        let changes = changes(judge, &pairs(rows, sums, measure));
        by_row.iter_mut().zip(changes).for_each(|(row, change)| row.push(change));
    }
    by_row
}

fn pairs(rows: usize, sums: &[Counts<Moments>; 2], measure: usize) -> Vec<[Moments; 2]> {
    (0..rows).map(|row| sums.each_ref().map(|sums| sums.row(row)[measure])).collect()
}

fn changes(judge: &Judge, pairs: &[[Moments; 2]]) -> Vec<Change> {
    let change = |([before, after], significant): (&[Moments; 2], bool)| Change {
        before: before.sum,
        after: after.sum,
        significant,
    };
    pairs.iter().zip(judge.significant(pairs)).map(change).collect()
}
