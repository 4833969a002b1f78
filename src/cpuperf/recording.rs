//! What `report`, `export` and `diff` share: opening a recording, and putting it into words.

use crate::failure::Failure;
use crate::output::{is_same_file, Output};
use crate::table::{separated, Align, Cell, Table};
use anstyle::Style;
use cpuperf_profile::analysis::{Inlined, Selection, Weight};
use cpuperf_profile::capture;
use cpuperf_profile::file::{self, ReadError};
use cpuperf_profile::model::{Attribution, Facts, Profile};
use perfmon::text::for_terminal;
use perfmon::Capture;
use rustix::termios::tcgetwinsize;
use serde::Serialize;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use unicode_width::UnicodeWidthChar;

#[derive(clap::Args)]
pub struct InputArgs {
    /// A recording, or a .cpsession [default: cpuperf.rec]
    file: Option<PathBuf>,

    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,
}

impl InputArgs {
    pub fn path(&self) -> &Path {
        self.file.as_deref().or(self.input.as_deref()).unwrap_or(Path::new(file::DEFAULT_PATH))
    }
}

#[derive(clap::Args)]
pub struct InlineArgs {
    /// Set inlined functions apart; otherwise their self cost goes to the function they are in
    #[arg(long)]
    inline: bool,
}

impl InlineArgs {
    pub fn inlined(&self) -> Inlined {
        if self.inline {
            Inlined::Apart
        } else {
            Inlined::InCaller
        }
    }
}

/// What a file turned out to be.
pub enum Input {
    Recording(Box<Profile>),
    /// The result of running a spec, here or on a Fuchsia device.
    Session,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let cannot =
            |why: &dyn Display| Failure::usage(format!("cannot read {}: {why}", path.display()));
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("cpsession")) {
            return Ok(Self::Session);
        }
        let input = File::open(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => cannot(&"no such file\n`cpuperf record -- CMD` makes one."),
            _ => cannot(&error),
        })?;
        match file::read(input) {
            Ok(profile) => Ok(Self::Recording(Box::new(profile))),
            // A spec may give its result any name.
            Err(ReadError::NotARecording) if path.is_file() && Capture::open(path).is_ok() => {
                Ok(Self::Session)
            }
            Err(error) => Err(cannot(&error)),
        }
    }

    pub fn into_profile(self, path: &Path) -> Result<Profile, Failure> {
        match self {
            Self::Recording(profile) => Ok(*profile),
            Self::Session => capture::read(path).map_err(Failure::usage),
        }
    }
}

pub fn open(path: &Path) -> Result<Profile, Failure> {
    Input::open(path)?.into_profile(path)
}

/// Refuses to write `output` if it is `input`, by any name.
pub fn keep(input: &Path, output: &Path) -> Result<(), Failure> {
    if is_same_file(input, output) {
        let path = output.display();
        return Err(Failure::usage(format!(
            "{path} is the recording itself\nGive -o another name."
        )));
    }
    Ok(())
}

/// The weight that `-e` named.
pub fn weight_named(selection: &Selection, name: &str) -> Result<Weight, Failure> {
    let counters = selection.counters().map(|(weight, event)| (weight, event.name.as_str()));
    let (weights, names): (Vec<_>, Vec<_>) =
        [(Weight::Samples, "samples")].into_iter().chain(counters).unzip();
    find_event(&names, name).map(|index| weights[index]).map_err(|failure| {
        let mut events = selection.profile().facts.events.iter();
        match events.find(|it| it.name == name && it.attribution == Attribution::TotalOnly) {
            Some(_) => Failure::usage(format!(
                "the recording has only the total of {name}\nRecord with it first in -e."
            )),
            None => failure,
        }
    })
}

