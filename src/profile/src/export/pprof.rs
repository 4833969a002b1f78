//! pprof's `profile.proto`, gzipped.

use super::remarks;
use crate::analysis::{columns, Counts, Selection, Weight, CUT_SHORT};
use crate::model::{Event, Frame, Id, Profile, Table};
use flate2::{write::GzEncoder, Compression};
use perfmon::text::for_terminal;
use prost::Message;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

/// Writes a profile with a sample type for the samples and one for each counter. Samples are
/// labelled with their `thread`, `process`, `tid`, `pid` and `cpu`.
pub fn pprof(profile: &Profile, out: impl Write) -> io::Result<()> {
    let selection = Selection::all(profile);
    let mut strings = Strings::new();
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));

    let mut sums = BTreeMap::new();
    for (sample, weights) in profile.samples() {
        sums.entry((sample.stack, sample.thread, sample.cpu))
            .or_insert_with(|| Counts::new(1, weights.len() + 1))
            .add(0, columns(sample, weights));
    }
    let weights: Vec<_> =
        [Weight::Samples].into_iter().chain(selection.counters().map(|it| it.0)).collect();
    let keys = ["thread", "process", "tid", "pid", "cpu"].map(|key| strings.id(key));
    // A location is a real frame with those inlined into it. The empty one marks a cut stack.
    let mut locations: Table<Vec<Id<Frame>>> = Table::default();
    for ((stack, thread, cpu), sum) in sums {
        let frames: Vec<_> = profile.frames_of(stack).collect();
        let location_id = (frames.split_inclusive(|&frame| !profile.frames[frame].inlined))
            .chain(profile.stacks[stack].cut_short.then_some(&[][..]))
            .map(|frames| number(locations.intern(frames.to_vec())))
            .collect();
        let thread = &profile.threads[thread];
        // As numbers, CPU 0 and the idle thread would read as having no label.
        let [tid, pid, cpu] = [thread.tid, thread.pid, cpu].map(|it| it.to_string());
        let texts = [&thread.name, &thread.process, &tid, &pid, &cpu].map(|it| strings.id(it));
        let label = keys.iter().zip(texts).map(|(&key, str)| proto::Label { key, str }).collect();
        let value = weights.iter().map(|weight| signed(sum.row(0)[weight.column()])).collect();
        // Messages that follow each other merge, so the samples need not all be held at once.
        let sample = vec![proto::Sample { location_id, value, label }];
        out.write_all(&proto::Profile { sample, ..Default::default() }.encode_to_vec())?;
    }

    let mut rest = describe_code(profile, &locations, &mut strings);
    let counters = selection.counters().map(|(_, event)| (event.name.as_str(), unit(event)));
    rest.sample_type = ([("samples", "count".to_owned())].into_iter().chain(counters))
        .map(|(name, unit)| proto::ValueType { name: strings.id(name), unit: strings.id(&unit) })
        .collect();
    let main = weights.iter().position(|&weight| weight == selection.main_weight()).unwrap_or(0);
    rest.default_sample_type = rest.sample_type[main].name;
    rest.period_type = Some(rest.sample_type[main].clone());
    let [samples, count] = [Weight::Samples, weights[main]].map(|it| selection.whole().of(it));
    rest.period = signed(count / samples.max(1));
    rest.time_nanos = signed(profile.facts.started);
    rest.duration_nanos = signed(profile.facts.duration);
    rest.comment = remarks(profile).iter().map(|remark| strings.id(remark)).collect();
    rest.string_table = strings.0.iter().map(|(_, text)| text.clone()).collect();
    out.write_all(&rest.encode_to_vec())?;
    out.into_inner()?.finish().map(drop)
}

