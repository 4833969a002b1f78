//! Whether the top-down shares of level 1 add up to all of the slots.

use super::check::{Check, Verdict, SHARES};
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
        // Each count is off by its own multiple of `error`.
        let values = |error: f64| {
            let value_of = |event: usize| {
                let value = counts[event].value().map_err(|why| why.to_string())?;
                Ok(f64::from(value) * (1.0 + error * event as f64))
            };
            let compute = |share: &Computation| {
                share.compute(value_of, |event| Extent::of(&counts[event], false), seconds)
            };
            let values: Result<Vec<f64>, String> = shares.iter().map(compute).collect();
            values.map_err(|why| Refusal::new(Status::NOT_SUPPORTED, why))
        };
        let (measured, miscounted) = (values(0.0)?, values(0.001)?);
        let is_possible = shares.iter().zip(&measured).all(|(share, &it)| !share.is_impossible(it));
        Ok(judge(check, &measured, miscounted.iter().sum(), is_possible))
    })
}

/// Where a vendor defines one share as the rest, wrong counts sum to 100 too, which proves nothing.
fn judge(check: Check, shares: &[f64], sum_if_miscounted: f64, is_possible: bool) -> Check {
    let sum = shares.iter().sum();
    let check = check.compare(sum, 100.0);
    let (verdict, remark) = if !is_possible {
        (Verdict::Wrong, "a share is below 0% or above 100%".into())
    } else if check.verdict == Verdict::Right && (sum_if_miscounted - sum).abs() < 1e-9 {
        (Verdict::Measured, "each share is possible; these formulas always sum to 100".into())
    } else {
        (check.verdict, format!("the sum of the {} shares of level 1, in percent", shares.len()))
    };
    Check { verdict, remark, ..check }
}

fn is_on_level_1(share: &Computation, pmu: Option<&str>) -> bool {
    let definition = &share.definition;
    let is_ours = pmu.is_none() || definition.pmu.as_deref() == pmu;
    share.adds_up && definition.in_tree && definition.parent.is_none() && is_ours
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sum_that_could_have_been_wrong_is_called_right() {
        for (shares, if_miscounted, is_possible, verdict) in [
            ([40.0, 60.0], 100.1, true, Verdict::Right),
            ([40.0, 65.0], 105.1, true, Verdict::Wrong),
            ([40.0, 60.0], 100.0, true, Verdict::Measured),
            ([-20.0, 120.0], 100.0, false, Verdict::Wrong),
        ] {
            let check = judge(Check::new("top-down", SHARES), &shares, if_miscounted, is_possible);
            assert_eq!(check.verdict, verdict, "{shares:?}");
        }
    }
}
