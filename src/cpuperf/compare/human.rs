//! The tables.

use super::explain::{Explanation, Function};
use crate::output::Output;
use crate::table::{separated, spread, Align, Cell, Table};
use anstyle::{AnsiColor, Style};
use cpuperf_runs::{Change, Measure, Row, Section};
use perfmon::text;
use std::io::{self, Write};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
/// Not red or green: more is better for some measures.
const CHANGED: Style = AnsiColor::Cyan.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default();

pub fn write(
    sections: &[Section],
    explanations: &[Explanation],
    out: &mut Output,
) -> io::Result<()> {
    use Align::{Left, Right};
    let mut table = Table::new([Left, Right, Right, Right, Right, Left, Left]);
    // The first pass only sizes the columns, so that all the sections line up.
    sections.iter().for_each(|section| fill(&mut table, section));
    table.discard_rows();
    for (index, section) in sections.iter().enumerate() {
        let (bold, command) = (out.style(BOLD), text::for_terminal(&section.results.command));
        let gap = if index == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{bold}{command}{bold:#} ({})", runs(section))?;
        fill(&mut table, section);
        table.write(out)?;
        let mut own = explanations.iter().filter(|explanation| explanation.section == index);
        own.try_for_each(|explanation| write_explanation(explanation, out))?;
    }
    Ok(())
}

/// How many runs a section has, and from where.
pub fn runs(section: &Section) -> String {
    let runs = section.results.count();
    let plural = if runs == 1 { "" } else { "s" };
    format!("{runs} run{plural}{}", if section.is_saved { ", from the baseline" } else { "" })
}

fn write_explanation(explanation: &Explanation, out: &mut Output) -> io::Result<()> {
    use Align::{Left, Right};
    writeln!(out, "\n  {}", text::for_terminal(&explanation_title(explanation)))?;
    let mut table = Table::new([Right, Right, Right, Left, Left]);
    if !explanation.functions.is_empty() {
        table.row(
            ["    before", "after", "change", "library", "function"]
                .map(|it| Cell::styled(it, DIM)),
        );
    }
    for function in &explanation.functions {
        let [before, after, change] = amounts(function, &explanation.unit);
        let names = [&function.library, &function.name].map(Cell::from);
        let amounts = [format!("  {before}").into(), after.into(), Cell::styled(change, CHANGED)];
        table.row(amounts.into_iter().chain(names));
    }
    table.write(out)
}

pub fn explanation_title(Explanation { measure, event, functions, .. }: &Explanation) -> String {
    match functions.is_empty() {
        true => format!(
            "No one function's {event} changed beyond sampling noise, to explain {measure}."
        ),
        false => {
            format!("Behind the change in {measure}, by each function's own {event} in a run:")
        }
    }
}

/// A function's amount before and after, and the difference.
pub fn amounts(&Function { before, after, .. }: &Function, unit: &str) -> [String; 3] {
    let (divisor, unit) = scale(before.max(after), unit);
    let amount = |value: f64| {
        format!("{} {unit}", figure(value / divisor, divisor == 1.0)).trim_end().to_owned()
    };
    let sign = if after < before { '-' } else { '+' };
    [amount(before), amount(after), format!("{sign}{}", amount((after - before).abs()))]
}

fn fill(table: &mut Table, section: &Section) {
    let titles = ["", "centre", "spread", "range", "change", "95% interval"];
    let titles = &titles[..if section.reference.is_some() { 6 } else { 4 }];
    table.row(titles.iter().map(|title| Cell::styled(title, DIM)));
    section.rows.iter().for_each(|row| table.row(cells(row)));
}

pub fn cells(row: &Row) -> Vec<Cell> {
    let Measure { name, user_only, .. } = row.measure;
    let unsaid = *user_only && !name.ends_with(":u");
    let name = Cell::from(format!("  {name}{}", if unsaid { " (user mode)" } else { "" }));
    let Some(summary) = row.summary else { return vec![name, Cell::styled("unknown", WARNING)] };
    let (divisor, unit) = scale(summary.centre, &row.measure.unit);
    let whole = divisor == 1.0 && row.measure.values.iter().all(|value| value.fract() == 0.0);
    let figure = |value: f64| figure(value / divisor, whole);
    let mut cells = vec![
        name,
        Cell::styled(format!("{} {unit}", figure(summary.centre)).trim_end(), BOLD),
        spread(&summary).into(),
        format!("{} to {}", figure(summary.min), figure(summary.max)).into(),
    ];
    match &row.change {
        None => {}
        Some(Err(_)) => cells.push(Cell::styled("unknown", WARNING)),
        Some(Ok(change)) => {
            let (style, verdict) = match change.is_significant() {
                true => (CHANGED, if change.estimate > 0.0 { "higher" } else { "lower" }),
                false if row.is_noisy() => (DIM, "no difference found (noisy)"),
                false => (DIM, "no difference found"),
            };
            let texts = [percent(change.estimate), interval(change), verdict.into()];
            cells.extend(texts.map(|text| Cell::styled(text, style)));
        }
    }
    cells
}

/// What to divide by, and the unit then, for values near `centre`.
fn scale(centre: f64, unit: &str) -> (f64, &str) {
    let (step, names): (f64, &[_]) = match unit {
        "ns" => (1000.0, &["ns", "µs", "ms", "s"]),
        "bytes" => (1024.0, &["bytes", "KiB", "MiB", "GiB"]),
        _ => return (1.0, unit),
    };
    let power = (centre.log(step) as usize).min(names.len() - 1);
    (step.powi(power as i32), names[power])
}

/// Four significant digits, or all of a whole number's.
fn figure(value: f64, whole: bool) -> String {
    let places = (3.0 - value.abs().log10().floor()).clamp(0.0, 12.0) as usize;
    let exact = value == 0.0 || (whole && value.fract() == 0.0);
    separated(format!("{value:.*}", if exact { 0 } else { places }))
}

pub fn interval(change: &Change) -> String {
    format!("{} to {}", percent(change.low), percent(change.high))
}

/// With as many decimals as keep a change from looking like none.
pub fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        0.0 => "0%".into(),
        f64::INFINITY => "+∞".into(),
        percent => {
            format!("{percent:+.*}%", (-percent.abs().log10().floor()).clamp(1.0, 6.0) as usize)
        }
    }
}
