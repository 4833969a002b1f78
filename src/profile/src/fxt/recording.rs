//! A recording's tracks: for each event, its rate on each CPU and its running total.

use super::writer::{Number, Track, Writer};
use super::{threads, Intervals};
use crate::export::remarks;
use crate::model::{Attribution, Profile, Sample};
use std::collections::BTreeMap;
use std::io::{self, Write};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// Writes `profile` as FXT, in small pieces: `out` should be buffered.
pub fn write_profile(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut writer = Writer::new(out, NANOSECONDS_PER_SECOND)?;
    remarks(profile).iter().try_for_each(|remark| writer.note(0, remark))?;
    let mut samples: Vec<_> = profile.samples().collect();
    // A wait has happened once it is over.
    let end = |sample: &Sample, weights| sample.time.saturating_add(sample.wait_length(weights));
    samples.sort_by_key(|(sample, weights)| end(sample, weights));
    let wall = profile.facts.wall_events().map(|it| [it.wall_time, it.blocked, it.preempted]);

    for (index, event) in profile.facts.events.iter().enumerate() {
        let whole = Track { name: &event.name, thread: None, id: 0 };
        let count = |raw| [("count", Number::scaled(raw, event.scale))];
        let taken_by = match (event.attribution, event.total) {
            (Attribution::Sampled, _) => index,
            (Attribution::Follower, _) => 0,
            (Attribution::TotalOnly, None) => continue,
            (Attribution::TotalOnly, Some(total)) => {
                writer.counter(whole, 0, &count(0))?;
                writer.counter(whole, profile.facts.duration, &count(total))?;
                continue;
            }
        };
        let mut total = 0u64;
        let mut cpus = BTreeMap::new();
        let carries =
            |it: &&(&Sample, &[u64])| usize::from(it.0.event) == taken_by || it.1[index] > 0;
        for (sample, weights) in samples.iter().filter(carries) {
            total = total.saturating_add(weights[index]);
            writer.counter(whole, end(sample, weights), &count(total))?;
            if wall.is_some_and(|events| events.contains(&index)) {
                // Time off the CPUs has no rate on one.
                continue;
            }
            let intervals =
                cpus.entry(sample.cpu).or_insert(Intervals { start: Some(0), amount: 0.0 });
            if let Some((start, rate)) = intervals.add(sample.time, weights[index] as f64) {
                let rate = Number::Real(rate * event.scale * NANOSECONDS_PER_SECOND as f64);
                writer.counter(Track::on_cpu(&event.name, sample.cpu), start, &[("rate", rate)])?;
            }
        }
        // Otherwise each CPU's last rate would seem to last to the end.
        for (cpu, intervals) in cpus {
            let (track, end) = (Track::on_cpu(&event.name, cpu), intervals.start.unwrap_or(0));
            writer.counter(track, end, &[("rate", Number::Real(0.0))])?;
        }
    }
    threads::write(profile, &mut writer)
}
