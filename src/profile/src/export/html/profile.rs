//! The page of one recording.

use super::listings::Listings;
use super::{code, run, write_nodes, write_page};
use crate::analysis::{self, amount, own_frames, Label, Selection, Tree, Weight};
use crate::annotate::{skid, Sources};
use crate::export::json::{list, object, values, Object};
use crate::model::{Id, Profile};
use perfmon::linux::metrics::Derived;
use rustc_hash::FxHashSet;
use serde_json::{json, Value};
use std::cmp::Reverse;
use std::io::{self, Write};

const SCRIPTS: [&str; 10] = [
    include_str!("../page/samples.js"),
    include_str!("../page/menus.js"),
    include_str!("../page/colours.js"),
    include_str!("../page/range.js"),
    include_str!("../page/stretches.js"),
    include_str!("../page/lanes.js"),
    include_str!("../page/wait.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/listing.js"),
    include_str!("../page/profile.js"),
];

/// How much of a command line fits in a menu.
const MAX_COMMAND_CHARS: usize = 80;

/// Writes a page with a flame graph, a timeline, and a table of functions with their code. It holds
/// nothing but what the recording does.
pub fn html(profile: &Profile, out: impl Write) -> io::Result<()> {
    write(profile, None, out)
}

/// As [`html`], with the text of source lines. [`Sources::paths`] then lists the files that it is from.
pub fn html_with_source(
    profile: &Profile,
    sources: &mut Sources,
    out: impl Write,
) -> io::Result<()> {
    write(profile, Some(sources), out)
}

fn write(profile: &Profile, sources: Option<&mut Sources>, out: impl Write) -> io::Result<()> {
    let selection = Selection::all(profile);
    let main = selection.main_weight().column();
    let mut tree = Tree::new();
    let mut node_of = tree.add_stacks(profile, Label::of);
    let own = selection.by_stack().gather(tree.len(), node_of.iter().copied().enumerate());
    let total = own.inclusive(|node| tree.parent(node));
    let order = tree.walk(|node| Reverse(total.row(node)[main]));
    let mut place = vec![0; order.len()];
    order.iter().zip(0u32..).for_each(|(&(node, _), index)| place[node as usize] = index);
    node_of.iter_mut().for_each(|node| *node = place[*node] as usize);
    let mut is_own = vec![0u8; order.len()];
    own_frames(profile).into_iter().for_each(|stack| is_own[node_of[stack.index()]] = 1);
    let has_source = sources.is_some();
    let listings = Listings::new(&selection, sources);

    let mut file_of = vec![None; profile.functions.len()];
    for (_, frame) in profile.frames.iter() {
        let file = &mut file_of[frame.function.index()];
        *file = file.or(frame.file.map(Id::index));
    }
    let functions = profile.functions.iter();
    let metrics = selection.metrics();
    let described = metrics.iter().map(|Derived { name, metric, .. }| {
        json!({"name": name, "unit": metric.unit, "description": metric.description})
    });
    let waits = profile.facts.wall_events().map(|events| {
        let [wall, blocked, preempted] = [events.wall_time, events.blocked, events.preempted]
            .map(|event| Weight::Event(event).column());
        json!({"wall": wall, "blocked": blocked, "preempted": preempted})
    });
    let words = json!({
        "metrics": described.collect::<Vec<_>>(),
        "run": run(&profile.facts),
        "gaps": analysis::gaps(profile),
        "caveats": analysis::caveats(profile),
        "mainWeight": main,
        "waits": waits,
        "code": code(functions.map(|(_, it)| (&*it.name, &profile.libraries[it.library]))),
        "fileOf": file_of,
        "files": profile.files.iter().map(|(_, path)| path).collect::<Vec<_>>(),
        "threads": threads(&selection),
        "hasSource": has_source,
        "skids": Vec::from_iter(weights(profile).map(|weight| skid(&profile.facts, weight))),
    });
    let formulas = formulas(&metrics);
    write_page(out, &[&[&*formulas][..], &SCRIPTS].concat(), words, |out| {
        object(out, |numbers| {
            object(numbers.field("nodes")?, |nodes| {
                write_nodes(nodes, &tree, &order)?;
                nodes.values("own", &is_own)
            })?;
            numbers.values("listings", &listings.functions)?;
            let samples = numbers.field("samples")?;
            object(samples, |fields| write_samples(fields, profile, &node_of, &listings))
        })
    })
}

fn threads(selection: &Selection) -> Vec<Value> {
    let profile = selection.profile();
    let times = selection.waits().into_iter().flat_map(|waits| waits.threads);
    let parked: FxHashSet<_> = times.filter(|it| it.is_parked).flat_map(|it| it.ids).collect();
    Vec::from_iter(profile.threads.iter().map(|(id, thread)| {
        let command = thread.process_entry.map(|it| profile.processes[it].command_line.join(" "));
        let command =
            command.unwrap_or_default().chars().take(MAX_COMMAND_CHARS).collect::<String>();
        json!({
            "name": thread.name,
            "tid": thread.tid,
            "process": thread.process,
            "pid": thread.pid,
            "command": command,
            "parked": parked.contains(&id),
        })
    }))
}

/// Writes the samples in order of time, a list for each field. `nodes` has each stack's node.
fn write_samples(
    fields: &mut Object<impl Write>,
    profile: &Profile,
    nodes: &[usize],
    listings: &Listings,
) -> io::Result<()> {
    let mut by_time: Vec<_> = profile.samples().collect();
    by_time.sort_by_key(|(sample, _)| sample.time);
    let samples = || by_time.iter().map(|(sample, _)| sample);
    let has_waits = profile.facts.wall_events().is_some();
    let waits = || samples().filter(|_| has_waits);
    // Microseconds say which samples are in a range. Only the part of a wait needs more.
    let tick = if has_waits { 1 } else { 1000 };
    let mut last = 0;
    let ticks = samples().map(|sample| sample.time / tick);
    fields.value("tick", tick)?;
    fields.values("step", ticks.map(|time| time - std::mem::replace(&mut last, time)))?;
    fields.values("cpu", samples().map(|sample| sample.cpu))?;
    fields.values("thread", samples().map(|sample| sample.thread.index()))?;
    fields.values("node", samples().map(|sample| nodes[sample.stack.index()]))?;
    fields.values("site", samples().map(|it| listings.site_of.get(&it.stack).unwrap_or(&0)))?;
    fields.values("state", waits().map(|sample| sample.state as u8))?;
    fields.values("count", waits().map(|sample| sample.count))?;
    list(fields.field("weights")?, weights(profile), |out, weight| {
        values(out, by_time.iter().map(|&(sample, weights)| amount(sample, weights, weight)))
    })
}

/// The page's columns.
fn weights(profile: &Profile) -> impl Iterator<Item = Weight> {
    [Weight::Samples].into_iter().chain((0..profile.facts.events.len()).map(Weight::Event))
}

/// The metrics as functions, since the page computes them for whatever is selected. They are made
/// of cpuperf's own formulas and of numbers, and hold nothing from the recording.
fn formulas(metrics: &[Derived]) -> String {
    let function = |metric: &Derived| {
        format!("(event) => {}", metric.expression(|place| format!("event({place})")))
    };
    format!("const formulas = [{}];", metrics.iter().map(function).collect::<Vec<_>>().join(", "))
}
