//! A job's open counters, from start to stop.

use super::cgroup_counts::CgroupCounts;
use super::demux::Demux;
use super::polls::Poll;
use super::readings::Readings;
use super::ring_set::RingSet;
use super::waits::Waits;
use crate::perf::open::group::Group;
use crate::perf::open::hotplug::{AbsentCpus, CpuWatch};
use crate::perf::open::staging::Opened;
use crate::perf::plan::group_spec::{Multiplexing, Role};
use crate::perf::plan::job::Job;
use crate::perf::sys::attr::Flags;
use crate::perf::sys::system_failure;
use crate::perf::write::memfd::Memfd;
use crate::perf::write::sink::Sink;
use crate::system;
use perfmon_abi::buffer::{LossKind, Reading};
use perfmon_abi::extended::{Caveat, CaveatKind, Flushed, Scope, Split, Staged};
use perfmon_abi::{EventId, Refusal, Status};
use rustix::io::Errno;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

pub(crate) struct Collector {
    job: Job,
    groups: Vec<Group>,
    _no_swap: Vec<Group>,
    polls: Vec<Poll>,
    watches: Vec<CpuWatch>,
    absent_cpus: AbsentCpus,
    rings: RingSet,
    demux: Demux,
    readings: Readings,
    cgroups: Option<CgroupCounts>,
    sink: Sink,
    state: State,
    is_paused: bool,
    /// When the counters were last read.
    read_at: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Staged,
    Running,
    Stopped,
}

impl Collector {
    pub fn new(opened: Opened) -> Result<(Self, Staged), Refusal> {
        let Opened {
            job,
            mut grant,
            mut groups,
            no_swap: _no_swap,
            pollers,
            mut watches,
            absent_cpus,
            mut staged,
        } = opened;
        let polls = pollers.into_iter().map(|(event, poller)| Poll::new(event, poller)).collect();
        watches.retain(|watch| groups.iter().any(|group| group.is_bound_to(watch.cpu)));
        let (rings, shortfall) = RingSet::map(&groups, job.ring_bytes, grant.as_mut())?;
        if !groups.iter().filter_map(|it| it.twin.as_ref()).all(|twin| rings.has_room_for(twin)) {
            groups.iter_mut().for_each(|group| group.twin = None);
        }
        (groups.iter().try_for_each(|group| rings.attach(group)))
            .map_err(|errno| system_failure("attach a ring", errno))?;
        let demux = Demux::new(&job, &groups, &rings);

        let cgroups =
            (job.split == Split::Cgroup).then(|| CgroupCounts::new(&job, &groups, grant.as_mut()));
        let cgroups = cgroups.transpose()?;

        staged.shrunk.extend(shortfall.shrunk);
        if let Some(mut why) = shortfall.no_exit_counts {
            let effect = "threads that start later are counted with the thread that started them";
            why.cause = format!("{effect}: {}", why.cause);
            staged.caveats.push(Caveat { kind: CaveatKind::Other, why });
        }

        let (readings, sink) = (Readings::new(&job, &groups), Sink::new(&job, grant));
        let (state, read_at) = (State::Staged, 0);
        Ok((
            Self {
                job,
                groups,
                _no_swap,
                polls,
                watches,
                absent_cpus,
                rings,
                demux,
                readings,
                cgroups,
                sink,
                state,
                is_paused: false,
                read_at,
            },
            staged,
        ))
    }

    /// Whether [`Self::tick`] must be called while it runs.
    pub fn needs_ring_reader(&self) -> bool {
        self.rings.owners().len() > 0 || !self.watches.is_empty()
    }

    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    pub fn ring_owners(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.owners()
    }

