//! JSON and CSV. Fields may be added, at the end, but none is ever changed.

use super::derived::{self, Figure};
use super::rows::{Place, Report, Row, Span};
use perfmon::gap::{self, Gap};
use perfmon::linux::{Count, Kind, Value};
use perfmon::text;
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Not;

#[derive(Default, Serialize)]
struct Line<'a> {
    event: &'a str,
    value: Option<Value>,
    unit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    core_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Not::not")]
    with_descendants: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    running: Option<f64>,
    elapsed: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    #[serde(skip_serializing_if = "Not::not")]
    system_wide: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    caveats: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runs: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spread: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    low: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    high: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    socket: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    die: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    core: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<&'a [u32]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    matched: Option<&'a str>,
}

/// Every line has a count's shape, so that a reader needs no cases. The metrics of `-M` follow the
/// events, and the first line also has the gaps and notes of the whole run.
fn lines<'a>(report: &'a Report, figures: &'a [Figure]) -> impl Iterator<Item = Line<'a>> {
    let counts = report.rows.iter().map(|row| count_line(row, report.span));
    let asked = figures.iter().filter(|figure| figure.metric.asked);
    let missing = report.view.metrics.missing.iter().map(|metric| Line {
        event: &metric.name,
        unit: &metric.definition.unit,
        kind: Some("metric"),
        reason: Some(metric.why.to_string()),
        gaps: vec![not_computed(&metric.name, &metric.why)],
        ..timed(report.span)
    });
    let (mut of_run, service) = (&report.gaps[..], report.view.service.as_deref());
    let mut matched = report.view.matched.as_deref();
    (counts.chain(asked.map(|figure| metric_line(figure, report.span))).chain(missing)).map(
        move |mut line| {
            let of_run = std::mem::take(&mut of_run);
            line.gaps.extend_from_slice(of_run);
            gap::sort(&mut line.gaps);
            Line { notes: gap::notes(of_run), service, matched: matched.take(), ..line }
        },
    )
}

fn not_computed(metric: &str, cause: impl ToString) -> Gap {
    Gap::new(gap::Kind::NotComputed).event(metric).cause(cause)
}

fn timed<'a>(span: Span) -> Line<'a> {
    let time = match span {
        Span::Interval { end, .. } => Some(end.as_secs_f64()),
        Span::Whole { .. } | Span::Repeated(_) => None,
    };
    Line { time, elapsed: span.length().as_secs_f64(), ..Line::default() }
}

/// A metric has the caveats of all its events, and the least of their shares of time.
fn metric_line<'a>(figure: &'a Figure, span: Span) -> Line<'a> {
    let counts = || figure.inputs.iter().map(|row| &row.count);
    let no_value = figure.value.as_ref().err().map(|why| not_computed(&figure.metric.name, why));
    Line {
        event: &figure.metric.name,
        value: figure.value.clone().ok().map(Value::Real),
        unit: &figure.metric.definition.unit,
        running: counts().filter_map(Count::running).reduce(f64::min),
        kind: Some("metric"),
        reason: figure.value.clone().err(),
        caveats: Vec::from_iter(BTreeSet::from_iter(
            counts().flat_map(Count::caveats).chain(figure.gaps.iter().map(Gap::clause)),
        )),
        gaps: no_value
            .into_iter()
            .chain(figure.gaps.clone())
            .chain(counts().flat_map(Count::missed))
            .collect(),
        parent: figure.metric.definition.parent.as_deref(),
        ..line(figure.inputs[0], span)
    }
}

fn count_line(row: &Row, span: Span) -> Line<'_> {
    let Some(runs) = row.repeats else { return line(row, span) };
    let (low, high) = runs.interval().unzip();
    let (min, max) = (Some(runs.min), Some(runs.max));
    Line { runs: Some(runs.runs), spread: runs.spread, low, high, min, max, ..line(row, span) }
}

