//! The readings of `blocked` and `preempted`.

use super::timeline::Timeline;
use crate::events::Source;
use crate::perf::plan::job::Job;
use crate::perf::write::sink::Sink;
use perfmon_abi::buffer::{LossKind, Reading, Record, Switch, ThreadState};
use perfmon_abi::extended::Split;
use std::collections::{BTreeMap, HashMap};

/// Nanoseconds, by [`ThreadState`].
#[derive(Clone, Copy, Default)]
struct Times([u64; 5]);

pub struct Totals {
    by_thread: bool,
    /// Since the previous reading: by root thread and thread if `by_thread`, or else all under 0.
    times: BTreeMap<(u32, u32), Times>,
    /// For a thread that began during the run, the one that its counters were opened on.
    roots: HashMap<u32, u32>,
    read_at: u64,
}

impl Totals {
    pub fn new(job: &Job) -> Self {
        let by_thread = job.split == Split::Thread;
        Self { by_thread, times: BTreeMap::new(), roots: HashMap::new(), read_at: 0 }
    }

    pub fn thread_started(&mut self, tid: u32, parent: u32) {
        if self.by_thread {
            self.roots.insert(tid, self.root_of(parent));
        }
    }

    fn root_of(&self, tid: u32) -> u32 {
        self.roots.get(&tid).copied().unwrap_or(tid)
    }

    /// Adds the stretch that `switch` ends at `time`.
    pub fn add(&mut self, time: u64, switch: &Switch) {
        if switch.was != switch.is {
            self.add_stretch(switch.tid, switch.was, switch.since, time);
        }
    }

    fn add_stretch(&mut self, tid: u32, state: ThreadState, from: u64, to: u64) {
        let key = if self.by_thread { (self.root_of(tid), tid) } else { (0, 0) };
        self.times.entry(key).or_default().0[state as usize] +=
            to.saturating_sub(from.max(self.read_at));
    }

    /// Writes what has gathered, with the stretches that are open in `open`.
    pub fn write(&mut self, job: &Job, open: Option<&Timeline>, now: u64, sink: &mut Sink) {
        for (tid, thread) in open.into_iter().flat_map(Timeline::threads) {
            self.add_stretch(tid, thread.state, thread.since, now);
        }
        self.read_at = now;
        let times = std::mem::take(&mut self.times);
        for requested in job.events.iter().filter(|requested| !requested.is_sampled()) {
            let Source::Waits(state) = requested.event.source else { continue };
            let empty = Reading { event: requested.id, ..Reading::default() };
            let mut roots = BTreeMap::from_iter((!self.by_thread).then_some((0, empty)));
            for (&(root, tid), Times(times)) in &times {
                // As for a counter, the time enabled is the time on a CPU.
                let (value, enabled) =
                    (times[state as usize], times[ThreadState::Running as usize]);
                let own = Reading { family: root, value, enabled, running: enabled, ..empty };
                let sum = roots.entry(root).or_insert(Reading { family: root, ..empty });
                sum.value += value;
                (sum.enabled, sum.running) = (sum.enabled + enabled, sum.running + enabled);
                if tid != root {
                    sink.track(None, now, Record::Reading(Reading { exited_thread: tid, ..own }));
                }
                if times[ThreadState::Unknown as usize] > 0 {
                    sink.lose(None, requested.id, LossKind::Readings, 1);
                }
            }
            roots.into_values().for_each(|reading| sink.reading(None, now, requested, reading));
        }
    }
}
