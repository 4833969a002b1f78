//! Self and total for whatever frames are grouped by: functions, libraries or lines.
//!
//! A sample must count once in a group's total, however often the group is on its stack. Walking
//! each sample's stack would cost samples times depth. Instead the tree of stacks is walked once,
//! and a stack's inclusive sum goes to its group only where no caller is in that group too. Those
//! subtrees do not overlap, and together they hold every sample that has the group on its stack.

use super::counts::{Amount, Counts};
use super::Inlined;
use crate::model::{Frame, Id, Profile, Stack};

/// A row for each group.
pub(crate) struct Rollup<T = u64> {
    pub own: Counts<T>,
    pub total: Counts<T>,
}

/// Sums `by_stack` into `groups` groups. `group_of` says which one a frame is in.
pub(crate) fn rollup<T: Amount>(
    profile: &Profile,
    by_stack: &Counts<T>,
    groups: usize,
    group_of: impl Fn(Id<Frame>) -> usize,
    inlined: Inlined,
) -> Rollup<T> {
    let mut own = Counts::new(groups, by_stack.width());
    let mut total = own.clone();
    let inclusive = inclusive(profile, by_stack);

    let mut on_path = vec![0u32; groups];
    // Each stack on the way to the current one, with its group and the group that gets its self.
    let mut path: Vec<(Id<Stack>, usize, usize)> = Vec::new();
    for id in callers_first(profile) {
        let stack = &profile.stacks[id];
        while let Some((_, group, _)) = path.pop_if(|(last, ..)| Some(*last) != stack.caller) {
            on_path[group] -= 1;
        }
        let group = group_of(stack.frame);
        let hidden = inlined == Inlined::InCaller && profile.frames[stack.frame].inlined;
        let owner = path.last().filter(|_| hidden).map_or(group, |&(.., owner)| owner);
        own.add_from(owner, by_stack, id.index());
        if on_path[group] == 0 {
            total.add_from(group, &inclusive, id.index());
        }
        on_path[group] += 1;
        path.push((id, group, owner));
    }
    Rollup { own, total }
}

/// Each stack's row together with those of the stacks that it leads to.
pub(crate) fn inclusive<T: Amount>(profile: &Profile, by_stack: &Counts<T>) -> Counts<T> {
    by_stack.inclusive(|stack| profile.stacks[Id::new(stack)].caller.map(Id::index))
}

/// Every stack, depth first.
fn callers_first(profile: &Profile) -> impl Iterator<Item = Id<Stack>> {
    let mut first_callee = vec![None; profile.stacks.len()];
    let mut next_sibling = first_callee.clone();
    let mut pending = Vec::new();
    for (id, stack) in profile.stacks.iter() {
        match stack.caller {
            Some(caller) => next_sibling[id.index()] = first_callee[caller.index()].replace(id),
            None => pending.push(id),
        }
    }
    std::iter::from_fn(move || {
        let id = pending.pop()?;
        pending.extend(next_sibling[id.index()]);
        pending.extend(first_callee[id.index()]);
        Some(id)
    })
}
