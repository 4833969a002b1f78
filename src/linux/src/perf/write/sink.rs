//! Where a job's records go: each CPU's buffer, in the version that the client asked for.
//!
//! A buffer that fills drops samples first, then mappings and threads, and keeps room to the end
//! for the readings and for saying what it dropped.

use super::memfd::Writer;
use super::segment::Segment;
use crate::events::Source;
use crate::perf::access::Grant;
use crate::perf::plan::job::{Job, RequestedEvent};
use perfmon_abi::buffer::{
    Branches, Header, Loss, LossKind, Reading, Record, Sample, Sleeper, Switch, ThreadState, Words,
    VERSION_EXTENDED, VERSION_UPSTREAM,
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
    pub grant: Box<dyn Grant>,
    upstream: bool,
    buffers: Vec<CpuBuffer>,
    limits: Limits,
    second_half: bool,
    /// Whether a half that was handed over lacked switches, and that has yet to be made good.
    lost_switches: bool,
}

/// The parts of a sample that go in records of their own.
pub struct Extras<'a> {
    pub registers: Words<'a>,
    pub branches: Branches<'a>,
    /// The id of its cgroup; 0 if unknown.
    pub cgroup: u64,
}

struct CpuBuffer {
    segment: Segment,
    /// The cgroup of the segment's latest sample.
    cgroup: u64,
    /// Losses that are yet to be written.
    pending_losses: Vec<Loss>,
    /// Version 0: how much of each event's count its sample records hold. A reading gives the rest.
    already_reported: HashMap<EventId, u64>,
}

/// How full each kind of record may make a segment.
#[derive(Clone, Copy, Default)]
struct Limits {
    samples: usize,
    tracking: usize,
    readings: usize,
    segment: usize,
}

impl Limits {
    /// The stacks of waits go first, since their times are exact without them.
    fn wait_stacks(self) -> usize {
        self.samples / 2
    }
}

impl Sink {
    pub fn new(job: &Job, grant: Box<dyn Grant>) -> Self {
        let (buffers, limits) = Default::default();
        Self {
            grant,
            upstream: job.upstream,
            buffers,
            limits,
            second_half: false,
            lost_switches: false,
        }
    }

    /// Lets go of the buffers.
    pub fn release(&mut self) {
        self.buffers.clear();
    }

    /// Starts afresh on `writers`, which are those of CPU 0 and up. A flush puts at most `readings`
    /// readings in each.
    pub fn begin(&mut self, writers: Vec<Writer>, events: usize, readings: usize) {
        let size = writers.first().map_or(0, Writer::size);
        let segment = if self.upstream { size } else { size / 2 };
        let for_losses = (LOSS_BYTES * (3 * events + MOST_DETACHED + 2)).min(segment / 8);
        let tracking = segment - for_losses - (READING_BYTES * readings).min(segment / 2);
        let samples = if self.upstream { tracking } else { tracking - tracking / 16 };
        self.limits = Limits { samples, tracking, readings: segment - for_losses, segment };
        self.second_half = false;
        let buffer = |writer| CpuBuffer {
            segment: Segment::new(writer),
            cgroup: 0,
            pending_losses: Vec::new(),
            already_reported: HashMap::new(),
        };
        self.buffers = writers.into_iter().map(buffer).collect();
        if self.upstream {
            // As on Zircon, a running buffer reads as empty.
            self.buffers.iter_mut().for_each(|buffer| buffer.segment.seal(VERSION_UPSTREAM));
        }
    }

