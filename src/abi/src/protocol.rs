//! `fuchsia.perfmon.cpu`, as its clients see it.

use crate::{EventId, Refusal};
use std::ops::Range;

/// The value of [`Properties::api_version`].
pub const API_VERSION: u16 = 0;
/// The number of slots in a [`Config`].
pub const MAX_NUM_EVENTS: usize = 32;
/// The bytes in one of an [`Allocation`]'s pages, whatever the machine's page size.
pub const PAGE_SIZE: usize = 4096;
/// The most pages that one buffer may have: 256 MiB.
pub const MAX_BUFFER_PAGES: u32 = 65536;

bitflags::bitflags! {
    /// What to collect for an event.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct EventFlags: u32 {
        /// Count in the kernel. With neither this nor `USER`, both are counted.
        const OS = 0x1;
        /// Count in user mode.
        const USER = 0x2;
        /// Record the program counter at each sample.
        const PC = 0x4;
        /// Read every event of rate 0 at each of this event's samples.
        const TIMEBASE = 0x8;
        /// Record the latest branches at each sample.
        const LAST_BRANCH = 0x10;
    }

    /// Optional features of a PMU.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct PropertyFlags: u64 {
        /// [`EventFlags::LAST_BRANCH`] works.
        const HAS_LAST_BRANCH = 0x1;
    }
}

/// One slot of a [`Config`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventConfig {
    /// The event, or [`EventId::NONE`] in an unused slot.
    pub event: EventId,
    /// Events per sample; 0 only counts.
    pub rate: u32,
    /// What to collect.
    pub flags: EventFlags,
}

/// The events of a session. Used slots come first, and the rest are all zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// The slots.
    pub events: [EventConfig; MAX_NUM_EVENTS],
}

/// The buffers of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Must be the number of CPUs.
    pub num_buffers: u32,
    /// The size of each, from 1 to [`MAX_BUFFER_PAGES`].
    pub buffer_size_in_pages: u32,
}

/// What a PMU offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Properties {
    /// [`API_VERSION`].
    pub api_version: u16,
    /// The version of the PMU's architecture; 0 if there is none or it is unknown.
    pub pm_version: u16,
    /// The most events in a session.
    pub max_num_events: u16,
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
    /// Optional features.
    pub flags: PropertyFlags,
}

/// One CPU's buffer, mapped read-only.
pub trait Buffer: Send {
    /// The bytes in `range`, or `None` if the buffer is smaller than that.
    ///
    /// The controller changes these bytes under the slice, unless they are those of a stopped
    /// session or the half that a flush handed over, and are let go before the next start or flush.
    #[deprecated(
        note = "the controller may write the bytes while they are borrowed; use `copy_to`"
    )]
    fn bytes(&self, range: Range<usize>) -> Option<&[u8]>;

    /// Fills `copy` with the bytes from `offset` on. `None` if the buffer is smaller than that.
    ///
    /// This is safe at any time. The bytes are whole records only in a stopped session, or in the
    /// half that a flush handed over.
    #[must_use]
    fn copy_to(&self, offset: usize, copy: &mut [u8]) -> Option<()> {
        #[allow(deprecated)]
        copy.copy_from_slice(self.bytes(offset..offset.checked_add(copy.len())?)?);
        Some(())
    }
}

/// A connection to a controller: in this process, over a socket, or over FIDL.
///
/// Any call can fail with `PEER_CLOSED`. Dropping the connection ends its session.
pub trait Controller: Send {
    /// The `num_buffers` that [`initialize`](Self::initialize) requires. This is no message of
    /// the protocol: a client learns it from its own system.
    fn cpu_count(&self) -> u32;
    /// What the PMU offers.
    fn get_properties(&mut self) -> Result<Properties, Refusal>;
    /// Begins a session, which belongs to this connection.
    fn initialize(&mut self, allocation: Allocation) -> Result<(), Refusal>;
    /// Stops and frees this connection's session, if it has one.
    fn terminate(&mut self) -> Result<(), Refusal>;
    /// What this connection initialized.
    fn get_allocation(&mut self) -> Result<Option<Allocation>, Refusal>;
    /// Chooses the events. A refusal also discards the config that was staged before.
    fn stage_config(&mut self, config: &Config) -> Result<(), Refusal>;
    /// What this connection staged.
    fn get_config(&mut self) -> Result<Option<Config>, Refusal>;
    /// Fetches the handle of a CPU's buffer, and maps it.
    fn get_buffer(&mut self, cpu: u32) -> Result<Option<Box<dyn Buffer>>, Refusal>;
    /// Empties the buffers and starts the counters.
    fn start(&mut self) -> Result<(), Refusal>;
    /// Stops the counters, if they run, and completes the buffers.
    fn stop(&mut self) -> Result<(), Refusal>;
}
