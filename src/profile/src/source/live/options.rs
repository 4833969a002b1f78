//! What a user asks of a recording.

use crate::model::Rate;
use crate::runtime::Runtime;
use perfmon::linux::{EventSpec, Scope};
use perfmon::Refusal;
use std::collections::BTreeMap;

/// What to record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The timebase, then its followers. With none, it is `cycles`, or failing that `cpu-clock`.
    pub events: Vec<EventSpec>,
    /// How often the timebase is sampled.
    pub rate: Rate,
    /// What is measured.
    pub scope: Scope,
    /// The same in words, for [`Facts::target`](crate::model::Facts::target).
    pub target: String,
    /// What to call this machine, if not by its host name.
    pub host: Option<String>,
    /// For [`Facts::labels`](crate::model::Facts::labels).
    pub labels: BTreeMap<String, String>,
    /// Whether to do without DWARF, and so without lines and inlined functions, and to leave large
    /// tables in their files. A file that is overwritten in place then loses its names.
    pub low_memory: bool,
    /// How much of the stack each sample copies; a multiple of 8.
    pub stack_bytes: u32,
    /// As [`Setup::obstacle`](perfmon::linux::Setup::obstacle).
    pub obstacle: Option<Refusal>,
    /// Whether each sample keeps the last branches that the CPU took.
    pub branches: bool,
    /// Whether `rate` is only a default. A timebase that the kernel counts one by one, a tracepoint
    /// or a software event such as `page-faults`, then takes a sample at every occurrence.
    pub auto_rate: bool,
    /// Whether `stack_bytes` is only a default. Less is then copied if every occurrence is sampled,
    /// and more once stacks prove deep. Callers beyond the copy may be inferred.
    pub auto_stack: bool,
    /// The runtimes that were asked to write perf maps for this recording, which are then removed.
    pub asked_runtimes: Vec<Runtime>,
    /// Whether a JVM that is attached to is asked for its perf map, with `jcmd`.
    pub ask_jvms: bool,
    /// Whether the time that threads wait is recorded too. Naming `wall-time`, `blocked` or
    /// `preempted` in `events` does the same.
    pub wall: bool,
    /// Whether the process in `scope` is a command that has only just begun, so that a recording
    /// to its end is of a whole run.
    pub is_begun_command: bool,
    /// How many samples a function needs for the recording to keep its machine code. With `None`
    /// no code is kept.
    pub code_after: Option<u32>,
    /// Whether it starts paused: see [`Recorder::pauser`](crate::record::Recorder::pauser).
    pub paused: bool,
    /// As [`Setup::no_inherit`](perfmon::linux::Setup::no_inherit).
    pub no_inherit: bool,
    /// As [`Setup::ring_bytes`](perfmon::linux::Setup::ring_bytes).
    pub ring_bytes: u32,
}

impl Options {
    /// Just off a round number, so that samples do not keep step with the program's own timers.
    pub const DEFAULT_FREQUENCY: u64 = 999;
    /// Enough for the interpreters and compilers whose stacks 8 KiB cuts short.
    pub const DEFAULT_STACK_BYTES: u32 = 32 << 10;

    /// The defaults for `scope`, which `target` describes.
    pub fn new(scope: Scope, target: impl Into<String>) -> Self {
        Self {
            events: Vec::new(),
            rate: Rate::Frequency(Self::DEFAULT_FREQUENCY),
            scope,
            target: target.into(),
            low_memory: false,
            host: None,
            labels: BTreeMap::new(),
            stack_bytes: Self::DEFAULT_STACK_BYTES,
            obstacle: None,
            branches: false,
            auto_rate: false,
            auto_stack: false,
            asked_runtimes: Vec::new(),
            ask_jvms: false,
            wall: false,
            is_begun_command: false,
            code_after: Some(1),
            paused: false,
            no_inherit: false,
            ring_bytes: 0,
        }
    }
}
