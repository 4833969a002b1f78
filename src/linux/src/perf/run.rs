//! A job's open counters, from start to stop.

use super::attr::{Flags, Site};
use super::blueprint::{Role, Sharing};
use super::diagnose::system_failure;
use super::feeds::Feeds;
use super::group::Group;
use super::hotplug::Watch;
use super::job::Job;
use super::memfd::Memfd;
use super::polls::Poll;
use super::rings::Rings;
use super::sink::Sink;
use super::staging::Staging;
use super::sys;
use super::tally::Tally;
use perfmon_abi::buffer::{LossKind, Reading};
use perfmon_abi::extended::{Caveat, CaveatKind, Flushed, Staged};
use perfmon_abi::{EventId, Refusal, Status};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

pub(crate) struct Run {
    job: Job,
    groups: Vec<Group>,
    _anchors: Vec<Group>,
    polls: Vec<Poll>,
    watches: Vec<Watch>,
    rings: Rings,
    feeds: Feeds,
    tally: Tally,
    sink: Sink,
    state: State,
    /// When the counters were last read.
    read_at: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Staged,
    Running,
    Stopped,
}

impl Run {
    pub(super) fn new(
        staging: Staging<'_>,
        mut watches: Vec<Watch>,
    ) -> Result<(Self, Staged), Refusal> {
        let Staging { job, mut pass, groups, anchors: _anchors, polls, mut staged, .. } = staging;
        watches.retain(|watch| groups.iter().any(|group| dies_with(group, watch.cpu)));
        let (rings, lack) = Rings::map(&groups, pass.as_mut())?;
        (groups.iter().try_for_each(|group| rings.attach(group)))
            .map_err(|errno| system_failure("attach a ring", errno))?;
        let feeds = Feeds::new(&job, &groups, &rings);

        if let Some(mut why) = lack {
            let effect = "threads that start later are counted with the thread that started them";
            why.cause = format!("{effect}: {}", why.cause);
            staged.caveats.push(Caveat { kind: CaveatKind::Other, why });
        }

        let (tally, sink) = (Tally::new(&job, &groups), Sink::new(&job, pass));
        let (state, read_at) = (State::Staged, 0);
        Ok((
            Self {
                job,
                groups,
                _anchors,
                polls,
                watches,
                rings,
                feeds,
                tally,
                sink,
                state,
                read_at,
            },
            staged,
        ))
    }

    /// Whether [`Self::tick`] must be called while it runs.
    pub(super) fn needs_tending(&self) -> bool {
        self.rings.owners().len() > 0 || !self.watches.is_empty()
    }

    pub(super) fn is_running(&self) -> bool {
        self.state == State::Running
    }

    pub(super) fn ring_owners(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.rings.owners()
    }

    pub(super) fn start(&mut self, buffers: &[Arc<Memfd>]) -> Result<(), Refusal> {
        let highest_cpu = (self.groups.iter().filter_map(|group| group.site.cpu).max())
            .filter(|_| self.job.by_cpu() || !self.watches.is_empty());
        let needed = match self.job.upstream || !self.polls.is_empty() {
            true => buffers.len(),
            false => highest_cpu.unwrap_or(0) as usize + 1,
        };
        self.sink.release();
        let writers = buffers.iter().take(needed).map(Memfd::writer).collect::<Result<_, _>>()?;
        let events = self.job.events.len();
        self.sink.begin(writers, events, self.tally.most_readings() + events);

        // A command's counters start themselves, the first time.
        let waits = |group: &&Group| {
            let leader = group.blueprint.members[0].attr;
            self.state == State::Staged && leader.flags.contains(Flags::ENABLE_ON_EXEC)
        };
        self.read_at = sys::now();
        self.polls.iter_mut().for_each(|poll| poll.start(self.read_at));
        self.watches.iter_mut().for_each(|watch| watch.start(self.read_at));
        self.feeds.contention.clear();
        let enabled = self
            .groups
            .iter()
            .filter(|group| !waits(group))
            .try_for_each(|group| group.set_enabled(true));
        self.state = State::Running;
        enabled.map_err(|errno| system_failure("start a counter", errno))
    }

