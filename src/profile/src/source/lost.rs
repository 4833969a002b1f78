//! When samples were lost, so that a timeline can tell those stretches from idle ones.
//!
//! A loss is reported once there is room again. So it happened between the CPU's latest sample that
//! was kept and the report.

use perfmon::gap::{Gap, Kind};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// Past this many stretches, the two nearest of one CPU become one, since each is a gap in the file.
const MAX_STRETCHES: usize = 128;

/// Times are in nanoseconds, and each CPU's must come in order.
#[derive(Default)]
pub(crate) struct LostStretches {
    latest_kept: FxHashMap<u32, u64>,
    /// By CPU, and then by time.
    stretches: Vec<Stretch>,
}

struct Stretch {
    cpu: u32,
    from: u64,
    to: u64,
    /// `None` if unknown.
    samples: Option<u64>,
}

impl LostStretches {
    #[inline]
    pub fn kept(&mut self, cpu: u32, time: u64) {
        self.latest_kept.insert(cpu, time);
        // The kernel stamps its report a little later than the sample that follows it.
        let through = self.stretches.partition_point(|it| it.cpu <= cpu);
        if let Some(latest) = self.stretches[..through].last_mut().filter(|it| it.cpu == cpu) {
            latest.to = latest.to.min(time).max(latest.from);
        }
    }

    /// Notes that `samples` were lost before `time`. 0 is an unknown number.
    pub fn lost(&mut self, cpu: u32, time: u64, samples: u64) {
        let from = self.latest_kept.get(&cpu).map_or(0, |&kept| kept.min(time));
        let place = self.stretches.partition_point(|it| it.cpu <= cpu);
        let samples = Some(samples).filter(|&samples| samples > 0);
        self.stretches.insert(place, Stretch { cpu, from, to: time, samples });

        let pairs = self.stretches.windows(2).zip(0..).filter(|(it, _)| it[0].cpu == it[1].cpu);
        // Two that have no sample between them overlap.
        let distance = |it: &[Stretch]| i128::from(it[1].from) - i128::from(it[0].to);
        let nearest = pairs.map(|(it, place)| (distance(it), place)).min();
        let is_full = self.stretches.len() > MAX_STRETCHES;
        if let Some((_, place)) = nearest.filter(|&(distance, _)| distance < 0 || is_full) {
            let later = self.stretches.remove(place + 1);
            let earlier = &mut self.stretches[place];
            earlier.to = earlier.to.max(later.to);
            earlier.samples = earlier.samples.zip(later.samples).map(|(a, b)| a.saturating_add(b));
        }
    }

    /// A gap for each stretch, with times that count from `origin`.
    pub fn gaps(&self, origin: u64) -> impl Iterator<Item = Gap> + '_ {
        self.stretches.iter().map(move |stretch| {
            let [from, to] = [stretch.from, stretch.to]
                .map(|time| Duration::from_nanos(time.saturating_sub(origin)));
            let mut gap = Gap::new(Kind::LostStretch).subject(stretch.cpu).during(from, to);
            gap.count = stretch.samples;
            gap
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(lost: &LostStretches) -> Vec<(String, u128, u128, Option<u64>)> {
        let nanoseconds = |time: Option<Duration>| time.unwrap().as_nanos();
        let row = |it: Gap| (it.subject, nanoseconds(it.from), nanoseconds(it.to), it.count);
        lost.gaps(0).map(row).collect()
    }

    #[test]
    fn a_stretch_runs_from_its_cpus_last_sample_and_joins_one_that_it_touches() {
        let mut lost = LostStretches::default();
        lost.kept(1, 10);
        lost.kept(0, 15);
        lost.lost(1, 20, 3);
        lost.lost(1, 30, 4);
        lost.lost(0, 35, 0);
        lost.kept(1, 40);
        lost.lost(1, 50, 1);
        let expected = [("0", 15, 35, None), ("1", 10, 30, Some(7)), ("1", 40, 50, Some(1))];
        assert_eq!(listed(&lost), expected.map(|(cpu, a, b, count)| (cpu.into(), a, b, count)));
    }

    #[test]
    fn no_sample_lies_in_a_stretch_even_if_the_report_is_stamped_after_it() {
        let mut lost = LostStretches::default();
        lost.lost(0, 21, 3);
        lost.kept(0, 20);
        lost.lost(0, 30, 4);
        assert_eq!(listed(&lost), [("0".into(), 0, 20, Some(3)), ("0".into(), 20, 30, Some(4))]);
    }

    #[test]
    fn stretches_are_bounded_and_no_loss_is_dropped() {
        let mut lost = LostStretches::default();
        for start in (0..1000).map(|round| round * 10) {
            lost.kept(0, start);
            lost.lost(0, start + 5, 2);
        }
        let stretches = listed(&lost);
        assert_eq!(stretches.len(), MAX_STRETCHES);
        assert_eq!(stretches.iter().filter_map(|it| it.3).sum::<u64>(), 2000);
    }
}
