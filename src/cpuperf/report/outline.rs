//! Chooses the part of a call tree that fits a screen.

use cpuperf_profile::analysis::{Call, Weight};

/// A node that hands this much of its total to one child tells the reader nothing by itself.
const PASSES_ON: f64 = 0.99;

/// A node to show.
#[derive(Debug, PartialEq)]
pub struct Line {
    /// Its place in the list of calls.
    pub call: usize,
    /// How many of the nodes above it are shown.
    pub level: usize,
    /// How many nodes are left out between it and the nearest of those.
    pub skipped: usize,
}

/// The heaviest `limit` nodes, in the tree's order. If not all fit and `abridge` is set, long runs
/// of nodes that only pass their cost on, such as a runtime's start-up, first lose their middles.
pub fn outline(calls: &[Call], weight: Weight, limit: usize, abridge: bool) -> Vec<Line> {
    let total = |index: usize| calls[index].row.total.of(weight);
    // The heaviest child comes straight after its parent.
    let passes_on = |index: usize| {
        calls.get(index + 1).is_some_and(|next| next.depth > calls[index].depth)
            && total(index + 1) as f64 >= total(index) as f64 * PASSES_ON
    };
    let in_middle = |index: usize| index > 0 && (index - 1..=index + 1).all(passes_on);

    let mut chosen: Vec<usize> = (0..calls.len()).filter(|&index| total(index) > 0).collect();
    if chosen.len() > limit {
        chosen.retain(|&index| !(abridge && in_middle(index)));
        // The sort is stable, so a node is never chosen without those above it.
        chosen.sort_by_key(|&index| std::cmp::Reverse(total(index)));
        chosen.truncate(limit);
        chosen.sort_unstable();
    }

    // The depths of the shown nodes on the way to the current one.
    let mut shown_above: Vec<usize> = Vec::new();
    let mut chosen = chosen.into_iter().peekable();
    let mut lines = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        while shown_above.pop_if(|depth| *depth >= call.depth).is_some() {}
        if chosen.next_if_eq(&index).is_some() {
            let skipped = call.depth - shown_above.last().map_or(0, |depth| depth + 1);
            lines.push(Line { call: index, level: shown_above.len(), skipped });
            shown_above.push(call.depth);
        }
    }
    lines
}
