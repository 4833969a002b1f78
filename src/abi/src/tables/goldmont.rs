//! Goldmont's core events.

use super::{intel_model, Event};

#[rustfmt::skip]
pub const EVENTS: &[Event] = &[
    intel_model(256, 0x03, 0x01, 0, "loads_blocked_by_unknown", "Loads held up by a store whose data was not ready"),
    intel_model(257, 0x03, 0x02, 0, "loads_blocked_by_store", "Loads held up by an overlapping store that could not forward"),
    intel_model(258, 0x03, 0x04, 0, "loads_blocked_by_4k_alias", "Loads held up by a store a multiple of 4 KiB away"),
];
