//! Where a run's records go: each CPU's buffer, in the version that the client asked for.
//!
//! A buffer that fills drops samples first, then mappings and threads, and keeps room to the end
//! for the readings and for saying what it dropped.

use super::gate::Pass;
use super::job::{Job, Wanted};
use super::memfd::Writer;
use super::page::Page;
use perfmon_abi::buffer::{
    Branches, Header, Loss, LossKind, Reading, Record, Sample, VERSION_EXTENDED, VERSION_UPSTREAM,
};
use perfmon_abi::extended::{Flushed, Kind};
use perfmon_abi::{EventId, Group};
use std::collections::HashMap;

/// Sizes with a time record.
const READING_BYTES: usize = 12 + 44;
const LOSS_BYTES: usize = 12 + 16;
/// The threads that one flush reports as detached. Any more count as lost tracking.
const MOST_DETACHED: usize = 16;

pub struct Sink {
    pub pass: Box<dyn Pass>,
    upstream: bool,
    lanes: Vec<Lane>,
    limits: Limits,
    second_half: bool,
}

struct Lane {
    page: Page,
    /// Losses that are yet to be written.
    owed: Vec<Loss>,
    /// Version 0: how much of each event's next reading its ticks and counts have already given.
    given: HashMap<EventId, u64>,
}

/// How full each kind of record may make a page.
#[derive(Clone, Copy, Default)]
struct Limits {
    samples: usize,
    tracking: usize,
    readings: usize,
    page: usize,
}

impl Sink {
    pub fn new(job: &Job, pass: Box<dyn Pass>) -> Self {
        let (lanes, limits) = Default::default();
        Self { pass, upstream: job.upstream, lanes, limits, second_half: false }
    }

    /// Lets go of the buffers.
    pub fn release(&mut self) {
        self.lanes.clear();
    }

    /// Starts afresh on `writers`, which are those of CPU 0 and up. A flush puts at most `readings`
    /// readings in each.
    pub fn begin(&mut self, writers: Vec<Writer>, events: usize, readings: usize) {
        let size = writers.first().map_or(0, Writer::size);
        let page = if self.upstream { size } else { size / 2 };
        let for_losses = (LOSS_BYTES * (3 * events + MOST_DETACHED + 2)).min(page / 8);
        let tracking = page - for_losses - (READING_BYTES * readings).min(page / 2);
        let samples = if self.upstream { tracking } else { tracking - tracking / 16 };
        self.limits = Limits { samples, tracking, readings: page - for_losses, page };
        self.second_half = false;
        let lane =
            |writer| Lane { page: Page::new(writer), owed: Vec::new(), given: HashMap::new() };
        self.lanes = writers.into_iter().map(lane).collect();
        if self.upstream {
            // As on Zircon, a running buffer reads as empty.
            self.lanes.iter_mut().for_each(|lane| lane.page.seal(VERSION_UPSTREAM));
        }
    }

    /// A sample of `wanted`, whose followers are `followers`.
    pub fn sample(
        &mut self,
        cpu: u32,
        time: u64,
        wanted: &Wanted,
        sample: Sample<'_>,
        followers: &[EventId],
        branches: Branches<'_>,
    ) {
        let mut record = Record::Sample(sample);
        self.pass.censor(&mut record);
        let (lane, limit) = (&mut self.lanes[cpu as usize], self.limits.samples);
        let written = match record {
            Record::Sample(sample) if self.upstream => {
                lane.upstream_sample(time, wanted, sample, followers, branches, limit)
            }
            _ => lane.page.append(time, [record], limit),
        };
        if written.is_none() {
            self.overflow(Some(cpu), wanted.id, LossKind::Samples);
        }
    }

    /// A mapping, a thread or a thread's last count.
    pub fn track(&mut self, cpu: Option<u32>, time: u64, mut record: Record<'_>) {
        let limit = self.limits.tracking;
        self.pass.censor(&mut record);
        if self.lane(cpu).page.append(time, [record], limit).is_none() {
            match record {
                Record::Reading(reading) => self.overflow(cpu, reading.event, LossKind::Readings),
                _ => self.overflow(cpu, EventId::NONE, LossKind::Tracking),
            }
        }
    }

    #[inline]
    pub fn reading(&mut self, cpu: Option<u32>, time: u64, wanted: &Wanted, reading: Reading) {
        let mut record = Record::Reading(Reading { on_cpu: cpu.is_some(), ..reading });
        self.pass.censor(&mut record);
        let (upstream, limit) = (self.upstream, self.limits.readings);
        let lane = self.lane(cpu);
        if upstream {
            let Some(upstream) = lane.upstream_reading(wanted, reading) else { return };
            record = upstream;
        }
        if lane.page.append(time, [record], limit).is_none() {
            self.overflow(cpu, wanted.id, LossKind::Readings);
        }
    }

