//! `cpuperf.extended`: the calls that Linux adds to [`Controller`].
//!
//! A session staged here has version-1 buffers. Each CPU's buffer is then two equal halves with a
//! header each: the controller writes one while the client reads the other.

pub use crate::description::{
    CoreDescription, Description, Feature, ListedEvent, Listing, PmuDescription,
};
use crate::protocol::Controller;
use crate::{EventId, Refusal, Status};

/// The longest event name, in bytes.
pub const MAX_NAME_BYTES: usize = 1024;
/// The most events in a [`Plan`].
pub const MAX_PLAN_EVENTS: usize = 512;
/// The most CPUs, processes, threads or cgroups in a [`Scope`].
pub const MAX_SCOPE_ENTRIES: usize = 8192;
/// The most stack that Linux copies for a sample.
pub const MAX_STACK_BYTES: u32 = 65528;
/// The highest precision of a sample, as `:ppp` asks for.
pub const MAX_PRECISION: u8 = 3;

/// A [`Controller`] that also knows events by name, follows processes, and streams.
pub trait ExtendedController: Controller {
    /// Gives one event name, without modifiers, an id that lasts until it is released or the
    /// connection ends. Every call gives a new id, so one event can be staged twice. The id works in
    /// [`stage_config`](Controller::stage_config) too.
    ///
    /// `NOT_FOUND` and `INVALID_ARGS` mean that the name is wrong; other statuses, that the event
    /// cannot be had here.
    fn resolve(&mut self, name: &str) -> Result<EventInfo, Refusal>;

    /// Takes the place of `stage_config`. Events that cannot be counted are listed in the answer
    /// and the rest go ahead; an error is about the plan as a whole.
    fn stage(&mut self, plan: &Plan) -> Result<Staged, Refusal>;

    /// Reads the counters and hands over what has gathered, which stays untouched until the next
    /// flush or start. After a stop, one more flush hands over the rest.
    ///
    /// If a record is handed over, so is every record that led to it, on any CPU: merging one
    /// flush's buffers by time puts each mapping ahead of the samples inside it.
    fn flush(&mut self) -> Result<Flushed, Refusal>;

    /// Lets [`resolve`](Self::resolve) give these ids out again. What is staged is not affected.
    /// A controller that cannot do so keeps them.
    fn release(&mut self, _ids: &[EventId]) -> Result<(), Refusal> {
        Ok(())
    }

    /// Pauses or resumes a running session. While it is paused nothing is counted or sampled, and
    /// mappings and threads are still reported. A command's `exec` resumes counters that were
    /// paused before it, unless the plan is [`paused`](Plan::paused).
    fn set_paused(&mut self, _paused: bool) -> Result<(), Refusal> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this controller cannot pause"))
    }

    /// Has the samples of a running session copy [`MAX_STACK_BYTES`] from now on. That takes a plan
    /// whose [`stacks_may_grow`](Plan::stacks_may_grow), and may be refused even so.
    fn grow_stacks(&mut self) -> Result<(), Refusal> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this controller cannot copy more of a stack"))
    }

    /// The names that [`resolve`](Self::resolve) takes on this machine.
    fn list(&mut self, _which: Listing) -> Result<Vec<ListedEvent>, Refusal> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this controller cannot list its events"))
    }

    /// The machine's cores and PMUs, and what its kernel can do.
    fn describe(&mut self) -> Result<Description, Refusal> {
        Err(Refusal::new(Status::NOT_SUPPORTED, "this controller cannot describe its machine"))
    }
}

/// How an event's values combine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Occurrences or time, which add up over time and CPUs.
    #[default]
    Counter,
    /// A level at the moment of reading. It is never summed.
    Gauge,
    /// Nanoseconds during which a condition held, to be shown as a share of the time enabled.
    Share,
}