fn line(row: &Row, span: Span) -> Line<'_> {
    let (count, event) = (&row.count, row.count.event());
    let info = event.info.as_ref().ok();
    let mut line = Line {
        event: &event.spec.label,
        value: row.value().ok(),
        unit: count.unit(),
        running: count.running(),
        kind: match info.map(|info| info.kind) {
            Some(Kind::Gauge) => Some("gauge"),
            Some(Kind::Share) => Some("share"),
            _ => None,
        },
        system_wide: info.is_some_and(|info| info.system_wide),
        reason: count.value().err().map(|reason| reason.to_string()),
        caveats: count.caveats().collect(),
        gaps: row.gaps().collect(),
        ..timed(span)
    };
    match &row.place {
        Place::Everywhere | Place::MeanOfCpus => {}
        Place::CoreType(name) => line.core_type = Some(name),
        Place::Cpu(cpu) => line.cpu = Some(*cpu),
        Place::Cpus(group) => {
            (line.node, line.socket, line.die, line.core) =
                (group.node, group.socket, group.die, group.core);
            line.cpus = Some(&group.cpus);
        }
        Place::Cgroup(path) => line.cgroup = Some(path),
        Place::Thread { id, name, with_descendants } => {
            (line.thread, line.name, line.with_descendants) =
                (Some(*id), Some(name.as_str()), *with_descendants);
        }
    }
    line
}

pub fn write_json(report: &Report, mut out: impl Write) -> io::Result<()> {
    lines(report, &derived::metrics(report)).try_for_each(|line| {
        serde_json::to_writer(&mut out, &line)?;
        writeln!(out)
    })
}

/// The same columns whatever the flags, under one header.
pub struct Csv {
    separator: u8,
    has_header: bool,
}

impl Csv {
    pub fn new(separator: u8) -> Self {
        Self { separator, has_header: false }
    }

    pub fn write(&mut self, report: &Report, mut out: impl Write) -> io::Result<()> {
        // Gathered first, because the CSV writer's errors would hide a closed pipe.
        let mut csv = csv::WriterBuilder::new().delimiter(self.separator).from_writer(Vec::new());
        if !std::mem::replace(&mut self.has_header, true) {
            csv.write_record(cells(&Line::default()).map(|(title, _)| title))?;
        }
        for line in lines(report, &derived::metrics(report)) {
            csv.write_record(cells(&line).map(|(_, cell)| cell))?;
        }
        csv.flush()?;
        out.write_all(csv.get_ref())
    }
}

fn cells(line: &Line) -> [(&'static str, String); 29] {
    fn number(number: Option<impl ToString>) -> String {
        number.map(|number| number.to_string()).unwrap_or_default()
    }
    let words = |words: Option<&str>| text::for_csv(words.unwrap_or_default()).into_owned();
    [
        ("event", words(Some(line.event))),
        ("value", number(line.value)),
        ("unit", words(Some(line.unit))),
        ("time", number(line.time)),
        ("cpu", number(line.cpu)),
        ("core_type", words(line.core_type)),
        ("thread", number(line.thread)),
        ("name", words(line.name)),
        ("with_descendants", line.with_descendants.to_string()),
        ("running", number(line.running)),
        ("elapsed", line.elapsed.to_string()),
        ("kind", words(line.kind)),
        ("system_wide", line.system_wide.to_string()),
        ("reason", words(line.reason.as_deref())),
        ("caveats", words(Some(&line.caveats.join(". ")))),
        ("notes", words(Some(&line.notes.join(". ")))),
        ("runs", number(line.runs)),
        ("spread", number(line.spread)),
        ("low", number(line.low)),
        ("high", number(line.high)),
        ("min", number(line.min)),
        ("max", number(line.max)),
        ("service", words(line.service)),
        ("cgroup", words(line.cgroup)),
        ("node", number(line.node)),
        ("socket", number(line.socket)),
        ("die", number(line.die)),
        ("core", number(line.core)),
        ("matched", words(line.matched)),
    ]
}
