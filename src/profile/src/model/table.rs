//! Lists whose entries refer to each other by position.

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Index;

/// The position of a `T` in its [`Table`].
pub struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub(crate) fn new(index: usize) -> Self {
        Self(u32::try_from(index).expect("a table has fewer than 2^32 entries"), PhantomData)
    }

    /// The position, counted from 0.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

// Deriving these would demand the same traits of `T`.
impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Id<T> {}

impl<T> PartialOrd for Id<T> {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Ord for Id<T> {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

impl<T> Hash for Id<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for Id<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// A list that only grows, indexed by [`Id`].
#[derive(Clone)]
pub struct Table<T> {
    entries: Vec<T>,
    /// Covers the first `indexed` entries. Loading a file interns nothing, and so hashes nothing.
    ids: HashMap<T, Id<T>>,
    indexed: usize,
}

impl<T> Table<T> {
    /// How many entries there are.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries with their ids, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Id<T>, &T)> + ExactSizeIterator {
        self.entries.iter().enumerate().map(|(index, entry)| (Id::new(index), entry))
    }

    /// Adds `entry`, even if an equal one is there.
    pub fn push(&mut self, entry: T) -> Id<T> {
        self.entries.push(entry);
        Id::new(self.entries.len() - 1)
    }

    pub(crate) fn get_mut(&mut self, id: Id<T>) -> &mut T {
        self.ids.clear();
        self.indexed = 0;
        &mut self.entries[id.index()]
    }

    /// The id of an entry equal to `entry`, which is added if there is none.
    pub fn intern(&mut self, entry: T) -> Id<T>
    where
        T: Clone + Eq + Hash,
    {
        self.find(&entry).unwrap_or_else(|| self.push(entry))
    }

    pub(crate) fn find(&mut self, entry: &T) -> Option<Id<T>>
    where
        T: Clone + Eq + Hash,
    {
        for (index, known) in self.entries.iter().enumerate().skip(self.indexed) {
            self.ids.entry(known.clone()).or_insert(Id::new(index));
        }
        self.indexed = self.entries.len();
        self.ids.get(entry).copied()
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), ids: HashMap::new(), indexed: 0 }
    }
}

impl<T> Index<Id<T>> for Table<T> {
    type Output = T;

    fn index(&self, id: Id<T>) -> &T {
        &self.entries[id.index()]
    }
}

impl<T: PartialEq> PartialEq for Table<T> {
    fn eq(&self, other: &Self) -> bool {
        self.entries == other.entries
    }
}

impl<T: fmt::Debug> fmt::Debug for Table<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entries.fmt(f)
    }
}
