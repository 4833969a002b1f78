//! From events to the groups of attrs that count them, and the sites where each is opened.

use super::job::{Job, RequestedEvent};
use crate::events::{Class, Part, TYPE_BREAKPOINT, TYPE_SOFTWARE};
use crate::perf::sys::attr::{
    Attr, Flags, ReadFormat, SampleType, Site, BRANCH_ANY, SOFTWARE_CONTEXT_SWITCHES,
    UNWIND_REGISTERS,
};
use crate::perf::sys::host::Host;
use perfmon_abi::extended::{GuestFilter, Modes, Rate, Scope, MAX_STACK_BYTES};
use perfmon_abi::Refusal;
use std::ffi::CString;

/// A kernel group, to be opened at each of its sites.
pub struct GroupSpec {
    /// The leader comes first.
    pub members: Vec<Member>,
    pub sites: Vec<Site>,
    pub multiplexing: Multiplexing,
    /// The name of the PMU whose counters it needs, if any.
    pub pmu: Option<String>,
    /// The events that were planned together, by index in the job. Where there are several core
    /// types, each has a spec with the same list.
    pub events: Vec<usize>,
}

impl GroupSpec {
    /// The same with the largest copy of the stack, to take this one's place while a session runs.
    ///
    /// Nothing counts for the moment in between. That is far less than a clock's or a core event's
    /// period, but would make an exact count wrong, so no other group has a twin.
    pub fn deeper_twin(&self) -> Option<Self> {
        let &[Member { role, mut attr, class: class @ Some(Class::Clock | Class::Core), .. }] =
            &self.members[..]
        else {
            return None;
        };
        let can_grow = matches!(role, Role::Count { .. })
            && (1..MAX_STACK_BYTES).contains(&attr.sample_stack_user);
        attr.sample_stack_user = MAX_STACK_BYTES;
        attr.flags.remove(Flags::ENABLE_ON_EXEC);
        can_grow.then(|| Self {
            members: vec![Member { role, attr, class, filter: None }],
            sites: self.sites.clone(),
            multiplexing: self.multiplexing,
            pmu: self.pmu.clone(),
            events: self.events.clone(),
        })
    }
}

pub struct Member {
    pub role: Role,
    pub attr: Attr,
    /// `None` for a dummy.
    pub class: Option<Class>,
    pub filter: Option<CString>,
}

/// What a counter is for. Groups are enabled in this order, and read and disabled in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Reports mappings and threads.
    Tracking,
    /// Reports context switches, for a contention event.
    Switches { event: usize },
    /// Reports the context switches of the scope's threads, for `blocked` and `preempted`.
    Waits,
    /// Samples those threads as they leave their CPUs.
    WaitStacks,
    /// Counts, and perhaps samples, an event on one core type.
    Count { event: usize, part: u16 },
    /// Times a thread's stay on one CPU, for [`Multiplexing::PerCpu`].
    TimeOnCpu,
    /// Is never enabled: see [`Planner::no_swap`].
    NoSwap,
}

impl Role {
    /// Whether its counter is off while the session is paused.
    pub fn pauses(self) -> bool {
        matches!(self, Self::Count { .. } | Self::TimeOnCpu | Self::WaitStacks)
    }

    /// Whether it serves `blocked` and `preempted`, which need only its records.
    pub fn is_for_waits(self) -> bool {
        matches!(self, Self::Waits | Self::WaitStacks)
    }
}

/// How to tell the time that a group spent waiting for the PMU.
///
/// The kernel's time enabled also runs while the thread is on a CPU where the group cannot count.
/// Scaling by it would invent events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Multiplexing {
    /// It needs no hardware counter, and never waits.
    Never,
    /// It could count whenever it was enabled.
    Plain,
    /// As `Plain`, on an uncore PMU, which the kernel moves off a CPU that goes offline.
    Package,
    /// It follows a thread on one CPU. It waited for as long as a [`Role::TimeOnCpu`] ran longer.
    PerCpu,
    /// It follows a thread on one core type. Time that no type's group counted was spent waiting.
    PerCoreType,
}

/// Makes the group specs of a job.
pub struct Planner<'a> {
    pub job: &'a Job,
    pub host: &'a Host,
    /// The scope's threads; none if it is CPUs.
    pub threads: &'a [u32],
}

