//! What a machine has: the answers to `Describe` and `List`.

/// A machine, as its controller sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// The designs of its online CPUs.
    pub cores: Vec<CoreDescription>,
    /// Its PMUs, those of the cores first.
    pub pmus: Vec<PmuDescription>,
    /// What only newer kernels have.
    pub features: Vec<Feature>,
    /// Whether some core runs more than one hardware thread.
    pub smt: bool,
    /// The number of packages; 0 if it is unknown.
    pub packages: u32,
    /// The rate of x86's time-stamp counter, in kHz; 0 if it is unknown.
    pub tsc_khz: u32,
    /// Whether its firmware describes persistent memory.
    pub persistent_memory: bool,
}

/// The online CPUs of one design.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CoreDescription {
    /// Its name, such as `Cortex-A53`.
    pub name: String,
    /// Its CPUs' numbers.
    pub cpus: Vec<u32>,
    /// Its id in perf's spelling, as in `GenuineIntel-6-8F-8` or `0x00000000410fd490`. Empty if it
    /// is neither x86 nor Arm.
    pub id: String,
}

/// A source of events in `/sys/bus/event_source/devices`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PmuDescription {
    /// Its name in sysfs.
    pub name: String,
    /// Its `perf_event_attr.type`.
    pub perf_type: u32,
    /// `core`, `uncore`, `free-running` or `other`.
    pub role: String,
    /// The CPUs that it opens on. `None` means all.
    pub cpus: Option<Vec<u32>>,
    /// How many events it names.
    pub event_count: u32,
    /// Their names, if it is a core's.
    pub core_events: Vec<String>,
    /// The programmable counters that it has by design; 0 if that is unknown.
    pub counters: u16,
    /// The issue slots in each cycle of an Arm core; 0 if it does not say.
    pub slots: u16,
}

impl PmuDescription {
    /// Whether it is part of a CPU core.
    pub fn is_core(&self) -> bool {
        self.role == "core"
    }
}

/// Something that only newer kernels have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Feature {
    /// What it makes possible.
    pub name: String,
    /// The first Linux to have it.
    pub since: String,
    /// `None` if the controller may not ask.
    pub present: Option<bool>,
}

/// Which names to list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// Every event but the tracepoints.
    #[default]
    Events,
    /// The tracepoints, of which there are thousands.
    Tracepoints,
}

/// A name that `Resolve` takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListedEvent {
    /// What to type. Each `?` in it stands for a number.
    pub name: String,
    /// Other names for it.
    pub aliases: Vec<String>,
    /// `hardware`, `software`, `system`, `pmu`, `fuchsia`, `gator` or `tracepoint`.
    pub section: String,
    /// What it counts; for a PMU's event of which nothing more is known, its terms.
    pub description: String,
    /// A name to stage in its place, to learn whether it can be counted. Tracepoints of one kind
    /// share one, since each takes 50 ms to close.
    pub stand_in: String,
}
