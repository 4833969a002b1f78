//! What each ring's records mean, and their way to the buffers.

use super::attr::{Attr, ReadFormat};
use super::blueprint::{Role, Sharing};
use super::contention::Contention;
use super::final_counts::FinalCounts;
use super::followers::Followers;
use super::group::Group;
use super::job::Job;
use super::parse::{self, Entry, RawSample};
use super::rings::{Key, Rings};
use super::sink::Sink;
use perfmon_abi::buffer::{Branches, Loss, LossKind, Record, Sample, Thread, ThreadChange};
use perfmon_abi::extended::Split;
use perfmon_abi::EventId;
use std::collections::{BTreeMap, HashMap, HashSet};
use zerocopy::little_endian::U64;

pub struct Feeds {
    /// One for each ring.
    feeds: Vec<Feed>,
    /// For each contention event.
    pub contention: HashMap<usize, Contention>,
    final_counts: FinalCounts,
    /// Threads that have begun an exec and mapped nothing yet. One that ends in that state did not
    /// end at all: the kernel took its counters away, as it does for a setuid program.
    in_exec: HashSet<u32>,
}

struct Feed {
    key: Key,
    attr: Attr,
    sharing: Sharing,
    /// The event, and what is lost when the ring overflows.
    at_stake: (EventId, LossKind),
    followers: Option<Followers>,
    /// The ring tells of an overflow only ahead of a later record, and counters only when read.
    lost_by_ring: u64,
    lost_by_counters: u64,
    lost_reported: u64,
}

impl Feeds {
    pub fn new(job: &Job, groups: &[Group], rings: &Rings) -> Self {
        let mut feeds = BTreeMap::new();
        for Group { blueprint, site, .. } in groups {
            for member in &blueprint.members {
                let Some(key) = Key::of(member, *site) else { continue };
                let Some(ring) = rings.find(key) else { continue };
                feeds.entry(ring).or_insert_with(|| {
                    let (at_stake, followers) = match member.role {
                        Role::Count { event, .. } if job.events[event].is_sampled() => (
                            (job.events[event].id, LossKind::Samples),
                            Some(Followers::new(job, blueprint, event)),
                        ),
                        Role::Count { event, .. } | Role::Switches { event } => {
                            ((job.events[event].id, LossKind::Readings), None)
                        }
                        Role::Reference | Role::Anchor => {
                            ((EventId::NONE, LossKind::Readings), None)
                        }
                        Role::Tracking => ((EventId::NONE, LossKind::Tracking), None),
                    };
                    Feed {
                        key,
                        attr: member.attr,
                        sharing: blueprint.sharing,
                        at_stake,
                        followers,
                        lost_by_ring: 0,
                        lost_by_counters: 0,
                        lost_reported: 0,
                    }
                });
            }
        }
        let feeds = feeds.into_values().collect();
        Self {
            feeds,
            final_counts: FinalCounts::new(groups),
            contention: HashMap::new(),
            in_exec: HashSet::new(),
        }
    }

