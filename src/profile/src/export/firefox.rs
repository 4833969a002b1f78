//! The Firefox Profiler's processed format.

use super::remarks;
use crate::analysis::{Label, Selection, Tree, Weight};
use crate::model::{Facts, Id, Profile, Rate};
use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, MarkerFieldFlags, MarkerFieldFormat,
    MarkerLocations, StackHandle, StaticSchemaMarker, StaticSchemaMarkerField, StringHandle,
    ThreadHandle, Timestamp,
};
use perfmon::text::for_terminal;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use std::time::Duration;

/// Writes a track of samples for each thread, and one for each counter of each process. The
/// summary and the caveats are markers on the first thread.
pub fn firefox(profile: &Profile, out: impl Write) -> io::Result<()> {
    let facts = &profile.facts;
    let selection = Selection::all(profile);
    let start = Timestamp::from_nanos_since_reference(0);
    let interval = interval(facts);
    let mut output = fx::Profile::new(
        &for_terminal(&facts.target),
        fx::ReferenceTimestamp::from_duration_since_unix_epoch(Duration::from_nanos(facts.started)),
        fx::SamplingInterval::from_nanos(interval),
    );
    output.set_os_name(&for_terminal(&facts.machine));
    output.set_symbolicated(true);

    // A clock as the timebase is drawn as each thread's CPU use, and needs no track.
    let clock = facts.events.first().filter(|timebase| timebase.unit == "ns");
    let tracked: Vec<_> =
        selection.counters().filter(|it| clock.is_none() || it.0 != Weight::Event(0)).collect();
    let mut processes = FxHashMap::default();
    let mut tracks = Vec::new();
    for (_, thread) in profile.threads.iter() {
        let (process, counters) =
            processes.entry((thread.pid, &thread.process)).or_insert_with(|| {
                let process = output.add_process(&for_terminal(&thread.process), thread.pid, start);
                let counters = tracked.iter().map(|(_, event)| {
                    let name = for_terminal(&event.name);
                    let counter = output.add_counter(process, &name, "cpuperf", &name);
                    // The profiler takes a counter's first value as its baseline.
                    output.add_counter_sample(counter, start, 0.0, 0);
                    counter
                });
                (process, counters.collect::<Vec<_>>())
            });
        let handle = output.add_thread(*process, thread.tid, start, thread.tid == thread.pid);
        output.set_thread_name(handle, &for_terminal(&thread.name));
        tracks.push((handle, counters.clone()));
    }

    let first = tracks.first().map(|track| track.0).unwrap_or_else(|| {
        let process = output.add_process("cpuperf", 0, start);
        output.add_thread(process, 0, start, true)
    });
    for remark in remarks(profile) {
        let end = Timestamp::from_nanos_since_reference(facts.duration);
        let marker = Remark(output.intern_string(&remark));
        output.add_marker(first, fx::MarkerTiming::Interval(start, end), marker);
    }

    let mut stacks = Stacks::new(profile, &mut output);
    let mut samples: Vec<_> = profile.samples().collect();
    samples.sort_by_key(|(sample, _)| sample.time);
    for (sample, weights) in samples {
        let (thread, counters) = &tracks[sample.thread.index()];
        let time = Timestamp::from_nanos_since_reference(sample.time);
        if sample.event == 0 {
            let stack = stacks.get(&mut output, *thread, sample.stack.index());
            let used = clock.map_or(interval, |clock| (weights[0] as f64 * clock.scale) as u64);
            output.add_sample(*thread, time, stack, CpuDelta::from_nanos(used), 1);
        }
        for (&counter, (weight, event)) in counters.iter().zip(&tracked) {
            let increase = weights[weight.column() - 1] as f64 * event.scale;
            output.add_counter_sample(counter, time, increase, 0);
        }
    }
    Ok(serde_json::to_writer(out, &output)?)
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

/// The format has a table of stacks for each thread. Each node goes into each at most once.
struct Stacks<'a> {
    profile: &'a Profile,
    tree: Tree,
    node_of: Vec<usize>,
    names: FxHashMap<Label, StringHandle>,
    known: FxHashMap<(ThreadHandle, usize), StackHandle>,
    user: CategoryHandle,
    kernel: CategoryHandle,
}

impl<'a> Stacks<'a> {
    fn new(profile: &'a Profile, output: &mut fx::Profile) -> Self {
        let mut tree = Tree::new();
        let node_of = tree.graft(profile, Label::of);
        let user = output.add_category("User", CategoryColor::Yellow);
        let kernel = output.add_category("Kernel", CategoryColor::Orange);
        Self {
            profile,
            tree,
            node_of,
            names: FxHashMap::default(),
            known: FxHashMap::default(),
            user,
            kernel,
        }
    }

    fn get(
        &mut self,
        output: &mut fx::Profile,
        thread: ThreadHandle,
        stack: usize,
    ) -> Option<StackHandle> {
        let mut node = self.node_of[stack];
        let mut missing = Vec::new();
        while let Some(parent) = self.tree.parent(node) {
            if self.known.contains_key(&(thread, node)) {
                break;
            }
            missing.push(std::mem::replace(&mut node, parent));
        }
        let mut handle = self.known.get(&(thread, node)).copied();
        for node in missing.into_iter().rev() {
            let label = self.tree.label(node);
            let name = *(self.names.entry(label))
                .or_insert_with(|| output.intern_string(&for_terminal(label.name(self.profile))));
            let frame = fx::FrameInfo {
                frame: fx::Frame::Label(name),
                category_pair: self.category(label).into(),
                flags: fx::FrameFlags::empty(),
            };
            let frame = output.intern_frame(thread, frame);
            let stack = output.intern_stack(thread, handle, frame);
            self.known.insert((thread, node), stack);
            handle = Some(stack);
        }
        handle
    }

    fn category(&self, label: Label) -> CategoryHandle {
        let Label::Function { index, .. } = label else { return CategoryHandle::OTHER };
        if self.profile.libraries[self.profile.functions[Id::new(index)].library].is_kernel() {
            self.kernel
        } else {
            self.user
        }
    }
}

/// A line of the summary, or a caveat.
struct Remark(StringHandle);

impl StaticSchemaMarker for Remark {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "cpuperf";
    const LOCATIONS: MarkerLocations =
        MarkerLocations::MARKER_CHART.union(MarkerLocations::MARKER_TABLE);
    const CHART_LABEL: Option<&'static str> = Some("{marker.data.text}");
    const TABLE_LABEL: Option<&'static str> = Some("{marker.data.text}");
    const FIELDS: &'static [StaticSchemaMarkerField] = &[StaticSchemaMarkerField {
        key: "text",
        label: "About this run",
        format: MarkerFieldFormat::String,
        flags: MarkerFieldFlags::SEARCHABLE,
    }];

    fn name(&self, output: &mut fx::Profile) -> StringHandle {
        output.intern_string("cpuperf")
    }

    fn category(&self, _: &mut fx::Profile) -> CategoryHandle {
        CategoryHandle::OTHER
    }

    fn string_field_value(&self, _: u32) -> StringHandle {
        self.0
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("the marker has no number")
    }
}
