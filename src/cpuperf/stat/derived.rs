//! The figures that are computed from the counts.

use super::places::CpuGroup;
use super::rows::{Place, Report, Row};
use crate::table::separated;
use perfmon::gap::Gap;
use perfmon::linux::metrics::{Computation, Extent};
use std::collections::BTreeMap;

/// A metric at one place.
pub struct Figure<'a> {
    pub metric: Computation,
    /// The row that it is shown beside.
    first: usize,
    pub inputs: Vec<&'a Row>,
    pub value: Result<f64, String>,
    /// What it misses, beyond what its events do.
    pub gaps: Vec<Gap>,
}

/// Every metric that the report's rows give. Only rows of one place are combined.
pub fn metrics<'a>(report: &'a Report) -> Vec<Figure<'a>> {
    let mut places: BTreeMap<&Place, Vec<usize>> = BTreeMap::new();
    for (index, row) in report.rows.iter().enumerate() {
        places.entry(&row.place).or_default().push(index);
    }
    let mut figures = Vec::new();
    for (place, indices) in places {
        let rows: Vec<_> = indices.iter().map(|&index| &report.rows[index]).collect();
        let specs = rows.iter().map(|row| &row.count.event().spec);
        let events = Vec::from_iter(specs.map(|spec| (&*spec.label, spec.group)));
        let extent = |input: usize| {
            let mut extent = Extent::of(&rows[input].count, report.view.includes_idle(place));
            if matches!(
                place,
                Place::CoreType(_) | Place::Cpu(_) | Place::Cpus(CpuGroup { core: Some(_), .. })
            ) {
                extent.core_types.clear();
            }
            extent
        };
        let count =
            |input: usize| rows[input].value().map(f64::from).map_err(|why| why.to_string());
        for metric in report.view.metrics.computations(&events) {
            // A core type's own metric is the same here as in the total.
            if matches!(place, Place::CoreType(_)) && metric.definition.pmu.is_some() {
                continue;
            }
            let inputs = metric.inputs().iter().map(|&input| rows[input]).collect();
            let value = metric.compute(count, extent, report.span.length().as_secs_f64());
            let gaps = value.as_ref().map_or(Vec::new(), |&value| metric.gaps(value, extent));
            figures.push(Figure {
                first: indices[metric.inputs()[0]],
                metric,
                inputs,
                value,
                gaps,
            });
        }
    }
    figures
}

/// The figures to show beside each of the report's rows.
pub fn captions(report: &Report, figures: &[Figure]) -> Vec<Vec<String>> {
    let mut captions =
        Vec::from_iter(report.rows.iter().map(|row| Vec::from_iter(cpus_used(row, report))));
    for Figure { metric, first, value, .. } in figures {
        let (unit, caption) = (&*metric.definition.unit, &metric.definition.caption);
        let space = if matches!(unit, "" | "%") { "" } else { " " };
        if let (Ok(value), false) = (value, caption.is_empty()) {
            captions[*first].push(format!("{}{space}{unit} {caption}", rounded(*value)));
        }
    }
    captions
}

pub fn rounded(value: f64) -> String {
    let number = separated(format!("{:.*}", if value.abs() < 1000.0 { 2 } else { 0 }, value.abs()));
    format!("{}{number}", if value <= -0.005 { "-" } else { "" })
}

/// The name and the reason of each metric that was asked for and has no value, unless the reason
/// is that of one of its events.
pub fn lacking(report: &Report, figures: &[Figure]) -> Vec<(String, String)> {
    let missing =
        report.view.metrics.missing.iter().map(|it| (it.name.clone(), it.why.to_string()));
    let failed = figures.iter().filter(|figure| {
        figure.metric.asked && figure.inputs.iter().all(|row| row.count.value().is_ok())
    });
    missing
        .chain(failed.filter_map(|it| Some((it.metric.name.clone(), it.value.clone().err()?))))
        .collect()
}

fn cpus_used(row: &Row, report: &Report) -> Option<String> {
    // A whole CPU's clock runs while it idles, so it says nothing of use.
    let name = row.count.event().spec.name.to_ascii_lowercase();
    let applies =
        matches!(&*name, "task-clock" | "cpu-clock") && !report.view.includes_idle(&row.place);
    let cpus = f64::from(row.value().ok()?) / report.span.length().as_nanos() as f64;
    (applies && cpus.is_finite()).then(|| format!("{cpus:.2} CPUs used"))
}
