//! The table.

use super::derived::{self, Figure};
use super::rows::{Place, Report, Row, Span};
use super::tree;
use crate::output::Output;
use crate::table::{separated, spread, Align, Cell, Table};
use anstyle::{AnsiColor, Style};
use perfmon::gap::{self, Gap, Kind};
use perfmon::linux::{Modes, Value};
use perfmon::text;
use std::collections::BTreeSet;
use std::io::{self, Write};

const BOLD: Style = Style::new().bold();
const FIGURE: Style = AnsiColor::Cyan.on_default();
const WARNING: Style = AnsiColor::Yellow.on_default();
/// Room for a hundred billion, so that intervals stay in line as their counts vary.
const VALUE_WIDTH: usize = 15;

/// Prints reports for people. Intervals continue one table, and each note appears once.
pub struct Human {
    intervals: Table,
    noted: BTreeSet<String>,
}

/// Time, place, value, unit, event, spread, derived figure, warnings.
fn table() -> Table {
    use Align::{Left, Right};
    Table::new([Right, Left, Right, Left, Left, Right, Left, Left])
}

impl Human {
    pub fn new() -> Self {
        Self { intervals: table(), noted: BTreeSet::new() }
    }

    pub fn write(&mut self, report: &Report, out: &mut Output) -> io::Result<()> {
        let figures = derived::metrics(report);
        match report.span {
            Span::Interval { end, .. } => {
                let time = format!("{:8.3} s", end.as_secs_f64());
                fill(&mut self.intervals, &time, report, &figures);
                add_metrics(&mut self.intervals, &time, &figures);
                self.intervals.write(out)?;
            }
            Span::Whole { elapsed, usage } => {
                write_totals(report, &figures, "", out)?;
                write!(out, "\n{:.6} s elapsed", elapsed.as_secs_f64())?;
                if let Some(usage) = usage {
                    let (user, system) = (usage.user.as_secs_f64(), usage.system.as_secs_f64());
                    write!(out, "; the command used {user:.3} s user, {system:.3} s system")?;
                }
                writeln!(out)?;
            }
            Span::Repeated(seconds) => {
                let plural = if seconds.runs == 1 { "" } else { "s" };
                write_totals(
                    report,
                    &figures,
                    &format!(": the centre of {} run{plural}", seconds.runs),
                    out,
                )?;
                let elapsed = format!("{:.6} s elapsed {}", seconds.centre, spread(&seconds));
                writeln!(out, "\n{}", elapsed.trim_end())?;
            }
        }
        if let Some(gap) = report.gaps.iter().find(|gap| gap.kind == Kind::OffCpu) {
            let seconds = gap.amount.unwrap_or(0) as f64 / 1e9;
            match (gap.share().unwrap_or(0.0) * 100.0).floor() {
                0.0 => writeln!(out, "under 1% of that was seen to be off the CPU")?,
                percent => {
                    writeln!(out, "{seconds:.6} s or more of that off the CPU ({percent}%)")?
                }
            }
        }
        let mut notes = notes(report, &figures);
        notes.retain(|note| self.noted.insert(note.clone()));
        out.notes(&notes)
    }
}

fn write_totals(
    report: &Report,
    figures: &[Figure],
    detail: &str,
    out: &mut Output,
) -> io::Result<()> {
    let (bold, subject) = (out.style(BOLD), text::for_terminal(&report.view.subject));
    writeln!(out, "\nCounts for {bold}{subject}{bold:#}{detail}\n")?;
    let mut table = table();
    fill(&mut table, "", report, figures);
    table.write(out)?;
    tree::sections(figures).iter().try_for_each(|section| section.write(&place(section.place), out))
}

/// In an interval, metrics continue the table.
fn add_metrics(table: &mut Table, time: &str, figures: &[Figure]) {
    for section in tree::sections(figures) {
        for line in &section.lines {
            table.row([
                time.into(),
                place(section.place).into(),
                Cell::styled(format!("{:>VALUE_WIDTH$}", line.value), FIGURE),
                Cell::from(&line.unit),
                Cell::from(&line.name),
                "".into(),
                Cell::styled(&section.title, FIGURE),
                if line.largest { "<- largest" } else { "" }.into(),
            ]);
        }
    }
}

