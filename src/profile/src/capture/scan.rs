//! A first pass over a capture: it finds any damage, and learns what the buffers hold.

use super::counter::Counter;
use super::names;
use perfmon::gap::{self, Gap, Kind};
use perfmon::{Capture, Details, Entry, EventId, FileError, Reader, Record};
use std::collections::BTreeMap;
use std::path::Path;

/// Far more than the 32 that a session can have.
const MAX_EVENTS: usize = 256;
/// The share of a sampled event that may be in no sample before that needs saying.
const UNSAMPLED_TOLERANCE: f64 = 0.05;

/// A capture that has been read once, and is intact.
#[derive(Debug)]
pub struct Scan {
    pub(crate) capture: Capture,
    /// The events that have records: the timebase, then the others that take samples, then the rest.
    pub(crate) counters: Vec<Counter>,
    pub(crate) iterations: Vec<Iteration>,
    /// `None` if the headers give no usable rate.
    pub(crate) ticks_per_second: Option<u64>,
    pub(crate) arch: u16,
    pub(crate) full_buffers: u64,
    /// For each of those: its iteration, its CPU and the tick of its last record.
    pub(crate) filled_at: Vec<(u32, u32, u64)>,
    pub(crate) undercounted: bool,
    /// How many of each event the readers left out.
    false_ticks: BTreeMap<EventId, u64>,
    gaps: Vec<Gap>,
    notes: Vec<String>,
}

/// When an iteration ran, in ticks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Iteration {
    /// No record marks the start, so this is only an estimate. It is not after any record.
    pub start: u64,
    pub stop: u64,
}

impl Scan {
    /// Reads all of the capture whose `.cpsession` is at `path`, one buffer at a time.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let capture = Capture::open(path)?;
        let details = capture.details()?;
        let mut scan = Self {
            capture: capture.clone(),
            counters: Vec::new(),
            iterations: Vec::new(),
            ticks_per_second: None,
            arch: 0,
            full_buffers: 0,
            filled_at: Vec::new(),
            undercounted: false,
            false_ticks: BTreeMap::new(),
            gaps: Vec::new(),
            notes: Vec::new(),
        };
        for iteration in 0..capture.result().num_iterations {
            let mut run = Iteration { start: u64::MAX, stop: 0 };
            for cpu in 0..capture.result().num_traces {
                let file = capture.buffer(iteration, cpu)?;
                let reader = file.reader()?;
                scan.add_header(&reader);
                let (is_full, mut last) = (reader.is_full(), 0);
                for entry in reader {
                    let entry = entry.map_err(|damage| file.error(damage))?;
                    last = entry.time.max(0) as u64;
                    scan.add_entry(entry, &mut run);
                }
                scan.filled_at.extend(is_full.then_some((iteration, cpu, last)));
            }
            let seconds = details.as_ref().map_or(0, |details| details.duration);
            let least = scan.ticks_per_second.unwrap_or(0).saturating_mul(seconds.into());
            run.start = run.start.min(run.stop.saturating_sub(least));
            scan.iterations.push(run);
        }
        scan.describe(details);
        Ok(scan)
    }

    /// What a reader must know before trusting the numbers, as sentences.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What the capture missed, but for what a recording works out from its totals.
    pub(crate) fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// Calls `visit` on each record of one buffer.
    pub(crate) fn visit<E: From<FileError>>(
        &self,
        iteration: u32,
        cpu: u32,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let file = self.capture.buffer(iteration, cpu)?;
        file.reader()?.try_for_each(|entry| visit(entry.map_err(|damage| file.error(damage))?))
    }

    /// The position of `id` in [`Self::counters`].
    pub(crate) fn position(&self, id: EventId) -> Option<usize> {
        self.counters.iter().position(|counter| counter.id == id)
    }

    fn add_header(&mut self, reader: &Reader<'_>) {
        let rate = u64::try_from(reader.ticks_per_second()).ok().filter(|&rate| rate > 0);
        self.ticks_per_second = self.ticks_per_second.or(rate);
        self.arch = self.arch.max(reader.arch());
        self.full_buffers += u64::from(reader.is_full());
        self.undercounted |= reader.is_undercounted();
        for event in reader.false_ticks() {
            *self.false_ticks.entry(event).or_default() += 1;
        }
    }

    fn add_entry(&mut self, entry: Entry<'_>, run: &mut Iteration) {
        let time = entry.time.max(0) as u64;
        (run.start, run.stop) = (run.start.min(time), run.stop.max(time));
        let (id, samples, counted, gauge) = match entry.record {
            Record::Tick { event } | Record::Pc { event, .. } => (event, 1, 0, false),
            Record::Count { event, count } => (event, 0, count, false),
            Record::Value { event, .. } => (event, 0, 0, true),
            Record::Time { .. } | Record::LastBranch { .. } => return,
            _ => return self.add_once(Kind::ExtendedRecords),
        };
        if let Some(counter) = self.counters.iter_mut().find(|counter| counter.id == id) {
            counter.samples += samples;
            counter.counted = counter.counted.saturating_add(counted);
            counter.gauge |= gauge;
        } else if self.counters.len() == MAX_EVENTS {
            self.add_once(Kind::TooManyEvents);
        } else {
            self.counters.push(Counter {
                id,
                group: String::new(),
                name: format!("event {id}"),
                unit: String::new(),
                scale: 1.0,
                rate: None,
                timebase: false,
                samples,
                counted,
                gauge,
            });
        }
    }

    fn describe(&mut self, details: Option<Details>) {
        if self.full_buffers > 0 {
            let all = self.iterations.len() as u64 * u64::from(self.capture.result().num_traces);
            self.gaps.push(
                Gap::new(Kind::FullBuffers).count(self.full_buffers).subject(all.to_string()),
            );
        }
        if self.undercounted {
            self.add_once(Kind::Undercounted);
        }
        if self.ticks_per_second.is_none() {
            self.add_once(Kind::NoClockRate);
        }
        // A sample soon follows the start, but a tally's only records are at its end.
        if details.is_none() && !self.counters.iter().any(Counter::is_sampled) {
            self.add_once(Kind::NoDuration);
        }
        self.gaps.extend(match details {
            Some(details) => names::from_details(&mut self.counters, &details),
            None => names::from_tables(&mut self.counters, self.capture.result(), self.arch),
        });
        self.counters.sort_by_key(|counter| (!counter.timebase, !counter.is_sampled()));

        for (&id, &count) in self.false_ticks.iter().take(MAX_EVENTS) {
            let name = self.position(id).map(|index| self.counters[index].full_name());
            let name = name.unwrap_or_else(|| format!("event {id}"));
            self.gaps.push(Gap::new(Kind::FalseTicks).event(name).count(count));
        }
        let no_rate = self.counters.iter().filter(|it| it.is_sampled() && it.rate.is_none());
        self.gaps.extend(no_rate.map(|it| Gap::new(Kind::NoRate).event(it.full_name())));

        let unsampled = self.counters.iter().filter_map(|counter| {
            let sampled = counter.samples.saturating_mul(counter.rate?.into());
            let gap = Gap::new(Kind::Unsampled).event(counter.full_name());
            let gap =
                gap.amount(counter.counted, "events").of(sampled.saturating_add(counter.counted));
            (gap.share()? > UNSAMPLED_TOLERANCE).then_some(gap)
        });
        self.notes = gap::notes(&Vec::from_iter(self.gaps.iter().cloned().chain(unsampled)));
    }

    fn add_once(&mut self, kind: Kind) {
        if self.gaps.iter().all(|gap| gap.kind != kind) {
            self.gaps.push(Gap::new(kind));
        }
    }
}
