//! One wide table for SQL engines, with a row for each sample, gap and recording.

mod columns;
mod schema;

use crate::analysis::{amount, gaps, Weight};
use crate::model::{build_id_to_hex, matching_columns, DifferentEvents};
use crate::model::{Event, Id, Profile, Sample, State, Table, Thread};
use columns::{Cell, Column};
use parquet::basic::{Compression, Encoding};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use perfmon::gap::Gap;
use perfmon::text::for_terminal;
use schema::{has_column, Field, FIELDS};
use std::io::{self, Write};

/// A row group is what a filter on time can skip, and what is held in memory. It ends at this many
/// rows ...
const GROUP_ROWS: usize = 1 << 15;
/// ... or frames.
const GROUP_FRAMES: usize = 1 << 19;
/// Past this many distinct texts, the next recording begins a row group, so that they can be dropped.
const MAX_TEXTS: usize = 1 << 16;

/// Writes one recording as a Parquet file.
pub fn parquet(profile: &Profile, out: impl Write + Send) -> io::Result<()> {
    let mut table = ParquetTable::new(&profile.facts.events, out)?;
    table.add(profile)?;
    table.finish()
}

/// A Parquet file of any number of recordings, each with its own host, labels, times and builds.
pub struct ParquetTable<W: Write + Send> {
    writer: SerializedFileWriter<W>,
    events: Vec<Event>,
    texts: Table<String>,
    columns: Vec<Column>,
    /// Which of `columns` the current row has filled.
    is_set: Vec<bool>,
    rows: usize,
}

/// What is the same in many rows of one recording.
struct Shared {
    started: u64,
    fields: Vec<(Field, Vec<Cell>)>,
    /// Each thread's name, process and cgroup.
    threads: Vec<[Option<Cell>; 3]>,
    /// Each function's name, library and build id.
    functions: Vec<[Cell; 3]>,
    /// The column of each event that has one.
    counters: Vec<Option<usize>>,
}

