//! An annotation as programs read it.

use crate::output::Output;
use crate::recording::scaled;
use cpuperf_profile::analysis::{Cost, Selection, Weight};
use cpuperf_profile::annotate::{skid, Annotation, Line};
use perfmon::gap::Gap;
use serde::Serialize;
use serde_json::Number;
use std::collections::BTreeMap;
use std::io::{self, Write};

#[derive(Serialize)]
struct Document<'a> {
    name: &'a str,
    library: &'a str,
    #[serde(flatten)]
    own: Own<'a>,
    skid: String,
    gaps: &'a [Gap],
    lines: Vec<LineJson<'a>>,
    instructions: Vec<InstructionJson<'a>>,
}

#[derive(Serialize)]
struct Own<'a> {
    #[serde(rename = "self")]
    samples: u64,
    counters: BTreeMap<&'a str, Option<Number>>,
}

#[derive(Serialize)]
struct LineJson<'a> {
    file: Option<&'a str>,
    line: u32,
    function: &'a str,
    text: Option<&'a str>,
    #[serde(flatten)]
    own: Own<'a>,
}

#[derive(Serialize)]
struct InstructionJson<'a> {
    address: u64,
    text: &'a str,
    file: Option<&'a str>,
    line: u32,
    inlined: &'a [String],
    loop_depth: usize,
    #[serde(flatten)]
    own: Own<'a>,
}

pub fn write(
    selection: &Selection,
    annotation: &Annotation,
    weight: Weight,
    gaps: &[Gap],
    out: &mut Output,
) -> io::Result<()> {
    let own = |cost: &Cost| Own {
        samples: cost.of(Weight::Samples),
        counters: (selection.counters())
            .map(|(weight, event)| (&*event.name, scaled(cost.of(weight), event.scale)))
            .collect(),
    };
    let file = |line: &Line| line.file.map(|file| &*annotation.files[file].path);
    let lines = annotation.lines.iter().map(|line| LineJson {
        file: file(line),
        line: line.line,
        function: &line.function,
        text: line.text.as_deref(),
        own: own(&line.own),
    });
    let instructions = annotation.instructions.iter().map(|instruction| InstructionJson {
        address: instruction.address,
        text: &instruction.text,
        file: file(&annotation.lines[instruction.line]),
        line: annotation.lines[instruction.line].line,
        inlined: &instruction.inlined,
        loop_depth: instruction.loops.chars().count(),
        own: own(&instruction.own),
    });
    let document = Document {
        name: &annotation.name,
        library: &annotation.library,
        own: own(&annotation.own),
        skid: skid(&selection.profile().facts, weight),
        gaps,
        lines: lines.collect(),
        instructions: instructions.collect(),
    };
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}
