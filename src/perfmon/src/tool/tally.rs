//! The table of a tally: a row for each CPU, and a column for each event.

use super::select::Column;
use crate::{text, ReadError, Reader, Record};

const MIN_CELL_WIDTH: usize = 11;

pub fn table(columns: &[Column], readers: &[Reader<'_>]) -> Result<String, ReadError> {
    let names: Vec<_> =
        columns.iter().map(|it| text::for_terminal(&it.event.name).into()).collect();
    let row = |label: &str, cells: &[String]| {
        let cells = cells.iter().zip(&names).map(|(cell, name): (_, &String)| {
            format!("|{cell:>width$}", width = name.chars().count().max(MIN_CELL_WIDTH))
        });
        format!("{label:<10}{}\n", String::from_iter(cells))
    };
    let mut table = row("", &names);
    for reader in readers {
        let no_record = |it: &Column| if it.info.is_ok() { "" } else { "unsupported" }.to_owned();
        let mut cells: Vec<_> = columns.iter().map(no_record).collect();
        let mut wrapped = Vec::new();
        for entry in reader.clone() {
            let (event, number) = match entry?.record {
                Record::Count { event, count } => (event, count),
                Record::Value { event, value } => (event, value),
                // In a tally, a tick means that the counter went past its width.
                Record::Tick { event } => {
                    wrapped.push(event);
                    continue;
                }
                _ => continue,
            };
            if let Some(index) = columns.iter().position(|column| column.id() == Some(event)) {
                cells[index] = if wrapped.contains(&event) {
                    "overflowed".into()
                } else {
                    text::separated(number)
                };
            }
        }
        table += &row(&format!("Trace {}:", reader.cpu()), &cells);
    }
    Ok(table)
}
