//! The figures that are computed from the counts.

use super::rows::{Place, Report, Row};
use crate::table::separated;
use perfmon::linux::metrics::{self, Derived, Extent};
use std::collections::BTreeMap;

/// A metric at one place.
pub struct Figure<'a> {
    pub derived: Derived,
    /// The row that it is shown beside.
    first: usize,
    pub inputs: Vec<&'a Row>,
    pub value: Result<f64, String>,
}

/// Every metric that the report's rows give. Only rows of one place are combined.
pub fn metrics<'a>(report: &'a Report) -> Vec<Figure<'a>> {
    let mut places: BTreeMap<&Place, Vec<usize>> = BTreeMap::new();
    for (index, row) in report.rows.iter().enumerate() {
        places.entry(&row.place).or_default().push(index);
    }
    let mut figures = Vec::new();
    for indices in places.values() {
        let rows: Vec<_> = indices.iter().map(|&index| &report.rows[index]).collect();
        let specs = rows.iter().map(|row| &row.count.event().spec);
        for derived in metrics::derive(specs.map(|spec| (&*spec.label, spec.group))) {
            let inputs: Vec<_> = derived.inputs().iter().map(|&input| rows[input]).collect();
            let extent = |input: usize| {
                let mut extent = Extent::of(&rows[input].count, report.view.of_cpus);
                if matches!(rows[input].place, Place::CoreType(_) | Place::Cpu(_)) {
                    extent.core_types.clear();
                }
                extent
            };
            let uncounted = inputs.iter().find_map(|row| row.count.value().err());
            let meaningful = match uncounted {
                Some(refusal) => Err(refusal.to_string()),
                None => derived.check(extent).map_err(|mismatch| mismatch.to_string()),
            };
            let value = meaningful.and_then(|()| {
                let value = derived.value(|input| rows[input].value().ok().map(f64::from));
                value.ok_or_else(|| "its divisor is zero".into())
            });
            figures.push(Figure { first: indices[derived.inputs()[0]], derived, inputs, value });
        }
    }
    figures
}

/// The figures for each of the report's rows.
pub fn figures(report: &Report) -> Vec<Vec<String>> {
    let mut figures =
        Vec::from_iter(report.rows.iter().map(|row| Vec::from_iter(cpus_used(row, report))));
    for Figure { derived, first, value, .. } in metrics(report) {
        let (unit, caption) = (derived.metric.unit, derived.metric.caption);
        let space = if matches!(unit, "" | "%") { "" } else { " " };
        figures[first].extend(value.map(|value| {
            let number = format!("{value:.*}", if value < 1000.0 { 2 } else { 0 });
            format!("{}{space}{unit} {caption}", separated(number))
        }));
    }
    figures
}

/// The name and the reason of each metric that was asked for and has no value, unless the reason
/// is that of one of its events.
pub fn lacking(report: &Report) -> Vec<(&'static str, String)> {
    let asked = &report.view.metrics;
    let missing =
        asked.iter().filter_map(|m| Some((m.metric.name, m.missing.as_ref()?.to_string())));
    let failed = metrics(report).into_iter().filter(|figure| {
        report.view.asks_for(&figure.derived)
            && figure.inputs.iter().all(|row| row.count.value().is_ok())
    });
    missing.chain(failed.filter_map(|f| Some((f.derived.metric.name, f.value.err()?)))).collect()
}

fn cpus_used(row: &Row, report: &Report) -> Option<String> {
    // A whole CPU's clock runs while it idles, so it says nothing of use.
    let name = row.count.event().spec.name.to_ascii_lowercase();
    let applies = matches!(&*name, "task-clock" | "cpu-clock") && !report.view.of_cpus;
    let cpus = f64::from(row.value().ok()?) / report.span.length().as_nanos() as f64;
    (applies && cpus.is_finite()).then(|| format!("{cpus:.2} CPUs used"))
}
