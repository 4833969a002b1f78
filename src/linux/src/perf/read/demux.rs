//! Routes each record from a ring buffer: to the client's buffer, or to the state that it updates.

use super::contention::Contention;
use super::exit_counts::ExitCounts;
use super::increases::Increases;
use super::ring_set::{Key, RingSet};
use super::waits::Waits;
use crate::perf::open::group::Group;
use crate::perf::plan::group_spec::{Multiplexing, Role};
use crate::perf::plan::job::Job;
use crate::perf::sys::attr::{Attr, ReadFormat};
use crate::perf::sys::records::{self, Entry, RawSample};
use crate::perf::write::sink::{Extras, Sink};
use perfmon_abi::buffer::{Branches, Loss, LossKind, Record, Sample, Thread, ThreadChange};
use perfmon_abi::extended::Split;
use perfmon_abi::EventId;
use std::collections::{BTreeMap, HashMap, HashSet};
use zerocopy::little_endian::U64;

pub struct Demux {
    /// One for each ring.
    routes: Vec<Route>,
    is_sampled: bool,
    /// For each contention event.
    pub contention: HashMap<usize, Contention>,
    pub waits: Option<Waits>,
    exit_counts: ExitCounts,
    /// Threads that have begun an exec and mapped nothing yet. An exit record in that state is no
    /// exit: the kernel has detached the thread's counters, as it does for a setuid program.
    in_exec: HashSet<u32>,
}

struct Route {
    key: Key,
    attr: Attr,
    multiplexing: Multiplexing,
    /// The event, and what is lost when the ring overflows.
    on_overflow: (EventId, LossKind),
    increases: Option<Increases>,
    /// Two counts of the same lost records, each of which may lag: the ring's comes with its next
    /// record, and the counters' with their next read. The larger is reported.
    lost_by_ring: u64,
    lost_by_counters: u64,
    lost_reported: u64,
}

impl Demux {
    pub fn new(job: &Job, groups: &[Group], rings: &RingSet) -> Self {
        let mut routes = BTreeMap::new();
        for Group { spec, site, .. } in groups {
            for member in &spec.members {
                let Some(key) = Key::of(member, *site) else { continue };
                let Some(ring) = rings.find(key) else { continue };
                routes.entry(ring).or_insert_with(|| {
                    let (on_overflow, increases) = match member.role {
                        Role::Count { event, .. } if job.events[event].is_sampled() => (
                            (job.events[event].id, LossKind::Samples),
                            Some(Increases::new(job, spec, event)),
                        ),
                        Role::Count { event, .. } | Role::Switches { event } => {
                            ((job.events[event].id, LossKind::Readings), None)
                        }
                        Role::TimeOnCpu | Role::NoSwap | Role::Waits | Role::WaitStacks => {
                            ((EventId::NONE, LossKind::Readings), None)
                        }
                        Role::Tracking => ((EventId::NONE, LossKind::Tracking), None),
                    };
                    Route {
                        key,
                        attr: member.attr,
                        multiplexing: spec.multiplexing,
                        on_overflow,
                        increases,
                        lost_by_ring: 0,
                        lost_by_counters: 0,
                        lost_reported: 0,
                    }
                });
            }
        }
        let routes = routes.into_values().collect();
        Self {
            routes,
            is_sampled: job.is_sampled(),
            exit_counts: ExitCounts::new(groups),
            contention: HashMap::new(),
            waits: None,
            in_exec: HashSet::new(),
        }
    }

