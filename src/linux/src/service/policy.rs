//! Who may measure what. `docs/security.md` says the same in prose.
//!
//! The service's privileges switch off the kernel's own checks, so these are all that there is.
//! This file only decides: the facts are gathered elsewhere, and nothing here does I/O.

use super::event_type::EventType;
use super::task::{Identity, Relation};
use crate::events::{ResolvedEvent, TYPE_BREAKPOINT};
use crate::perf::sys::attr::{Attr, Flags, SampleType, Site, BRANCH_ANY};
use perfmon_abi::buffer::{Branches, Record, Words};
use perfmon_abi::{Refusal, Status};

/// Whom the service serves besides root. By default, nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// The id of the group whose members may measure their own processes.
    pub group: Option<u32>,
    /// The id of the group whose members may also measure the system and others' processes.
    pub system_group: Option<u32>,
}

/// How far a client is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Own,
    System,
    Root,
}

impl Access {
    /// `groups` holds the primary group and the supplementary ones.
    pub(super) fn role(self, uid: u32, groups: &[u32]) -> Option<Role> {
        let is_in = |group: Option<u32>| group.is_some_and(|group| groups.contains(&group));
        match uid {
            0 => Some(Role::Root),
            _ if is_in(self.system_group) => Some(Role::System),
            _ if is_in(self.group) => Some(Role::Own),
            _ => None,
        }
    }
}

/// A client, as the ptrace rules see it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tracer {
    pub uid: u32,
    pub gid: u32,
    /// Its permitted capabilities, in its own user namespace.
    pub capabilities: u64,
}

impl Tracer {
    /// The rules of `__ptrace_may_access` and `cap_ptrace_access_check`, for a tracer that has
    /// `CAP_SYS_PTRACE` only by owning a user namespace. The error completes "the process ...".
    pub fn may_trace(self, target: &Identity, relation: Relation) -> Result<(), &'static str> {
        match relation {
            Relation::Below { owner } if owner == self.uid => {}
            Relation::Same if target.uids[0] != self.uid => return Err("is another user's"),
            Relation::Same if target.uids != [self.uid; 3] || target.gids != [self.gid; 3] => {
                return Err("runs with other ids than yours, as setuid and setgid programs do")
            }
            Relation::Same if target.capabilities & !self.capabilities != 0 => {
                return Err("has capabilities that you lack")
            }
            Relation::Same => {}
            _ => return Err("is in a user namespace that is not yours"),
        }
        target.dumpable.then_some(()).ok_or("is not dumpable, as setuid programs and agents are")
    }
}

/// What a session may do to a process that its client could not trace.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Untraceable {
    Measured,
    MeasuredWithoutStacks,
    Refused,
}

/// No `pinned`, `exclusive`, `sigtrap` or anything else that is not named here.
const FLAGS: Flags = Flags::DISABLED
    .union(Flags::INHERIT.union(Flags::INHERIT_STAT).union(Flags::ENABLE_ON_EXEC))
    .union(Flags::USER_ONLY.union(Flags::KERNEL_ONLY).union(Flags::EXCLUDE_CALLCHAIN_KERNEL))
    .union(Flags::MMAP.union(Flags::MMAP2).union(Flags::BUILD_ID))
    .union(Flags::COMM.union(Flags::COMM_EXEC).union(Flags::TASK).union(Flags::CONTEXT_SWITCH))
    .union(Flags::FREQ.union(Flags::WATERMARK).union(Flags::PRECISE_IP))
    .union(Flags::EXCLUDE_HOST.union(Flags::EXCLUDE_GUEST))
    .union(Flags::SAMPLE_ID_ALL.union(Flags::USE_CLOCKID).union(Flags::CGROUP))
    .union(Flags::REMOVE_ON_EXEC);

/// No raw tracepoint data, data addresses or kernel registers.
const SAMPLE_FIELDS: SampleType = SampleType::IP
    .union(SampleType::CGROUP)
    .union(SampleType::STAMP.union(SampleType::PERIOD).union(SampleType::READ))
    .union(SampleType::CALLCHAIN.union(SampleType::REGS_USER).union(SampleType::STACK_USER));

/// In an Intel event selector, counts the core's other hardware thread too.
const ANY_THREAD: u64 = 1 << 21;

impl Role {
    pub fn untraceable(self) -> Untraceable {
        match self {
            Self::Own => Untraceable::Refused,
            Self::System => Untraceable::MeasuredWithoutStacks,
            Self::Root => Untraceable::Measured,
        }
    }