    pub fn start(&mut self, buffers: &[Arc<Memfd>]) -> Result<(), Refusal> {
        let highest_cpu = (self.groups.iter().filter_map(|group| group.site.cpu).max())
            .filter(|_| self.job.by_cpu() || !self.watches.is_empty());
        let needed = match self.job.upstream || !self.polls.is_empty() {
            true => buffers.len(),
            false => highest_cpu.unwrap_or(0) as usize + 1,
        };
        self.sink.release();
        let writers = buffers.iter().take(needed).map(Memfd::writer).collect::<Result<_, _>>()?;
        let events = self.job.events.len();
        self.sink.begin(writers, events, self.readings.most_readings() + events);

        // The kernel enables a command's counters at its exec. A later start must do it itself.
        let waits = |group: &&Group| {
            let leader = group.spec.members[0].attr;
            self.state == State::Staged && leader.flags.contains(Flags::ENABLE_ON_EXEC)
                || self.job.starts_paused && group.role().pauses()
        };
        self.is_paused = self.job.starts_paused;
        self.read_at = system::now();
        self.polls.iter_mut().for_each(|poll| poll.start(self.read_at));
        self.watches.iter_mut().for_each(|watch| watch.start(self.read_at));
        self.demux.contention.clear();
        let enabled = self
            .groups
            .iter()
            .filter(|group| !waits(group))
            .try_for_each(|group| group.set_enabled(true));
        // A command's threads are measured from its exec, of which a record tells.
        let awaits_exec =
            self.state == State::Staged && matches!(self.job.scope, Scope::Command(_));
        self.demux.waits = Waits::new(&self.job, &self.groups, &self.sink);
        if let (Some(waits), false) = (&mut self.demux.waits, awaits_exec) {
            waits.find_threads(&self.job, &self.groups, self.read_at, &mut self.sink);
        }
        self.state = State::Running;
        (enabled.and(self.enable_cgroups(!self.is_paused)))
            .map_err(|errno| system_failure("start a counter", errno))
    }

