//! A recording as a gzipped pprof profile.

use super::addresses::{is_program, Spans};
use super::events::{unit, SAMPLES};
use super::{proto, stamp};
use crate::analysis::{amount, Selection, Weight, CUT_SHORT};
use crate::model::{build_id_to_hex, Frame, Id, Profile, Stack, Table, Thread};
use flate2::{write::GzEncoder, Compression};
use perfmon::text::for_terminal;
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{self, BufWriter, Write};
use std::iter::successors;

/// Writes `profile`, with `remarks` as its comments.
pub(crate) fn write(profile: &Profile, remarks: &[String], out: impl Write) -> io::Result<()> {
    let selection = Selection::all(profile);
    let weights: Vec<_> =
        [Weight::Samples].into_iter().chain(selection.counters().map(|it| it.0)).collect();
    let mut strings = Strings::new();
    let locations = Locations::new(profile);
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    write_samples(profile, &weights, &locations, &mut strings, &mut out)?;
    write_code(profile, &locations, &mut strings, &mut out)?;

    let mut rest = proto::Profile::default();
    let counters = selection.counters().map(|(_, event)| (event.name.as_str(), unit(event)));
    rest.sample_type = ([(SAMPLES, "count".to_owned())].into_iter().chain(counters))
        .map(|(name, unit)| proto::ValueType { name: strings.id(name), unit: strings.id(&unit) })
        .collect();
    let main = weights.iter().position(|&weight| weight == selection.main_weight()).unwrap_or(0);
    rest.default_sample_type = rest.sample_type[main].name;
    // The default may be wall time, which has no period.
    let timebase = if weights.get(1) == Some(&Weight::Event(0)) { main.min(1) } else { 0 };
    rest.period_type = Some(rest.sample_type[timebase].clone());
    let [samples, count] = [Weight::Samples, weights[timebase]].map(|it| selection.whole().of(it));
    rest.period = signed(count / samples.max(1));
    let (started, time) = (profile.facts.started, profile.facts.selected_time());
    rest.time_nanos = if started == 0 { 0 } else { signed(started.saturating_add(time.start)) };
    rest.duration_nanos = signed(time.end - time.start - profile.facts.paused_within(time));
    let comments = remarks.iter().cloned().chain([stamp::comment(&profile.facts)]);
    rest.comment = comments.map(|comment| strings.id(&comment)).collect();
    rest.string_table = strings.0.iter().map(|(_, text)| text.clone()).collect();
    out.write_all(&rest.encode_to_vec())?;
    out.into_inner()?.finish().map(drop)
}

/// A location is a frame that was called, with those that were inlined into it.
struct Locations {
    /// Each one's innermost frame, and the location that has its other frames.
    all: Vec<(Id<Frame>, Option<u32>)>,
    /// For each stack, its innermost location, and the stack that called that location.
    of_stack: Vec<(u32, Option<Id<Stack>>)>,
}

impl Locations {
    /// The id of the location that marks a cut stack. The others follow it.
    const CUT_SHORT_ID: u64 = 1;

    fn new(profile: &Profile) -> Self {
        let mut locations =
            Self { all: Vec::new(), of_stack: Vec::with_capacity(profile.stacks.len()) };
        let mut known = FxHashMap::default();
        for (_, stack) in profile.stacks.iter() {
            let host = stack.caller.filter(|_| profile.frames[stack.frame].inlined);
            let host = host.map(|caller| locations.of_stack[caller.index()]);
            let key = (stack.frame, host.map(|(location, _)| location));
            let location = *known.entry(key).or_insert_with(|| {
                locations.all.push(key);
                locations.all.len() as u32 - 1
            });
            locations.of_stack.push((location, host.map_or(stack.caller, |(_, caller)| caller)));
        }
        locations
    }

    fn id(place: u32) -> u64 {
        Self::CUT_SHORT_ID + 1 + u64::from(place)
    }

    /// The ids of `stack`'s locations, innermost first.
    fn path(&self, stack: Id<Stack>) -> impl Iterator<Item = u64> + '_ {
        let stacks = successors(Some(stack), |stack| self.of_stack[stack.index()].1);
        stacks.map(|stack| Self::id(self.of_stack[stack.index()].0))
    }
}

