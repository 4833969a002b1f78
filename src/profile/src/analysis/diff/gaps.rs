//! What a reader must know about either recording, or about comparing them.

use super::{Diff, Measure};
use crate::model::{Attribution, Facts};
use perfmon::gap::{self, Gap, Kind};
use std::time::Duration;

/// A difference in coverage above this is large enough to mislead.
const UNEVEN_COVERAGE: f64 = 0.05;

/// One of the two recordings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    /// The first.
    Before,
    /// The second.
    After,
}

/// A gap in a comparison. It serializes as the gap does, with `recording` added.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct DiffGap {
    /// The recording that it is in; `None` if it is in both, or in the comparison.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<Side>,
    /// What was missed.
    #[serde(flatten)]
    pub gap: Gap,
}

impl Diff<'_> {
    /// What either recording missed, and what makes them hard to compare, largest first.
    pub fn gaps(&self) -> Vec<DiffGap> {
        let [before, after] = &self.own_gaps;
        let tagged = |recording, gap: &Gap| DiffGap { recording, gap: gap.clone() };
        let mut gaps: Vec<_> = self.differences().iter().map(|gap| tagged(None, gap)).collect();
        gaps.extend(
            before.iter().map(|it| tagged((!after.contains(it)).then_some(Side::Before), it)),
        );
        let only_after = after.iter().filter(|gap| !before.contains(gap));
        gaps.extend(only_after.map(|gap| tagged(Some(Side::After), gap)));
        gaps.sort_by(|a, b| b.gap.size().total_cmp(&a.gap.size()));
        gaps
    }

    /// Those of the [`gaps`](Self::gaps) that are worth saying, as sentences.
    pub fn caveats(&self) -> Vec<String> {
        let mut groups: Vec<(_, Vec<Gap>)> = Vec::new();
        for DiffGap { recording, gap } in self.gaps() {
            let key = (recording, gap.clause());
            match groups.iter_mut().find(|group| group.0 == key) {
                Some(group) => group.1.push(gap),
                None => groups.push((key, vec![gap])),
            }
        }
        let sentences = groups.iter().flat_map(|((recording, _), gaps)| {
            gap::notes(gaps).into_iter().map(move |note| match recording {
                Some(Side::Before) => format!("Before: {note}"),
                Some(Side::After) => format!("After: {note}"),
                None => note,
            })
        });
        sentences.collect()
    }

    fn differences(&self) -> Vec<Gap> {
        let facts @ [before, after] = self.profiles.map(|profile| &profile.facts);
        let mut gaps = Vec::new();
        let [first, second] = facts.map(|it| Duration::from_nanos(super::length(it)));
        let lengths = format!("{first:.2?} and {second:.2?}");
        if self.per_second {
            gaps.push(Gap::new(Kind::PerSecond).subject(lengths));
        } else if super::lengths_differ(facts) && facts.iter().any(|it| it.untimed || it.window) {
            gaps.push(Gap::new(Kind::UnequalLengths).subject(lengths));
        }
        let unlike = self.measures.iter().filter(|measure| measure.modes_differ(facts));
        gaps.extend(unlike.map(|measure| Gap::new(Kind::DifferentModes).event(&measure.name)));
        if let (Some(before), Some(after)) = (before.coverage(), after.coverage()) {
            if (before - after).abs() > UNEVEN_COVERAGE {
                let shares = format!("{:.0}% and {:.0}%", before * 100.0, after * 100.0);
                gaps.push(Gap::new(Kind::UnevenCoverage).subject(shares));
            }
        }
        if before.machine != after.machine && facts.iter().all(|it| !it.machine.is_empty()) {
            let machines = format!("{} and {}", before.machine, after.machine);
            gaps.push(Gap::new(Kind::DifferentMachines).subject(machines));
        }
        let over_limit = self.left_out.iter();
        gaps.extend(over_limit.map(|it| Gap::new(Kind::TooManyMeasures).event(&it.name)));
        gaps.extend((0..2).flat_map(|side| self.unshared(facts[side], side)));
        gaps
    }

    /// A gap for each event of one recording that the other lacks.
    fn unshared<'a>(&'a self, facts: &'a Facts, side: usize) -> impl Iterator<Item = Gap> + 'a {
        facts.events.iter().enumerate().filter_map(move |(index, event)| {
            let reads = |measure: &Measure| measure.sources[side].event() == index;
            let is_shared = self.measures.iter().chain(&self.left_out).any(reads);
            (event.attribution != Attribution::TotalOnly && !is_shared)
                .then(|| Gap::new(Kind::NotShared).event(&event.name))
        })
    }
}