/// What counts an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Something else, such as a file under `/proc`.
    #[default]
    Other,
    /// A PMU, in a core or outside.
    Hardware,
    /// The kernel's timers, for `cpu-clock` and `task-clock`.
    Clock,
    /// The kernel, at each occurrence, as for page faults.
    Software,
    /// A tracepoint or a probe, at each occurrence.
    Tracepoint,
}

/// What a name resolved to.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EventInfo {
    /// Its id in plans and records.
    pub id: EventId,
    /// How its values combine.
    pub kind: Kind,
    /// The unit after `scale` is applied; empty for plain occurrences.
    pub unit: String,
    /// What one raw count is worth in `unit`.
    pub scale: f64,
    /// Whether it measures the whole machine, whatever the scope.
    pub system_wide: bool,
    /// The sample period that the name asked for; 0 if it gave none.
    pub period: u64,
    /// The core types that count it separately, on a machine with several. A reading's `part`
    /// indexes this list. Otherwise empty.
    pub parts: Vec<String>,
    /// What counts it.
    pub origin: Origin,
}

impl EventInfo {
    /// A plain counter of occurrences.
    pub fn new(id: EventId) -> Self {
        Self {
            id,
            kind: Kind::Counter,
            unit: String::new(),
            scale: 1.0,
            system_wide: false,
            period: 0,
            parts: Vec::new(),
            origin: Origin::Other,
        }
    }
}

/// The CPU modes in which an event counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Modes {
    /// Both if the caller may; otherwise user mode, with [`CaveatKind::KernelLeftOut`].
    #[default]
    Allowed,
    /// User mode.
    User,
    /// The kernel.
    Kernel,
    /// Both, or a refusal.
    Both,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rate {
    /// Never: it is only counted.
    #[default]
    Count,
    /// Once in this many occurrences.
    Period(u64),
    /// This many times a second of CPU time.
    Frequency(u64),
}

/// On a machine that runs virtual machines, whose work a core's event counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GuestFilter {
    /// The host's and the guests', as far as the PMU can count them.
    #[default]
    Any,
    /// The guests' alone: `:G`.
    Guest,
    /// The host's alone: `:H`.
    Host,
}

/// One event of a [`Plan`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PlannedEvent {
    /// The event. Each id may appear once.
    pub id: EventId,
    /// Where it counts.
    pub modes: Modes,
    /// How often it is sampled.
    pub rate: Rate,
    /// Events with the same number other than 0 are on the PMU together or not at all.
    pub group: u16,
    /// Whether every event of [`Rate::Count`] follows this one, and is read at its samples. At
    /// most one event, which must be sampled, is the timebase.
    pub timebase: bool,
    /// How near to its cause a core event's sample lands: the kernel's `precise_ip`, from 0 to
    /// [`MAX_PRECISION`]. `None` takes the highest that opens. Other events ignore it.
    pub precision: Option<u8>,
    /// Whether it counts in guests, in the host or in both.
    pub guests: GuestFilter,
    /// Whether each sample is followed by a record of the last branches taken.
    pub branches: bool,
}

/// What is measured.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Everything on every CPU.
    #[default]
    System,
    /// Everything on these CPUs.
    Cpus(Vec<u32>),
    /// A process from its next `exec` on, with the threads and children that it starts.
    Command(u32),
    /// Running processes: all their threads, and those that they start, and their new children.
    Processes(Vec<u32>),
    /// One thread, and nothing that it starts.
    Thread(u32),
    /// Several threads, and nothing that they start.
    Threads(Vec<u32>),
    /// All that runs in some cgroups, or in the groups below them, whenever it starts. The root
    /// group has the idle threads, so give [`System`](Self::System) in its place.
    Cgroups {
        /// The inode numbers of their directories, in the hierarchy that has `perf_event`.
        ids: Vec<u64>,
        /// The CPUs on which they are measured. With none, every CPU.
        cpus: Vec<u32>,
    },
}

impl Scope {
    /// Whether it measures CPUs, whatever runs on them, and not threads.
    #[doc(hidden)]
    pub fn is_cpus(&self) -> bool {
        matches!(self, Self::System | Self::Cpus(_))
    }

