//! From a scope to the threads and CPUs that its counters are opened on.

use super::gate::Gate;
use super::host::{threads_of, Host};
use super::hotplug::Watch;
use super::job::Job;
use super::run::Run;
use super::staging::Staging;
use crate::events::{Resolver, Source};
use perfmon_abi::extended::{Caveat, CaveatKind, Scope, Staged};
use perfmon_abi::{Refusal, Status};
use std::collections::BTreeSet;

/// How often to start over because a process started a thread while we were opening.
const ATTEMPTS: usize = 8;

/// Opens `job`'s counters.
pub fn attach(
    job: &Job,
    gate: &mut dyn Gate,
    resolver: &mut Resolver,
) -> Result<(Run, Staged), Refusal> {
    let host = Host::default();
    let mut attempts = 0;
    loop {
        attempts += 1;
        let (mut scope, pass) = gate.admit_scope(&job.scope)?;
        if let Scope::Cpus(cpus) = &mut scope {
            *cpus = existing(cpus, &host)?;
        }
        let threads = threads(&scope)?;
        let job = Job { scope: scope.clone(), ..job.clone() };
        let watches = watches(&job, &host)?;
        let listed = Vec::from_iter(threads.iter().copied());
        let mut staging = Staging::open(job, pass, &listed, &host, resolver)?;
        let is_whole = confirm(&mut staging)?;

        // A thread that began meanwhile has inherited some counters, or none. Opening them on it
        // too could count it twice, so the only cure is to close them all.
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
        return Run::new(staging, watches);
    }
}

/// Has the gate look at the threads again. False if some have lost their counters by that.
fn confirm(staging: &mut Staging<'_>) -> Result<bool, Refusal> {
    let in_doubt = staging.pass.confirm_threads()?;
    let mut is_whole = true;
    for group in &mut staging.groups {
        if group.site.thread.is_some_and(|thread| in_doubt.contains(&thread)) {
            is_whole &= std::mem::take(&mut group.counters).is_empty();
        }
    }
    let withheld = staging.pass.stacks_withheld().filter(|_| staging.job.stack_bytes > 0);
    staging.staged.caveats.extend(withheld.map(|why| Caveat { kind: CaveatKind::Other, why }));
    Ok(is_whole)
}

fn threads(scope: &Scope) -> Result<BTreeSet<u32>, Refusal> {
    match scope {
        // To the kernel, 0 would mean the controller's own thread.
        Scope::Command(0) | Scope::Thread(0) => {
            Err(Refusal::new(Status::NOT_FOUND, "there is no process 0"))
        }
        Scope::Command(thread) | Scope::Thread(thread) => Ok([*thread].into()),
        Scope::Processes(pids) => threads_of(pids),
        Scope::System | Scope::Cpus(_) => Ok(BTreeSet::new()),
        _ => Err(Refusal::new(Status::NOT_SUPPORTED, "this controller does not know the scope")),
    }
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
fn watches(job: &Job, host: &Host) -> Result<Vec<Watch>, Refusal> {
    let has_contention = job.events.iter().any(|wanted| wanted.event.source == Source::Contention);
    Ok(match &job.scope {
        Scope::Cpus(cpus) => cpus.iter().map(|&cpu| Watch::new(cpu, true)).collect(),
        _ if job.on_cpus() || has_contention => {
            host.present_cpus()?.iter().map(|&cpu| Watch::new(cpu, false)).collect()
        }
        _ => Vec::new(),
    })
}
