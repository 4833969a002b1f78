//! What two recordings can be compared in, and how far each one's rows may be from the truth.

use super::noise::{Leeway, Moments};
use super::NothingInCommon;
use crate::analysis::Counts;
use crate::model::{Attribution, Facts, FrameKind, Library, Profile, Stack};
use perfmon::gap::{Gap, Kind};

/// The nanoseconds of a wait that count as one sample.
const WAIT_STEP: f64 = 1e6;

/// Something that both recordings measured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measure {
    /// `time`, or an event's name.
    pub name: String,
    /// `ns` for time, and empty for plain occurrences.
    pub unit: String,
    pub(super) sources: [Source; 2],
}

/// Where one recording's amounts of a [`Measure`] come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source {
    /// The weights of this event.
    Event(usize),
    /// The timebase's samples, each worth an equal part of the sampled time.
    SampledTime,
}

impl Source {
    pub fn event(self) -> usize {
        match self {
            Self::Event(event) => event,
            Self::SampledTime => 0,
        }
    }
}

impl Measure {
    /// Whether the recordings cover different modes of the CPU.
    pub(super) fn modes_differ(&self, facts: [&Facts; 2]) -> bool {
        match [0, 1].map(|side| facts[side].events[self.sources[side].event()].modes) {
            [Some(before), Some(after)] => before != after,
            _ => facts[0].kernel_hidden != facts[1].kernel_hidden,
        }
    }

    /// How far a row of each recording may be from the truth.
    pub(super) fn leeway(&self, facts: [&Facts; 2], gaps: &[Vec<Gap>; 2]) -> [Leeway; 2] {
        [0, 1].map(|side| {
            let (index, modes_differ) = (self.sources[side].event(), self.modes_differ(facts));
            let (facts, event) = (facts[side], &facts[side].events[index]);
            let stated = |kind: Kind| {
                let own = |gap: &&Gap| gap.kind == kind && gap.event.as_ref() == Some(&event.name);
                gaps[side].iter().filter(own).filter_map(|gap| gap.amount).sum::<u64>() as f64
            };
            let charged = facts.charged(index) as f64 * event.scale;
            let remainder = match facts.unaccounted(index) {
                Some(raw) => raw as f64 * event.scale,
                None => charged * facts.lost as f64 / facts.samples.max(1) as f64,
            };
            // A mode that both recordings hide belongs in no row of either.
            let hidden = if modes_differ { 0.0 } else { stated(Kind::HiddenMode) };
            let idle = stated(Kind::Idle);
            // A window that was cut short is only a shorter window, if its end is known.
            let is_bounded = facts.complete || (facts.window && !facts.losses_uncounted);
            let missing =
                if is_bounded { (remainder - hidden - idle).max(0.0) } else { f64::INFINITY };
            let leeway = Leeway { missing, idle, excess: (-remainder).max(0.0) };
            match self.sources[side] {
                Source::Event(_) => leeway,
                Source::SampledTime => {
                    let sampled = facts.sampled_time.unwrap_or(0);
                    let unseen = facts.cpu_time.unwrap_or(0).saturating_sub(sampled) as f64;
                    let mut leeway = leeway.times(sampled.max(1) as f64 / charged.max(1.0));
                    if modes_differ {
                        leeway.missing = leeway.missing.max(unseen);
                    }
                    leeway
                }
            }
        })
    }
}

/// Time, if both recordings tell it, and then each event that has rows in both.
pub(super) fn in_common([before, after]: [&Facts; 2]) -> Result<Vec<Measure>, NothingInCommon> {
    let mut measures = Vec::new();
    if let (Some(first), Some(second)) = (time(before), time(after)) {
        measures.push(Measure { name: "time".into(), unit: "ns".into(), sources: [first, second] });
    }
    for event in &before.events {
        let source = |facts: &Facts| {
            let mut events = facts.events.iter();
            let index = events.position(|it| {
                (&it.name, &it.unit) == (&event.name, &event.unit)
                    && it.attribution != Attribution::TotalOnly
            });
            index.map(Source::Event)
        };
        let Some(sources) = source(before).zip(source(after)).map(Into::into) else { continue };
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
    // pprof has other times too, such as a lock's delay.
    let is_cpu_time = !facts.untimed || facts.cpu_time.is_some() || timebase.name == "cpu";
    if timebase.unit == "ns" && is_cpu_time {
        return Some(Source::Event(0));
    }
    // At several rates, samples are not worth equal parts of the time.
    let is_even = facts.stored.iter().all(|gap| gap.kind != Kind::MixedRates);
    facts.sampled_time.filter(|_| is_even).map(|_| Source::SampledTime)
}

/// A row for each stack of `profile`, with a column for each of `sources`, multiplied by `factor`.
pub(super) fn sum_by_stack(profile: &Profile, sources: &[Source], factor: f64) -> Counts<Moments> {
    let facts = &profile.facts;
    let sample_time = facts.sampled_time.unwrap_or(0) as f64 / facts.samples.max(1) as f64;
    let wall_time = facts.wall_events().map(|events| events.wall_time);
    let mut sums = Counts::new(profile.stacks.len(), sources.len());
    for (sample, weights) in profile.samples() {
        let is_idle = facts.idle_counted && profile.threads[sample.thread].pid == 0;
        let moments = |source: &Source| {
            let amount = match *source {
                Source::Event(event) => weights[event] as f64 * facts.events[event].scale,
                Source::SampledTime if sample.event == 0 => sample.count as f64 * sample_time,
                Source::SampledTime => 0.0,
            };
            // Exact times have no sampling noise, but no two runs repeat them. They are tested as
            // if a clock had sampled them.
            let is_exact = Some(usize::from(sample.event)) == wall_time;
            match is_exact {
                true => Moments::in_steps(amount * factor, WAIT_STEP * factor),
                false => Moments::of(amount * factor, sample.count, is_idle),
            }
        };
        sums.add(sample.stack.index(), sources.iter().map(moments));
    }
    sums
}

/// For each of `sources`, the amount in samples whose stack is only a stand-in for a missing one.
pub(super) fn stackless(profile: &Profile, sources: &[Source]) -> Vec<f64> {
    let is_stand_in = |stack: &Stack| {
        let frame = &profile.frames[stack.frame];
        let library = &profile.libraries[profile.functions[frame.function].library];
        frame.kind == FrameKind::Unknown && library.path == Library::WAIT
    };
    let mut sums = vec![0.0; sources.len()];
    let has_waits = profile.facts.wall_events().is_some();
    for (sample, weights) in profile.samples().take_while(|_| has_waits) {
        let stack = &profile.stacks[sample.stack];
        if is_stand_in(stack.caller.map_or(stack, |caller| &profile.stacks[caller])) {
            sums.iter_mut().zip(sources).for_each(|(sum, it)| *sum += weights[it.event()] as f64);
        }
    }
    sums
}