    /// Lets through those who may measure more than their own processes.
    pub fn beyond_own(self, what: &str) -> Result<(), Refusal> {
        (self > Self::Own).then_some(()).ok_or_else(|| needs_system_group(what))
    }

    /// Judges a counter by what the kernel will be told, whatever name led to it.
    pub fn admit(self, attr: &Attr, event_type: EventType, site: Site) -> Result<(), Refusal> {
        let never = |what| {
            let cause = format!("the service opens {what} for nobody");
            Err(Refusal::new(Status::ACCESS_DENIED, cause).fix("run as root, without the service"))
        };
        match event_type {
            EventType::Probe => return never("kprobes, uprobes and function tracing"),
            EventType::Other => return never("events of this PMU"),
            EventType::Tracepoint => self.beyond_own("tracepoints")?,
            EventType::Package => self.beyond_own("uncore and msr events")?,
            EventType::Core if attr.includes_kernel() => {
                self.beyond_own("the kernel's own work")?
            }
            // The kernel refuses one of its own addresses for a breakpoint that is of user mode.
            EventType::Breakpoint if attr.includes_kernel() && self != Self::Root => {
                let cause = "the service sets this user's breakpoints in user mode alone";
                return Err(Refusal::new(Status::ACCESS_DENIED, cause).fix("run as root"));
            }
            EventType::Breakpoint | EventType::Core | EventType::Software => {}
        }
        let fields = SAMPLE_FIELDS | SampleType::BRANCH_STACK;
        if !FLAGS.contains(attr.flags) || !fields.contains(attr.sample_type) {
            return never("events with these attributes");
        }
        // Without a mode of their own, branches are kept in the event's modes.
        let in_user_mode = !attr.includes_kernel() && attr.branch_sample_type == BRANCH_ANY;
        if !SAMPLE_FIELDS.contains(attr.sample_type) && !in_user_mode {
            self.beyond_own("the kernel's branches")?;
        }
        let is_x86 = cfg!(any(target_arch = "x86_64", target_arch = "x86"));
        if is_x86 && event_type == EventType::Core && attr.config & ANY_THREAD != 0 {
            self.beyond_own("any-thread events")?;
        }
        site.thread.map_or_else(|| self.beyond_own("whole CPUs"), |_| Ok(()))
    }

    /// Removes what the client may not see. `stacks` says whether it may read the targets' memory.
    pub fn censor(self, record: &mut Record<'_>, stacks: bool) {
        if let (Self::Own, Record::LastBranch { branches, .. }) = (self, &mut *record) {
            if branches.iter().any(|branch| (branch.from | branch.to) >> 63 == 1) {
                *branches = Branches::new(&[]);
            }
        }
        let Record::Sample(sample) = record else { return };
        if !stacks {
            // A chain of frame pointers is words of the stack too, and need not be addresses.
            (sample.registers, sample.stack, sample.user_frames) = (None, &[], Words::default());
        }
        if self == Self::Own {
            sample.kernel_frames = Words::default();
            // A counter's interrupt comes late, so even a user-mode event can land in the kernel.
            sample.in_kernel |= sample.pc >> 63 == 1;
            if sample.in_kernel {
                sample.pc = 0;
            }
        }
    }
}

/// What kind `event` is, if it is only for targets whose memory the client may read. A breakpoint
/// shows which way each branch of a program goes, and a filter with `.ustring` tests the program's strings.
pub(super) fn looks_inside(event: &ResolvedEvent) -> Option<&'static str> {
    let reads_strings =
        event.filter.as_ref().is_some_and(|it| it.to_string_lossy().contains(".ustring"));
    let breakpoints = (event.perf_type() == Some(TYPE_BREAKPOINT)).then_some("breakpoints");
    breakpoints.or(reads_strings.then_some("filters on user memory"))
}

const JOIN_SYSTEM_GROUP: &str = "run as root, or join the group of `cpu-trace --system-group`";

fn needs_system_group(what: &str) -> Refusal {
    let cause = format!("the service does not let this user measure {what}");
    Refusal::new(Status::ACCESS_DENIED, cause).fix(JOIN_SYSTEM_GROUP)
}

/// The refusal of a process, for a reason from [`Tracer::may_trace`].
pub(super) fn not_yours(pid: u32, reason: &str) -> Refusal {
    needs_system_group(&format!("process {pid}, which {reason}"))
}

#[cfg(test)]
#[path = "policy_tests.rs"]
mod tests;
