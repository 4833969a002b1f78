//! What the tables hold.

use crate::{EventId, Group};
use std::fmt;

/// A row of an event table. It displays as `group:name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its id in configs and records.
    pub id: EventId,
    /// Its name within its group.
    pub name: &'static str,
    /// What it counts, in one line with no final stop.
    pub description: &'static str,
    /// How the hardware is told to count it.
    pub encoding: Encoding,
}

impl Event {
    /// Its group.
    pub fn group(&self) -> Group {
        self.id.group().expect("the tables make each id from a group")
    }

    /// Why a count of it under Zircon may be too low, if nothing reads it during the run. Linux
    /// extends every counter to 64 bits, and has no such limit.
    pub fn zircon_caveat(&self) -> Option<String> {
        let limit = match (self.encoding, self.id.number()) {
            // The memory controller counts lines of 64 bytes.
            (Encoding::Misc { .. }, 0..=1) => "256 GiB",
            (Encoding::Misc { .. }, 2..=4) | (Encoding::Arm { .. }, _) => "4,294,967,296",
            _ => return None,
        };
        Some(format!("{self} wraps unnoticed at {limit}, so a long run's count may be too low"))
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.group(), self.name)
    }
}

/// How the hardware is told to count an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// It has a counter of its own.
    Fixed {
        /// The counter's number.
        register: u8,
    },
    /// On one of Intel's programmable counters.
    Intel {
        /// The event code, unit mask, any-thread bit and counter mask, placed as in
        /// `IA32_PERFEVTSELx`. This is also Linux's raw config.
        selector: u32,
    },
    /// On one of Arm's programmable counters.
    Arm {
        /// The event number in `PMEVTYPERn_EL0`. This is also Linux's raw config.
        code: u16,
    },
    /// A register of the package, which Zircon reads by the event's id.
    Misc {
        /// Whether it is a level, written as value records, and not a count.
        gauge: bool,
    },
}
