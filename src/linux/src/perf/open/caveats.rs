//! What an event that did open will miss.

use crate::events::{format_cpu_list, Class};
use crate::perf::plan::job::{Job, RequestedEvent};
use crate::perf::sys::host::{has_kvm, Host};
use perfmon_abi::extended::{Applied, CaveatKind, Scope};
use perfmon_abi::{Refusal, Status};

fn unsupported(cause: impl Into<String>) -> Refusal {
    Refusal::new(Status::NOT_SUPPORTED, cause)
}

/// The caveats that follow from the event and its fallbacks alone.
pub fn of_event(requested: &RequestedEvent, job: &Job, host: &Host) -> Vec<(CaveatKind, Refusal)> {
    let mut caveats = Vec::new();
    if requested.ignores_modes() && requested.is_one_mode() {
        let why = unsupported("a clock counts user and kernel time alike");
        caveats.push((CaveatKind::ModesIgnored, why.fix("ask for both modes")));
    }
    if requested.class() == Some(Class::Core) {
        caveats.extend(cpus_left_out(requested, job, host).map(|why| (CaveatKind::Other, why)));
    }
    if requested.fallbacks.guests_excluded && has_kvm() {
        let why = unsupported("this PMU does not count inside virtual machines that run here");
        caveats.push((CaveatKind::Other, why));
    }
    if requested.uprobe().is_some() && job.inherits() && !host.reads_inherited_at_samples() {
        let why = unsupported("before Linux 6.12, a uprobe slows every process that runs its code");
        caveats.push((CaveatKind::Other, why));
    }
    if let Some(why) = &requested.fallbacks.kernel_denied {
        caveats.push((CaveatKind::KernelLeftOut, why.clone()));
    }
    caveats
}

fn cpus_left_out(requested: &RequestedEvent, job: &Job, host: &Host) -> Option<Refusal> {
    let mut cpus = match &job.scope {
        Scope::Cpus(cpus) => cpus,
        _ => host.online_cpus().ok()?,
    }
    .to_vec();
    for (_, part) in requested.parts() {
        cpus.retain(|cpu| part.cpus.as_ref().is_some_and(|own| !own.contains(cpu)));
    }
    let list = Some(format_cpu_list(&cpus)).filter(|_| !cpus.is_empty())?;
    Some(unsupported(match &requested.fallbacks.pmus_left_out[..] {
        [] => format!("CPUs {list} are of another core type, and are left out"),
        pmus => format!("{} has no such event, so CPUs {list} are left out", pmus.join(" and ")),
    }))
}

/// Why an event that should follow the timebase is not in the timebase's group.
pub fn total_only(requested: &RequestedEvent) -> Refusal {
    match requested.is_groupable() {
        true => unsupported("it does not fit on the PMU beside the timebase")
            .fix("ask for fewer events"),
        false => unsupported("it measures the whole machine, not the sampled thread"),
    }
}

pub fn followers_not_inherited() -> Refusal {
    unsupported("this kernel cannot read one event at another's samples in new threads")
        .fix("use Linux 6.12 or later")
}

pub fn applied(requested: &RequestedEvent) -> Applied {
    let mut applied = Applied::default();
    (applied.id, applied.rate) = (requested.id, requested.rate);
    applied.precision = requested.has_precision().then_some(requested.fallbacks.precision);
    applied.parts_left_out.clone_from(&requested.fallbacks.pmus_left_out);
    applied
}