/// A message with only the mappings, locations and functions.
fn describe_code(
    profile: &Profile,
    locations: &Table<Vec<Id<Frame>>>,
    strings: &mut Strings,
) -> proto::Profile {
    let mut functions = Table::default();
    let mut line = |name: &str, file: &str, line: u32| proto::Line {
        function_id: number(functions.intern((strings.id(name), strings.id(file)))),
        line: line.into(),
    };
    let mut message = proto::Profile::default();
    for (id, frames) in locations.iter() {
        let mut location = proto::Location { id: number(id), ..Default::default() };
        for frame in frames.iter().map(|&frame| &profile.frames[frame]) {
            let function = &profile.functions[frame.function];
            let file = frame.file.map_or("", |file| &profile.files[file]);
            location.mapping_id = number(function.library);
            location.line.push(line(&function.name, file, frame.line));
        }
        if frames.is_empty() {
            location.line.push(line(CUT_SHORT, "", 0));
        }
        message.location.push(location);
    }
    for (id, &(name, filename)) in functions.iter() {
        message.function.push(proto::Function { id: number(id), name, filename });
    }
    for (id, library) in profile.libraries.iter() {
        let build_id: String = library.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        message.mapping.push(proto::Mapping {
            id: number(id),
            filename: strings.id(&library.path),
            build_id: strings.id(&build_id),
            // Otherwise pprof names the code again, from whatever is at that path today.
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        });
    }
    // pprof takes the first mapping for the program.
    message.mapping.sort_by_key(|mapping| {
        let name = profile.libraries[Id::new(mapping.id as usize - 1)].name();
        name.starts_with('[') || name.contains(".so")
    });
    message
}

fn unit(event: &Event) -> String {
    match event.unit.as_str() {
        // Values are whole numbers, so a scale has to go in the unit.
        unit if event.scale != 1.0 => format!("x{} {unit}", event.scale),
        "" => "count".into(),
        "ns" => "nanoseconds".into(),
        unit => unit.into(),
    }
}

/// pprof keeps the id 0 for "none".
fn number<T>(id: Id<T>) -> u64 {
    id.index() as u64 + 1
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

struct Strings(Table<String>);

impl Strings {
    fn new() -> Self {
        let mut table = Table::default();
        table.push(String::new());
        Self(table)
    }

    fn id(&mut self, text: &str) -> i64 {
        self.0.intern(for_terminal(text).into_owned()).index() as i64
    }
}

/// The fields of `profile.proto` that are written. Text is an index into the string table.
mod proto {
    use prost::Message;

    #[derive(Clone, Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub sample_type: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub sample: Vec<Sample>,
        #[prost(message, repeated, tag = "3")]
        pub mapping: Vec<Mapping>,
        #[prost(message, repeated, tag = "4")]
        pub location: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub function: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub string_table: Vec<String>,
        #[prost(int64, tag = "9")]
        pub time_nanos: i64,
        #[prost(int64, tag = "10")]
        pub duration_nanos: i64,
        #[prost(message, optional, tag = "11")]
        pub period_type: Option<ValueType>,
        #[prost(int64, tag = "12")]
        pub period: i64,
        #[prost(int64, repeated, tag = "13")]
        pub comment: Vec<i64>,
        #[prost(int64, tag = "14")]
        pub default_sample_type: i64,
    }

    #[derive(Clone, Message)]
    pub struct ValueType {
        #[prost(int64, tag = "1")]
        pub name: i64,
        #[prost(int64, tag = "2")]
        pub unit: i64,
    }

    #[derive(Clone, Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        pub location_id: Vec<u64>,
        #[prost(int64, repeated, tag = "2")]
        pub value: Vec<i64>,
        #[prost(message, repeated, tag = "3")]
        pub label: Vec<Label>,
    }

    #[derive(Clone, Message)]
    pub struct Label {
        #[prost(int64, tag = "1")]
        pub key: i64,
        #[prost(int64, tag = "2")]
        pub str: i64,
    }

    #[derive(Clone, Message)]
    pub struct Mapping {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(int64, tag = "5")]
        pub filename: i64,
        #[prost(int64, tag = "6")]
        pub build_id: i64,
        #[prost(bool, tag = "7")]
        pub has_functions: bool,
        #[prost(bool, tag = "8")]
        pub has_filenames: bool,
        #[prost(bool, tag = "9")]
        pub has_line_numbers: bool,
        #[prost(bool, tag = "10")]
        pub has_inline_frames: bool,
    }

    #[derive(Clone, Message)]
    pub struct Location {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub mapping_id: u64,
        #[prost(message, repeated, tag = "4")]
        pub line: Vec<Line>,
    }

    #[derive(Clone, Message)]
    pub struct Line {
        #[prost(uint64, tag = "1")]
        pub function_id: u64,
        #[prost(int64, tag = "2")]
        pub line: i64,
    }

    #[derive(Clone, Message)]
    pub struct Function {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(int64, tag = "2")]
        pub name: i64,
        #[prost(int64, tag = "4")]
        pub filename: i64,
    }
}
