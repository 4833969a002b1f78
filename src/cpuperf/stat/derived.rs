//! The figures that are computed from the counts.

use super::rows::{Place, Report, Row};
use crate::table::separated;
use perfmon::linux::metrics::{self, Derived};
use perfmon::linux::{CaveatKind, Count, Event, Modes};
use std::collections::{BTreeMap, BTreeSet};

const IDLE_HAS_NO_CYCLES: &str =
    "a whole CPU's clock runs while it idles, and its cycles do not; count Linux_power_cpu_freq";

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
            let counts = Vec::from_iter(inputs.iter().map(|row| &row.count));
            let one_core_type = matches!(inputs[0].place, Place::CoreType(_) | Place::Cpu(_));
            let meaningful = match derived.metric.name {
                "frequency" if report.view.of_cpus => Err(IDLE_HAS_NO_CYCLES.into()),
                _ => check_comparable(&counts, one_core_type),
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

/// Whether a metric can be computed from `inputs`, which may be known to cover `one_core_type`.
pub fn check_comparable(inputs: &[&Count], one_core_type: bool) -> Result<(), String> {
    inputs.iter().try_for_each(|count| count.value().map(drop).map_err(|why| why.to_string()))?;
    let events = || inputs.iter().map(|count| count.event());
    // A clock counts kernel time even for a user who may count nothing else there.
    if events().any(|event| modes(event) != modes(inputs[0].event())) {
        return Err("only some of its events include the kernel".into());
    }
    let core_types = events().flat_map(|event| &event.info).map(|info| &info.parts);
    let core_types: BTreeSet<_> = core_types.filter(|parts| !parts.is_empty()).collect();
    if core_types.len() > 1 && !one_core_type {
        return Err("its events are not counted on the same core types".into());
    }
    Ok(())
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
        report.view.asks_for(figure) && figure.inputs.iter().all(|row| row.count.value().is_ok())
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

/// The modes that the event really counts in. A ratio across different ones means nothing.
pub fn modes(event: &Event) -> Modes {
    let has = |kind| event.caveats.iter().any(|caveat| caveat.kind == kind);
    match event.spec.modes {
        _ if has(CaveatKind::ModesIgnored) => Modes::Both,
        Modes::Allowed if has(CaveatKind::KernelLeftOut) => Modes::User,
        Modes::Allowed => Modes::Both,
        modes => modes,
    }
}