/// Where `wanted` is in `names`. Letter case, and modifiers such as `:u`, may be left out.
pub fn find_event(names: &[&str], wanted: &str) -> Result<usize, Failure> {
    let is = |name: &str| name.eq_ignore_ascii_case(wanted.trim());
    let loosely: Vec<_> = (0..names.len())
        .filter(|&index| names[index].rsplit_once(':').is_some_and(|(name, _)| is(name)))
        .collect();
    match (names.iter().position(|name| is(name)), &loosely[..]) {
        (Some(index), _) | (None, &[index]) => Ok(index),
        _ => Err(Failure::usage(format!(
            "no single event here is called `{wanted}`\nChoose from: {}",
            names.join(", ")
        ))),
    }
}

/// The facts of a run, in JSON.
#[derive(Serialize)]
pub struct Run<'a> {
    target: &'a str,
    machine: &'a str,
    /// In seconds.
    duration: f64,
    pub samples: u64,
    lost: Option<u64>,
    throttled: Option<u64>,
    cut_short: u64,
    complete: bool,
    coverage: Option<f64>,
    events: Vec<RunEvent<'a>>,
}

#[derive(Serialize)]
struct RunEvent<'a> {
    name: &'a str,
    unit: &'a str,
    attribution: Attribution,
    total: Option<serde_json::Number>,
}

impl<'a> Run<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        let events = facts.events.iter().map(|event| RunEvent {
            name: &event.name,
            unit: &event.unit,
            attribution: event.attribution,
            total: event.total.and_then(|raw| scaled(raw, event.scale)),
        });
        Self {
            target: &facts.target,
            machine: &facts.machine,
            duration: facts.duration as f64 / 1e9,
            samples: facts.samples,
            lost: facts.if_counted(facts.lost),
            throttled: facts.if_counted(facts.throttled),
            cut_short: facts.cut_short,
            complete: facts.complete,
            coverage: facts.coverage(),
            events: events.collect(),
        }
    }
}

/// A raw count in its unit. It stays a whole number if it can.
pub fn scaled(raw: u64, scale: f64) -> Option<serde_json::Number> {
    if scale == 1.0 {
        return Some(raw.into());
    }
    serde_json::Number::from_f64(raw as f64 * scale)
}

