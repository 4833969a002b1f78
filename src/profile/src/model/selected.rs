//! A recording from which a filter has removed samples.

use super::{Facts, Profile, Sample, State};
use std::ops::Range;

impl Facts {
    /// The description of the [filter](crate::analysis::Filter::apply) that was applied, if any.
    pub fn filter(&self) -> Option<&str> {
        self.selected.as_ref().map(|selected| &*selected.filter)
    }

    /// How many of the run's [`samples`](Self::samples) passed the filter.
    pub fn selected_samples(&self) -> u64 {
        self.selected.as_ref().map_or(self.samples, |selected| selected.samples)
    }

    /// The part of the run that passed the filter, in nanoseconds since it began.
    pub fn selected_time(&self) -> Range<u64> {
        let time = self.selected.as_ref().and_then(|selected| selected.time.clone());
        let time = time.unwrap_or(0..self.duration);
        time.start.min(self.duration)..time.end.min(self.duration)
    }
}

impl Sample {
    /// The nanoseconds for which it is off the CPU, given its own weights.
    pub(crate) fn wait_length(&self, weights: &[u64]) -> u64 {
        match self.state {
            State::Running => 0,
            _ => weights.get(usize::from(self.event)).copied().unwrap_or(0),
        }
    }
}

impl Profile {
    /// The samples, and for each a weight for each event.
    pub(crate) fn sample_columns(&self) -> (&[Sample], &[u64]) {
        (&self.samples, &self.weights)
    }

    /// Keeps the samples that `keep` accepts, as it leaves them, with their branches.
    pub(crate) fn retain_samples(&mut self, mut keep: impl FnMut(&mut Sample, &mut [u64]) -> bool) {
        let (mut branches, mut ends) = (Vec::new(), Vec::new());
        let mut old_ends = self.branch_ends.iter().peekable();
        let (mut old, mut new, mut start) = (0, 0, 0);
        retain_samples(&mut self.samples, &mut self.weights, |sample, weights| {
            let is_kept = keep(sample, weights);
            if let Some(&(_, end)) = old_ends.next_if(|(position, _)| *position == old) {
                let own = &self.branches[std::mem::replace(&mut start, end)..end];
                if is_kept {
                    branches.extend_from_slice(own);
                    ends.push((new, branches.len()));
                }
            }
            (old, new) = (old + 1, new + usize::from(is_kept));
            is_kept
        });
        (self.branches, self.branch_ends) = (branches, ends);
    }
}

/// As `Vec::retain_mut`, for samples and their rows of `weights`.
pub(crate) fn retain_samples(
    samples: &mut Vec<Sample>,
    weights: &mut Vec<u64>,
    mut keep: impl FnMut(&mut Sample, &mut [u64]) -> bool,
) {
    let width = weights.len() / samples.len().max(1);
    let (mut from, mut to) = (0, 0);
    samples.retain_mut(|sample| {
        let is_kept = keep(sample, &mut weights[from..from + width]);
        if is_kept {
            weights.copy_within(from..from + width, to);
            to += width;
        }
        from += width;
        is_kept
    });
    weights.truncate(to);
}
