//! `cpuperf diff`: compares two recordings, function by function.

use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{
    self, amount, write_heading, FactsJson, Files, FilterArgs, InlineArgs, Lazy, LoadedFile,
    Screen, SymbolArgs,
};
use crate::table::separated;
use anstyle::{AnsiColor, Style};
use cpuperf_profile::analysis::{
    self, Change, Diff, DiffGap, DiffOptions, FunctionChange, Measure,
};
use cpuperf_profile::export;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  cpuperf diff old.rec new.rec
  cpuperf diff old.rec new.rec --focus parse --html diff.html";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The earlier recording, or a folder of them
    #[arg(required_unless_present = "all_before", conflicts_with_all = ["all_before", "all_after"])]
    before: Option<PathBuf>,

    /// The later one
    #[arg(required_unless_present = "all_after")]
    after: Option<PathBuf>,

    /// In place of BEFORE: several recordings, which are merged
    #[arg(long = "before", value_name = "FILE", num_args = 1.., requires = "all_after")]
    all_before: Vec<PathBuf>,

    /// In place of AFTER, likewise
    #[arg(long = "after", value_name = "FILE", num_args = 1.., requires = "all_before")]
    all_after: Vec<PathBuf>,

    /// Compare this counter, and order by it [default: time, or wall-time]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// Compare each function together with all that it calls
    #[arg(long, visible_alias = "children")]
    total: bool,

    /// Compare amounts per second [default: if attached or timed runs differ in length]
    #[arg(long)]
    per_second: bool,

    /// Compare the amounts of whole runs, whatever their lengths
    #[arg(long, conflicts_with = "per_second")]
    per_run: bool,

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

    // perf's users type these, and they ask for what happens anyway.
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(short, long, hide = true)]
    force: bool,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    symbols: SymbolArgs,

    /// As --symbols, for the first capture alone
    #[arg(long, value_name = "FILE@ADDRESS", value_parser = LoadedFile::parse)]
    before_symbols: Vec<LoadedFile>,

    /// As --symbols, for the second capture alone
    #[arg(long, value_name = "FILE@ADDRESS", value_parser = LoadedFile::parse)]
    after_symbols: Vec<LoadedFile>,

    /// As --symbol-log, for the first capture alone
    #[arg(long, value_name = "FILE")]
    before_symbol_log: Vec<PathBuf>,

    /// As --symbol-log, for the second capture alone
    #[arg(long, value_name = "FILE")]
    after_symbol_log: Vec<PathBuf>,
}

/// The functions in the order to show them, with the changes that were asked for.
struct Ranking<'a> {
    diff: &'a Diff<'a>,
    measure: usize,
    rows: Vec<(&'a FunctionChange<'a>, &'a [Change])>,
}