impl Planner<'_> {
    /// The groups that count `events` together: one, or one for each PMU that they are on.
    pub fn counting(&self, events: &[usize]) -> Result<Vec<GroupSpec>, Refusal> {
        let mut pmus: Vec<&Part> = Vec::new();
        for requested in events.iter().map(|&event| &self.job.events[event]) {
            for (_, part) in requested.parts().filter(|_| needs_pmu(requested)) {
                if !pmus.iter().any(|known| known.pmu == part.pmu) {
                    pmus.push(part);
                }
            }
        }
        if pmus.is_empty() {
            let sites = self.sites(self.job.opens_per_cpu(), None)?;
            return Ok(vec![self.on_pmu(events, None, sites, Multiplexing::Never)]);
        }

        let in_package = self.job.events[events[0]].class() == Some(Class::Uncore);
        let multiplexing = if in_package {
            Multiplexing::Package
        } else if self.job.on_cpus() {
            Multiplexing::Plain
        } else if self.job.opens_per_cpu() || !self.covers_every_cpu(&pmus)? {
            Multiplexing::PerCpu
        } else if pmus.len() > 1 {
            Multiplexing::PerCoreType
        } else {
            Multiplexing::Plain
        };
        let spec = |part: &Part| {
            let sites = match part.cpus.as_deref() {
                cpus if in_package => {
                    cpus.unwrap_or(&[0]).iter().copied().map(Site::whole_cpu).collect()
                }
                cpus => self.sites(multiplexing == Multiplexing::PerCpu, cpus)?,
            };
            Ok(self.on_pmu(events, Some(&part.pmu), sites, multiplexing))
        };
        pmus.into_iter().map(spec).collect()
    }

    /// The dummy that reports mappings and threads on each CPU.
    pub fn tracking(&self) -> Result<GroupSpec, Refusal> {
        let mut attr = self.reporting(Attr::dummy());
        attr.flags |= self.leader_flags(Role::Tracking) | self.member_flags();
        attr.flags |= Flags::MMAP | Flags::MMAP2 | Flags::COMM | Flags::COMM_EXEC | Flags::TASK;
        if self.job.is_sampled() && self.host.gives_build_ids() {
            attr.flags |= Flags::BUILD_ID;
        }
        if self.job.is_sampled() && self.job.on_cpus() && self.host.gives_cgroups() {
            attr.flags |= Flags::CGROUP;
        }
        let sites = match self.job.scope {
            // A process may start a program on any CPU, and be sampled in it on one of these.
            Scope::Cpus(_) if self.job.is_sampled() => {
                self.on_whole_cpus(self.host.present_cpus()?.iter().copied())
            }
            _ => self.sites(true, None)?,
        };
        Ok(alone(Role::Tracking, attr, sites))
    }

    /// The dummy that reports every context switch, whatever the scope's threads.
    pub fn switches(&self, event: usize) -> Result<GroupSpec, Refusal> {
        let mut attr = self.reporting(Attr::dummy());
        attr.flags |= Flags::CONTEXT_SWITCH;
        let sites = self.cpus()?.iter().copied().map(Site::whole_cpu).collect();
        Ok(alone(Role::Switches { event }, attr, sites))
    }

    /// The dummy that reports the context switches of the scope's threads.
    pub fn waits(&self) -> Result<GroupSpec, Refusal> {
        let mut attr = self.reporting(Attr::dummy());
        attr.flags |= Flags::CONTEXT_SWITCH | self.leader_flags(Role::Waits) | self.member_flags();
        Ok(alone(Role::Waits, attr, self.sites(true, None)?))
    }

    /// The counter that samples each of those switches, for the event `requested`.
    pub fn wait_stacks(&self, requested: &RequestedEvent) -> Result<GroupSpec, Refusal> {
        let mut attr = Attr::new(TYPE_SOFTWARE, [SOFTWARE_CONTEXT_SWITCHES, 0, 0, 0]);
        attr.flags |= Flags::DISABLED | self.leader_flags(Role::WaitStacks) | self.member_flags();
        attr.sample_period = 1;
        Ok(alone(Role::WaitStacks, self.sampling(requested, attr), self.sites(true, None)?))
    }

    /// The dummy that times each thread's stay on each CPU.
    pub fn time_on_cpu(&self) -> Result<GroupSpec, Refusal> {
        let mut attr = Attr::dummy();
        attr.flags |= self.leader_flags(Role::TimeOnCpu) | self.member_flags();
        if self.job.has_exit_counts() {
            attr.flags |= Flags::INHERIT_STAT;
            attr = self.reporting(attr);
        }
        Ok(alone(Role::TimeOnCpu, attr, self.sites(true, None)?))
    }

    /// Disabled, uninherited counters that stop the kernel swapping `members` between threads.
    ///
    /// If all of a thread's counters are inherited, a context switch to its child swaps the two
    /// threads' counters. `inherit_stat` swaps the counts back in list order, which differs between
    /// the two, so that one event gets another's count.
    /// Before Linux 6.2, hardware and software counters are swapped apart.
    pub fn no_swap<'m>(&self, mut members: impl Iterator<Item = &'m Member>) -> Vec<GroupSpec> {
        let hardware = members.find(|member| member.class == Some(Class::Core)).map(|member| {
            let Attr { perf_type, config, config1, config2, config3, .. } = member.attr;
            member.attr.beside(perf_type, [config, config1, config2, config3])
        });
        let no_swap_spec = |attr| alone(Role::NoSwap, attr, self.on_any_cpu());
        hardware.into_iter().chain([Attr::dummy()]).map(no_swap_spec).collect()
    }

    /// A disabled counter that keeps the kernel from taking the uprobe `part` out of a process.
    ///
    /// A uprobe stays in the processes that its counters were made for. If the kernel swaps a
    /// parent's counters with a child's and the child ends, the parent is left with none of its own,
    /// and its further calls go uncounted. An inherited counter that is read at samples stops all
    /// swapping. Before Linux 6.12 there is none, but one for a whole CPU keeps the uprobe in every
    /// process.
    pub fn keep_uprobe(&self, part: &Part) -> Result<GroupSpec, Refusal> {
        let mut attr = Attr::dummy();
        if self.host.reads_inherited_at_samples() {
            attr.flags |= Flags::INHERIT;
            attr.sample_type |= SampleType::READ | SampleType::TID;
            return Ok(alone(Role::NoSwap, attr, self.on_any_cpu()));
        }
        let sites = self.host.online_cpus()?.iter().take(1).copied().map(Site::whole_cpu);
        Ok(alone(Role::NoSwap, attr.beside(part.perf_type, part.config), sites.collect()))
    }

    /// The scope's CPUs.
    pub fn cpus(&self) -> Result<&[u32], Refusal> {
        match &self.job.scope {
            Scope::Cpus(cpus) => Ok(cpus),
            _ => self.host.present_cpus(),
        }
    }

    fn covers_every_cpu(&self, pmus: &[&Part]) -> Result<bool, Refusal> {
        let Some(lists) = pmus.iter().map(|part| part.cpus.as_ref()).collect::<Option<Vec<_>>>()
        else {
            return Ok(true);
        };
        let online = self.host.online_cpus()?;
        Ok(online.iter().all(|cpu| lists.iter().any(|list| list.contains(cpu))))
    }

    fn on_any_cpu(&self) -> Vec<Site> {
        self.threads.iter().copied().map(Site::thread).collect()
    }

    /// Each of `cpus`, once for each of the job's cgroups if it has any.
    fn on_whole_cpus(&self, cpus: impl Iterator<Item = u32> + Clone) -> Vec<Site> {
        let cgroups = self.job.cgroups.iter().map(|cgroup| Some(cgroup.raw_fd()));
        (cgroups.chain(self.job.cgroups.is_empty().then_some(None)))
            .flat_map(|cgroup| cpus.clone().map(move |cpu| Site { cgroup, ..Site::whole_cpu(cpu) }))
            .collect()
    }

    fn sites(&self, per_cpu: bool, only: Option<&[u32]>) -> Result<Vec<Site>, Refusal> {
        if !per_cpu && !self.job.on_cpus() {
            return Ok(self.on_any_cpu());
        }
        let cpus = self.cpus()?.iter().filter(|cpu| only.is_none_or(|only| only.contains(cpu)));
        if self.job.on_cpus() {
            return Ok(self.on_whole_cpus(cpus.copied()));
        }
        Ok((self.on_any_cpu().into_iter())
            .flat_map(|site| cpus.clone().map(move |&cpu| Site { cpu: Some(cpu), ..site }))
            .collect())
    }

    fn on_pmu(
        &self,
        events: &[usize],
        pmu: Option<&str>,
        sites: Vec<Site>,
        multiplexing: Multiplexing,
    ) -> GroupSpec {
        let member = |&event: &usize| {
            let requested = &self.job.events[event];
            let (index, part) = requested
                .parts()
                .find(|(_, part)| !needs_pmu(requested) || Some(&*part.pmu) == pmu)?;
            // The instances of a package's PMU add up; core types are kept apart.
            let part_number = if multiplexing == Multiplexing::Package { 0 } else { index };
            Some(Member {
                role: Role::Count { event, part: part_number },
                attr: self.counter(requested, part),
                class: requested.class(),
                filter: requested.event.filter.clone(),
            })
        };
        let mut members: Vec<Member> = events.iter().filter_map(member).collect();

        let has_siblings = members.len() > 1;
        let Member { role, attr: leader, .. } = &mut members[0];
        leader.flags |= Flags::DISABLED;
        if multiplexing != Multiplexing::Package {
            leader.flags |= self.leader_flags(*role);
        }
        let is_timebase =
            matches!(*role, Role::Count { event, .. } if self.job.events[event].timebase);
        if has_siblings && is_timebase {
            leader.sample_type |= SampleType::READ;
        }
        // Reading an inherited group as one can fail while a child exits, so others read singly.
        if has_siblings && (is_timebase || matches!(self.job.scope, Scope::Thread(_))) {
            leader.read_format |= ReadFormat::GROUP;
        }
        GroupSpec {
            members,
            sites,
            multiplexing,
            pmu: pmu.map(Into::into),
            events: events.to_vec(),
        }
    }

    fn counter(&self, requested: &RequestedEvent, part: &Part) -> Attr {
        let mut attr = Attr::new(part.perf_type, part.config);
        attr.flags |= match requested.modes {
            _ if requested.ignores_modes() || requested.fallbacks.kernel_denied.is_some() => {
                Flags::USER_ONLY
            }
            Modes::User => Flags::USER_ONLY,
            Modes::Kernel => Flags::KERNEL_ONLY,
            _ => Flags::empty(),
        };
        attr.flags |= match requested.guests {
            GuestFilter::Guest => Flags::EXCLUDE_HOST,
            GuestFilter::Host => Flags::EXCLUDE_GUEST,
            _ if requested.fallbacks.guests_excluded => Flags::EXCLUDE_GUEST,
            _ => Flags::empty(),
        };
        if attr.breaks_in_user_code() && requested.modes != Modes::Kernel {
            attr.flags |= Flags::USER_ONLY;
        }
        // An address in a running process means something else in its next program.
        let is_running = !self.job.on_cpus() && !matches!(self.job.scope, Scope::Command(_));
        if part.perf_type == TYPE_BREAKPOINT && is_running && self.host.removes_on_exec() {
            attr.flags |= Flags::REMOVE_ON_EXEC;
        }
        if !requested.is_groupable() {
            return attr;
        }
        attr.flags |= self.member_flags();
        if self.job.has_exit_counts() {
            attr.flags |= Flags::INHERIT_STAT;
            return self.reporting(attr);
        }
        match requested.rate {
            // Asking for the period would make a software event sample at every occurrence.
            Rate::Period(period) => attr.sample_period = period,
            Rate::Frequency(frequency) => {
                attr.sample_period = frequency;
                attr.flags |= Flags::FREQ;
                attr.sample_type |= match requested.is_weighed_by_count() {
                    true => SampleType::READ,
                    false => SampleType::PERIOD,
                };
            }
            _ => return attr,
        }
        self.sampling(requested, attr)
    }

    fn sampling(&self, requested: &RequestedEvent, mut attr: Attr) -> Attr {
        attr.sample_type |= SampleType::IP;
        attr.set_precision(requested.fallbacks.precision);
        if requested.last_branch {
            attr.sample_type |= SampleType::BRANCH_STACK;
            attr.branch_sample_type = BRANCH_ANY;
        }
        attr.sample_type.set(SampleType::CGROUP, !self.job.upstream && self.host.gives_cgroups());
        if self.job.stack_bytes > 0 {
            attr.sample_type |= SampleType::CALLCHAIN;
            attr.flags.set(Flags::EXCLUDE_CALLCHAIN_KERNEL, !attr.includes_kernel());
            if UNWIND_REGISTERS != 0 {
                attr.sample_type |= SampleType::REGS_USER | SampleType::STACK_USER;
                attr.sample_regs_user = UNWIND_REGISTERS;
                attr.sample_stack_user = self.job.stack_bytes;
            }
        }
        self.reporting(attr)
    }

    /// Adds what every counter that writes to a ring has.
    fn reporting(&self, mut attr: Attr) -> Attr {
        attr.flags |= Flags::SAMPLE_ID_ALL;
        attr.sample_type |= SampleType::STAMP;
        attr.read_format.set(ReadFormat::LOST, self.host.counts_lost());
        attr
    }

    fn leader_flags(&self, role: Role) -> Flags {
        match self.job.scope {
            _ if self.job.starts_paused && role.pauses() => Flags::empty(),
            Scope::Command(_) => Flags::ENABLE_ON_EXEC,
            _ => Flags::empty(),
        }
    }

    fn member_flags(&self) -> Flags {
        match self.job.inherits() {
            true => Flags::INHERIT,
            false => Flags::empty(),
        }
    }
}

fn alone(role: Role, attr: Attr, sites: Vec<Site>) -> GroupSpec {
    GroupSpec {
        members: vec![Member { role, attr, class: None, filter: None }],
        sites,
        multiplexing: Multiplexing::Never,
        pmu: None,
        events: Vec::new(),
    }
}

fn needs_pmu(requested: &RequestedEvent) -> bool {
    matches!(requested.class(), Some(Class::Core | Class::Uncore))
}