    /// Takes in one record of ring `ring`.
    pub fn take(&mut self, job: &Job, sink: &mut Sink, ring: usize, time: u64, record: &[u8]) {
        let feed = &mut self.feeds[ring];
        let (cpu, (event, kind)) = (feed.key.site.cpu, feed.at_stake);
        let buffer = cpu.filter(|_| job.by_cpu());
        match (parse::entry(record, &feed.attr), feed.key.role, cpu) {
            (Some(Entry::Sample(sample)), Role::Count { event, .. }, Some(cpu)) => {
                feed.sample(job, sink, event, cpu, time, &sample);
            }
            (Some(Entry::Mapping(mapping)), ..) => {
                self.in_exec.remove(&mapping.pid);
                if job.is_sampled() {
                    sink.track(buffer, time, Record::Mapping(mapping));
                }
            }
            (Some(Entry::Thread(thread)), ..) => self.thread(job, sink, buffer, time, thread),
            (Some(Entry::FinalCount { tid, totals }), role, _) => {
                for reading in
                    self.final_counts.add(job, (feed.key.site, tid), feed.sharing, (role, totals))
                {
                    sink.track(None, time, Record::Reading(reading));
                }
            }
            (
                Some(Entry::SwitchOut { tid, preempted, next }),
                Role::Switches { event },
                Some(cpu),
            ) => {
                self.contention
                    .entry(event)
                    .or_default()
                    .switch_out(cpu, time, tid, preempted, next);
            }
            (Some(Entry::SwitchIn { tid }), Role::Switches { event }, _) => {
                self.contention.entry(event).or_default().switch_in(time, tid);
            }
            (Some(Entry::Overflow(count)), role, _) => {
                feed.lost_by_ring += count;
                feed.report_lost(job, sink, time);
                feed.followers.iter_mut().for_each(Followers::interrupt);
                match (role, cpu) {
                    (Role::Switches { event }, Some(cpu)) => {
                        self.contention.entry(event).or_default().clear(cpu, time);
                    }
                    (Role::Tracking, _) => self.in_exec.clear(),
                    _ => {}
                }
            }
            (Some(Entry::Dropped(count)), ..) => sink.lose(buffer, event, kind, count),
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
            ThreadChange::Exec(_) if !job.on_cpus() => drop(self.in_exec.insert(tid)),
            ThreadChange::Exited if !job.on_cpus() => {
                if self.in_exec.remove(&tid) {
                    let loss =
                        Loss { event: EventId::NONE, kind: LossKind::Detached, amount: tid.into() };
                    sink.lose_at(cpu, time, loss);
                }
                if job.is_sampled() {
                    self.followers().for_each(|(_, followers)| followers.forget_thread(tid));
                }
            }
            _ => {}
        }
        if job.is_sampled() || job.split == Split::Thread {
            sink.track(cpu, time, Record::Thread(thread));
        }
    }

    /// Each sampled ring's CPU and followers.
    pub fn followers(&mut self) -> impl Iterator<Item = (Option<u32>, &mut Followers)> {
        self.feeds.iter_mut().filter_map(|feed| Some((feed.key.site.cpu, feed.followers.as_mut()?)))
    }

    /// Reports the overflows that `group`'s latest read tells of.
    pub fn note_read(
        &mut self,
        job: &Job,
        sink: &mut Sink,
        rings: &Rings,
        group: &Group,
        now: u64,
    ) {
        for (member, counter) in group.blueprint.members.iter().zip(&group.counters) {
            let lost = counter.increase().lost;
            let key = Key::of(member, group.site).filter(|_| lost > 0);
            if let Some(ring) = key.and_then(|key| rings.find(key)) {
                self.feeds[ring].lost_by_counters += lost;
                self.feeds[ring].report_lost(job, sink, now);
            }
        }
    }

    /// After the last pass: before Linux 6.0, a ring that ends full is the only sign of a loss.
    pub fn note_full_rings(&self, job: &Job, sink: &mut Sink, rings: &Rings) {
        for (ring, Feed { key, attr, at_stake: (event, kind), .. }) in self.feeds.iter().enumerate()
        {
            if !attr.read_format.contains(ReadFormat::LOST) && rings.was_full(ring, attr) {
                sink.lose(key.site.cpu.filter(|_| job.by_cpu()), *event, *kind, 0);
            }
        }
    }
}

impl Feed {
    fn report_lost(&mut self, job: &Job, sink: &mut Sink, time: u64) {
        let amount = self.lost_by_ring.max(self.lost_by_counters) - self.lost_reported;
        self.lost_reported += amount;
        if amount > 0 {
            let (event, kind) = self.at_stake;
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
        let Some(followers) = &mut self.followers else { return };
        let (ids, increases) = followers.advance(raw.tid, raw.group);
        let wanted = &job.events[event];
        let sample = Sample {
            event: wanted.id,
            pid: raw.pid,
            tid: raw.tid,
            period: raw.period,
            pc: raw.pc,
            in_kernel: raw.in_kernel,
            followers: increases.into(),
            kernel_frames: raw.kernel_frames.into(),
            user_frames: raw.user_frames.into(),
            registers: raw.registers,
            stack: raw.stack,
        };
        let branches: Vec<[U64; 3]> = raw.branches.iter().map(zircon_branch).collect();
        sink.sample(cpu, time, wanted, sample, ids, Branches::new(&branches));
    }
}

/// Linux has "mispredicted" in bit 0 and the cycles from bit 4; Zircon in bit 63 and from bit 0.
fn zircon_branch(&[from, to, flags]: &[U64; 3]) -> [U64; 3] {
    [from, to, U64::new(flags.get() << 63 | (flags.get() >> 4 & 0xffff))]
}
