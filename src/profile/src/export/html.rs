//! One page that needs no network. Its source is in `page/`; this file gives it its data.
//!
//! Words go in as JSON, which the page only ever shows as text. The numbers, which are most of the
//! size, go in as JSON that is gzipped and then in Base64.

use crate::analysis::{caveats, columns, Change, Diff, Label, Selection, Tree};
use crate::model::{Attribution, Facts, Library, Profile, Rate, Table};
use base64::{engine::general_purpose::STANDARD, write::EncoderWriter};
use flate2::{write::GzEncoder, Compression};
use perfmon::linux::metrics::Derived;
use perfmon::text::for_terminal;
use serde::Serialize;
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

/// The call tree, depth first. In the page, function 0 is the root and 1 marks a cut stack.
#[derive(Default, Serialize)]
struct Nodes {
    depth: Vec<usize>,
    function: Vec<usize>,
    inlined: Vec<u8>,
}

impl Nodes {
    fn new(tree: &Tree, order: &[(usize, usize)]) -> Self {
        let mut nodes = Self::default();
        for &(node, depth) in order {
            let (function, inlined) = match tree.label(node) {
                Label::Root => (0, false),
                Label::CutShort => (1, false),
                Label::Function { index, inlined } => (index + 2, inlined),
            };
            nodes.depth.push(depth);
            nodes.function.push(function);
            nodes.inlined.push(inlined.into());
        }
        nodes
    }
}

/// The samples in order of time, a list for each field.
#[derive(Default, Serialize)]
struct Samples {
    /// Microseconds since the one before.
    step: Vec<u64>,
    cpu: Vec<u32>,
    thread: Vec<usize>,
    node: Vec<usize>,
    /// A list for the samples, and one for each event.
    weights: Vec<Vec<u64>>,
}

/// Writes a page with a flame graph, a timeline and a table of functions.
pub fn html(profile: &Profile, out: impl Write) -> io::Result<()> {
    #[derive(Serialize)]
    struct Numbers {
        nodes: Nodes,
        samples: Samples,
    }

    let selection = Selection::all(profile);
    let main = selection.main_weight().column();
    let mut tree = Tree::new();
    let node_of = tree.graft(profile, Label::of);
    let own = tree.gather(selection.by_stack(), node_of.iter().copied().enumerate());
    let total = own.inclusive(|node| tree.parent(node));
    let order = tree.walk(|node| Reverse(total.row(node)[main]));
    let mut place = vec![0; order.len()];
    order.iter().enumerate().for_each(|(index, &(node, _))| place[node] = index);

    let mut by_time: Vec<_> = profile.samples().collect();
    by_time.sort_by_key(|(sample, _)| sample.time);
    let mut samples = Samples { weights: vec![Vec::new(); own.width()], ..Default::default() };
    let mut last = 0;
    for (sample, weights) in by_time {
        let time = sample.time / 1000;
        samples.step.push(time - std::mem::replace(&mut last, time));
        samples.cpu.push(sample.cpu);
        samples.thread.push(sample.thread.index());
        samples.node.push(place[node_of[sample.stack.index()]]);
        samples.weights.iter_mut().zip(columns(sample, weights)).for_each(|(to, it)| to.push(it));
    }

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
        "caveats": caveats(profile),
        "mainWeight": main,
        "code": code(functions.map(|(_, it)| (&*it.name, &profile.libraries[it.library]))),
        "sources": sources,
        "files": profile.files.iter().map(|(_, path)| path).collect::<Vec<_>>(),
        "threads": threads.collect::<Vec<_>>(),
    });
    let numbers = Numbers { nodes: Nodes::new(&tree, &order), samples };
    write_page(out, &[&formulas(&metrics), TIMELINE, PROFILE], words, &numbers)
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
    /// For each measure, a list of `(before, after, significant)`.
    type Changes = Vec<Vec<(f64, f64, u8)>>;
    #[derive(Serialize)]
    struct Numbers {
        nodes: Nodes,
        calls: Changes,
        own: Changes,
        total: Changes,
    }

    let by_measure = |rows: Vec<&Vec<Change>>| -> Changes {
        let brief = |it: Change| (it.before, it.after, it.significant.into());
        let list = |measure: usize| rows.iter().map(|row| brief(row[measure])).collect();
        (0..diff.measures().len()).map(list).collect()
    };
    let (tree, calls) = diff.calls();
    let order = tree.walk(|node| Reverse((calls[node][0].before + calls[node][0].after) as u64));
    let numbers = Numbers {
        nodes: Nodes::new(&tree, &order),
        calls: by_measure(order.iter().map(|&(node, _)| &calls[node]).collect()),
        own: by_measure(diff.functions().iter().map(|function| &function.own).collect()),
        total: by_measure(diff.functions().iter().map(|function| &function.total).collect()),
    };
    let measures = diff.measures().iter().map(|it| json!({"name": it.name, "unit": it.unit}));
    let words = json!({
        "runs": diff.profiles().map(|profile| run(&profile.facts)),
        "caveats": diff.caveats(),
        "measures": measures.collect::<Vec<_>>(),
        "code": code(diff.functions().iter().map(|it| (&*it.name, it.library))),
    });
    write_page(out, &[DIFF], words, &numbers)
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
        "duration": facts.duration,
        "hertz": if let Some(Rate::Frequency(hertz)) = facts.rate { Some(hertz) } else { None },
        "samples": facts.samples,
        "lost": facts.if_counted(facts.lost),
        "throttled": facts.throttled,
        "cutShort": facts.cut_short,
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

fn write_page(
    mut out: impl Write,
    scripts: &[&str],
    mut words: Value,
    numbers: &impl Serialize,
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
                serde_json::to_writer(&mut gzip, numbers)?;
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
