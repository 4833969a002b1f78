//! Whether the top-down shares of level 1 add up to all of the slots.

use super::check::{Check, SHARES};
use super::trial::{attempt, in_user_mode, measure, Trial};
use crate::linux::metrics::{Computation, Extent};
use crate::linux::Catalog;
use perfmon_abi::{Refusal, Status};
use perfmon_linux::loops;
use std::time::Instant;

pub fn sum(trial: Trial<'_>) -> Result<Check, Refusal> {
    // Long enough for groups to take turns, if they must.
    const ROUNDS: u64 = 2_000_000;
    attempt(Check::new("top-down", SHARES), |check| {
        let mut events = Vec::new();
        let selection = Catalog::new(trial.chooser).metrics(&["topdown:u"], &mut events, false)?;
        let labels = Vec::from_iter(events.iter().map(|event| (&*event.label, event.group)));
        let mut shares = selection.computations(&labels);
        shares.retain(|share| is_on_level_1(share, trial.pmu));
        if shares.is_empty() {
            // If there is no PMU at all, that is the reason.
            trial.stage(vec![in_user_mode("cycles")])?;
            return Ok(
                check.not_countable("this core has no top-down shares that cover every slot")
            );
        }

        let (mut stream, started) = (trial.stage(events)?, Instant::now());
        let counts = measure(&mut stream, || _ = loops::additions(ROUNDS), |_| {})?;
        let seconds = started.elapsed().as_secs_f64();
        let value_of =
            |event: usize| counts[event].value().map(f64::from).map_err(|why| why.to_string());
        let compute = |share: &Computation| {
            share.compute(value_of, |event| Extent::of(&counts[event], false), seconds)
        };
        let sum: Result<f64, String> = shares.iter().map(compute).sum();
        let sum = sum.map_err(|why| Refusal::new(Status::NOT_SUPPORTED, why))?;
        let remark = format!("the sum of the {} shares of level 1, in percent", shares.len());
        Ok(Check { remark, ..check.compare(sum, 100.0) })
    })
}

fn is_on_level_1(share: &Computation, pmu: Option<&str>) -> bool {
    let definition = &share.definition;
    let is_ours = pmu.is_none() || definition.pmu.as_deref() == pmu;
    share.adds_up && definition.in_tree && definition.parent.is_none() && is_ours
}
