//! `stat -r`: many runs, and their centre and spread.

use super::counting::{Counted, Counting};
use super::rows::{Place, Report, Row, Span, View};
use super::{stage, Args, Printer};
use crate::connect::Connector;
use crate::failure::Outcome;
use cpuperf_profile::probes::Probes;
use cpuperf_runs::{ending, Series, Summary};
use perfmon::gap::{self, Gap, Kind};
use perfmon::linux::Selection;
use perfmon_linux::launch::End;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

#[derive(Default)]
struct Repeats {
    /// By the event's place in the list.
    rows: BTreeMap<(usize, Place), Series>,
    seconds: Vec<f64>,
    off_cpu_seconds: Vec<f64>,
    /// The other gaps of the runs' ends. The largest of each kind stands for all.
    gaps: Vec<Gap>,
}

impl Repeats {
    fn add(&mut self, view: &View, Counted { total, finished, .. }: &Counted) {
        let elapsed = finished.measured();
        self.seconds.push(elapsed.as_secs_f64());
        let span = Span::Whole { elapsed, usage: finished.usage().and(finished.ending.usage) };
        for (event, Row { place, count, .. }) in view.all_rows(total, span) {
            self.rows.entry((event, place)).or_default().add(count);
        }
        let pauses = finished.pauses();
        let paused =
            (!pauses.is_empty()).then(|| Gap::new(Kind::Paused).time(gap::paused_time(&pauses)));
        for gap in
            finished.gaps(total.cpu_time()).into_iter().chain(paused).chain(total.cgroups_merged())
        {
            match gap.kind {
                Kind::OffCpu => self.off_cpu_seconds.extend(gap.amount.map(|ns| ns as f64 / 1e9)),
                Kind::CommandFailed => {}
                _ => self.gaps.push(gap),
            }
        }
        gap::sort(&mut self.gaps);
        let mut seen = BTreeSet::new();
        let key = |gap: &Gap| {
            let subject = (gap.kind == Kind::AlreadyExited).then(|| gap.subject.clone());
            let cause = (gap.kind == Kind::ProbePlace).then(|| gap.cause.clone());
            (gap.kind, gap.event.clone(), subject.or(cause))
        };
        self.gaps.retain(|gap| seen.insert(key(gap)));
    }

    fn report(self, view: &View) -> Report<'_> {
        let row = |((_, place), series): (_, Series)| {
            series.finish().map(|(count, repeats)| Row { place, count, repeats })
        };
        let rows = self.rows.into_iter().filter_map(row).filter(Row::is_shown).collect();
        let no_runs = Span::Whole { elapsed: Duration::ZERO, usage: None };
        let span = Summary::of(&self.seconds).map_or(no_runs, Span::Repeated);
        let off_cpu = Summary::of(&self.off_cpu_seconds).map(|seconds| {
            let running = span.length().saturating_sub(Duration::from_secs_f64(seconds.centre));
            ending::off_cpu(span.length(), running)
        });
        let gaps = view.left_out().into_iter().chain(self.gaps).chain(off_cpu).collect();
        Report { view, span, rows, gaps }
    }
}

/// A command that fails is run again all the same, since some fail by design.
pub fn run(
    args: &Args,
    runs: usize,
    asked: &mut Probes,
    metrics: &Selection,
    connector: &Connector,
) -> Outcome {
    let mut printer = Printer::new(args)?;
    let (mut target, mut stream, view) = stage(args, asked, metrics, connector, &mut printer)?;
    let (mut repeats, mut failures) = (Repeats::default(), Vec::new());
    let mut complete = 0;
    let last = loop {
        stream.start()?;
        let mut counting = Counting::new(stream, target.release()?);
        counting.follow();
        let counted = counting.finish()?;
        let ending = counted.finished.ending;
        let interrupted = matches!(ending.cause, End::Interrupted(_));
        // A run that was cut short is no sample, but it is better than nothing.
        if !interrupted || repeats.seconds.is_empty() {
            repeats.add(&view, &counted);
            failures.extend(ending.failure.map(|failure| (failure, ending.status)));
        }
        args.run_post()?;
        complete += u64::from(!interrupted);
        if interrupted || repeats.seconds.len() == runs {
            break ending;
        }
        (target, stream, _) = stage(args, asked, metrics, connector, &mut printer)?;
    };

    let (done, runs) = (repeats.seconds.len() as u64, runs as u64);
    let mut report = repeats.report(&view);
    let mut status = last.status;
    if let Some(&(failure, its_status)) = failures.last() {
        report.gaps.push(ending::failure(failure).amount(failures.len() as u64, "runs").of(done));
        status = its_status;
    }
    if let End::Interrupted(signal) = last.cause {
        report.gaps.push(Gap::new(Kind::Interrupted).amount(runs - complete, "runs").of(runs));
        status = 128 + signal as u8;
    }
    printer.print(&report)?;
    Ok(status)
}