fn fill(table: &mut Table, time: &str, report: &Report, figures: &[Figure]) {
    for (row, figures) in report.rows.iter().zip(derived::captions(report, figures)) {
        let label = &row.count.event().spec.label;
        if matches!(&row.place, Place::CoreType(pmu) if label.starts_with(&format!("{pmu}/")) && !label.contains("/+"))
        {
            // Its total, just above, is of this core type alone.
            continue;
        }
        let (value, unit) = value_and_unit(row);
        let style = if row.count.value().is_ok() { BOLD } else { WARNING };
        table.row([
            time.into(),
            place(&row.place).into(),
            Cell::styled(format!("{value:>VALUE_WIDTH$}"), style),
            unit.into(),
            Cell::from(label),
            row.repeats.as_ref().map(spread).unwrap_or_default().into(),
            Cell::styled(figures.join(", "), FIGURE),
            Cell::styled(warnings(row), WARNING),
        ]);
    }
}

fn place(place: &Place) -> String {
    match place {
        Place::Everywhere | Place::MeanOfCpus => String::new(),
        Place::CoreType(name) => format!("of which {name}"),
        Place::Cpu(cpu) => format!("CPU {cpu}"),
        Place::Cpus(group) => group.to_string(),
        Place::Cgroup(path) => path.clone(),
        Place::Thread { id, name, with_descendants } => {
            let others = if *with_descendants { " and descendants" } else { "" };
            format!("{name} {id}{others}").trim_start().into()
        }
    }
}

fn value_and_unit(row: &Row) -> (String, &str) {
    match (row.value(), row.count.unit()) {
        (Err(_), _) => ("not counted".into(), ""),
        (Ok(value), "ns") => (separated(decimals(f64::from(value) / 1e6)), "ms"),
        (Ok(Value::Whole(value)), unit) => (separated(value), unit),
        (Ok(Value::Real(value)), unit) => (separated(decimals(value)), unit),
    }
}

/// Two decimals, or as many as keep a small value from looking like zero.
fn decimals(value: f64) -> String {
    let places = if value > 0.0 { (1.0 - value.log10().floor()).clamp(2.0, 12.0) } else { 2.0 };
    format!("{value:.*}", places as usize)
}

fn warnings(row: &Row) -> String {
    let (count, event) = (&row.count, row.count.event());
    if count.value().is_err() {
        return String::new();
    }
    // Rounded down, so that an estimate never claims 100%.
    let scaled = (count.running().filter(|&share| share < 1.0))
        .map(|share| format!("scaled from {:.1}% of the time", (share * 1000.0).floor() / 10.0));
    let user_only = event.spec.modes == Modes::Allowed && event.modes() == Modes::User;
    let is_gauge = event.info.as_ref().is_ok_and(|info| info.kind == perfmon::linux::Kind::Gauge);
    let is_mean = row.place == Place::MeanOfCpus
        || is_gauge && matches!(&row.place, Place::Cpus(group) if group.cpus.len() > 1);
    let marks = [
        event.info.as_ref().is_ok_and(|info| info.system_wide).then_some("system-wide"),
        is_mean.then_some("mean of the CPUs"),
        user_only.then_some("user mode only"),
        scaled.as_deref(),
        (!count.gaps().is_empty()).then_some("incomplete"),
    ];
    match Vec::from_iter(marks.into_iter().flatten()).join(", ") {
        marks if marks.is_empty() => marks,
        marks => format!("({marks})"),
    }
}

fn notes(report: &Report, figures: &[Figure]) -> Vec<String> {
    let lacking = derived::lacking(report, figures).into_iter();
    let lacking = lacking.map(|(name, why)| Gap::new(Kind::NotComputed).event(name).cause(why));
    let of_rows =
        report.rows.iter().flat_map(Row::gaps).chain(figures.iter().flat_map(|it| it.gaps.clone()));
    // The totals have one note for all the intervals' pauses.
    let is_interval = matches!(report.span, Span::Interval { .. });
    let of_run = report.gaps.iter().filter(|gap| !is_interval || gap.kind != Kind::Paused);
    gap::notes(&Vec::from_iter(of_rows.chain(lacking).chain(of_run.cloned())))
}

#[cfg(test)]
mod tests {
    use super::decimals;

    #[test]
    fn only_zero_looks_like_zero() {
        assert_eq!(
            [0.0, 0.00042, 0.5, 1234.567].map(decimals),
            ["0.00", "0.00042", "0.50", "1234.57"]
        );
    }
}
