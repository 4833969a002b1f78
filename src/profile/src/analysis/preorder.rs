//! Numbers a forest's nodes depth first, without walking it.
//!
//! A walk waits for one cache miss after another, so its time for each node rises with the size of
//! the tree. A node's place follows from its parent's place and its elder siblings' sizes, and
//! those take passes in order of memory.

/// Where each node's subtree is in depth-first order.
pub(super) struct Preorder {
    /// For each node, its place.
    pub places: Vec<u32>,
    /// For each node, how many places its subtree takes.
    pub sizes: Vec<u32>,
}

impl Preorder {
    /// A parent must come before its children. `sort` is given the nodes that have siblings, and
    /// may change their order.
    pub fn new(
        nodes: usize,
        parent: impl Fn(usize) -> Option<usize>,
        sort: impl FnOnce(&mut [u32]),
    ) -> Self {
        // One node more is the parent of the roots.
        let above = |node: usize| parent(node).unwrap_or(nodes);
        let mut sizes = vec![1u32; nodes + 1];
        (0..nodes).rev().for_each(|node| sizes[above(node)] += sizes[node]);

        let has_siblings = |&node: &u32| sizes[node as usize] + 1 < sizes[above(node as usize)];
        let mut siblings: Vec<u32> = (0..nodes as u32).filter(has_siblings).collect();
        sort(&mut siblings);
        let (mut places, mut taken) = (vec![0u32; nodes], vec![0u32; nodes + 1]);
        for node in siblings.into_iter().map(|node| node as usize) {
            places[node] = taken[above(node)];
            taken[above(node)] += sizes[node];
        }
        for node in 0..nodes {
            places[node] += parent(node).map_or(0, |parent| places[parent] + 1);
        }
        sizes.pop();
        Self { places, sizes }
    }

    /// What `item` gives for each node, in depth-first order.
    pub fn arrange<T: Clone + Default>(&self, mut item: impl FnMut(usize) -> T) -> Vec<T> {
        let mut arranged = vec![T::default(); self.places.len()];
        for (node, &place) in self.places.iter().enumerate() {
            arranged[place as usize] = item(node);
        }
        arranged
    }
}