/// Writes a sample for each stack of each thread on each CPU. Messages that follow each other
/// merge, so each is written as a profile of its own, and none is kept.
fn write_samples(
    profile: &Profile,
    weights: &[Weight],
    locations: &Locations,
    strings: &mut Strings,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut samples: Vec<_> = profile
        .samples()
        .map(|(it, weights)| ((it.stack, it.thread, it.cpu), it, weights))
        .collect();
    samples.sort_unstable_by_key(|it| it.0);
    let labels: Vec<_> = profile.threads.iter().map(|(_, it)| thread_labels(it, strings)).collect();
    let mut cpu_labels = FxHashMap::default();
    let mut message = proto::Profile { sample: vec![Default::default()], ..Default::default() };
    let mut bytes = Vec::new();
    for same in samples.chunk_by(|a, b| a.0 == b.0) {
        let (stack, thread, cpu) = same[0].0;
        let proto::Sample { location_id, value, label } = &mut message.sample[0];
        location_id.clear();
        location_id.extend(locations.path(stack));
        location_id.extend(profile.stacks[stack].cut_short.then_some(Locations::CUT_SHORT_ID));
        let sum = |&weight: &Weight| {
            signed(same.iter().map(|it| amount(it.1, it.2, weight)).fold(0, u64::saturating_add))
        };
        value.clear();
        value.extend(weights.iter().map(sum));
        label.clone_from(&labels[thread.index()]);
        if profile.facts.knows_cpus() {
            let new = || strings.label("cpu", &cpu.to_string());
            label.push(cpu_labels.entry(cpu).or_insert_with(new).clone());
        }
        bytes.clear();
        message.encode(&mut bytes)?;
        out.write_all(&bytes)?;
    }
    Ok(())
}

fn thread_labels(thread: &Thread, strings: &mut Strings) -> Vec<proto::Label> {
    if *thread == Thread::new(0, 0, Thread::UNKNOWN, Thread::UNKNOWN) {
        return Vec::new();
    }
    // As numbers, CPU 0 and the idle thread would read as having no label.
    let [tid, pid] = [thread.tid, thread.pid].map(|id| id.to_string());
    let labels =
        [("thread", &thread.name), ("process", &thread.process), ("tid", &tid), ("pid", &pid)];
    labels.map(|(key, text)| strings.label(key, text)).into()
}

/// Writes the locations, the functions and the mappings.
fn write_code(
    profile: &Profile,
    locations: &Locations,
    strings: &mut Strings,
    out: &mut impl Write,
) -> io::Result<()> {
    let names: Vec<_> = profile.functions.iter().map(|(_, it)| strings.id(&it.name)).collect();
    let files: Vec<_> = profile.files.iter().map(|(_, path)| strings.id(path)).collect();
    let (mut functions, spans) = (Table::default(), Spans::new(profile));
    let mut write = |location| {
        out.write_all(
            &proto::Profile { location: vec![location], ..Default::default() }.encode_to_vec(),
        )
    };
    let function_id = number(functions.intern((strings.id(CUT_SHORT), 0)));
    let line = vec![proto::Line { function_id, line: 0 }];
    write(proto::Location { id: Locations::CUT_SHORT_ID, line, ..Default::default() })?;

    // A location that only hosts inlined frames is in no sample, and is left out.
    let mut used = vec![false; locations.all.len()];
    let mut reached = vec![false; profile.stacks.len()];
    profile.samples().for_each(|(sample, _)| reached[sample.stack.index()] = true);
    for (stack, &(location, caller)) in locations.of_stack.iter().enumerate().rev() {
        if reached[stack] {
            used[location as usize] = true;
            caller.inspect(|caller| reached[caller.index()] = true);
        }
    }
    for place in (0..locations.all.len() as u32).filter(|&place| used[place as usize]) {
        let mut location = proto::Location { id: Locations::id(place), ..Default::default() };
        for place in successors(Some(place), |&place| locations.all[place as usize].1) {
            let frame = &profile.frames[locations.all[place as usize].0];
            let file = frame.file.map_or(0, |file| files[file.index()]);
            let function_id = number(functions.intern((names[frame.function.index()], file)));
            location.mapping_id = number(profile.functions[frame.function].library);
            location.address = spans.address(profile, frame);
            location.line.push(proto::Line { function_id, line: frame.line.into() });
        }
        write(location)?;
    }

    let mut message = proto::Profile::default();
    for (id, &(name, filename)) in functions.iter() {
        message.function.push(proto::Function { id: number(id), name, system_name: 0, filename });
    }
    for (id, library) in profile.libraries.iter() {
        message.mapping.push(proto::Mapping {
            id: number(id),
            filename: strings.id(&library.path),
            build_id: strings.id(&build_id_to_hex(&library.build_id)),
            // Otherwise pprof names the code again, from whatever is at that path today.
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
            ..spans.mapping(id)
        });
    }
    message.mapping.sort_by_key(|it| !is_program(&profile.libraries[Id::new(it.id as usize - 1)]));
    out.write_all(&message.encode_to_vec())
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

    fn label(&mut self, key: &str, text: &str) -> proto::Label {
        proto::Label { key: self.id(key), str: self.id(text), num: 0 }
    }
}
