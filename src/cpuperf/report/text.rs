//! The report as people read it.

use super::outline::outline;
use super::{branches, By, Report, View};
use crate::output::Output;
use crate::recording::{amount, write_heading, Screen};
use crate::table::separated;
use anstyle::{AnsiColor, Style};
use cpuperf_profile::analysis::{Cost, Row, Weight};
use perfmon::linux::metrics::Derived;
use std::io::{self, Write};

/// Deeper levels of a tree are numbered, not indented further.
const DEEPEST_INDENT: usize = 24;

pub fn write(report: &Report, view: &View, out: &mut Output) -> io::Result<()> {
    let counts_total = report.args.total || matches!(view, View::Tree(_));
    let mut lines = heading(report);
    if counts_total {
        lines.push(("counts", "are totals, with all that is called".into()));
    }
    let has_branches = report.selection.profile().branches().next().is_some();
    if has_branches && !matches!(view, View::Branches(_)) {
        lines.push(("branches", "were recorded; --branches shows the hottest".into()));
    }
    let screen = Screen::new(report.args.limit, &lines, &report.caveats);
    write_heading(out, lines, &report.caveats)?;

    let (titles, named, count): ([&str; 2], Vec<(&Row, String)>, usize) = match view {
        View::Rows(by, rows) => {
            let shown = rows.iter().take(screen.rows).map(|row| (row, row.name.to_string()));
            (titles(*by), shown.collect(), rows.len())
        }
        View::Branches(all) => {
            branches::write_table(report.selection.profile(), all, &screen, out)?;
            return write_rest(all.len().saturating_sub(screen.rows), out);
        }
        View::Tree(calls) => {
            // Going up, the nearest callers matter most, and they are the middle of a run.
            let upwards = report.args.callers.is_some();
            let shown =
                outline(calls, report.weight, screen.rows, !upwards).into_iter().map(|line| {
                    let call = &calls[line.call];
                    let mut name = " ".repeat(line.level.min(DEEPEST_INDENT));
                    if line.level > DEEPEST_INDENT {
                        name += &format!("[{}] ", line.level);
                    }
                    if line.skipped > 0 {
                        name += &format!("({} more) ", line.skipped);
                    }
                    let inlined = if call.inlined { " [inlined]" } else { "" };
                    (&call.row, format!("{name}{}{inlined}", call.row.name))
                });
            let title = if upwards { "called by" } else { "calls" };
            let count = calls.iter().filter(|call| call.row.total.of(report.weight) > 0).count();
            (["library", title], shown.collect(), count)
        }
    };
    if named.is_empty() {
        return writeln!(out, "There are no samples to show.");
    }

    let columns = Columns {
        report,
        metrics: report.selection.metrics(),
        has_total: !matches!(view, View::Rows(By::Thread | By::Process | By::Cpu, _)),
        counts_total,
    };
    let plain = |text: String| (text, Style::new());
    let mut rows =
        vec![columns.titles().into_iter().chain(titles.map(String::from)).map(plain).collect()];
    for (row, name) in &named {
        let mut cells: Vec<_> = columns.cells(row);
        cells.extend([plain(row.within.to_string()), plain(name.clone())]);
        rows.push(cells);
    }
    screen.write(out, rows)?;
    write_rest(count - named.len(), out)
}

/// Says how many rows were left out.
fn write_rest(rest: usize, out: &mut Output) -> io::Result<()> {
    if rest == 0 {
        return Ok(());
    }
    let style = out.style(Style::new().dimmed());
    writeln!(out, "{style}and {} more; --limit 0 shows all{style:#}", separated(rest))
}

fn heading(report: &Report) -> Vec<(&'static str, String)> {
    let Report { args, selection, weight, .. } = report;
    let facts = &selection.profile().facts;
    let mut lines = facts.summary();
    if args.event.is_some() {
        let event = selection.counters().find(|(counter, _)| counter == weight);
        lines.push(("shares", format!("of {}", event.map_or("samples", |it| &it.1.name))));
    }
    lines
}

/// The headings of what a row is within, and of its name.
fn titles(by: By) -> [&'static str; 2] {
    match by {
        By::Function => ["library", "function"],
        By::Thread => ["process", "thread"],
        By::Process => ["", "process"],
        By::Cpu => ["", "CPU"],
        By::Library => ["directory", "library"],
        By::Line => ["function", "line"],
    }
}

/// The columns of numbers.
struct Columns<'a> {
    report: &'a Report<'a>,
    metrics: Vec<Derived>,
    /// Threads and CPUs call nothing, so they have one share.
    has_total: bool,
    /// Whether the counts are totals.
    counts_total: bool,
}

impl Columns<'_> {
    fn titles(&self) -> Vec<String> {
        let shares: &[&str] = if self.has_total { &["self", "total"] } else { &["share"] };
        let counters = self.report.selection.counters().map(|(_, event)| event.name.as_str());
        let metrics = self.metrics.iter().map(|metric| metric.name.as_str());
        let titles = shares.iter().copied().chain(["samples"]).chain(counters).chain(metrics);
        titles.map(String::from).collect()
    }

    fn cells(&self, row: &Row) -> Vec<(String, Style)> {
        let selection = &self.report.selection;
        let mut cells = vec![self.share(&row.own, !self.counts_total)];
        if self.has_total {
            cells.push(self.share(&row.total, self.counts_total));
        }
        let cost = if self.counts_total { &row.total } else { &row.own };
        let counters = (selection.counters())
            .map(|(weight, event)| amount(selection.amount(cost, weight), &event.unit));
        let metrics = self.metrics.iter().map(|derived| match selection.value(derived, cost) {
            Some(value) if derived.metric.unit == "%" => format!("{value:.2}%"),
            Some(value) => separated(format!("{value:.2}")),
            None => "-".into(),
        });
        let counts = [separated(cost.of(Weight::Samples))].into_iter().chain(counters);
        cells.extend(counts.chain(metrics).map(|text| (text, Style::new())));
        cells
    }

    /// The share that the rows are ordered by is coloured where it is large.
    fn share(&self, cost: &Cost, leading: bool) -> (String, Style) {
        let Some(share) = self.report.selection.share(cost, self.report.weight) else {
            return ("-".into(), Style::new());
        };
        let percent = share * 100.0;
        let style = match percent {
            10.0.. if leading => AnsiColor::Red.on_default().bold(),
            2.0.. if leading => AnsiColor::Yellow.on_default(),
            _ => Style::new(),
        };
        match percent {
            _ if percent > 0.0 && percent < 0.05 => ("<0.1%".into(), style),
            _ => (format!("{percent:.1}%"), style),
        }
    }
}
