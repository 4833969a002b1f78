//! One page that needs no network. Its source is in `../page/`; this module gives it its data, whose
//! shape is in `data.d.ts` there.
//!
//! Words go in as JSON, which the page only ever shows as text. The numbers, which are most of the
//! size, go in as JSON that is gzipped and then in Base64.

mod diff;
mod listings;
mod profile;

pub use diff::html_diff;
pub use profile::{html, html_with_source};

use super::json::Object;
use crate::analysis::{Label, Tree};
use crate::model::{Attribution, Facts, Library, Rate, Table};
use base64::{
    engine::general_purpose::{GeneralPurpose, STANDARD},
    write::EncoderWriter,
};
use flate2::{write::GzEncoder, Compression};
use perfmon::text::for_terminal;
use serde_json::{json, Value};
use std::io::{self, BufWriter, Write};

const PAGE: &str = include_str!("../page/page.html");
const STYLE: &str = include_str!("../page/page.css");
/// The scripts of both kinds of page. They share one scope, and run in this order.
const SHARED: [&str; 8] = [
    include_str!("../page/text.js"),
    include_str!("../page/tree.js"),
    include_str!("../page/state.js"),
    include_str!("../page/shell.js"),
    include_str!("../page/search.js"),
    include_str!("../page/calls.js"),
    include_str!("../page/flame.js"),
    include_str!("../page/table.js"),
];

/// Writes the call tree, depth first. In the page, function 0 is the root and 1 marks a cut stack.
fn write_nodes(
    nodes: &mut Object<impl Write>,
    tree: &Tree,
    order: &[(u32, u32)],
) -> io::Result<()> {
    let labels = || order.iter().map(|&(node, _)| tree.label(node as usize));
    let function = |label| match label {
        Label::Root => 0,
        Label::CutShort => 1,
        Label::Function { index, .. } => index + 2,
    };
    let inlined = |label| u8::from(matches!(label, Label::Function { inlined: true, .. }));
    nodes.values("depth", order.iter().map(|&(_, depth)| depth))?;
    nodes.values("function", labels().map(function))?;
    nodes.values("inlined", labels().map(inlined))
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
    let selected = facts.selected_time();
    json!({
        "target": facts.target,
        "machine": facts.machine,
        "started": facts.started,
        "duration": facts.known_duration(),
        "timed": !facts.untimed,
        "knowsCpus": facts.knows_cpus(),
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
        "selected": facts.filter().map(|filter| {
            json!({"filter": filter, "from": selected.start, "to": selected.end})
        }),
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
