//! The order and the number of the runs.
//!
//! A round runs every command once, in a new random order. Whatever drifts, such as heat or other
//! load, then falls on all of them alike.

use crate::results::CommandResults;
use crate::statistics::{Summary, PILOT_RUNS};
use std::time::{Duration, Instant};

/// When the number of runs is ours to choose, each command gets at least this long,
const LEAST_TIME: Duration = Duration::from_secs(1);
/// up to this to make the result precise,
const MOST_TIME: Duration = Duration::from_secs(5);
/// and up to this to make it useful at all, with four times the error.
const MOST_TIME_IF_NOISY: Duration = Duration::from_secs(20);
const MOST_CHOSEN_RUNS: usize = 1000;

/// How many times to run each command.
pub struct Schedule<'a> {
    warmup: usize,
    runs: Option<usize>,
    judged: &'a [String],
}

/// One run that is due.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Turn {
    /// The index of the command.
    pub command: usize,
    /// Whether this is the command's first run.
    pub is_first: bool,
    /// Whether its values will be discarded.
    pub is_warmup: bool,
    /// How many runs of all the commands are planned so far.
    pub planned: usize,
}

impl<'a> Schedule<'a> {
    /// `warmup` unmeasured rounds, and then `runs`. With `None`, there are as many as the measures
    /// named in `judged` need.
    pub fn new(warmup: usize, runs: Option<usize>, judged: &'a [String]) -> Self {
        Self { warmup, runs, judged }
    }

    /// Has `run` add each run to its command's entry in `results`. `check` sees the first round's
    /// values, and can give up before time is wasted.
    pub fn run<E>(
        &self,
        results: &mut [CommandResults],
        mut run: impl FnMut(Turn, &mut CommandResults) -> Result<(), E>,
        check: impl Fn(&[CommandResults]) -> Result<(), E>,
    ) -> Result<(), E> {
        let pilot = self.runs.unwrap_or(PILOT_RUNS);
        let mut rounds = self.warmup + pilot;
        let mut order = Vec::from_iter(0..results.len());
        let (mut round, mut began) = (0, Instant::now());
        while round < rounds {
            let (is_first, is_warmup) = (round == 0, round < self.warmup);
            // The first round's errors are shown, so they had better come in the order typed.
            if !(is_first && is_warmup) {
                fastrand::shuffle(&mut order);
            }
            let planned = rounds * order.len();
            let ran = order.iter().try_for_each(|&command| {
                run(Turn { command, is_first, is_warmup, planned }, &mut results[command])
            });
            let ran = ran.and_then(|()| if is_first { check(results) } else { Ok(()) });
            if is_warmup {
                results.iter_mut().for_each(|results| results.measures.clear());
                began = Instant::now();
            }
            ran?;
            round += 1;
            if self.runs.is_none() && round == self.warmup + pilot {
                let each = began.elapsed() / (pilot * order.len()) as u32;
                rounds = self.warmup + chosen_runs(self.runs_wanted(results), each);
            }
        }
        Ok(())
    }

    fn runs_wanted(&self, results: &[CommandResults]) -> usize {
        let measures = results.iter().flat_map(|results| &results.measures);
        let judged = measures.filter(|measure| self.judged.contains(&measure.name));
        judged.filter_map(|it| Some(Summary::of(&it.values)?.runs_wanted())).max().unwrap_or(0)
    }
}

/// How many runs to make, if precision calls for `wanted` and one takes `each`.
fn chosen_runs(wanted: usize, each: Duration) -> usize {
    let within = |time: Duration| time.div_duration_f64(each) as usize;
    let precise = wanted.clamp(within(LEAST_TIME), within(MOST_TIME));
    let useful = (wanted / 16).min(within(MOST_TIME_IF_NOISY));
    precise.max(useful).clamp(PILOT_RUNS, MOST_CHOSEN_RUNS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_buys_runs_until_the_time_is_spent() {
        let chosen = |(wanted, ms)| chosen_runs(wanted, Duration::from_millis(ms));
        let cases = [(0, 50), (70, 50), (999, 50), (9999, 50), (9999, 60_000), (9999, 1)];
        assert_eq!(cases.map(chosen), [20, 70, 100, 400, 10, 1000]);
    }
}
