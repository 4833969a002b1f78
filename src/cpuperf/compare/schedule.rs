//! The order and the number of the runs.
//!
//! A round runs every command once, in a new random order. Whatever drifts, such as heat or other
//! load, then falls on all of them alike.

use super::command::Command;
use super::results::Runs;
use super::runner::{Runner, Stop};
use crate::failure::Failure;
use crate::statistics::{Summary, PILOT_RUNS};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::{Duration, Instant};

/// When the number of runs is ours to choose, each command gets at least this long,
const LEAST_TIME: Duration = Duration::from_secs(1);
/// up to this to make the result precise,
const MOST_TIME: Duration = Duration::from_secs(5);
/// and up to this to make it useful at all, with four times the error.
const MOST_TIME_IF_NOISY: Duration = Duration::from_secs(20);
const MOST_CHOSEN_RUNS: usize = 1000;

pub struct Schedule<'a> {
    pub runner: &'a Runner<'a>,
    pub commands: &'a [Command],
    pub warmup: usize,
    pub runs: Option<usize>,
    /// The names of the measures that matter most.
    pub judged: &'a [String],
    pub show_progress: bool,
}

impl Schedule<'_> {
    /// Fills `results`, which has an entry for each command. `check` sees the first round's values.
    pub fn run(
        &self,
        results: &mut [Runs],
        check: impl Fn(&[Runs]) -> Result<(), Failure>,
    ) -> Result<(), Stop> {
        let pilot = self.runs.unwrap_or(PILOT_RUNS);
        let mut rounds = self.warmup + pilot;
        let bar = self.progress_bar();
        let mut order = Vec::from_iter(0..self.commands.len());
        let (mut round, mut began) = (0, Instant::now());
        while round < rounds {
            let warming = round < self.warmup;
            bar.set_length((rounds * order.len()) as u64);
            bar.set_message(if warming { "warming up" } else { "measuring" });
            // The first round's errors are shown, so they had better come in the order typed.
            if round > 0 || !warming {
                fastrand::shuffle(&mut order);
            }
            let ran = order.iter().try_for_each(|&index| {
                let mut run =
                    || self.runner.run(&self.commands[index], round == 0, &mut results[index]);
                if round == 0 { bar.suspend(run) } else { run() }.map(|()| bar.inc(1))
            });
            let ran = ran.and_then(|()| if round == 0 { Ok(check(results)?) } else { Ok(()) });
            if warming {
                results.iter_mut().for_each(|runs| runs.measures.clear());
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

    fn runs_wanted(&self, results: &[Runs]) -> usize {
        let measures = results.iter().flat_map(|runs| &runs.measures);
        let judged = measures.filter(|measure| self.judged.contains(&measure.name));
        judged.filter_map(|it| Some(Summary::of(&it.values)?.runs_wanted())).max().unwrap_or(0)
    }

    /// It is drawn only on a terminal, and only between runs.
    fn progress_bar(&self) -> ProgressBar {
        let style =
            ProgressStyle::with_template("{msg:10} {wide_bar} {pos}/{len} runs, {eta} left");
        match style {
            Ok(style) if self.show_progress => {
                ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
            }
            _ => ProgressBar::hidden(),
        }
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
