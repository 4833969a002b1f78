//! What was seen at one moment.

use super::{Frame, Id, Stack, Thread};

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
    /// Which of the [events](super::Facts::events) took it. Only those of event 0, the timebase, are
    /// "samples"; the others just carry their own event's weight.
    pub event: u16,
    /// What the thread was doing. A sample that is off the CPU stands for a wait, which began at
    /// `time` and is as long as its weight.
    pub state: State,
    /// How many samples it stands for: 1, unless its source had merged those with equal stacks.
    pub count: u64,
}

impl Sample {
    /// A sample of the timebase.
    pub fn new(time: u64, cpu: u32, thread: Id<Thread>, stack: Id<Stack>) -> Self {
        Self { time, cpu, thread, stack, event: 0, state: State::Running, count: 1 }
    }
}

/// What a thread was doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It was on a CPU.
    #[default]
    Running = 0,
    /// It was ready to run, and waited for a CPU.
    Preempted = 1,
    /// It waited for something else.
    Blocked = 2,
}

impl State {
    /// `running`, `preempted` or `blocked`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Preempted => "preempted",
            Self::Blocked => "blocked",
        }
    }
}

/// A branch that was taken shortly before a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Branch {
    /// The branch instruction, in the function that was really called.
    pub from: Id<Frame>,
    /// Its target, likewise.
    pub to: Id<Frame>,
    /// Whether the CPU guessed wrong, if it records that.
    pub mispredicted: Option<bool>,
    /// Cycles since the previous branch; 0 if unknown.
    pub cycles: u16,
}

impl Branch {
    /// A branch of which only the ends are known.
    pub fn new(from: Id<Frame>, to: Id<Frame>) -> Self {
        Self { from, to, mispredicted: None, cycles: 0 }
    }
}
