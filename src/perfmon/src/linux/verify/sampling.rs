//! Whether samples come as often as they should, and how far from their cause they land.

use super::check::{Check, Verdict, APPROXIMATE, NO_SKID};
use super::trial::{attempt, in_user_mode, measure, Trial};
use crate::linux::{EventSpec, Gap, Rate};
use crate::Record;
use perfmon_abi::extended::MAX_PRECISION;
use perfmon_abi::Refusal;
use perfmon_linux::loops::{self, AdditionsCode};

const ROUNDS: u64 = 1_000_000;

fn sampled(name: &str, period: u64) -> Vec<EventSpec> {
    vec![EventSpec { rate: Rate::Period(period), ..in_user_mode(name) }]
}

/// Compares the weight of an event's samples with its own count.
pub fn weights(trial: Trial<'_>) -> Result<Check, Refusal> {
    // A sample in some 300 microseconds, and 256 in all.
    const PERIOD: u64 = 1_000_003;
    attempt(Check::new("sampling", APPROXIMATE), |check| {
        let (mut stream, mut weight) = (trial.stage(sampled("cycles", PERIOD))?, 0);
        let add = |record: Record<'_>| {
            if let Record::Sample(sample) = record {
                weight += sample.period;
            }
        };
        let count = measure(&mut stream, || _ = loops::additions(ROUNDS), add)?.remove(0);
        if let Some(gap) = count.gaps().iter().find(|gap| matches!(gap, Gap::Throttled { .. })) {
            return Ok(check.not_countable(gap));
        }
        // Samples come only while the event has a counter.
        let counted = f64::from(count.value()?) * count.running().unwrap_or(1.0);
        let remark = "the weight of the samples of cycles, beside their count".into();
        Ok(Check { remark, ..check.compare(weight as f64, counted.round()) })
    })
}

/// Samples the one branch of a loop, and finds how many instructions later the median sample is.
pub fn skid(trial: Trial<'_>) -> Result<Check, Refusal> {
    // A sample in some 400 microseconds, and 200 in all.
    const PERIOD: u64 = 5_003;
    attempt(Check::new("skid", NO_SKID), |check| {
        let mut stream = trial.stage(sampled("branches", PERIOD))?;
        let (mut code, mut addresses) = (AdditionsCode::default(), Vec::new());
        let keep = |record: Record<'_>| {
            if let Record::Sample(sample) = record {
                addresses.push(sample.pc);
            }
        };
        measure(&mut stream, || code = loops::additions(ROUNDS), keep)?;
        let mut skids = Vec::from_iter(addresses.into_iter().filter_map(|pc| code.past_branch(pc)));
        skids.sort_unstable();
        let Some(&median) = skids.get(skids.len() / 2) else {
            return Ok(check.not_countable("no sample landed in the loop"));
        };
        let precision = stream.events()[0].precision.unwrap_or(0);
        let remark =
            format!("instructions from a branch to its median sample, at precision {precision}");
        Ok(match precision {
            MAX_PRECISION => Check { remark, ..check.compare(median as f64, 0.0) },
            _ => {
                Check { remark, verdict: Verdict::Measured, measured: Some(median as f64), ..check }
            }
        })
    })
}
