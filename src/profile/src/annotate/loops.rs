//! Finds the loops in a function's instructions.
//!
//! A jump backwards is not enough: compilers put rare paths at the end, from where they jump back.
//! A loop is a jump to an instruction that a depth-first walk is still inside, with all that leads
//! to the jump from there. Inner loops are found first and then count as one node, as in Havlak's
//! algorithm, so the work is nearly linear.

use crate::disassemble::{Decoded, Flow};

/// Loops that are nested more deeply get no mark of their own.
const MAX_MARKS: usize = 6;

/// Parts of the names of functions that do not return. What follows a call of one is unrelated code.
/// Go's `morestack` does return, to a jump that would make a loop of every function.
const NO_RETURN: [&str; 10] = [
    "abort",
    "assert_fail",
    "chk_fail",
    "_Unwind_Resume",
    "throw",
    "panic",
    "longjmp",
    "_failed",
    "index_fail",
    "runtime.morestack",
];

/// The marks of each of `code`, as [`Instruction::loops`](super::Instruction::loops) has them.
pub(super) fn marks<'a>(
    code: &[(u64, Decoded)],
    target: impl Fn(&Decoded) -> Option<&'a str>,
) -> Vec<String> {
    let heads = Loops::of(&successors(code, target));
    let paths = Vec::from_iter((0..code.len()).map(|node| heads.path(node)));
    let marks = paths.iter().enumerate().map(|(index, path)| {
        let mark = |(depth, head): (usize, &usize)| {
            let is_in =
                |other: Option<usize>| paths.get(other?)?.get(depth).filter(|&it| it == head);
            match (is_in(index.checked_sub(1)), is_in(Some(index + 1))) {
                (None, None) => '─',
                (None, Some(_)) => '┌',
                (Some(_), None) => '└',
                (Some(_), Some(_)) => '│',
            }
        };
        path.iter().enumerate().map(mark).collect()
    });
    marks.collect()
}

/// For each instruction, those that can run next. A jump through a register, as of a `switch`, goes
/// to one more node, from which all code is reached that nothing else leads to.
fn successors<'a>(
    code: &[(u64, Decoded)],
    target: impl Fn(&Decoded) -> Option<&'a str>,
) -> Vec<Vec<usize>> {
    let table = code.len();
    let mut edges = Vec::from_iter(code.iter().enumerate().map(|(index, (_, decoded))| {
        let ends = |name: &str| NO_RETURN.iter().any(|part| name.contains(part));
        let goes_on = match decoded.flow {
            Flow::Call => !target(decoded).is_some_and(ends),
            flow => matches!(flow, Flow::Next | Flow::Branch),
        };
        let jump = match (decoded.flow, decoded.target) {
            (Flow::Jump | Flow::Branch, Some(to)) => code.binary_search_by_key(&to, |it| it.0).ok(),
            (Flow::Jump, None) if decoded.operand.is_none() => Some(table),
            _ => None,
        };
        Vec::from_iter(
            Some(index + 1).filter(|&next| goes_on && next < table).into_iter().chain(jump),
        )
    }));
    let mut is_target = vec![false; table + 1];
    for (from, to) in edges.iter().enumerate() {
        to.iter().filter(|&&to| to != from + 1).for_each(|&to| is_target[to] = true);
    }
    let (mut cases, mut is_reached) = (Vec::new(), true);
    for (index, (_, decoded)) in code.iter().enumerate() {
        is_reached |= is_target[index];
        if !is_reached && decoded.is_padding() {
            edges[index].clear();
            continue;
        }
        cases.extend((!is_reached).then_some(index));
        is_reached = edges[index].contains(&(index + 1));
    }
    edges.push(cases);
    edges
}

struct Loops {
    /// For each node, the head of the innermost loop that it is in, other than one that it heads.
    outer: Vec<Option<usize>>,
    is_head: Vec<bool>,
    /// For each head, the outermost heads down to itself.
    paths: Vec<Vec<usize>>,
}

impl Loops {
    fn of(successors: &[Vec<usize>]) -> Self {
        let count = successors.len();
        let (order, spans) = depth_first(successors);
        let is_under = |node: usize, head: usize| spans[head].contains(&spans[node].start);
        let mut predecessors = vec![Vec::new(); count];
        for (from, to) in successors.iter().enumerate() {
            to.iter().for_each(|&to| predecessors[to].push(from));
        }
        let (mut outer, mut is_head) = (vec![None; count], vec![false; count]);
        // Leads from a node towards the head of the outermost loop that it is known to be in.
        let mut merged = Vec::from_iter(0..count);
        for &head in order.iter().rev() {
            let mut work = predecessors[head].clone();
            while let Some(mut node) = work.pop() {
                if !is_under(node, head) {
                    continue;
                }
                is_head[head] = true;
                while merged[node] != node {
                    merged[node] = merged[merged[node]];
                    node = merged[node];
                }
                if node != head {
                    (merged[node], outer[node]) = (head, Some(head));
                    work.extend(&predecessors[node]);
                }
            }
        }
        let mut paths = vec![Vec::new(); count];
        for &head in order.iter().filter(|&&node| is_head[node]) {
            let mut path = outer[head].map_or(Vec::new(), |outer: usize| paths[outer].clone());
            path.push(head);
            path.truncate(MAX_MARKS);
            paths[head] = path;
        }
        Self { outer, is_head, paths }
    }

    /// The heads of the loops that `node` is in, outermost first.
    fn path(&self, node: usize) -> &[usize] {
        let head = if self.is_head[node] { Some(node) } else { self.outer[node] };
        head.map_or(&[], |head| &self.paths[head])
    }
}

/// The nodes in the order of a depth-first walk, and for each the places in that order of it and
/// its descendants.
fn depth_first(successors: &[Vec<usize>]) -> (Vec<usize>, Vec<std::ops::Range<usize>>) {
    let (mut order, mut spans) = (Vec::new(), vec![0..0; successors.len()]);
    let mut is_seen = vec![false; successors.len()];
    // The last node stands for jump tables, and is no way into the function.
    let mut stack = vec![(None, (0..successors.len() - 1).collect::<Vec<_>>().into_iter())];
    while let Some((node, next)) = stack.last_mut() {
        match next.find(|&next| !is_seen[next]) {
            Some(next) => {
                (is_seen[next], spans[next].start) = (true, order.len());
                order.push(next);
                stack.push((Some(next), successors[next].clone().into_iter()));
            }
            None => {
                node.iter().for_each(|&node| spans[node].end = order.len());
                stack.pop();
            }
        }
    }
    (order, spans)
}
