//! How much a sampled event and its followers counted between one sample and the next.

use crate::perf::plan::group_spec::{GroupSpec, Role};
use crate::perf::plan::job::Job;
use crate::perf::sys::records::Values;
use perfmon_abi::EventId;
use std::collections::{HashMap, VecDeque};
use zerocopy::little_endian::U64;

/// A thread can be sampled just after the record of its exit, so its totals are kept until this
/// many more have ended.
const RECENT_EXITS: usize = 64;

/// The running totals in the samples of one event on one CPU.
pub struct Increases {
    followers: Vec<EventId>,
    /// The place in a sample's values of each follower, and then of the sampled event if it is
    /// weighed by its count. `None` if this CPU's core type lacks the event.
    places: Vec<Option<usize>>,
    /// The kernel keeps totals for each thread, unless the scope is CPUs.
    by_thread: bool,
    /// As of each thread's latest sample.
    totals: HashMap<u32, Vec<u64>>,
    /// Whether a thread that is not in `totals` may have counts that belong to lost samples. Given
    /// to its next sample, those would make one stack look hundreds of times as costly as it is.
    interrupted: bool,
    exited: VecDeque<u32>,
    increases: Vec<U64>,
}

/// What was counted up to one sample.
pub struct SinceLast<'a> {
    /// The sampled event's own increase, if it is weighed by its count.
    pub weight: Option<u64>,
    pub followers: &'a [EventId],
    pub follower_counts: &'a [U64],
}

impl Increases {
    pub fn new(job: &Job, spec: &GroupSpec, sampled: usize) -> Self {
        let follows =
            |&event: &usize| job.events[sampled].timebase && !job.events[event].is_sampled();
        let followers: Vec<usize> = spec.events.iter().copied().filter(follows).collect();
        let place = |&follower: &usize| {
            let counts = |role| matches!(role, Role::Count { event, .. } if event == follower);
            spec.members.iter().position(|member| counts(member.role))
        };
        // A sample's values are those of its own counter, or of the group that it leads.
        let own = job.events[sampled].is_weighed_by_count().then_some(Some(0));
        let places: Vec<_> = followers.iter().map(place).chain(own).collect();
        Self {
            followers: followers.iter().map(|&event| job.events[event].id).collect(),
            increases: vec![U64::ZERO; places.len()],
            places,
            by_thread: !job.on_cpus(),
            totals: HashMap::new(),
            interrupted: false,
            exited: VecDeque::new(),
        }
    }

    /// The increases up to a sample of `tid` that read `values`.
    pub fn advance(&mut self, tid: u32, values: Values<'_>) -> SinceLast<'_> {
        if !self.places.is_empty() {
            let mut after_loss = false;
            let totals =
                self.totals.entry(if self.by_thread { tid } else { 0 }).or_insert_with(|| {
                    after_loss = self.interrupted;
                    vec![0; self.places.len()]
                });
            for ((place, total), increase) in
                self.places.iter().zip(totals).zip(&mut self.increases)
            {
                let now = place.and_then(|place| values.get(place)).map_or(0, |now| now.value);
                // A total falls only if a new thread has the id of one whose end was missed.
                increase.set(if after_loss { 0 } else { now.checked_sub(*total).unwrap_or(now) });
                *total = now;
            }
        }
        let (follower_counts, own) = self.increases.split_at(self.followers.len());
        // Even after a loss, one occurrence is known to belong here: the one that was sampled.
        let weight = own.first().map(|own| own.get().max(1));
        SinceLast { weight, followers: &self.followers, follower_counts }
    }

    /// Notes that samples were lost, or that the counters were read and stopped.
    pub fn interrupt(&mut self) {
        self.totals.clear();
        self.interrupted = true;
    }

    /// Notes that the counters were opened anew.
    pub fn restart(&mut self) {
        self.totals.clear();
        self.interrupted = false;
    }

    /// Notes that a thread began, with counters at 0.
    pub fn thread_started(&mut self, tid: u32) {
        if self.by_thread && !self.places.is_empty() {
            self.exited.retain(|&earlier| earlier != tid);
            match self.interrupted {
                true => self.totals.insert(tid, vec![0; self.places.len()]),
                false => self.totals.remove(&tid),
            };
        }
    }

    pub fn thread_exited(&mut self, tid: u32) {
        if self.by_thread && self.totals.contains_key(&tid) {
            self.exited.push_back(tid);
            if self.exited.len() > RECENT_EXITS {
                self.exited.pop_front().map(|oldest| self.totals.remove(&oldest));
            }
        }
    }

    /// Notes that thread `tid` began a program. If a thread other than a process's first does so,
    /// the first exits, and the other takes its id and brings its own totals.
    pub fn thread_execed(&mut self, tid: u32) {
        if self.exited.contains(&tid) {
            self.exited.retain(|&earlier| earlier != tid);
            self.totals.remove(&tid);
            self.interrupted = true;
        }
    }
}
