//! What fell to one function, thread or tree node.

use super::counts::Counts;
use std::fmt;
use std::sync::Arc;

/// What is being added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Samples of the timebase.
    Samples,
    /// The raw counts of the event at this place in [`Facts::events`](crate::model::Facts::events).
    Event(usize),
}

impl Weight {
    /// Its place in a row of [`Counts`].
    pub(crate) fn column(self) -> usize {
        match self {
            Self::Samples => 0,
            Self::Event(event) => event + 1,
        }
    }
}

/// The samples and the raw event counts that fell to something.
#[derive(Clone)]
pub struct Cost {
    /// Shared, because a copy for each function or node would be their number times the events.
    table: Arc<Counts>,
    rows: Rows,
}

#[derive(Clone)]
enum Rows {
    One(usize),
    SumOf(Box<[u32]>),
}

impl Cost {
    pub(crate) fn row(table: &Arc<Counts>, row: usize) -> Self {
        Self { table: table.clone(), rows: Rows::One(row) }
    }

    /// For each of `groups` groups, the sum of the rows of `table` that `moves` send to it, as
    /// `(row, group)`.
    ///
    /// A row of `table` may go to thousands of groups. So a group gets sums of its own only when
    /// enough rows have come to pay for the room, and until then it lists them.
    pub(super) fn sums(
        table: Counts,
        groups: usize,
        moves: impl IntoIterator<Item = (usize, usize)>,
    ) -> Vec<Self> {
        /// How many sums each row that reaches a group pays for.
        const SUMS_PER_ROW: usize = 8;

        let mut summed = Counts::new(groups, table.width());
        let mut listed: Vec<Vec<u32>> = vec![Vec::new(); groups];
        for (row, group) in moves.into_iter().filter(|&(row, _)| table.has(row)) {
            if summed.has(group) {
                summed.add_from(group, &table, row);
            } else if (listed[group].len() + 1) * SUMS_PER_ROW < table.width() {
                listed[group].push(row as u32);
            } else {
                let earlier = std::mem::take(&mut listed[group]).into_iter().map(|it| it as usize);
                earlier.chain([row]).for_each(|row| summed.add_from(group, &table, row));
            }
        }
        let (table, summed) = (Arc::new(table), Arc::new(summed));
        let cost = |(group, rows): (usize, Vec<u32>)| match rows.is_empty() {
            true => Self::row(&summed, group),
            false => Self { table: table.clone(), rows: Rows::SumOf(rows.into()) },
        };
        listed.into_iter().enumerate().map(cost).collect()
    }

    /// How much of `weight` there is.
    pub fn of(&self, weight: Weight) -> u64 {
        self.column(weight.column())
    }

    pub(super) fn is_zero(&self) -> bool {
        match self.rows {
            Rows::One(row) if !self.table.has(row) => true,
            _ => self.columns().all(|count| count == 0),
        }
    }

    fn column(&self, column: usize) -> u64 {
        match &self.rows {
            Rows::One(row) => self.table.row(*row)[column],
            Rows::SumOf(rows) => (rows.iter().map(|&row| self.table.row(row as usize)[column]))
                .fold(0, u64::saturating_add),
        }
    }

    fn columns(&self) -> impl Iterator<Item = u64> + '_ {
        (0..self.table.width()).map(|column| self.column(column))
    }
}

impl PartialEq for Cost {
    fn eq(&self, other: &Self) -> bool {
        self.columns().eq(other.columns())
    }
}

impl Eq for Cost {}

impl fmt::Debug for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cost").field(&Vec::from_iter(self.columns())).finish()
    }
}
