//! Self and total for whatever frames are grouped by: functions, libraries or lines.
//!
//! A sample must count once in a group's total, however often the group is on its stack. Walking
//! each sample's stack would cost samples times depth. Instead the tree of stacks is passed over
//! once, and a stack's inclusive sum goes to its group only where no caller is in that group too.
//! Those subtrees do not overlap, and together they hold every sample that has the group on its
//! stack.

use super::counts::{Amount, Counts};
use super::preorder::Preorder;
use super::Inlined;
use crate::model::{Id, Profile, Stack, Table};

/// Each stack with the group that gets its self cost. `group_of` says which group a stack's
/// innermost frame is in.
pub(super) fn owners<'a>(
    profile: &'a Profile,
    stacks: &'a Table<Stack>,
    group_of: impl Fn(Id<Stack>) -> usize + 'a,
    inlined: Inlined,
) -> impl Iterator<Item = (usize, usize)> + 'a {
    let mut owners: Vec<u32> = Vec::with_capacity(stacks.len());
    stacks.iter().map(move |(id, stack)| {
        let hidden = inlined == Inlined::InCaller && profile.frames[stack.frame].inlined;
        let owner = match stack.caller.filter(|_| hidden) {
            Some(caller) => owners[caller.index()] as usize,
            None => group_of(id),
        };
        owners.push(owner as u32);
        (id.index(), owner)
    })
}

/// Each stack that has no caller in its own group, with that group.
pub(super) fn outermost(
    stacks: &Table<Stack>,
    groups: usize,
    group_of: impl Fn(Id<Stack>) -> usize,
) -> impl Iterator<Item = (usize, usize)> {
    let order = Preorder::new(stacks.len(), |stack| caller(stacks, stack), |_| {});
    let stacks = order.arrange(|stack| {
        let group = group_of(Id::new(stack));
        [stack as u32, group as u32, order.sizes[stack]]
    });
    // For each group, the place at which the subtree of its latest outermost stack ends.
    let mut ends = vec![0u32; groups];
    (0..).zip(stacks).filter_map(move |(place, [stack, group, size])| {
        let end = &mut ends[group as usize];
        (place >= *end).then(|| {
            *end = place + size;
            (stack as usize, group as usize)
        })
    })
}

/// Each stack's row together with those of the stacks that it leads to.
pub(super) fn inclusive<T: Amount>(stacks: &Table<Stack>, by_stack: &Counts<T>) -> Counts<T> {
    by_stack.clone().inclusive(|stack| caller(stacks, stack))
}

fn caller(stacks: &Table<Stack>, stack: usize) -> Option<usize> {
    stacks[Id::new(stack)].caller.map(Id::index)
}