    /// A sample of `requested`, whose followers are `followers`.
    pub fn sample(
        &mut self,
        cpu: u32,
        time: u64,
        requested: &RequestedEvent,
        sample: Sample<'_>,
        followers: &[EventId],
        Extras { registers, branches, cgroup }: Extras<'_>,
    ) {
        let mut record = Record::Sample(sample);
        self.grant.censor(&mut record);
        let branches = requested.last_branch.then(|| {
            let mut record =
                Record::LastBranch { event: requested.id, aspace: sample.pid.into(), branches };
            self.grant.censor(&mut record);
            record
        });
        // A client that may not see the sample's own registers may not see the rest.
        let registers = matches!(record, Record::Sample(Sample { registers: Some(_), .. }))
            .then_some(Record::Registers(registers));
        let is_of_wait = matches!(requested.event.source, Source::Waits(_));
        let limit = if is_of_wait { self.limits.wait_stacks() } else { self.limits.samples };
        let buffer = &mut self.buffers[cpu as usize];
        let in_cgroup = (cgroup != buffer.cgroup).then_some(Record::InCgroup { id: cgroup });
        let written = match record {
            Record::Sample(sample) if self.upstream => {
                buffer.upstream_sample(time, requested, sample, followers, branches, limit)
            }
            _ => buffer.segment.append(
                time,
                in_cgroup.into_iter().chain(registers).chain([record]).chain(branches),
                limit,
            ),
        };
        match written {
            Some(()) => buffer.cgroup = cgroup,
            None => self.overflow(Some(cpu), requested.id, LossKind::Samples),
        }
    }

    pub fn switch(&mut self, cpu: u32, time: u64, switch: Switch) {
        // No later record would make up for a thread's last.
        let is_last = switch.is == ThreadState::Absent;
        let limit = if is_last { self.limits.tracking } else { self.limits.samples };
        let mut record = Record::Switch(switch);
        self.grant.censor(&mut record);
        if self.buffer(Some(cpu)).segment.append(time, [record], limit).is_none() {
            self.overflow(Some(cpu), EventId::NONE, LossKind::Switches);
        }
    }

    pub fn take_lost_switches(&mut self) -> bool {
        std::mem::take(&mut self.lost_switches)
    }

    /// If it finds no room, the client sees a wait with no stack.
    pub fn sleeper(&mut self, cpu: u32, time: u64, sleeper: Sleeper<'_>) {
        let (record, limit) = (Record::Sleeper(sleeper), self.limits.wait_stacks());
        let _ = self.buffer(Some(cpu)).segment.append(time, [record], limit);
    }

    /// A mapping, a thread, a cgroup, or the count of a thread or a cgroup.
    pub fn track(&mut self, cpu: Option<u32>, time: u64, mut record: Record<'_>) {
        let limit = self.limits.tracking;
        self.grant.censor(&mut record);
        if self.buffer(cpu).segment.append(time, [record], limit).is_none() {
            match record {
                Record::Reading(reading) | Record::CgroupReading { reading, .. } => {
                    self.overflow(cpu, reading.event, LossKind::Readings)
                }
                _ => self.overflow(cpu, EventId::NONE, LossKind::Tracking),
            }
        }
    }

    #[inline]
    pub fn reading(
        &mut self,
        cpu: Option<u32>,
        time: u64,
        requested: &RequestedEvent,
        reading: Reading,
    ) {
        let mut record = Record::Reading(Reading { on_cpu: cpu.is_some(), ..reading });
        self.grant.censor(&mut record);
        let (upstream, limit) = (self.upstream, self.limits.readings);
        let buffer = self.buffer(cpu);
        if upstream {
            let Some(upstream) = buffer.upstream_reading(requested, reading) else { return };
            record = upstream;
        }
        if buffer.segment.append(time, [record], limit).is_none() {
            self.overflow(cpu, requested.id, LossKind::Readings);
        }
    }

    /// A loss whose place among the other records matters.
    pub fn lose_at(&mut self, cpu: Option<u32>, time: u64, loss: Loss) {
        let mut record = Record::Loss(loss);
        self.grant.censor(&mut record);
        let limit = if self.upstream { 0 } else { self.limits.tracking };
        if let (None, Record::Loss(loss)) =
            (self.buffer(cpu).segment.append(time, [record], limit), record)
        {
            self.lose(cpu, loss.event, loss.kind, loss.amount);
        }
    }

