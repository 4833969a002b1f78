//! Linux staging: opens a job's counters, disabled, and says which were refused and why.
//!
//! Only the kernel knows what it will count, so staging is opening. When it refuses an attr, the
//! smallest change that could help is tried, and reported as a caveat.

use super::diagnose::{check_request, open_failure};
use super::group::{Group, OpenError};
use super::group_fit::{group_too_big, never_runs};
use super::hotplug::{AbsentCpus, CpuWatch};
use super::{caveats, fallback};
use crate::events::{Class, Poller, Resolver, Source};
use crate::perf::access::Grant;
use crate::perf::plan::group_spec::{GroupSpec, Multiplexing, Planner, Role};
use crate::perf::plan::grouping::{event_groups, EventGroup, GroupedFor};
use crate::perf::plan::job::Job;
use crate::perf::sys;
use crate::perf::sys::attr::{Attr, Flags, Site};
use crate::perf::sys::host::{cpu_list, Host};
use perfmon_abi::extended::{Caveat, CaveatKind, Modes, Scope, Split, Staged};
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;
use std::collections::BTreeSet;
use std::sync::Arc;

/// One attempt at opening a job.
pub struct Staging<'a> {
    pub job: Job,
    pub grant: Box<dyn Grant>,
    pub groups: Vec<Group>,
    pub no_swap: Vec<Group>,
    pub pollers: Vec<(usize, Poller)>,
    pub staged: Staged,
    threads: &'a [u32],
    host: &'a Host,
    resolver: &'a mut Resolver,
}

/// A job whose counters are open and disabled.
pub struct Opened {
    pub job: Job,
    pub grant: Box<dyn Grant>,
    pub groups: Vec<Group>,
    /// See [`Planner::no_swap`].
    pub no_swap: Vec<Group>,
    /// The events that are read from files, each with its index in the job.
    pub pollers: Vec<(usize, Poller)>,
    pub watches: Vec<CpuWatch>,
    pub absent_cpus: AbsentCpus,
    pub staged: Staged,
}

struct Failure {
    spec: Arc<GroupSpec>,
    member: usize,
    site: Site,
    error: OpenError,
}

impl<'a> Staging<'a> {
    pub fn open(
        job: Job,
        grant: Box<dyn Grant>,
        threads: &'a [u32],
        host: &'a Host,
        resolver: &'a mut Resolver,
    ) -> Result<Self, Refusal> {
        let (groups, no_swap, pollers, staged) = Default::default();
        let mut staging =
            Self { job, grant, groups, no_swap, pollers, staged, threads, host, resolver };
        let mut counted = Vec::new();
        for event in 0..staging.job.events.len() {
            match staging.admit(event) {
                Ok(()) if staging.job.events[event].class().is_some() => counted.push(event),
                Ok(()) => {}
                Err(refusal) => staging.refuse(event, refusal),
            }
        }
        let mut pending = event_groups(&staging.job, &counted);
        pending.reverse();
        while let Some(event_group) = pending.pop() {
            staging.open_event_group(event_group, &mut pending)?;
        }
        staging.open_helpers()?;
        staging.open_twins();
        staging.note_caveats();
        staging.groups.sort_by_key(Group::role);
        let others = staging.groups.partition_point(|group| group.role() != Role::NoSwap);
        staging.no_swap = staging.groups.split_off(others);
        Ok(staging)
    }

    pub fn finish(self, watches: Vec<CpuWatch>) -> Opened {
        let Self { job, grant, groups, no_swap, pollers, staged, host, .. } = self;
        let on_each_cpu = |group: &Group| {
            group.site.cpu.is_some() && group.spec.multiplexing != Multiplexing::Package
        };
        let wants_every_cpu =
            !matches!(job.scope, Scope::Cpus(_)) && groups.iter().any(on_each_cpu);
        let absent_cpus = match wants_every_cpu {
            true => host.present_cpus().map(AbsentCpus::new).unwrap_or_default(),
            false => AbsentCpus::default(),
        };
        Opened { job, grant, groups, no_swap, pollers, watches, absent_cpus, staged }
    }

