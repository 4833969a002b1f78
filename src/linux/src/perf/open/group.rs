//! A group spec, opened at one site.

use crate::events::filter_rejected;
use crate::perf::access::Charge;
use crate::perf::plan::group_spec::{GroupSpec, Member, Multiplexing, Role};
use crate::perf::sys;
use crate::perf::sys::attr::{ReadFormat, Site};
use crate::perf::sys::records::{Totals, Values};
use crate::perf::sys::CounterFd;
use perfmon_abi::Refusal;
use rustix::io::Errno;
use std::sync::Arc;

pub struct Group {
    pub spec: Arc<GroupSpec>,
    pub site: Site,
    /// One for each member, or none while the site's CPU is offline.
    pub counters: Vec<Counter>,
    /// See [`GroupSpec::deeper_twin`]. Linux fixes the size of the copy when a counter is opened,
    /// and a child inherits only what was open when it began. So the twin is open from the start.
    pub twin: Option<Box<Group>>,
}

pub struct Counter {
    pub fd: CounterFd,
    /// As last read.
    pub totals: Totals,
    /// As read the time before.
    pub earlier: Totals,
    /// What the counter that this one took over from had counted.
    pub carried: Totals,
    pub _charge: Charge,
}

/// Why a member did not open.
#[derive(Clone, Debug, PartialEq)]
pub enum OpenError {
    Kernel(Errno),
    Authorizer(Refusal),
    Filter(Refusal),
}

impl Group {
    pub fn closed(spec: &Arc<GroupSpec>, site: Site) -> Self {
        Self { spec: Arc::clone(spec), site, counters: Vec::new(), twin: None }
    }

    /// The leader's role.
    pub fn role(&self) -> Role {
        self.spec.members[0].role
    }

    /// Whether it stops counting for good when `cpu` goes offline.
    pub fn is_bound_to(&self, cpu: u32) -> bool {
        (self.site.thread, self.site.cpu) == (None, Some(cpu))
            && self.spec.multiplexing != Multiplexing::Package
    }

    /// Opens every member, disabled, or none. An error has the index of the member at fault.
    pub fn open(
        &mut self,
        mut admit: impl FnMut(&Member, Site) -> Result<Charge, Refusal>,
    ) -> Result<(), (usize, OpenError)> {
        let mut counters: Vec<Counter> = Vec::with_capacity(self.spec.members.len());
        for (index, member) in self.spec.members.iter().enumerate() {
            let _charge = admit(member, self.site)
                .map_err(|refusal| (index, OpenError::Authorizer(refusal)))?;
            let leader = counters.first().map(|leader| &leader.fd);
            let fd = sys::open(&member.attr, self.site, leader)
                .map_err(|errno| (index, OpenError::Kernel(errno)))?;
            if let Some(filter) = &member.filter {
                let rejected = || OpenError::Filter(filter_rejected(&filter.to_string_lossy()));
                fd.set_filter(filter).map_err(|_| (index, rejected()))?;
            }
            counters.push(Counter {
                fd,
                totals: Totals::default(),
                earlier: Totals::default(),
                carried: Totals::default(),
                _charge,
            });
        }
        self.counters = counters;
        Ok(())
    }

    pub fn set_enabled(&self, enabled: bool) -> Result<(), Errno> {
        self.counters.first().map_or(Ok(()), |leader| leader.fd.set_enabled(enabled))
    }

    /// Puts the twin's counters in the place of its own, which must be disabled and have been read.
    /// Returns those.
    pub fn become_twin(&mut self) -> Vec<Counter> {
        let Some(mut twin) = self.twin.take() else { return Vec::new() };
        for (new, old) in twin.counters.iter_mut().zip(&self.counters) {
            (new.totals, new.earlier, new.carried) = (old.totals, old.earlier, old.totals);
        }
        self.spec = twin.spec;
        std::mem::replace(&mut self.counters, twin.counters)
    }

    /// Reads every member. One that cannot be read keeps its totals, and makes this return false.
    /// `scratch` has [`Group::read_size`] bytes.
    #[inline]
    pub fn read(&mut self, scratch: &mut [u8]) -> bool {
        let mut complete = true;
        let mut next = 0;
        while next < self.counters.len() {
            let format = self.spec.members[next].attr.read_format;
            let values = read(&self.counters[next].fd, format, scratch);
            complete &= values.is_some();
            // A leader's read has its siblings too, unless its CPU went offline and split the group.
            for (offset, counter) in self.counters[next..].iter_mut().enumerate() {
                let totals = values.and_then(|values| values.get(offset));
                if totals.is_none() && offset > 0 {
                    break;
                }
                counter.earlier = counter.totals;
                counter.totals = totals.map_or(counter.totals, |it| it + counter.carried);
                next += 1;
            }
        }
        complete
    }

    /// The most that one read of this group returns.
    pub fn read_size(&self) -> usize {
        (3 + 2 * self.spec.members.len()) * size_of::<u64>()
    }
}

#[inline]
fn read<'a>(fd: &CounterFd, format: ReadFormat, scratch: &'a mut [u8]) -> Option<Values<'a>> {
    // ECHILD lasts only while an exiting child's copy of the group is being taken apart.
    const ATTEMPTS: usize = 1000;
    for _ in 0..ATTEMPTS {
        match fd.read(scratch) {
            Err(Errno::CHILD) => std::thread::yield_now(),
            result => return Values::parse(&scratch[..result.ok()?], format),
        }
    }
    None
}

impl Counter {
    /// The change between the last two reads.
    #[inline]
    pub fn increase(&self) -> Totals {
        let (now, then) = (self.totals, self.earlier);
        Totals {
            value: now.value.saturating_sub(then.value),
            enabled: now.enabled.saturating_sub(then.enabled),
            running: now.running.saturating_sub(then.running),
            lost: now.lost.saturating_sub(then.lost),
        }
    }
}
