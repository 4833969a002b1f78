//! Top-down metrics as a tree, with its largest branch and what to do about that.

use super::definition::{qualify, Computation};
use std::collections::HashMap;

/// The least remainder, in points, that is worth a line. Intel's shares come in 255ths.
const LEAST_REMAINDER: f64 = 0.5;

/// The top-down metrics of one core type and one choice of modes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tree {
    /// The PMU and the modifiers, as in `cpu_core` or `:u`. Empty if there are neither.
    pub qualifier: String,
    /// Each node, followed by its descendants.
    pub nodes: Vec<Node>,
    /// What the largest branch means, and what to record next. Empty unless a whole level is there.
    pub advice: String,
}

/// A line of a [`Tree`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Node {
    /// Its place in the list given to [`Tree::all`]. `None` for what its siblings leave over.
    pub metric: Option<usize>,
    /// The metric's name without qualifiers, or `unaccounted`.
    pub name: String,
    /// 0 at the top.
    pub depth: usize,
    /// Its percentage, if it has one.
    pub value: Option<f64>,
    /// Whether it is on the way from the top through each level's largest node.
    pub largest: bool,
}

type Figure<'a> = (&'a Computation, Option<f64>);
type Children = HashMap<Option<usize>, Vec<usize>>;

/// Intel's tree has six levels. A node below this many, or in a circle, is shown at the top.
const MAX_LEVELS: usize = 32;

fn children(figures: &[Figure], members: &[usize]) -> Children {
    let definition = |place: usize| &figures[place].0.definition;
    let places: HashMap<_, _> =
        members.iter().rev().map(|&it| (&definition(it).name, it)).collect();
    let parent_of = |&child: &usize| places.get(definition(child).parent.as_ref()?).copied();
    let mut children = Children::new();
    for member in members {
        let is_too_deep = std::iter::successors(Some(*member), parent_of).nth(MAX_LEVELS).is_some();
        children.entry(parent_of(member).filter(|_| !is_too_deep)).or_default().push(*member);
    }
    children
}

impl Tree {
    /// The trees among some metrics, each given with its value.
    pub fn all(figures: &[(&Computation, Option<f64>)]) -> Vec<Self> {
        let key = |place: usize| (&figures[place].0.definition.pmu, &figures[place].0.letters);
        let mut rest =
            Vec::from_iter((0..figures.len()).filter(|&place| figures[place].0.definition.in_tree));
        let mut trees = Vec::new();
        while let Some(&first) = rest.first() {
            let members: Vec<usize>;
            (members, rest) = rest.into_iter().partition(|&place| key(place) == key(first));
            let (pmu, letters) = key(first);
            let qualifier = qualify(None, pmu.as_deref().unwrap_or_default(), letters);
            let mut tree = Self { qualifier, nodes: Vec::new(), advice: String::new() };
            tree.grow(figures, &children(figures, &members), None, 0, true);
            tree.advice = tree.advise(figures).unwrap_or_default();
            trees.push(tree);
        }
        trees
    }

    /// Adds the children of `parent`, and theirs.
    fn grow(
        &mut self,
        figures: &[Figure],
        by_parent: &Children,
        parent: Option<usize>,
        depth: usize,
        on_path: bool,
    ) {
        let children = by_parent.get(&parent).map_or(&[][..], Vec::as_slice);
        // With a share missing or impossible, any of the others could be mistaken for the largest.
        let values: Option<Vec<f64>> = children
            .iter()
            .map(|&child| figures[child].1.filter(|&value| !figures[child].0.is_impossible(value)))
            .collect();
        let is_level = parent.is_some()
            || children.iter().all(|&it| figures[it].0.definition.parent.is_none());
        let values = values.filter(|values| values.len() > 1 && is_level);
        let largest = values.as_ref().filter(|_| on_path).and_then(|values| {
            Some(*children.iter().zip(values).max_by(|a, b| a.1.total_cmp(b.1))?.0)
        });
        for &child in children {
            let (name, value) = (figures[child].0.definition.name.clone(), figures[child].1);
            let largest = largest == Some(child);
            self.nodes.push(Node { metric: Some(child), name, depth, value, largest });
            self.grow(figures, by_parent, Some(child), depth + 1, largest);
        }
        let whole = parent.map_or(Some(100.0), |parent| figures[parent].1);
        let values = values.filter(|_| children.iter().all(|&child| figures[child].0.adds_up));
        let value = whole.zip(values).map(|(whole, parts)| whole - parts.iter().sum::<f64>());
        if value.is_some_and(|remainder| remainder.abs() >= LEAST_REMAINDER) {
            self.nodes.push(Node {
                metric: None,
                name: "unaccounted".into(),
                depth,
                value,
                largest: false,
            });
        }
    }

    fn advise(&self, figures: &[Figure]) -> Option<String> {
        let path = self.nodes.iter().rev().filter(|node| node.largest);
        let path = Vec::from_iter(path.filter_map(|node| Some(figures[node.metric?].0)));
        let meaning = path.iter().map(|it| &it.definition).find(|it| !it.advice.is_empty())?;
        let event = path.iter().find_map(|it| {
            Some(qualify(it.definition.pmu.as_deref(), it.definition.record.as_ref()?, &it.letters))
        });
        let option = event.map(|event| format!(" -e {event}")).unwrap_or_default();
        Some(format!("{}: {}; `cpuperf record{option}` shows where", meaning.name, meaning.advice))
    }
}
