//! Call trees: the whole, the part below a function, and the paths that lead to one.
//!
//! With [`Inlined::InCaller`], inlined functions get no nodes, except the one that was asked for.

use super::rollup::inclusive;
use super::{Cost, Counts, Inlined, Label, Row, Selection, Tree, Weight};
use crate::model::{Frame, Id, Stack};
use std::cmp::Reverse;
use std::iter::successors;
use std::sync::Arc;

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
    pub fn call_tree(&self, inlined: Inlined, order: Weight) -> Vec<Call<'a>> {
        let mut tree = Tree::new();
        let node_of = tree.add_stacks(self.profile, |frame| label(frame, inlined));
        self.list_downwards(&tree, node_of.into_iter().enumerate(), order)
    }

    /// What the functions called `name` call, and so on down.
    pub fn callees(&self, name: &str, inlined: Inlined, order: Weight) -> Vec<Call<'a>> {
        let named = self.frames_named(name);
        let mut tree = Tree::new();
        let mut node_of: Vec<Option<usize>> = Vec::with_capacity(self.profile.stacks.len());
        for (_, stack) in self.profile.stacks.iter() {
            let frame = &self.profile.frames[stack.frame];
            node_of.push(match stack.caller.and_then(|caller| node_of[caller.index()]) {
                Some(parent) => {
                    Some(label(frame, inlined).map_or(parent, |it| tree.child(parent, it)))
                }
                None => named[stack.frame.index()].then(|| tree.child(Tree::ROOT, top(frame))),
            });
        }
        let nodes = node_of.into_iter().enumerate();
        self.list_downwards(&tree, nodes.filter_map(|(stack, node)| Some((stack, node?))), order)
    }

    /// What calls the functions called `name`, and so on up for `levels` levels. Each node has
    /// the part of those functions' own and total cost that came by its path. Where they recurse,
    /// the path is that of the outermost call.
    pub fn callers(
        &self,
        name: &str,
        levels: usize,
        inlined: Inlined,
        order: Weight,
    ) -> Vec<Call<'a>> {
        /// What is known of a stack, once it is known of its caller.
        #[derive(Clone, Copy, Default)]
        struct Place {
            /// The nearest stack, this or an outer one, whose innermost frame gets a node.
            shown: Option<Id<Stack>>,
            /// If it passes through the function: the node at which the path up from there ends.
            end: Option<usize>,
            /// Whether its samples are the function's own.
            inside: bool,
        }

        let profile = self.profile;
        let frame_of = |stack: Id<Stack>| &profile.frames[profile.stacks[stack].frame];
        let named = self.frames_named(name);
        let mut tree = Tree::new();
        let mut places: Vec<Place> = Vec::with_capacity(profile.stacks.len());
        let mut entries = Vec::new();
        for (id, stack) in profile.stacks.iter() {
            let mut place = stack.caller.map(|caller| places[caller.index()]).unwrap_or_default();
            let is_named = named[stack.frame.index()];
            if is_named && place.end.is_none() {
                let outwards = |&it: &Id<Stack>| places[profile.stacks[it].caller?.index()].shown;
                let path = successors(place.shown, outwards)
                    .map(|caller| Label::of(frame_of(caller)))
                    .chain(stack.cut_short.then_some(Label::CutShort));
                let first = tree.child(Tree::ROOT, top(frame_of(id)));
                let end = path.take(levels).fold(first, |node, label| tree.child(node, label));
                entries.push((id.index(), end));
                place.end = Some(end);
            }
            if label(frame_of(id), inlined).is_some() {
                (place.shown, place.inside) = (Some(id), false);
            }
            place.inside |= is_named;
            places.push(place);
        }

        let inside = places.iter().enumerate().filter(|(_, place)| place.inside);
        let own = inside.filter_map(|(stack, it)| Some((stack, it.end?)));
        let own = self.by_stack.gather(tree.len(), own);
        let total = inclusive(&profile.stacks, &self.by_stack).gather(tree.len(), entries);
        let parent = |node| tree.parent(node);
        self.list(&tree, own.inclusive(parent), total.inclusive(parent), order)
    }

    /// Each function that has a cost of its own, with the paths by which that came, for `levels`
    /// levels of callers.
    pub fn bottom_up(&self, levels: usize, inlined: Inlined, order: Weight) -> Vec<Call<'a>> {
        let (profile, mut tree) = (self.profile, Tree::new());
        let sampled = profile.stacks.iter().filter(|(id, _)| self.by_stack.has(id.index()));
        let ends = Vec::from_iter(sampled.map(|(id, stack)| {
            let labels = profile.frames_of(id).filter_map(|it| label(&profile.frames[it], inlined));
            let path = labels.chain(stack.cut_short.then_some(Label::CutShort));
            let path = path.take(levels.saturating_add(1));
            (id.index(), path.fold(Tree::ROOT, |node, label| tree.child(node, label)))
        }));
        let total = self.by_stack.gather(tree.len(), ends).inclusive(|node| tree.parent(node));
        self.list(&tree, total.clone(), total, order)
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
        let own = self.by_stack.gather(tree.len(), stacks_and_nodes);
        let total = own.clone().inclusive(|node| tree.parent(node));
        self.list(tree, own, total, order)
    }

    fn list(&self, tree: &Tree, own: Counts, total: Counts, order: Weight) -> Vec<Call<'a>> {
        let (profile, own, total) = (self.profile, Arc::new(own), Arc::new(total));
        let call = |(node, depth): (u32, u32)| {
            let node = node as usize;
            let total = Some(Cost::row(&total, node)).filter(|cost| !cost.is_zero())?;
            let (library, inlined) = match tree.label(node) {
                Label::Root => return None,
                Label::CutShort => ("", false),
                Label::Function { index, inlined } => {
                    let function = &profile.functions[Id::new(index as usize)];
                    (profile.libraries[function.library].name(), inlined)
                }
            };
            let (name, own) = (tree.label(node).name(profile), Cost::row(&own, node));
            let row = Row { name: name.into(), within: library.into(), own, total };
            Some(Call { depth: depth as usize - 1, inlined, row })
        };
        let walk = tree.walk(|node| Reverse(total.row(node)[order.column()]));
        let mut calls = Vec::with_capacity(walk.len());
        calls.extend(walk.into_iter().filter_map(call));
        calls
    }
}

fn label(frame: &Frame, inlined: Inlined) -> Option<Label> {
    (inlined == Inlined::Apart || !frame.inlined).then(|| Label::of(frame))
}

/// The function that was asked for is one node, even if it is inlined in some places only.
fn top(frame: &Frame) -> Label {
    Label::function(frame.function.index())
}
