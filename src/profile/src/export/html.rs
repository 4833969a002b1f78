//! One page that needs no network. Its source is in `page/`; this file gives it its data.
//!
//! Words go in as JSON, which the page only ever shows as text. The numbers, which are most of the
//! size, go in as JSON that is gzipped and then in Base64.

use super::json::{list, object, values};
use crate::analysis::{self, amount, Change, Diff, Label, Selection, Tree, Weight};
use crate::model::{Attribution, Facts, Library, Profile, Rate, Table};
use base64::{
    engine::general_purpose::{GeneralPurpose, STANDARD},
    write::EncoderWriter,
};
use flate2::{write::GzEncoder, Compression};
use perfmon::linux::metrics::Derived;
use perfmon::text::for_terminal;
use serde_json::{json, Value};
use std::cmp::Reverse;
use std::io::{self, BufWriter, Write};

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SHARED: [&str; 5] = [
    include_str!("page/text.js"),
    include_str!("page/tree.js"),
    include_str!("page/shell.js"),
    include_str!("page/flame.js"),
    include_str!("page/table.js"),
];
const TIMELINE: &str = include_str!("page/timeline.js");
const PROFILE: &str = include_str!("page/profile.js");
const DIFF: &str = include_str!("page/diff.js");

/// Writes the call tree, depth first. In the page, function 0 is the root and 1 marks a cut stack.
fn write_nodes(out: &mut impl Write, tree: &Tree, order: &[(u32, u32)]) -> io::Result<()> {
    let labels = || order.iter().map(|&(node, _)| tree.label(node as usize));
    let function = |label| match label {
        Label::Root => 0,
        Label::CutShort => 1,
        Label::Function { index, .. } => index + 2,
    };
    let inlined = |label| u8::from(matches!(label, Label::Function { inlined: true, .. }));
    object(out, |nodes| {
        nodes.values("depth", order.iter().map(|&(_, depth)| depth))?;
        nodes.values("function", labels().map(function))?;
        nodes.values("inlined", labels().map(inlined))
    })
}

/// Writes the samples in order of time, a list for each field. `nodes` has each stack's node.
fn write_samples(out: &mut impl Write, profile: &Profile, nodes: &[usize]) -> io::Result<()> {
    let mut by_time: Vec<_> = profile.samples().collect();
    by_time.sort_by_key(|(sample, _)| sample.time);
    let samples = || by_time.iter().map(|(sample, _)| sample);
    let mut last = 0;
    let microseconds = samples().map(|sample| sample.time / 1000);
    let weights =
        [Weight::Samples].into_iter().chain((0..profile.facts.events.len()).map(Weight::Event));
    object(out, |fields| {
        fields
            .values("step", microseconds.map(|time| time - std::mem::replace(&mut last, time)))?;
        fields.values("cpu", samples().map(|sample| sample.cpu))?;
        fields.values("thread", samples().map(|sample| sample.thread.index()))?;
        fields.values("node", samples().map(|sample| nodes[sample.stack.index()]))?;
        list(fields.field("weights")?, weights, |out, weight| {
            values(out, by_time.iter().map(|&(sample, weights)| amount(sample, weights, weight)))
        })
    })
}

/// Writes a page with a flame graph, a timeline and a table of functions.
pub fn html(profile: &Profile, out: impl Write) -> io::Result<()> {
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

    let mut sources = vec![None; profile.functions.len()];
    for (_, frame) in profile.frames.iter() {
        let source = &mut sources[frame.function.index()];
        *source = source.or(frame.file.map(|file| file.index()));
    }
    let functions = profile.functions.iter();
    let threads = profile.threads.iter().map(|(_, thread)| {
        json!({"name": thread.name, "tid": thread.tid, "process": thread.process, "pid": thread.pid})
    });
    let metrics = selection.metrics();
    let described = metrics.iter().map(|Derived { name, metric, .. }| {
        json!({"name": name, "unit": metric.unit, "description": metric.description})
    });
    let words = json!({
        "metrics": described.collect::<Vec<_>>(),
        "run": run(&profile.facts),
        "gaps": analysis::gaps(profile),
        "caveats": analysis::caveats(profile),
        "mainWeight": main,
        "code": code(functions.map(|(_, it)| (&*it.name, &profile.libraries[it.library]))),
        "sources": sources,
        "files": profile.files.iter().map(|(_, path)| path).collect::<Vec<_>>(),
        "threads": threads.collect::<Vec<_>>(),
    });
    write_page(out, &[&formulas(&metrics), TIMELINE, PROFILE], words, |out| {
        object(out, |numbers| {
            write_nodes(numbers.field("nodes")?, &tree, &order)?;
            write_samples(numbers.field("samples")?, profile, &node_of)
        })
    })
}

/// The metrics as functions, since the page computes them for whatever is selected. They are made
/// of cpuperf's own formulas and of numbers, and hold nothing from the recording.
fn formulas(metrics: &[Derived]) -> String {
    let function = |metric: &Derived| {
        format!("(event) => {}", metric.expression(|place| format!("event({place})")))
    };
    format!("const formulas = [{}];", metrics.iter().map(function).collect::<Vec<_>>().join(", "))
}

