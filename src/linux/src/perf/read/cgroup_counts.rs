//! Counts by cgroup: a copy of a job's counters for each group in its scope, as groups come and go.
//!
//! Linux counts a group together with those below it. So a group that is never found, or that gets
//! no counters, is still in its parent's count.

use crate::perf::access::Grant;
use crate::perf::open::group::{Group, OpenError};
use crate::perf::plan::group_spec::{GroupSpec, Multiplexing, Role};
use crate::perf::plan::job::Job;
use crate::perf::sys::attr::Site;
use crate::perf::write::sink::Sink;
use crate::system::{self, Cgroup, Hierarchy, OpenCgroup};
use perfmon_abi::buffer::{LossKind, Reading, Record};
use perfmon_abi::{EventId, Refusal};
use rustix::io::Errno;
use rustix::process::{getrlimit, Resource};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// The least time between searches for new groups, in nanoseconds.
const SEARCH_INTERVAL: u64 = 100_000_000;
/// With many groups, searches slow down so as to use one part in this of a CPU.
const SEARCH_COST: u64 = 1000;
/// The most descriptors that the copies take. Each counter adds to the cost of a flush.
const MOST_DESCRIPTORS: u64 = 1 << 16;

pub struct CgroupCounts {
    hierarchy: Hierarchy,
    roots: Vec<Cgroup>,
    /// What each cgroup gets a copy of, and on which CPU.
    pattern: Vec<(Arc<GroupSpec>, u32)>,
    most_cgroups: usize,
    /// By id.
    counted: BTreeMap<u64, Counted>,
    /// How many groups the latest search found no room for.
    left_out: u64,
    is_enabled: bool,
    next_search: u64,
}

struct Counted {
    path: String,
    /// `None` once the group is gone. Its last readings are then still to be written.
    open: Option<(OpenCgroup, Vec<Group>)>,
    /// By event and core type, since the last flush.
    sums: BTreeMap<(usize, u16), Reading>,
    missed: u64,
    unreadable: bool,
}

