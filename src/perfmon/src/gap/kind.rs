//! The kinds of gap. Their names are in users' files and scripts, so none may change.

/// The share that a gap with no total is presumed to put in doubt, which orders the notes.
const ALL: f64 = 1.01;
const MOST: f64 = 1.0;
const MUCH: f64 = 0.25;
const SOME: f64 = 0.03;
const LITTLE: f64 = 0.0;
/// For what misses nothing by itself.
const NOTHING: f64 = -1.0;

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $share:ident;)*) => {
        /// What sort of thing a [`Gap`](super::Gap) missed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $variant,)*
        }

        impl Kind {
            #[cfg(test)]
            pub(super) const EACH: &[Self] = &[$(Self::$variant),*];

            /// Its name in JSON and in files.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The kind of this name, unless it is a later release's.
            pub fn from_name(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub(super) fn presumed_share(self) -> f64 {
                match self {
                    $(Self::$variant => $share,)*
                }
            }
        }
    };
}

kinds! {
    // What was known before the run.

    /// The event was not measured at all, for `cause`.
    NotCounted = "not-counted", MUCH;
    /// The event was not asked for by name, and does not work here, for `cause`.
    DefaultLeftOut = "default-left-out", LITTLE;
    /// The metric named in `event` has no value, for `cause`.
    NotComputed = "not-computed", MUCH;
    /// The events of the metric named in `event` were counted at different moments.
    NotTogether = "not-together", SOME;
    /// The top-down share named in `event` is below 0 or above 100%.
    ImpossibleShare = "impossible-share", MOST;
    /// Events or formulas may not be those of this CPU, as `cause` says.
    CpuModel = "cpu-model", MOST;
    /// The event is measured in user mode alone, for `cause`.
    KernelLeftOut = "kernel-left-out", LITTLE;
    /// Something else that the controller said, in `cause`.
    Caveat = "caveat", SOME;

    // Probes and filters.

    /// Each hit of the event is a trap, by the means in `subject`: `breakpoint` or `uprobe`.
    /// `cause` names the program, if the event ends with that.
    ProbeCost = "probe-cost", SOME;
    /// The function was also inlined in `count` places, where its calls are not seen.
    InlinedCalls = "inlined-calls", MUCH;
    /// The file `subject` has no debug information to tell whether the function was also inlined.
    InliningUnknown = "inlining-unknown", LITTLE;
    /// The probe covers something other than its name alone would suggest, as `cause` says.
    ProbePlace = "probe-place", MUCH;
    /// Nothing was measured until the file `subject` had been loaded. If that was later than the
    /// command's own start-up, it was by the process in `cause`, after `amount`.
    AfterLoading = "after-loading", SOME;
    /// Only the tracepoint's hits that pass the filter in `subject` are counted.
    EventFilter = "event-filter", LITTLE;

    // Counts.

    /// The CPU `subject` was offline for `amount`.
    CpuOffline = "cpu-offline", MUCH;
    /// The CPU `subject` was added to the machine during the run.
    CpuAdded = "cpu-added", MUCH;
    /// Linux stopped measuring `count` threads, the first of which is `subject`.
    Detached = "detached", MUCH;
    /// Readings or thread records found no room, or could not be taken.
    LostReadings = "lost-readings", MUCH;
    /// On some CPU or core type the event never had a counter.
    NeverScheduled = "never-scheduled", MUCH;
    /// `amount` of the `total` CPU time that the command used was not measured.
    UncountedTime = "uncounted-time", MUCH;
    /// Threads that began during the run are in their ancestors' rows.
    ThreadsMerged = "threads-merged", SOME;

    /// `count` tick records of the event, which its config cannot have produced, were left out.
    FalseTicks = "false-ticks", SOME;

    // Processes and their ends.

    /// The command did not succeed. `subject` is how it ended: `status 3`, or a signal such as
    /// `SIGSEGV`. Of several runs, `amount` of the `total` failed.
    CommandFailed = "command-failed", ALL;
    /// The command was terminated at `from`, when the duration passed or for `cause`.
    CommandTerminated = "command-terminated", LITTLE;
    /// `count` processes of the command were still running at the end. `subject` names the first.
    LeftRunning = "left-running", MOST;
    /// `count` descendants of the attached processes were already running, and were not measured.
    /// They used `amount` of the `total` CPU time. `subject` names the busiest.
    ChildrenLeftOut = "children-left-out", MUCH;
    /// A signal came when `amount` of the `total` runs were still to be completed.
    Interrupted = "interrupted", MUCH;
    /// `count` processes were forked while counters were being attached, and may lack them.
    ForkedDuringAttach = "forked-during-attach", SOME;
    /// The process `subject` had exited before the run.
    AlreadyExited = "already-exited", MUCH;
    /// For at least `amount` of the `total` elapsed time, nothing of the target was on a CPU.
    OffCpu = "off-cpu", MOST;

    // What was measured, and when.

    /// Measuring was paused for `amount`, between `from` and `to`; in `count` pauses, if several.
    Paused = "paused", SOME;
    /// Of `subject`, only the processes that this user may trace are measured, for `cause`.
    OwnProcesses = "own-processes", MOST;
    /// The processes of `subject` were chosen at the start. Only their descendants join later.
    ChosenAtStart = "chosen-at-start", NOTHING;
    /// The cgroup `subject` was removed. Another that is made with its path is not measured.
    CgroupRemoved = "cgroup-removed", MOST;
    /// The control command `subject` is not known, and was ignored.
    UnknownCommand = "unknown-command", MOST;
    /// A cgroup was made during the run, and used `amount` of its `total` CPU time before it had
    /// counters of its own.
    CgroupFoundLate = "cgroup-found-late", SOME;
    /// `count` cgroups have no rows of their own.
    CgroupsMerged = "cgroups-merged", SOME;
    /// Only the end of the run was kept. The `amount` of time before it was dropped.
    EarlierDropped = "earlier-dropped", LITTLE;

    // Samples.

    /// The timebase is `event` in place of `subject`, for `cause`.
    TimebaseReplaced = "timebase-replaced", LITTLE;
    /// The event is read at the timebase's samples, so its rows are approximate. `subject` is
    /// `kernel` if samples in the kernel are hidden.
    Follower = "follower", LITTLE;
    /// What the follower counted at samples in the kernel goes to the function that entered it.
    ChargedToUserCode = "charged-to-user-code", LITTLE;
    /// The event takes samples of its own, as this kernel cannot read it at the timebase's.
    SampledAlone = "sampled-alone", LITTLE;
    /// The event has its `total`, and no rows.
    TotalOnly = "total-only", LITTLE;
    /// `count` samples found no room. They stood for `amount` of the event's `total`.
    LostSamples = "lost-samples", MUCH;
    /// `count` of the lost samples were taken on the CPU `subject`, between `from` and `to`.
    LostStretch = "lost-stretch", NOTHING;
    /// Samples were lost, and Linux before 6.0 does not say how many.
    UncountedLoss = "uncounted-loss", MUCH;
    /// The PMU dropped `count` samples before they reached a buffer.
    DroppedSamples = "dropped-samples", SOME;
    /// Buffers are smaller than the rate calls for, because of the limit in `cause`.
    SmallBuffers = "small-buffers", NOTHING;
    /// The kernel paused sampling `count` times.
    Throttled = "throttled", MUCH;
    /// `amount` of the event's `total` is an estimate for the time in which it had no counter.
    Multiplexed = "multiplexed", SOME;
    /// `amount` of the `total` time was spent in `subject`, a mode that is not sampled.
    HiddenMode = "hidden-mode", SOME;
    /// `amount` of the `total` time is idle time that took no samples.
    Idle = "idle", LITTLE;
    /// `count` threads began and ended within one period, and took at most `amount` of the `total`.
    BriefThreads = "brief-threads", SOME;
    /// `amount` of the event's `total` is in no sample, and no cause was observed. `count` threads
    /// ended with no sample.
    Unsampled = "unsampled", SOME;
    /// The event's rows add up to `amount` more than its `total`.
    Overcounted = "overcounted", SOME;

    // Waits. Of the `total` time that threads waited, `amount` has no stack ...

    /// ... as the waits ended before their stacks were read.
    ShortWaits = "short-waits", SOME;
    /// ... as the threads woke while their stacks were being read.
    MovedStacks = "moved-stacks", SOME;
    /// ... as this user may not read the threads' memory.
    UnreadableStacks = "unreadable-stacks", SOME;
    /// ... as the threads were preempted, which this user may not sample.
    UnsampledPreemption = "unsampled-preemption", SOME;
    /// ... as switches were too frequent to sample them all.
    FrequentSwitches = "frequent-switches", SOME;
    /// `amount` of the `total` time that threads waited has a stack that was cut short.
    TruncatedWaits = "truncated-waits", SOME;
    /// Records of switches were lost, so `amount` of the threads' time is in no row.
    LostSwitches = "lost-switches", MUCH;

    // Stacks and names. Of the `total` stacks, `amount` were cut short ...

    /// ... at the end of the copy of the stack.
    TruncatedByCopy = "truncated-by-copy", SOME;
    /// ... where a frame reached past the most that Linux copies.
    TruncatedByLimit = "truncated-by-limit", SOME;
    /// ... at a page that the program had not touched.
    TruncatedAtPage = "truncated-at-page", SOME;
    /// ... where the callers are on another stack, as they are for a handler on a `sigaltstack`.
    TruncatedAtOtherStack = "truncated-at-other-stack", SOME;
    /// ... in code that is unknown, or has no usable unwind rule.
    TruncatedNoRule = "truncated-no-rule", SOME;
    /// ... where the frame pointers that the kernel followed gave out.
    TruncatedChain = "truncated-chain", SOME;
    /// ... for another cause, or one that was not stored.
    Truncated = "truncated", SOME;
    /// The outer frames of `amount` of the `total` stacks are inferred.
    InferredCallers = "inferred-callers", SOME;
    /// `amount` of the `total` stacks have a caller that was guessed, and could not be checked.
    GuessedCallers = "guessed-callers", SOME;
    /// `amount` of the `total` stacks end in code with no name, in `count` files. `subject` has most.
    NoSymbols = "no-symbols", SOME;
    /// `amount` of the `total` stacks lack the functions of the language `subject`, for `cause`.
    NoRuntimeFrames = "no-runtime-frames", MUCH;
    /// The command ran with the variables in `subject`, so that its runtime named its code.
    RuntimeChanged = "runtime-changed", SOME;
    /// Scripts have different functions that are all called `subject`, and so share a row.
    Namesakes = "namesakes", SOME;
    /// An interpreter's own frames are left out, and their time goes to the functions that it ran.
    RuntimeHidden = "runtime-hidden", LITTLE;
    /// `count` files, the first of which is `subject`, could not be proved to be those that were
    /// mapped. `amount` of the `total` stacks pass through them.
    UnprovedFile = "unproved-file", SOME;
    /// `count` files, the first of which is `subject`, have debug information that cannot be used.
    UnusableDwarf = "unusable-dwarf", LITTLE;
    /// Records of mappings were lost, so `amount` of the `total` stacks have code with no name.
    LostMappings = "lost-mappings", SOME;
    /// `amount` of the `total` stacks are of processes whose mappings cannot be read, for `cause`.
    HiddenMappings = "hidden-mappings", SOME;
    /// `amount` of the `total` stacks begin at an address in no known mapping.
    Unmapped = "unmapped", SOME;
    /// `amount` addresses of generated code are in no perf map.
    UnnamedJitCode = "unnamed-jit-code", SOME;
    /// `amount` addresses of generated code had several names, at unknown times.
    ReusedJitCode = "reused-jit-code", SOME;
    /// The perf map `subject` has `amount` bytes, which is past the limit.
    PerfMapTooLarge = "perf-map-too-large", MUCH;
    /// The kernel's symbols cannot be read, for `cause`.
    NoKernelSymbols = "no-kernel-symbols", SOME;
    /// Modules came or went, so `amount` of the `total` stacks have kernel code with no name.
    ModulesChanged = "modules-changed", SOME;

    // Names for a capture. Of its `total` samples, `amount` stay addresses ...

    /// ... as `subject` and another file were both placed there.
    OverlappingFiles = "overlapping-files", SOME;
    /// ... as several address spaces ran where `subject` was placed.
    AmbiguousAddressSpace = "ambiguous-address-space", SOME;
    /// ... as no file has the build id `cause`, of the module `subject`.
    NoFileForModule = "no-file-for-module", SOME;
    /// `count` elements of a symbolizer log cannot be read. The first is at `subject`, for `cause`.
    UnreadableMarkup = "unreadable-markup", SOME;
    /// No sample is in the file `subject`, where it was placed.
    UnusedFile = "unused-file", MUCH;

    // Captures.

    /// `count` of the buffers, of which there are `subject`, filled up.
    FullBuffers = "full-buffers", ALL;
    /// The counters were off for part of the run.
    Undercounted = "undercounted", MUCH;
    /// The event's counter went past its width, so it has no total.
    Overflowed = "overflowed", MUCH;
    /// The buffers give no rate for their clock.
    NoClockRate = "no-clock-rate", MUCH;
    /// A tally's duration was not saved.
    NoDuration = "no-duration", MUCH;
    /// The event's sampling rate was not saved.
    NoRate = "no-rate", SOME;
    /// Nothing says which file an address is in.
    NoMappings = "no-mappings", SOME;
    /// The saved mappings, in the file `subject`, cannot be used for `cause`.
    UnreadableMappings = "unreadable-mappings", MUCH;
    /// No table has some of the events' ids.
    UnnamedEvents = "unnamed-events", SOME;
    /// The events' ids are those of 2018.
    OldNumbering = "old-numbering", LITTLE;
    /// The buffers have records of version 1.
    ExtendedRecords = "extended-records", MUCH;
    /// The buffers have more events than a session can.
    TooManyEvents = "too-many-events", MUCH;
    /// The event is a level, which a profile cannot hold.
    LevelLeftOut = "level-left-out", LITTLE;

    // perf.data.

    /// `amount` of the `total` stacks have a caller after code that may keep no frame pointer.
    NoFramePointer = "no-frame-pointer", SOME;
    /// `count` files, the first of which is `subject`, are nowhere to be found as they were mapped.
    /// `amount` of the `total` stacks pass through them.
    NoMatchingFile = "no-matching-file", SOME;
    /// `count` files, the first of which is `subject`, were known by their inodes and times alone.
    NoBuildId = "no-build-id", LITTLE;
    /// Records were lost, which may have included some of mappings.
    MappingsInDoubt = "mappings-in-doubt", SOME;
    /// `amount` of the `total` time of waiting has no stack, as its switches were not sampled.
    UnrecordedWaits = "unrecorded-waits", SOME;
    /// `count` events, the first of which is `subject`, took no samples.
    NoSamples = "no-samples", LITTLE;
    /// The file has `subject`, which is not read. There is `amount` of it, if that is known.
    Skipped = "skipped", MUCH;

    // Reports and diffs.

    /// The metric `subject` is not shown, for `cause`.
    MetricLeftOut = "metric-left-out", SOME;
    /// Amounts are for one second of each run. `subject` gives the runs' lengths.
    PerSecond = "per-second", ALL;
    /// Amounts are for whole runs, which may be arbitrary stretches of the lengths in `subject`.
    UnequalLengths = "unequal-lengths", MUCH;
    /// The recordings cover different modes of the event.
    DifferentModes = "different-modes", MUCH;
    /// The recordings' samples cover the shares of the CPU time in `subject`.
    UnevenCoverage = "uneven-coverage", SOME;
    /// The recordings were made on the machines in `subject`.
    DifferentMachines = "different-machines", SOME;
    /// Only one of the recordings has the event.
    NotShared = "not-shared", LITTLE;
    /// The event is past the limit on how many are compared at once.
    TooManyMeasures = "too-many-measures", SOME;
    /// The file's format has no place for `subject`.
    NotInFormat = "not-in-format", LITTLE;
    /// The file has amounts, but not the number of samples behind them.
    SamplesUncounted = "samples-uncounted", SOME;

    // Annotations. Of the function's `total` samples, `amount` ...

    /// ... are in machine code that cannot be shown, for `cause`.
    NoCode = "no-code", MUCH;
    /// ... are in `count` source files that are not shown, for `cause`. The first is `subject`.
    NoSource = "no-source", MUCH;
    /// ... are in `count` source files that may not be what was compiled. The first is `subject`.
    UnprovedSource = "unproved-source", MUCH;
    /// ... are left out, being in the code that `cause` names.
    CodeElsewhere = "code-elsewhere", SOME;
    /// The recording has only the code around the function's samples.
    CodeExcerpts = "code-excerpts", SOME;
    /// Generated code was read from its process after it had been sampled.
    CodeFromMemory = "code-from-memory", SOME;

    // Files.

    /// The recording does not reach the end of the run. It has nothing after `from`, if that is known.
    Incomplete = "incomplete", ALL;
    /// The file is damaged from the byte `subject` on.
    Damaged = "damaged", ALL;
    /// The file has `amount` entries that only a later release can read.
    UnknownEntries = "unknown-entries", MUCH;
    /// Words from an older file or a later release, in `cause`.
    Other = "other", SOME;

    // Many recordings, and monitoring.

    /// Recordings that were merged had `count` different rates.
    MixedRates = "mixed-rates", SOME;
    /// Recordings that were merged cover different modes of the event.
    MixedModes = "mixed-modes", MUCH;
    /// Recordings that were merged had more than `subject` threads that differ in name or cgroup.
    /// `amount` of the `total` samples are of the rest, which have neither.
    TooManyThreads = "too-many-threads", SOME;
    /// For `amount`, nothing was measured, as `cause` says.
    NotMonitored = "not-monitored", MUCH;
    /// `count` samples, of `amount` of time, could not be written, for `cause`.
    NotWritten = "not-written", MUCH;
}

impl Kind {
    /// Whether it counts stacks that were cut short.
    pub fn is_truncation(self) -> bool {
        (Self::TruncatedByCopy..=Self::Truncated).contains(&self)
    }

    /// The share below which a gap of this kind is found in any run.
    pub(super) fn negligible_share(self) -> f64 {
        match self {
            // A caveat has said so, or the output has no rows at all.
            Self::TotalOnly => f64::INFINITY,
            Self::Unsampled | Self::HiddenMode | Self::Idle | Self::BriefThreads => 0.01,
            Self::Overcounted | Self::Unmapped => 0.01,
            kind if kind.is_truncation() => 0.01,
            Self::InferredCallers | Self::GuessedCallers | Self::NoFramePointer => 0.01,
            Self::NoSymbols | Self::NoRuntimeFrames => 0.1,
            // Parked threads can make up nearly all of the total.
            kind if (Self::ShortWaits..=Self::TruncatedWaits).contains(&kind) => 0.001,
            Self::OffCpu => 0.5,
            _ => 0.0,
        }
    }
}
