//! The shape of a call tree: stacks merged wherever they pass through the same functions.

use super::counts::{Amount, Counts};
use crate::model::{Frame, Id, Profile};
use rustc_hash::FxHashMap;

/// The name of the frame that stands in for callers that could not be found.
pub(crate) const CUT_SHORT: &str = "[cut short]";

/// What a node stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Label {
    Root,
    CutShort,
    /// `index` is into whichever list of functions the tree was built from.
    Function {
        index: usize,
        inlined: bool,
    },
}

impl Label {
    pub fn of(frame: &Frame) -> Self {
        Self::Function { index: frame.function.index(), inlined: frame.inlined }
    }

    /// Its name, in a tree that was built from `profile`'s functions.
    pub fn name(self, profile: &Profile) -> &str {
        match self {
            Self::Root => "all",
            Self::CutShort => CUT_SHORT,
            Self::Function { index, .. } => &profile.functions[Id::new(index)].name,
        }
    }
}

/// Nodes are numbered from [`Tree::ROOT`], each after its parent.
pub(crate) struct Tree {
    nodes: Vec<(usize, Label)>,
    children: FxHashMap<(usize, Label), usize>,
}

impl Tree {
    pub const ROOT: usize = 0;

    pub fn new() -> Self {
        Self { nodes: vec![(Self::ROOT, Label::Root)], children: FxHashMap::default() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn label(&self, node: usize) -> Label {
        self.nodes[node].1
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        (node != Self::ROOT).then(|| self.nodes[node].0)
    }

    /// The child of `parent` that has `label`, which is added if need be.
    pub fn child(&mut self, parent: usize, label: Label) -> usize {
        *self.children.entry((parent, label)).or_insert_with(|| {
            self.nodes.push((parent, label));
            self.nodes.len() - 1
        })
    }

    /// Adds all of `profile`'s stacks, and gives the node of each. A frame with no label stays in
    /// its caller's node.
    pub fn graft<L: Into<Option<Label>>>(
        &mut self,
        profile: &Profile,
        label: impl Fn(&Frame) -> L,
    ) -> Vec<usize> {
        let mut node_of: Vec<usize> = Vec::with_capacity(profile.stacks.len());
        for (_, stack) in profile.stacks.iter() {
            let parent = match stack.caller {
                Some(caller) => node_of[caller.index()],
                None if stack.cut_short => self.child(Self::ROOT, Label::CutShort),
                None => Self::ROOT,
            };
            let label = label(&profile.frames[stack.frame]).into();
            node_of.push(label.map_or(parent, |label| self.child(parent, label)));
        }
        node_of
    }

    /// Moves the rows of stacks to their nodes.
    pub fn gather<T: Amount>(
        &self,
        by_stack: &Counts<T>,
        stacks_and_nodes: impl IntoIterator<Item = (usize, usize)>,
    ) -> Counts<T> {
        let mut by_node = Counts::new(self.len(), by_stack.width());
        for (stack, node) in stacks_and_nodes {
            by_node.add_from(node, by_stack, stack);
        }
        by_node
    }

    /// Every node with its depth, depth first, and siblings in the order of `rank`.
    pub fn walk<R: Ord>(&self, rank: impl Fn(usize) -> R) -> Vec<(usize, usize)> {
        let mut ranked: Vec<usize> = (1..self.len()).collect();
        ranked.sort_by_cached_key(|&node| rank(node));
        let mut first_child = vec![None; self.len()];
        let mut next_sibling = first_child.clone();
        for &node in ranked.iter().rev() {
            next_sibling[node] = first_child[self.nodes[node].0].replace(node);
        }

        let mut order = Vec::with_capacity(self.len());
        let mut pending = vec![(Self::ROOT, 0)];
        while let Some((node, depth)) = pending.pop() {
            order.push((node, depth));
            pending.extend(next_sibling[node].map(|sibling| (sibling, depth)));
            pending.extend(first_child[node].map(|child| (child, depth + 1)));
        }
        order
    }
}
