//! `stat -r`: many runs, and their centre and spread.

use super::counting::{Counted, Counting};
use super::rows::{Place, Report, Row, Span, View};
use super::{stage, Args, Printer};
use crate::connect::Connector;
use crate::failure::Outcome;
use crate::metric_args::AskedMetric;
use crate::statistics::Summary;
use crate::target;
use perfmon::linux::{Count, EventSpec};
use perfmon_linux::launch::End;
use std::collections::BTreeMap;
use std::time::Duration;

/// One row, over all the runs.
struct Series {
    /// The run that missed the most, whose qualifications then stand for all.
    worst: Count,
    values: Vec<f64>,
}

#[derive(Default)]
struct Repeats {
    /// By the event's place in the list.
    rows: BTreeMap<(usize, Place), Series>,
    seconds: Vec<f64>,
}

impl Repeats {
    fn add(&mut self, view: &View, counted: &Counted) {
        let elapsed = counted.ending.elapsed;
        self.seconds.push(elapsed.as_secs_f64());
        let span = Span::Whole { elapsed, usage: None };
        for (event, Row { place, count, .. }) in view.all_rows(&counted.total, span) {
            let first = || Series { worst: count.clone(), values: Vec::new() };
            let series = self.rows.entry((event, place)).or_insert_with(first);
            series.values.extend(count.value().map(f64::from));
            if shortfall(&count) > shortfall(&series.worst) {
                series.worst = count;
            }
        }
    }

    fn report(self, view: &View) -> Report<'_> {
        let row = |((_, place), Series { worst, values })| {
            let repeats = Summary::of(&values).filter(|_| worst.value().is_ok());
            Row { place, count: worst, repeats }
        };
        let rows = self.rows.into_iter().map(row).collect();
        let no_runs = Span::Whole { elapsed: Duration::ZERO, usage: None };
        let span = Summary::of(&self.seconds).map_or(no_runs, Span::Repeated);
        Report { view, span, rows, notes: view.left_out() }
    }
}

fn shortfall(count: &Count) -> (bool, usize, f64) {
    (count.value().is_err(), count.gaps().len(), -count.running().unwrap_or(1.0))
}

/// A command that fails is run again all the same, since some fail by design.
pub fn run(
    args: &Args,
    runs: usize,
    asked: &[EventSpec],
    metrics: &[AskedMetric],
    connector: &Connector,
) -> Outcome {
    let (mut target, mut stream, view) = stage(args, asked, metrics, connector)?;
    let mut printer = Printer::new(args)?;
    let (mut repeats, mut failures) = (Repeats::default(), Vec::new());
    let last = loop {
        stream.start()?;
        let mut counting = Counting::new(stream, target.release()?);
        counting.next(None)?;
        let counted = counting.finish()?;
        let ending = counted.ending;
        let interrupted = matches!(ending.cause, End::Interrupted(_));
        // A run that was cut short is no sample, but it is better than nothing.
        if !interrupted || repeats.seconds.is_empty() {
            repeats.add(&view, &counted);
        }
        if ending.cause == End::Exited && ending.status != 0 {
            failures.push(ending.status);
        }
        if interrupted || repeats.seconds.len() == runs {
            break ending;
        }
        (target, stream, _) = stage(args, asked, metrics, connector)?;
    };

    let done = repeats.seconds.len();
    let mut report = repeats.report(&view);
    report.notes.extend(target::remark(&last));
    if let Some(status) = failures.last() {
        let failed = failures.len();
        report.notes.push(format!("{failed} of {done} runs failed, the last with status {status}"));
    }
    let mut status = failures.last().copied().unwrap_or(last.status);
    if let End::Interrupted(signal) = last.cause {
        report.notes.push(format!("interrupted before {runs} runs were complete"));
        status = 128 + signal as u8;
    }
    printer.print(&report)?;
    Ok(status)
}
