//! What there is to print, whatever the format.

use super::derived::Figure;
use super::notes;
use crate::metric_args::AskedMetric;
use perfmon::linux::{Count, Event, Kind, Scope, Split, Stream, Tally, ThreadCount};
use perfmon_linux::launch::Usage;
use std::sync::Arc;
use std::time::Duration;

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
}

/// The time that a report covers, counted from the start of the run.
#[derive(Clone, Copy)]
pub enum Span {
    Interval { start: Duration, end: Duration },
    Whole { elapsed: Duration, usage: Option<Usage> },
}

impl Span {
    pub fn length(self) -> Duration {
        match self {
            Self::Interval { start, end } => end.saturating_sub(start),
            Self::Whole { elapsed, .. } => elapsed,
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
    pub of_cpus: bool,
    /// Those of `-M`.
    pub metrics: Vec<AskedMetric>,
    events: Vec<Arc<Event>>,
    /// How many of the events the user named. The rest are shown only if they work.
    asked: usize,
    split: Split,
}

pub fn is_cpus(scope: &Scope) -> bool {
    matches!(scope, Scope::System | Scope::Cpus(_))
}

impl View {
    pub fn new(stream: &Stream, asked: usize, metrics: Vec<AskedMetric>, subject: String) -> Self {
        let events = stream.events().to_vec();
        Self {
            subject,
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
        let show_all = !self.counts_something();
        let rows = (self.events.iter().enumerate())
            .filter(|&(index, event)| show_all || index < self.asked || event.info.is_ok())
            .flat_map(|(index, _)| self.rows(tally, index, span));
        Report { view: self, span, rows: rows.collect(), notes: Vec::new() }
    }

    fn rows(&self, tally: &Tally, event: usize, span: Span) -> Vec<Row> {
        let of_cpu = |(cpu, count)| Row { place: Place::Cpu(cpu), count };
        let of_thread = |ThreadCount { thread: id, name, with_descendants, count, .. }| Row {
            place: Place::Thread { id, name, with_descendants },
            count,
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
        let is_mean = is_gauge && tally.by_cpu(event).len() > 1;
        let place = if is_mean { Place::MeanOfCpus } else { Place::Everywhere };
        let parts = (tally.by_part(event).into_iter())
            .map(|(name, count)| Row { place: Place::CoreType(name.into()), count });
        [Row { place, count: tally.total(event) }].into_iter().chain(parts).collect()
    }
}
