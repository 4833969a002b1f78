//! Shares a thread's running time among its samples.
//!
//! Switch records give the time exactly, and samples say only roughly where it went. A burst of
//! work between two waits that has samples gets exactly its own length, with each part going to the
//! next sample and the end to the last. A burst that is shorter than the period is sampled only
//! sometimes, so its sample stands for a whole period, made up from the bursts that had none. Time
//! far from any sample, as in a kernel that is hidden, goes to no stack.

use crate::model::{Id, Stack};

/// Each CPU has its own timer, so this many periods may pass unsampled and yet be made up.
const PERIODS_KEPT: u64 = 4;

#[derive(Default)]
pub(super) struct RunningTime {
    /// Since the latest sample, or the start of the burst.
    recent: u64,
    /// From before that, and given to no sample.
    spare: u64,
    /// What the burst's samples have been given.
    given: u64,
    /// The burst's latest sample.
    latest: Option<Sampled>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Sampled {
    pub time: u64,
    pub stack: Id<Stack>,
}

impl RunningTime {
    pub fn add(&mut self, length: u64) {
        self.recent += length;
    }

    /// The weight of a sample, of a timebase that takes one in about `period` nanoseconds.
    pub fn sample(&mut self, sample: Sampled, period: u64) -> u64 {
        let weight = self.take_recent(period).unwrap_or_else(|| self.take_spare(period));
        (self.given, self.latest) = (self.given + weight, Some(sample));
        weight
    }

    /// Ends a burst. Returns its latest sample, and what more that stands for.
    pub fn end_burst(&mut self, period: u64) -> Option<(Sampled, u64)> {
        let (given, end) = (std::mem::take(&mut self.given), self.take_recent(period).unwrap_or(0));
        let Some(latest) = self.latest.take() else {
            self.spare += end;
            return None;
        };
        let more = end + self.take_spare(period.saturating_sub(given + end));
        (more > 0).then_some((latest, more))
    }

    /// The time that no sample will stand for.
    pub fn take_unsampled(&mut self, period: u64) -> u64 {
        let kept = period.saturating_mul(PERIODS_KEPT);
        let overdue = self.recent.saturating_sub(kept);
        self.recent -= overdue;
        overdue + self.take_spare(self.spare.saturating_sub(kept))
    }

    /// `None` if the time is too long to be one sample's. It is then spare.
    fn take_recent(&mut self, period: u64) -> Option<u64> {
        let recent = std::mem::take(&mut self.recent);
        let is_near = recent < period.saturating_add(period / 2);
        self.spare += if is_near { 0 } else { recent };
        is_near.then_some(recent)
    }

    fn take_spare(&mut self, most: u64) -> u64 {
        let taken = self.spare.min(most);
        self.spare -= taken;
        taken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1000;

    /// What each of `bursts` is given, if a timer of running time samples them; and the rest.
    fn share(bursts: &[u64]) -> (Vec<u64>, u64) {
        let (mut running, mut to_sample) = (RunningTime::default(), PERIOD);
        let sample = Sampled { time: 0, stack: Id::new(0) };
        let given = bursts.iter().copied().map(|mut left| {
            let mut given = 0;
            while left >= to_sample {
                running.add(to_sample);
                (left, to_sample) = (left - to_sample, PERIOD);
                given += running.sample(sample, PERIOD);
            }
            running.add(left);
            to_sample -= left;
            given + running.end_burst(PERIOD).map_or(0, |(_, more)| more)
        });
        (given.collect(), running.take_unsampled(0))
    }

    #[test]
    fn a_long_burst_gets_exactly_its_length() {
        assert_eq!(share(&[700, 25_432, 100]), (vec![0, 25_432, 0], 800));
    }

    #[test]
    fn short_bursts_get_their_shares() {
        let (given, rest) = share(&[310, 47].repeat(5000));
        let [long, short] = [0, 1].map(|first| given[first..].iter().step_by(2).sum::<u64>());
        assert_eq!(long + short + rest, 357 * 5000);
        assert!(long.abs_diff(310 * 5000) < 10_000 && short.abs_diff(47 * 5000) < 10_000);
    }

    #[test]
    fn time_in_a_hidden_kernel_is_not_given_to_the_next_sample() {
        let mut running = RunningTime::default();
        running.add(500 * PERIOD);
        assert_eq!(running.sample(Sampled { time: 0, stack: Id::new(0) }, PERIOD), PERIOD);
        assert_eq!(running.take_unsampled(0), 499 * PERIOD);
    }
}
