//! The kinds of gap. Their names are in users' files and scripts, so none may change.

/// The share that a gap with no total is presumed to put in doubt, which orders the notes.
const ALL: f64 = 1.01;
const HALF: f64 = 0.5;
const MUCH: f64 = 0.25;
const SOME: f64 = 0.03;
const LITTLE: f64 = 0.0;

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $share:ident;)*) => {
        /// What sort of thing a [`Gap`](super::Gap) missed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $variant,)*
        }

        impl Kind {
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
    /// The event is measured in user mode alone, for `cause`.
    KernelLeftOut = "kernel-left-out", LITTLE;
    /// Something else that the controller said, in `cause`.
    Caveat = "caveat", SOME;

    // Counts.

    /// The CPU `subject` was offline for `amount`.
    CpuOffline = "cpu-offline", MUCH;
    /// Linux stopped measuring `count` threads, the first of which is `subject`.
    Detached = "detached", MUCH;
    /// Readings or thread records found no room, or could not be taken.
    LostReadings = "lost-readings", MUCH;
    /// On some CPU or core type the event never had a counter.
    NeverScheduled = "never-scheduled", MUCH;
    /// `amount` of the `total` CPU time that the command used was not measured.
    UncountedTime = "uncounted-time", MUCH;

    // Processes and their ends.

    /// The command did not succeed. `subject` is how it ended: `status 3`, or a signal such as
    /// `SIGSEGV`. Of several runs, `amount` of the `total` failed.
    CommandFailed = "command-failed", HALF;
    /// The command was terminated when the duration passed, at `from`.
    CommandTerminated = "command-terminated", LITTLE;
    /// `count` processes of the command were still running at the end. `subject` names the first.
    LeftRunning = "left-running", HALF;
    /// `count` descendants of the attached processes were already running, and were not measured.
    /// They used `amount` of the `total` CPU time. `subject` names the busiest.
    ChildrenLeftOut = "children-left-out", MUCH;
    /// The process `subject` had exited before the run.
    AlreadyExited = "already-exited", MUCH;
    /// For at least `amount` of the `total` elapsed time, nothing of the target was on a CPU.
    OffCpu = "off-cpu", LITTLE;

    // Samples.

    /// `amount` of the event's `total` is in no sample, and no cause was observed.
    Unsampled = "unsampled", SOME;

    // Stacks and names.

    // Files.

    /// The recording does not reach the end of the run. It has nothing after `from`, if that is known.
    Incomplete = "incomplete", ALL;
    /// Words from an older file or a later release, in `cause`.
    Other = "other", SOME;
}

impl Kind {
    /// The share below which a gap of this kind is found in any run.
    pub(super) fn negligible_share(self) -> f64 {
        match self {
            Self::Unsampled => 0.01,
            Self::OffCpu => 0.5,
            _ => 0.0,
        }
    }
}
