//! Two recordings, function by function, in absolute amounts.

mod names;
mod noise;

use super::rollup::rollup;
use super::{caveats, Counts, Inlined, Label, Tree};
use crate::model::{Attribution, Facts, Library, Profile, Table};
use noise::{beyond_noise, Moments};
use std::borrow::Cow;

/// A difference in coverage above this is large enough to mislead.
const UNEVEN_COVERAGE: f64 = 0.05;

/// Something that both recordings measured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measure {
    /// `time`, or an event's name.
    pub name: String,
    /// `ns` for time, and empty for plain occurrences.
    pub unit: String,
    sources: [Source; 2],
}

/// Where one recording's amounts of a [`Measure`] come from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Event { index: usize, scale: f64 },
    Samples { worth: f64 },
}

/// One amount in both recordings.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// In the first, in the unit of its [`Measure`].
    pub before: f64,
    /// In the second.
    pub after: f64,
    /// Whether they differ by more than sampling noise, allowing for how many were compared.
    pub significant: bool,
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
    measures: Vec<Measure>,
    functions: Vec<FunctionChange<'a>>,
    /// For each recording, where each of its functions is in `functions`.
    matched: [Vec<usize>; 2],
    by_stack: [Counts<Moments>; 2],
    wholes: [Counts<Moments>; 2],
}

impl<'a> Diff<'a> {
    /// Matches the functions of `before` and `after` by name, whatever file they were in.
    pub fn new(
        before: &'a Profile,
        after: &'a Profile,
        inlined: Inlined,
    ) -> Result<Self, NothingInCommon> {
        let profiles = [before, after];
        let measures = measures(&before.facts, &after.facts)?;
        let by_stack = [0, 1].map(|side| sum_by_stack(profiles[side], &measures, side));
        let wholes = [0, 1].map(|side| {
            let mut whole = Counts::new(1, measures.len());
            (0..profiles[side].stacks.len()).for_each(|it| whole.add_from(0, &by_stack[side], it));
            whole
        });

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
            let function_of = |frame| matched[side][profiles[side].frames[frame].function.index()];
            rollup(profiles[side], &by_stack[side], names.len(), function_of, inlined)
        });
        let own = changes(names.len(), &[first.own, second.own], &wholes);
        let total = changes(names.len(), &[first.total, second.total], &wholes);
        let functions = (names.iter().zip(libraries.into_iter().flatten()))
            .zip(own.into_iter().zip(total))
            .map(|(((_, name), library), (own, total))| FunctionChange {
                name: name.clone(),
                library,
                own,
                total,
            })
            .collect();
        Ok(Self { profiles, measures, functions, matched, by_stack, wholes })
    }

    /// The first recording and the second.
    pub fn profiles(&self) -> [&'a Profile; 2] {
        self.profiles
    }

    /// What is compared. There is at least one; time comes first if both recordings tell it.
    pub fn measures(&self) -> &[Measure] {
        &self.measures
    }

    /// Every function, in no particular order.
    pub fn functions(&self) -> &[FunctionChange<'a>] {
        &self.functions
    }

    /// For each [`Measure`], all that was sampled.
    pub fn whole(&self) -> Vec<Change> {
        changes(1, &self.wholes, &self.wholes).remove(0)
    }

    /// What a reader must know about either recording, or about comparing them.
    pub fn caveats(&self) -> Vec<String> {
        let [before, after] = self.profiles.map(caveats);
        let only = |which: &'static str, these: &[String], those: &[String]| -> Vec<String> {
            let own = these.iter().filter(|caveat| !those.contains(caveat));
            own.map(|caveat| format!("{which}: {caveat}")).collect()
        };
        let mut all = [only("Before", &before, &after), only("After", &after, &before)].concat();

        let [first, second] = self.profiles.map(|profile| &profile.facts);
        if first.kernel_hidden != second.kernel_hidden {
            all.push("Only one recording sees the kernel, so totals are not comparable.".into());
        }
        if let (Some(before), Some(after)) = (first.coverage(), second.coverage()) {
            if (before - after).abs() > UNEVEN_COVERAGE {
                all.push(format!(
                    "Samples cover {:.0}% of the CPU time before and {:.0}% after. That alone can \
                     look like a change.",
                    before * 100.0,
                    after * 100.0
                ));
            }
        }
        if first.machine != second.machine {
            all.push(format!("The machines differ: {} and {}.", first.machine, second.machine));
        }
        for (side, facts) in [first, second].into_iter().enumerate() {
            for (index, event) in facts.events.iter().enumerate() {
                let reads = |measure: &Measure| match measure.sources[side] {
                    Source::Event { index: read, .. } => read == index,
                    Source::Samples { .. } => index == 0,
                };
                if event.attribution != Attribution::TotalOnly && !self.measures.iter().any(reads) {
                    all.push(format!("Only one recording has {}, so it is left out.", event.name));
                }
            }
        }
        all.extend(before.into_iter().filter(|caveat| after.contains(caveat)));
        all
    }

    /// Both recordings' stacks in one tree, labelled with places in [`functions`](Self::functions),
    /// and each node's total for each [`Measure`].
    pub(crate) fn calls(&self) -> (Tree, Vec<Vec<Change>>) {
        let mut tree = Tree::new();
        // One build may inline what the other calls, so that must not set nodes apart.
        let nodes = [0, 1].map(|side| {
            tree.graft(self.profiles[side], |frame| Label::Function {
                index: self.matched[side][frame.function.index()],
                inlined: false,
            })
        });
        let totals = [0, 1].map(|side| {
            let own = tree.gather(&self.by_stack[side], nodes[side].iter().copied().enumerate());
            own.inclusive(|node| tree.parent(node))
        });
        let changes = changes(tree.len(), &totals, &self.wholes);
        (tree, changes)
    }
}

