//! The report as people read it.

use super::command_lines::CommandLines;
use super::outline::outline;
use super::{branches, waits, By, Report, View};
use crate::output::Output;
use crate::recording::{amount, write_heading, write_rest, Screen};
use crate::table::separated;
use anstyle::{AnsiColor, Style};
use cpuperf_profile::analysis::{Call, Cost, Group, Inlined, Row, Selection, Weight};
use perfmon::linux::metrics::Derived;
use perfmon::text::percent;
use std::io::{self, Write};

/// Deeper levels of a tree are numbered, not indented further.
const DEEPEST_INDENT: usize = 24;
const NOTHING: &str = "There are no samples to show.";

pub fn write(report: &Report, view: &View, out: &mut Output) -> io::Result<()> {
    let (args, profile) = (report.args, report.selection.profile());
    let (lines, caveats) = match args.quiet {
        true => (Vec::new(), &[][..]),
        false => (heading(report, view), &report.caveats[..]),
    };
    let screen = Screen::new(args.limit(), &lines, caveats);
    if !args.quiet {
        write_heading(out, lines, caveats)?;
    }
    match view {
        _ if args.header_only => Ok(()),
        View::Rows(keys, groups) => write_groups(report, keys, groups, &screen, out),
        View::Tree(calls) => write_tree(report, calls, &screen, out),
        View::Waits(all) => waits::write(profile, all, (&screen, args.limit.is_some()), out),
        View::Branches(all) => {
            branches::write_table(profile, all, &screen, out)?;
            write_rest(all.len().saturating_sub(screen.rows), out)
        }
    }
}

fn write_groups(
    report: &Report,
    keys: &[By],
    groups: &[Group],
    screen: &Screen,
    out: &mut Output,
) -> io::Result<()> {
    let shown = &groups[..groups.len().min(screen.rows)];
    if shown.is_empty() {
        return writeln!(out, "{NOTHING}");
    }
    let has_total = keys.iter().any(|key| key.grouping(Inlined::Apart).is_of_code());
    let columns = Columns::new(&report.selection, report.weight, has_total, report.args.total);
    let table = |titles, texts: fn(&Group) -> Vec<String>| {
        columns.table(titles, shown.iter().map(|group| (&group.row, texts(group))))
    };
    match keys {
        [By::Process] if shown.iter().any(|group| !group.command_line.is_empty()) => {
            let titles = vec!["process".into(), "command line".into()];
            let rows = table(titles, |it| vec![it.row.name.to_string(), String::new()]);
            let lines = CommandLines::new(shown);
            screen.write_fitted(out, rows, 2, |row, room| lines.text(shown[row].command_line, room))
        }
        [key] => {
            let titles = vec![key.within().into(), key.title()];
            screen.write(
                out,
                table(titles, |it| vec![it.row.within.to_string(), it.row.name.to_string()]),
            )
        }
        _ => {
            let titles = keys.iter().map(|key| key.title()).collect();
            let rows = table(titles, |it| {
                it.outer.iter().chain([&it.row.name]).map(ToString::to_string).collect()
            });
            screen.write_fitted(out, rows, keys.len(), |row, _| shown[row].row.name.to_string())
        }
    }?;
    write_rest(groups.len() - shown.len(), out)
}

fn write_tree(
    report: &Report,
    calls: &[Call],
    screen: &Screen,
    out: &mut Output,
) -> io::Result<()> {
    // Going up, the nearest callers matter most, and they are the middle of a run.
    let upwards = report.args.goes_upwards();
    let lines = outline(calls, report.weight, screen.rows, !upwards);
    if lines.is_empty() {
        return writeln!(out, "{NOTHING}");
    }
    let named = lines.iter().map(|line| {
        let call = &calls[line.call];
        let mut name = " ".repeat(line.level.min(DEEPEST_INDENT));
        if line.level > DEEPEST_INDENT {
            name += &format!("[{}] ", line.level);
        }
        if line.skipped > 0 {
            name += &format!("({} more) ", line.skipped);
        }
        let inlined = if call.inlined { " [inlined]" } else { "" };
        (&call.row, vec![call.row.within.to_string(), format!("{name}{}{inlined}", call.row.name)])
    });
    let titles = vec!["library".into(), if upwards { "called by" } else { "calls" }.into()];
    let bottom_up = report.args.bottom_up;
    screen.write(
        out,
        Columns::new(&report.selection, report.weight, !bottom_up, !bottom_up).table(titles, named),
    )?;
    let count = calls.iter().filter(|call| call.row.total.of(report.weight) > 0).count();
    write_rest(count - lines.len(), out)
}

fn heading(report: &Report, view: &View) -> Vec<(&'static str, String)> {
    let Report { args, selection, weight, .. } = report;
    let mut lines = selection.profile().facts.summary();
    let is_timebase = matches!(weight, Weight::Samples | Weight::Event(0));
    if args.event.is_some() || !(is_timebase || matches!(view, View::Waits(_))) {
        let event = selection.counters().find(|(counter, _)| counter == weight);
        lines.push(("shares", format!("of {}", event.map_or("samples", |it| &it.1.name))));
    }
    if !args.bottom_up && (args.total || matches!(view, View::Tree(_))) {
        lines.push(("counts", "are totals, with all that is called".into()));
    }
    if selection.profile().branches().next().is_some() && !matches!(view, View::Branches(_)) {
        lines.push(("branches", "were recorded; --branches shows the hottest".into()));
    }
    lines
}

/// The columns of numbers.
pub struct Columns<'a> {
    selection: &'a Selection<'a>,
    /// What shares are taken of.
    weight: Weight,
    metrics: Vec<Derived>,
    /// Threads and CPUs call nothing, so they have one share.
    has_total: bool,
    /// Whether the counts are totals.
    counts_total: bool,
}

impl<'a> Columns<'a> {
    pub fn new(
        selection: &'a Selection<'a>,
        weight: Weight,
        has_total: bool,
        counts_total: bool,
    ) -> Self {
        let counts_total = counts_total && has_total;
        Self { selection, weight, metrics: selection.metrics(), has_total, counts_total }
    }

    /// The headings, and then for each row its numbers and its texts.
    pub fn table<'r>(
        &self,
        titles: Vec<String>,
        rows: impl Iterator<Item = (&'r Row<'r>, Vec<String>)>,
    ) -> Vec<Vec<(String, Style)>> {
        let plain = |text: String| (text, Style::new());
        let titles = self.titles().into_iter().chain(titles).map(plain).collect();
        let cells = |(row, texts): (_, Vec<String>)| {
            self.cells(row).into_iter().chain(texts.into_iter().map(plain)).collect()
        };
        [titles].into_iter().chain(rows.map(cells)).collect()
    }

    fn titles(&self) -> Vec<String> {
        let shares: &[&str] = if self.has_total { &["self", "total"] } else { &["share"] };
        let counters = self.selection.counters().map(|(_, event)| event.name.as_str());
        let metrics = self.metrics.iter().map(|metric| metric.name.as_str());
        let titles = shares.iter().copied().chain(["samples"]).chain(counters).chain(metrics);
        titles.map(String::from).collect()
    }

    fn cells(&self, row: &Row) -> Vec<(String, Style)> {
        let selection = self.selection;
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
        let Some(share) = self.selection.share(cost, self.weight) else {
            return ("-".into(), Style::new());
        };
        let style = match share * 100.0 {
            10.0.. if leading => AnsiColor::Red.on_default().bold(),
            2.0.. if leading => AnsiColor::Yellow.on_default(),
            _ => Style::new(),
        };
        (percent(share), style)
    }
}