/// Writes a page with a differential flame graph, and a table of the functions' changes.
pub fn html_diff(diff: &Diff, out: impl Write) -> io::Result<()> {
    let calls = diff.calls();
    let order = {
        let changes = calls.changes(0);
        calls.tree.walk(|node| Reverse((changes[node].before + changes[node].after).to_bits()))
    };
    let measures = diff.measures().iter().map(|it| json!({"name": it.name, "unit": it.unit}));
    let words = json!({
        "runs": diff.profiles().map(|profile| run(&profile.facts)),
        "gaps": diff.gaps(),
        "caveats": diff.caveats(),
        "whole": Vec::from_iter(diff.whole().into_iter().map(brief)),
        "perSecond": diff.is_per_second(),
        "measures": measures.collect::<Vec<_>>(),
        "code": code(diff.functions().iter().map(|it| (&*it.name, it.library))),
    });
    let measures = || 0..diff.measures().len();
    write_page(out, &[DIFF], words, |out| {
        object(out, |numbers| {
            write_nodes(numbers.field("nodes")?, &calls.tree, &order)?;
            list(numbers.field("calls")?, measures(), |out, measure| {
                let changes = calls.changes(measure);
                values(out, order.iter().map(|&(node, _)| brief(changes[node as usize])))
            })?;
            let functions = || diff.functions().iter();
            list(numbers.field("own")?, measures(), |out, measure| {
                values(out, functions().map(|function| brief(function.own[measure])))
            })?;
            list(numbers.field("total")?, measures(), |out, measure| {
                values(out, functions().map(|function| brief(function.total[measure])))
            })
        })
    })
}

/// A change as the page holds it.
fn brief(change: Change) -> (f64, f64, u8) {
    (change.before, change.after, change.significant.into())
}

fn run(facts: &Facts) -> Value {
    let events = facts.events.iter().map(|event| {
        json!({
            "name": event.name,
            "unit": event.unit,
            "scale": event.scale,
            "total": event.total,
            "charged": event.attribution != Attribution::TotalOnly,
            "approximate": event.attribution == Attribution::Follower,
        })
    });
    json!({
        "target": facts.target,
        "machine": facts.machine,
        "started": facts.started,
        "duration": facts.known_duration(),
        "timed": !facts.untimed,
        "hertz": if let Some(Rate::Frequency(hertz)) = facts.rate { Some(hertz) } else { None },
        "samples": facts.samples,
        "lost": facts.if_counted(facts.lost),
        "throttled": facts.throttled,
        "cutShort": facts.known_cut_short(),
        "cpuTime": facts.cpu_time,
        "coverage": facts.coverage(),
        "complete": facts.complete,
        "events": events.collect::<Vec<_>>(),
        "summary": facts.summary(),
    })
}

fn code<'a>(functions: impl Iterator<Item = (&'a str, &'a Library)>) -> Value {
    let mut libraries = Table::default();
    let (names, library_of): (Vec<_>, Vec<_>) =
        functions.map(|(name, library)| (name, libraries.intern(library.name()).index())).unzip();
    let libraries: Vec<_> = libraries.iter().map(|(_, name)| name).collect();
    json!({"names": names, "libraryOf": library_of, "libraries": libraries})
}

/// Where the page's numbers go.
type Packer<'a, W> = BufWriter<GzEncoder<EncoderWriter<'static, GeneralPurpose, &'a mut W>>>;

fn write_page<W: Write>(
    mut out: W,
    scripts: &[&str],
    mut words: Value,
    write_numbers: impl Fn(&mut Packer<W>) -> io::Result<()>,
) -> io::Result<()> {
    show_controls(&mut words);
    // The template alternates between markup and the name of what goes there.
    for (index, part) in PAGE.split("@@").enumerate() {
        match part {
            _ if index % 2 == 0 => out.write_all(part.as_bytes())?,
            "style" => out.write_all(STYLE.as_bytes())?,
            "script" => out.write_all([&SHARED, scripts].concat().join("\n").as_bytes())?,
            // With no `<`, nothing in a name can end the element or open a comment.
            "words" => out.write_all(words.to_string().replace('<', "\\u003c").as_bytes())?,
            "numbers" => {
                let base64 = EncoderWriter::new(&mut out, &STANDARD);
                let mut gzip = BufWriter::new(GzEncoder::new(base64, Compression::new(3)));
                write_numbers(&mut gzip)?;
                gzip.into_inner()?.finish()?.finish()?;
            }
            _ => unreachable!("the page has no part called {part}"),
        }
    }
    Ok(())
}

fn show_controls(value: &mut Value) {
    match value {
        Value::String(text) => *text = for_terminal(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(show_controls),
        Value::Object(fields) => fields.values_mut().for_each(show_controls),
        _ => {}
    }
}
