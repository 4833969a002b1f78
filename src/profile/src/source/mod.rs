//! What the symbolizer reads: records in order of time, and a [`Host`] to ask about the machine
//! that they came from. A source knows nothing of ELF, or of where its samples go.
//!
//! Times are nanoseconds since the recording began.

mod host;
pub(crate) mod live;
mod lost;
pub(crate) mod perf_data;
mod stack_reading;

pub(crate) use host::{
    Command, FileRef, Host, JitDumpFile, KernelModule, PerfMapFinder, Running, RunningMapping,
    Stamp, ThreadId,
};
pub(crate) use lost::LostStretches;
pub(crate) use stack_reading::StackReading;

use perfmon::buffer::{self, Branch, Mapping, Sleeper, Switch, Thread, Words};
use std::ops::Range;
use std::rc::Rc;

/// A mapping's `path`, without the mark that Linux adds once the file is no longer there.
pub(crate) fn original_path(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

pub(crate) enum Record<'a> {
    Sample(Sample<'a>),
    Mapping(Mapping<'a>),
    /// A file in the kernel's address space. Its `pid` means nothing.
    KernelMapping(Mapping<'a>),
    Thread(Thread<'a>),
    /// Records of mappings and threads were lost, at some time before this one.
    TrackingLost,
    Switch {
        cpu: u32,
        switch: Switch,
    },
    Sleeper(Sleeper<'a>),
    /// Switches were lost, at some time before this one.
    SwitchesLost,
}

/// How a source records waits.
#[derive(Clone, Copy)]
pub(crate) struct WaitPlan {
    /// The [`Sample::event`] of a thread that is leaving its CPU. Such a sample has no weights.
    pub column: u16,
    /// About how many nanoseconds of running a sample of the timebase stands for; 0 if none.
    pub period: u64,
    /// Whether switches are sampled, unless they are too frequent.
    pub samples_switches: bool,
    /// Why a wait lacks a stack, if the source has only one cause for that.
    pub no_stack: Option<crate::model::NoStack>,
}

pub(crate) struct Sample<'a> {
    pub cpu: u32,
    pub pid: u32,
    pub tid: u32,
    /// Which of the recording's events took it.
    pub event: u16,
    pub location: Location<'a>,
    /// More of the user's registers than `location` has, by their DWARF numbers. It may be empty.
    pub registers: Words<'a>,
    /// The path of the cgroup that its thread was in, if the source knows.
    pub cgroup: Option<Rc<str>>,
    weights: Range<usize>,
    branches: Range<usize>,
}

impl<'a> Sample<'a> {
    pub fn new(cpu: u32, pid: u32, tid: u32, event: u16, location: Location<'a>) -> Self {
        Self {
            cpu,
            pid,
            tid,
            event,
            location,
            registers: Words::default(),
            cgroup: None,
            weights: 0..0,
            branches: 0..0,
        }
    }
}

/// What a sample says of the code that was running.
pub(crate) enum Location<'a> {
    /// Registers, a copy of the stack and the kernel's call chains.
    Stack(Box<buffer::Sample<'a>>),
    /// Only the instruction was asked for, so the lack of callers is no truncation.
    Pc(u64),
    /// Likewise, with the mode that was recorded. A 32-bit address does not show that.
    PcInMode {
        pc: u64,
        in_kernel: bool,
    },
    /// Call chains, with no copy of the stack to check them against.
    Chain {
        sample: Box<buffer::Sample<'a>>,
        /// Whether the CPU recorded the user's calls. Otherwise frame pointers led to them.
        is_exact: bool,
        /// Whether the thread is known to have a user mode, even if the sample has no frame of it.
        has_user_mode: bool,
    },
    Unknown,
}

/// Records that are symbolized together. A batch that has a record has all that led to it, unless
/// an earlier batch had those.
#[derive(Default)]
pub(crate) struct Batch<'a> {
    /// The time up to which it has every switch.
    pub end: u64,
    records: Vec<(u64, Record<'a>)>,
    weights: Vec<u64>,
    branches: Vec<Branch>,
}

impl<'a> Batch<'a> {
    pub fn push(&mut self, time: u64, record: Record<'a>) {
        self.records.push((time, record));
    }

    /// Adds a sample with a weight for each event, and returns its position.
    pub fn push_sample(&mut self, time: u64, sample: Sample<'a>, weights: &[u64]) -> usize {
        let start = self.weights.len();
        self.weights.extend_from_slice(weights);
        self.push(time, Record::Sample(Sample { weights: start..self.weights.len(), ..sample }));
        self.records.len() - 1
    }

    /// Adds to a weight of the sample at `position`.
    pub fn add_weight(&mut self, position: usize, event: usize, amount: u64) {
        if let (_, Record::Sample(sample)) = &self.records[position] {
            let weight = &mut self.weights[sample.weights.start + event];
            *weight = weight.saturating_add(amount);
        }
    }

    /// Says which process, of one thread, took the sample at `position`.
    pub fn set_process(&mut self, position: usize, pid: u32) {
        if let (_, Record::Sample(sample)) = &mut self.records[position] {
            (sample.pid, sample.tid) = (pid, pid);
        }
    }

    /// Sets the branches of the sample at `position`, newest first. Unused entries are all 0.
    pub fn set_branches(&mut self, position: usize, branches: impl Iterator<Item = Branch>) {
        if let (_, Record::Sample(sample)) = &mut self.records[position] {
            let start = self.branches.len();
            self.branches.extend(branches.filter(|branch| (branch.from, branch.to) != (0, 0)));
            sample.branches = start..self.branches.len();
        }
    }

    /// Puts the records in order of time, with samples last among those of one moment.
    pub fn sort(&mut self) {
        self.records.sort_by_key(|(time, record)| (*time, matches!(record, Record::Sample(_))));
    }

    pub fn records(&self) -> impl Iterator<Item = (u64, &Record<'a>)> {
        self.records.iter().map(|(time, record)| (*time, record))
    }

    pub fn weights_of(&self, sample: &Sample<'_>) -> &[u64] {
        &self.weights[sample.weights.clone()]
    }

    pub fn branches_of(&self, sample: &Sample<'_>) -> &[Branch] {
        &self.branches[sample.branches.clone()]
    }
}