pub fn run(args: Args) -> Outcome {
    let earlier = Files::list(&[args.before.as_slice(), &args.all_before].concat())?;
    let later = Files::list(&[args.after.as_slice(), &args.all_after].concat())?;
    let symbols = args.symbols.and(&args.before_symbols, &args.before_symbol_log);
    let before = earlier.open(&symbols)?;
    let symbols = args.symbols.and(&args.after_symbols, &args.after_symbol_log);
    let after = later.open(&symbols)?;
    let [mut before, mut after] = [before, after].map(|profile| args.inline.shown(profile));
    args.filter.apply([&mut before, &mut after])?;
    [&mut before, &mut after].into_iter().for_each(analysis::name_waits_by_caller);
    let mut options = DiffOptions::default();
    options.inlined = args.inline.inlined();
    options.per_second = (args.per_second || args.per_run).then_some(args.per_second);
    options.event.clone_from(&args.event);
    let diff = Diff::with_options(&before, &after, &options).map_err(Failure::usage)?;
    if args.per_second && !diff.is_per_second() {
        return Err(Failure::usage(
            "a file does not say how long its run lasted\nLeave out --per-second.",
        ));
    }
    let ranking = Ranking::new(&diff, &args)?;
    if let Some(path) = &args.html {
        earlier.refuse_overwrite(path)?;
        later.refuse_overwrite(path)?;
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
        let (names, places): (Vec<_>, Vec<_>) = diff.measure_names().into_iter().unzip();
        let measure = match &args.event {
            Some(name) => places[recording::find_event(&names, name)?],
            None => diff.main_measure(),
        };
        let part = if args.total { total_of } else { self_of };
        let rows = (diff.ranked(|function| part(function)[measure]).into_iter())
            .map(|function| (function, part(function)))
            .filter(|(_, changes)| args.json || changes.iter().any(|it| it.before + it.after > 0.0))
            .collect();
        Ok(Self { diff, measure, rows })
    }

    /// What follows the name of every amount.
    fn suffix(&self) -> &'static str {
        if self.diff.is_per_second() {
            "/s"
        } else {
            ""
        }
    }

    fn write_text(&self, args: &Args, out: &mut Output) -> io::Result<()> {
        let (lines, caveats, per) = (self.heading(), self.diff.caveats(), self.suffix());
        let screen = Screen::new(args.limit, &lines, &caveats);
        write_heading(out, lines, &caveats)?;

        let measures = self.diff.measures();
        let others = || (0..measures.len()).filter(|&measure| measure != self.measure);
        let Measure { name, unit, .. } = &measures[self.measure];
        let plain = |text: String| (text, Style::new());
        let part = if args.total { "total" } else { "self" };
        let mut titles =
            vec!["before".into(), "after".into(), format!("{part} {name}{per}"), "change".into()];
        titles.extend(others().map(|other| measures[other].name.clone() + per));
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
            if profile.facts.filter().is_some() {
                lines.push(("", format!("selected: {}", text(&["selected"]))));
            }
        }
        let wholes = self.diff.measures().iter().zip(self.diff.whole()).map(|(measure, change)| {
            let [before, after] = [change.before, change.after].map(|it| amount(it, &measure.unit));
            let noise = if change.significant { "" } else { ", within noise" };
            format!(
                "{}{} {before} to {after} ({}{noise})",
                measure.name,
                self.suffix(),
                relative(change)
            )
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
        struct Document<'a, Functions> {
            before: FactsJson<'a>,
            after: FactsJson<'a>,
            per_second: bool,
            gaps: Vec<DiffGap>,
            caveats: Vec<String>,
            units: BTreeMap<&'a str, &'a str>,
            whole: Changes<'a>,
            functions: Functions,
        }

        let measures = self.diff.measures();
        let named = |changes: &[Change]| -> Changes {
            let amounts =
                |&Change { before, after, significant, .. }| Amounts { before, after, significant };
            measures.iter().map(|it| it.name.as_str()).zip(changes.iter().map(amounts)).collect()
        };
        let limit = args.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
        let functions = || {
            self.rows.iter().take(limit).map(|(function, _)| Function {
                name: &function.name,
                library: function.library.name(),
                own: named(&function.own),
                total: named(&function.total),
            })
        };
        let [before, after] = self.diff.profiles().map(|profile| FactsJson::new(&profile.facts));
        let document = Document {
            before,
            after,
            per_second: self.diff.is_per_second(),
            gaps: self.diff.gaps(),
            caveats: self.diff.caveats(),
            units: measures.iter().map(|it| (it.name.as_str(), it.unit.as_str())).collect(),
            whole: named(&self.diff.whole()),
            functions: Lazy(functions),
        };
        serde_json::to_writer(&mut *out, &document)?;
        writeln!(out)
    }
}

fn self_of<'a>(function: &'a FunctionChange) -> &'a [Change] {
    &function.own
}

fn total_of<'a>(function: &'a FunctionChange) -> &'a [Change] {
    &function.total
}

/// With a `~` if it is within noise.
fn difference(change: Change, unit: &str) -> String {
    let by = change.difference();
    let noise = if change.significant || by == 0.0 { "" } else { "~" };
    format!("{noise}{}{}", if by > 0.0 { "+" } else { "" }, amount(by, unit))
}

fn relative(change: Change) -> String {
    match change.ratio() {
        None if change.after > 0.0 => "new".into(),
        None => "none".into(),
        Some(0.0) => "gone".into(),
        Some(ratio @ 10.0..) => format!("{ratio:.0} times"),
        Some(ratio) => format!("{:+.1}%", (ratio - 1.0) * 100.0),
    }
}

fn tone(change: Change) -> Style {
    match change.significant {
        false => Style::new().dimmed(),
        true if change.after > change.before => AnsiColor::Red.on_default().bold(),
        true => AnsiColor::Green.on_default().bold(),
    }
}
