//! Why a counter cannot be had, and what would fix it.

use crate::events::{no_pmu, Class, Source, TYPE_BREAKPOINT};
use crate::perf::plan::job::RequestedEvent;
use crate::perf::sys::attr::{Attr, Flags, SampleType, Site};
use crate::perf::sys::host::{check_kernel_version, has_precise_samples, sysctl};
use crate::perf::sys::{self, system_failure};
use perfmon_abi::buffer::ThreadState;
use perfmon_abi::extended::{GuestFilter, Modes, Rate};
use perfmon_abi::{Refusal, Status};
use rustix::io::Errno;

/// The kernel lengthens a clock's period to this many nanoseconds, and does not say so.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;

/// Refuses what the kernel would refuse without a reason, or accept and then get wrong.
pub fn check_request(requested: &RequestedEvent) -> Result<(), Refusal> {
    let unsupported = |cause, fix| Err(Refusal::new(Status::NOT_SUPPORTED, cause).fix(fix));
    let out_of_range = |cause, fix| Err(Refusal::new(Status::OUT_OF_RANGE, cause).fix(fix));
    let class = requested.class();
    let counts_only = matches!(class, None | Some(Class::FreeRunning | Class::Uncore));
    let asks_for_switches = requested.event.source == Source::Waits(ThreadState::Blocked)
        && (requested.rate, requested.timebase) == (Rate::Period(1), false);
    if counts_only && requested.is_sampled() && !asks_for_switches {
        return unsupported("this event cannot trigger samples", "sample another, and count this");
    }
    if counts_only && requested.is_one_mode() {
        return unsupported("this event does not tell modes apart", "ask for both modes");
    }
    if class == Some(Class::InKernel) && requested.modes == Modes::User {
        return unsupported("this event occurs only in the kernel", "ask for both modes");
    }
    if requested.guests != GuestFilter::Any && class != Some(Class::Core) {
        return unsupported("only a core's PMU tells guests from the host", "drop :G and :H");
    }
    if requested.last_branch && class != Some(Class::Core) {
        return unsupported(
            "only a core's PMU records branches",
            "sample cycles, or record no branches",
        );
    }
    if requested.fallbacks.precision > 0
        && !requested.parts().all(|(_, part)| has_precise_samples(&part.pmu))
    {
        return unsupported(
            "this PMU takes no precise samples",
            "drop :p, or use :P for the best that there is",
        );
    }
    match requested.rate {
        Rate::Period(..SHORTEST_CLOCK_PERIOD) if class == Some(Class::Clock) => out_of_range(
            format!("a clock cannot be sampled more often than every {SHORTEST_CLOCK_PERIOD} ns"),
            "give a longer period",
        ),
        Rate::Period(period) if period > i64::MAX as u64 => {
            out_of_range("the period is too long".into(), "give one below 2^63")
        }
        Rate::Frequency(frequency) => match sysctl("perf_event_max_sample_rate") {
            Some(most) if frequency > most as u64 => out_of_range(
                format!("this kernel takes at most {most} samples a second"),
                "ask for fewer, or raise the sysctl kernel.perf_event_max_sample_rate",
            ),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

/// Explains a failed `perf_event_open`. `has_core_pmu` is asked only about a core event.
pub fn open_failure(
    errno: Errno,
    attr: &Attr,
    site: Site,
    class: Option<Class>,
    has_core_pmu: impl FnOnce() -> bool,
) -> Refusal {
    let unsupported = |cause: &str, fix: &str| Refusal::new(Status::NOT_SUPPORTED, cause).fix(fix);
    let is_sampled = attr.sample_period != 0;
    let opens_without = |flags| {
        let mut attr = *attr;
        attr.flags = (attr.flags - flags) | Flags::DISABLED;
        sys::open(&attr, site, None).is_ok()
    };
    if let (Errno::INVAL | Errno::TOOBIG, Err(too_old)) = (errno, check_kernel_version()) {
        return too_old;
    }
    match errno {
        _ if is_filtered() => Refusal::new(
            Status::ACCESS_DENIED,
            "a seccomp filter, such as a container's, blocks perf_event_open",
        )
        .fix("allow that call, as `docker run --cap-add PERFMON` does"),
        Errno::NOSYS => unsupported(
            "this kernel was built without performance events",
            "use one with CONFIG_PERF_EVENTS",
        ),
        Errno::MFILE | Errno::NFILE | Errno::NOMEM => system_failure("open a counter", errno),
        // Permission would not help, so this comes first.
        _ if class == Some(Class::Core) && !has_core_pmu() => no_pmu(),
        Errno::ACCESS | Errno::PERM => {
            denied(sysctl("perf_event_paranoid"), rustix::process::geteuid().is_root(), attr, site)
        }
        Errno::INVAL | Errno::BADF | Errno::NOENT
            if site.cgroup.is_some() && sys::open(&Attr::dummy(), site, None).is_err() =>
        {
            unsupported(
                "the cgroup has been removed, or this kernel cannot count by cgroup",
                "check for CONFIG_CGROUP_PERF, and that the root's cgroup.subtree_control is not empty",
            )
        }
        Errno::NOSPC if attr.perf_type == TYPE_BREAKPOINT => {
            Refusal::new(Status::NO_RESOURCES, "the CPU has no breakpoint left, of its four or so")
                .fix("ask for fewer at once; root counts any number of call: events, with uprobes")
        }
        Errno::NOENT | Errno::OPNOTSUPP | Errno::INVAL if attr.perf_type == TYPE_BREAKPOINT => {
            unsupported(
                "the kernel cannot set this breakpoint",
                "check that the address is the program's; the kernel's own need root",
            )
        }
        Errno::BUSY => Refusal::new(Status::NO_RESOURCES, "another program has the PMU to itself")
            .fix("wait for it to finish"),
        Errno::TOOBIG => unsupported(
            "this kernel is too old for a field of this event",
            "use Linux 6.3 or later",
        ),
        Errno::OPNOTSUPP | Errno::INVAL | Errno::NOENT
            if attr.flags.intersects(Flags::PRECISE_IP) && opens_without(Flags::PRECISE_IP) =>
        {
            unsupported(
                "this PMU cannot sample the event so precisely",
                "use fewer p's, or :P for the best that there is",
            )
        }
        Errno::OPNOTSUPP | Errno::INVAL if attr.sample_type.contains(SampleType::BRANCH_STACK) => {
            unsupported("this PMU cannot record branches for the event", "record no branches")
        }
        Errno::OPNOTSUPP if attr.flags.contains(Flags::EXCLUDE_HOST) => {
            unsupported("this PMU does not count inside guests", "drop :G")
        }
        Errno::OPNOTSUPP if is_sampled => {
            unsupported("this PMU cannot interrupt, so it cannot sample", "sample cpu-clock")
        }
        Errno::OPNOTSUPP if attr.flags.intersects(Flags::USER_ONLY | Flags::KERNEL_ONLY) => {
            unsupported("this PMU cannot count one mode alone", "count both, which may need root")
        }
        // Intel's `topdown-*` have the event number 0, and unit masks from 0x80.
        Errno::INVAL if class == Some(Class::Core) && attr.config & !0x0700 == 0x8000 => {
            unsupported(
                "a top-down share can be read only beside a `slots` that takes no samples",
                "count it with `cpuperf stat`",
            )
        }
        Errno::NOENT | Errno::OPNOTSUPP | Errno::NODEV | Errno::INVAL => unsupported(
            "this machine's PMU does not have this event",
            "see `cpuperf list` for those it has",
        ),
        _ => system_failure("open a counter", errno),
    }
}

/// Whether seccomp keeps the call from the kernel. A filter may give any error, and the filters of
/// most containers and services that can count at all let the call through.
fn is_filtered() -> bool {
    let status = || procfs::process::Process::myself().and_then(|process| process.status());
    !sys::open_is_served() && status().is_ok_and(|status| status.seccomp == Some(2))
}

fn denied(paranoid: Option<i64>, is_root: bool, attr: &Attr, site: Site) -> Refusal {
    let (needed, what) = match site.thread {
        None if site.cgroup.is_some() => (0, "measuring whole cgroups"),
        None => (0, "measuring whole CPUs"),
        Some(_) if attr.counts_any_thread() => (0, "counting both threads of a core"),
        Some(_) if attr.includes_kernel() => (1, "measuring the kernel"),
        Some(_) => (2, "using counters"),
    };
    let (cause, fix) = match (paranoid, site.thread) {
        _ if is_root => (
            format!("the kernel keeps even root from {what} here"),
            "grant CAP_PERFMON, and check for a security module or lockdown".into(),
        ),
        (Some(level), _) if level > needed => (
            format!("kernel.perf_event_paranoid is {level}, which keeps this user from {what}"),
            format!("run as root, use the cpu-trace service, or set kernel.perf_event_paranoid={needed}"),
        ),
        (_, Some(thread)) => (
            format!("process {thread} is another user's, or may not be traced"),
            "run as its owner, or as root".into(),
        ),
        _ => (format!("a security module keeps this user from {what}"), "run as root".into()),
    };
    Refusal::new(Status::ACCESS_DENIED, cause).fix(fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_names_the_highest_paranoid_level_that_would_do() {
        let (both, user) = (Attr::new(1, [0; 4]), Attr::dummy());
        let (thread, cpu) = (Site::thread(7), Site::whole_cpu(0));
        for (level, attr, site, advice) in [
            (3, user, thread, "paranoid=2"),
            (3, both, thread, "paranoid=1"),
            (2, both, thread, "paranoid=1"),
            (1, user, cpu, "paranoid=0"),
            (2, user, thread, "as its owner"),
        ] {
            let refusal = denied(Some(level), false, &attr, site);
            assert!(refusal.fix.contains(advice), "at {level}: {refusal}");
        }
        assert!(denied(Some(2), true, &both, cpu).fix.contains("CAP_PERFMON"));
    }

    #[test]
    fn a_missing_pmu_is_the_cause_even_when_permission_is_missing_too() {
        let attr = Attr::new(0, [0; 4]);
        let refusal = open_failure(Errno::ACCESS, &attr, Site::CALLER, Some(Class::Core), || false);
        assert!(refusal.cause.contains("no PMU"), "{refusal}");
    }
}