    /// A loss that is added to others of its kind, and written when the segment is handed over.
    pub fn lose(&mut self, cpu: Option<u32>, event: EventId, kind: LossKind, amount: u64) {
        let pending_losses = &mut self.buffer(cpu).pending_losses;
        // An amount of 0 is unknown, and would vanish in a sum.
        let is_alike =
            |it: &&mut Loss| (it.event, it.kind, it.amount == 0) == (event, kind, amount == 0);
        if kind == LossKind::Detached {
            if pending_losses.iter().filter(|loss| loss.kind == kind).count() >= MOST_DETACHED {
                return self.lose(cpu, EventId::NONE, LossKind::Tracking, 1);
            }
        } else if kind == LossKind::CpuAdded {
            // The amount is a CPU's number.
            pending_losses.retain(|loss| (loss.kind, loss.amount) != (kind, amount));
        } else if let Some(loss) = pending_losses.iter_mut().find(is_alike) {
            loss.amount += amount;
            return;
        }
        pending_losses.push(Loss { event, kind, amount });
    }

    fn overflow(&mut self, cpu: Option<u32>, event: EventId, kind: LossKind) {
        self.buffer(cpu).segment.flags |= Header::FULL;
        self.lose(cpu, event, kind, 1);
    }

    #[inline]
    fn buffer(&mut self, cpu: Option<u32>) -> &mut CpuBuffer {
        &mut self.buffers[cpu.unwrap_or(0) as usize]
    }

    /// Completes the halves that were being written, and turns to the others.
    #[inline]
    pub fn hand_over(&mut self, now: u64) -> Flushed {
        let flushed = Flushed { second_half: self.second_half, buffers: self.buffers.len() as u32 };
        self.second_half = !self.second_half;
        let size = self.limits.segment;
        for CpuBuffer { segment, cgroup, pending_losses, .. } in &mut self.buffers {
            *cgroup = 0;
            self.lost_switches |= pending_losses.iter().any(|it| it.kind == LossKind::Switches);
            pending_losses
                .retain(|&loss| segment.append(now, [Record::Loss(loss)], size).is_none());
            if !pending_losses.is_empty() {
                segment.flags |= Header::FULL;
            }
            segment.seal(VERSION_EXTENDED);
            segment.begin(if self.second_half { size } else { 0 });
        }
        flushed
    }

    /// Completes version-0 buffers, whose flags are all that can tell of a loss.
    pub fn finish_upstream(&mut self) {
        for CpuBuffer { segment, pending_losses, .. } in &mut self.buffers {
            for loss in pending_losses.drain(..) {
                segment.flags |= match loss.kind {
                    LossKind::Samples => Header::FULL,
                    _ => Header::UNDERCOUNTED,
                };
            }
            segment.seal(VERSION_UPSTREAM);
        }
    }
}

impl CpuBuffer {
    /// The records that Zircon writes at an overflow, in its order.
    fn upstream_sample(
        &mut self,
        time: u64,
        requested: &RequestedEvent,
        sample: Sample<'_>,
        followers: &[EventId],
        branches: Option<Record<'_>>,
        limit: usize,
    ) -> Option<()> {
        let (event, aspace) = (requested.id, sample.pid.into());
        let tick = match requested.pc {
            true => Record::Pc { event, aspace, pc: sample.pc },
            false => Record::Tick { event },
        };
        let increases = || followers.iter().copied().zip(sample.followers.iter());
        let records = std::iter::once(tick)
            .chain(increases().map(|(event, count)| Record::Count { event, count }))
            .chain(branches);
        self.segment.append(time, records, limit)?;
        for (event, count) in increases().chain([(event, sample.period)]) {
            *self.already_reported.entry(event).or_default() += count;
        }
        Some(())
    }

    /// `None` for an event that never had a counter, since a count of 0 would be false.
    fn upstream_reading(
        &mut self,
        requested: &RequestedEvent,
        reading: Reading,
    ) -> Option<Record<'static>> {
        if reading.running < reading.enabled {
            self.segment.flags |= Header::UNDERCOUNTED;
            if reading.running == 0 {
                return None;
            }
        }
        let event = requested.id;
        let mut value =
            reading.value.saturating_sub(self.already_reported.remove(&event).unwrap_or(0));
        // A client that resolved a name was told its scale. A table's event has the table's unit.
        if event.group() != Some(Group::Linux) && requested.event.scale != 1.0 {
            value = (value as f64 * requested.event.scale).round() as u64;
        }
        Some(match requested.event.kind {
            Kind::Gauge => Record::Value { event, value },
            _ => Record::Count { event, count: value },
        })
    }
}
