//! Aligned tables, and numbers for people to read.

use crate::output::Output;
use anstyle::Style;
use cpuperf_runs::Summary;
use perfmon::text;
pub use perfmon::text::separated;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// The standard deviation of some runs, as a share of their centre unless that is zero.
pub fn spread(runs: &Summary) -> String {
    match runs.spread {
        None => String::new(),
        Some(0.0) => "±0%".into(),
        Some(spread) if runs.centre == 0.0 => format!("±{spread:.2}"),
        Some(spread) => format!("±{:.2}%", spread / runs.centre.abs() * 100.0),
    }
}

/// The side of its column that a cell keeps to.
#[derive(Clone, Copy)]
pub enum Align {
    Left,
    Right,
}

/// Text for one cell. It may be a user's: control characters are made visible.
#[derive(Clone, Default)]
pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The style shows only on a terminal.
    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self { text: text::for_terminal(text.as_ref()).into_owned(), style }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(text, Style::new())
    }
}

/// Rows of cells, two spaces apart. A column with no text takes no room.
pub struct Table {
    columns: Vec<(Align, usize)>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// A table with one column for each alignment.
    pub fn new(columns: impl IntoIterator<Item = Align>) -> Self {
        Self { columns: columns.into_iter().map(|align| (align, 0)).collect(), rows: Vec::new() }
    }

    /// Adds a row of headings.
    pub fn heading(&mut self, titles: impl IntoIterator<Item = impl AsRef<str>>) {
        self.row(titles.into_iter().map(|title| Cell::styled(title, Style::new().bold())));
    }

    /// Adds a row. It may have fewer cells than there are columns.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        let cells: Vec<Cell> = cells.into_iter().map(Into::into).collect();
        for (cell, (_, width)) in cells.iter().zip(&mut self.columns) {
            *width = cell.text.width().max(*width);
        }
        self.rows.push(cells);
    }

    /// Forgets the rows added so far, but not how wide they were.
    pub fn discard_rows(&mut self) {
        self.rows.clear();
    }

    /// Writes the rows added since the last call. Columns never narrow, so later rows line up.
    pub fn write(&mut self, out: &mut Output) -> io::Result<()> {
        for row in self.rows.drain(..) {
            // Spaces are owed until text follows them, so no line ends in any.
            let mut owed = 0;
            for (cell, &(align, width)) in row.iter().zip(&self.columns) {
                let spare = width - cell.text.width();
                let (before, after) = match align {
                    Align::Left => (0, spare),
                    Align::Right => (spare, 0),
                };
                owed += before;
                if !cell.text.is_empty() {
                    let style = out.style(cell.style);
                    out.write_all(" ".repeat(std::mem::take(&mut owed)).as_bytes())?;
                    write!(out, "{style}{}{style:#}", cell.text)?;
                }
                owed += after + if width == 0 { 0 } else { 2 };
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
