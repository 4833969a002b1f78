//! A session on this machine, as a source.

mod caused_maps;
mod cgroups;
mod host;
mod mapped_file;
pub(crate) mod maps;
mod options;
mod origin;
mod plan;
mod runtimes;
mod stack_watcher;
mod usage;
mod waits;

pub use caused_maps::CausedMaps;
pub(crate) use host::LiveHost;
pub(crate) use mapped_file::Search;
pub use options::Options;
pub(crate) use origin::{nanoseconds, Origin};

use super::{Batch, Location, LostStretches, Record, Sample, WaitPlan};
use crate::model::{Attribution, Facts, Modes};
use cgroups::CgroupNames;
use perfmon::buffer::{self, Loss, LossKind};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{Pauser, Scope, Stream, Tally};
use perfmon::{Merged, ReadError, Refusal};
use perfmon_linux::system::Hierarchy;
use plan::Plan;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use usage::Usage;

pub(crate) enum FlushError {
    Controller(Refusal),
    Buffer(ReadError),
}

pub(crate) struct Session {
    stream: Stream,
    tally: Tally,
    plan: Plan,
    origin: Origin,
    host: LiveHost,
    cgroups: CgroupNames,
    /// Kept only where the timebase leaves some of the time out.
    usage: Option<Usage>,
    losses: Losses,
    /// The weight of the idle thread's samples.
    sampled_idle: u64,
    stopped: Option<u64>,
    /// When the counters were last read, and when the segment that is being accounted for began.
    flushed: u64,
    segment_start: u64,
}

#[derive(Default)]
struct Losses {
    /// For each event.
    samples: Vec<u64>,
    stretches: LostStretches,
    throttled: u64,
    dropped: u64,
    uncounted: bool,
    unknown_kind: bool,
}

impl Session {
    /// Opens the counters and starts them.
    pub fn start(mut stream: Stream, options: &Options) -> Result<(Self, Facts), Refusal> {
        let (mut plan, mut facts) = plan::stage(&mut stream, options)?;
        if let Err(refusal) = perfmon_linux::system::check_clock() {
            plan.gaps.push(Gap::new(Kind::Caveat).cause(refusal));
        }
        let origin = Origin::now();
        facts.started = origin.on_wall_clock() as u64;
        let (host, modes) = (LiveHost::new(origin), plan.sampled_modes);
        let leaves_time_out =
            facts.events[0].unit == "ns" && (modes != Modes::Both || facts.of_cpus);
        let usage = (plan.is_cycles || leaves_time_out)
            .then(|| Usage::new(options.scope.clone(), modes, plan.is_cycles, &host));
        stream.start()?;
        let losses = Losses { samples: vec![0; plan.columns.len()], ..Losses::default() };
        let tally = Tally::new(&stream);
        let session = Self {
            stream,
            tally,
            plan,
            origin,
            host,
            cgroups: CgroupNames::default(),
            usage,
            losses,
            sampled_idle: 0,
            stopped: None,
            flushed: 0,
            segment_start: 0,
        };
        Ok((session, facts))
    }

    /// Has totals and losses count from the latest flush, and returns the time of that.
    pub fn begin_segment(&mut self) -> u64 {
        self.tally.clear();
        self.usage.iter_mut().for_each(Usage::clear);
        self.losses = Losses { samples: vec![0; self.losses.samples.len()], ..Losses::default() };
        (self.sampled_idle, self.segment_start) = (0, self.flushed);
        self.segment_start
    }

    pub fn pauser(&self) -> Pauser {
        self.stream.pauser()
    }

    /// The segment so far, on the samples' clock.
    fn segment(&self) -> Range<u64> {
        self.origin.plus(self.segment_start)..self.origin.plus(self.flushed)
    }

    /// Whether the whole segment lies in a pause, so that nothing in it was to be counted.
    fn is_all_paused(&self) -> bool {
        let (segment, pauses) = (self.segment(), self.stream.pauses());
        !pauses.is_empty() && pauses.time_within(segment.clone()) == segment.end - segment.start
    }

