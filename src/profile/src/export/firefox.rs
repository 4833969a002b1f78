//! The Firefox Profiler's processed format.
//!
//! Version 60 is the first in which threads share their tables of stacks, frames and functions. In
//! earlier ones, the file grows with the threads times their depth. The profiler upgrades any
//! older version as it loads it.

use super::firefox_code::CodeTables;
use super::firefox_waits as waits;
use super::json::{list, milliseconds, object, Object};
use super::remarks;
use crate::analysis::{amount, Label, Selection, Tree, Weight, CUT_SHORT};
use crate::model::{Event, Facts, Function, Id, Library, Profile, Rate, Sample, State, Thread};
use perfmon::text::for_terminal;
use rustc_hash::FxHashMap;
use serde_json::json;
use std::io::{self, BufWriter, Write};
use std::iter::{once, repeat_n};

const VERSION: u32 = 60;
/// Places in the list of categories.
const OTHER: u8 = 0;
const USER: u8 = 1;
const KERNEL: u8 = 2;
const BLOCKED: u8 = 3;
const PREEMPTED: u8 = 4;
/// The name of the markers, and of their schema.
const MARKER: &str = "cpuperf";

type Weighed<'a> = (&'a Sample, &'a [u64]);

/// Writes a track of samples for each thread, and one for each counter of each process. The
/// summary and the caveats are markers on the first thread.
pub fn firefox(profile: &Profile, out: impl Write) -> io::Result<()> {
    let export = Export::new(profile);
    let mut out = BufWriter::new(out);
    object(&mut out, |root| {
        root.value("meta", export.meta())?;
        root.values("libs", export.code.libraries())?;
        root.extend(json!({"pages": [], "profilerOverhead": []}))?;
        object(root.field("shared")?, |shared| export.write_shared(shared))?;
        export.write_threads(root.field("threads")?)?;
        export.write_counters(root.field("counters")?)
    })?;
    out.flush()
}

struct Export<'a> {
    profile: &'a Profile,
    selection: Selection<'a>,
    remarks: Vec<String>,
    code: CodeTables<'a>,
    /// Of frames. The format's stack `n` is node `n + 1`, since it has no root.
    tree: Tree,
    node_of: Vec<usize>,
    /// For each thread, the first thread of its process.
    first_threads: Vec<usize>,
}

impl<'a> Export<'a> {
    fn new(profile: &'a Profile) -> Self {
        let mut tree = Tree::new();
        let node_of = tree.add_stacks_by_id(profile, |frame| Label::function(frame.index()));
        let mut processes = FxHashMap::default();
        let first_threads = (profile.threads.iter())
            .map(|(id, it)| *processes.entry((it.pid, &it.process)).or_insert(id.index()))
            .collect();
        let (selection, remarks) = (Selection::all(profile), remarks(profile));
        let code = CodeTables::new(profile, profile.functions.len() + 2 + remarks.len());
        Self { profile, selection, remarks, code, tree, node_of, first_threads }
    }

