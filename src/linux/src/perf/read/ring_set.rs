//! The ring buffers of a job: how many, how large, and their records in time order.

use super::ring_size::{has_exit_counts, in_binary_units, record_size, ring_sizes, MOST_BYTES};
use crate::perf::access::{Charge, Grant};
use crate::perf::open::group::Group;
use crate::perf::plan::group_spec::{Member, Role};
use crate::perf::sys::attr::{Attr, Flags, Site};
use crate::perf::sys::records::{self, HEADER_BYTES};
use crate::perf::sys::ring_buffer::RingBuffer;
use crate::perf::sys::system_failure;
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

/// With fewer bytes left, a switch and the record of a loss do not both fit.
const FULL_OF_SWITCHES: usize = 128;

/// What shares a ring: the counters of one role on one CPU.
///
/// Exit counts have a ring for each counter instead. They are written from any CPU, and only the
/// counter's own lock keeps two writers apart. Each cgroup has its own rings too, since a sample's
/// running totals do not say which counter they are of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub role: Role,
    pub site: Site,
}

impl Key {
    /// `None` if `member` writes no records.
    pub fn of(member: &Member, site: Site) -> Option<Self> {
        let site = match has_exit_counts(&member.attr) {
            true => site,
            false => Site { thread: Site::CALLER.thread, ..site },
        };
        member.attr.flags.contains(Flags::SAMPLE_ID_ALL).then_some(Self { role: member.role, site })
    }
}

/// How the rings fall short of what a job calls for.
#[derive(Default)]
pub struct Shortfall {
    /// Which limit made the rings for samples smaller.
    pub shrunk: Option<Refusal>,
    /// Why threads' exit counts have no rings.
    pub no_exit_counts: Option<Refusal>,
}

#[derive(Default)]
pub struct RingSet {
    /// In the order of their keys.
    rings: Vec<Keyed>,
    _charge: Charge,
    /// The time to sort by, ring, position, size and own time of each record in a pass.
    order: Vec<(u64, usize, u64, usize, u64)>,
    scratch: Vec<u8>,
}

struct Keyed {
    key: Key,
    ring: RingBuffer,
    /// Where the records ended at the previous pass.
    seen: u64,
    /// Where they are taken up to in this one.
    taken: u64,
    /// The room that was left after the latest record.
    room: usize,
}

impl RingSet {
    /// Maps the largest rings that are allowed, for `groups`. Those for samples have at most
    /// `asked_bytes`, unless that is 0.
    pub fn map(
        groups: &[Group],
        asked_bytes: u32,
        grant: &mut dyn Grant,
    ) -> Result<(Self, Shortfall), Refusal> {
        let mut needed = BTreeMap::new();
        // A closed group is on a thread that has ended, or on a CPU that may come back.
        for group in groups.iter().filter(|g| !g.counters.is_empty() || g.site.thread.is_none()) {
            let keyed = |member: &Member| Some((Key::of(member, group.site)?, member.attr));
            needed.extend(group.spec.members.iter().filter_map(keyed));
        }
        if needed.is_empty() {
            return Ok(Default::default());
        }
        let mut needed: Vec<(Key, Attr)> = needed.into_iter().collect();
        // Rings that only watch for setuid programs start small: each KiB adds to the start-up.
        let only_watches = needed.iter().all(|(key, _)| key.role == Role::Tracking);
        let (mut halvings, mut shortfall) =
            (if only_watches { 3 } else { 0 }, Shortfall::default());
        let mut limit = None;
        loop {
            let sizes =
                |halvings| ring_sizes(needed.iter().map(|(_, attr)| attr), asked_bytes, halvings);
            let is_smallest = sizes(halvings) == sizes(usize::BITS - 1);
            match Self::map_sized(&needed, &sizes(halvings), grant) {
                Ok(rings) => {
                    let is_sampled = needed.iter().any(|(_, attr)| attr.sample_period != 0);
                    let largest =
                        |halvings| in_binary_units(sizes(halvings).into_iter().max().unwrap_or(0));
                    shortfall.shrunk = limit.filter(|_| is_sampled).map(|mut why: Refusal| {
                        let (given, best) = (largest(halvings), largest(0));
                        why.cause = format!(
                            "the kernel's buffers are {given} a CPU, not {best}, since {}",
                            why.cause
                        );
                        why
                    });
                    return Ok((rings, shortfall));
                }
                Err(refusal) if !is_smallest && refusal.status == Status::NO_MEMORY => {
                    (halvings, limit) = (halvings + 1, Some(refusal));
                }
                Err(refusal) if needed.iter().any(|(_, attr)| has_exit_counts(attr)) => {
                    needed.retain(|(_, attr)| !has_exit_counts(attr));
                    (halvings, shortfall.no_exit_counts) = (0, Some(refusal));
                }
                Err(refusal) => return Err(refusal),
            }
        }
    }

