//! A recording in memory: what reports and exports read.
//!
//! All text in it came from the measured program or its files, and may hold any character.

mod accounting;
mod code;
mod facts;
mod followers;
mod machine_code;
mod merge;
mod sample;
mod selected;
mod summary;
mod table;
mod thread;
mod views;
mod wall;

pub(crate) use code::{build_id_from_hex, build_id_to_hex};
pub use code::{Frame, FrameKind, Function, Library, Segment, Stack};
pub(crate) use facts::Observed;
pub(crate) use facts::Selected;
pub use facts::{Attribution, Event, Facts, Modes, Rate};
pub(crate) use machine_code::{
    ListedFile, Listing, ListingKind, MachineCode, Place, MAX_FUNCTION_BYTES,
};
pub(crate) use merge::matching_columns;
pub use merge::{DifferentEvents, Merger};
pub use sample::{Branch, Sample, State};
pub(crate) use selected::retain_samples;
pub use table::{Id, Table};
pub(crate) use thread::with_id;
pub use thread::{Exit, Process, Thread};
pub(crate) use views::is_standard_source;
pub use wall::{NoStack, WallEvents};

/// The most frames in a stack, inlined ones included.
pub(crate) const MAX_DEPTH: usize = 4096;

/// A whole recording. Build one from [`Profile::new`] with [`Table::intern`],
/// [`Profile::intern_stack`] and [`Profile::add_sample`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What was measured, and what was missed.
    pub facts: Facts,
    /// The processes that were sampled, and the command. Format 1 has none.
    pub processes: Table<Process>,
    /// The threads that were sampled.
    pub threads: Table<Thread>,
    /// The programs and libraries that were seen in stacks.
    pub libraries: Table<Library>,
    /// The paths of source files.
    pub files: Table<String>,
    /// The functions. No two are equal.
    pub functions: Table<Function>,
    /// The places within functions.
    pub frames: Table<Frame>,
    /// The stacks. Each comes after its caller. A long recording may hold one twice.
    pub stacks: Table<Stack>,
    /// That of the functions that were sampled.
    pub(crate) code: Vec<MachineCode>,
    samples: Vec<Sample>,
    /// For each sample, a weight for each event.
    weights: Vec<u64>,
    branches: Vec<Branch>,
    /// Each sample that has branches, and where they end in `branches`.
    branch_ends: Vec<(usize, usize)>,
}

impl Profile {
    /// A recording with no samples yet. The number of `facts.events` must not change afterwards.
    pub fn new(facts: Facts) -> Self {
        Self { facts, ..Self::default() }
    }

    /// The stack of `frames`, outermost first.
    ///
    /// # Panics
    /// If there are no frames.
    pub fn intern_stack(
        &mut self,
        frames: impl IntoIterator<Item = Id<Frame>>,
        cut_short: bool,
    ) -> Id<Stack> {
        frames
            .into_iter()
            .fold(None, |caller, frame| {
                Some(self.stacks.intern(Stack { caller, frame, cut_short }))
            })
            .expect("a stack has a frame")
    }

    /// Adds a sample, and counts it in [`Facts::samples`] and [`Facts::cut_short`].
    ///
    /// # Panics
    /// Unless there is one weight for each of [`Facts::events`].
    #[inline]
    pub fn add_sample(&mut self, sample: Sample, weights: &[u64]) {
        assert_eq!(weights.len(), self.facts.events.len(), "one weight for each event");
        self.push_sample(sample, weights, self.stacks[sample.stack].cut_short);
    }

    /// The same, for a caller that has checked the weights and knows whether the stack is cut.
    #[inline(always)]
    pub(crate) fn push_sample(&mut self, sample: Sample, weights: &[u64], cut_short: bool) {
        self.facts.count(&sample, weights, cut_short);
        self.samples.push(sample);
        // One weight is the usual case, and a call of `memcpy` costs more than it does.
        match *weights {
            [weight] => self.weights.push(weight),
            _ => self.weights.extend_from_slice(weights),
        }
    }

    /// Adds `weights` to those of the sample at `position`.
    pub(crate) fn lengthen(&mut self, position: usize, weights: &[u64]) {
        self.facts.count(&Sample { count: 0, ..self.samples[position] }, weights, false);
        let own = &mut self.weights[position * weights.len()..];
        own.iter_mut().zip(weights).for_each(|(own, more)| *own += more);
    }

    /// Adds the branches that led to the latest sample, newest first.
    ///
    /// # Panics
    /// If there is no sample.
    pub fn add_branches(&mut self, branches: &[Branch]) {
        let sample = self.samples.len().checked_sub(1).expect("branches follow their sample");
        self.branches.extend_from_slice(branches);
        self.branch_ends.pop_if(|(latest, _)| *latest == sample);
        self.branch_ends.push((sample, self.branches.len()));
    }

    /// The samples that have branch records, each by its position in [`samples`](Self::samples).
    pub fn branches(&self) -> impl Iterator<Item = (usize, &[Branch])> {
        let mut start = 0;
        self.branch_ends.iter().map(move |&(sample, end)| {
            (sample, &self.branches[std::mem::replace(&mut start, end)..end])
        })
    }

    /// Every sample, with the raw count that it stands for of each of [`Facts::events`]. Each
    /// CPU's samples are in order of time; those of different CPUs, only roughly. Those of
    /// other events than the timebase, such as waits, may come any time after they began.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = (&Sample, &[u64])> + Clone {
        self.samples.iter().zip(self.weights.chunks_exact(self.facts.events.len().max(1)))
    }

    /// The frames of `stack`, innermost first.
    pub fn frames_of(&self, stack: Id<Stack>) -> impl Iterator<Item = Id<Frame>> + '_ {
        std::iter::successors(Some(stack), |&stack| self.stacks[stack].caller)
            .map(|stack| self.stacks[stack].frame)
    }
}