    /// A loss whose place among the other records matters.
    pub fn lose_at(&mut self, cpu: Option<u32>, time: u64, loss: Loss) {
        let mut record = Record::Loss(loss);
        self.pass.censor(&mut record);
        let limit = if self.upstream { 0 } else { self.limits.tracking };
        if let (None, Record::Loss(loss)) =
            (self.lane(cpu).page.append(time, [record], limit), record)
        {
            self.lose(cpu, loss.event, loss.kind, loss.amount);
        }
    }

    /// A loss that is added to others of its kind, and written when the page is handed over.
    pub fn lose(&mut self, cpu: Option<u32>, event: EventId, kind: LossKind, amount: u64) {
        let owed = &mut self.lane(cpu).owed;
        // An amount of 0 is unknown, and would vanish in a sum.
        let is_alike =
            |it: &&mut Loss| (it.event, it.kind, it.amount == 0) == (event, kind, amount == 0);
        if kind == LossKind::Detached {
            if owed.iter().filter(|loss| loss.kind == kind).count() >= MOST_DETACHED {
                return self.lose(cpu, EventId::NONE, LossKind::Tracking, 1);
            }
        } else if let Some(loss) = owed.iter_mut().find(is_alike) {
            loss.amount += amount;
            return;
        }
        owed.push(Loss { event, kind, amount });
    }

    fn overflow(&mut self, cpu: Option<u32>, event: EventId, kind: LossKind) {
        self.lane(cpu).page.flags |= Header::FULL;
        self.lose(cpu, event, kind, 1);
    }

    #[inline]
    fn lane(&mut self, cpu: Option<u32>) -> &mut Lane {
        &mut self.lanes[cpu.unwrap_or(0) as usize]
    }

    /// Completes the halves that were being written, and turns to the others.
    #[inline]
    pub fn hand_over(&mut self, now: u64) -> Flushed {
        let flushed = Flushed { second_half: self.second_half, buffers: self.lanes.len() as u32 };
        self.second_half = !self.second_half;
        let size = self.limits.page;
        for Lane { page, owed, .. } in &mut self.lanes {
            owed.retain(|&loss| page.append(now, [Record::Loss(loss)], size).is_none());
            if !owed.is_empty() {
                page.flags |= Header::FULL;
            }
            page.seal(VERSION_EXTENDED);
            page.begin(if self.second_half { size } else { 0 });
        }
        flushed
    }

    /// Completes version-0 buffers, whose flags are all that can tell of a loss.
    pub fn finish_upstream(&mut self) {
        for Lane { page, owed, .. } in &mut self.lanes {
            for loss in owed.drain(..) {
                page.flags |= match loss.kind {
                    LossKind::Samples => Header::FULL,
                    _ => Header::UNDERCOUNTED,
                };
            }
            page.seal(VERSION_UPSTREAM);
        }
    }
}

impl Lane {
    /// The records that Zircon writes at an overflow, in its order.
    fn upstream_sample(
        &mut self,
        time: u64,
        wanted: &Wanted,
        sample: Sample<'_>,
        followers: &[EventId],
        branches: Branches<'_>,
        limit: usize,
    ) -> Option<()> {
        let (event, aspace) = (wanted.id, sample.pid.into());
        let tick = match wanted.pc {
            true => Record::Pc { event, aspace, pc: sample.pc },
            false => Record::Tick { event },
        };
        let increases = || followers.iter().copied().zip(sample.followers.iter());
        let records = std::iter::once(tick)
            .chain(increases().map(|(event, count)| Record::Count { event, count }))
            .chain(wanted.last_branch.then_some(Record::LastBranch { event, aspace, branches }));
        self.page.append(time, records, limit)?;
        for (event, count) in increases().chain([(event, sample.period)]) {
            *self.given.entry(event).or_default() += count;
        }
        Some(())
    }

    /// `None` for an event that never had a counter, since a count of 0 would be false.
    fn upstream_reading(&mut self, wanted: &Wanted, reading: Reading) -> Option<Record<'static>> {
        if reading.running < reading.enabled {
            self.page.flags |= Header::UNDERCOUNTED;
            if reading.running == 0 {
                return None;
            }
        }
        let event = wanted.id;
        let mut value = reading.value.saturating_sub(self.given.remove(&event).unwrap_or(0));
        // A client that resolved a name was told its scale. A table's event has the table's unit.
        if event.group() != Some(Group::Linux) && wanted.event.scale != 1.0 {
            value = (value as f64 * wanted.event.scale).round() as u64;
        }
        Some(match wanted.event.kind {
            Kind::Gauge => Record::Value { event, value },
            _ => Record::Count { event, count: value },
        })
    }
}