fn measures(before: &Facts, after: &Facts) -> Result<Vec<Measure>, NothingInCommon> {
    let mut measures = Vec::new();
    if let (Some(first), Some(second)) = (time(before), time(after)) {
        measures.push(Measure { name: "time".into(), unit: "ns".into(), sources: [first, second] });
    }
    let source = |facts: &Facts, name: &str| {
        let index = (facts.events.iter())
            .position(|event| event.name == name && event.attribution != Attribution::TotalOnly)?;
        Some(Source::Event { index, scale: facts.events[index].scale })
    };
    for event in &before.events {
        let (Some(first), Some(second)) = (source(before, &event.name), source(after, &event.name))
        else {
            continue;
        };
        let sources = [first, second];
        if measures.iter().all(|measure| measure.sources != sources) {
            measures.push(Measure { name: event.name.clone(), unit: event.unit.clone(), sources });
        }
    }
    if measures.is_empty() {
        let names = |facts: &Facts| {
            facts.events.iter().map(|event| event.name.as_str()).collect::<Vec<_>>().join(",")
        };
        return Err(NothingInCommon(names(before), names(after)));
    }
    Ok(measures)
}

/// How the samples tell time, if they do.
fn time(facts: &Facts) -> Option<Source> {
    let timebase = facts.events.first()?;
    if timebase.unit == "ns" {
        return Some(Source::Event { index: 0, scale: timebase.scale });
    }
    Some(Source::Samples { worth: facts.sampled_time? as f64 / facts.samples.max(1) as f64 })
}

fn sum_by_stack(profile: &Profile, measures: &[Measure], side: usize) -> Counts<Moments> {
    let mut sums = Counts::new(profile.stacks.len(), measures.len());
    for (sample, weights) in profile.samples() {
        let amount = |measure: &Measure| match measure.sources[side] {
            Source::Event { index, scale } => weights[index] as f64 * scale,
            Source::Samples { worth } => f64::from(sample.event == 0) * worth,
        };
        sums.add(sample.stack.index(), measures.iter().map(amount).map(Moments::of));
    }
    sums
}

/// For each of `rows` rows, a change for each measure. Each measure is one family of tests.
fn changes(
    rows: usize,
    sums: &[Counts<Moments>; 2],
    wholes: &[Counts<Moments>; 2],
) -> Vec<Vec<Change>> {
    let mut changes = vec![Vec::new(); rows];
    for measure in 0..wholes[0].width() {
        let pair = |sums: &[Counts<Moments>; 2], row| [0, 1].map(|it| sums[it].row(row)[measure]);
        let pairs: Vec<_> = (0..rows).map(|row| pair(sums, row)).collect();
        let verdicts = beyond_noise(&pairs, pair(wholes, 0));
        for ((row, [before, after]), significant) in changes.iter_mut().zip(pairs).zip(verdicts) {
            row.push(Change { before: before.sum, after: after.sum, significant });
        }
    }
    changes
}
