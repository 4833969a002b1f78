//! `cpuperf diff`: compares two recordings, function by function.

use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{self, amount, write_heading, InlineArgs, Run, Screen};
use crate::table::separated;
use anstyle::{AnsiColor, Style};
use cpuperf_profile::analysis::{Change, Diff, FunctionChange, Measure};
use cpuperf_profile::export;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier recording
    before: PathBuf,

    /// The later one
    after: PathBuf,

    /// Compare this counter, and order by it [default: time]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// Compare each function together with all that it calls
    #[arg(long, visible_alias = "children")]
    total: bool,

    #[command(flatten)]
    inline: InlineArgs,

    /// How many rows to show, or 0 for all [default: one screen; all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Write one JSON object
    #[arg(long)]
    json: bool,

    /// Also write a page with a differential flame graph
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
}

/// The functions in the order to show them, with the changes that were asked for.
struct Ranking<'a> {
    diff: &'a Diff<'a>,
    measure: usize,
    rows: Vec<(&'a FunctionChange<'a>, &'a [Change])>,
}

pub fn run(args: Args) -> Outcome {
    let (before, after) = (recording::open(&args.before)?, recording::open(&args.after)?);
    let diff = Diff::new(&before, &after, args.inline.inlined()).map_err(Failure::usage)?;
    let ranking = Ranking::new(&diff, &args)?;
    if let Some(path) = &args.html {
        recording::keep(&args.before, path)?;
        recording::keep(&args.after, path)?;
        Output::open(Some(path), Output::stdout)?.print(|out| export::html_diff(&diff, out))?;
        if path.as_os_str() == "-" {
            return Ok(0);
        }
    }
    Output::stdout().print(|out| match args.json {
        true => ranking.write_json(&args, out),
        false => ranking.write_text(&args, out),
    })?;
    Ok(0)
}

impl<'a> Ranking<'a> {
    fn new(diff: &'a Diff<'a>, args: &Args) -> Result<Self, Failure> {
        let names: Vec<_> = diff.measures().iter().map(|measure| measure.name.as_str()).collect();
        let clock = diff.profiles()[0].facts.events.first().filter(|event| event.unit == "ns");
        let measure = match &args.event {
            // A clock that is the timebase is compared as `time`, which comes first.
            Some(name) if names[0] == "time" && clock.is_some_and(|it| it.name == *name) => 0,
            Some(name) => recording::find_event(&names, name)?,
            None => 0,
        };
        let mut rows: Vec<_> = (diff.functions().iter())
            .map(|function| {
                (function, &(if args.total { &function.total } else { &function.own })[..])
            })
            .filter(|(_, changes)| args.json || changes.iter().any(|it| it.before + it.after > 0.0))
            .collect();
        let rank = |changes: &[Change]| {
            let Change { before, after, significant, .. } = changes[measure];
            (significant, (after - before).abs() as u128, after as u128)
        };
        rows.sort_by_key(|(_, changes)| std::cmp::Reverse(rank(changes)));
        Ok(Self { diff, measure, rows })
    }

    fn write_text(&self, args: &Args, out: &mut Output) -> io::Result<()> {
        let (lines, caveats) = (self.heading(), self.diff.caveats());
        let above = lines.iter().map(|line| &line.1).chain(&caveats).map(|it| it.len() + 10);
        let screen = Screen::new(args.limit, above);
        write_heading(out, lines, &caveats)?;

        let measures = self.diff.measures();
        let others = || (0..measures.len()).filter(|&measure| measure != self.measure);
        let Measure { name, unit, .. } = &measures[self.measure];
        let plain = |text: String| (text, Style::new());
        let part = if args.total { "total" } else { "self" };
        let mut titles =
            vec!["before".into(), "after".into(), format!("{part} {name}"), "change".into()];
        titles.extend(others().map(|other| measures[other].name.clone()));
        titles.extend(["library".into(), "function".into()]);

        let mut rows = vec![titles.into_iter().map(plain).collect()];
        for (function, changes) in self.rows.iter().take(screen.rows) {
            let change = changes[self.measure];
            let verdict = if change.significant { relative(change) } else { "within noise".into() };
            let mut cells = vec![
                plain(amount(change.before, unit)),
                plain(amount(change.after, unit)),
                (difference(change, unit), tone(change)),
                (verdict, tone(change)),
            ];
            cells.extend(
                others().map(|it| (difference(changes[it], &measures[it].unit), tone(changes[it]))),
            );
            cells.push(plain(function.library.name().into()));
            cells.push(plain(function.name.to_string()));
            rows.push(cells);
        }
        screen.write(out, rows)?;

        let real = self.rows.iter().filter(|row| row.1[self.measure].significant).count();
        let (real, all) = (separated(real), separated(self.rows.len()));
        let more = if self.rows.len() > screen.rows { "; --limit 0 shows all" } else { "" };
        writeln!(
            out,
            "{real} of {all} functions changed beyond sampling noise (~ is within it){more}"
        )
    }

