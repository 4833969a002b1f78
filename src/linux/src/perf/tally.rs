//! From the kernel's running totals to readings whose time enabled is true.

use super::blueprint::{Role, Sharing};
use super::group::Group;
use super::job::Job;
use super::sink::Sink;
use perfmon_abi::buffer::{LossKind, Reading};
use perfmon_abi::extended::Split;
use std::collections::{BTreeMap, HashMap};

/// Gathers the counts of a job's groups between flushes. Once made, it allocates nothing.
pub struct Tally {
    /// One for each group.
    accounts: Vec<Account>,
    slots: Vec<Slot>,
    scratch: Vec<u8>,
}

struct Account {
    /// The slot of each member that counts an event.
    slots: Vec<usize>,
    /// The groups that tell how long this one waited: see [`Sharing`].
    witnesses: Vec<usize>,
    /// The wait that has been reported so far.
    waited: u64,
    unreadable: bool,
}

/// One reading in the making. The threads of a process add up in one, unless split by thread.
struct Slot {
    event: usize,
    cpu: Option<u32>,
    reading: Reading,
    /// False if nothing was there to read, as on a CPU that is offline.
    was_read: bool,
}

impl Tally {
    pub fn new(job: &Job, groups: &[Group]) -> Self {
        let keys = |group: &Group| -> Vec<_> {
            let cpu = group.site.cpu.filter(|_| job.by_cpu());
            let family = group.site.thread.filter(|_| job.split == Split::Thread).unwrap_or(0);
            (group.blueprint.members.iter())
                .filter_map(|member| match member.role {
                    Role::Count { event, part } => Some((cpu, event, part, family)),
                    _ => None,
                })
                .collect()
        };
        let mut numbers: BTreeMap<_, usize> =
            groups.iter().flat_map(keys).map(|key| (key, 0)).collect();
        numbers.values_mut().zip(0..).for_each(|(slot, number)| *slot = number);

        let mut witnesses: HashMap<_, Vec<usize>> = HashMap::new();
        for (index, group) in groups.iter().enumerate() {
            if group.role() == Role::Reference || group.blueprint.sharing == Sharing::PerCoreType {
                let key = (group.blueprint.events.first(), group.site);
                witnesses.entry(key).or_default().push(index);
            }
        }
        let account = |group: &Group| {
            let key = match group.blueprint.sharing {
                Sharing::PerCpu => Some((None, group.site)),
                Sharing::PerCoreType => Some((group.blueprint.events.first(), group.site)),
                _ => None,
            };
            Account {
                slots: keys(group).iter().map(|key| numbers[key]).collect(),
                witnesses: key.and_then(|key| witnesses.get(&key)).cloned().unwrap_or_default(),
                waited: 0,
                unreadable: false,
            }
        };
        let slot = |&(cpu, event, part, family): &(_, usize, _, _)| {
            let reading =
                Reading { event: job.events[event].id, part, family, ..Reading::default() };
            Slot { event, cpu, reading, was_read: false }
        };
        Self {
            accounts: groups.iter().map(account).collect(),
            slots: numbers.keys().map(slot).collect(),
            scratch: vec![0; groups.iter().map(Group::read_size).max().unwrap_or(0)],
        }
    }

    /// The most readings that one flush puts in one buffer.
    pub fn most_readings(&self) -> usize {
        self.slots.chunk_by(|a, b| a.cpu == b.cpu).map(<[Slot]>::len).max().unwrap_or(0)
    }

    /// Reads the groups that `chosen` picks, which must include their witnesses.
    #[inline]
    pub fn collect(&mut self, groups: &mut [Group], chosen: impl Fn(&Group) -> bool) {
        // References are read first, so that they never seem to have run longer than they did.
        for (group, account) in groups.iter_mut().zip(&mut self.accounts).rev() {
            if chosen(group) {
                account.unreadable |= !group.read(&mut self.scratch);
            }
        }
        for (group, account) in groups.iter().zip(&mut self.accounts) {
            if group.counters.is_empty() || !chosen(group) {
                continue;
            }
            let waited = account.new_wait(group, groups);
            for (counter, &slot) in group.counters.iter().zip(&account.slots) {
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
        self.accounts[index].waited = 0;
    }

    /// Writes what was collected since the last call.
    #[inline]
    pub fn write(&mut self, job: &Job, now: u64, sink: &mut Sink) {
        for account in self.accounts.iter_mut().filter(|account| account.unreadable) {
            account.unreadable = false;
            for slot in account.slots.iter().map(|&slot| &self.slots[slot]) {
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

impl Account {
    /// How much longer `group` has waited for the PMU since the last call.
    #[inline]
    fn new_wait(&mut self, group: &Group, groups: &[Group]) -> u64 {
        let leader = &group.counters[0];
        let witnesses =
            || self.witnesses.iter().filter_map(|&other| groups[other].counters.first());
        let (due, had) = match group.blueprint.sharing {
            Sharing::Never => return 0,
            Sharing::Plain | Sharing::Package => (leader.totals.enabled, leader.totals.running),
            Sharing::PerCpu => {
                (witnesses().map(|reference| reference.totals.running).sum(), leader.totals.running)
            }
            Sharing::PerCoreType => (
                witnesses().map(|peer| peer.totals.enabled).min().unwrap_or(0),
                witnesses().map(|peer| peer.totals.running).sum(),
            ),
        };
        let new = due.saturating_sub(had).saturating_sub(self.waited);
        let own = match group.blueprint.sharing {
            // The kernel does not say on which core type the wait was, so each bears its share.
            Sharing::PerCoreType => {
                let all: u64 = witnesses().map(|peer| peer.increase().running).sum();
                (u128::from(new) * u128::from(leader.increase().running))
                    .checked_div(all.into())
                    .map_or(new / witnesses().count() as u64, |share| share as u64)
            }
            _ => new,
        };
        self.waited += new;
        own
    }
}
