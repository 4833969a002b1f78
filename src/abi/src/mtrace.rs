//! The arguments of Zircon's `zx_mtrace_control`, for its performance monitor.
//!
//! The structs keep upstream's names. A config's arrays fill from index 0, and the entries at one
//! index of the `fixed_`, `programmable_` or `misc_` arrays describe one event.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The call's `kind`.
pub const KIND_PERFMON: u32 = 1;

/// The call's `action`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Fills in an [`X86PmuProperties`], or on arm64 a [`PmuCommonProperties`].
    GetProperties = 0,
    /// Opens the system's one session.
    Init = 1,
    /// Takes a [`PmuBuffer`], and its CPU in `options`.
    AssignBuffer = 2,
    /// Takes an [`X86PmuConfig`] or an [`Arm64PmuConfig`].
    StageConfig = 3,
    /// Rewinds the buffers and starts the counters.
    Start = 4,
    /// Stops the counters and writes their last records.
    Stop = 5,
    /// Closes the session.
    Fini = 6,
}

/// The bits of a config's `_flags` arrays. They are not the protocol's
/// [`EventFlags`](crate::protocol::EventFlags), where 0x8 marks the timebase itself.
pub mod flag {
    /// Count in the kernel. Only arm64 reads it.
    pub const OS: u32 = 0x1;
    /// Count in user mode. Only arm64 reads it.
    pub const USER: u32 = 0x2;
    /// Write PC records in place of ticks.
    pub const PC: u32 = 0x4;
    /// Read this event at each sample of the timebase.
    pub const USES_TIMEBASE: u32 = 0x8;
    /// Write last-branch records.
    pub const LAST_BRANCH: u32 = 0x10;
}

/// `zx_pmu_buffer_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PmuBuffer {
    /// A handle that may read, write and map. The call does not consume it.
    pub vmo: u32,
}

/// What every PMU reports, and all that an arm64 one does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PmuCommonProperties {
    /// The version of the PMU's architecture.
    pub pm_version: u16,
    /// The number of fixed counters.
    pub max_num_fixed_events: u16,
    /// Their width in bits.
    pub max_fixed_counter_width: u16,
    /// The number of programmable counters.
    pub max_num_programmable_events: u16,
    /// Their width in bits.
    pub max_programmable_counter_width: u16,
    /// The most `misc` events in a session.
    pub max_num_misc_events: u16,
    /// Their width in bits.
    pub max_misc_counter_width: u16,
}

/// What an x64 PMU reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct X86PmuProperties {
    /// The counters.
    pub common: PmuCommonProperties,
    padding_1: [u8; 2],
    /// `IA32_PERF_CAPABILITIES`.
    pub perf_capabilities: u64,
    /// The number of branches that the CPU remembers; 0 if Zircon cannot read them.
    pub lbr_stack_size: u32,
    padding_2: [u8; 4],
}

/// What an x64 kernel counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct X86PmuConfig {
    /// `IA32_PERF_GLOBAL_CTRL`.
    pub global_ctrl: u64,
    /// `IA32_FIXED_CTR_CTRL`.
    pub fixed_ctrl: u64,
    /// `IA32_DEBUGCTL`.
    pub debug_ctrl: u64,
    /// The timebase's id, or 0.
    pub timebase_event: u16,
    /// Event ids.
    pub fixed_events: [u16; 3],
    /// Event ids.
    pub programmable_events: [u16; 8],
    /// Event ids.
    pub misc_events: [u16; 16],
    /// What each counter is loaded with, at the start and after each overflow.
    pub fixed_initial_value: [u64; 3],
    /// As `fixed_initial_value`.
    pub programmable_initial_value: [u64; 8],
    /// Bits of [`flag`].
    pub fixed_flags: [u32; 3],
    /// Bits of [`flag`].
    pub programmable_flags: [u32; 8],
    /// Bits of [`flag`].
    pub misc_flags: [u32; 16],
    padding: [u8; 4],
    /// `IA32_PERFEVTSELx`.
    pub programmable_hw_events: [u64; 8],
}

/// What an arm64 kernel counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Arm64PmuConfig {
    /// The timebase's id, or 0.
    pub timebase_event: u16,
    /// Event ids.
    pub fixed_events: [u16; 1],
    /// Event ids.
    pub programmable_events: [u16; 6],
    /// What each counter is loaded with.
    pub fixed_initial_value: [u64; 1],
    /// As `fixed_initial_value`.
    pub programmable_initial_value: [u32; 6],
    /// Bits of [`flag`].
    pub fixed_flags: [u32; 1],
    /// Bits of [`flag`].
    pub programmable_flags: [u32; 6],
    /// The event numbers for `PMEVTYPERn_EL0`.
    pub programmable_hw_events: [u32; 6],
    padding: [u8; 4],
}

// The kernel refuses any other size.
const _: () = {
    assert!(size_of::<PmuBuffer>() == 4);
    assert!(size_of::<PmuCommonProperties>() == 14);
    assert!(size_of::<X86PmuProperties>() == 32);
    assert!(size_of::<X86PmuConfig>() == 344);
    assert!(size_of::<Arm64PmuConfig>() == 104);
};