impl CgroupCounts {
    /// Opens copies of `groups`, disabled, for the cgroups that exist now.
    pub fn new(job: &Job, groups: &[Group], grant: &mut dyn Grant) -> Result<Self, Refusal> {
        let hierarchy = Hierarchy::find()?;
        let roots = match &job.cgroups[..] {
            [] => vec![hierarchy.root()?],
            named => named.iter().map(|open| open.cgroup.clone()).collect(),
        };
        let first = job.cgroups.first().map(|open| open.raw_fd());
        let follows_scope = |group: &&Group| {
            matches!(group.role(), Role::Count { .. })
                && group.spec.multiplexing != Multiplexing::Package
                && group.site.cgroup == first
        };
        let copied = groups.iter().filter(follows_scope);
        let pattern = Vec::from_iter(copied.filter_map(|it| Some((it.spec.clone(), it.site.cpu?))));
        let each = 1 + pattern.iter().map(|(spec, _)| spec.members.len()).sum::<usize>();
        let descriptors = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX) / 2;
        let mut counts = Self {
            hierarchy,
            roots,
            pattern,
            most_cgroups: descriptors.min(MOST_DESCRIPTORS) as usize / each,
            counted: BTreeMap::new(),
            left_out: 0,
            is_enabled: false,
            next_search: 0,
        };
        counts.follow(system::now(), grant);
        Ok(counts)
    }

    fn groups(&mut self) -> impl Iterator<Item = &mut Group> {
        self.counted.values_mut().flat_map(|it| &mut it.open).flat_map(|(_, groups)| groups)
    }

    pub fn set_enabled(&mut self, enabled: bool) -> Result<(), Errno> {
        self.is_enabled = enabled;
        self.groups().try_for_each(|group| group.set_enabled(enabled))
    }

    /// Opens counters for new cgroups and closes those of removed ones, if it is time to.
    pub fn follow(&mut self, now: u64, grant: &mut dyn Grant) {
        if now < self.next_search {
            return;
        }
        // A clock that runs only while this thread does, since waiting for a CPU costs nothing.
        let began = system::thread_time();
        let mut found = self.hierarchy.walk(self.roots.clone());
        let cost = system::thread_time() - began;
        self.next_search = now + SEARCH_INTERVAL.max(cost * SEARCH_COST);

        // The root's count is the job's own.
        found.retain(|cgroup| !cgroup.is_root());
        let ids: HashSet<u64> = found.iter().map(|cgroup| cgroup.id).collect();
        for (_, gone) in self.counted.iter_mut().filter(|(id, _)| !ids.contains(id)) {
            gone.collect(|_| true);
            gone.open = None;
        }
        let open = self.counted.values().filter(|counted| counted.open.is_some()).count();
        let mut room = self.most_cgroups - open;
        self.left_out = 0;
        found.retain(|cgroup| !self.counted.contains_key(&cgroup.id));
        for cgroup in found {
            match (room > 0).then(|| self.open(&cgroup, grant)).flatten() {
                Some(counted) => {
                    self.counted.insert(cgroup.id, counted);
                    room -= 1;
                }
                None => self.left_out += u64::from(self.hierarchy.exists(&cgroup)),
            }
        }
    }

    fn open(&self, cgroup: &Cgroup, grant: &mut dyn Grant) -> Option<Counted> {
        let open = self.hierarchy.open(cgroup).ok()?;
        let mut groups = Vec::new();
        for (spec, cpu) in &self.pattern {
            let site = Site { cgroup: Some(open.raw_fd()), ..Site::whole_cpu(*cpu) };
            let mut group = Group::closed(spec, site);
            match group.open(|member, site| grant.admit_attr(&member.attr, site)) {
                // The CPU is offline, and its counters are opened when it returns.
                Ok(()) | Err((0, OpenError::Kernel(Errno::NODEV))) => groups.push(group),
                Err(_) => return None,
            }
        }
        let mut missed = 0;
        if self.is_enabled {
            groups.iter().try_for_each(|group| group.set_enabled(true)).ok()?;
            // Version 1 keeps no account, and some time was missed all the same.
            missed = self.hierarchy.cpu_time(cgroup).map_or(u64::MAX, |it| it.user + it.system);
        }
        let (path, open) = (cgroup.path.clone(), Some((open, groups)));
        Some(Counted { path, open, sums: BTreeMap::new(), missed, unreadable: false })
    }

    /// Keeps the counts of a CPU that has gone offline.
    pub fn close_cpu(&mut self, cpu: u32) {
        self.counted.values_mut().for_each(|it| it.collect(|group| group.is_bound_to(cpu)));
        self.groups().filter(|group| group.is_bound_to(cpu)).for_each(|it| it.counters.clear());
    }

    pub fn reopen_cpu(&mut self, cpu: u32) -> Option<()> {
        let enabled = self.is_enabled;
        self.groups().filter(|group| group.is_bound_to(cpu)).try_for_each(|group| {
            match group.open(|_, _| Ok(None)) {
                // The cgroup has been removed since the latest search.
                Err((_, OpenError::Kernel(Errno::NOENT))) => Some(()),
                opened => opened.ok().and(group.set_enabled(enabled).ok()),
            }
        })
    }

    /// Reads every cgroup's counters, and writes what they counted since the last call.
    pub fn write(&mut self, job: &Job, now: u64, sink: &mut Sink) {
        for counted in self.counted.values_mut() {
            counted.collect(|_| true);
            let missed = std::mem::take(&mut counted.missed);
            for ((event, part), sum) in std::mem::take(&mut counted.sums) {
                let reading = Reading { event: job.events[event].id, part, ..sum };
                let path = counted.path.as_bytes();
                sink.track(None, now, Record::CgroupReading { path, reading, missed });
            }
            if std::mem::take(&mut counted.unreadable) {
                sink.lose(None, EventId::NONE, LossKind::Readings, 1);
            }
        }
        self.counted.retain(|_, counted| counted.open.is_some());
        if self.left_out > 0 {
            sink.lose(None, EventId::NONE, LossKind::Cgroups, self.left_out);
        }
    }
}

impl Counted {
    fn collect(&mut self, chosen: impl Fn(&Group) -> bool) {
        let mut scratch = Vec::new();
        for group in self.open.iter_mut().flat_map(|(_, groups)| groups).filter(|it| chosen(it)) {
            scratch.resize(group.read_size(), 0);
            self.unreadable |= !group.read(&mut scratch);
            for (member, counter) in group.spec.members.iter().zip(&group.counters) {
                let Role::Count { event, part } = member.role else { continue };
                let (sum, increase) =
                    (self.sums.entry((event, part)).or_default(), counter.increase());
                sum.value += increase.value;
                sum.running += increase.running;
                sum.enabled += match group.spec.multiplexing {
                    Multiplexing::Never => increase.running,
                    _ => increase.enabled.max(increase.running),
                };
            }
        }
    }
}
