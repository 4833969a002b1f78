//! The page of two recordings.

use super::{code, run, write_nodes, write_page};
use crate::analysis::{Change, Diff};
use crate::export::json::{list, object, values};
use serde_json::json;
use std::cmp::Reverse;
use std::io::{self, Write};

const SCRIPT: &str = include_str!("../page/diff.js");

/// Writes a page with a differential flame graph, and a table of the functions' changes.
pub fn html_diff(diff: &Diff, out: impl Write) -> io::Result<()> {
    let (calls, main) = (diff.calls(), diff.main_measure());
    let order = {
        let changes = calls.changes(main);
        calls.tree.walk(|node| Reverse((changes[node].before + changes[node].after).to_bits()))
    };
    let measures = diff.measures().iter().map(|it| json!({"name": it.name, "unit": it.unit}));
    let words = json!({
        "runs": diff.profiles().map(|profile| run(&profile.facts)),
        "gaps": diff.gaps(),
        "caveats": diff.caveats(),
        "whole": Vec::from_iter(diff.whole().into_iter().map(brief)),
        "mainWeight": main,
        "perSecond": diff.is_per_second(),
        "measures": measures.collect::<Vec<_>>(),
        "code": code(diff.functions().iter().map(|it| (&*it.name, it.library))),
    });
    let measures = || 0..diff.measures().len();
    write_page(out, &[SCRIPT], words, |out| {
        object(out, |numbers| {
            object(numbers.field("nodes")?, |nodes| write_nodes(nodes, &calls.tree, &order))?;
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
