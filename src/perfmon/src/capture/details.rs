//! The `.events.json` file: what the buffers' ids and ticks stand for.

use crate::read::Ticking;
use crate::{FileError, Reader};
use perfmon_abi::protocol::{EventConfig, EventFlags};
use perfmon_abi::EventId;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// What a `.cpsession` cannot hold. Unknown keys are ignored, so that a later release can add some.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Details {
    /// The time of the first record in the first buffer, which ties this file to its run.
    pub(crate) first_ticks: Option<i64>,
    /// The seconds that each iteration lasted, at least.
    pub duration: u32,
    /// The spec's events, in its order.
    pub events: Vec<CapturedEvent>,
}

/// An event of a saved run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CapturedEvent {
    /// Its group's name.
    pub group_name: String,
    /// Its name within the group.
    pub event_name: String,
    /// Its id in the buffers; `None` if it was not counted.
    pub(crate) id: Option<u16>,
    /// The occurrences that one of its tick or pc records stands for; 0 if it took no samples.
    pub rate: u32,
    /// Its flags, by their names in specs.
    pub flags: Vec<String>,
    /// The unit after `scale` is applied; empty for plain occurrences.
    pub unit: String,
    /// What one raw count is worth in `unit`.
    pub scale: f64,
    /// Why it was not counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unsupported: Option<String>,
    /// What its counts may miss, though no record says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caveat: Option<String>,
}

impl CapturedEvent {
    /// Its id in the buffers, if it was counted.
    pub fn id(&self) -> Option<EventId> {
        self.id.map(EventId)
    }
}

impl Details {
    /// Reads a `.events.json` file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self, FileError> {
        serde_json::from_slice(bytes).map_err(|error| {
            FileError::new(format!("it is damaged: {error}; remove it to read the rest without it"))
        })
    }

    pub(super) fn ticking(&self) -> Ticking {
        let slot = |event: &CapturedEvent| {
            let mut flags = EventFlags::empty();
            flags.set(EventFlags::TIMEBASE, event.flags.iter().any(|flag| flag == "timebase"));
            Some(EventConfig { event: event.id()?, rate: event.rate, flags })
        };
        let slots: Vec<_> = self.events.iter().filter_map(slot).collect();
        Ticking::new(&slots, Duration::from_secs(self.duration.into()))
    }

    pub(crate) fn first_ticks(mut first_buffer: Reader<'_>) -> Option<i64> {
        Some(first_buffer.next()?.ok()?.time)
    }
}
