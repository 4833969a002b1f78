//! The records that say when threads wait, and where.

/// What a thread is doing, as far as context switches tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ThreadState {
    /// Records were lost, or the state is a later release's.
    #[default]
    Unknown = 0,
    /// It is on a CPU.
    Running = 1,
    /// It left its CPU while it could still run, or is new and has yet to run.
    Preempted = 2,
    /// It left its CPU to wait for something else. This lasts until it runs again.
    Blocked = 3,
    /// It is not measured: it has not begun or has ended, or the session is paused or stopped.
    Absent = 4,
}

impl ThreadState {
    pub(super) fn from_number(number: u8) -> Self {
        let known = [Self::Running, Self::Preempted, Self::Blocked, Self::Absent];
        known.into_iter().find(|&state| state as u8 == number).unwrap_or_default()
    }
}

/// A thread changed its state. Each record is complete, so losing one loses only its own stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Its state up to the record's time.
    pub was: ThreadState,
    /// When that state began, in the header's ticks.
    pub since: u64,
    /// Its state from now on. If this equals `was`, the record only repeats a state that goes on.
    pub is: ThreadState,
}

/// A blocked thread's stack, read while it slept. It holds only if the thread's next [`Switch`]
/// comes after `read_until`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sleeper<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// When the reading ended, in the header's ticks. It began after the record's time.
    pub read_until: u64,
    /// What the thread waits for.
    pub reason: SleepReason,
    /// The user-mode program counter; 0 if the thread has no user mode.
    pub pc: u64,
    /// The user-mode stack pointer.
    pub sp: u64,
    /// The system call's first argument; 0 if it is in none.
    pub argument: u64,
    /// A copy of the user stack, from the stack pointer up.
    pub stack: &'a [u8],
}

/// What a [`Sleeper`] waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SleepReason {
    /// Something else.
    Unknown,
    /// The system call of this number, on the buffer's architecture.
    SystemCall(u32),
    /// A page that it touched.
    PageFault,
    /// A signal or a debugger stopped it.
    Stopped,
    /// The caller may not read the thread, so nothing is known of its stack either.
    Forbidden,
}

impl SleepReason {
    /// Its kind and its number, as stored.
    pub(super) fn numbers(self) -> (u8, u32) {
        match self {
            Self::Unknown => (0, 0),
            Self::SystemCall(number) => (1, number),
            Self::PageFault => (2, 0),
            Self::Stopped => (3, 0),
            Self::Forbidden => (4, 0),
        }
    }

    pub(super) fn from_numbers(kind: u8, number: u32) -> Self {
        let known = [Self::SystemCall(number), Self::PageFault, Self::Stopped, Self::Forbidden];
        known.into_iter().find(|it| it.numbers().0 == kind).unwrap_or(Self::Unknown)
    }
}
