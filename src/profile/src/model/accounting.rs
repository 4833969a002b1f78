//! Checks each event's rows against its total, and makes gaps of the remainder.
//!
//! The remainder is arithmetic: the total, less the weights that samples carry. A cause gets a part
//! of it only if that cause was observed, and no more than was observed. What is left is stated with
//! no cause. So rows and gaps add up to the total, whatever went wrong.

use super::{Attribution, Event, Facts, Modes, Rate};
use perfmon::gap::{self, Gap, Kind};
use std::time::Duration;

/// The scheduler tells user time from system time by sampling, at worst this many nanoseconds apart.
const SCHEDULER_TICK: f64 = 10e6;

impl Facts {
    /// All that the recording missed, largest first. For each event with a total, its rows and the
    /// gaps that have that event and its unit add up to the total, with `overcounted` taken off.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = self.stored.clone();
        if self.wall_events().is_some() {
            // That time is in rows of its own.
            gaps.retain(|gap| gap.kind != Kind::OffCpu);
        }
        if !self.complete && gaps.iter().all(|gap| gap.kind != Kind::Incomplete) {
            let mut gap = Gap::new(Kind::Incomplete);
            gap.from = (!self.losses_uncounted).then_some(Duration::from_nanos(self.duration));
            gaps.insert(0, gap);
        }
        for (index, event) in self.events.iter().enumerate() {
            gaps.extend(self.remainder(index, event));
        }
        if self.throttled > 0 {
            gaps.push(Gap::new(Kind::Throttled).count(self.throttled));
        }
        gaps.extend(self.hidden_from_cycles());
        gaps.extend(self.truncated_for_no_known_cause());
        let followers = self.events.iter().filter(|it| it.attribution == Attribution::Follower);
        let hidden = if self.kernel_hidden { "kernel" } else { "" };
        gaps.extend(followers.map(|it| Gap::new(Kind::Follower).event(&it.name).subject(hidden)));
        gaps.extend(self.plain_notes().iter().map(|note| Gap::new(Kind::Other).cause(note)));
        gap::sort(&mut gaps);
        gaps
    }

    /// The raw count of an event that is in its total but in no row; negative if its rows add up
    /// to more. `None` if it has no total.
    pub fn unaccounted(&self, event: usize) -> Option<i128> {
        Some(i128::from(self.events[event].total?) - i128::from(self.charged(event)))
    }

    fn remainder(&self, index: usize, event: &Event) -> Vec<Gap> {
        let lost = if index == 0 { self.lost } else { 0 };
        let lost_samples = || Gap::new(Kind::LostSamples).event(&event.name).count(lost);
        let Some(total) = event.total else { return Vec::from_iter((lost > 0).then(lost_samples)) };
        let scaled = |raw: u64| match event.scale {
            1.0 => raw,
            scale => (raw as f64 * scale).round() as u64,
        };
        let sized = |gap: Gap, raw| {
            gap.event(&event.name).amount(scaled(raw), &event.unit).of(scaled(total))
        };

        let charged = self.charged(index);
        let mut left = total.saturating_sub(charged);
        // Lost switches are measured as they occur, so that gap is stored.
        let is_lost =
            |gap: &&Gap| gap.kind == Kind::LostSwitches && gap.event.as_ref() == Some(&event.name);
        left = self
            .stored
            .iter()
            .filter(is_lost)
            .filter_map(|gap| gap.amount)
            .fold(left, u64::saturating_sub);
        let mut gaps = Vec::new();
        let mut explain = |gap: Gap, observed: u64, left: &mut u64| {
            let part = observed.min(*left);
            *left -= part;
            if part > 0 || gap.kind == Kind::LostSamples {
                gaps.push(sized(gap, part));
            }
        };
        if event.attribution == Attribution::TotalOnly {
            explain(Gap::new(Kind::TotalOnly), total, &mut left);
        }
        if lost > 0 {
            explain(lost_samples(), self.weight_of(lost).unwrap_or(left), &mut left);
        }
        explain(Gap::new(Kind::Multiplexed), event.estimated, &mut left);
        if index == 0 && event.unit == "ns" {
            let observed = self.observed;
            explain(Gap::new(Kind::Idle), observed.idle_time, &mut left);
            // The hidden time is itself sampled, so what is within its error is the same time.
            let error = 3.0 * (observed.hidden_time as f64 * SCHEDULER_TICK).sqrt();
            let hidden = match left.saturating_sub(observed.hidden_time) as f64 {
                excess if excess <= error && observed.brief_threads == 0 => left,
                _ => observed.hidden_time,
            };
            explain(self.hidden_mode(), hidden, &mut left);
            let brief = Gap::new(Kind::BriefThreads).count(observed.brief_threads);
            explain(brief, observed.brief_time, &mut left);
        }
        let mut unsampled = Gap::new(Kind::Unsampled);
        if index == 0 && event.unit != "ns" && self.rate != Some(Rate::Period(1)) {
            unsampled.count = Some(self.threads_unsampled).filter(|&threads| threads > 0);
        }
        explain(unsampled, left, &mut left);
        if charged > total {
            gaps.push(sized(Gap::new(Kind::Overcounted), charged - total));
        }
        gaps
    }

    /// What so many samples of the timebase would have weighed.
    fn weight_of(&self, samples: u64) -> Option<u64> {
        match (self.samples, self.rate) {
            (0, Some(Rate::Period(period))) => Some(samples.saturating_mul(period)),
            (0, _) => None,
            (kept, _) => Some((samples as f64 * self.charged(0) as f64 / kept as f64) as u64),
        }
    }

    fn hidden_mode(&self) -> Gap {
        let is_kernel = self.events[0].modes == Some(Modes::Kernel);
        Gap::new(Kind::HiddenMode).subject(if is_kernel { "user mode" } else { "the kernel" })
    }

    /// A count of user-mode cycles leaves out the kernel too, so its remainder shows nothing. The
    /// CPU time does.
    fn hidden_from_cycles(&self) -> Option<Gap> {
        let timebase = self.events.first().filter(|event| event.unit != "ns")?;
        let (cpu_time, sampled) = self.cpu_time.zip(self.sampled_time)?;
        let charged = Some(self.charged(0)).filter(|&charged| charged > 0)?;
        let visible = sampled as f64 * (timebase.total? as f64 / charged as f64).max(1.0);
        let hidden = cpu_time.saturating_sub(visible as u64);
        (hidden > 0 && (self.kernel_hidden || timebase.modes == Some(Modes::Kernel)))
            .then(|| self.hidden_mode().amount(hidden, "ns").of(cpu_time))
    }

    fn truncated_for_no_known_cause(&self) -> Option<Gap> {
        let explained = self.stored.iter().filter(|gap| gap.kind.is_truncation());
        let explained = explained.filter_map(|gap| gap.amount).fold(0, u64::saturating_add);
        let rest = self.cut_short.checked_sub(explained).filter(|&rest| rest > 0)?;
        Some(Gap::new(Kind::Truncated).amount(rest, "stacks").of(self.samples))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Observed;

    const MS: u64 = 1_000_000;

    /// A complete run of one event, whose 100 samples carry `charged`.
    fn run(unit: &str, total: u64, charged: u64) -> Facts {
        let event = Event { total: Some(total), ..Event::new("e", unit, Attribution::Sampled) };
        let (events, charged) = (vec![event], vec![charged]);
        Facts { events, charged, samples: 100, complete: true, ..Facts::default() }
    }

    fn parts(facts: &Facts) -> Vec<(Kind, u64)> {
        facts.gaps().iter().map(|gap| (gap.kind, gap.amount.unwrap())).collect()
    }

    #[test]
    fn the_remainder_is_stated_both_ways() {
        assert_eq!(parts(&run("", 30_000, 870)), [(Kind::Unsampled, 29_130)]);
        assert_eq!(parts(&run("", 30_000, 86_510)), [(Kind::Overcounted, 56_510)]);
        assert_eq!(parts(&run("", 30_000, 30_000)), []);
    }

    #[test]
    fn a_cause_gets_no_more_than_was_observed() {
        let mut facts = run("ns", 1000 * MS, 100 * MS);
        facts.lost = 50;
        facts.observed =
            Observed { hidden_time: 300 * MS, idle_time: 0, brief_threads: 7, brief_time: 5 * MS };
        let expected = [
            (Kind::Unsampled, 545 * MS),
            (Kind::HiddenMode, 300 * MS),
            (Kind::LostSamples, 50 * MS),
            (Kind::BriefThreads, 5 * MS),
        ];
        assert_eq!(parts(&facts), expected);
    }

    #[test]
    fn a_cause_gets_no_more_than_is_missing() {
        let mut facts = run("ns", 1000 * MS, 900 * MS);
        facts.observed.hidden_time = 300 * MS;
        assert_eq!(parts(&facts), [(Kind::HiddenMode, 100 * MS)]);
    }

    #[test]
    fn a_thread_that_ran_in_the_hidden_kernel_is_not_called_brief() {
        let mut facts = run("ns", 559 * MS, 100 * MS);
        (facts.threads_unsampled, facts.observed.hidden_time) = (1, 440 * MS);
        assert_eq!(parts(&facts), [(Kind::HiddenMode, 459 * MS)]);
    }

    #[test]
    fn samples_that_the_kernel_skipped_are_not_called_lost() {
        let mut facts = run("ns", 1000 * MS, 700 * MS);
        facts.rate = Some(Rate::Frequency(50_000));
        assert_eq!(parts(&facts), [(Kind::Unsampled, 300 * MS)]);
    }

    #[test]
    fn a_pushed_note_and_an_added_gap_are_each_said_once() {
        let mut facts = run("", 1, 1);
        facts.notes.push("As it was typed.".into());
        facts.add_gap(Gap::new(Kind::Caveat).event("e").cause("it is so"));
        assert_eq!(facts.notes, ["e: it is so.", "As it was typed."]);
        assert_eq!(facts.caveats(), facts.notes);
    }
}
