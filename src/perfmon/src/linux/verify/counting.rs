//! Counts beside their known answers.

use super::check::{Check, APPROXIMATE, EXACT, MISPREDICTIONS, MULTIPLEXED};
use super::trial::{attempt, in_user_mode, measure, Trial};
use perfmon_abi::{Refusal, Status};
use perfmon_linux::loops::{self, PointerChase, ADDITIONS, ADDITION_INSTRUCTIONS};

/// Runs a number of rounds.
type Loop<'a> = &'a dyn Fn(u64) -> std::io::Result<()>;

pub fn events(trial: Trial<'_>) -> Result<Vec<Check>, Refusal> {
    let lines = PointerChase::default();
    let additions = |rounds| {
        loops::additions(rounds);
        Ok(())
    };
    let tosses = |rounds| {
        loops::coin_tosses(rounds);
        Ok(())
    };
    let chase = |rounds| {
        lines.run(rounds);
        Ok(())
    };
    // Each event has its loop, that loop's rounds, and its count in each round.
    let known: [(_, _, Loop<'_>, u64, f64); 6] = [
        ("instructions", EXACT, &additions, 200_000, ADDITION_INSTRUCTIONS as f64),
        ("cycles", APPROXIMATE, &additions, 200_000, ADDITIONS as f64),
        ("branches", EXACT, &tosses, 2_000_000, 2.0),
        ("branch-misses", MISPREDICTIONS, &tosses, 2_000_000, 0.5),
        ("L1-dcache-load-misses", APPROXIMATE, &chase, 2_000_000, 1.0),
        ("page-faults", EXACT, &loops::fresh_pages, 2_000, 1.0),
    ];
    let check_event = |(event, tolerance, work, rounds, each): (_, _, Loop<'_>, u64, f64)| {
        attempt(Check::new(event, tolerance), |check| {
            let mut stream = trial.stage(vec![in_user_mode(event)])?;
            let mut count = |rounds| -> Result<f64, Refusal> {
                let mut worked: std::io::Result<()> = Ok(());
                let counts = measure(&mut stream, || worked = work(rounds), |_| {})?;
                worked.map_err(|error| Refusal::new(Status::NO_MEMORY, error.to_string()))?;
                Ok(counts[0].value()?.into())
            };
            // A first run warms the code. The difference of the next two leaves out the cost of
            // starting and stopping.
            let (_, overhead, whole) = (count(1)?, count(1)?, count(1 + rounds)?);
            Ok(check.compare((whole - overhead).round(), rounds as f64 * each))
        })
    };
    known.into_iter().map(check_event).collect()
}

/// Counts one event more times than the PMU has counters, and compares the worst estimate.
pub fn multiplexing(trial: Trial<'_>) -> Result<Check, Refusal> {
    const COPIES: usize = 24;
    // A quarter of a second, in which the kernel gives each copy several turns.
    const ROUNDS: u64 = 3_000_000;
    attempt(Check::new("multiplexing", MULTIPLEXED), |check| {
        let mut stream = trial.stage(vec![in_user_mode("instructions"); COPIES])?;
        let counts = measure(&mut stream, || _ = loops::additions(ROUNDS), |_| {})?;
        let expected = (ROUNDS * ADDITION_INSTRUCTIONS) as f64;
        let scaled = counts.iter().filter(|count| count.running().is_some_and(|share| share < 1.0));
        let estimates =
            Vec::from_iter(scaled.filter_map(|count| count.value().ok()).map(f64::from));
        let error = |estimate: &f64| (estimate - expected).abs();
        Ok(match estimates.iter().copied().max_by(|a, b| error(a).total_cmp(&error(b))) {
            Some(worst) => {
                let mut remark =
                    format!("the worst estimate of {} counts of instructions", estimates.len());
                let starved = counts.iter().filter(|count| count.value().is_err()).count();
                if starved > 0 {
                    remark += &format!("; {starved} more never had a counter");
                }
                Check { remark, ..check.compare(worst, expected) }
            }
            None => check.not_countable(format!("none of {COPIES} counts had to be scaled")),
        })
    })
}