    /// Refuses a list that is empty, or longer than [`MAX_SCOPE_ENTRIES`].
    #[doc(hidden)]
    pub fn check_size(&self) -> Result<(), Refusal> {
        let entries = match self {
            Self::Cpus(list) | Self::Processes(list) | Self::Threads(list) => list.len(),
            Self::Cgroups { cpus, .. } if cpus.len() > MAX_SCOPE_ENTRIES => cpus.len(),
            Self::Cgroups { ids, .. } => ids.len(),
            _ => 1,
        };
        if (1..=MAX_SCOPE_ENTRIES).contains(&entries) {
            return Ok(());
        }
        let cause =
            format!("a scope has 1 to {MAX_SCOPE_ENTRIES} CPUs or processes, threads or cgroups");
        Err(Refusal::new(Status::INVALID_ARGS, cause))
    }
}

/// How finely readings are kept apart. CPU scopes are always read by CPU, as are sampled plans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// No finer than the scope needs.
    #[default]
    Total,
    /// By CPU.
    Cpu,
    /// By thread.
    Thread,
    /// Also for each cgroup in a scope of CPUs or cgroups, as groups come and go.
    Cgroup,
}

/// Everything that [`ExtendedController::stage`] sets up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The events.
    pub events: Vec<PlannedEvent>,
    /// What they measure.
    pub scope: Scope,
    /// How finely they are read.
    pub split: Split,
    /// How much of the user stack each sample copies: a multiple of 8, up to
    /// [`MAX_STACK_BYTES`]. With 0, samples have no stacks.
    pub stack_bytes: u32,
    /// Whether the session starts paused: see [`ExtendedController::set_paused`].
    pub paused: bool,
    /// Whether to prepare for [`ExtendedController::grow_stacks`].
    pub stacks_may_grow: bool,
    /// Whether threads and children that start later are left out, whatever the scope says.
    pub no_inherit: bool,
    /// The size of the kernel's ring for each sampled event on each CPU, which is rounded up to a
    /// power of two. With 0, the controller chooses.
    pub ring_bytes: u32,
}

/// How far a plan will be met.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Staged {
    /// One for each event that will not be counted.
    pub refused: Vec<Refusal>,
    /// What the counted ones will miss.
    pub caveats: Vec<Caveat>,
    /// How each counted event was opened. A controller of release 0.1 does not say.
    pub applied: Vec<Applied>,
    /// Which limit made the kernel's buffers smaller than the plan calls for, if one did.
    pub shrunk: Vec<Refusal>,
}

/// What the controller settled on for an event, where the plan left it a choice.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Applied {
    /// The event.
    pub id: EventId,
    /// How often it is sampled. A caveat says why, if that is not what was asked for.
    pub rate: Rate,
    /// The precision of its samples, if it is a core event that is sampled.
    pub precision: Option<u8>,
    /// Those of [`EventInfo::parts`] whose PMU turned out not to have the event.
    pub parts_left_out: Vec<String>,
}

/// Something that a counted event will miss.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caveat {
    /// What is missed.
    pub kind: CaveatKind,
    /// The event, the cause and the fix.
    pub why: Refusal,
}

/// The kinds of [`Caveat`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CaveatKind {
    /// Only user mode is counted or sampled.
    KernelLeftOut,
    /// One mode was asked for, but the event counts both.
    ModesIgnored,
    /// A follower cannot be read at samples, so it has only its total.
    TotalOnly,
    /// As `TotalOnly`, because this kernel reads no followers in threads that start later.
    /// Sampling each event by itself works.
    FollowersNotInherited,
    /// Threads that started while the counters were being attached may be left out.
    ThreadsMissed,
    /// Something else, which only the text explains.
    Other,
}

/// Where a flush left its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flushed {
    /// Whether they are in the second half of each buffer, not the first.
    pub second_half: bool,
    /// How many buffers, from number 0 up, were handed over. The others hold nothing new.
    pub buffers: u32,
}