    fn meta(&self) -> serde_json::Value {
        let facts = &self.profile.facts;
        let category =
            |name, color| json!({"name": name, "color": color, "subcategories": ["Other"]});
        // Without these the timeline begins at the first sample. An end of 0 is none.
        let (run, times) = (facts.selected_time(), self.profile.samples().map(|(it, _)| it.time));
        let end = times.fold(run.end, u64::max).saturating_add(interval(facts));
        json!({
            "profilingStartTime": milliseconds(run.start),
            "profilingEndTime": milliseconds(if facts.untimed { 0 } else { end }),
            "preprocessedProfileVersion": VERSION,
            "version": 24,
            "product": for_terminal(&facts.target),
            "oscpu": for_terminal(&facts.machine),
            "startTime": milliseconds(facts.started),
            "interval": milliseconds(interval(facts)),
            "categories":
                [category("Other", "grey"), category("User", "yellow"), category("Kernel", "orange"),
                category("Blocked", "blue"), category("Preempted", "red")],
            "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs"},
            "markerSchema": [{
                "name": MARKER,
                "display": ["marker-chart", "marker-table"],
                "chartLabel": "{marker.data.text}",
                "tableLabel": "{marker.data.text}",
                "fields": [{"key": "text", "label": "About this run", "format": "unique-string"}],
            }, waits::marker_schema()],
            "processType": 0,
            "debug": false,
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "sourceCodeIsNotOnSearchfox": true,
            "pausedRanges": [],
            "extensions": {"length": 0, "baseURL": [], "id": [], "name": []},
        })
    }

    /// The format's string `n` is the name of the recording's function `n`. [`CUT_SHORT`] follows
    /// those, then the markers' strings, and then those of [`CodeTables`].
    fn write_shared(&self, shared: &mut Object<impl Write>) -> io::Result<()> {
        let Self { profile, tree, code, .. } = self;
        let names = profile.functions.iter().map(|(_, function)| &*function.name);
        let names = names.chain([CUT_SHORT, MARKER]).map(for_terminal);
        let remarks = self.remarks.iter().map(Into::into);
        shared.values("stringArray", names.chain(remarks).chain(code.strings()))?;
        code.write(shared, |frame| {
            frame.map_or(OTHER, |frame| category(profile, &profile.functions[frame.function]))
        })?;
        object(shared.field("stackTable")?, |table| {
            let frame = |node| match tree.label(node) {
                Label::Function { index, .. } => index as usize,
                _ => profile.frames.len(),
            };
            table.value("length", tree.len() - 1)?;
            table.values("frame", (1..tree.len()).map(frame))?;
            table.values("prefix", (1..tree.len()).map(|node| tree.parent(node)?.checked_sub(1)))
        })
    }

    fn write_threads(&self, out: &mut impl Write) -> io::Result<()> {
        let wall = self.profile.facts.wall_events();
        let is_shown = |(sample, weights): &Weighed| match wall {
            Some(wall) => weights[wall.wall_time] > 0,
            None => sample.event == 0 && sample.count > 0,
        };
        let mut samples: Vec<_> = self.profile.samples().filter(is_shown).collect();
        samples.sort_by_cached_key(|(sample, _)| (sample.thread, sample.time));
        let mut rest = &samples[..];

        // The markers need a thread to be on.
        let stand_in = Thread::new(0, 0, MARKER, MARKER);
        let stand_in = self.profile.threads.is_empty().then_some((Id::new(0), &stand_in));
        let weight = self.selection.plainest_weight();
        let (mut pids, mut tids) = (UniqueIds::default(), UniqueIds::default());
        list(out, self.profile.threads.iter().chain(stand_in), |out, (id, thread)| {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|(sample, _)| sample.thread == id));
            let process = self.first_threads.get(id.index()).copied().unwrap_or(0);
            let is_main = thread.tid == thread.pid;
            object(out, |object| {
                object.extend(json!({
                    "name": for_terminal(if is_main { &thread.process } else { &thread.name }),
                    "processName": for_terminal(&thread.process),
                    "pid": pids.of(thread.pid, process),
                    "tid": tids.of(thread.tid, id.index()),
                    "isMainThread": is_main,
                    "processType": "default",
                    "processStartupTime": 0,
                    "processShutdownTime": null,
                    "registerTime": 0,
                    "unregisterTime": null,
                    "pausedRanges": [],
                }))?;
                let remarks = if id.index() == 0 { self.remarks.len() } else { 0 };
                self.write_markers(object.field("markers")?, remarks, own)?;
                let (out, stack) = (object.field("samples")?, |it: &Sample| self.stack(it));
                match wall {
                    Some(wall) => waits::write_samples(out, &self.profile.facts, wall, own, stack),
                    None => self.write_samples(out, own, weight),
                }
            })
        })
    }

    /// A sample's weight is in mean samples. So shares are the report's, and the weights still add
    /// up to the number of samples.
    fn write_samples(
        &self,
        out: &mut impl Write,
        samples: &[Weighed],
        weight: Weight,
    ) -> io::Result<()> {
        let whole = self.selection.whole();
        let mean = whole.of(weight) as f64 / whole.of(Weight::Samples).max(1) as f64;
        let interval = interval(&self.profile.facts);
        let microseconds = |&(sample, weights): &Weighed| match self.clock() {
            Some(clock) => (weights[0] as f64 * clock.scale / 1e3) as u64,
            None => interval.saturating_mul(amount(sample, weights, Weight::Samples)) / 1000,
        };
        let amounts = samples.iter().map(|&(sample, weights)| amount(sample, weights, weight));
        object(out, |table| {
            table.value("length", samples.len())?;
            table.values("stack", samples.iter().map(|it| self.stack(it.0)))?;
            match self.profile.facts.untimed {
                // The format needs times. A marker says that the file has none.
                true => table.values(
                    "timeDeltas",
                    samples.iter().map(|it| milliseconds(interval) * it.0.count as f64),
                )?,
                false => table.values("timeDeltas", time_deltas(samples))?,
            }
            table.values("threadCPUDelta", samples.iter().map(microseconds))?;
            table.value("weightType", "samples")?;
            match weight {
                Weight::Samples => table.values("weight", amounts),
                Weight::Event(_) => table.values("weight", amounts.map(|it| it as f64 / mean)),
            }
        })
    }

    fn stack(&self, sample: &Sample) -> usize {
        self.node_of[sample.stack.index()] - 1
    }

    /// The first `remarks` remarks, each over the whole run, and then the waits among `samples`.
    fn write_markers(
        &self,
        out: &mut impl Write,
        remarks: usize,
        samples: &[Weighed],
    ) -> io::Result<()> {
        const INTERVAL_PHASE: u8 = 1;

        let (profile, name) = (self.profile, self.profile.functions.len() + 1);
        let is_wait = |it: &&Weighed| it.0.state != State::Running && !profile.facts.untimed;
        let waits = || samples.iter().filter(is_wait);
        let function = |it: &Weighed| profile.frames[profile.stacks[it.0.stack].frame].function;
        let end = |(wait, weights): &Weighed| wait.time.saturating_add(wait.wait_length(weights));
        let length = remarks + waits().count();
        object(out, |table| {
            let texts = (1..=remarks).map(|remark| json!({"type": MARKER, "text": name + remark}));
            let data = waits().map(|it| waits::marker_data(profile, it.0, self.stack(it.0)));
            table.value("length", length)?;
            table.values("data", texts.chain(data))?;
            table.values(
                "name",
                repeat_n(name, remarks).chain(waits().map(|it| function(it).index())),
            )?;
            let categories = waits().map(|it| category(profile, &profile.functions[function(it)]));
            table.values("category", repeat_n(OTHER, remarks).chain(categories))?;
            table.values("phase", repeat_n(INTERVAL_PHASE, length))?;
            let starts = repeat_n(0, remarks).chain(waits().map(|it| it.0.time));
            table.values("startTime", starts.map(milliseconds))?;
            let ends = repeat_n(profile.facts.duration, remarks).chain(waits().map(end));
            table.values("endTime", ends.map(milliseconds))
        })
    }

    fn write_counters(&self, out: &mut impl Write) -> io::Result<()> {
        // A clock as the timebase is drawn as each thread's CPU use, and needs no track.
        let tracked = self.selection.counters().filter(|_| !self.profile.facts.untimed);
        let tracked: Vec<_> =
            tracked.filter(|it| self.clock().is_none() || it.0 != Weight::Event(0)).collect();
        let process_of = |it: &Weighed| self.first_threads[it.0.thread.index()];
        let mut samples: Vec<_> = self.profile.samples().filter(|_| !tracked.is_empty()).collect();
        samples.sort_by_cached_key(|it| (process_of(it), it.0.time));

        let mut pids = UniqueIds::default();
        let pids: Vec<_> = (self.profile.threads.iter().zip(&self.first_threads))
            .map(|((_, thread), &process)| pids.of(thread.pid, process))
            .collect();
        let processes = samples.chunk_by(|a, b| process_of(a) == process_of(b));
        let tracks = processes.flat_map(|samples| tracked.iter().map(move |it| (samples, it)));
        list(out, tracks, |out, (samples, &(weight, event))| {
            let (name, thread) = (for_terminal(&event.name), process_of(&samples[0]));
            let counts = samples.iter().map(|it| amount(it.0, it.1, weight) as f64 * event.scale);
            object(out, |counter| {
                counter.extend(json!({
                    "category": MARKER,
                    "name": name,
                    "description": name,
                    "mainThreadIndex": thread,
                    "pid": pids[thread],
                }))?;
                // The profiler takes a counter's first value as its baseline.
                object(counter.field("samples")?, |table| {
                    table.value("length", samples.len() + 1)?;
                    table.values("count", once(0.0).chain(counts))?;
                    table.values("timeDeltas", once(0.0).chain(time_deltas(samples)))
                })
            })
        })
    }

    fn clock(&self) -> Option<&Event> {
        self.profile.facts.events.first().filter(|timebase| timebase.unit == "ns")
    }
}

