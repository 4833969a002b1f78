//! Headings, amounts and tables that fit a terminal.

use crate::output::Output;
use crate::table::{separated, Align, Cell, Table};
use anstyle::Style;
use perfmon::text::for_terminal;
use rustix::termios::tcgetwinsize;
use std::io::{self, Write};
use unicode_width::UnicodeWidthChar;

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
    out.notes(caveats)?;
    writeln!(out)
}

/// Says how many rows were left out.
pub fn write_rest(rest: usize, out: &mut Output) -> io::Result<()> {
    if rest == 0 {
        return Ok(());
    }
    let style = out.style(Style::new().dimmed());
    writeln!(out, "{style}and {} more; --limit 0 shows all{style:#}", separated(rest))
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
    /// `limit` is what `--limit` said. `heading` and `caveats` go above the table.
    pub fn new(limit: Option<usize>, heading: &[(&str, String)], caveats: &[String]) -> Self {
        /// The width of a line's label.
        const LABEL: usize = 10;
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
                let notes = &caveats[..Output::notes_shown(caveats.len())];
                let above = heading.iter().map(|line| &line.1).chain(notes);
                let used: usize = above.map(|text| (LABEL + text.len()).div_ceil(columns)).sum();
                let used = used + usize::from(notes.len() < caveats.len());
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

        let within = rows[0].len() - 2;
        let room = (self.room(&rows, within) / 4).clamp(NARROWEST_WITHIN, WIDEST_WITHIN);
        for row in &mut rows {
            row[within] = (shorten(&row[within].0, room), Style::new().dimmed());
        }
        let names = Vec::from_iter(rows.iter().skip(1).map(|row| row[within + 1].0.clone()));
        self.write_fitted(out, rows, 2, |row, _| names[row].clone())
    }

    /// Writes rows that end in `texts` columns of text, which share the room. `name` gives the
    /// last of those, from the row's place below the headings and the room that is left.
    pub fn write_fitted(
        &self,
        out: &mut Output,
        mut rows: Vec<Vec<(String, Style)>>,
        texts: usize,
        name: impl Fn(usize, usize) -> String,
    ) -> io::Result<()> {
        const NARROWEST: usize = 20;

        let (numbers, last) = (rows[0].len() - texts, rows[0].len() - 1);
        for column in numbers..last {
            let room = (self.room(&rows, column) / (last + 2 - column)).max(NARROWEST);
            rows.iter_mut().for_each(|row| row[column].0 = shorten(&row[column].0, room));
        }
        let room = self.room(&rows, last).max(NARROWEST);
        for (index, row) in rows.iter_mut().skip(1).enumerate() {
            row[last].0 = shorten(&name(index, room), room);
        }

        let alignments = [vec![Align::Right; numbers], vec![Align::Left; texts]].concat();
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

    /// The width that is left for `column` and those after it.
    fn room(&self, rows: &[Vec<(String, Style)>], column: usize) -> usize {
        let widest = |column: usize| rows.iter().map(|row| width(&row[column].0) + 2).max();
        self.columns.unwrap_or(usize::MAX).saturating_sub((0..column).filter_map(widest).sum())
    }
}

/// The columns that `text` takes on a terminal.
pub fn width(text: &str) -> usize {
    for_terminal(text).chars().filter_map(char::width).sum()
}

/// `text` in at most `room` columns. Both ends of a name matter more than its middle.
pub fn shorten(text: &str, room: usize) -> String {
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
