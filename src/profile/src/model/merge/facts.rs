//! Adds up the facts and gaps of several recordings, so that rows and gaps still make the totals.

use crate::model::{Attribution, Event, Facts, Rate, Table};
use perfmon::gap::{Gap, Kind};
use std::collections::BTreeSet;
use std::time::Duration;

/// Past this many gaps of one kind and event, one that differs in its subject or cause is added to
/// the last. Subjects include process ids, of which a fleet has no end.
const MAX_ALIKE_GAPS: usize = 8;

/// A recording measured other events than those before it.
#[derive(Debug, thiserror::Error)]
#[error("it has {found}, where those before it have {expected}")]
pub struct DifferentEvents {
    found: String,
    expected: String,
}

/// Where a recording's samples go in the result.
pub(super) struct Placed {
    /// The place of each of its events.
    pub columns: Vec<usize>,
    /// What to add to its times.
    pub offset: u64,
    /// The same number for every recording of the same rate.
    pub rate: usize,
}

#[derive(Default)]
pub(super) struct MergedFacts {
    sum: Facts,
    recordings: u64,
    incomplete: u64,
    rates: Vec<Option<Rate>>,
    hosts: BTreeSet<String>,
    gaps: Vec<Gap>,
    notes: Table<String>,
}

impl MergedFacts {
    pub fn add(&mut self, facts: &Facts, is_summed: bool) -> Result<Placed, DifferentEvents> {
        if self.recordings == 0 {
            self.sum = emptied(facts);
        }
        let columns = matching_columns(&self.sum.events, &facts.events)?;
        let offset = if is_summed { 0 } else { facts.started.saturating_sub(self.sum.started) };
        self.recordings += 1;
        self.incomplete += u64::from(!facts.complete);
        self.hosts.insert(facts.host.clone());
        if !self.rates.contains(&facts.rate) {
            self.rates.push(facts.rate);
        }
        self.add_events(facts, &columns);
        self.add_amounts(facts);
        self.keep_what_is_common(facts);
        let sum = &mut self.sum;
        if is_summed {
            sum.duration = sum.duration.saturating_add(facts.duration);
            sum.started = sum.started.min(facts.started);
            sum.window |= facts.window;
            sum.complete &= facts.complete;
        } else {
            sum.duration = sum.duration.max(offset.saturating_add(facts.duration));
            (sum.window, sum.complete) = (sum.window || facts.window, facts.complete);
        }
        // A stretch only says when and where samples were lost. The facts have their number.
        for gap in facts.stored.iter().filter(|gap| !is_summed || gap.kind != Kind::LostStretch) {
            let shifted = |time: Option<Duration>| {
                Some(time.filter(|_| !is_summed)?.saturating_add(Duration::from_nanos(offset)))
            };
            let mut gap = gap.clone();
            (gap.from, gap.to) = (shifted(gap.from), shifted(gap.to));
            // A pause that goes on into the next segment is still one pause.
            let is_continued = |it: &&mut Gap| (it.kind, it.to) == (Kind::Paused, gap.from);
            let is_pause = gap.kind == Kind::Paused && gap.from.is_some();
            match is_pause.then(|| self.gaps.iter_mut().rfind(is_continued)).flatten() {
                Some(pause) => {
                    pause.amount = pause.amount.zip(gap.amount).map(|(a, b)| a.saturating_add(b));
                    pause.to = gap.to;
                }
                None if gap.from.is_some() => self.gaps.push(gap),
                None => self.add_gap(gap),
            }
        }
        facts.plain_notes().into_iter().for_each(|note| _ = self.notes.intern(note));
        let rate = self.rates.iter().position(|&rate| rate == facts.rate).unwrap_or(0);
        Ok(Placed { columns, offset, rate })
    }

    pub fn finish(mut self, is_summed: bool) -> Facts {
        if self.rates.len() > 1 {
            self.sum.rate = None;
            self.gaps.push(Gap::new(Kind::MixedRates).count(self.rates.len() as u64));
        }
        if is_summed {
            self.sum.untimed = true;
            let of = format!(" of {}", self.sum.target);
            let of = if self.sum.target.is_empty() { "" } else { &of };
            let on = match self.hosts.len() {
                hosts @ 2.. => format!(" on {hosts} hosts"),
                _ => String::new(),
            };
            self.sum.target = format!("{} recordings{of}{on}", self.recordings);
            if self.incomplete > 0 {
                let gap = Gap::new(Kind::Incomplete).amount(self.incomplete, "recordings");
                self.gaps.push(gap.of(self.recordings));
            }
        }
        // A recording with no such gap has stacks too.
        for gap in self.gaps.iter_mut().filter(|gap| gap.unit == "stacks") {
            gap.total = gap.total.map(|total| total.max(self.sum.samples));
        }
        self.sum.notes = self.notes.iter().map(|(_, note)| note.clone()).collect();
        self.sum.set_gaps(self.gaps);
        self.sum
    }

    fn add_events(&mut self, facts: &Facts, columns: &[usize]) {
        for (index, (event, &column)) in facts.events.iter().zip(columns).enumerate() {
            let charged = facts.charged(index);
            add(&mut self.sum.charged[column], charged);
            let sum = &mut self.sum.events[column];
            // A recording that was cut off may lack its totals. The gap for that says so, and the
            // other recordings' rows can still be checked.
            let total = event.total.or((!facts.complete).then_some(charged));
            let total = total.filter(|_| !event.is_level);
            sum.total = sum.total.zip(total).map(|(sum, total)| sum.saturating_add(total));
            add(&mut sum.estimated, event.estimated);
            sum.samples = sum.samples.zip(event.samples).map(|(sum, own)| sum.saturating_add(own));
            sum.precision = sum.precision.min(event.precision);
            if event.attribution == Attribution::Follower {
                sum.attribution = Attribution::Follower;
            }
            if sum.modes.zip(event.modes).is_some_and(|(sum, own)| sum != own) {
                sum.modes = None;
                self.add_gap(Gap::new(Kind::MixedModes).event(&event.name));
            }
        }
    }