impl<W: Write + Send> ParquetTable<W> {
    /// A table with a column for each of `events`.
    pub fn new(events: &[Event], out: W) -> io::Result<Self> {
        let schema = parse_message_type(&schema::message(events)).map_err(cause)?;
        let version = KeyValue::new("cpuperf.version".into(), schema::VERSION.to_string());
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(vec![version]))
            // Indexes of pages would be much of a small file.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .set_column_dictionary_enabled("time".into(), false)
            .set_column_encoding("time".into(), Encoding::DELTA_BINARY_PACKED);
        let writer = SerializedFileWriter::new(out, schema.into(), properties.build().into());
        let writer = writer.map_err(cause)?;
        let width = writer.schema_descr().num_columns();
        Ok(Self {
            writer,
            events: events.into(),
            texts: Table::default(),
            columns: (0..width).map(|_| Column::default()).collect(),
            is_set: vec![false; width],
            rows: 0,
        })
    }

    /// Adds the rows of a recording, in order of time. It must have the table's events.
    pub fn add(&mut self, profile: &Profile) -> io::Result<()> {
        if self.texts.len() > MAX_TEXTS {
            self.end_group()?;
            self.texts = Table::default();
        }
        let shared = self.shared(profile).map_err(io::Error::other)?;
        self.set_text(Field::Kind, "recording");
        self.set(Field::Duration, profile.facts.known_duration());
        self.set_text(Field::Target, &profile.facts.target);
        self.set_text(Field::Filter, profile.facts.filter().unwrap_or_default());
        self.end_row(&shared, 0)?;
        for gap in gaps(profile) {
            self.set_gap(&gap);
            self.end_row(&shared, gap.from.map_or(0, |from| from.as_nanos() as u64))?;
        }
        let mut samples = Vec::from_iter(profile.samples());
        samples.sort_by_key(|(sample, _)| sample.time);
        for (sample, weights) in samples {
            self.set_sample(sample, weights, profile, &shared);
            self.set_stack(sample, profile, &shared);
            self.end_row(&shared, sample.time)?;
        }
        Ok(())
    }

    /// Completes the file, which no reader can use before.
    pub fn finish(mut self) -> io::Result<()> {
        self.end_group()?;
        self.writer.close().map(drop).map_err(cause)
    }

    fn shared(&mut self, profile: &Profile) -> Result<Shared, DifferentEvents> {
        let facts = &profile.facts;
        let places = matching_columns(&self.events, &facts.events)?;
        let column = |place: usize| {
            let before = self.events[..place].iter().filter(|event| has_column(event)).count();
            has_column(&self.events[place]).then_some(FIELDS.len() + before)
        };
        let counters = places.into_iter().map(column).collect();

        let mut text = |text: &str| Cell::from(self.texts.intern(for_terminal(text).into()));
        let timebase = facts.events.first();
        let fields = vec![
            (Field::Version, vec![schema::VERSION.into()]),
            (Field::Host, Vec::from_iter((!facts.host.is_empty()).then(|| text(&facts.host)))),
            (Field::LabelNames, facts.labels.keys().map(|name| text(name)).collect()),
            (Field::LabelValues, facts.labels.values().map(|value| text(value)).collect()),
            (Field::Event, Vec::from_iter(timebase.map(|event| text(&event.name)))),
            (Field::Unit, Vec::from_iter(timebase.map(|event| text(unit(event))))),
        ];
        let threads = Vec::from_iter(profile.threads.iter().map(|(_, thread)| {
            let cgroup = thread.process_entry.map_or("", |it| &profile.processes[it].cgroup);
            [&thread.name, &thread.process, cgroup].map(|it| (!it.is_empty()).then(|| text(it)))
        }));
        let functions = Vec::from_iter(profile.functions.iter().map(|(_, function)| {
            let library = &profile.libraries[function.library];
            [&function.name, library.name(), &build_id_to_hex(&library.build_id)].map(&mut text)
        }));
        Ok(Shared { started: facts.started, fields, threads, functions, counters })
    }

    fn set_gap(&mut self, gap: &Gap) {
        self.set_text(Field::Kind, "gap");
        let length = gap.from.zip(gap.to).map(|(from, to)| to.saturating_sub(from));
        self.set(Field::Duration, length.map(|length| length.as_nanos() as u64));
        self.set_text(Field::GapKind, gap.kind.name());
        self.set_text(Field::GapEvent, gap.event.as_deref().unwrap_or_default());
        self.set(Field::GapAmount, gap.amount);
        self.set_text(Field::GapUnit, &gap.unit);
        self.set(Field::GapTotal, gap.total);
        self.set(Field::GapCount, gap.count);
        self.set_text(Field::GapText, &gap.to_string());
    }

    fn set_sample(&mut self, sample: &Sample, weights: &[u64], profile: &Profile, shared: &Shared) {
        self.set_text(Field::Kind, "sample");
        let [name, process, cgroup] = shared.threads[sample.thread.index()];
        self.set(Field::Thread, name);
        self.set(Field::Process, process);
        self.set(Field::Cgroup, cgroup);
        let thread = &profile.threads[sample.thread];
        let is_known = thread.pid != Thread::MERGED && thread.process != Thread::UNKNOWN;
        let known =
            |id: u32| (is_known || (id != 0 && id != Thread::MERGED)).then_some(u64::from(id));
        self.set(Field::Pid, known(thread.pid));
        self.set(Field::Tid, known(thread.tid));
        self.set(Field::Cpu, profile.facts.knows_cpus().then_some(u64::from(sample.cpu)));
        let state = match sample.state {
            State::Running => "running",
            State::Preempted => "preempted",
            State::Blocked => "blocked",
        };
        self.set_text(Field::State, state);
        self.set(Field::Samples, [amount(sample, weights, Weight::Samples)]);
        let events = &profile.facts.events;
        self.set(Field::Weight, [(weights[0] as f64 * events[0].scale).round() as u64]);
        for ((column, event), &raw) in shared.counters.iter().zip(events).zip(weights) {
            let cell =
                if event.scale == 1.0 { raw.into() } else { (raw as f64 * event.scale).into() };
            column.iter().for_each(|&column| self.set_column(column, [cell]));
        }
    }

    fn set_stack(&mut self, sample: &Sample, profile: &Profile, shared: &Shared) {
        let mut frames =
            Vec::from_iter(profile.frames_of(sample.stack).map(|it| &profile.frames[it]));
        frames.reverse();
        let cells = |function: Id<_>| shared.functions[function.index()];
        // As in a report, the cost of inlined code is that of the function it was inlined into.
        let owner = frames.iter().rfind(|frame| !frame.inlined).unwrap_or(&frames[0]);
        let scalars = [Field::Function, Field::Library, Field::BuildId];
        let lists = [Field::Stack, Field::StackLibraries, Field::StackBuildIds];
        for (part, (scalar, list)) in scalars.into_iter().zip(lists).enumerate() {
            self.set(scalar, [cells(owner.function)[part]]);
            self.set(list, frames.iter().map(|frame| cells(frame.function)[part]));
        }
        self.set(Field::CutShort, [u64::from(profile.stacks[sample.stack].cut_short)]);
        self.set(Field::Inferred, [u64::from(frames.iter().any(|frame| frame.inferred))]);
    }

    fn set(&mut self, field: Field, cells: impl IntoIterator<Item: Into<Cell>>) {
        self.set_column(field as usize, cells.into_iter().map(Into::into));
    }

    /// An empty text is a null.
    fn set_text(&mut self, field: Field, text: &str) {
        let text = (!text.is_empty()).then(|| self.texts.intern(for_terminal(text).into()));
        self.set(field, text);
    }

    fn set_column(&mut self, column: usize, cells: impl IntoIterator<Item = Cell>) {
        self.columns[column].push(cells);
        self.is_set[column] = true;
    }

    /// `time` is in nanoseconds since the recording began. What was not set is null.
    fn end_row(&mut self, shared: &Shared, time: u64) -> io::Result<()> {
        self.set(
            Field::Time,
            (shared.started > 0).then(|| shared.started.saturating_add(time) / 1000),
        );
        shared.fields.iter().for_each(|(field, cells)| self.set(*field, cells.iter().copied()));
        for (column, is_set) in self.columns.iter_mut().zip(&mut self.is_set) {
            if !std::mem::take(is_set) {
                column.push([]);
            }
        }
        self.rows += 1;
        if self.rows >= GROUP_ROWS || self.columns[Field::Stack as usize].len() >= GROUP_FRAMES {
            self.end_group()?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(());
        }
        let mut group = self.writer.next_row_group().map_err(cause)?;
        for column in &mut self.columns {
            let mut writer =
                group.next_column().map_err(cause)?.expect("the schema has the column");
            let written = std::mem::take(column).write(writer.untyped(), &self.texts);
            written.and_then(|()| writer.close()).map_err(cause)?;
        }
        group.close().map(drop).map_err(cause)
    }
}

