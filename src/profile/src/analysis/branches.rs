//! The hottest branches, from samples' last-branch records.

use super::Selection;
use crate::model::{Frame, Id};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The jumps from one address to another that the records hold.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HotBranch {
    /// The branch instruction.
    pub from: Id<Frame>,
    /// Its target.
    pub to: Id<Frame>,
    /// How many records there are of it.
    pub taken: u64,
    /// How many of those say whether the CPU guessed right.
    pub judged: u64,
    /// How many say that it guessed wrong.
    pub mispredicted: u64,
}

impl HotBranch {
    /// The share that the CPU guessed wrong, if any record says.
    pub fn miss_rate(&self) -> Option<f64> {
        (self.judged > 0).then(|| self.mispredicted as f64 / self.judged as f64)
    }
}

impl Selection<'_> {
    /// Every branch that the selected samples recorded, the most taken first.
    pub fn branches(&self) -> Vec<HotBranch> {
        let mut samples = self.profile.samples().enumerate();
        let mut sums = FxHashMap::default();
        for (position, branches) in self.profile.branches() {
            let sample = samples.find(|(index, _)| *index == position);
            let passes = |(&(mut sample), weights): (&_, &[u64])| {
                self.matcher.select(&mut sample, &mut weights.to_vec())
            };
            if !sample.is_some_and(|(_, sample)| passes(sample)) {
                continue;
            }
            for branch in branches {
                let (from, to) = (branch.from, branch.to);
                let none = HotBranch { from, to, taken: 0, judged: 0, mispredicted: 0 };
                let sum = sums.entry((from, to)).or_insert(none);
                sum.taken += 1;
                sum.judged += u64::from(branch.mispredicted.is_some());
                sum.mispredicted += u64::from(branch.mispredicted == Some(true));
            }
        }
        let mut branches: Vec<HotBranch> = sums.into_values().collect();
        branches.sort_unstable_by_key(|it| (Reverse((it.taken, it.mispredicted)), it.from, it.to));
        branches
    }
}