    /// Takes in one record of ring `ring`.
    pub fn take(&mut self, job: &Job, sink: &mut Sink, ring: usize, time: u64, record: &[u8]) {
        let route = &mut self.routes[ring];
        let (cpu, (event, kind)) = (route.key.site.cpu, route.on_overflow);
        let buffer = cpu.filter(|_| job.by_cpu());
        match (records::entry(record, &route.attr), route.key.role, cpu) {
            (entry, Role::Waits, Some(cpu)) => {
                if let Some(waits) = &mut self.waits {
                    waits.take(cpu, time, entry, sink);
                }
            }
            (Some(Entry::Sample(sample)), Role::WaitStacks, Some(cpu)) => {
                self.waits.iter_mut().for_each(|waits| waits.sample(job, cpu, time, &sample, sink));
            }
            // A wait whose sample was lost is stated as having no stack.
            (_, Role::WaitStacks, _) => {}
            (Some(Entry::Sample(sample)), Role::Count { event, .. }, Some(cpu)) => {
                route.sample(job, sink, event, cpu, time, &sample);
            }
            (Some(Entry::Mapping(mapping)), ..) => {
                self.in_exec.remove(&mapping.pid);
                if job.is_sampled() {
                    sink.track(buffer, time, Record::Mapping(mapping));
                }
            }
            (Some(Entry::Thread(thread)), ..) => {
                let cpu = cpu.unwrap_or(0);
                self.waits.iter_mut().for_each(|waits| waits.thread(cpu, time, &thread, sink));
                self.thread(job, sink, buffer, time, thread);
            }
            (Some(Entry::NewCgroup { id, path }), ..) => {
                sink.track(buffer, time, Record::NewCgroup { id, path });
            }
            (Some(Entry::ExitCount { tid, totals }), role, _) => {
                for reading in self.exit_counts.add(
                    job,
                    (route.key.site, tid),
                    route.multiplexing,
                    (role, totals),
                ) {
                    sink.track(None, time, Record::Reading(reading));
                }
            }
            (
                Some(Entry::SwitchOut { tid, preempted, next, .. }),
                Role::Switches { event },
                Some(cpu),
            ) => {
                self.contention
                    .entry(event)
                    .or_default()
                    .switch_out(cpu, time, tid, preempted, next);
            }
            (Some(Entry::SwitchIn { tid, .. }), Role::Switches { event }, _) => {
                self.contention.entry(event).or_default().switch_in(time, tid);
            }
            (Some(Entry::Overflow(count)), role, _) => {
                route.lost_by_ring += count;
                route.report_lost(job, sink, time);
                route.increases.iter_mut().for_each(Increases::interrupt);
                match (role, cpu) {
                    (Role::Switches { event }, Some(cpu)) => {
                        self.contention.entry(event).or_default().clear(cpu, time);
                    }
                    (Role::Tracking, _) => {
                        self.in_exec.clear();
                        self.waits.iter_mut().for_each(|waits| waits.lose(time, sink));
                    }
                    _ => {}
                }
            }
            (Some(Entry::Dropped(count)), ..) => {
                route.increases.iter_mut().for_each(Increases::interrupt);
                sink.lose(buffer, event, LossKind::Dropped, count);
            }
            (Some(Entry::Throttled), ..) => sink.lose(buffer, event, LossKind::Throttled, 1),
            (Some(_), ..) => {}
            (None, ..) => sink.lose(buffer, event, kind, 1),
        }
    }

    fn thread(
        &mut self,
        job: &Job,
        sink: &mut Sink,
        cpu: Option<u32>,
        time: u64,
        thread: Thread<'_>,
    ) {
        let tid = thread.tid;
        match thread.change {
            ThreadChange::Started { .. } => {
                self.increases().for_each(|(_, it)| it.thread_started(tid))
            }
            ThreadChange::Exec(_) if !job.on_cpus() => {
                self.in_exec.insert(tid);
                self.increases().for_each(|(_, it)| it.thread_execed(tid));
            }
            ThreadChange::Exited if !job.on_cpus() => {
                if self.in_exec.remove(&tid) {
                    let loss =
                        Loss { event: EventId::NONE, kind: LossKind::Detached, amount: tid.into() };
                    sink.lose_at(cpu, time, loss);
                }
                self.increases().for_each(|(_, it)| it.thread_exited(tid));
            }
            _ => {}
        }
        if job.is_sampled() || job.split == Split::Thread {
            sink.track(cpu, time, Record::Thread(thread));
        }
    }

