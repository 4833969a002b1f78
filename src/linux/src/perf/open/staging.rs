//! Linux staging: opens a job's counters, disabled, and says which were refused and why.
//!
//! Only the kernel knows what it will count, so staging is opening. When it refuses an attr, the
//! smallest change that could help is tried, and reported as a caveat.

use super::diagnose::{check_request, open_failure};
use super::group::{Group, OpenError};
use super::hotplug::CpuWatch;
use crate::events::{format_cpu_list, Class, Poller, Resolver, Source};
use crate::perf::access::Grant;
use crate::perf::plan::group_spec::{GroupSpec, Member, Multiplexing, Planner, Role};
use crate::perf::plan::grouping::{event_groups, EventGroup, GroupedFor};
use crate::perf::plan::job::Job;
use crate::perf::sys;
use crate::perf::sys::attr::{Attr, Flags, SampleType, Site};
use crate::perf::sys::host::{cpu_list, Host};
use perfmon_abi::extended::{Caveat, CaveatKind, Modes, Scope, Split, Staged};
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;
use std::os::fd::AsFd;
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
        staging.note_caveats();
        staging.groups.sort_by_key(Group::role);
        let others = staging.groups.partition_point(|group| group.role() != Role::NoSwap);
        staging.no_swap = staging.groups.split_off(others);
        Ok(staging)
    }

    pub fn finish(self, watches: Vec<CpuWatch>) -> Opened {
        let Self { job, grant, groups, no_swap, pollers, staged, .. } = self;
        Opened { job, grant, groups, no_swap, pollers, watches, staged }
    }

    fn planner(&self) -> Planner<'_> {
        Planner { job: &self.job, host: self.host, threads: self.threads }
    }

    /// Checks an event, and opens it unless it is a kernel counter.
    fn admit(&mut self, event: usize) -> Result<(), Refusal> {
        let requested = &self.job.events[event];
        check_request(requested)?;
        self.grant.admit_event(&requested.event, requested.rate)?;
        match &requested.event.source {
            Source::Perf { .. } => {}
            Source::Polled(polled) => self.pollers.push((event, polled.open()?)),
            Source::Contention => self.open_helper(self.planner().switches(event)?)?,
        }
        Ok(())
    }

    /// Opens as much of `event_group` as can be. Events that must be opened apart go to `pending`.
    fn open_event_group(
        &mut self,
        mut event_group: EventGroup,
        pending: &mut Vec<EventGroup>,
    ) -> Result<(), Refusal> {
        while !event_group.events.is_empty() {
            let specs = self.planner().counting(&event_group.events)?;
            let failure = match self.open_specs(specs) {
                Ok(groups) => return self.keep(&event_group, groups),
                Err(failure) => failure,
            };
            let member = &failure.spec.members[failure.member];
            let Role::Count { event, .. } = member.role else { break };
            let invalid = matches!(failure.error, OpenError::Kernel(Errno::INVAL | Errno::NOSPC));

            if invalid
                && member.attr.sample_type.contains(SampleType::READ)
                && member.attr.flags.contains(Flags::INHERIT)
            {
                let why = Refusal::new(
                    Status::NOT_SUPPORTED,
                    "this kernel cannot read one event at another's samples in new threads",
                )
                .fix("use Linux 6.12 or later");
                for follower in event_group.events.split_off(1) {
                    self.caveat(follower, CaveatKind::FollowersNotInherited, why.clone());
                    pending.push(EventGroup::alone(follower));
                }
            } else if invalid && failure.member > 0 && failure.opens_alone() {
                if let GroupedFor::Request(_) = event_group.reason {
                    event_group
                        .events
                        .drain(..)
                        .for_each(|event| self.refuse(event, group_too_big()));
                } else {
                    event_group.events.retain(|&other| other != event);
                    pending.push(EventGroup::alone(event));
                }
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
                requested.kernel_denied = Some(refusal);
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
        } else if groups
            .chunk_by(|a, b| Arc::ptr_eq(&a.spec, &b.spec))
            .any(|same| overfills_pmu(&same[0].spec))
        {
            group_too_big()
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

    fn open_helpers(&mut self) -> Result<(), Refusal> {
        if self.groups.iter().any(|group| group.spec.multiplexing == Multiplexing::PerCpu) {
            self.open_helper(self.planner().time_on_cpu()?)?;
        }
        let watches_execs = self.job.inherits() && self.grant.watches_execs();
        let tracks = self.job.is_sampled() || self.job.split == Split::Thread || watches_execs;
        let follows_scope = |group: &Group| {
            matches!(group.role(), Role::Count { .. })
                && group.spec.multiplexing != Multiplexing::Package
        };
        if tracks && !self.job.upstream && self.groups.iter().any(follows_scope) {
            self.open_helper(self.planner().tracking()?)?;
        }
        if self.job.has_exit_counts() && self.groups.iter().any(follows_scope) {
            let members = self.groups.iter().flat_map(|group| &group.spec.members);
            for no_swap_spec in self.planner().no_swap(members) {
                self.open_helper(no_swap_spec)?;
            }
        }
        Ok(())
    }

    fn open_helper(&mut self, spec: GroupSpec) -> Result<(), Refusal> {
        let groups = self.open_specs(vec![spec]).map_err(|why| self.explain(&why))?;
        self.groups.extend(groups);
        Ok(())
    }

    fn explain(&mut self, failure: &Failure) -> Refusal {
        let member = &failure.spec.members[failure.member];
        match failure.error {
            OpenError::Authorizer(ref refusal) => refusal.clone(),
            OpenError::Kernel(errno) => {
                open_failure(errno, &member.attr, failure.site, member.class, || {
                    self.resolver.has_core_pmu()
                })
            }
        }
    }

    fn note_caveats(&mut self) {
        let timebase = self.job.events.iter().position(|requested| requested.timebase);
        let followers = (self.groups.iter().map(|group| &group.spec.events))
            .find(|events| timebase.is_some_and(|timebase| events.contains(&timebase)))
            .cloned();
        for event in 0..self.job.events.len() {
            let requested = self.job.events[event].clone();
            let is_noted = |refusal: &Refusal| refusal.event == requested.id;
            if self.staged.refused.iter().any(is_noted) {
                self.staged.caveats.retain(|caveat| !is_noted(&caveat.why));
                continue;
            }
            let unsupported = |cause| Refusal::new(Status::NOT_SUPPORTED, cause);
            if followers.as_ref().is_some_and(|followers| !followers.contains(&event))
                && !requested.is_sampled()
                && !self.staged.caveats.iter().any(|caveat| is_noted(&caveat.why))
            {
                let why = match requested.is_groupable() {
                    true => unsupported("it does not fit on the PMU beside the timebase")
                        .fix("ask for fewer events"),
                    false => unsupported("it measures the whole machine, not the sampled thread"),
                };
                self.caveat(event, CaveatKind::TotalOnly, why);
            }
            if requested.ignores_modes() && requested.is_one_mode() {
                let why = unsupported("a clock counts user and kernel time alike");
                self.caveat(event, CaveatKind::ModesIgnored, why.fix("ask for both modes"));
            }
            if requested.class() == Some(Class::Core) {
                let missed = requested.event.misses(match &self.job.scope {
                    Scope::Cpus(cpus) => cpus,
                    _ => self.host.online_cpus().unwrap_or_default(),
                });
                if !missed.is_empty() {
                    let cpus = format_cpu_list(&missed);
                    let cause = format!("CPUs {cpus} are of another core type, and are left out");
                    self.caveat(
                        event,
                        CaveatKind::Other,
                        Refusal::new(Status::NOT_SUPPORTED, cause),
                    );
                }
            }
            if let Some(why) = requested.kernel_denied {
                self.caveat(event, CaveatKind::KernelLeftOut, why);
            }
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

fn group_too_big() -> Refusal {
    Refusal::new(Status::NO_RESOURCES, "its group can never be on the PMU all at once")
        .fix("split the group")
}

/// Arm's driver leaves a disabled leader out when it checks that a group fits, so a group that is
/// one too big opens and never runs. It does count a leader that waits for an exec.
fn overfills_pmu(spec: &GroupSpec) -> bool {
    let [leader, siblings @ ..] = &spec.members[..] else { return false };
    if siblings.is_empty()
        || spec.multiplexing == Multiplexing::Never
        || leader.attr.flags.contains(Flags::ENABLE_ON_EXEC)
    {
        return false;
    }
    let mut waiting = leader.attr;
    waiting.flags |= Flags::ENABLE_ON_EXEC;
    let site = Site { cpu: spec.sites[0].cpu, ..Site::CALLER };
    let Ok(leader) = sys::open(&waiting, site, None) else { return false };
    let open = |sibling: &Member| sys::open(&sibling.attr, site, Some(leader.as_fd()));
    siblings.iter().map(open).collect::<Result<Vec<_>, _>>().err() == Some(Errno::INVAL)
}
