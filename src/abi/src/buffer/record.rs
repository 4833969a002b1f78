//! Records, as values that borrow from a buffer.

use super::{Sleeper, Switch};
use crate::EventId;
use zerocopy::little_endian::U64;

/// One record. The first six kinds are upstream's; the rest occur only in version 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record<'a> {
    /// The time of the records that follow.
    Time {
        /// In the header's ticks.
        ticks: i64,
    },
    /// The event occurred as many more times as its rate.
    Tick {
        /// The event.
        event: EventId,
    },
    /// Occurrences since the event's previous record on this CPU.
    Count {
        /// The event.
        event: EventId,
        /// How many.
        count: u64,
    },
    /// A level, such as a temperature. It is never summed.
    Value {
        /// The event.
        event: EventId,
        /// The level.
        value: u64,
    },
    /// A tick, with the program counter at the overflow.
    Pc {
        /// The event.
        event: EventId,
        /// The page table's address on Fuchsia; the process id on Linux.
        aspace: u64,
        /// The program counter.
        pc: u64,
    },
    /// The branches that led to the preceding tick or sample.
    LastBranch {
        /// The event.
        event: EventId,
        /// As in [`Record::Pc`].
        aspace: u64,
        /// Newest first.
        branches: Branches<'a>,
    },
    /// A counter's value at a flush.
    Reading(Reading),
    /// A sample, with its stack and followers.
    Sample(Sample<'a>),
    /// Executable memory was mapped.
    Mapping(Mapping<'a>),
    /// A thread began, changed or ended.
    Thread(Thread<'a>),
    /// Something was missed.
    Loss(Loss),
    /// A record from a later release, which may be skipped.
    Unknown {
        /// Its type number.
        kind: u8,
    },
    /// The general user-mode registers of the sample that is next in this buffer, by their DWARF
    /// numbers from 0. Some unwind rules need more than [`Sample::registers`].
    Registers(Words<'a>),
    /// The samples that follow in this flush of this buffer were taken in a cgroup.
    InCgroup {
        /// The inode number of its directory.
        id: u64,
    },
    /// A cgroup was made.
    NewCgroup {
        /// As in [`Record::InCgroup`].
        id: u64,
        /// Its path from the root of the hierarchy.
        path: &'a [u8],
    },
    /// The part of a flush's readings that belongs to a cgroup and the groups below it.
    CgroupReading {
        /// Its path from the root of the hierarchy.
        path: &'a [u8],
        /// The sum over the scope's CPUs.
        reading: Reading,
        /// In a new group's first reading: the CPU time that it used before it had counters, in
        /// nanoseconds.
        missed: u64,
    },
    /// A thread came onto the buffer's CPU or left it, or began or ceased to be measured.
    Switch(Switch),
    /// The stack of a thread that is blocked.
    Sleeper(Sleeper<'a>),
}

/// A counter's increase since the previous flush; for a gauge, its level now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// The event.
    pub event: EventId,
    /// Which of the event's core types this is; 0 if it has none.
    pub part: u16,
    /// False if the reading belongs to no CPU. Such readings are stored in buffer 0.
    pub on_cpu: bool,
    /// When split by thread: the id of the thread that the counter was opened on. The reading
    /// covers that thread and the threads that inherited the counter. Otherwise 0.
    pub family: u32,
    /// If not 0, the id of a thread that exited. The reading is then that thread's lifetime total,
    /// which `family`'s other readings already include.
    pub exited_thread: u32,
    /// The raw count, never scaled.
    pub value: u64,
    /// Nanoseconds during which there was something to count. Time that the target spent asleep, on
    /// another CPU or on another core type is not included.
    pub enabled: u64,
    /// The part of `enabled` during which the event had a counter.
    pub running: u64,
}

/// Where a thread was when an event overflowed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample<'a> {
    /// The event that overflowed.
    pub event: EventId,
    /// The process; 0 for an idle CPU.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// How many occurrences the sample stands for. At a frequency, unless the event is a clock,
    /// that is what its counter counted since its previous sample; or 1, if samples were lost since.
    pub period: u64,
    /// The program counter; 0 if the caller may not see it.
    pub pc: u64,
    /// Whether `pc` is in the kernel.
    pub in_kernel: bool,
    /// On the timebase's samples: each follower's increase since the previous sample on this CPU
    /// (of this thread, unless the scope is CPUs), in the plan's order. Followers that were
    /// refused, or have only a total, are left out.
    pub followers: Words<'a>,
    /// Kernel addresses, innermost first.
    pub kernel_frames: Words<'a>,
    /// User addresses that the kernel found by frame pointers, innermost first. All but the first
    /// are wrong in code that was built without them.
    pub user_frames: Words<'a>,
    /// The user-mode registers, if the thread has a 64-bit user mode and the caller may see it.
    pub registers: Option<Registers>,
    /// A copy of the user stack, from the stack pointer up.
    pub stack: &'a [u8],
}

/// The registers that unwinding starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// The program counter.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub fp: u64,
    /// The link register; 0 on x86-64.
    pub lr: u64,
}

/// A new executable mapping, which replaces whatever it overlaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping<'a> {
    /// The process.
    pub pid: u32,
    /// The first address.
    pub start: u64,
    /// The size in bytes.
    pub length: u64,
    /// The offset in the file of `start`.
    pub offset: u64,
    /// Which file it was at that moment.
    pub file: FileId<'a>,
    /// The file's path, or a name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
}