    /// Turns the counters off or on. Mappings and threads are followed meanwhile.
    pub fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        if paused == self.is_paused {
            return Ok(());
        }
        let mut groups = self.groups.iter().filter(|group| group.role().pauses());
        let done = match paused {
            true => groups.rev().try_for_each(|group| group.set_enabled(false)),
            false => groups.try_for_each(|group| group.set_enabled(true)),
        };
        let done = done.and(self.enable_cgroups(!paused));
        // Files and context switches cannot be turned off, so they are read at each end of a pause.
        let is_contention = |group: &Group| matches!(group.role(), Role::Switches { .. });
        if !self.polls.is_empty() || self.groups.iter().any(is_contention) {
            let now = system::now();
            self.drain(now);
            self.write_unpausable(now);
        }
        if self.demux.waits.is_some() {
            let now = system::now();
            self.drain(now);
            self.demux.waits.iter_mut().for_each(|it| it.set_paused(paused, now, &mut self.sink));
        }
        self.is_paused = paused;
        done.map_err(|errno| system_failure("pause or resume a counter", errno))
    }

    /// Has each group that has a twin hand over to it.
    pub fn grow_stacks(&mut self) -> Result<(), Refusal> {
        let twinned = (0..self.groups.len()).filter(|&index| self.groups[index].twin.is_some());
        let (twinned, failure) =
            (Vec::from_iter(twinned), |it| system_failure("swap a counter", it));
        if twinned.is_empty() {
            return Err(Refusal::new(Status::NOT_SUPPORTED, "these stacks cannot grow"));
        }
        let mut twins = self.groups.iter().filter_map(|group| group.twin.as_deref());
        twins.try_for_each(|twin| self.rings.attach(twin)).map_err(failure)?;
        // This shortens the second pass, during which nothing counts.
        self.drain(system::now());
        let mut done = twinned.iter().try_for_each(|&index| self.groups[index].set_enabled(false));
        let now = system::now();
        self.drain(now);
        self.collect(now, |group| group.role() != Role::Tracking);
        let replaced = Vec::from_iter(twinned.into_iter().map(|index| {
            let group = &mut self.groups[index];
            let replaced = group.become_twin();
            self.demux.restart(&self.rings, group);
            done = done.and(group.set_enabled(!self.is_paused));
            replaced
        }));
        // Closing an inherited counter can take milliseconds.
        drop(replaced);
        done.map_err(failure)
    }

    fn enable_cgroups(&mut self, enabled: bool) -> Result<(), Errno> {
        self.cgroups.as_mut().map_or(Ok(()), |cgroups| cgroups.set_enabled(enabled))
    }

    /// Empties the rings.
    #[inline]
    pub fn drain(&mut self, now: u64) {
        let Self { job, groups, rings, demux, sink, state, .. } = self;
        rings.drain(now, |ring, time, record| demux.take(job, sink, ring, time, record));
        if let (Some(waits), State::Running) = (&mut demux.waits, *state) {
            waits.settle(groups, now, sink);
        }
    }

    /// Reads the stacks of the threads that are blocked at `now`, up to which the rings are empty.
    /// Returns whether this should be done every millisecond.
    pub fn read_sleepers(&mut self, now: u64) -> bool {
        let Some(waits) = &mut self.demux.waits else { return false };
        waits.read_sleepers(now, &mut self.sink);
        waits.reads_sleepers()
    }

    /// Periodic work, which the ring reader does whether or not the client flushes.
    pub fn tick(&mut self, now: u64) {
        self.follow_cpus(now);
        self.cgroups.iter_mut().for_each(|it| it.follow(now, self.sink.grant.as_mut()));
        // Uncore counters cannot be read at a sample, so they follow a timebase at each tick.
        if self.job.upstream && self.job.events.iter().any(|requested| requested.timebase) {
            self.readings.collect(&mut self.groups, |group| {
                group.spec.multiplexing == Multiplexing::Package
            });
            self.write_readings(now);
        }
    }

    #[inline]
    pub fn flush(&mut self) -> Result<Flushed, Refusal> {
        let mut now = system::now();
        match self.state {
            State::Staged => {
                return Err(Refusal::new(Status::BAD_STATE, "the session has not started"))
            }
            State::Running => {
                self.drain(now);
                self.follow_cpus(now);
                // Reading a tracking dummy gives only its count of lost records. Its ring reports
                // those too, so the system calls are saved until the stop.
                now = self.collect(now, |group| group.role() != Role::Tracking);
                self.write_readings(now);
            }
            State::Stopped => {}
        }
        Ok(self.sink.hand_over(now))
    }

    pub fn stop(&mut self) -> Result<(), Refusal> {
        if !self.is_running() {
            return Ok(());
        }
        let mut stopped = Ok(());
        self.groups.iter().rev().for_each(|group| stopped = stopped.and(group.set_enabled(false)));
        stopped = stopped.and(self.enable_cgroups(false));
        self.state = State::Stopped;
        let now = system::now();
        self.drain(u64::MAX);
        self.demux.waits.iter_mut().for_each(|waits| waits.set_paused(true, now, &mut self.sink));
        self.demux.note_full_rings(&self.job, &mut self.sink, &self.rings);
        self.demux.increases().for_each(|(_, increases)| increases.interrupt());
        self.follow_cpus(now);
        self.collect(now, |_| true);
        self.write_readings(now);
        if self.job.upstream {
            self.sink.finish_upstream();
        }
        stopped.map_err(|errno| system_failure("stop a counter", errno))
    }

    /// Reads the `chosen` counters. Returns the time up to which the rings are then empty.
    #[inline]
    fn collect(&mut self, mut now: u64, chosen: impl Fn(&Group) -> bool) -> u64 {
        let chosen = |group: &Group| !group.role().is_for_waits() && chosen(group);
        self.readings.collect(&mut self.groups, chosen);
        if self.rings.owners().len() > 0 {
            // A ring may have overflowed since `now`, if this thread was preempted. The loss must
            // follow the samples that came before it.
            let mut counters =
                self.groups.iter().filter(|it| chosen(it)).flat_map(|it| &it.counters);
            if self.is_running() && counters.any(|it| it.increase().lost > 0) {
                now = system::now();
                self.drain(now);
            }
            for group in self.groups.iter().filter(|group| chosen(group)) {
                self.demux.note_read(&self.job, &mut self.sink, &self.rings, group, now);
            }
        }
        now
    }

    #[inline]
    fn write_readings(&mut self, now: u64) {
        let Self { job, sink, .. } = self;
        self.readings.write(job, now, sink);
        for cpu in self.absent_cpus.added() {
            sink.lose(None, EventId::NONE, LossKind::CpuAdded, cpu.into());
        }
        self.demux.waits.iter_mut().for_each(|waits| waits.write_readings(job, now, sink));
        self.cgroups.iter_mut().for_each(|cgroups| cgroups.write(job, now, sink));
        self.write_unpausable(now);
    }

    /// Writes the readings of files and of contention. Those of a pause are dropped.
    #[inline]
    fn write_unpausable(&mut self, now: u64) {
        let Self { job, sink, .. } = self;
        for poll in &mut self.polls {
            match self.is_paused {
                true => poll.start(now),
                false => poll.read(job, now, sink),
            }
        }
        let enabled = now - std::mem::replace(&mut self.read_at, now);
        for group in self.groups.iter().filter(|group| !group.counters.is_empty()) {
            if let (Role::Switches { event }, Some(cpu)) = (group.role(), group.site.cpu) {
                let value =
                    self.demux.contention.entry(event).or_default().take(cpu, now).min(enabled);
                let requested = &job.events[event];
                let reading = Reading {
                    event: requested.id,
                    value,
                    enabled,
                    running: enabled,
                    ..Reading::default()
                };
                if !self.is_paused {
                    sink.reading(Some(cpu), now, requested, reading);
                }
            }
        }
    }

    /// Keeps the counts of CPUs that have gone, and counts again on those that have come.
    #[inline]
    fn follow_cpus(&mut self, now: u64) {
        for index in 0..self.watches.len() {
            let (cpu, change) = (self.watches[index].cpu, self.watches[index].check(now));
            if change.left || change.arrived {
                self.close_cpu(cpu, now);
            }
            if change.arrived && self.reopen_cpu(cpu).is_none() {
                self.watches[index].retry();
            }
            if change.missed > 0 {
                self.sink.lose(Some(cpu), EventId::NONE, LossKind::CpuOffline, change.missed);
            }
        }
    }

    fn close_cpu(&mut self, cpu: u32, now: u64) {
        self.drain(now);
        self.collect(now, |group| group.is_bound_to(cpu));
        for (index, group) in self.groups.iter_mut().enumerate() {
            if group.is_bound_to(cpu) {
                group.counters.clear();
                group.twin.iter_mut().for_each(|twin| twin.counters.clear());
                self.readings.restart(index);
            }
        }
        self.cgroups.iter_mut().for_each(|cgroups| cgroups.close_cpu(cpu));
        self.demux.contention.values_mut().for_each(|contention| contention.clear(cpu, now));
        if self.job.on_cpus() {
            let on_cpu = self.demux.increases().filter(|(other, _)| *other == Some(cpu));
            on_cpu.for_each(|(_, increases)| increases.restart());
        }
    }

    fn reopen_cpu(&mut self, cpu: u32) -> Option<()> {
        for group in self.groups.iter_mut().filter(|group| group.is_bound_to(cpu)) {
            // Staging had this attr admitted for this site.
            group.open(|_, _| Ok(None)).ok()?;
            group.twin.iter_mut().try_for_each(|twin| twin.open(|_, _| Ok(None))).ok()?;
            self.rings.attach(group).ok()?;
            let is_paused = self.is_paused && group.role().pauses();
            group.set_enabled(self.state == State::Running && !is_paused).ok()?;
        }
        self.cgroups.as_mut().map_or(Some(()), |cgroups| cgroups.reopen_cpu(cpu))
    }
}
