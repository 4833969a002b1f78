//! Folded stacks, for flame graph tools.

use super::remarks;
use crate::analysis::{columns, Label, Tree, Weight};
use crate::model::{Profile, Table};
use perfmon::text::for_terminal;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::iter::successors;

/// Writes a line `thread;outermost;...;innermost count` for each stack that has any `weight`.
pub fn folded(profile: &Profile, weight: Weight, mut out: impl Write) -> io::Result<()> {
    // Some readers skip comments and others do not. To those, these are stacks that weigh nothing.
    for remark in remarks(profile) {
        writeln!(out, "# {} 0", remark.replace(';', ","))?;
    }

    let mut tree = Tree::new();
    let node_of = tree
        .graft(profile, |frame| Label::Function { index: frame.function.index(), inlined: false });
    let mut thread_names = Table::default();
    let name_of: Vec<_> =
        profile.threads.iter().map(|(_, it)| thread_names.intern(frame_name(&it.name))).collect();
    let mut counts = BTreeMap::<_, u64>::new();
    for (sample, weights) in profile.samples() {
        if let Some(amount @ 1..) = columns(sample, weights).nth(weight.column()) {
            let key = (name_of[sample.thread.index()], node_of[sample.stack.index()]);
            *counts.entry(key).or_default() += amount;
        }
    }

    let names: Vec<_> = profile.functions.iter().map(|(_, it)| frame_name(&it.name)).collect();
    let mut path = Vec::new();
    for ((thread, node), count) in counts {
        out.write_all(thread_names[thread].as_bytes())?;
        path.extend(successors(Some(node), |&node| tree.parent(node)));
        for node in path.drain(..).rev().skip(1) {
            match tree.label(node) {
                Label::Function { index, .. } => write!(out, ";{}", names[index])?,
                label => write!(out, ";{}", label.name(profile))?,
            }
        }
        writeln!(out, " {count}")?;
    }
    Ok(())
}

/// The format has no quoting. A name must not hold the separator, begin a comment or be blank,
/// nor end in a number, which readers take for the first count of a differential line.
fn frame_name(name: &str) -> String {
    let name = for_terminal(name).trim().replace(';', ":");
    let name = match name.rsplit_once(char::is_whitespace) {
        Some((start, end)) if end.bytes().all(|it| it.is_ascii_digit() || it == b'.') => {
            format!("{start}_{end}")
        }
        _ => name,
    };
    match name.chars().next() {
        None => "[no name]".into(),
        Some('#') => format!("\\{name}"),
        Some(_) => name,
    }
}
