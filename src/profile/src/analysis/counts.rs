//! A table of sums, with a row for each stack, function or tree node.
//!
//! A recording may have 512 events and millions of stacks, so a row takes room only once a sample
//! reaches it. [`Counts::inclusive`] keeps that true: a node whose samples all come from one child
//! shares that child's sums, and a tree has fewer branching nodes than leaves. So no table is more
//! than twice the size of the samples' own weights.

/// Something that adds up over samples.
pub(crate) trait Amount: Copy + Default {
    fn add(&mut self, other: Self);
}

impl Amount for u64 {
    fn add(&mut self, other: Self) {
        // Only a damaged file has weights that overflow.
        *self = self.saturating_add(other);
    }
}

/// The slot of every row that nothing was added to.
const ZEROS: u32 = 0;

/// Rows of equal width.
#[derive(Clone)]
pub(crate) struct Counts<T = u64> {
    width: usize,
    /// For each row, where its sums are in `values`, in units of `width`.
    slots: Vec<u32>,
    values: Vec<T>,
}

impl<T: Amount> Counts<T> {
    pub fn new(rows: usize, width: usize) -> Self {
        Self { width, slots: vec![ZEROS; rows], values: vec![T::default(); width] }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// Whether anything was added to `row`.
    pub fn has(&self, row: usize) -> bool {
        self.slots[row] != ZEROS
    }

    pub fn row(&self, row: usize) -> &[T] {
        &self.values[self.slots[row] as usize * self.width..][..self.width]
    }

    /// Adds an empty row, and gives its number.
    pub fn push(&mut self) -> usize {
        self.slots.push(ZEROS);
        self.slots.len() - 1
    }

    #[inline]
    pub fn add(&mut self, row: usize, amounts: impl IntoIterator<Item = T>) {
        self.row_mut(row).iter_mut().zip(amounts).for_each(|(sum, amount)| sum.add(amount));
    }

    /// As [`add`](Self::add), with `first` ahead of `rest`. A chain of the two is slower.
    #[inline(always)]
    pub fn add_split(&mut self, row: usize, first: T, rest: &[T]) {
        let Some((sum, sums)) = self.row_mut(row).split_first_mut() else { return };
        sum.add(first);
        sums.iter_mut().zip(rest).for_each(|(sum, &amount)| sum.add(amount));
    }

    #[inline(always)]
    fn row_mut(&mut self, row: usize) -> &mut [T] {
        if !self.has(row) {
            self.unshare(row);
        }
        &mut self.values[self.slots[row] as usize * self.width..][..self.width]
    }

    /// Adds the row `from` of `other` to `row`.
    pub fn add_from(&mut self, row: usize, other: &Self, from: usize) {
        if other.has(from) {
            self.add(row, other.row(from).iter().copied());
        }
    }

    /// A table of `rows` rows, in which each `(from, to)` of `moves` adds a row of this one.
    pub fn gather(&self, rows: usize, moves: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut gathered = Self::new(rows, self.width);
        moves.into_iter().for_each(|(from, to)| gathered.add_from(to, self, from));
        gathered
    }

    /// A table of one row, which is the sum of all of these.
    pub fn sum(&self) -> Self {
        self.gather(1, (0..self.slots.len()).map(|row| (row, 0)))
    }

    /// Each row together with all its descendants. A parent must come before its children. Rows of
    /// the result share slots, so it is only for reading.
    pub fn inclusive(mut self, parent: impl Fn(usize) -> Option<usize>) -> Self {
        let mut shared = vec![false; self.slots.len()];
        for row in (0..self.slots.len()).rev() {
            let Some(parent) = parent(row).filter(|_| self.has(row)) else { continue };
            if !self.has(parent) {
                (self.slots[parent], shared[parent]) = (self.slots[row], true);
                continue;
            }
            if std::mem::take(&mut shared[parent]) {
                self.unshare(parent);
            }
            let [from, to] = [row, parent].map(|row| self.slots[row] as usize * self.width);
            for column in 0..self.width {
                let amount = self.values[from + column];
                self.values[to + column].add(amount);
            }
        }
        self
    }

    /// Gives `row` a slot of its own, with the sums that it has now.
    #[cold]
    fn unshare(&mut self, row: usize) {
        let start = self.slots[row] as usize * self.width;
        let slot = self.values.len() / self.width.max(1);
        self.slots[row] = u32::try_from(slot).expect("a table has fewer than 2^32 rows");
        self.values.extend_from_within(start..start + self.width);
    }
}