/// Labelled lines, the caveats, and a blank line.
pub fn write_heading(
    out: &mut Output,
    lines: impl IntoIterator<Item = (&'static str, String)>,
    caveats: &[String],
) -> io::Result<()> {
    let mut table = Table::new([Align::Left; 2]);
    for (label, text) in lines {
        table.row([Cell::styled(label, Style::new().bold()), text.into()]);
    }
    table.write(out)?;
    caveats.iter().try_for_each(|caveat| out.note(caveat))?;
    io::Write::write_all(out, b"\n")
}

/// An amount in `unit`, to about three digits once it is large.
pub fn amount(value: f64, unit: &str) -> String {
    let steps: &[(f64, &str)] = match unit {
        "ns" => &[(1e9, " s"), (1e6, " ms"), (1e3, " µs")],
        _ => &[(1e12, " T"), (1e9, " G"), (1e6, " M")],
    };
    let step = steps.iter().find(|(size, _)| value.abs() >= size * 0.9995);
    let number = match step {
        Some((size, suffix)) => {
            let short = value / size;
            let decimals = [9.995, 99.95].iter().filter(|&&limit| short.abs() < limit).count();
            format!("{}{suffix}", separated(format!("{short:.decimals$}")))
        }
        None if value.fract() == 0.0 || value.abs() >= 100.0 => separated(format!("{value:.0}")),
        None => format!("{value:.2}"),
    };
    match unit {
        _ if unit.is_empty() || value == 0.0 || (unit == "ns" && step.is_some()) => number,
        _ => format!("{number} {unit}"),
    }
}

/// The room that there is for a table on standard output.
pub struct Screen {
    columns: Option<usize>,
    /// How many rows to show.
    pub rows: usize,
}

impl Screen {
    /// `limit` is what `--limit` said. `above` has the length of each line ahead of the table.
    pub fn new(limit: Option<usize>, above: impl IntoIterator<Item = usize>) -> Self {
        const ROWS_OFF_A_TERMINAL: usize = 20;
        const FEWEST_ROWS: usize = 8;
        /// A blank line, the table's headings and last line, the prompt, and one to spare.
        const OTHER_LINES: usize = 5;

        let size = tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0);
        let size = size.map(|size| (size.ws_col.into(), size.ws_row.into()));
        let rows = match (limit, size) {
            (Some(0), _) => usize::MAX,
            (Some(limit), _) => limit,
            (None, None) => ROWS_OFF_A_TERMINAL,
            (None, Some((columns, lines))) => {
                let used: usize = above.into_iter().map(|width| width.div_ceil(columns)).sum();
                usize::saturating_sub(lines, used + OTHER_LINES).max(FEWEST_ROWS)
            }
        };
        Self { columns: size.map(|(columns, _)| columns), rows }
    }

    /// Writes `rows`, of which the first has the headings. Each has numbers, then what it is
    /// within, then a name. On a terminal the name is shortened to fit; elsewhere it is whole.
    pub fn write(&self, out: &mut Output, mut rows: Vec<Vec<(String, Style)>>) -> io::Result<()> {
        const NARROWEST_WITHIN: usize = 10;
        const WIDEST_WITHIN: usize = 28;
        const NARROWEST_NAME: usize = 20;

        let (within, name) = (rows[0].len() - 2, rows[0].len() - 1);
        let taken = |rows: &[Vec<(String, Style)>], column: usize| {
            rows.iter().map(|row| width(&row[column].0) + 2).max().unwrap_or(0)
        };
        let numbers: usize = (0..within).map(|column| taken(&rows, column)).sum();
        let left = self.columns.unwrap_or(usize::MAX).saturating_sub(numbers);
        let room = (left / 4).clamp(NARROWEST_WITHIN, WIDEST_WITHIN);
        for row in &mut rows {
            row[within] = (shorten(&row[within].0, room), Style::new().dimmed());
        }
        let room = left.saturating_sub(taken(&rows, within)).max(NARROWEST_NAME);
        rows.iter_mut().for_each(|row| row[name].0 = shorten(&row[name].0, room));

        let alignments = [vec![Align::Right; within], vec![Align::Left; 2]].concat();
        let mut table = Table::new(alignments);
        for (index, row) in rows.into_iter().enumerate() {
            if index == 0 {
                table.heading(row.into_iter().map(|(title, _)| title));
            } else {
                table.row(row.into_iter().map(|(text, style)| Cell::styled(text, style)));
            }
        }
        table.write(out)
    }
}

fn width(text: &str) -> usize {
    for_terminal(text).chars().filter_map(char::width).sum()
}

/// `text` in at most `room` columns. Both ends of a name matter more than its middle.
fn shorten(text: &str, room: usize) -> String {
    fn take(chars: impl Iterator<Item = char>, room: usize) -> Vec<char> {
        let mut used = 0;
        let fits = |c: &char| {
            used += c.width().unwrap_or(0);
            used <= room
        };
        chars.take_while(fits).collect()
    }

    let text = for_terminal(text);
    if width(&text) <= room {
        return text.into_owned();
    }
    let (start, end) = (take(text.chars(), room / 2), take(text.chars().rev(), (room - 1) / 2));
    start.into_iter().chain(['…']).chain(end.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_three_digits_and_their_unit() {
        let times = [0.0, 950.0, 999_600.0, 12_340_000.0, -1.5e9].map(|it| amount(it, "ns"));
        assert_eq!(times, ["0", "950 ns", "1.00 ms", "12.3 ms", "-1.50 s"]);
        assert_eq!([12_345.0, 2.5e9].map(|it| amount(it, "")), ["12,345", "2.50 G"]);
        assert_eq!(amount(0.25, "Joules"), "0.25 Joules");
    }

    #[test]
    fn a_long_name_loses_its_middle() {
        assert_eq!(shorten("alloc::vec::Vec::push", 11), "alloc…:push");
        assert_eq!(shorten("名前名前名前", 8), "名前…前");
        assert_eq!(shorten("short", 5), "short");
    }
}