    fn heading(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        for (label, profile) in ["before", "after"].into_iter().zip(self.diff.profiles()) {
            let summary = profile.facts.summary();
            let text = |wanted: &[&str]| {
                let parts = summary.iter().filter(|(label, _)| wanted.contains(label));
                parts.map(|(_, text)| text.as_str()).collect::<Vec<_>>().join("; ")
            };
            lines.push((label, text(&["target", "timebase", "counters"])));
            lines.push(("", format!("samples: {}", text(&["samples", "coverage"]))));
        }
        let wholes = self.diff.measures().iter().zip(self.diff.whole()).map(|(measure, change)| {
            let [before, after] = [change.before, change.after].map(|it| amount(it, &measure.unit));
            let noise = if change.significant { "" } else { ", within noise" };
            format!("{} {before} to {after} ({}{noise})", measure.name, relative(change))
        });
        lines.extend(["sampled"].into_iter().chain(std::iter::repeat("")).zip(wholes));
        lines
    }

    fn write_json(&self, args: &Args, out: &mut Output) -> io::Result<()> {
        type Changes<'a> = BTreeMap<&'a str, Amounts>;
        #[derive(Serialize)]
        struct Amounts {
            before: f64,
            after: f64,
            significant: bool,
        }
        #[derive(Serialize)]
        struct Function<'a> {
            name: &'a str,
            library: &'a str,
            #[serde(rename = "self")]
            own: Changes<'a>,
            total: Changes<'a>,
        }
        #[derive(Serialize)]
        struct Document<'a> {
            before: Run<'a>,
            after: Run<'a>,
            caveats: Vec<String>,
            units: BTreeMap<&'a str, &'a str>,
            whole: Changes<'a>,
            functions: Vec<Function<'a>>,
        }

        let measures = self.diff.measures();
        let named = |changes: &[Change]| -> Changes {
            let amounts =
                |&Change { before, after, significant, .. }| Amounts { before, after, significant };
            measures.iter().map(|it| it.name.as_str()).zip(changes.iter().map(amounts)).collect()
        };
        let limit = args.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let functions = self.rows.iter().take(limit).map(|(function, _)| Function {
            name: &function.name,
            library: function.library.name(),
            own: named(&function.own),
            total: named(&function.total),
        });
        let [before, after] = self.diff.profiles().map(|profile| Run::new(&profile.facts));
        let document = Document {
            before,
            after,
            caveats: self.diff.caveats(),
            units: measures.iter().map(|it| (it.name.as_str(), it.unit.as_str())).collect(),
            whole: named(&self.diff.whole()),
            functions: functions.collect(),
        };
        serde_json::to_writer(&mut *out, &document)?;
        writeln!(out)
    }
}

/// With a `~` if it is within noise.
fn difference(change: Change, unit: &str) -> String {
    let by = change.after - change.before;
    let noise = if change.significant || by == 0.0 { "" } else { "~" };
    format!("{noise}{}{}", if by > 0.0 { "+" } else { "" }, amount(by, unit))
}

fn relative(Change { before, after, .. }: Change) -> String {
    match (before > 0.0, after > 0.0) {
        (true, true) if after >= 10.0 * before => format!("{:.0} times", after / before),
        (true, true) => format!("{:+.1}%", (after / before - 1.0) * 100.0),
        (true, false) => "gone".into(),
        (false, true) => "new".into(),
        (false, false) => "none".into(),
    }
}

fn tone(change: Change) -> Style {
    match change.significant {
        false => Style::new().dimmed(),
        true if change.after > change.before => AnsiColor::Red.on_default().bold(),
        true => AnsiColor::Green.on_default().bold(),
    }
}
