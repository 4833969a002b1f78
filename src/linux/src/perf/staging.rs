//! Linux staging: opens a job's counters, disabled, and says which were refused and why.
//!
//! Only the kernel knows what it will count, so staging is opening. Each refusal is met by the
//! least change that can help, and each change is reported.

use super::attr::{Attr, Flags, SampleType, Site};
use super::blueprint::{Blueprint, Drafter, Member, Role, Sharing};
use super::diagnose::{check_request, open_failure};
use super::gate::Pass;
use super::group::{Denial, Group};
use super::host::{cpu_list, Host};
use super::job::Job;
use super::polls::Poll;
use super::sys;
use super::units::{units, Bond, Unit};
use crate::events::{format_cpu_list, Class, Resolver, Source};
use perfmon_abi::extended::{Caveat, CaveatKind, Modes, Scope, Split, Staged};
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;
use std::os::fd::AsFd;
use std::sync::Arc;

/// One attempt at opening a job.
pub struct Staging<'a> {
    pub job: Job,
    pub pass: Box<dyn Pass>,
    pub groups: Vec<Group>,
    pub anchors: Vec<Group>,
    pub polls: Vec<Poll>,
    pub staged: Staged,
    threads: &'a [u32],
    host: &'a Host,
    resolver: &'a mut Resolver,
}

struct Failure {
    blueprint: Arc<Blueprint>,
    member: usize,
    site: Site,
    denial: Denial,
}

impl<'a> Staging<'a> {
    pub fn open(
        job: Job,
        pass: Box<dyn Pass>,
        threads: &'a [u32],
        host: &'a Host,
        resolver: &'a mut Resolver,
    ) -> Result<Self, Refusal> {
        let (groups, anchors, polls, staged) = Default::default();
        let mut staging =
            Self { job, pass, groups, anchors, polls, staged, threads, host, resolver };
        let mut counted = Vec::new();
        for event in 0..staging.job.events.len() {
            match staging.admit(event) {
                Ok(()) if staging.job.events[event].class().is_some() => counted.push(event),
                Ok(()) => {}
                Err(refusal) => staging.refuse(event, refusal),
            }
        }
        let mut pending = units(&staging.job, &counted);
        pending.reverse();
        while let Some(unit) = pending.pop() {
            staging.open_unit(unit, &mut pending)?;
        }
        staging.open_helpers()?;
        staging.note_caveats();
        staging.groups.sort_by_key(Group::role);
        let others = staging.groups.partition_point(|group| group.role() != Role::Anchor);
        staging.anchors = staging.groups.split_off(others);
        Ok(staging)
    }