    /// Each sampled ring's CPU and running totals.
    pub fn increases(&mut self) -> impl Iterator<Item = (Option<u32>, &mut Increases)> {
        // A job that only counts can have thousands of rings, and has no totals.
        let routes = if self.is_sampled { &mut self.routes[..] } else { &mut [] };
        routes.iter_mut().filter_map(|route| Some((route.key.site.cpu, route.increases.as_mut()?)))
    }

    /// Notes that `group` has other counters now, whose totals begin at 0.
    pub fn restart(&mut self, rings: &RingSet, group: &Group) {
        let leader = &group.spec.members[0];
        if let Some(ring) = Key::of(leader, group.site).and_then(|key| rings.find(key)) {
            self.routes[ring].attr = leader.attr;
            self.routes[ring].increases.iter_mut().for_each(Increases::restart);
        }
    }

    /// Reports the lost records that `group`'s latest read counted.
    pub fn note_read(
        &mut self,
        job: &Job,
        sink: &mut Sink,
        rings: &RingSet,
        group: &Group,
        now: u64,
    ) {
        for (member, counter) in group.spec.members.iter().zip(&group.counters) {
            let lost = counter.increase().lost;
            let key = Key::of(member, group.site).filter(|_| lost > 0);
            if let Some(ring) = key.and_then(|key| rings.find(key)) {
                self.routes[ring].lost_by_counters += lost;
                self.routes[ring].report_lost(job, sink, now);
            }
        }
    }

    /// After the last pass: before Linux 6.0, a ring that ends full is the only sign of a loss.
    pub fn note_full_rings(&self, job: &Job, sink: &mut Sink, rings: &RingSet) {
        for (ring, Route { key, attr, on_overflow: (event, kind), .. }) in
            self.routes.iter().enumerate()
        {
            let is_counted = attr.read_format.contains(ReadFormat::LOST) || key.role.is_for_waits();
            if !is_counted && rings.was_full(ring, attr) {
                sink.lose(key.site.cpu.filter(|_| job.by_cpu()), *event, *kind, 0);
            }
        }
    }
}

impl Route {
    fn report_lost(&mut self, job: &Job, sink: &mut Sink, time: u64) {
        let amount = self.lost_by_ring.max(self.lost_by_counters) - self.lost_reported;
        self.lost_reported += amount;
        if amount > 0 {
            let (event, kind) = self.on_overflow;
            sink.lose_at(
                self.key.site.cpu.filter(|_| job.by_cpu()),
                time,
                Loss { event, kind, amount },
            );
        }
    }

    fn sample(
        &mut self,
        job: &Job,
        sink: &mut Sink,
        event: usize,
        cpu: u32,
        time: u64,
        raw: &RawSample<'_>,
    ) {
        let Some(increases) = &mut self.increases else { return };
        let since_last = increases.advance(raw.tid, raw.group);
        let requested = &job.events[event];
        let sample = Sample {
            period: since_last.weight.unwrap_or(raw.period),
            followers: since_last.follower_counts.into(),
            ..raw.to_sample(requested.id)
        };
        // The PMU keeps a branch that ends in user mode, such as the return from a system call.
        let is_wanted = |[from, to, _]: &&[U64; 3]| {
            self.attr.includes_kernel() || (from.get() | to.get()) >> 63 == 0
        };
        let branches = Vec::from_iter(raw.branches.iter().filter(is_wanted).map(zircon_branch));
        let registers = raw.registers.general();
        let extras = Extras {
            registers: registers[..].into(),
            branches: Branches::new(&branches),
            cgroup: raw.cgroup,
        };
        sink.sample(cpu, time, requested, sample, since_last.followers, extras);
    }
}

/// Linux has "mispredicted" in bit 0 and the cycles from bit 4; Zircon in bit 63 and from bit 0.
fn zircon_branch(&[from, to, flags]: &[U64; 3]) -> [U64; 3] {
    [from, to, U64::new(flags.get() << 63 | (flags.get() >> 4 & 0xffff))]
}