fn category(profile: &Profile, function: &Function) -> u8 {
    match (&*profile.libraries[function.library].path, State::of_frame_name(&function.name)) {
        (Library::KERNEL, _) => KERNEL,
        (Library::WAIT, Some(State::Blocked)) => BLOCKED,
        (Library::WAIT, Some(State::Preempted)) => PREEMPTED,
        _ => USER,
    }
}

/// The profiler tells threads and processes apart by id. One that is renamed or starts another
/// program keeps its id, so its later tracks are `12.1`, `12.2` and so on.
#[derive(Default)]
struct UniqueIds {
    uses: FxHashMap<u32, u32>,
    suffixes: FxHashMap<usize, u32>,
}

impl UniqueIds {
    fn of(&mut self, id: u32, owner: usize) -> String {
        let next = || *self.uses.entry(id).and_modify(|uses| *uses += 1).or_default();
        match *self.suffixes.entry(owner).or_insert_with(next) {
            0 => id.to_string(),
            suffix => format!("{id}.{suffix}"),
        }
    }
}

fn time_deltas<'a>(samples: &'a [Weighed]) -> impl Iterator<Item = f64> + 'a {
    let mut last = 0;
    samples.iter().map(move |(it, _)| milliseconds(it.time - std::mem::replace(&mut last, it.time)))
}

/// The nanoseconds that a sample stands for; where that is unknown, the format's usual 1 ms.
fn interval(facts: &Facts) -> u64 {
    let measured = facts.sampled_time.and_then(|time| time.checked_div(facts.samples));
    let asked = match facts.rate {
        Some(Rate::Frequency(hertz)) => 1_000_000_000u64.checked_div(hertz),
        _ => None,
    };
    measured.or(asked).unwrap_or(1_000_000).max(1)
}