    fn drafter(&self) -> Drafter<'_> {
        Drafter { job: &self.job, host: self.host, threads: self.threads }
    }

    /// Checks an event, and opens it unless it is a kernel counter.
    fn admit(&mut self, event: usize) -> Result<(), Refusal> {
        let wanted = &self.job.events[event];
        check_request(wanted)?;
        self.pass.admit_event(&wanted.event, wanted.rate)?;
        match &wanted.event.source {
            Source::Perf { .. } => {}
            Source::Polled(polled) => self.polls.push(Poll::new(event, polled.open()?)),
            Source::Contention => self.open_helper(self.drafter().switches(event)?)?,
        }
        Ok(())
    }

    /// Opens as much of `unit` as can be. Events that must be opened apart go to `pending`.
    fn open_unit(&mut self, mut unit: Unit, pending: &mut Vec<Unit>) -> Result<(), Refusal> {
        while !unit.events.is_empty() {
            let blueprints = self.drafter().counting(&unit.events)?;
            let failure = match self.open_blueprints(blueprints) {
                Ok(groups) => return self.keep(&unit, groups),
                Err(failure) => failure,
            };
            let member = &failure.blueprint.members[failure.member];
            let Role::Count { event, .. } = member.role else { break };
            let invalid = matches!(failure.denial, Denial::Kernel(Errno::INVAL | Errno::NOSPC));

            if invalid
                && member.attr.sample_type.contains(SampleType::READ)
                && member.attr.flags.contains(Flags::INHERIT)
            {
                let why = Refusal::new(
                    Status::NOT_SUPPORTED,
                    "this kernel cannot read one event at another's samples in new threads",
                )
                .fix("use Linux 6.12 or later");
                for follower in unit.events.split_off(1) {
                    self.caveat(follower, CaveatKind::FollowersNotInherited, why.clone());
                    pending.push(Unit::alone(follower));
                }
            } else if invalid && failure.member > 0 && failure.opens_alone() {
                if let Bond::Asked(_) = unit.bond {
                    unit.events.drain(..).for_each(|event| self.refuse(event, group_too_big()));
                } else {
                    unit.events.retain(|&other| other != event);
                    pending.push(Unit::alone(event));
                }
            } else if let Some(refusal) = self.leave_out_kernel(event, &failure) {
                self.refuse(event, refusal);
                unit.events.retain(|&other| other != event);
                if self.job.events[event].timebase {
                    pending.extend(units(&self.job, &std::mem::take(&mut unit.events)));
                }
            }
        }
        Ok(())
    }

    /// Has `event` tried again in user mode, if that could help; otherwise gives its refusal.
    fn leave_out_kernel(&mut self, event: usize, failure: &Failure) -> Option<Refusal> {
        let mut refusal = self.explain(failure);
        let wanted = &mut self.job.events[event];
        if refusal.status != Status::ACCESS_DENIED
            || !failure.blueprint.members[failure.member].attr.includes_kernel()
        {
            return Some(refusal);
        }
        match wanted.class() {
            Some(Class::Software | Class::Clock | Class::Core)
                if wanted.modes == Modes::Allowed =>
            {
                wanted.kernel_denied = Some(refusal);
                return None;
            }
            Some(Class::InKernel) if failure.site.thread.is_some() => {
                refusal.cause.insert_str(0, "it occurs only in the kernel, and ");
            }
            _ => {}
        }
        Some(refusal)
    }

    fn keep(&mut self, unit: &Unit, groups: Vec<Group>) -> Result<(), Refusal> {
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
            .chunk_by(|a, b| Arc::ptr_eq(&a.blueprint, &b.blueprint))
            .any(|same| overfills_pmu(&same[0].blueprint))
        {
            group_too_big()
        } else {
            self.groups.extend(groups);
            return Ok(());
        };
        unit.events.iter().for_each(|&event| self.refuse(event, refusal.clone()));
        Ok(())
    }

    fn open_blueprints(&mut self, blueprints: Vec<Blueprint>) -> Result<Vec<Group>, Failure> {
        let mut groups = Vec::new();
        for blueprint in blueprints.into_iter().map(Arc::new) {
            // A thread that was parted from its leader would refuse the next member.
            let may_part =
                matches!(self.job.scope, Scope::Processes(_)) && blueprint.members.len() > 1;
            let anchors = may_part.then(|| self.drafter().anchors(blueprint.members.iter()));
            let anchors = Vec::from_iter(anchors.into_iter().flatten().map(Arc::new));
            for &site in &blueprint.sites {
                let _held = self.hold(&anchors, site);
                let mut group = Group::closed(&blueprint, site);
                match self.open_group(&mut group) {
                    Err((_, Denial::Kernel(Errno::SRCH))) | Ok(()) => {}
                    Err((1.., Denial::Kernel(_))) if has_ended(site) => {}
                    Err((_, Denial::Gate(Refusal { status: Status::NOT_FOUND, .. }))) => {}
                    Err((_, Denial::Kernel(Errno::NODEV | Errno::NOENT))) if is_offline(site) => {}
                    Err((member, denial)) => {
                        let blueprint = Arc::clone(&blueprint);
                        return Err(Failure { blueprint, member, site, denial });
                    }
                }
                groups.push(group);
            }
        }
        Ok(groups)
    }

    fn open_group(&mut self, group: &mut Group) -> Result<(), (usize, Denial)> {
        group.open(|member, site| self.pass.admit_attr(&member.attr, site))
    }

    /// Opens `anchors` on `site`'s thread. One that fails leaves the real counter to say why.
    fn hold(&mut self, anchors: &[Arc<Blueprint>], site: Site) -> Vec<Group> {
        let open = |anchor| {
            let mut group = Group::closed(anchor, Site { cpu: None, ..site });
            self.open_group(&mut group).is_ok().then_some(group)
        };
        anchors.iter().filter_map(open).collect()
    }

    fn open_helpers(&mut self) -> Result<(), Refusal> {
        if self.groups.iter().any(|group| group.blueprint.sharing == Sharing::PerCpu) {
            self.open_helper(self.drafter().reference()?)?;
        }
        let watches_execs = self.job.inherits() && self.pass.watches_execs();
        let tracks = self.job.is_sampled() || self.job.split == Split::Thread || watches_execs;
        let follows_scope = |group: &Group| {
            matches!(group.role(), Role::Count { .. })
                && group.blueprint.sharing != Sharing::Package
        };
        if tracks && !self.job.upstream && self.groups.iter().any(follows_scope) {
            self.open_helper(self.drafter().tracking()?)?;
        }
        if self.job.has_final_counts() && self.groups.iter().any(follows_scope) {
            let members = self.groups.iter().flat_map(|group| &group.blueprint.members);
            for anchor in self.drafter().anchors(members) {
                self.open_helper(anchor)?;
            }
        }
        Ok(())
    }

    fn open_helper(&mut self, blueprint: Blueprint) -> Result<(), Refusal> {
        let groups = self.open_blueprints(vec![blueprint]).map_err(|why| self.explain(&why))?;
        self.groups.extend(groups);
        Ok(())
    }

    fn explain(&mut self, failure: &Failure) -> Refusal {
        let member = &failure.blueprint.members[failure.member];
        match failure.denial {
            Denial::Gate(ref refusal) => refusal.clone(),
            Denial::Kernel(errno) => {
                open_failure(errno, &member.attr, failure.site, member.class, || {
                    self.resolver.has_core_pmu()
                })
            }
        }
    }

    fn note_caveats(&mut self) {
        let timebase = self.job.events.iter().position(|wanted| wanted.timebase);
        let followers = (self.groups.iter().map(|group| &group.blueprint.events))
            .find(|events| timebase.is_some_and(|timebase| events.contains(&timebase)))
            .cloned();
        for event in 0..self.job.events.len() {
            let wanted = self.job.events[event].clone();
            let is_noted = |refusal: &Refusal| refusal.event == wanted.id;
            if self.staged.refused.iter().any(is_noted) {
                self.staged.caveats.retain(|caveat| !is_noted(&caveat.why));
                continue;
            }
            let unsupported = |cause| Refusal::new(Status::NOT_SUPPORTED, cause);
            if followers.as_ref().is_some_and(|followers| !followers.contains(&event))
                && !wanted.is_sampled()
                && !self.staged.caveats.iter().any(|caveat| is_noted(&caveat.why))
            {
                let why = match wanted.is_groupable() {
                    true => unsupported("it does not fit on the PMU beside the timebase")
                        .fix("ask for fewer events"),
                    false => unsupported("it measures the whole machine, not the sampled thread"),
                };
                self.caveat(event, CaveatKind::TotalOnly, why);
            }
            if wanted.ignores_modes() && wanted.is_one_mode() {
                let why = unsupported("a clock counts user and kernel time alike");
                self.caveat(event, CaveatKind::ModesIgnored, why.fix("ask for both modes"));
            }
            if wanted.class() == Some(Class::Core) {
                let missed = wanted.event.misses(match &self.job.scope {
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
            if let Some(why) = wanted.kernel_denied {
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
        let mut attr = self.blueprint.members[self.member].attr;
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
fn overfills_pmu(blueprint: &Blueprint) -> bool {
    let [leader, siblings @ ..] = &blueprint.members[..] else { return false };
    if siblings.is_empty()
        || blueprint.sharing == Sharing::Never
        || leader.attr.flags.contains(Flags::ENABLE_ON_EXEC)
    {
        return false;
    }
    let mut waiting = leader.attr;
    waiting.flags |= Flags::ENABLE_ON_EXEC;
    let site = Site { cpu: blueprint.sites[0].cpu, ..Site::CALLER };
    let Ok(leader) = sys::open(&waiting, site, None) else { return false };
    let open = |sibling: &Member| sys::open(&sibling.attr, site, Some(leader.as_fd()));
    siblings.iter().map(open).collect::<Result<Vec<_>, _>>().err() == Some(Errno::INVAL)
}
