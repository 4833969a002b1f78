//! What clients may hold, each and together, and the ledger of what they do.

use perfmon_abi::{Refusal, Status};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The most of one thing that clients may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// For each user, root too.
    pub per_user: u64,
    /// For all together. An eighth of it is kept for root.
    pub in_all: u64,
}

impl Limit {
    /// What users other than root may hold together, so that they cannot lock root out. Root's
    /// reserve is at least 1, unless that would leave the others nothing.
    fn unreserved(self) -> u64 {
        (self.in_all - self.in_all.div_ceil(8)).max(self.in_all.min(1))
    }
}

/// The service's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Open connections.
    pub connections: Limit,
    /// Bytes of buffers and of the kernel's rings.
    pub memory: Limit,
    /// Buffers and rings, by number. Each takes a mapping and a descriptor of the service's.
    pub buffers: Limit,
    /// Open counters. An event takes one for each thread and CPU that it is opened on, and each
    /// process in a scope takes one. So does each thread, until staging ends.
    pub counters: Limit,
    /// Samples for each second of a CPU's time, summed over the sampled events of all sessions.
    pub sample_rate: Limit,
    /// How long a connection may be silent while it measures nothing. Zero means for ever.
    pub idle: Duration,
}

impl Default for Limits {
    /// Memory is a share of the machine's. Counters are at most half of the descriptors that the
    /// process may open, and buffers a quarter, so that they leave room for connections.
    fn default() -> Self {
        let machine = rustix::system::sysinfo();
        let memory = machine.totalram as u64 * u64::from(machine.mem_unit);
        let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
        let counters = (descriptors.unwrap_or(u64::MAX) / 2).min(1 << 18);
        // Linux allows a process 65,530 mappings by default, and its threads and heap need some.
        let buffers = (descriptors.unwrap_or(u64::MAX) / 4).min(3 << 14);
        Self {
            connections: Limit { per_user: 128, in_all: 1024 },
            memory: Limit { per_user: memory / 4, in_all: memory / 2 },
            buffers: Limit { per_user: buffers / 2, in_all: buffers },
            counters: Limit { per_user: counters / 2, in_all: counters },
            sample_rate: Limit { per_user: 100_000, in_all: 400_000 },
            idle: Duration::from_secs(600),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Resource {
    Connections,
    Memory,
    Buffers,
    Counters,
    SampleRate,
}

impl Resource {
    fn limit(self, limits: &Limits) -> Limit {
        match self {
            Self::Connections => limits.connections,
            Self::Memory => limits.memory,
            Self::Buffers => limits.buffers,
            Self::Counters => limits.counters,
            Self::SampleRate => limits.sample_rate,
        }
    }

    fn exceeded(self, limit: u64, whom: &str) -> Refusal {
        let (what, less, option) = match self {
            Self::Connections => (format!("{limit} connections"), "close some", "connections"),
            Self::Memory => (
                format!("{} MiB of buffers", limit >> 20),
                "use smaller buffers, let go of earlier ones",
                "memory",
            ),
            Self::Buffers => (
                format!("{limit} buffers and rings"),
                "let go of earlier ones, measure less at once",
                "buffers",
            ),
            Self::Counters => {
                (format!("{limit} open counters"), "measure fewer events or threads", "counters")
            }
            Self::SampleRate => {
                (format!("{limit} samples a second"), "sample less often", "sample-rate")
            }
        };
        let status = if self == Self::Memory { Status::NO_MEMORY } else { Status::NO_RESOURCES };
        Refusal::new(status, format!("the service allows {what} {whom}"))
            .fix(format!("{less}, or raise `cpu-trace --max-{option}`"))
    }
}

/// Whose holdings one entry of the ledger adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Holder {
    User(u32),
    AllButRoot,
    All,
}

/// Who holds how much.
pub(super) struct Ledger {
    limits: Limits,
    /// What is 0 has no entry.
    held: Mutex<HashMap<(Holder, Resource), u64>>,
}

impl Ledger {
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, held: Mutex::default() })
    }

    pub fn account(self: &Arc<Self>, uid: u32) -> Account {
        Account { ledger: Arc::clone(self), uid }
    }

    fn held(&self) -> MutexGuard<'_, HashMap<(Holder, Resource), u64>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One user's part of a [`Ledger`].
