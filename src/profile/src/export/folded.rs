//! Folded stacks, for flame graph tools.

use super::remarks;
use crate::analysis::{amount, Label, Tree, Weight, CUT_SHORT};
use crate::model::{Profile, Table};
use perfmon::text::for_terminal;
use std::io::{self, Write};
use std::iter::successors;

/// Writes a line `thread;outermost;...;innermost count` for each stack that has any `weight`.
pub fn folded(profile: &Profile, weight: Weight, mut out: impl Write) -> io::Result<()> {
    let counted = match weight {
        Weight::Event(event) => profile.facts.events.get(event),
        Weight::Samples => None,
    };
    let counted = counted.map(|event| format!("counts: of {}", for_terminal(&event.name)));
    // Some readers skip comments, and the others take each for a stack that weighs nothing.
    for remark in remarks(profile).into_iter().chain(counted) {
        writeln!(out, "# {} 0", remark.replace(';', ","))?;
    }

    let mut tree = Tree::new();
    let node_of = tree.add_stacks(profile, |frame| Label::function(frame.function.index()));
    let mut thread_names = Table::default();
    let name_of: Vec<_> =
        profile.threads.iter().map(|(_, it)| thread_names.intern(frame_name(&it.name))).collect();
    let mut amounts = Vec::with_capacity(profile.samples().len());
    for (sample, weights) in profile.samples() {
        let line = (name_of[sample.thread.index()], node_of[sample.stack.index()] as u32);
        amounts.extend(Some((line, amount(sample, weights, weight))).filter(|it| it.1 > 0));
    }
    amounts.sort_unstable_by_key(|&(line, _)| line);

    let names: Vec<_> = profile.functions.iter().map(|(_, it)| frame_name(&it.name)).collect();
    let (mut path, mut text) = (Vec::new(), String::new());
    for same in amounts.chunk_by(|a, b| a.0 == b.0) {
        let (thread, node) = same[0].0;
        text.clone_from(&thread_names[thread]);
        path.extend(successors(Some(node as usize), |&node| tree.parent(node)));
        for node in path.drain(..).rev() {
            match tree.label(node) {
                Label::Root => {}
                Label::CutShort => text.extend([";", CUT_SHORT]),
                Label::Function { index, .. } => text.extend([";", &names[index as usize]]),
            }
        }
        let count = same.iter().map(|it| it.1).fold(0, u64::saturating_add);
        writeln!(out, "{text} {count}")?;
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
