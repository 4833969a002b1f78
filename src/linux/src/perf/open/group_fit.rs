//! Groups that the kernel opens, and then never puts on the PMU.
//!
//! Each test opens a copy of the group on the calling thread, with something added that the driver
//! left out of its own check.

use crate::events::{Class, Resolver, Source};
use crate::perf::plan::group_spec::{GroupSpec, Multiplexing};
use crate::perf::sys::attr::{Attr, Flags, Site};
use crate::perf::sys::host::sysctl;
use crate::perf::sys::records::Values;
use crate::perf::sys::{self, CounterFd};
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;

/// Why `spec`'s group would never count, if it would not.
pub fn never_runs(spec: &GroupSpec, resolver: &mut Resolver) -> Option<Refusal> {
    if spec.members.len() < 2 || spec.multiplexing == Multiplexing::Never {
        return None;
    }
    let is_refused =
        |extra| open_copy(spec, extra).is_some_and(|it| it.err() == Some(Errno::INVAL));
    // Arm's driver leaves a disabled leader out when it checks that a group fits, so a group that
    // is one too big opens. It does count a leader that waits for an exec, as the copy's does.
    if !spec.members[0].attr.flags.contains(Flags::ENABLE_ON_EXEC) && is_refused(None) {
        return Some(group_too_big());
    }
    // No driver counts the NMI watchdog. Some watchdogs need no counter, hence the trial.
    (is_refused(Some(watchdog(spec, resolver)?)) && !runs_now(spec)).then(|| {
        let cause = "its group does not fit on the PMU beside the NMI watchdog";
        Refusal::new(Status::NO_RESOURCES, cause)
            .fix("split the group, or set kernel.nmi_watchdog=0")
    })
}

pub fn group_too_big() -> Refusal {
    Refusal::new(Status::NO_RESOURCES, "its group can never be on the PMU all at once")
        .fix("split the group")
}

/// A member for `spec`'s group that needs the counter that the watchdog does, if that is on.
fn watchdog(spec: &GroupSpec, resolver: &mut Resolver) -> Option<Attr> {
    let core = spec.members.iter().find(|member| member.class == Some(Class::Core))?;
    sysctl("nmi_watchdog").filter(|&is_on| is_on != 0)?;
    let Source::Perf { parts, .. } = resolver.resolve("cycles").ok()?.source else { return None };
    let part = parts.into_iter().find(|part| Some(&part.pmu) == spec.pmu.as_ref())?;
    let mut attr = core.attr.beside(part.perf_type, part.config);
    attr.flags = (attr.flags - Flags::DISABLED) | (core.attr.flags & Flags::INHERIT);
    Some(attr)
}

fn runs_now(spec: &GroupSpec) -> bool {
    let trial = || {
        let copy = open_copy(spec, None)?.ok()?;
        let mut bytes = vec![0; (3 + 2 * copy.len()) * size_of::<u64>()];
        copy[0].set_enabled(true).ok()?;
        let size = copy[0].read(&mut bytes).ok()?;
        Values::parse(&bytes[..size], spec.members[0].attr.read_format)?.get(0)
    };
    trial().is_some_and(|totals| totals.running > 0)
}

/// `spec`'s members and `extra`, on the calling thread. `None` if not even the leader opens.
fn open_copy(spec: &GroupSpec, extra: Option<Attr>) -> Option<Result<Vec<CounterFd>, Errno>> {
    let mut waiting = spec.members[0].attr;
    waiting.flags |= Flags::ENABLE_ON_EXEC;
    let leader = sys::open(&waiting, Site::CALLER, None).ok()?;
    let attrs = spec.members[1..].iter().map(|sibling| sibling.attr).chain(extra);
    let siblings: Result<Vec<_>, _> =
        attrs.map(|attr| sys::open(&attr, Site::CALLER, Some(&leader))).collect();
    Some(siblings.map(|siblings| std::iter::once(leader).chain(siblings).collect()))
}
