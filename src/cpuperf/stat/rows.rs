//! What there is to print, whatever the format.

use super::places::CpuGroup;
use super::times::Time;
use cpuperf_runs::ending::Intervals;
use cpuperf_runs::Summary;
use perfmon::gap::{self, Gap};
use perfmon::linux::{Count, Event, Kind, Selection, Split, Stream, Tally, ThreadCount, Value};
use perfmon_abi::Refusal;
use perfmon_linux::launch::Usage;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// The part of the scope that a row covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Everywhere,
    /// A gauge's CPUs, of which the row gives the mean.
    MeanOfCpus,
    CoreType(String),
    Cpus(CpuGroup),
    Cpu(u32),
    Cgroup(String),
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

    /// False for a cgroup in which nothing ran. A machine has hundreds.
    pub fn is_shown(&self) -> bool {
        !matches!(self.place, Place::Cgroup(_))
            || !self.count.enabled().is_zero()
            || !self.count.gaps().is_empty()
            || self.repeats.is_some_and(|runs| runs.max > 0.0)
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

/// The time that a report covers. `end` is counted from the start of the run, and lengths leave
/// out pauses.
#[derive(Clone, Copy)]
pub enum Span {
    Interval {
        end: Duration,
        length: Duration,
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
            Self::Interval { length, .. } => length,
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
    /// The processes that `--name` matched, in words.
    pub matched: Option<String>,
    /// What the rows are, if CPUs are added up.
    pub cpu_groups: Option<Vec<CpuGroup>>,
    /// What the options leave out, and why the rows are not those that were asked for.
    pub caveats: Vec<Gap>,
    /// Their rows follow the events'.
    pub times: Vec<Time>,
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
            matched: None,
            cpu_groups: None,
            caveats: Vec::new(),
            times: Vec::new(),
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
        let defaults = self.events[self.asked..].iter().filter_map(gap);
        defaults.chain(self.metrics.gaps.clone()).chain(self.caveats.clone()).collect()
    }

    /// Whether the counts at `place` are of whole CPUs, busy or idle.
    pub fn includes_idle(&self, place: &Place) -> bool {
        self.of_cpus && !matches!(place, Place::Cgroup(_))
    }

    /// The report on one `part` of a run.
    pub fn interval(&self, tally: &Tally, part: Range<Duration>, run: &Intervals) -> Report<'_> {
        let span = Span::Interval { end: part.end, length: run.measured(part.clone()) };
        let mut report = self.report(tally, span);
        report.gaps.extend(run.pauses(part));
        report
    }

    pub fn report(&self, tally: &Tally, span: Span) -> Report<'_> {
        let rows = self.all_rows(tally, span).into_iter().map(|(_, row)| row).filter(Row::is_shown);
        let merged = matches!(span, Span::Whole { .. }) && tally.lacks_ended_threads();
        let gaps = merged.then(|| Gap::new(gap::Kind::ThreadsMerged)).into_iter();
        Report {
            view: self,
            span,
            rows: rows.collect(),
            gaps: gaps.chain(tally.cgroups_merged()).collect(),
        }
    }

    /// Each row, with its event's place in the list.
    pub fn all_rows(&self, tally: &Tally, span: Span) -> Vec<(usize, Row)> {
        let show_all = !self.counts_something();
        let usage = if let Span::Whole { usage, .. } = span { usage } else { None };
        let times = self
            .times
            .iter()
            .map(|time| Row::new(Place::Everywhere, time.count(span.length(), usage)));
        let is_only_for_times = !self.times.is_empty() && (self.asked, self.events.len()) == (0, 1);
        (self.events.iter().enumerate())
            .filter(|&(index, event)| show_all || index < self.asked || event.info.is_ok())
            .filter(|_| show_all || !is_only_for_times)
            .flat_map(|(index, _)| std::iter::repeat(index).zip(self.rows(tally, index, span)))
            .chain((self.events.len()..).zip(times))
            .collect()
    }

    fn rows(&self, tally: &Tally, event: usize, span: Span) -> Vec<Row> {
        let of_cpu = |(cpu, count)| Row::new(Place::Cpu(cpu), count);
        let of_thread = |ThreadCount { thread: id, name, with_descendants, count, .. }| {
            Row::new(Place::Thread { id, name, with_descendants }, count)
        };
        let split: Vec<_> = match (self.split, span) {
            (Split::Cpu, _) => {
                let groups = self.cpu_groups.as_deref().unwrap_or_default();
                let of_group = |group: &CpuGroup| {
                    Some(Row::new(Place::Cpus(group.clone()), tally.on_cpus(event, &group.cpus)?))
                };
                // A CPU that was offline at the start is in no group.
                let is_alone =
                    |(cpu, _): &(u32, Count)| groups.iter().all(|it| !it.cpus.contains(cpu));
                let alone = tally.by_cpu(event).into_iter().filter(is_alone).map(of_cpu);
                groups.iter().filter_map(of_group).chain(alone).collect()
            }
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
        let cgroups = (tally.by_cgroup(event).into_iter())
            .map(|(path, count)| Row::new(Place::Cgroup(path.into()), count));
        [Row::new(place, tally.total(event))].into_iter().chain(parts).chain(cgroups).collect()
    }
}