    fn add_amounts(&mut self, facts: &Facts) {
        let (sum, observed) = (&mut self.sum, facts.observed);
        add(&mut sum.samples, facts.samples);
        add(&mut sum.cut_short, facts.cut_short);
        add(&mut sum.lost, facts.lost);
        add(&mut sum.throttled, facts.throttled);
        add(&mut sum.threads_ended, facts.threads_ended);
        add(&mut sum.threads_unsampled, facts.threads_unsampled);
        add(&mut sum.observed.hidden_time, observed.hidden_time);
        add(&mut sum.observed.idle_time, observed.idle_time);
        add(&mut sum.observed.brief_threads, observed.brief_threads);
        add(&mut sum.observed.brief_time, observed.brief_time);
        for (sum, time) in
            [(&mut sum.cpu_time, facts.cpu_time), (&mut sum.sampled_time, facts.sampled_time)]
        {
            let time = time.or((!facts.complete).then_some(0));
            *sum = sum.zip(time).map(|(sum, time)| sum.saturating_add(time));
        }
    }

    fn keep_what_is_common(&mut self, facts: &Facts) {
        let sum = &mut self.sum;
        sum.losses_uncounted |= facts.losses_uncounted;
        sum.kernel_hidden |= facts.kernel_hidden;
        sum.idle_counted |= facts.idle_counted;
        sum.untimed |= facts.untimed;
        sum.cpus_unknown |= facts.cpus_unknown;
        sum.of_cpus &= facts.of_cpus;
        for (sum, own) in [
            (&mut sum.target, &facts.target),
            (&mut sum.machine, &facts.machine),
            (&mut sum.boot_id, &facts.boot_id),
            (&mut sum.host, &facts.host),
        ] {
            if sum != own {
                sum.clear();
            }
        }
        sum.labels.retain(|name, value| facts.labels.get(name) == Some(value));
    }

    fn add_gap(&mut self, gap: Gap) {
        let is_alike = |it: &&mut Gap| {
            (it.kind, &it.event, &it.unit) == (gap.kind, &gap.event, &gap.unit) && it.from.is_none()
        };
        // The subject of these is an example of the `count` files, which recordings share.
        let counts_files = matches!(
            gap.kind,
            Kind::NoSymbols
                | Kind::UnprovedFile
                | Kind::NoMatchingFile
                | Kind::NoBuildId
                | Kind::UnusableDwarf
        );
        let is_same = |(place, it): &(usize, &mut Gap)| {
            counts_files
                || place + 1 == MAX_ALIKE_GAPS
                || (&it.subject, &it.cause) == (&gap.subject, &gap.cause)
        };
        let Some((_, known)) = self.gaps.iter_mut().filter(is_alike).enumerate().find(is_same)
        else {
            return self.gaps.push(gap);
        };
        let sum = |a: Option<u64>, b: Option<u64>| {
            a.or(b).map(|_| a.unwrap_or(0).saturating_add(b.unwrap_or(0)))
        };
        (known.amount, known.total) = (sum(known.amount, gap.amount), sum(known.total, gap.total));
        known.count =
            if counts_files { known.count.max(gap.count) } else { sum(known.count, gap.count) };
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// `facts` with every amount at zero.
fn emptied(facts: &Facts) -> Facts {
    let event = |event: &Event| Event {
        total: Some(0),
        estimated: 0,
        samples: event.samples.map(|_| 0),
        ..event.clone()
    };
    Facts {
        events: facts.events.iter().map(event).collect(),
        charged: vec![0; facts.events.len()],
        duration: 0,
        samples: 0,
        cut_short: 0,
        lost: 0,
        throttled: 0,
        cpu_time: Some(0),
        sampled_time: Some(0),
        threads_ended: 0,
        threads_unsampled: 0,
        observed: Default::default(),
        notes: Vec::new(),
        stored: Vec::new(),
        ..facts.clone()
    }
}

/// The place in `expected` of each of `found`. Only the timebase must be in the same place.
pub(crate) fn matching_columns(
    expected: &[Event],
    found: &[Event],
) -> Result<Vec<usize>, DifferentEvents> {
    let has_rows = |event: &Event| event.attribution != Attribution::TotalOnly;
    let mut columns = Vec::new();
    for (index, event) in found.iter().enumerate() {
        let is_same = |&column: &usize| {
            let known = &expected[column];
            (&known.name, &known.unit, known.scale) == (&event.name, &event.unit, event.scale)
                && has_rows(known) == has_rows(event)
                && (column == 0) == (index == 0)
                && !columns.contains(&column)
        };
        let column = (0..expected.len()).find(is_same);
        columns.extend(column);
    }
    if columns.len() == found.len() && found.len() == expected.len() {
        return Ok(columns);
    }
    let names = |events: &[Event]| {
        let name = |it: &Event| it.name.clone() + if has_rows(it) { "" } else { " (total only)" };
        Vec::from_iter(events.iter().map(name)).join(",")
    };
    Err(DifferentEvents { found: names(found), expected: names(expected) })
}
