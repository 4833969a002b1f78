//! What every step of naming a sample needs, and the count of what could not be named.

use crate::model::{Frame, Function, Id};
use crate::sink::{Interner, Sink};
use crate::source::Host;
use perfmon::gap::{Gap, Kind};
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct Context<'a> {
    pub host: &'a dyn Host,
    pub interner: &'a mut Interner<dyn Sink + 'a>,
    pub state: &'a mut State,
    /// That of the record in hand.
    pub time: u64,
}

impl<'a> Context<'a> {
    pub fn new(
        host: &'a dyn Host,
        interner: &'a mut Interner<dyn Sink + 'a>,
        state: &'a mut State,
    ) -> Self {
        Self { host, interner, state, time: 0 }
    }
}

/// The part of a [`Context`] that outlasts a batch.
#[derive(Default)]
pub(super) struct State {
    /// The frames of the stack in hand, innermost first.
    pub frames: Vec<Id<Frame>>,
    /// Whether the frames that are added from now on are inferred.
    pub is_inferring: bool,
    /// Whether the stack in hand passes through a runtime, or through generated code.
    pub is_in_runtime: bool,
    /// How many frames came before the sampled user-mode one. `None` unless that is being named.
    pub kernel_frames: Option<usize>,
    /// The number of the batch, from 1. What can change on the host is looked at once in each.
    pub batch: u64,
    /// The number of the segment, from 0. An id means nothing in another.
    pub segment: u64,
    /// How many samples a function needs for the sink to get its code. With `None` it gets none.
    pub code_after: Option<u32>,
    /// How much more of perf maps this batch may read.
    pub perf_map_bytes: u64,
    /// The file and the first line of each function of a script, as first seen.
    pub scripts: BTreeMap<Id<Function>, (Id<String>, u32)>,
    pub unnamed_jit_addresses: u64,
    pub reused_jit_addresses: u64,
    /// What is wrong with the stack in hand.
    flags: Vec<Kind>,
    flagged_stacks: BTreeMap<Kind, u64>,
    /// By path: how many stacks end in code of that file that has no name.
    nameless: BTreeMap<String, u64>,
    stacks: u64,
    timebase_stacks: u64,
    files: BTreeMap<Kind, BTreeSet<String>>,
    /// The first gap of each kind that came with words or a subject of its own.
    stated: BTreeMap<Kind, Gap>,
}

impl State {
    pub fn begin_batch(&mut self, perf_map_bytes: u64) {
        self.batch += 1;
        self.perf_map_bytes = perf_map_bytes;
    }

    /// Forgets all that was counted.
    pub fn begin_segment(&mut self) {
        let &mut Self { batch, segment, code_after, .. } = self;
        *self = Self { batch, segment: segment + 1, code_after, ..Self::default() };
    }

    pub fn begin_stack(&mut self) {
        self.frames.clear();
        self.flags.clear();
        (self.is_inferring, self.is_in_runtime, self.kernel_frames) = (false, false, None);
    }

    /// Counts the stack in hand under `kind`.
    pub fn flag(&mut self, kind: Kind) {
        if !self.flags.contains(&kind) {
            self.flags.push(kind);
        }
    }

    /// Counts `stacks` that have ended under `kind`.
    pub fn flag_earlier(&mut self, kind: Kind, stacks: u64) {
        *self.flagged_stacks.entry(kind).or_default() += stacks;
    }

    /// Whether the next frame is the innermost in user mode.
    pub fn is_at_sampled_code(&self) -> bool {
        self.kernel_frames == Some(self.frames.len())
    }

    /// Whether the next frame is the sampled one, and machine code is being kept.
    pub fn wants_code(&self) -> bool {
        self.code_after.is_some() && self.is_at_sampled_code()
    }

    pub fn count_nameless(&mut self, path: &str) {
        match self.nameless.get_mut(path) {
            Some(stacks) => *stacks += 1,
            None => _ = self.nameless.insert(path.into(), 1),
        }
    }

    /// Only the timebase's stacks count as cut short, as in the summary.
    pub fn end_stack(&mut self, is_timebase: bool) {
        self.stacks += 1;
        self.timebase_stacks += u64::from(is_timebase);
        for kind in self.flags.drain(..).filter(|kind| is_timebase || !kind.is_truncation()) {
            *self.flagged_stacks.entry(kind).or_default() += 1;
        }
    }

    pub fn add_file(&mut self, kind: Kind, path: &str) {
        self.files.entry(kind).or_default().insert(path.into());
    }

    /// Keeps the gap that `make` gives, unless there is one of its `kind`.
    pub fn state_once(&mut self, kind: Kind, make: impl FnOnce(Gap) -> Gap) {
        self.stated.entry(kind).or_insert_with(|| make(Gap::new(kind)));
    }

    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = self.stated.clone();
        let mut change = |kind, change: &dyn Fn(Gap) -> Gap| {
            let gap = gaps.remove(&kind).unwrap_or_else(|| Gap::new(kind));
            gaps.insert(kind, change(gap));
        };
        for (&kind, &stacks) in &self.flagged_stacks {
            let all = if kind.is_truncation() { self.timebase_stacks } else { self.stacks };
            change(kind, &|gap| gap.amount(stacks, "stacks").of(all));
        }
        for (&kind, paths) in &self.files {
            let first = paths.first().map_or("", String::as_str);
            change(kind, &|gap| gap.subject(first).count(paths.len() as u64));
        }
        for (kind, addresses) in [
            (Kind::UnnamedJitCode, self.unnamed_jit_addresses),
            (Kind::ReusedJitCode, self.reused_jit_addresses),
        ] {
            if addresses > 0 {
                change(kind, &|gap| gap.amount(addresses, "addresses"));
            }
        }
        gaps.into_values().chain(no_symbols(&self.nameless, self.stacks)).collect()
    }
}

/// The gap for stacks that end in code with no name, given how many do in each file, of `total`.
pub(crate) fn no_symbols(nameless: &BTreeMap<String, u64>, total: u64) -> Option<Gap> {
    let (path, _) = nameless.iter().max_by_key(|&(_, stacks)| stacks)?;
    let gap = Gap::new(Kind::NoSymbols).subject(path).count(nameless.len() as u64);
    Some(gap.amount(nameless.values().sum(), "stacks").of(total))
}
