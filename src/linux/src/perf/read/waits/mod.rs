//! Follows when the scope's threads wait, for the events `blocked` and `preempted`.
//!
//! Counted, they are totals. Sampling `blocked` gives a record of each switch, and of the stack at
//! which each wait began. The kernel samples that stack if the client may measure the kernel.
//! Otherwise, and when switches are too frequent, a blocked thread's stack is read while it sleeps.

mod budget;
mod timeline;
mod totals;

use crate::events::Source;
use crate::perf::open::group::Group;
use crate::perf::plan::group_spec::Role;
use crate::perf::plan::job::Job;
use crate::perf::sys::records::{Entry, RawSample};
use crate::perf::write::sink::{Extras, Sink};
use crate::system::{self, Hierarchy, Proc};
use budget::Budget;
use perfmon_abi::buffer::{self, Branches, Switch, ThreadChange, ThreadState};
use perfmon_abi::extended::Scope;
use std::collections::{BTreeSet, HashMap, VecDeque};
use timeline::{Change, Timeline};
use totals::Totals;

/// Sampling a switch costs the thread some 7 µs, and reading a sleeper costs this thread 30 µs.
const STACKS_A_SECOND: u64 = 2000;
const SAMPLES_IN_A_BURST: u64 = 500;
const READS_IN_A_BURST: u64 = 2000;
/// No more sleepers are read between two passes over the rings, which must not fill meanwhile.
const READS_A_PASS: usize = 32;
/// A wait of fewer nanoseconds so far is likely to end before it has been read.
const LEAST_WAIT_TO_READ: u64 = 50_000;
const SECOND: u64 = 1_000_000_000;

pub struct Waits {
    timeline: Timeline,
    /// `None` unless an event is counted.
    totals: Option<Totals>,
    /// The event that asks for records, if any does.
    recorded: Option<usize>,
    is_paused: bool,
    /// Whether a loss has left threads that `/proc` is yet to be asked about.
    has_unknown_threads: bool,
    /// The time of each CPU's latest switch, after which its ring may have overflowed.
    latest: HashMap<u32, u64>,
    /// The thread of each CPU's latest sample, until its switch follows.
    sampled: HashMap<u32, u32>,
    samples: Budget,
    is_sampling: bool,
    /// Blocked threads whose stacks are yet to be read, with when they blocked, oldest first. `None`
    /// if none are read.
    unread: Option<VecDeque<(u32, u64)>>,
    reads: Budget,
    copy: Vec<u8>,
    swept_at: u64,
}

impl Waits {
    /// `None` if nothing in `groups` reports switches.
    pub fn new(job: &Job, groups: &[Group], sink: &Sink) -> Option<Self> {
        groups.iter().find(|group| group.role() == Role::Waits)?;
        let position = |is_sampled| {
            job.events.iter().position(|it| {
                matches!(it.event.source, Source::Waits(_)) && it.is_sampled() == is_sampled
            })
        };
        let recorded = position(true);
        let reads = recorded.is_some() && job.stack_bytes > 0 && sink.grant.reads_memory();
        Some(Self {
            timeline: Timeline::default(),
            totals: position(false).map(|_| Totals::new(job)),
            recorded,
            is_paused: job.starts_paused,
            has_unknown_threads: false,
            latest: HashMap::new(),
            sampled: HashMap::new(),
            samples: Budget::new(STACKS_A_SECOND, SAMPLES_IN_A_BURST),
            is_sampling: true,
            unread: (reads && Proc::check().is_ok()).then(VecDeque::new),
            reads: Budget::new(STACKS_A_SECOND, READS_IN_A_BURST),
            copy: vec![0; job.stack_bytes as usize],
            swept_at: 0,
        })
    }

    /// Whether [`read_sleepers`](Self::read_sleepers) should be called every millisecond.
    pub fn reads_sleepers(&self) -> bool {
        self.unread.is_some() && !self.is_paused
    }