/// As a gap has it, so that the two can be compared.
fn unit(event: &Event) -> &str {
    if event.unit.is_empty() {
        "events"
    } else {
        &event.unit
    }
}

/// The library's own conversion hides the kind, and with it a closed pipe or a full disk.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(error) => error.downcast().map_or_else(io::Error::other, |it| *it),
        error => io::Error::other(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Attribution, Facts, Frame, Function, Library};
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::file::statistics::Statistics;

    #[test]
    fn row_groups_cover_separate_times_whatever_the_order_of_samples() {
        let events = vec![Event::new("cpu-clock", "ns", Attribution::Sampled)];
        let mut profile =
            Profile::new(Facts { started: 1000, events, complete: true, ..Facts::default() });
        let library = profile.libraries.push(Library::new("app"));
        let function = profile.functions.push(Function::new("f", library));
        let frame = profile.frames.push(Frame::new(function));
        let stack = profile.intern_stack([frame], false);
        let thread = profile.threads.push(Thread::new(1, 1, "app", "app"));
        for microsecond in (1..40_000).rev() {
            profile.add_sample(Sample::new(microsecond * 1000, 0, thread, stack), &[1000]);
        }
        let mut file = tempfile::tempfile().unwrap();
        parquet(&profile, &mut file).unwrap();
        let reader = SerializedFileReader::new(file).unwrap();
        let ranges = reader.metadata().row_groups().iter().map(|group| {
            let Some(Statistics::Int64(times)) = group.column(Field::Time as usize).statistics()
            else {
                panic!("times have no statistics")
            };
            (*times.min_opt().unwrap(), *times.max_opt().unwrap())
        });
        assert_eq!(Vec::from_iter(ranges), [(1, 32_768), (32_769, 40_000)]);
    }
}