/// What identifies a mapped file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileId<'a> {
    /// Its ELF build id, of at most 20 bytes.
    BuildId(&'a [u8]),
    /// Its place on disk, where the kernel found no build id. All zero for anonymous memory.
    Inode {
        /// The device's major number.
        major: u32,
        /// The device's minor number.
        minor: u32,
        /// The inode's number.
        inode: u64,
    },
}

/// An event in a thread's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// What happened.
    pub change: ThreadChange<'a>,
}

/// What happened to a [`Thread`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThreadChange<'a> {
    /// It began, with its parent's name. If the process differs, it has a copy of the mappings.
    Started {
        /// The parent's process.
        parent_pid: u32,
        /// The parent thread.
        parent_tid: u32,
    },
    /// It has this name, which may not be UTF-8.
    Named(&'a [u8]),
    /// Its process began a new program of this name, and the old mappings are gone.
    Exec(&'a [u8]),
    /// It ended. In a CPU scope, Linux also says this of a thread that starts a setuid program.
    Exited,
}

/// Something that the session missed, on the buffer's CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// The event concerned, or [`EventId::NONE`].
    pub event: EventId,
    /// What was missed.
    pub kind: LossKind,
    /// How much, in the unit that the kind gives.
    pub amount: u64,
}

/// The kinds of [`Loss`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LossKind {
    /// This many samples found no room, as the reader fell behind; 0 if the kernel is too old to
    /// say how many.
    Samples = 1,
    /// This many mapping and thread records found no room, so earlier ones may be out of date.
    Tracking = 2,
    /// The kernel paused sampling this many times, because it cost too much.
    Throttled = 3,
    /// The CPU went offline, and was not counted for this many nanoseconds.
    CpuOffline = 4,
    /// The thread with this id started a setuid or unreadable program, and Linux stopped measuring
    /// it.
    Detached = 5,
    /// This many readings found no room or could not be taken.
    Readings = 6,
    /// A kind from a later release. The amount's unit is unknown.
    Other = 0,
    /// The PMU dropped this many samples before they reached a buffer.
    Dropped = 7,
    /// The CPU with this number was added to the machine during the run, and is not measured.
    CpuAdded = 8,
    /// This many cgroups have no readings of their own, for lack of descriptors.
    Cgroups = 16,
    /// This many [`Switch`] records found no room. Each thread's state is repeated soon afterwards.
    Switches = 9,
}

/// 64-bit numbers inside a record, which may be unaligned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Words<'a>(pub(super) &'a [U64]);

impl<'a> Words<'a> {
    /// The numbers, in order.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + 'a {
        self.0.iter().map(|word| word.get())
    }
}

impl<'a> From<&'a [U64]> for Words<'a> {
    fn from(words: &'a [U64]) -> Self {
        Self(words)
    }
}

/// The entries of a [`Record::LastBranch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branches<'a>(pub(super) &'a [[U64; 3]]);

impl<'a> Branches<'a> {
    /// The most entries in a record.
    pub const MAX: usize = 32;

    /// Entries of `from`, `to` and `info`, as they are stored. Only the first [`Self::MAX`] count.
    pub fn new(entries: &'a [[U64; 3]]) -> Self {
        Self(&entries[..entries.len().min(Self::MAX)])
    }

    /// The branches, newest first. Unused entries are all zero.
    pub fn iter(self) -> impl ExactSizeIterator<Item = Branch> + 'a {
        self.0.iter().map(|[from, to, info]| Branch {
            from: from.get(),
            to: to.get(),
            cycles: info.get() as u16,
            // Zircon stores the hardware's bit, although upstream's header says bit 16.
            mispredicted: info.get() >> 63 == 1,
        })
    }
}

/// A taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The branch instruction.
    pub from: u64,
    /// Its target.
    pub to: u64,
    /// Cycles since the previous branch; 0 if unknown.
    pub cycles: u16,
    /// Whether the CPU guessed wrong.
    pub mispredicted: bool,
}
