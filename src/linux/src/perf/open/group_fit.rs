//! Groups that the kernel opens, and then never puts on the PMU.
//!
//! Each test opens a copy of the group on the calling thread, with something added that the driver
//! left out of its own check.

use crate::events::{Class, Resolver, Source};
use crate::perf::plan::group_spec::{GroupSpec, Multiplexing};
use crate::perf::sys;
use crate::perf::sys::attr::{Attr, Flags, Site};
use crate::perf::sys::host::sysctl;
use rustix::io::Errno;

/// Arm's driver leaves a disabled leader out when it checks that a group fits, so a group that is
/// one too big opens. It does count a leader that waits for an exec.
pub fn overfills_pmu(spec: &GroupSpec) -> bool {
    !spec.members[0].attr.flags.contains(Flags::ENABLE_ON_EXEC) && is_refused(spec, None)
}

/// No driver counts the NMI watchdog, which keeps a counter of cycles to itself.
pub fn overfills_pmu_beside_watchdog(spec: &GroupSpec, resolver: &mut Resolver) -> bool {
    let mut watchdog = || {
        let core = spec.members.iter().find(|member| member.class == Some(Class::Core))?;
        sysctl("nmi_watchdog").filter(|&is_on| is_on != 0)?;
        let Source::Perf { parts, .. } = resolver.resolve("cycles").ok()?.source else {
            return None;
        };
        let part = parts.into_iter().find(|part| Some(&part.pmu) == spec.pmu.as_ref())?;
        let mut attr = core.attr.beside(part.perf_type, part.config);
        attr.flags.remove(Flags::DISABLED);
        Some(attr)
    };
    spec.members.len() > 1 && watchdog().is_some_and(|watchdog| is_refused(spec, Some(watchdog)))
}

fn is_refused(spec: &GroupSpec, extra: Option<Attr>) -> bool {
    let ([leader, siblings @ ..], [site, ..]) = (&spec.members[..], &spec.sites[..]) else {
        return false;
    };
    if siblings.is_empty() || spec.multiplexing == Multiplexing::Never {
        return false;
    }
    let mut waiting = leader.attr;
    waiting.flags |= Flags::ENABLE_ON_EXEC;
    let site = Site { cpu: site.cpu, ..Site::CALLER };
    let Ok(leader) = sys::open(&waiting, site, None) else { return false };
    let extra = extra.map(|mut attr| {
        attr.flags |= waiting.flags & Flags::INHERIT;
        attr
    });
    let attrs = siblings.iter().map(|sibling| sibling.attr).chain(extra);
    let opened: Result<Vec<_>, _> =
        attrs.map(|attr| sys::open(&attr, site, Some(&leader))).collect();
    opened.err() == Some(Errno::INVAL)
}
