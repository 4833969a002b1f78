//! A recording in memory: what reports and exports read.
//!
//! All text in it came from the measured program or its files, and may hold any character.

mod facts;
mod table;

pub use facts::{Attribution, Event, Facts, Rate};
pub use table::{Id, Table};

/// A whole recording. Build one from [`Profile::new`] with [`Table::intern`],
/// [`Profile::intern_stack`] and [`Profile::add_sample`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// What was measured, and what was missed.
    pub facts: Facts,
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
    samples: Vec<Sample>,
    /// For each sample, a weight for each event.
    weights: Vec<u64>,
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
    pub fn add_sample(&mut self, sample: Sample, weights: &[u64]) {
        assert_eq!(weights.len(), self.facts.events.len(), "one weight for each event");
        self.facts.count(&sample, self.stacks[sample.stack].cut_short);
        self.samples.push(sample);
        self.weights.extend_from_slice(weights);
    }

    /// Every sample, with the raw count that it stands for of each of [`Facts::events`]. Each
    /// CPU's samples are in order of time; those of different CPUs, only roughly.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = (&Sample, &[u64])> + Clone {
        self.samples.iter().zip(self.weights.chunks_exact(self.facts.events.len().max(1)))
    }

    /// The frames of `stack`, innermost first.
    pub fn frames_of(&self, stack: Id<Stack>) -> impl Iterator<Item = Id<Frame>> + '_ {
        std::iter::successors(Some(stack), |&stack| self.stacks[stack].caller)
            .map(|stack| self.stacks[stack].frame)
    }
}

/// A thread under one name. One that is renamed, or starts another program, gets a second entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Thread {
    /// Its process; 0 for an idle CPU.
    pub pid: u32,
    /// Its own id.
    pub tid: u32,
    /// Its name.
    pub name: String,
    /// The name of its process.
    pub process: String,
}

impl Thread {
    /// The thread `tid`, called `name`, of the process `pid`, called `process`.
    pub fn new(pid: u32, tid: u32, name: impl Into<String>, process: impl Into<String>) -> Self {
        Self { pid, tid, name: name.into(), process: process.into() }
    }
}

/// A program, a shared library, or a stand-in such as `[kernel]`, `[vdso]`, `[jit]` or `[unknown]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Library {
    /// Where it was when it was mapped.
    pub path: String,
    /// Its ELF build id; empty if it has none.
    pub build_id: Vec<u8>,
}

impl Library {
    /// The path of the kernel and its modules.
    pub const KERNEL: &'static str = "[kernel]";
    /// The path for addresses that were in no known mapping.
    pub const UNKNOWN: &'static str = "[unknown]";

    /// The library at `path`, with no build id.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), build_id: Vec::new() }
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Whether this is the kernel.
    pub fn is_kernel(&self) -> bool {
        self.path == Self::KERNEL
    }
}

/// A function, whether called or inlined.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Function {
    /// Its demangled name or, where none is known, an address such as `libc.so.6+0x2724a`.
    pub name: String,
    /// Where its code is.
    pub library: Id<Library>,
}

impl Function {
    /// The function `name` in `library`.
    pub fn new(name: impl Into<String>, library: Id<Library>) -> Self {
        Self { name: name.into(), library }
    }
}

/// A place in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The function.
    pub function: Id<Function>,
    /// The source file, if known.
    pub file: Option<Id<String>>,
    /// The line in that file; 0 if unknown.
    pub line: u32,
    /// Whether the compiler put this function's code inside the next frame outwards.
    pub inlined: bool,
}

impl Frame {
    /// Somewhere in `function`, which was not inlined.
    pub fn new(function: Id<Function>) -> Self {
        Self { function, file: None, line: 0, inlined: false }
    }
}

/// A frame, and the stack that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Stack {
    /// The rest of the stack; `None` for the outermost frame.
    pub caller: Option<Id<Stack>>,
    /// The innermost frame.
    pub frame: Id<Frame>,
    /// Whether the outermost frame had callers that could not be found. The same in `caller`.
    pub cut_short: bool,
}

/// Where a thread was at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// Nanoseconds since the recording began.
    pub time: u64,
    /// The CPU.
    pub cpu: u32,
    /// The thread.
    pub thread: Id<Thread>,
    /// The stack.
    pub stack: Id<Stack>,
    /// Which of [`Facts::events`] took it. Only samples of event 0, the timebase, count as
    /// "samples"; the others just carry their own event's weight.
    pub event: u16,
}

impl Sample {
    /// A sample of the timebase.
    pub fn new(time: u64, cpu: u32, thread: Id<Thread>, stack: Id<Stack>) -> Self {
        Self { time, cpu, thread, stack, event: 0 }
    }
}
