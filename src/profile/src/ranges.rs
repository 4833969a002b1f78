//! A map from address ranges, in which a new range replaces what it overlaps.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone)]
pub(crate) struct Ranges<T> {
    /// From each start to its end and value. No two overlap.
    by_start: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self { by_start: BTreeMap::new() }
    }
}

impl<T: Clone> Ranges<T> {
    pub fn insert(&mut self, range: Range<u64>, value: T) {
        if !range.is_empty() {
            self.remove(range.clone());
            self.by_start.insert(range.start, (range.end, value));
        }
    }

    pub fn remove(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, (end, old))) = self.by_start.range_mut(..range.end).next_back() {
            if *end <= range.start {
                break;
            }
            let tail = (*end > range.end).then(|| (*end, old.clone()));
            if start < range.start {
                *end = range.start;
            } else {
                self.by_start.remove(&start);
            }
            self.by_start.extend(tail.map(|tail| (range.end, tail)));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_start.is_empty()
    }

    /// The values that share an address with `range`.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = &T> {
        let before_end = self.by_start.range(..range.end).rev().map(|(_, entry)| entry);
        before_end.take_while(move |(end, _)| *end > range.start).map(|(_, value)| value)
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        let (_, (end, value)) = self.by_start.range(..=address).next_back()?;
        (address < *end).then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_three_insertions_agree_with_an_array() {
        let all: Vec<_> = (0..6).flat_map(|start| (start..7).map(move |end| start..end)).collect();
        for number in 0..all.len().pow(3) {
            let (mut ranges, mut array) = (Ranges::default(), [None; 8]);
            for step in 0..3 {
                let range = all[number / all.len().pow(step) % all.len()].clone();
                ranges.insert(range.start as u64..range.end as u64, step);
                array[range].fill(Some(step));
            }
            assert_eq!(std::array::from_fn(|at| ranges.get(at as u64).copied()), array);
        }
    }
}