#[derive(Clone)]
pub(super) struct Account {
    ledger: Arc<Ledger>,
    uid: u32,
}

impl Account {
    pub fn lease(&self, resource: Resource, amount: u64) -> Result<Lease, Refusal> {
        let mut lease = Lease { account: self.clone(), resource, amount: 0 };
        lease.grow(amount)?;
        Ok(lease)
    }

    /// The two leases of `count` buffers or rings, of `bytes` in all.
    pub fn lease_buffers(&self, count: u64, bytes: u64) -> Result<[Lease; 2], Refusal> {
        Ok([self.lease(Resource::Buffers, count)?, self.lease(Resource::Memory, bytes)?])
    }

    fn entries(&self, resource: Resource) -> impl Iterator<Item = (Holder, Resource)> {
        let all_but_root = (self.uid != 0).then_some(Holder::AllButRoot);
        let holders = [Holder::User(self.uid), Holder::All].into_iter().chain(all_but_root);
        holders.map(move |holder| (holder, resource))
    }
}

/// An amount that counts against a user until this is dropped.
pub(super) struct Lease {
    account: Account,
    resource: Resource,
    amount: u64,
}

impl Lease {
    pub fn grow(&mut self, amount: u64) -> Result<(), Refusal> {
        let limit = self.resource.limit(&self.account.ledger.limits);
        let mut held = self.account.ledger.held();
        for entry in self.account.entries(self.resource) {
            let (most, whom) = match entry.0 {
                Holder::User(_) => (limit.per_user, "a user"),
                Holder::AllButRoot => (limit.unreserved(), "in all, and keeps the rest for root"),
                Holder::All => (limit.in_all, "in all"),
            };
            if amount > most - held.get(&entry).unwrap_or(&0) {
                return Err(self.resource.exceeded(most, whom));
            }
        }
        for entry in self.account.entries(self.resource) {
            *held.entry(entry).or_default() += amount;
        }
        self.amount += amount;
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut held = self.account.ledger.held();
        for entry in self.account.entries(self.resource) {
            if let Some(rest @ 1..) = held.remove(&entry).map(|amount| amount - self.amount) {
                held.insert(entry, rest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_limits_hold_and_leases_give_back_what_they_took() {
        let counters = Limit { per_user: 10, in_all: 15 };
        let ledger = Ledger::new(Limits { counters, ..Limits::default() });
        let lease = |uid, amount| ledger.account(uid).lease(Resource::Counters, amount);
        let cause = |uid, amount| lease(uid, amount).err().unwrap().cause;

        let mut first = lease(1, 9).unwrap();
        first.grow(1).unwrap();
        assert_eq!(cause(1, 1), "the service allows 10 open counters a user");
        assert_eq!(cause(2, 6), "the service allows 15 open counters in all");
        assert_eq!(cause(2, u64::MAX), "the service allows 10 open counters a user");
        let second = lease(0, 5).unwrap();
        drop(first);
        drop((second, lease(3, 10).unwrap()));
        assert!(ledger.held().is_empty());
    }

    #[test]
    fn other_users_leave_root_a_part_of_every_limit() {
        let limit = Limit { per_user: 16, in_all: 16 };
        let (connections, memory, buffers, counters, sample_rate) =
            (limit, limit, limit, limit, limit);
        let idle = Duration::ZERO;
        let ledger =
            Ledger::new(Limits { connections, memory, buffers, counters, sample_rate, idle });
        use Resource::*;
        for resource in [Connections, Memory, Buffers, Counters, SampleRate] {
            let lease = |uid, amount| ledger.account(uid).lease(resource, amount);
            let _others = (lease(1, 7).unwrap(), lease(2, 7).unwrap());
            assert!(lease(3, 1).err().unwrap().cause.ends_with("keeps the rest for root"));
            assert!(lease(0, 3).is_err() && lease(0, 2).is_ok());
        }
    }
}