    pub fn segment_start(&self) -> u64 {
        self.segment_start
    }

    pub fn host(&self) -> &LiveHost {
        &self.host
    }

    /// How much of the stack each sample copies.
    pub fn stack_bytes(&self) -> u32 {
        self.plan.stack_bytes
    }

    /// How long a busy CPU takes to copy `bytes` of stacks, if that is known.
    pub fn time_to_fill(&self, bytes: u64) -> Duration {
        let samples = bytes / u64::from(self.plan.stack_bytes).max(1);
        match self.plan.frequency {
            Some(hertz) => Duration::from_micros(samples * 1_000_000 / hertz.max(1)),
            None => Duration::MAX,
        }
    }

    /// Has samples copy more of the stack from now on, where that can be done.
    pub fn grow_stacks(&mut self) {
        // What is cut short without it is a gap of its own.
        let _ = self.stream.grow_stacks();
    }

    /// `None` unless waits are recorded.
    pub fn wait_plan(&self) -> Option<WaitPlan> {
        self.plan.waits.map(|(_, plan)| plan)
    }

    /// The command that is about to begin, if that is what is measured.
    pub fn command(&self) -> Option<u32> {
        match *self.stream.scope() {
            Scope::Command(pid) => Some(pid),
            _ => None,
        }
    }

    /// The processes that are measured and had begun before. Linux reports only new mappings.
    pub fn already_running(&self) -> Vec<u32> {
        match self.stream.scope() {
            Scope::Command(_) => Vec::new(),
            Scope::Processes(pids) => pids.clone(),
            &Scope::Thread(tid) => Vec::from_iter(self.host.process_of(tid)),
            Scope::Threads(tids) => {
                let pids = tids.iter().filter_map(|&tid| self.host.process_of(tid));
                Vec::from_iter(BTreeSet::from_iter(pids))
            }
            Scope::Cgroups { ids, .. } => Hierarchy::find()
                .and_then(|hierarchy| Ok(hierarchy.processes(hierarchy.outermost(ids)?)))
                .unwrap_or_default(),
            _ => self.host.processes(),
        }
    }

    /// Has the JVM `pid` write its perf map, if it was attached to. Returns the files that are new.
    pub fn ask_jvm(&mut self, pid: u32) -> Vec<PathBuf> {
        let is_attached = self.command().is_none() && !self.stream.scope().is_cpus();
        let Some(process) = self.host.directory(pid).filter(|_| is_attached) else {
            return Vec::new();
        };
        let mut paths = runtimes::map_paths(pid, Some(&process));
        paths.retain(|path| !path.exists());
        self.plan.gaps.extend(runtimes::ask_jvm(&process).err().map(|gap| *gap));
        paths
    }

