//! The figures that a table shows beside the counts.

use super::rows::{Place, Report, Row};
use crate::table::separated;
use perfmon::linux::{metrics, CaveatKind, Event, Modes};
use std::collections::BTreeMap;

/// The figures for each of the report's rows. Only rows of one place are combined.
pub fn figures(report: &Report) -> Vec<Vec<String>> {
    let mut places: BTreeMap<&Place, Vec<usize>> = BTreeMap::new();
    for (index, row) in report.rows.iter().enumerate() {
        places.entry(&row.place).or_default().push(index);
    }
    let mut figures =
        Vec::from_iter(report.rows.iter().map(|row| Vec::from_iter(cpus_used(row, report))));
    for rows in places.values() {
        let count = |input: usize| &report.rows[rows[input]].count;
        let specs = (0..rows.len()).map(|input| &count(input).event().spec);
        for derived in metrics::derive(specs.map(|spec| (&*spec.label, spec.group))) {
            let first = derived.inputs()[0];
            // A clock counts kernel time even for a user who may count nothing else there.
            let value = derived.value(|input| {
                let comparable = modes(count(input).event()) == modes(count(first).event());
                count(input).value().ok().filter(|_| comparable).map(f64::from)
            });
            let (unit, caption) = (derived.metric.unit, derived.metric.caption);
            let space = if matches!(unit, "" | "%") { "" } else { " " };
            figures[rows[first]].extend(value.map(|value| {
                format!(
                    "{}{space}{unit} {caption}",
                    separated(format!("{value:.*}", if value < 1000.0 { 2 } else { 0 }))
                )
                .trim_end()
                .into()
            }));
        }
    }
    figures
}

fn cpus_used(row: &Row, report: &Report) -> Option<String> {
    // A whole CPU's clock runs while it idles, so it says nothing of use.
    let name = row.count.event().spec.name.to_ascii_lowercase();
    let applies = matches!(&*name, "task-clock" | "cpu-clock") && !report.view.of_cpus;
    let cpus = f64::from(row.count.value().ok()?) / report.span.length().as_nanos() as f64;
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
