//! From a scope to the threads and CPUs that its counters are opened on.

use super::hotplug::CpuWatch;
use super::staging::{Opened, Staging};
use crate::events::{Resolver, Source};
use crate::perf::access::Authorizer;
use crate::perf::plan::job::Job;
use crate::perf::sys::host::Host;
use crate::system::{check_clock, Hierarchy, Proc};
use perfmon_abi::extended::{Caveat, CaveatKind, Scope};
use perfmon_abi::{Refusal, Status};
use std::collections::BTreeSet;
use std::sync::Arc;

/// How often to start over because a process started a thread while we were opening.
const ATTEMPTS: usize = 8;

/// Opens `job`'s counters.
pub fn attach(
    job: &Job,
    authorizer: &mut dyn Authorizer,
    resolver: &mut Resolver,
) -> Result<Opened, Refusal> {
    let host = Host::default();
    let mut attempts = 0;
    loop {
        attempts += 1;
        let (mut scope, grant) = authorizer.admit_scope(&job.scope)?;
        let mut cgroups = Vec::new();
        if let Scope::Cgroups { ids, cpus } = scope {
            cgroups.extend(Hierarchy::find()?.open_outermost(&ids)?.into_iter().map(Arc::new));
            scope = if cpus.is_empty() { Scope::System } else { Scope::Cpus(cpus) };
        }
        if let Scope::Cpus(cpus) = &mut scope {
            *cpus = existing(cpus, &host)?;
        }
        let threads = threads(&scope)?;
        if let (Scope::Processes(pids), true) = (&scope, threads.is_empty()) {
            return Err(no_process(pids));
        }
        let job = Job { scope: scope.clone(), cgroups, ..job.clone() };
        let watches = watches(&job, &host)?;
        let listed = Vec::from_iter(threads.iter().copied());
        let mut staging = Staging::open(job, grant, &listed, &host, resolver)?;
        let is_whole = confirm(&mut staging)?;

        // A thread that began meanwhile may have inherited some of the counters. Opening more on it
        // could count it twice, so all are closed and opened again.
        if !is_whole || self::threads(&scope).is_ok_and(|now| !now.is_subset(&threads)) {
            if attempts < ATTEMPTS {
                continue;
            }
            let cause =
                "threads kept starting while the counters were attached, and some may be left out";
            let why =
                Refusal::new(Status::NO_RESOURCES, cause).fix("launch the program under cpuperf");
            staging.staged.caveats.push(Caveat { kind: CaveatKind::ThreadsMissed, why });
        }
        if let Scope::Processes(pids) | Scope::Threads(pids) = &scope {
            let ended = ended(pids, &staging)?;
            staging.staged.caveats.extend(ended);
        }
        staging.staged.caveats.extend(staging.grant.ended().into_iter().map(process_ended));
        if staging.job.is_sampled() {
            let unproved = check_clock().err().map(|why| Caveat { kind: CaveatKind::Other, why });
            staging.staged.caveats.extend(unproved);
        }
        return Ok(staging.finish(watches));
    }
}

/// Closes the counters of threads that the grant no longer vouches for. False if there were any.
fn confirm(staging: &mut Staging<'_>) -> Result<bool, Refusal> {
    let in_doubt = staging.grant.confirm_threads()?;
    let mut is_whole = true;
    for group in &mut staging.groups {
        if group.site.thread.is_some_and(|thread| in_doubt.contains(&thread)) {
            is_whole &= std::mem::take(&mut group.counters).is_empty();
        }
    }
    let withheld = staging.grant.stacks_withheld().filter(|_| staging.job.stack_bytes > 0);
    staging.staged.caveats.extend(withheld.map(|why| Caveat { kind: CaveatKind::Other, why }));
    Ok(is_whole)
}

fn threads(scope: &Scope) -> Result<BTreeSet<u32>, Refusal> {
    match scope {
        // To the kernel, 0 would mean the controller's own thread.
        Scope::Command(0) | Scope::Thread(0) => Err(no_process(&[0])),
        Scope::Threads(tids) if tids.contains(&0) => Err(no_process(&[0])),
        Scope::Threads(tids) => Ok(tids.iter().copied().collect()),
        Scope::Command(thread) | Scope::Thread(thread) => Ok([*thread].into()),
        Scope::Processes(pids) => {
            let proc = Proc::check()?;
            Ok(pids.iter().flat_map(|&pid| proc.threads(pid)).collect())
        }
        Scope::System | Scope::Cpus(_) => Ok(BTreeSet::new()),
        _ => Err(Refusal::new(Status::NOT_SUPPORTED, "this controller does not know the scope")),
    }
}

fn process_ended(pid: u32) -> Caveat {
    let cause = format!("process {pid} had ended or never existed, and is left out");
    Caveat { kind: CaveatKind::Other, why: Refusal::new(Status::NOT_FOUND, cause) }
}

fn no_process(pids: &[u32]) -> Refusal {
    let pids = Vec::from_iter(pids.iter().map(u32::to_string)).join(" or ");
    Refusal::new(Status::NOT_FOUND, format!("there is no process {pids}"))
        .fix("check the id with ps")
}

/// A caveat for each of `pids` that got no counter, since it had ended.
fn ended(pids: &[u32], staging: &Staging<'_>) -> Result<Vec<Caveat>, Refusal> {
    let open = staging.groups.iter().filter(|group| !group.counters.is_empty());
    let counted: BTreeSet<u32> = open.filter_map(|group| group.site.thread).collect();
    if counted.is_empty() {
        return Ok(Vec::new());
    }
    let proc = Proc::check()?;
    let is_counted = |&pid: &u32| {
        counted.contains(&pid)
            || matches!(staging.job.scope, Scope::Processes(_))
                && proc.threads(pid).iter().any(|tid| counted.contains(tid))
    };
    Ok(pids.iter().filter(|pid| !is_counted(pid)).map(|&pid| process_ended(pid)).collect())
}

/// `cpus` in order and once each.
fn existing(cpus: &[u32], host: &Host) -> Result<Vec<u32>, Refusal> {
    let present = host.present_cpus()?;
    match cpus.iter().find(|cpu| !present.contains(cpu)) {
        Some(cpu) => Err(Refusal::new(Status::NOT_FOUND, format!("this machine has no CPU {cpu}"))
            .fix(format!("choose from 0 to {}", present.iter().max().unwrap_or(&0)))),
        None => Ok(BTreeSet::from_iter(cpus).into_iter().copied().collect()),
    }
}

/// A watch on each CPU that will have whole-CPU counters.
fn watches(job: &Job, host: &Host) -> Result<Vec<CpuWatch>, Refusal> {
    let has_contention =
        job.events.iter().any(|requested| requested.event.source == Source::Contention);
    Ok(match &job.scope {
        Scope::Cpus(cpus) => cpus.iter().map(|&cpu| CpuWatch::new(cpu, true)).collect(),
        _ if job.on_cpus() || has_contention => {
            host.present_cpus()?.iter().map(|&cpu| CpuWatch::new(cpu, false)).collect()
        }
        _ => Vec::new(),
    })
}
