//! What has been seen above one frame over time, and what that says of the moments in between.

/// The share of inferences that may be wrong, by the history's own evidence, is one in this many.
const WRONG_ONE_IN: u32 = 100;
/// Older runs are forgotten, but still count as evidence.
const MAX_RUNS: usize = 32;

/// How readily sightings are believed.
#[derive(Clone, Copy)]
pub(super) struct Trust {
    /// How far beyond its sightings the only value holds, unless it has lasted for longer than this.
    pub reach: u64,
    /// How many sightings must have been predicted before values that change are believed.
    pub proof: u32,
}

/// Sightings of one value, with no other between them.
struct Run<T> {
    value: T,
    first: u64,
    last: u64,
    count: u32,
}

pub(super) struct History<T> {
    runs: Vec<Run<T>>,
    /// Sightings whose two neighbours agree with each other, and so would have predicted them.
    predicted: u32,
    /// Those of them that were not what the neighbours said.
    mispredicted: u32,
}

impl<T> Default for History<T> {
    fn default() -> Self {
        Self { runs: Vec::new(), predicted: 0, mispredicted: 0 }
    }
}

impl<T: PartialEq> History<T> {
    /// Adds a sighting that is no older than the others.
    pub fn add(&mut self, time: u64, value: T) {
        match &mut self.runs[..] {
            [.., run] if run.value == value => {
                self.predicted += u32::from(run.count > 1);
                (run.last, run.count) = (time, run.count + 1);
                return;
            }
            [.., before, Run { count: 1, .. }] if before.value == value => {
                self.predicted += 1;
                self.mispredicted += 1;
            }
            _ => {}
        }
        if self.runs.len() == MAX_RUNS {
            self.runs.remove(0);
        }
        self.runs.push(Run { value, first: time, last: time, count: 1 });
    }

    /// How many sightings in a row have had the latest value.
    pub fn streak(&self) -> u32 {
        self.runs.last().map_or(0, |run| run.count)
    }

    /// Whether values change too quickly for the sightings on both sides of a moment to tell.
    pub fn takes_turns(&self) -> bool {
        self.mispredicted.saturating_mul(WRONG_ONE_IN) > self.predicted
    }

    /// The value at `time`: that of the sightings on both sides. The only value that was ever seen
    /// also holds a little beyond them.
    pub fn at(&self, time: u64, Trust { reach, proof }: Trust) -> Option<&T> {
        let run = match &self.runs[..] {
            _ if self.takes_turns() => None,
            [run] => {
                let reach = reach.max(run.last - run.first);
                (run.first.saturating_sub(reach)..=run.last.saturating_add(reach))
                    .contains(&time)
                    .then_some(run)
            }
            _ if self.predicted < proof => None,
            runs => runs.iter().rfind(|run| (run.first..=run.last).contains(&time)),
        };
        run.map(|run| &run.value)
    }
}
