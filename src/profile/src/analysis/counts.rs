//! A table of sums, with a row for each stack, function or tree node.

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

/// Rows of equal width, in one allocation.
#[derive(Clone)]
pub(crate) struct Counts<T = u64> {
    width: usize,
    values: Vec<T>,
}

impl<T: Amount> Counts<T> {
    pub fn new(rows: usize, width: usize) -> Self {
        Self { width, values: vec![T::default(); rows * width] }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn row(&self, row: usize) -> &[T] {
        &self.values[row * self.width..][..self.width]
    }

    pub fn add(&mut self, row: usize, amounts: impl IntoIterator<Item = T>) {
        for (sum, amount) in self.values[row * self.width..][..self.width].iter_mut().zip(amounts) {
            sum.add(amount);
        }
    }

    /// Adds the row `from` of `other` to `row`.
    pub fn add_from(&mut self, row: usize, other: &Self, from: usize) {
        self.add(row, other.row(from).iter().copied());
    }

    /// Each row together with all its descendants. A parent must come before its children.
    pub fn inclusive(&self, parent: impl Fn(usize) -> Option<usize>) -> Self {
        let mut sums = self.clone();
        for row in (0..self.values.len() / self.width.max(1)).rev() {
            let Some(parent) = parent(row) else { continue };
            for column in 0..self.width {
                let amount = sums.values[row * self.width + column];
                sums.values[parent * self.width + column].add(amount);
            }
        }
        sums
    }
}
