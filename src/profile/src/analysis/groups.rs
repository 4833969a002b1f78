//! Flat tables.

use super::keys::{Grouping, Key};
use super::rollup::{inclusive, outermost, owners};
use super::{columns, Cost, Counts, Inlined, Row, Selection, Weight};
use crate::model::{Id, Stack, State, Table};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::iter::successors;
use std::sync::Arc;

/// A row of a table that has one or more keys.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group<'a> {
    /// Its name under each key but the last.
    pub outer: Vec<Cow<'a, str>>,
    /// Its name under the last key, and its cost.
    pub row: Row<'a>,
    /// If one key is the process: its arguments, where they are known.
    pub command_line: &'a [String],
}

/// The samples, in classes that agree in every key that is not of code.
struct Classes<'a> {
    keys: Table<Vec<Key<'a>>>,
    of_sample: Vec<u32>,
}

impl<'a> Selection<'a> {
    /// A row for everything of its kind that has a cost, in no particular order.
    pub fn rows(&self, grouping: Grouping) -> Vec<Row<'a>> {
        let Grouping::Function(inlined) = grouping else {
            return self.combine(&[grouping]).into_iter().map(|group| group.row).collect();
        };
        // Functions are numbered already, so the commonest table needs no hashing.
        let profile = self.profile;
        let function_of = |stack| profile.frames[profile.stacks[stack].frame].function.index();
        let own = owners(profile, &profile.stacks, function_of, inlined);
        let costs =
            costs(&profile.stacks, &self.by_stack, profile.functions.len(), own, function_of);
        let row = |(function, own, total)| {
            let (name, within) = Key::Function(Id::new(function)).names(profile);
            Row { name, within, own, total }
        };
        costs.map(row).collect()
    }

    /// A row for each combination of `keys` that has a cost, in the order of [`sort`](Self::sort).
    pub fn groups(&self, keys: &[Grouping], order: Weight, by_total: bool) -> Vec<Group<'a>> {
        let alone = |row| Group { outer: Vec::new(), row, command_line: &[] };
        let mut groups = match *keys {
            [key @ Grouping::Function(_)] => self.rows(key).into_iter().map(alone).collect(),
            _ => self.combine(keys),
        };
        groups.sort_by_cached_key(|group| self.rank(&group.row, order, by_total));
        groups
    }

    /// Puts the heaviest `weight` first: of self or, if `by_total`, of total.
    pub fn sort(&self, rows: &mut [Row<'a>], weight: Weight, by_total: bool) {
        rows.sort_by_cached_key(|row| self.rank(row, weight, by_total));
    }

    fn rank(&self, row: &Row<'a>, weight: Weight, by_total: bool) -> impl Ord + 'a {
        // pprof breaks ties by name, and its profiles should have the same top ten here.
        let as_pprof = self.profile.facts.untimed && self.profile.facts.losses_uncounted;
        let (own, total) = (row.own.of(weight), row.total.of(weight));
        let (first, second) = if by_total { (total, own) } else { (own, total) };
        (Reverse(first), (as_pprof && first > 0).then(|| row.name.clone()), Reverse(second))
    }

    fn combine(&self, keys: &[Grouping]) -> Vec<Group<'a>> {
        if keys.iter().any(|key| key.is_of_code()) {
            return self.combine_with_code(keys);
        }
        let classes = self.classes(keys);
        let mut sums = Counts::new(classes.keys.len(), self.by_stack.width());
        for ((sample, weights), &class) in self.samples().zip(&classes.of_sample) {
            sums.add(class as usize, columns(sample, weights));
        }
        let sums = Arc::new(sums);
        let group = |(class, values): (Id<_>, &Vec<Key<'a>>)| {
            let cost = Cost::row(&sums, class.index());
            self.group(values, cost.clone(), cost)
        };
        classes.keys.iter().map(group).collect()
    }

    fn combine_with_code(&self, keys: &[Grouping]) -> Vec<Group<'a>> {
        let (profile, classes) = (self.profile, self.classes(keys));
        let (stacks, class_of, by_stack) = self.stacks_by_class(&classes);
        let mut places = Table::default();
        let place_of = Vec::from_iter(profile.frames.iter().map(|(_, frame)| {
            places.intern(Vec::from_iter(keys.iter().filter_map(|it| it.of_frame(profile, frame))))
        }));
        let (mut groups, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut group_of = Vec::from_iter(stacks.iter().map(|(id, stack)| {
            let group = (class_of[id.index()], place_of[stack.frame.index()]);
            *numbers.entry(group).or_insert_with(|| {
                groups.push(group);
                groups.len() as u32 - 1
            })
        }));

        let apart = [Grouping::Function(Inlined::Apart), Grouping::Line, Grouping::File];
        let is_apart = keys.iter().any(|key| apart.contains(key));
        let inlined = if is_apart { Inlined::Apart } else { Inlined::InCaller };
        let own = Vec::from_iter(owners(profile, &stacks, |it| group_of[it.index()] as _, inlined));
        if keys.contains(&Grouping::Address) {
            // An instruction has one row, and not one more for each function inlined there.
            own.iter().for_each(|&(stack, group)| group_of[stack] = group as u32);
        }
        let group = |(group, own, total): (usize, _, _)| {
            let (class, place) = groups[group];
            let mut values = [classes.keys[Id::new(class as usize)].iter(), places[place].iter()];
            let values = keys.iter().filter_map(|key| values[usize::from(key.is_of_code())].next());
            self.group(&Vec::from_iter(values.copied()), own, total)
        };
        let group_of = |stack: Id<Stack>| group_of[stack.index()] as usize;
        costs(&stacks, &by_stack, groups.len(), own, group_of).map(group).collect()
    }

    fn classes(&self, keys: &[Grouping]) -> Classes<'a> {
        let profile = self.profile;
        let [by_cpu, by_wait] = [Grouping::Cpu, Grouping::Wait].map(|key| keys.contains(&key));
        let (mut classes, mut known) = (Table::default(), FxHashMap::default());
        let of_sample = Vec::from_iter(self.samples().map(|(sample, _)| {
            let wait = (by_wait && sample.state != State::Running).then_some(sample.stack);
            let alike = (sample.thread, by_cpu.then_some(sample.cpu), wait);
            *known.entry(alike).or_insert_with(|| {
                let values = keys.iter().filter_map(|key| key.of_sample(profile, sample));
                classes.intern(Vec::from_iter(values)).index() as u32
            })
        }));
        Classes { keys: classes, of_sample }
    }

    /// For each class a copy of the stacks that it reaches, with each copy's class and own cost.
    fn stacks_by_class(
        &self,
        classes: &Classes,
    ) -> (Cow<'_, Table<Stack>>, Vec<u32>, Cow<'_, Counts>) {
        let all = &self.profile.stacks;
        if classes.keys.len() <= 1 {
            return (Cow::Borrowed(all), vec![0; all.len()], Cow::Borrowed(&self.by_stack));
        }
        let mut samples = Vec::from_iter(classes.of_sample.iter().copied().zip(self.samples()));
        samples.sort_by_key(|&(class, _)| class);
        let (mut stacks, mut class_of) = (Table::default(), Vec::new());
        let mut by_stack = Counts::new(0, self.by_stack.width());
        // The latest copy of each stack, and its class.
        let mut copies: Vec<Option<(u32, Id<Stack>)>> = vec![None; all.len()];
        let mut path = Vec::new();
        for (class, (sample, weights)) in samples {
            let is_new = |stack: &Id<Stack>| copies[stack.index()].is_none_or(|it| it.0 != class);
            path.extend(successors(Some(sample.stack), |&it| all[it].caller).take_while(is_new));
            for stack in path.drain(..).rev() {
                let caller = all[stack].caller.and_then(|it| copies[it.index()]).map(|it| it.1);
                copies[stack.index()] = Some((class, stacks.push(Stack { caller, ..all[stack] })));
                class_of.push(class);
                by_stack.push();
            }
            let (_, copy) = copies[sample.stack.index()].expect("the path ends with this stack");
            by_stack.add(copy.index(), columns(sample, weights));
        }
        (Cow::Owned(stacks), class_of, Cow::Owned(by_stack))
    }

    fn group(&self, values: &[Key<'a>], own: Cost, total: Cost) -> Group<'a> {
        let mut names = values.iter().map(|value| value.names(self.profile));
        let (name, within) = names.next_back().unwrap_or_default();
        let command_line = values.iter().find_map(|value| match *value {
            Key::Process(_, _, command_line) => Some(command_line),
            _ => None,
        });
        Group {
            outer: names.map(|(name, _)| name).collect(),
            row: Row { name, within, own, total },
            command_line: command_line.unwrap_or_default(),
        }
    }
}

/// Each of `groups` groups that has a cost, with its own and its total.
fn costs(
    stacks: &Table<Stack>,
    by_stack: &Counts,
    groups: usize,
    owners: impl IntoIterator<Item = (usize, usize)>,
    group_of: impl Fn(Id<Stack>) -> usize,
) -> impl Iterator<Item = (usize, Cost, Cost)> {
    let own = Arc::new(by_stack.gather(groups, owners));
    let totals =
        Cost::sums(inclusive(stacks, by_stack), groups, outermost(stacks, groups, group_of));
    let totals = totals.into_iter().enumerate().filter(|(_, total)| !total.is_zero());
    totals.map(move |(group, total)| (group, Cost::row(&own, group), total))
}
