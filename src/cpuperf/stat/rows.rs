//! What there is to print, whatever the format.

use super::derived::Figure;
use super::notes;
use crate::metric_args::AskedMetric;
use crate::statistics::Summary;
use perfmon::linux::{Count, Event, Kind, Scope, Split, Stream, Tally, ThreadCount, Value};
use perfmon_abi::Refusal;
use perfmon_linux::launch::Usage;
use std::sync::Arc;
use std::time::Duration;

const ENDED_THREADS_MERGED: &str =
    "threads that began during the run gave no counts of their own, as always on Linux 5.13 to \
     6.18; attach with -p once they exist, or use `cpuperf record`";

/// The part of the scope that a row covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Everywhere,
    /// A gauge's CPUs, of which the row gives the mean.
    MeanOfCpus,
    CoreType(String),
    Cpu(u32),
    Thread {
        id: u32,
        name: String,
        with_descendants: bool,
    },
}

pub struct Row {
    pub place: Place,
    pub count: Count,
    /// Under `-r`, all the runs. `count` is then that of the one that missed the most.
    pub repeats: Option<Summary>,
}

impl Row {
    fn new(place: Place, count: Count) -> Self {
        Self { place, count, repeats: None }
    }

    /// The count, or the centre of the runs' counts.
    pub fn value(&self) -> Result<Value, Refusal> {
        Ok(match (self.count.value()?, self.repeats) {
            (value, None) => value,
            (Value::Whole(_), Some(runs)) if runs.centre.fract() == 0.0 => {
                Value::Whole(runs.centre as u64)
            }
            (_, Some(runs)) => Value::Real(runs.centre),
        })
    }
}

/// The time that a report covers, counted from the start of the run.
#[derive(Clone, Copy)]
pub enum Span {
    Interval {
        start: Duration,
        end: Duration,
    },
    Whole {
        elapsed: Duration,
        usage: Option<Usage>,
    },
    /// Several whole runs, and their lengths in seconds.
    Repeated(Summary),
}

impl Span {
    pub fn length(self) -> Duration {
        match self {
            Self::Interval { start, end } => end.saturating_sub(start),
            Self::Whole { elapsed, .. } => elapsed,
            Self::Repeated(seconds) => Duration::from_secs_f64(seconds.centre),
        }
    }
}

/// The counts of one span.
pub struct Report<'a> {
    pub view: &'a View,
    pub span: Span,
    pub rows: Vec<Row>,
    /// Remarks that belong to no row.
    pub notes: Vec<String>,
}

/// Which rows a run has.
pub struct View {
    /// What is measured, in a few words.
    pub subject: String,
    /// The socket of the service that measures, if one does.
    pub service: Option<String>,
    pub of_cpus: bool,
    /// Those of `-M`.
    pub metrics: Vec<AskedMetric>,
    events: Vec<Arc<Event>>,
    /// How many of the events the user named. The rest are shown only if they work.
    asked: usize,
    split: Split,
}

pub fn is_cpus(scope: &Scope) -> bool {
    scope.is_cpus()
}

impl View {
    pub fn new(stream: &Stream, asked: usize, metrics: Vec<AskedMetric>, subject: String) -> Self {
        let events = stream.events().to_vec();
        Self {
            subject,
            service: None,
            metrics,
            of_cpus: is_cpus(stream.scope()),
            events,
            asked,
            split: stream.split(),
        }
    }

    pub fn asks_for(&self, figure: &Figure) -> bool {
        self.metrics.iter().any(|asked| asked.metric == figure.derived.metric)
    }

    pub fn counts_something(&self) -> bool {
        self.events.iter().any(|event| event.info.is_ok())
    }

    /// Why some of the default events have no rows.
    pub fn left_out(&self) -> Vec<String> {
        notes::by_cause("left out", notes::refusals(&self.events[self.asked..]))
    }

    pub fn report(&self, tally: &Tally, span: Span) -> Report<'_> {
        let rows = self.all_rows(tally, span).into_iter().map(|(_, row)| row);
        let merged = matches!(span, Span::Whole { .. }) && tally.lacks_ended_threads();
        let notes = Vec::from_iter(merged.then(|| ENDED_THREADS_MERGED.into()));
        Report { view: self, span, rows: rows.collect(), notes }
    }

    /// Each row, with its event's place in the list.
    pub fn all_rows(&self, tally: &Tally, span: Span) -> Vec<(usize, Row)> {
        let show_all = !self.counts_something();
        (self.events.iter().enumerate())
            .filter(|&(index, event)| show_all || index < self.asked || event.info.is_ok())
            .flat_map(|(index, _)| std::iter::repeat(index).zip(self.rows(tally, index, span)))
            .collect()
    }

    fn rows(&self, tally: &Tally, event: usize, span: Span) -> Vec<Row> {
        let of_cpu = |(cpu, count)| Row::new(Place::Cpu(cpu), count);
        let of_thread = |ThreadCount { thread: id, name, with_descendants, count, .. }| {
            Row::new(Place::Thread { id, name, with_descendants }, count)
        };
        let split: Vec<_> = match (self.split, span) {
            (Split::Cpu, _) => tally.by_cpu(event).into_iter().map(of_cpu).collect(),
            (Split::Thread, Span::Interval { .. }) => {
                tally.by_family(event).into_iter().map(of_thread).collect()
            }
            (Split::Thread, _) => tally.by_thread(event).into_iter().map(of_thread).collect(),
            _ => Vec::new(),
        };
        if !split.is_empty() {
            return split;
        }
        let is_gauge = self.events[event].info.as_ref().is_ok_and(|info| info.kind == Kind::Gauge);
        let was_read = |(_, count): &(u32, Count)| count.value().is_ok();
        let is_mean = is_gauge && tally.by_cpu(event).into_iter().filter(was_read).count() > 1;
        let place = if is_mean { Place::MeanOfCpus } else { Place::Everywhere };
        let parts = (tally.by_part(event).into_iter())
            .map(|(name, count)| Row::new(Place::CoreType(name.into()), count));
        [Row::new(place, tally.total(event))].into_iter().chain(parts).collect()
    }
}
