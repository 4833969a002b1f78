//! Tests this machine's counters on loops whose counts are known.

mod check;
mod counting;
mod sampling;
mod top_down;
mod trial;

pub use check::{Check, Tolerance, Verdict};

use perfmon_abi::extended::Description;
use perfmon_abi::{Refusal, Status};
use perfmon_linux::service::Chooser;
use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};
use trial::Trial;

/// Runs every check, once for each core type of `machine`.
///
/// # Errors
/// If the controller cannot be reached. An event that cannot be counted is a [`Verdict`].
pub fn run(chooser: &Chooser, machine: &Description) -> Result<Vec<Check>, Refusal> {
    let mut cores = Vec::from_iter(machine.pmus.iter().filter(|pmu| pmu.is_core()).map(Some));
    if cores.len() < 2 {
        cores = vec![None];
    }
    let mut checks = Vec::new();
    for pmu in cores {
        let trial = Trial { chooser, pmu: pmu.map(|pmu| &*pmu.name) };
        let cpus = pmu.and_then(|pmu| pmu.cpus.as_deref()).unwrap_or_default();
        // A thread of its own leaves the caller's affinity alone.
        let finished = std::thread::scope(|scope| scope.spawn(|| on_one_cpu(trial, cpus)).join());
        let mut more = finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        more.iter_mut().for_each(|check| check.pmu = trial.pmu.map(Into::into));
        checks.append(&mut more);
    }
    Ok(checks)
}

/// Runs the checks on one of `cpus`, or on any if there are none.
fn on_one_cpu(trial: Trial<'_>, cpus: &[u32]) -> Result<Vec<Check>, Refusal> {
    if pin_to_one_of(cpus).is_none() {
        let why = Refusal::new(Status::NOT_FOUND, "this process may not run on that core type");
        return Ok(vec![Check::new("all", check::EXACT).not_countable(why)]);
    }
    let mut checks = counting::events(trial)?;
    checks.push(counting::multiplexing(trial)?);
    checks.push(sampling::weights(trial)?);
    checks.push(sampling::skid(trial)?);
    checks.push(top_down::sum(trial)?);
    Ok(checks)
}

fn pin_to_one_of(cpus: &[u32]) -> Option<()> {
    let allowed = sched_getaffinity(None).ok()?;
    let is_wanted =
        |&cpu: &usize| allowed.is_set(cpu) && (cpus.is_empty() || cpus.contains(&(cpu as u32)));
    // The first CPU tends to take the most interrupts.
    let mut only = CpuSet::new();
    only.set((0..CpuSet::MAX_CPU).rfind(is_wanted)?);
    sched_setaffinity(None, &only).ok()
}