    /// An empty set, of maps that are written from the start of the session on.
    pub fn caused_maps(&self) -> CausedMaps {
        CausedMaps::since(self.origin)
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// Stops the counters. One more flush gives the rest.
    pub fn stop(&mut self) -> Result<(), Refusal> {
        self.stream.stop()?;
        self.stopped = Some(self.origin.elapsed());
        self.usage.iter_mut().for_each(|usage| usage.update(&self.stream.pauses(), &self.host));
        Ok(())
    }

    /// Moves the end of a session that has stopped back to `time`.
    pub fn end_at(&mut self, time: Instant) {
        if let Some(stopped) = &mut self.stopped {
            let ago = time.elapsed().as_nanos() as u64;
            *stopped =
                self.origin.elapsed().saturating_sub(ago).min(*stopped).max(self.segment_start);
            self.flushed = *stopped;
        }
    }

    /// Compares the counts with the user and system time of a command that has ended. Only that
    /// shows whether Linux stopped measuring part of it.
    pub fn command_used(&mut self, user: Duration, system: Duration) {
        if !self.stream.pauses().is_empty() {
            return;
        }
        if let Some(gap) = self.tally.unseen(user, system) {
            self.tally.qualify(gap);
        }
        self.usage.iter_mut().for_each(|usage| usage.ended(user, system));
    }

    /// The records since the previous flush.
    pub fn flush(&mut self) -> Result<(Batch<'_>, &LiveHost), FlushError> {
        if self.stopped.is_none() {
            self.usage.iter_mut().for_each(|usage| usage.update(&self.stream.pauses(), &self.host));
        }
        let flushed = self.stream.flush().map_err(FlushError::Controller)?;
        self.flushed = self.stopped.unwrap_or_else(|| self.origin.elapsed());
        let readers =
            flushed.readers().collect::<Result<Vec<_>, _>>().map_err(FlushError::Buffer)?;
        readers.iter().for_each(|reader| self.tally.add_header(reader));
        let (mut batch, mut weights) = (Batch::default(), vec![0; self.plan.event_count()]);
        // The position in the batch of each CPU's latest sample.
        let mut latest = FxHashMap::default();
        // The registers of each CPU's next sample.
        let mut registers = FxHashMap::default();
        // The cgroup of each CPU's next sample.
        let mut cgroups = FxHashMap::default();
        self.cgroups.begin_flush();
        for entry in Merged::new(readers) {
            let entry = entry.map_err(FlushError::Buffer)?;
            self.tally.add_entry(&entry);
            let time = self.origin.since(entry.time.max(0) as u64);
            batch.end = batch.end.max(time);
            match entry.record {
                buffer::Record::Registers(values) => _ = registers.insert(entry.cpu, values),
                buffer::Record::InCgroup { id } => {
                    _ = cgroups.insert(entry.cpu, self.cgroups.get(id))
                }
                buffer::Record::NewCgroup { id, path } => self.cgroups.add(id, path),
                buffer::Record::Sample(sample) => {
                    let registers = registers.remove(&entry.cpu).unwrap_or_default();
                    if let Some((_, waits)) = self.plan.waits.filter(|it| it.0 == sample.event) {
                        let (pid, tid, stack) =
                            (sample.pid, sample.tid, Location::Stack(sample.into()));
                        let sample = Sample::new(entry.cpu, pid, tid, waits.column, stack);
                        let cgroup = cgroups.get(&entry.cpu).cloned().flatten();
                        batch.push_sample(time, Sample { registers, cgroup, ..sample }, &[]);
                        continue;
                    }
                    let Some(event) = self.plan.column_of(sample.event) else { continue };
                    self.losses.stretches.kept(entry.cpu, time);
                    let mut rises = sample.followers.iter();
                    for (weight, column) in weights.iter_mut().zip(&self.plan.columns) {
                        let follows = column.attribution == Attribution::Follower;
                        *weight = if follows { rises.next().unwrap_or(0) } else { 0 };
                    }
                    weights[event] = sample.period;
                    if (sample.pid, event) == (0, 0) {
                        self.sampled_idle = self.sampled_idle.saturating_add(sample.period);
                    }
                    let location = Location::Stack(sample.into());
                    let sample =
                        Sample::new(entry.cpu, sample.pid, sample.tid, event as u16, location);
                    let cgroup = cgroups.get(&entry.cpu).cloned().flatten();
                    let sample = Sample { registers, cgroup, ..sample };
                    latest.insert(entry.cpu, batch.push_sample(time, sample, &weights));
                }
                buffer::Record::LastBranch { branches, .. } => {
                    if let Some(sample) = latest.remove(&entry.cpu) {
                        batch.set_branches(sample, branches.iter());
                    }
                }
                // Every process outside our pid namespace has the id 0, so theirs cannot be told apart.
                buffer::Record::Mapping(mapping) if mapping.pid != 0 => {
                    batch.push(time, Record::Mapping(mapping));
                }
                buffer::Record::Thread(thread) if thread.pid != 0 => {
                    batch.push(time, Record::Thread(thread));
                }
                buffer::Record::Switch(switch) => {
                    let switch =
                        buffer::Switch { since: self.origin.since(switch.since), ..switch };
                    batch.push(time, Record::Switch { cpu: entry.cpu, switch });
                }
                buffer::Record::Sleeper(sleeper) => {
                    batch.push(time, Record::Sleeper(self.origin.of_sleeper(sleeper)));
                }
                buffer::Record::Loss(Loss { kind: LossKind::Switches, .. }) => {
                    batch.push(time, Record::SwitchesLost);
                }
                buffer::Record::Loss(Loss { kind: LossKind::Tracking, .. }) => {
                    batch.push(time, Record::TrackingLost);
                }
                buffer::Record::Loss(loss) => self.losses.add(loss, entry.cpu, time, &self.plan),
                _ => {}
            }
        }
        Ok((batch, &self.host))
    }

    /// Brings the totals and losses in `facts` up to the latest flush.
    pub fn account(&self, facts: &mut Facts) {
        facts.duration = self.flushed - self.segment_start;
        for (event, column) in facts.events.iter_mut().zip(&self.plan.columns) {
            let count = self.tally.total(column.staged);
            event.total = count.value().ok().map(|it| (f64::from(it) / event.scale).round() as u64);
            event.total = event.total.or(self.is_all_paused().then_some(0));
            let uncounted = 1.0 - count.running().unwrap_or(1.0);
            event.estimated = (event.total.unwrap_or(0) as f64 * uncounted) as u64;
        }
        let enabled = self.tally.total(self.plan.columns[0].staged).enabled();
        facts.cpu_time = Some(enabled.as_nanos() as u64);
        facts.sampled_time = (facts.events[0].unit == "ns").then(|| facts.charged(0));
        self.usage.iter().for_each(|usage| usage.account(self.sampled_idle, facts));
        (facts.lost, facts.throttled) = (self.losses.samples[0], self.losses.throttled);
        facts.losses_uncounted = self.losses.uncounted || self.losses.unknown_kind;
    }

    /// What the session missed, beyond what [`account`](Self::account) states.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = self.plan.gaps.clone();
        for (index, column) in self.plan.columns.iter().enumerate() {
            let count = self.tally.total(column.staged);
            let label = &count.event().spec.label;
            // The facts have this, for every source.
            gaps.extend(count.missed().filter(|gap| gap.kind != Kind::Throttled));
            if let (Err(refusal), Some(_)) =
                (count.value(), self.stopped.filter(|_| !self.is_all_paused()))
            {
                gaps.push(Gap::new(Kind::NotCounted).event(label).cause(refusal));
            }
            if let (1.., lost @ 1..) = (index, self.losses.samples[index]) {
                gaps.push(Gap::new(Kind::LostSamples).event(label).count(lost));
            }
        }
        gaps.extend(self.stream.pauses().gaps(self.segment()));
        gaps.extend(self.losses.stretches.gaps(self.segment_start));
        if self.losses.dropped > 0 {
            gaps.push(Gap::new(Kind::DroppedSamples).count(self.losses.dropped));
        }
        if self.losses.uncounted {
            gaps.push(Gap::new(Kind::UncountedLoss));
        }
        if self.losses.unknown_kind {
            let cause = "the service reported a loss that only a later cpuperf knows";
            gaps.push(Gap::new(Kind::Other).cause(cause));
        }
        gaps
    }
}

impl Losses {
    fn add(&mut self, Loss { event, kind, amount }: Loss, cpu: u32, time: u64, plan: &Plan) {
        // A wait whose sample was lost is stated as having no stack.
        if plan.waits.is_some_and(|(id, _)| id == event) {
            return;
        }
        if kind == LossKind::Samples {
            self.stretches.lost(cpu, time, amount);
        }
        match kind {
            LossKind::Samples if amount == 0 => self.uncounted = true,
            LossKind::Samples => self.samples[plan.column_of(event).unwrap_or(0)] += amount,
            LossKind::Throttled => self.throttled += amount,
            LossKind::Dropped => self.dropped += amount,
            // The tally has these.
            LossKind::Readings | LossKind::CpuOffline | LossKind::CpuAdded | LossKind::Detached => {
            }
            _ => self.unknown_kind = true,
        }
    }
}