    fn map_sized(
        needed: &[(Key, Attr)],
        sizes: &[usize],
        grant: &mut dyn Grant,
    ) -> Result<Self, Refusal> {
        let no_room = || {
            Refusal::new(Status::NO_MEMORY, "this user may not lock enough memory for the records")
                .fix("raise `ulimit -l` or the sysctl kernel.perf_event_mlock_kb, or end other profilers")
        };
        let total = sizes.iter().sum();
        if total > MOST_BYTES {
            let cause =
                format!("a run takes at most {} for the records", in_binary_units(MOST_BYTES));
            return Err(Refusal::new(Status::NO_MEMORY, cause)
                .fix("measure fewer CPUs, or copy less of the stack"));
        }
        let charge = grant.admit_rings(sizes.len(), total).map_err(|mut refusal| {
            refusal.status = Status::NO_MEMORY;
            refusal
        })?;
        let mut rings = Vec::with_capacity(needed.len());
        for (&(key, _), &size) in needed.iter().zip(sizes) {
            match RingBuffer::new(Site { cgroup: None, ..key.site }, size) {
                Ok(ring) => rings.push(Keyed { key, ring, seen: 0, taken: 0, room: size }),
                Err(Errno::SRCH) => {}
                Err(Errno::PERM) => return Err(no_room()),
                Err(errno) => return Err(system_failure("map a ring", errno)),
            }
        }
        Ok(Self { rings, _charge: charge, ..Self::default() })
    }

    /// The number of the ring with `key`.
    pub fn find(&self, key: Key) -> Option<usize> {
        self.rings.binary_search_by_key(&key, |keyed| keyed.key).ok()
    }

    /// Sends the records of `group`'s counters to their rings.
    pub fn attach(&self, group: &Group) -> Result<(), Errno> {
        for (member, counter) in group.spec.members.iter().zip(&group.counters) {
            if let Some(ring) = Key::of(member, group.site).and_then(|key| self.find(key)) {
                counter.fd.set_output(self.rings[ring].ring.owner())?;
            }
        }
        Ok(())
    }

    /// Whether the ring of `group`'s leader is large enough for its samples.
    pub fn has_room_for(&self, group: &Group) -> bool {
        /// With fewer, a larger copy would lose more samples than it completes.
        const RECORDS: usize = 30;

        let leader = &group.spec.members[0];
        let ring = Key::of(leader, group.site).and_then(|key| self.find(key));
        ring.is_none_or(|ring| self.rings[ring].ring.room() >= RECORDS * record_size(&leader.attr))
    }

    pub fn owners(&self) -> impl ExactSizeIterator<Item = BorrowedFd<'_>> {
        self.rings.iter().map(|keyed| keyed.ring.owner())
    }

    /// Whether ring `number` had no room for another of `attr`'s records after its latest. The
    /// kernel tells of a loss only ahead of a later record.
    pub fn was_full(&self, number: usize, attr: &Attr) -> bool {
        self.rings[number].room < record_size(attr)
    }

    /// Gives `take` each record up to `now`, with its ring and time, oldest first.
    ///
    /// A record is complete before anything that it leads to happens. So if `now` was read before
    /// this call, whatever led to a record that is taken is there to be taken too.
    pub fn drain(&mut self, now: u64, mut take: impl FnMut(usize, u64, &[u8])) {
        for (number, keyed) in self.rings.iter_mut().enumerate() {
            let unread = keyed.ring.unread();
            keyed.taken = unread.start;
            let mut latest = 0;
            while keyed.taken < unread.end {
                let Some((time, size)) = stamp(&keyed.ring, keyed.taken, &mut self.scratch) else {
                    // Past a record with no size, nothing can be found.
                    take(number, now, &[]);
                    keyed.taken = unread.end;
                    break;
                };
                // A record waits one pass at most, in case `system::check_clock` fails.
                if time > now && keyed.taken >= keyed.seen {
                    break;
                }
                // A ring keeps its own order. A record of loss comes before the sample that brings
                // it, but is stamped later, and that sample must not get the lost ones' counts.
                latest = time.max(latest);
                self.order.push((latest, number, keyed.taken, size, time));
                keyed.taken += size as u64;
            }
            if keyed.seen != unread.end {
                (keyed.seen, keyed.room) = (unread.end, keyed.ring.room());
                // The kernel tells of lost switches only after them, which is too late for the
                // other CPUs' records in between. An empty record marks where the loss may begin.
                let is_full = keyed.room < FULL_OF_SWITCHES && keyed.taken == unread.end;
                if is_full && keyed.key.role == Role::Waits {
                    self.order.push((latest, number, keyed.taken, 0, latest));
                }
            }
        }
        self.order.sort();
        for (_, number, position, size, time) in self.order.drain(..) {
            let record = self.rings[number].ring.record(position, size, &mut self.scratch);
            take(number, time, record.unwrap_or_default());
            // A long pass must not keep the room from the kernel.
            self.rings[number].ring.release(position + size as u64);
        }
        self.rings.iter_mut().for_each(|keyed| keyed.ring.release(keyed.taken));
    }
}

/// The time and size of the record at `position`.
fn stamp(ring: &RingBuffer, position: u64, scratch: &mut Vec<u8>) -> Option<(u64, usize)> {
    let header = ring.bytes(position, HEADER_BYTES, scratch)?;
    let size = records::size(header)?;
    let offset = records::time_offset(header, size);
    let time = ring.bytes(position + offset as u64, 8, scratch)?;
    Some((u64::from_le_bytes(time.try_into().ok()?), size))
}
