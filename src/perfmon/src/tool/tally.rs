//! The table of a tally: a row for each CPU, and a column for each event.

use crate::spec::staging::ResolvedEvent;
use crate::{text, ReadError, Reader, Record};

const MIN_CELL_WIDTH: usize = 11;

pub fn table(columns: &[ResolvedEvent], readers: &[Reader<'_>]) -> Result<String, ReadError> {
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
        let no_record = |it: &ResolvedEvent| it.refusal_label().unwrap_or_default().to_owned();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{EventId, Model, Refusal, Spec, Status};
    use perfmon_abi::extended::EventInfo;

    fn buffer(records: &[Record<'_>]) -> Vec<u8> {
        let mut bytes = vec![0; 256];
        let end = records.iter().fold(24, |at, it| at + it.encode(&mut bytes[at..]).unwrap());
        bytes[16] = end as u8;
        bytes
    }

    #[test]
    fn columns_keep_the_specs_order_and_only_counts_are_numbers() {
        let spec = br#"{"events": [
            {"group_name": "fixed", "event_name": "instructions_retired"},
            {"group_name": "arch", "event_name": "llc_references"},
            {"group_name": "arch", "event_name": "llc_misses"}]}"#;
        let events = Spec::parse(spec, Some(Model::Skylake)).unwrap().events;
        let column = |event: crate::SpecEvent| ResolvedEvent {
            info: Ok(EventInfo::new(event.id.unwrap())),
            event,
            caveat: None,
        };
        let mut columns: Vec<_> = events.into_iter().map(column).collect();
        columns[1].info = Err(Refusal::new(Status::NOT_SUPPORTED, "no"));

        let (instructions, misses) = (EventId(0x1001), EventId(0x804));
        let count = |event, count| Record::Count { event, count };
        let buffers = [
            buffer(&[count(misses, 4321), count(instructions, 12_345_678)]),
            buffer(&[count(misses, 1_000_000_000), count(instructions, 0)]),
            buffer(&[Record::Tick { event: instructions }, count(instructions, 5)]),
        ];
        let readers: Vec<_> =
            (0..).zip(&buffers).map(|(cpu, it)| Reader::new(cpu, it).unwrap()).collect();
        assert_eq!(
            table(&columns, &readers).unwrap().lines().collect::<Vec<_>>(),
            [
                "          |instructions_retired|llc_references| llc_misses",
                "Trace 0:  |          12,345,678|   unsupported|      4,321",
                "Trace 1:  |                   0|   unsupported|1,000,000,000",
                "Trace 2:  |          overflowed|   unsupported|           ",
            ]
        );
    }
}
