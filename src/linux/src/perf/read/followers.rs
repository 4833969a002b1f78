//! The increase of each follower between one sample and the next.

use crate::perf::plan::group_spec::{GroupSpec, Role};
use crate::perf::plan::job::Job;
use crate::perf::sys::records::Values;
use perfmon_abi::EventId;
use std::collections::HashMap;
use zerocopy::little_endian::U64;

/// The followers of one sampled event on one CPU.
pub struct Followers {
    pub ids: Vec<EventId>,
    /// Each one's place in the group; `None` if this CPU's core type lacks it.
    places: Vec<Option<usize>>,
    /// The kernel keeps totals for each thread, unless the scope is CPUs.
    by_thread: bool,
    totals: HashMap<u32, Vec<u64>>,
    /// Totals from before a loss. What was gained since belongs to the lost samples, and would
    /// make one stack look hundreds of times as costly as it is.
    stale: HashMap<u32, Vec<u64>>,
    increases: Vec<U64>,
}

impl Followers {
    pub fn new(job: &Job, spec: &GroupSpec, sampled: usize) -> Self {
        let follows =
            |&event: &usize| job.events[sampled].timebase && !job.events[event].is_sampled();
        let events: Vec<usize> = spec.events.iter().copied().filter(follows).collect();
        let place = |&follower: &usize| {
            let counts = |role| matches!(role, Role::Count { event, .. } if event == follower);
            spec.members.iter().position(|member| counts(member.role))
        };
        Self {
            ids: events.iter().map(|&event| job.events[event].id).collect(),
            places: events.iter().map(place).collect(),
            by_thread: !job.on_cpus(),
            totals: HashMap::new(),
            stale: HashMap::new(),
            increases: vec![U64::ZERO; events.len()],
        }
    }

    /// The followers' ids, and their increases up to a sample of `tid` that read `group`.
    pub fn advance(&mut self, tid: u32, group: Values<'_>) -> (&[EventId], &[U64]) {
        if !self.places.is_empty() {
            let key = if self.by_thread { tid } else { 0 };
            let after_loss = self.stale.remove(&key).is_some();
            let totals = self.totals.entry(key).or_insert_with(|| vec![0; self.places.len()]);
            for ((place, total), increase) in
                self.places.iter().zip(totals).zip(&mut self.increases)
            {
                let now = place.and_then(|place| group.get(place)).map_or(0, |now| now.value);
                // A total falls only if a new thread has the id of one whose end was missed.
                increase.set(if after_loss { 0 } else { now.checked_sub(*total).unwrap_or(now) });
                *total = now;
            }
        }
        (&self.ids, &self.increases)
    }

    /// Notes that samples were lost, or that the counters were read and stopped.
    pub fn interrupt(&mut self) {
        self.stale.extend(self.totals.drain());
    }

    /// Notes that the counters were opened anew.
    pub fn restart(&mut self) {
        self.totals.clear();
        self.stale.clear();
    }

    pub fn forget_thread(&mut self, tid: u32) {
        if self.by_thread {
            self.totals.remove(&tid);
            self.stale.remove(&tid);
        }
    }
}
