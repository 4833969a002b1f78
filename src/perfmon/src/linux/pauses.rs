//! When a stream was paused. Times are nanoseconds on the samples' clock.

use crate::gap::{Gap, Kind};
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

/// A program may pause around every request. Past this many, the oldest pauses are merged.
const MOST_KEPT: usize = 1024;

/// The pauses of one run.
#[derive(Clone, Debug, Default)]
pub struct Pauses {
    ended: VecDeque<Pause>,
    /// When the present one began.
    since: Option<u64>,
}

/// One pause, or several with the time between them.
#[derive(Clone, Copy, Debug)]
struct Pause {
    from: u64,
    to: u64,
    paused: u64,
    count: u64,
}

impl Pause {
    fn new(from: u64, to: u64) -> Self {
        Self { from, to, paused: to.saturating_sub(from), count: 1 }
    }

    /// The part in `range`. Merged pauses are taken to be spread evenly.
    fn within(self, range: &Range<u64>) -> Option<Self> {
        let (from, to) = (self.from.max(range.start), self.to.min(range.end));
        (from < to).then(|| {
            let paused = u128::from(self.paused) * u128::from(to - from);
            Self { from, to, paused: (paused / u128::from(self.to - self.from)) as u64, ..self }
        })
    }
}

impl Pauses {
    /// Whether there is one now.
    pub fn is_paused(&self) -> bool {
        self.since.is_some()
    }

    /// Whether there has been none.
    pub fn is_empty(&self) -> bool {
        self.ended.is_empty() && self.since.is_none()
    }

    /// Begins a pause, or ends it.
    pub fn set(&mut self, paused: bool, now: u64) {
        if paused {
            self.since.get_or_insert(now);
        } else if let Some(since) = self.since.take() {
            self.ended.push_back(Pause::new(since, now));
            if let Some(oldest) = (self.ended.len() > MOST_KEPT).then(|| self.ended[0]) {
                self.ended.pop_front();
                let next = &mut self.ended[0];
                next.from = oldest.from;
                next.paused += oldest.paused;
                next.count += oldest.count;
            }
        }
    }

    fn within(&self, range: Range<u64>) -> impl Iterator<Item = Pause> + '_ {
        let end = range.end;
        let first = self.ended.partition_point(|pause| pause.to <= range.start);
        let present = self.since.map(|since| Pause::new(since, range.end));
        (self.ended.range(first..).copied().chain(present))
            .take_while(move |pause| pause.from < end)
            .filter_map(move |pause| pause.within(&range))
    }

    /// How much of `range` was paused.
    pub fn time_within(&self, range: Range<u64>) -> u64 {
        self.within(range).map(|pause| pause.paused).sum()
    }

    /// The gaps of a result that covers `range`, with times from its start.
    pub fn gaps(&self, range: Range<u64>) -> Vec<Gap> {
        let since_start = |time: u64| Duration::from_nanos(time - range.start);
        let gap = |Pause { from, to, paused, count }| {
            let mut gap = Gap::new(Kind::Paused).amount(paused, "ns");
            gap.count = Some(count).filter(|&count| count > 1);
            gap.during(since_start(from), since_start(to))
        };
        self.within(range.clone()).map(gap).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gap;

    #[test]
    fn pauses_are_cut_to_a_range() {
        let mut pauses = Pauses::default();
        for (paused, now) in [(true, 10), (true, 15), (false, 20), (false, 25), (true, 30)] {
            pauses.set(paused, now);
        }
        assert_eq!([0..10, 0..50, 15..35, 20..30].map(|it| pauses.time_within(it)), [0, 30, 10, 0]);
        let range = |gap: &Gap| [gap.from, gap.to].map(|time| time.unwrap().as_nanos());
        assert_eq!(Vec::from_iter(pauses.gaps(15..35).iter().map(range)), [[0, 5], [15, 20]]);
    }

    #[test]
    fn very_many_keep_their_total_and_share_one_note() {
        let mut pauses = Pauses::default();
        for round in 0..5000 {
            pauses.set(true, round * 1000);
            pauses.set(false, round * 1000 + 400);
        }
        let gaps = pauses.gaps(0..u64::MAX);
        assert_eq!(gaps.len(), MOST_KEPT);
        assert_eq!(
            gap::notes(&gaps),
            ["Measuring was paused 5,000 times, for 2.0ms in all, which is in no total."]
        );
    }
}
