//! JSON and CSV. Fields may be added, at the end, but none is ever changed.

use super::explain::{Explanation, Function};
use crate::output::Output;
use cpuperf_runs::{Row, Section};
use perfmon::text;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// What is infinite or unknown is null in JSON, and empty in CSV.
#[derive(Serialize)]
struct Line {
    event: String,
    command: String,
    change: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    significant: bool,
    unit: String,
    value: Option<f64>,
    spread: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    runs: usize,
    outliers: usize,
    noisy: bool,
    reference: Option<String>,
    reference_value: Option<f64>,
    reference_spread: Option<f64>,
    reference_runs: usize,
    reason: Option<String>,
    caveats: Caveats,
    command_line: String,
    parameters: Parameters,
    /// Only with `--explain`, which CSV does not take.
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Vec<Function>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Parameters {
    Map(BTreeMap<String, String>),
    Cell(String),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Caveats {
    List(Vec<String>),
    Cell(String),
}

/// A line for each measure of each command that has a reference, or of the only command.
fn lines<'a>(
    sections: &'a [Section],
    explanations: &'a [Explanation],
) -> impl Iterator<Item = Line> + 'a {
    let shown =
        sections.iter().enumerate().filter(|(_, it)| it.reference.is_some() || sections.len() == 1);
    shown.flat_map(move |(place, section)| {
        section.rows.iter().map(move |row| {
            let own = explanations
                .iter()
                .find(|it| it.section == place && it.measure == row.measure.name);
            Line { functions: own.map(|it| it.functions.clone()), ..line(section, row) }
        })
    })
}

fn line(section: &Section, row: &Row) -> Line {
    let (change, after, before) = (row.known_change(), row.summary, row.before);
    let finite = |value: f64| value.is_finite().then_some(value);
    let from_zero = (change.is_some_and(|it| it.estimate.is_infinite()))
        .then_some("it rose from zero, which is no finite change");
    let sides = section.reference.into_iter().chain([section.results]);
    let cut_off = sides.filter_map(|results| Some(results.left_running.as_ref()?.clause()));
    Line {
        event: row.measure.name.clone(),
        command: section.results.command.clone(),
        change: change.and_then(|it| finite(it.estimate)),
        low: change.and_then(|it| finite(it.low)),
        high: change.and_then(|it| finite(it.high)),
        significant: change.is_some_and(|it| it.is_significant()),
        unit: row.measure.unit.clone(),
        value: after.map(|it| it.centre),
        spread: after.and_then(|it| it.spread),
        min: after.map(|it| it.min),
        max: after.map(|it| it.max),
        runs: after.map_or(0, |it| it.runs),
        outliers: after.map_or(0, |it| it.outliers),
        noisy: row.is_noisy(),
        reference: section.reference.map(|runs| runs.command.clone()),
        reference_value: before.map(|it| it.centre),
        reference_spread: before.and_then(|it| it.spread),
        reference_runs: before.map_or(0, |it| it.runs),
        reason: row.reason().or(from_zero).map(String::from),
        caveats: Caveats::List(cut_off.chain(row.caveats.iter().map(|&it| it.into())).collect()),
        command_line: section
            .results
            .command_line
            .clone()
            .unwrap_or(section.results.command.clone()),
        parameters: Parameters::Map(section.results.parameters.clone()),
        functions: None,
    }
}

pub fn write_json(
    sections: &[Section],
    explanations: &[Explanation],
    out: &mut Output,
) -> io::Result<()> {
    lines(sections, explanations).try_for_each(|line| {
        serde_json::to_writer(&mut *out, &line)?;
        writeln!(out)
    })
}

pub fn write_csv(sections: &[Section], out: &mut Output) -> io::Result<()> {
    // Gathered first, because the CSV writer's errors would hide a closed pipe.
    let mut csv = csv::Writer::from_writer(Vec::new());
    for mut line in lines(sections, &[]) {
        if let Parameters::Map(map) = &line.parameters {
            let pairs = Vec::from_iter(map.iter().map(|(name, value)| format!("{name}={value}")));
            line.parameters = Parameters::Cell(text::for_csv(&pairs.join(" ")).into_owned());
        }
        if let Caveats::List(list) = &line.caveats {
            line.caveats = Caveats::Cell(text::for_csv(&list.join(". ")).into_owned());
        }
        let always = [&mut line.event, &mut line.command, &mut line.unit, &mut line.command_line];
        for words in always.into_iter().chain(&mut line.reference).chain(&mut line.reason) {
            *words = text::for_csv(words).into_owned();
        }
        csv.serialize(line)?;
    }
    csv.flush()?;
    out.write_all(csv.get_ref())
}