    /// Takes in the threads that existed at `time`, when their switches began to be reported.
    pub fn find_threads(&mut self, job: &Job, groups: &[Group], time: u64, sink: &mut Sink) {
        let Ok(proc) = Proc::check() else { return };
        let processes = match &job.scope {
            Scope::System if job.cgroups.is_empty() => proc.processes(),
            Scope::System => {
                let roots = job.cgroups.iter().map(|open| open.cgroup.clone()).collect();
                Hierarchy::find().map(|it| it.processes(roots)).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        let open = groups.iter().filter(|it| it.role() == Role::Waits && !it.counters.is_empty());
        let mut threads = BTreeSet::from_iter(open.filter_map(|group| group.site.thread));
        threads.extend(processes.into_iter().flat_map(|pid| proc.threads(pid)));
        threads.into_iter().for_each(|tid| self.look_up(tid, time, sink));
    }

    /// Has `/proc` say what a thread is doing, from `time` on.
    fn look_up(&mut self, tid: u32, time: u64, sink: &mut Sink) {
        let change = match process_and_state(tid) {
            Some((pid, state)) => Some(self.timeline.assume(time, (pid, tid), state)),
            None => self.timeline.end(time, tid),
        };
        self.report(change, sink);
    }

    /// Takes in a record of a ring of switches. `None` marks where a ring was full.
    pub fn take(&mut self, cpu: u32, time: u64, entry: Option<Entry<'_>>, sink: &mut Sink) {
        let (id, is) = match entry {
            Some(Entry::SwitchIn { pid, tid }) => ((pid, tid), ThreadState::Running),
            Some(Entry::SwitchOut { pid, tid, preempted, .. }) => {
                ((pid, tid), if preempted { ThreadState::Preempted } else { ThreadState::Blocked })
            }
            None | Some(Entry::Overflow(_)) => {
                return self.lose(self.latest.get(&cpu).copied().unwrap_or(time), sink);
            }
            Some(_) => return,
        };
        self.latest.insert(cpu, time);
        let change = self.timeline.switch(time, cpu, id, is);
        self.report(change, sink);
    }

    /// Records of switches or of threads were lost from `time` on.
    pub fn lose(&mut self, time: u64, sink: &mut Sink) {
        if !self.timeline.has_lost(time) {
            let changes = self.timeline.lose(time);
            self.report(changes, sink);
        }
    }

    /// Takes in the sample of a thread that is about to leave `cpu`.
    pub fn sample(&mut self, job: &Job, cpu: u32, time: u64, raw: &RawSample<'_>, sink: &mut Sink) {
        self.samples.spend(time);
        let Some(event) = self.recorded.filter(|_| self.timeline.get(raw.tid).is_some()) else {
            return;
        };
        self.sampled.insert(cpu, raw.tid);
        let (requested, registers) = (&job.events[event], raw.registers.general());
        let (registers, branches) = (registers[..].into(), Branches::new(&[]));
        let extras = Extras { registers, branches, cgroup: raw.cgroup };
        sink.sample(cpu, time, requested, raw.to_sample(requested.id), &[], extras);
    }

    /// Takes in a change to a thread, before the client does.
    pub fn thread(&mut self, cpu: u32, time: u64, thread: &buffer::Thread<'_>, sink: &mut Sink) {
        let &buffer::Thread { pid, tid, change } = thread;
        // The switches that follow may be among those that are ignored.
        let is_lost = self.timeline.has_lost(time);
        self.has_unknown_threads |= is_lost;
        let first = |state| if is_lost { ThreadState::Unknown } else { state };
        let changes = match change {
            // The id of a thread in another pid namespace.
            _ if tid == 0 => return,
            ThreadChange::Started { parent_tid, .. } => {
                self.totals.iter_mut().for_each(|totals| totals.thread_started(tid, parent_tid));
                vec![self.timeline.set(time, cpu, (pid, tid), first(ThreadState::Preempted))]
            }
            // A command is measured from its `exec`. So is a thread that takes its main thread's id.
            ThreadChange::Exec(_) if self.timeline.get(tid).is_none() => {
                let old = self.timeline.threads().filter(|(_, thread)| thread.pid == pid);
                let old = Vec::from_iter(old.map(|(tid, _)| tid));
                let ends = old.into_iter().filter_map(|tid| self.timeline.end(time, tid));
                let mut changes = Vec::from_iter(ends);
                changes.push(self.timeline.set(time, cpu, (pid, tid), first(ThreadState::Running)));
                changes
            }
            ThreadChange::Exited => Vec::from_iter(self.timeline.end(time, tid)),
            _ => return,
        };
        self.report(changes, sink);
    }

    fn report(&mut self, changes: impl IntoIterator<Item = Change>, sink: &mut Sink) {
        for (time, cpu, switch) in changes.into_iter().filter(|_| !self.is_paused) {
            self.totals.iter_mut().for_each(|totals| totals.add(time, &switch));
            if self.recorded.is_none() {
                continue;
            }
            sink.switch(cpu, time, switch);
            let is_sampled = self.sampled.remove(&cpu) == Some(switch.tid);
            if switch.is == ThreadState::Blocked && switch.was != switch.is && !is_sampled {
                self.unread.iter_mut().for_each(|unread| unread.push_back((switch.tid, time)));
            }
        }
    }

    /// Follows a pass over the rings up to `now`: makes good any loss, and bounds the cost of samples.
    pub fn settle(&mut self, groups: &[Group], now: u64, sink: &mut Sink) {
        if self.timeline.is_lost() {
            self.timeline.recover(system::now());
            self.has_unknown_threads = true;
        }
        // Waiting for the records up to the recovery keeps out threads that have ended since.
        if self.has_unknown_threads && !self.timeline.has_lost(now) {
            self.has_unknown_threads = false;
            let unknown =
                self.timeline.threads().filter(|(_, it)| it.state == ThreadState::Unknown);
            let unknown = Vec::from_iter(unknown.map(|(tid, _)| tid));
            unknown.into_iter().for_each(|tid| self.look_up(tid, now, sink));
        }
        if sink.take_lost_switches() {
            let repeat = |(tid, &timeline::Thread { pid, state, since, cpu, .. })| {
                (now.max(since), cpu, Switch { pid, tid, was: state, since, is: state })
            };
            let changes = Vec::from_iter(self.timeline.threads().map(repeat));
            self.report(changes, sink);
        }
        let samples = match self.is_sampling {
            true => !self.samples.is_spent(now),
            false => self.samples.is_half_left(now),
        };
        if samples != self.is_sampling && !self.is_paused {
            self.is_sampling = samples;
            for group in groups.iter().filter(|group| group.role() == Role::WaitStacks) {
                // A counter that stays off costs only stacks, and those are stated.
                let _ = group.set_enabled(samples);
            }
        }
        if now.saturating_sub(self.swept_at) > SECOND {
            self.swept_at = now;
            self.timeline.forget_ended(now);
            let timeline = &self.timeline;
            self.unread
                .iter_mut()
                .for_each(|it| it.retain(|&wait| blocked(timeline, wait).is_some()));
        }
    }

    /// Reads the stacks of threads that are blocked at `now`, up to which the rings have been taken.
    pub fn read_sleepers(&mut self, now: u64, sink: &mut Sink) {
        let Some(unread) = self.unread.as_mut().filter(|_| !self.is_paused) else { return };
        let mut reads = 0;
        while let Some(&(tid, since)) = unread.front() {
            if let Some(thread) = blocked(&self.timeline, (tid, since)) {
                let is_young = now < since + LEAST_WAIT_TO_READ;
                if is_young || reads == READS_A_PASS || self.reads.is_spent(now) {
                    return;
                }
                reads += 1;
                self.reads.spend(now);
                if let Some(sleeper) = system::read_sleeper(thread.pid, tid, &mut self.copy) {
                    sink.sleeper(thread.cpu, now, sleeper);
                }
            }
            unread.pop_front();
        }
    }

    /// To a client, threads are absent while the session is paused, and once it has stopped.
    pub fn set_paused(&mut self, paused: bool, now: u64, sink: &mut Sink) {
        if paused != self.is_paused {
            (self.is_paused, self.is_sampling) = (false, true);
            let changes = self.timeline.cut(now, paused.then_some(ThreadState::Absent));
            self.report(changes, sink);
            self.is_paused = paused;
        }
    }

    pub fn write_readings(&mut self, job: &Job, now: u64, sink: &mut Sink) {
        let open = Some(&self.timeline).filter(|_| !self.is_paused);
        self.totals.iter_mut().for_each(|totals| totals.write(job, open, now, sink));
    }
}

/// The thread `tid`, if it is still in the wait that began at `since`.
fn blocked(timeline: &Timeline, (tid, since): (u32, u64)) -> Option<&timeline::Thread> {
    timeline.get(tid).filter(|it| (it.state, it.since) == (ThreadState::Blocked, since))
}

/// `None` if the thread has ended.
fn process_and_state(tid: u32) -> Option<(u32, ThreadState)> {
    let status = std::fs::read(format!("/proc/{tid}/task/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let state = match field("State:")?.chars().next()? {
        'Z' | 'X' => return None,
        'R' => ThreadState::Running,
        _ => ThreadState::Blocked,
    };
    Some((field("Tgid:")?.parse().ok()?, state))
}