    /// Empties the rings.
    #[inline]
    pub(super) fn drain(&mut self, now: u64) {
        let Self { job, rings, feeds, sink, .. } = self;
        rings.drain(now, |ring, time, record| feeds.take(job, sink, ring, time, record));
    }

    /// What must be done now and then, whether or not the client flushes.
    pub(super) fn tick(&mut self, now: u64) {
        self.follow_cpus(now);
        // No sample can read the package's counters, so this is how they follow a timebase.
        if self.job.upstream && self.job.events.iter().any(|wanted| wanted.timebase) {
            self.tally
                .collect(&mut self.groups, |group| group.blueprint.sharing == Sharing::Package);
            self.write_readings(now);
        }
    }

    #[inline]
    pub(super) fn flush(&mut self) -> Result<Flushed, Refusal> {
        let now = sys::now();
        match self.state {
            State::Staged => {
                return Err(Refusal::new(Status::BAD_STATE, "the session has not started"))
            }
            State::Running => {
                self.drain(now);
                self.follow_cpus(now);
                // These have nothing to tell but losses, and their rings will tell those.
                self.collect(now, |group| group.role() != Role::Tracking);
                self.write_readings(now);
            }
            State::Stopped => {}
        }
        Ok(self.sink.hand_over(now))
    }

    pub(super) fn stop(&mut self) -> Result<(), Refusal> {
        if !self.is_running() {
            return Ok(());
        }
        let mut stopped = Ok(());
        self.groups.iter().rev().for_each(|group| stopped = stopped.and(group.set_enabled(false)));
        self.state = State::Stopped;
        let now = sys::now();
        self.drain(u64::MAX);
        self.feeds.note_full_rings(&self.job, &mut self.sink, &self.rings);
        self.feeds.followers().for_each(|(_, followers)| followers.interrupt());
        self.follow_cpus(now);
        self.collect(now, |_| true);
        self.write_readings(now);
        if self.job.upstream {
            self.sink.finish_upstream();
        }
        stopped.map_err(|errno| system_failure("stop a counter", errno))
    }

    #[inline]
    fn collect(&mut self, now: u64, chosen: impl Fn(&Group) -> bool) {
        self.tally.collect(&mut self.groups, &chosen);
        if self.rings.owners().len() > 0 {
            for group in self.groups.iter().filter(|group| chosen(group)) {
                self.feeds.note_read(&self.job, &mut self.sink, &self.rings, group, now);
            }
        }
    }

    #[inline]
    fn write_readings(&mut self, now: u64) {
        let Self { job, sink, .. } = self;
        self.tally.write(job, now, sink);
        self.polls.iter_mut().for_each(|poll| poll.read(job, now, sink));
        let enabled = now - std::mem::replace(&mut self.read_at, now);
        for group in self.groups.iter().filter(|group| !group.counters.is_empty()) {
            if let (Role::Switches { event }, Some(cpu)) = (group.role(), group.site.cpu) {
                let value =
                    self.feeds.contention.entry(event).or_default().take(cpu, now).min(enabled);
                let wanted = &job.events[event];
                let reading = Reading {
                    event: wanted.id,
                    value,
                    enabled,
                    running: enabled,
                    ..Reading::default()
                };
                sink.reading(Some(cpu), now, wanted, reading);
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
        self.collect(now, |group| dies_with(group, cpu));
        for (index, group) in self.groups.iter_mut().enumerate() {
            if dies_with(group, cpu) {
                group.counters.clear();
                self.tally.restart(index);
            }
        }
        self.feeds.contention.values_mut().for_each(|contention| contention.clear(cpu, now));
        if self.job.on_cpus() {
            let on_cpu = self.feeds.followers().filter(|(other, _)| *other == Some(cpu));
            on_cpu.for_each(|(_, followers)| followers.restart());
        }
    }

    fn reopen_cpu(&mut self, cpu: u32) -> Option<()> {
        for group in self.groups.iter_mut().filter(|group| dies_with(group, cpu)) {
            // Staging had this attr admitted for this site.
            group.open(|_, _| Ok(None)).ok()?;
            self.rings.attach(group).ok()?;
            group.set_enabled(self.state == State::Running).ok()?;
        }
        Some(())
    }
}

fn dies_with(group: &Group, cpu: u32) -> bool {
    group.site == Site::whole_cpu(cpu) && group.blueprint.sharing != Sharing::Package
}
