//! The figures that a table shows beside the counts.

use super::rows::{Place, Report, Row};
use perfmon::linux::{CaveatKind, Event, Modes};
use std::collections::BTreeMap;

type Names = &'static [&'static str];

const CLOCK: Names = &["task-clock", "cpu-clock"];
const CYCLES: Names = &[
    "cycles",
    "cpu-cycles",
    "fixed:unhalted_core_cycles",
    "fixed:cycle_counter",
    "arch:unhalted_core_cycles",
    "arch:cpu_cycles",
];
const INSTRUCTIONS: Names = &[
    "instructions",
    "fixed:instructions_retired",
    "arch:inst_retired",
    "arch:instructions_retired",
];

/// An event, what to divide it by, a factor, and what follows the number.
const RATIOS: [(Names, Names, f64, &str); 9] = [
    (CYCLES, CLOCK, 1.0, " GHz"),
    (INSTRUCTIONS, CYCLES, 1.0, " instructions per cycle"),
    (&["branch-misses"], &["branches", "branch-instructions"], 100.0, "% of branches"),
    (&["cache-misses"], &["cache-references"], 100.0, "% of cache references"),
    (&["L1-dcache-load-misses"], &["L1-dcache-loads"], 100.0, "% of L1 data loads"),
    (&["L1-icache-load-misses"], &["L1-icache-loads"], 100.0, "% of L1 instruction loads"),
    (&["LLC-load-misses"], &["LLC-loads"], 100.0, "% of last-level loads"),
    (&["dTLB-load-misses"], &["dTLB-loads"], 100.0, "% of data TLB loads"),
    (&["iTLB-load-misses"], &["iTLB-loads"], 100.0, "% of instruction TLB loads"),
];

/// The figure for each of the report's rows, where there is one.
pub fn figures(report: &Report) -> Vec<Option<String>> {
    let mut places: BTreeMap<&Place, Vec<&Row>> = BTreeMap::new();
    for row in &report.rows {
        places.entry(&row.place).or_default().push(row);
    }
    report.rows.iter().map(|row| figure(row, &places[&row.place], report)).collect()
}

fn figure(row: &Row, neighbours: &[&Row], report: &Report) -> Option<String> {
    let event = row.count.event();
    let value = f64::from(row.count.value().ok()?);
    if is_one_of(event, CLOCK) {
        // A whole CPU's clock runs while it idles, so it says nothing of use.
        let cpus = value / report.span.length().as_nanos() as f64;
        return (!report.view.of_cpus && cpus.is_finite()).then(|| format!("{cpus:.2} CPUs used"));
    }
    let &(_, divisors, factor, text) = RATIOS.iter().find(|ratio| is_one_of(event, ratio.0))?;
    let divisor = neighbours
        .iter()
        .map(|row| &row.count)
        .find(|other| is_one_of(other.event(), divisors) && modes(other.event()) == modes(event))?;
    let ratio = factor * value / f64::from(divisor.value().ok()?);
    ratio.is_finite().then(|| format!("{ratio:.2}{text}"))
}

fn is_one_of(event: &Event, names: Names) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(&event.spec.name))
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