    fn planner(&self) -> Planner<'_> {
        Planner { job: &self.job, host: self.host, threads: self.threads }
    }

    /// Checks an event, and opens it unless it is a kernel counter.
    fn admit(&mut self, event: usize) -> Result<(), Refusal> {
        let lowered = fallback::lowered_frequency(&self.job.events[event]);
        let fixed = fallback::fixed_period(&self.job.events[event], &self.job, self.host);
        if let Some((rate, why)) = fixed.or(lowered) {
            self.job.events[event].rate = rate;
            self.caveat(event, CaveatKind::Other, why);
        }
        fallback::reset_precision(&mut self.job.events[event]);
        let requested = &self.job.events[event];
        check_request(requested)?;
        self.grant.admit_event(&requested.event, requested.rate)?;
        match &requested.event.source {
            Source::Perf { .. } => {}
            Source::Polled(polled) => self.pollers.push((event, polled.open()?)),
            Source::Contention => self.open_helper(self.planner().switches(event)?)?,
            Source::Waits(_) => self.open_waits(event)?,
        }
        Ok(())
    }

    fn open_waits(&mut self, event: usize) -> Result<(), Refusal> {
        let is_sampled = self.job.events[event].is_sampled();
        let unsupported = |cause, fix| Err(Refusal::new(Status::NOT_SUPPORTED, cause).fix(fix));
        match self.job.scope {
            _ if self.job.upstream => {
                return unsupported("it follows threads", "use cpuperf stat or cpuperf record");
            }
            Scope::Cpus(_) if is_sampled => {
                let cause = "a thread that leaves the chosen CPUs may be running on others";
                return unsupported(cause, "measure all CPUs");
            }
            Scope::Cpus(_) | Scope::System if !is_sampled => {
                let cause = "it is the time of threads, and not of CPUs or cgroups";
                return unsupported(cause, "measure a command or a process");
            }
            _ => {}
        }
        if self.groups.iter().all(|group| group.role() != Role::Waits) {
            self.open_helper(self.planner().waits()?)?;
        }
        if is_sampled && self.groups.iter().all(|group| group.role() != Role::WaitStacks) {
            let stacks = self.planner().wait_stacks(&self.job.events[event])?;
            self.job.events[event].fallbacks.kernel_denied = self.open_helper(stacks).err();
        }
        Ok(())
    }

    /// Opens as much of `event_group` as can be. Events that must be opened apart go to `pending`.
    fn open_event_group(
        &mut self,
        mut event_group: EventGroup,
        pending: &mut Vec<EventGroup>,
    ) -> Result<(), Refusal> {
        let has_followers =
            event_group.reason == GroupedFor::Timebase && event_group.events.len() > 1;
        if has_followers && self.job.inherits() && !self.host.reads_inherited_at_samples() {
            for follower in event_group.events.split_off(1) {
                let why = caveats::followers_not_inherited();
                self.caveat(follower, CaveatKind::FollowersNotInherited, why);
                pending.push(EventGroup::alone(follower));
            }
        }
        while let Some(&leader) = event_group.events.first() {
            let specs = self.planner().counting(&event_group.events)?;
            let failure = match self.open_specs(specs) {
                Ok(groups) => match self.surplus_follower(&event_group, &groups) {
                    Some(follower) => {
                        self.set_apart(follower, &mut event_group, pending);
                        continue;
                    }
                    None => return self.keep(&event_group, groups),
                },
                Err(failure) => failure,
            };
            let Role::Count { event, .. } = failure.spec.members[failure.member].role else {
                break;
            };
            let errno = match failure.error {
                OpenError::Kernel(errno) => Some(errno),
                OpenError::Authorizer(_) => None,
                OpenError::Filter(refusal) => return Err(refusal),
            };
            let invalid = matches!(errno, Some(Errno::INVAL | Errno::NOSPC));
            let pmu = failure.spec.pmu.as_deref();

            if invalid && failure.member > 0 && failure.opens_alone() {
                // A precise event has fewer counters to choose from, and on AMD is on another PMU.
                if fallback::lower_precision(&mut self.job.events[leader]) {
                    continue;
                }
                if let GroupedFor::Request(_) = event_group.reason {
                    event_group
                        .events
                        .drain(..)
                        .for_each(|event| self.refuse(event, group_too_big()));
                } else {
                    self.set_apart(event, &mut event_group, pending);
                }
            } else if errno.is_some_and(|errno| {
                fallback::adapt_to_pmu(&mut self.job.events[event], pmu, errno)
            }) {
                continue;
            } else if let Some(refusal) = self.leave_out_kernel(event, &failure) {
                self.refuse(event, refusal);
                event_group.events.retain(|&other| other != event);
                if self.job.events[event].timebase {
                    pending
                        .extend(event_groups(&self.job, &std::mem::take(&mut event_group.events)));
                }
            }
        }
        Ok(())
    }

    /// The follower to leave out of a timebase's group that opened, but would never run.
    fn surplus_follower(&mut self, event_group: &EventGroup, groups: &[Group]) -> Option<usize> {
        let followers =
            event_group.events.get(1..).filter(|_| event_group.reason == GroupedFor::Timebase)?;
        let last = followers
            .iter()
            .rfind(|&&event| self.job.events[event].class() == Some(Class::Core))?;
        self.why_never_runs(groups).map(|_| *last)
    }

    fn why_never_runs(&mut self, groups: &[Group]) -> Option<Refusal> {
        let mut by_spec = groups.chunk_by(|a, b| Arc::ptr_eq(&a.spec, &b.spec));
        by_spec.find_map(|same| never_runs(&same[0].spec, self.resolver))
    }

    /// Takes `event` out of its group, to be opened alone.
    fn set_apart(
        &mut self,
        event: usize,
        event_group: &mut EventGroup,
        pending: &mut Vec<EventGroup>,
    ) {
        event_group.events.retain(|&other| other != event);
        pending.push(EventGroup::alone(event));
        if let Some(&leader) = event_group.events.first() {
            fallback::reset_precision(&mut self.job.events[leader]);
        }
    }

    /// Marks `event` to be tried in user mode alone, if that could help. Otherwise gives its refusal.
    fn leave_out_kernel(&mut self, event: usize, failure: &Failure) -> Option<Refusal> {
        let mut refusal = self.explain(failure);
        let requested = &mut self.job.events[event];
        if refusal.status != Status::ACCESS_DENIED
            || !failure.spec.members[failure.member].attr.includes_kernel()
        {
            return Some(refusal);
        }
        match requested.class() {
            Some(Class::Software | Class::Clock | Class::Core)
                if requested.modes == Modes::Allowed =>
            {
                requested.fallbacks.kernel_denied = Some(refusal);
                return None;
            }
            Some(Class::InKernel) if failure.site.thread.is_some() => {
                refusal.cause.insert_str(0, "it occurs only in the kernel, and ");
            }
            _ => {}
        }
        Some(refusal)
    }

    fn keep(&mut self, event_group: &EventGroup, groups: Vec<Group>) -> Result<(), Refusal> {
        let refusal = if groups.is_empty() {
            Refusal::new(Status::NOT_SUPPORTED, "none of the chosen CPUs has this event")
                .fix("choose CPUs of the core type that has it")
        } else if groups.iter().all(|group| group.counters.is_empty()) {
            return Err(match groups[0].site.thread {
                Some(thread) => {
                    Refusal::new(Status::NOT_FOUND, format!("process {thread} has ended"))
                }
                None => Refusal::new(Status::NOT_FOUND, "all of the chosen CPUs are offline")
                    .fix("choose one that /sys/devices/system/cpu/online lists"),
            });
        } else if let Some(why) = self.why_never_runs(&groups) {
            why
        } else {
            self.groups.extend(groups);
            return Ok(());
        };
        event_group.events.iter().for_each(|&event| self.refuse(event, refusal.clone()));
        Ok(())
    }

    fn open_specs(&mut self, specs: Vec<GroupSpec>) -> Result<Vec<Group>, Failure> {
        let mut groups = Vec::new();
        for spec in specs.into_iter().map(Arc::new) {
            // If the kernel swapped the leader onto a child now, the next member would be refused.
            let may_swap = matches!(self.job.scope, Scope::Processes(_)) && spec.members.len() > 1;
            let no_swap = may_swap.then(|| self.planner().no_swap(spec.members.iter()));
            let no_swap = Vec::from_iter(no_swap.into_iter().flatten().map(Arc::new));
            for &site in &spec.sites {
                let _no_swap = self.open_no_swap(&no_swap, site);
                let mut group = Group::closed(&spec, site);
                match self.open_group(&mut group) {
                    Err((_, OpenError::Kernel(Errno::SRCH))) | Ok(()) => {}
                    Err((1.., OpenError::Kernel(_))) if has_ended(site) => {}
                    Err((_, OpenError::Authorizer(Refusal { status: Status::NOT_FOUND, .. }))) => {}
                    Err((_, OpenError::Kernel(Errno::NODEV | Errno::NOENT)))
                        if is_offline(site) => {}
                    Err((member, error)) => {
                        let spec = Arc::clone(&spec);
                        return Err(Failure { spec, member, site, error });
                    }
                }
                groups.push(group);
            }
        }
        Ok(groups)
    }

    fn open_group(&mut self, group: &mut Group) -> Result<(), (usize, OpenError)> {
        group.open(|member, site| self.grant.admit_attr(&member.attr, site))
    }

    /// Opens `no_swap` on `site`'s thread. A failure is ignored: the real counter will fail too.
    fn open_no_swap(&mut self, no_swap: &[Arc<GroupSpec>], site: Site) -> Vec<Group> {
        let open = |no_swap_spec| {
            let mut group = Group::closed(no_swap_spec, Site { cpu: None, ..site });
            self.open_group(&mut group).is_ok().then_some(group)
        };
        no_swap.iter().filter_map(open).collect()
    }

    /// Whether the job needs the records of mappings and threads.
    fn tracks(&self) -> bool {
        let watches_execs = self.job.inherits() && self.grant.watches_execs();
        let is_wanted = self.job.is_sampled() || self.job.split == Split::Thread || watches_execs;
        is_wanted && !self.job.upstream
    }

    fn open_helpers(&mut self) -> Result<(), Refusal> {
        if self.groups.iter().any(|group| group.spec.multiplexing == Multiplexing::PerCpu) {
            self.open_helper(self.planner().time_on_cpu()?)?;
        }
        let follows_scope = |group: &Group| {
            matches!(group.role(), Role::Count { .. })
                && group.spec.multiplexing != Multiplexing::Package
        };
        let has_waits = self.groups.iter().any(|group| group.role() == Role::Waits);
        if has_waits || self.tracks() && self.groups.iter().any(follows_scope) {
            self.open_helper(self.planner().tracking()?)?;
        }
        if self.job.inherits() {
            let events = self.groups.iter().flat_map(|group| &group.spec.events);
            let uprobes = BTreeSet::from_iter(events).into_iter();
            let uprobes = uprobes.filter_map(|&event| self.job.events[event].uprobe());
            let specs = Vec::from_iter(uprobes.map(|part| self.planner().keep_uprobe(part)));
            specs.into_iter().try_for_each(|spec| self.open_helper(spec?))?;
        }
        if self.job.has_exit_counts() && self.groups.iter().any(follows_scope) {
            let members = self.groups.iter().flat_map(|group| &group.spec.members);
            for no_swap_spec in self.planner().no_swap(members) {
                self.open_helper(no_swap_spec)?;
            }
        }
        Ok(())
    }

    /// Gives every group that can have a twin one, or else none. The job measures the same without.
    fn open_twins(&mut self) {
        /// Past this, the descriptors and the time are better spared.
        const MAX_GROUPS: usize = 2048;

        if !self.job.stacks_may_grow || self.groups.len() > MAX_GROUPS {
            return;
        }
        let mut twins = Vec::new();
        for same in self.groups.chunk_by(|a, b| Arc::ptr_eq(&a.spec, &b.spec)) {
            let spec = same[0].spec.deeper_twin().map(Arc::new);
            for group in same {
                let mut twin = spec.as_ref().map(|spec| Group::closed(spec, group.site));
                let open = |twin: &mut Group| {
                    twin.open(|member, site| self.grant.admit_attr(&member.attr, site))
                };
                if !group.counters.is_empty()
                    && twin.as_mut().map(open).is_some_and(|it| it.is_err())
                {
                    return;
                }
                twins.push(twin.map(Box::new));
            }
        }
        self.groups.iter_mut().zip(twins).for_each(|(group, twin)| group.twin = twin);
    }

    fn open_helper(&mut self, spec: GroupSpec) -> Result<(), Refusal> {
        let groups = self.open_specs(vec![spec]).map_err(|why| self.explain(&why))?;
        self.groups.extend(groups);
        Ok(())
    }

    fn explain(&mut self, failure: &Failure) -> Refusal {
        let member = &failure.spec.members[failure.member];
        let (mut refusal, is_out_of_descriptors) = match failure.error {
            OpenError::Authorizer(ref refusal) | OpenError::Filter(ref refusal) => {
                (refusal.clone(), refusal.status == Status::NO_RESOURCES)
            }
            OpenError::Kernel(errno) => {
                let has_core_pmu = || self.resolver.has_core_pmu();
                let refusal =
                    open_failure(errno, &member.attr, failure.site, member.class, has_core_pmu);
                (refusal, errno == Errno::MFILE)
            }
        };
        if is_out_of_descriptors {
            refusal.cause += &format!(", and this takes about {}", self.descriptors_needed());
        }
        refusal
    }

    /// The descriptors that the whole job takes, rounded up for the program's other files.
    fn descriptors_needed(&self) -> usize {
        const OTHER_FILES: usize = 32;
        let (planner, job) = (self.planner(), &self.job);
        let size = |spec: &GroupSpec| spec.members.len() * spec.sites.len();
        // An event that this machine lacks takes none. One that found no descriptor does.
        let is_wanted = |&event: &usize| {
            let requested = &job.events[event];
            let is_lacking =
                |no: &Refusal| no.event == requested.id && no.status != Status::NO_RESOURCES;
            requested.class().is_some() && !self.staged.refused.iter().any(is_lacking)
        };
        let wanted = (0..job.events.len()).filter(is_wanted);
        let specs =
            Vec::from_iter(wanted.flat_map(|event| planner.counting(&[event]).unwrap_or_default()));
        let counters: usize = specs.iter().map(size).sum();

        let cpus = planner.cpus().map_or(1, <[u32]>::len);
        let helpers = usize::from(self.tracks())
            + 2 * usize::from(
                job.events.iter().any(|it| matches!(it.event.source, Source::Waits(_))),
            )
            + usize::from(specs.iter().any(|spec| spec.multiplexing == Multiplexing::PerCpu));
        let each_thread = helpers * cpus
            + 2 * usize::from(job.has_exit_counts())
            + self.grant.descriptors_a_thread();
        // Each CPU has a buffer, a ring for each event at most and one for threads, and a watch.
        let each_cpu = 4 + job.events.len();
        counters + each_thread * self.threads.len().max(1) + each_cpu * cpus + OTHER_FILES
    }

    fn note_caveats(&mut self) {
        let timebase = self.job.events.iter().position(|requested| requested.timebase);
        let followers = (self.groups.iter().map(|group| &group.spec.events))
            .find(|events| timebase.is_some_and(|timebase| events.contains(&timebase)))
            .cloned();
        for event in 0..self.job.events.len() {
            let requested = &self.job.events[event];
            let is_noted = |refusal: &Refusal| refusal.event == requested.id;
            if self.staged.refused.iter().any(is_noted) {
                self.staged.caveats.retain(|caveat| !is_noted(&caveat.why));
                continue;
            }
            let mut found = caveats::of_event(requested, &self.job, self.host);
            if followers.as_ref().is_some_and(|followers| !followers.contains(&event))
                && !requested.is_sampled()
                && !self.staged.caveats.iter().any(|caveat| is_noted(&caveat.why))
            {
                found.insert(0, (CaveatKind::TotalOnly, caveats::total_only(requested)));
            }
            self.staged.applied.push(caveats::applied(requested));
            found.into_iter().for_each(|(kind, why)| self.caveat(event, kind, why));
        }
    }

    fn refuse(&mut self, event: usize, refusal: Refusal) {
        self.staged.refused.push(refusal.event(self.job.events[event].id));
    }

    fn caveat(&mut self, event: usize, kind: CaveatKind, why: Refusal) {
        self.staged.caveats.push(Caveat { kind, why: why.event(self.job.events[event].id) });
    }
}

impl Failure {
    fn opens_alone(&self) -> bool {
        let mut attr = self.spec.members[self.member].attr;
        attr.flags |= Flags::DISABLED;
        sys::open(&attr, self.site, None).is_ok()
    }
}

/// A thread that ends after its group's leader was opened fails the next member as invalid.
fn has_ended(site: Site) -> bool {
    site.thread.is_some() && sys::open(&Attr::dummy(), site, None).err() == Some(Errno::SRCH)
}

fn is_offline(site: Site) -> bool {
    site.cpu.is_some_and(|cpu| cpu_list("online").is_ok_and(|online| !online.contains(&cpu)))
}
