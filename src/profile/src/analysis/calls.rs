//! Call trees: the whole, the part below a function, and the paths that lead to one.

use super::rollup::inclusive;
use super::{Cost, Counts, Label, Row, Selection, Tree, Weight};
use crate::model::{Id, Stack};
use std::cmp::Reverse;

/// One node of a call tree, in a list that is depth first with the heaviest sibling first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call<'a> {
    /// How many nodes are above it.
    pub depth: usize,
    /// Whether the function was inlined here.
    pub inlined: bool,
    /// The function, and the cost of the samples that take this path.
    pub row: Row<'a>,
}

impl<'a> Selection<'a> {
    /// The whole tree, from the outermost callers down. Stacks that were cut short are under a
    /// node of their own.
    pub fn call_tree(&self, order: Weight) -> Vec<Call<'a>> {
        let mut tree = Tree::new();
        let node_of = tree.graft(self.profile, Label::of);
        self.list_downwards(&tree, node_of.into_iter().enumerate(), order)
    }

    /// What the functions called `name` call, and so on down.
    pub fn callees(&self, name: &str, order: Weight) -> Vec<Call<'a>> {
        let named = self.frames_named(name);
        let mut tree = Tree::new();
        let mut node_of: Vec<Option<usize>> = Vec::with_capacity(self.profile.stacks.len());
        for (_, stack) in self.profile.stacks.iter() {
            let parent = (stack.caller.and_then(|caller| node_of[caller.index()]))
                .or(named[stack.frame.index()].then_some(Tree::ROOT));
            node_of.push(parent.map(|parent| tree.child(parent, self.label(stack))));
        }
        let nodes = node_of.into_iter().enumerate();
        self.list_downwards(&tree, nodes.filter_map(|(stack, node)| Some((stack, node?))), order)
    }

    /// What calls the functions called `name`, and so on up for `levels` levels. Each node has
    /// the part of those functions' own and total cost that came by its path. Where they recurse,
    /// the path is that of the outermost call.
    pub fn callers(&self, name: &str, levels: usize, order: Weight) -> Vec<Call<'a>> {
        let profile = self.profile;
        let named = self.frames_named(name);
        let mut tree = Tree::new();
        // For each stack that passes through the function: where it first does, and the node at
        // which the path up from there ends.
        let mut entries: Vec<Option<(Id<Stack>, usize)>> = Vec::with_capacity(profile.stacks.len());
        for (id, stack) in profile.stacks.iter() {
            let inherited = stack.caller.and_then(|caller| entries[caller.index()]);
            entries.push(inherited.or_else(|| {
                named[stack.frame.index()].then(|| {
                    let path = (profile.frames_of(id))
                        .map(|frame| Label::of(&profile.frames[frame]))
                        .chain(stack.cut_short.then_some(Label::CutShort))
                        .take(levels.saturating_add(1));
                    (id, path.fold(Tree::ROOT, |node, label| tree.child(node, label)))
                })
            }));
        }

        let below = inclusive(profile, &self.by_stack);
        let mut own = Counts::new(tree.len(), self.by_stack.width());
        let mut total = own.clone();
        for ((id, stack), entry) in profile.stacks.iter().zip(entries) {
            let Some((first, node)) = entry else { continue };
            if named[stack.frame.index()] {
                own.add_from(node, &self.by_stack, id.index());
            }
            if first == id {
                total.add_from(node, &below, id.index());
            }
        }
        let parent = |node| tree.parent(node);
        self.list(&tree, &own.inclusive(parent), &total.inclusive(parent), order)
    }

    fn label(&self, stack: &Stack) -> Label {
        Label::of(&self.profile.frames[stack.frame])
    }

    fn frames_named(&self, name: &str) -> Vec<bool> {
        let frames = self.profile.frames.iter();
        frames.map(|(_, frame)| self.profile.functions[frame.function].name == name).collect()
    }

    fn list_downwards(
        &self,
        tree: &Tree,
        stacks_and_nodes: impl IntoIterator<Item = (usize, usize)>,
        order: Weight,
    ) -> Vec<Call<'a>> {
        let own = tree.gather(&self.by_stack, stacks_and_nodes);
        self.list(tree, &own, &own.inclusive(|node| tree.parent(node)), order)
    }

    fn list(&self, tree: &Tree, own: &Counts, total: &Counts, order: Weight) -> Vec<Call<'a>> {
        let profile = self.profile;
        let call = |(node, depth): (usize, usize)| {
            let total = Some(Cost(total.row(node).to_vec())).filter(|cost| !cost.is_zero())?;
            let (library, inlined) = match tree.label(node) {
                Label::Root => return None,
                Label::CutShort => ("", false),
                Label::Function { index, inlined } => {
                    (profile.libraries[profile.functions[Id::new(index)].library].name(), inlined)
                }
            };
            let (name, own) = (tree.label(node).name(profile), Cost(own.row(node).to_vec()));
            let row = Row { name: name.into(), within: library.into(), own, total };
            Some(Call { depth: depth - 1, inlined, row })
        };
        let walk = tree.walk(|node| Reverse(total.row(node)[order.column()]));
        walk.into_iter().filter_map(call).collect()
    }
}
