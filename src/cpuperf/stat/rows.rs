//! What there is to print, whatever the format.

use cpuperf_runs::Summary;
use perfmon::gap::{self, Gap};
use perfmon::linux::{Count, Event, Kind, Selection, Split, Stream, Tally, ThreadCount, Value};
use perfmon_abi::Refusal;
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
    /// Under `-r`, all the runs. `count` is then that of the one that missed the most.
    pub repeats: Option<Summary>,
}

impl Row {
    fn new(place: Place, count: Count) -> Self {
        Self { place, count, repeats: None }
    }

    /// Why it has no value, and what the value misses.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> + '_ {
        let label = &self.count.event().spec.label;
        let no_value = |refusal| Gap::new(gap::Kind::NotCounted).event(label).cause(refusal);
        self.count.value().err().map(no_value).into_iter().chain(self.count.missed())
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
    /// Those that belong to no row.
    pub gaps: Vec<Gap>,
}

/// Which rows a run has.
pub struct View {
    /// What is measured, in a few words.
    pub subject: String,
    /// The socket of the service that measures, if one does.
    pub service: Option<String>,
    pub of_cpus: bool,
    /// Those of `-M`.
    pub metrics: Selection,
    events: Vec<Arc<Event>>,
    /// How many of the events the user named. The rest are shown only if they work.
    asked: usize,
    split: Split,
}

impl View {
    pub fn new(stream: &Stream, asked: usize, metrics: Selection, subject: String) -> Self {
        let events = stream.events().to_vec();
        Self {
            subject,
            service: None,
            metrics,
            of_cpus: stream.scope().is_cpus(),
            events,
            asked,
            split: stream.split(),
        }
    }

    pub fn counts_something(&self) -> bool {
        self.events.iter().any(|event| event.info.is_ok())
    }

    /// Why some of the default events have no rows, and what is doubtful about the choice of events.
    pub fn left_out(&self) -> Vec<Gap> {
        let gap = |event: &Arc<Event>| {
            let refusal = event.info.as_ref().err()?;
            Some(Gap::new(gap::Kind::DefaultLeftOut).event(&event.spec.label).cause(refusal))
        };
        self.events[self.asked..].iter().filter_map(gap).chain(self.metrics.gaps.clone()).collect()
    }

    pub fn report(&self, tally: &Tally, span: Span) -> Report<'_> {
        let rows = self.all_rows(tally, span).into_iter().map(|(_, row)| row);
        let merged = matches!(span, Span::Whole { .. }) && tally.lacks_ended_threads();
        let gaps = Vec::from_iter(merged.then(|| Gap::new(gap::Kind::ThreadsMerged)));
        Report { view: self, span, rows: rows.collect(), gaps }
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
