//! From the kernel's running totals to readings whose time enabled is true.

use crate::perf::open::group::Group;
use crate::perf::plan::group_spec::{Multiplexing, Role};
use crate::perf::plan::job::Job;
use crate::perf::write::sink::Sink;
use perfmon_abi::buffer::{LossKind, Reading};
use perfmon_abi::extended::Split;
use std::collections::{BTreeMap, HashMap};

/// Gathers the counts of a job's groups between flushes. Once made, it allocates nothing.
pub struct Readings {
    /// One for each group.
    states: Vec<GroupState>,
    slots: Vec<Slot>,
    scratch: Vec<u8>,
}

struct GroupState {
    /// The slot of each member that counts an event.
    slots: Vec<usize>,
    /// The groups that tell how long this one waited: see [`Multiplexing`].
    time_sources: Vec<usize>,
    /// The wait that has been reported so far.
    waited: u64,
    unreadable: bool,
}

/// The next reading of one event. The threads of a process add up in one, unless split by thread.
struct Slot {
    event: usize,
    cpu: Option<u32>,
    reading: Reading,
    /// False if nothing was there to read, as on a CPU that is offline.
    was_read: bool,
}

impl Readings {
    pub fn new(job: &Job, groups: &[Group]) -> Self {
        let keys = |group: &Group| -> Vec<_> {
            let cpu = group.site.cpu.filter(|_| job.by_cpu());
            let ancestor = group.site.thread.filter(|_| job.split == Split::Thread).unwrap_or(0);
            (group.spec.members.iter())
                .filter_map(|member| match member.role {
                    Role::Count { event, part } => Some((cpu, event, part, ancestor)),
                    _ => None,
                })
                .collect()
        };
        let mut numbers: BTreeMap<_, usize> =
            groups.iter().flat_map(keys).map(|key| (key, 0)).collect();
        numbers.values_mut().zip(0..).for_each(|(slot, number)| *slot = number);

        let mut time_sources: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            if group.role() == Role::TimeOnCpu
                || group.spec.multiplexing == Multiplexing::PerCoreType
            {
                let key = (group.spec.events.first(), group.site);
                time_sources.entry(key).or_default().push(index);
            }
        }
        let state = |group: &Group| {
            let key = match group.spec.multiplexing {
                Multiplexing::PerCpu => Some((None, group.site)),
                Multiplexing::PerCoreType => Some((group.spec.events.first(), group.site)),
                _ => None,
            };
            GroupState {
                slots: keys(group).iter().map(|key| numbers[key]).collect(),
                time_sources: key
                    .and_then(|key| time_sources.get(&key))
                    .cloned()
                    .unwrap_or_default(),
                waited: 0,
                unreadable: false,
            }
        };
        let slot = |&(cpu, event, part, ancestor): &(_, usize, _, _)| {
            let reading = Reading {
                event: job.events[event].id,
                part,
                family: ancestor,
                ..Reading::default()
            };
            Slot { event, cpu, reading, was_read: false }
        };
        Self {
            states: groups.iter().map(state).collect(),
            slots: numbers.keys().map(slot).collect(),
            scratch: vec![0; groups.iter().map(Group::read_size).max().unwrap_or(0)],
        }
    }

    /// The most readings that one flush puts in one buffer.
    pub fn most_readings(&self) -> usize {
        self.slots.chunk_by(|a, b| a.cpu == b.cpu).map(<[Slot]>::len).max().unwrap_or(0)
    }

    /// Reads the groups that `chosen` picks, which must include their time sources.
    #[inline]
    pub fn collect(&mut self, groups: &mut [Group], chosen: impl Fn(&Group) -> bool) {
        // The time-on-CPU dummies are read first. Read later, they would show a wait that was not.
        for (group, state) in groups.iter_mut().zip(&mut self.states).rev() {
            if chosen(group) {
                state.unreadable |= !group.read(&mut self.scratch);
            }
        }
        for (group, state) in groups.iter().zip(&mut self.states) {
            if group.counters.is_empty() || !chosen(group) {
                continue;
            }
            let waited = state.new_wait(group, groups);
            for (counter, &slot) in group.counters.iter().zip(&state.slots) {
                let (slot, increase) = (&mut self.slots[slot], counter.increase());
                slot.reading.value += increase.value;
                slot.reading.running += increase.running;
                slot.reading.enabled += increase.running + waited;
                slot.was_read = true;
            }
        }
    }

    /// Notes that group `index` was opened anew, so its totals begin again.
    pub fn restart(&mut self, index: usize) {
        self.states[index].waited = 0;
    }

    /// Writes what was collected since the last call.
    #[inline]
    pub fn write(&mut self, job: &Job, now: u64, sink: &mut Sink) {
        for state in self.states.iter_mut().filter(|state| state.unreadable) {
            state.unreadable = false;
            for slot in state.slots.iter().map(|&slot| &self.slots[slot]) {
                sink.lose(slot.cpu, slot.reading.event, LossKind::Readings, 1);
            }
        }
        for slot in self.slots.iter_mut().filter(|slot| slot.was_read) {
            sink.reading(slot.cpu, now, &job.events[slot.event], slot.reading);
            slot.reading = Reading { value: 0, enabled: 0, running: 0, ..slot.reading };
            slot.was_read = false;
        }
    }
}

impl GroupState {
    /// How much longer `group` has waited for the PMU since the last call.
    #[inline]
    fn new_wait(&mut self, group: &Group, groups: &[Group]) -> u64 {
        let leader = &group.counters[0];
        let time_sources =
            || self.time_sources.iter().filter_map(|&other| groups[other].counters.first());
        let (due, had) = match group.spec.multiplexing {
            Multiplexing::Never => return 0,
            Multiplexing::Plain | Multiplexing::Package => {
                (leader.totals.enabled, leader.totals.running)
            }
            Multiplexing::PerCpu => (
                time_sources().map(|reference| reference.totals.running).sum(),
                leader.totals.running,
            ),
            Multiplexing::PerCoreType => (
                time_sources().map(|peer| peer.totals.enabled).min().unwrap_or(0),
                time_sources().map(|peer| peer.totals.running).sum(),
            ),
        };
        let new = due.saturating_sub(had).saturating_sub(self.waited);
        let own = match group.spec.multiplexing {
            // The kernel does not say on which core type the wait was, so it is split by time running.
            Multiplexing::PerCoreType => {
                let all: u64 = time_sources().map(|peer| peer.increase().running).sum();
                (u128::from(new) * u128::from(leader.increase().running))
                    .checked_div(all.into())
                    .map_or(new / time_sources().count() as u64, |share| share as u64)
            }
            _ => new,
        };
        self.waited += new;
        own
    }
}
