//! The shape of a call tree: stacks merged wherever they pass through the same functions.

use super::preorder::Preorder;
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
        index: u32,
        inlined: bool,
    },
}

impl Label {
    pub fn of(frame: &Frame) -> Self {
        Self::Function { index: frame.function.index() as u32, inlined: frame.inlined }
    }

    /// The function at `index`, whether it was called or inlined.
    pub fn function(index: usize) -> Self {
        Self::Function { index: index as u32, inlined: false }
    }

    /// Its name, in a tree that was built from `profile`'s functions.
    pub fn name(self, profile: &Profile) -> &str {
        match self {
            Self::Root => "all",
            Self::CutShort => CUT_SHORT,
            Self::Function { index, .. } => &profile.functions[Id::new(index as usize)].name,
        }
    }
}

/// Nodes are numbered from [`Tree::ROOT`], each after its parent.
pub(crate) struct Tree {
    nodes: Vec<Node>,
    /// Most nodes have one child, so only the others are hashed, by parent and label.
    later_children: FxHashMap<(u32, Label), u32>,
}

#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    /// 0 if it has none.
    first_child: u32,
    label: Label,
}

impl Tree {
    pub const ROOT: usize = 0;

    pub fn new() -> Self {
        let root = Node { parent: 0, first_child: 0, label: Label::Root };
        Self { nodes: vec![root], later_children: FxHashMap::default() }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn label(&self, node: usize) -> Label {
        self.nodes[node].label
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        (node != Self::ROOT).then(|| self.nodes[node].parent as usize)
    }

    /// The child of `parent` that has `label`, which is added if need be.
    pub fn child(&mut self, parent: usize, label: Label) -> usize {
        let next = u32::try_from(self.len()).expect("a tree has fewer than 2^32 nodes");
        let child = match self.nodes[parent].first_child {
            0 => {
                self.nodes[parent].first_child = next;
                next
            }
            first if self.label(first as usize) == label => first,
            _ => *self.later_children.entry((parent as u32, label)).or_insert(next),
        };
        if child == next {
            self.nodes.push(Node { parent: parent as u32, first_child: 0, label });
        }
        child as usize
    }

    /// Adds all of `profile`'s stacks, and gives the node of each. A frame with no label stays in
    /// its caller's node.
    pub fn add_stacks<L: Into<Option<Label>>>(
        &mut self,
        profile: &Profile,
        label: impl Fn(&Frame) -> L,
    ) -> Vec<usize> {
        self.add_stacks_by_id(profile, |frame| label(&profile.frames[frame]))
    }

    /// As [`add_stacks`](Self::add_stacks), for labels that tell frames apart.
    pub fn add_stacks_by_id<L: Into<Option<Label>>>(
        &mut self,
        profile: &Profile,
        label: impl Fn(Id<Frame>) -> L,
    ) -> Vec<usize> {
        let mut node_of: Vec<usize> = Vec::with_capacity(profile.stacks.len());
        self.nodes.reserve(profile.stacks.len() + 1);
        for (_, stack) in profile.stacks.iter() {
            let parent = match stack.caller {
                Some(caller) => node_of[caller.index()],
                None if stack.cut_short => self.child(Self::ROOT, Label::CutShort),
                None => Self::ROOT,
            };
            let label = label(stack.frame).into();
            node_of.push(label.map_or(parent, |label| self.child(parent, label)));
        }
        node_of
    }

    /// Every node with its depth, depth first, and siblings in the order of `rank`.
    pub fn walk<R: Ord>(&self, rank: impl Fn(usize) -> R) -> Vec<(u32, u32)> {
        let sort = |nodes: &mut [u32]| nodes.sort_by_cached_key(|&node| rank(node as usize));
        let mut depths: Vec<u32> = Vec::with_capacity(self.len());
        Preorder::new(self.len(), |node| self.parent(node), sort).arrange(|node| {
            depths.push(self.parent(node).map_or(0, |parent| depths[parent] + 1));
            (node as u32, depths[node])
        })
    }
}
