//! Between the generated types and `perfmon_abi`'s, which have the same fields and bits.

use fidl_fuchsia_perfmon_cpu as wire;
use perfmon_abi::protocol::{
    Allocation, Config, EventConfig, EventFlags, Properties, PropertyFlags, API_VERSION,
};
use perfmon_abi::EventId;

const _: () = {
    assert!(API_VERSION == wire::API_VERSION);
    assert!(EventFlags::OS.bits() == wire::EventConfigFlags::COLLECT_OS.bits());
    assert!(EventFlags::USER.bits() == wire::EventConfigFlags::COLLECT_USER.bits());
    assert!(EventFlags::PC.bits() == wire::EventConfigFlags::COLLECT_PC.bits());
    assert!(EventFlags::TIMEBASE.bits() == wire::EventConfigFlags::IS_TIMEBASE.bits());
    assert!(EventFlags::LAST_BRANCH.bits() == wire::EventConfigFlags::COLLECT_LAST_BRANCH.bits());
    assert!(PropertyFlags::HAS_LAST_BRANCH.bits() == wire::PropertyFlags::HAS_LAST_BRANCH.bits());
};

/// Converts a portable type to and from its generated FIDL type.
pub(crate) trait Convert {
    type Wire;

    fn to_wire(&self) -> Self::Wire;
    fn from_wire(wire: &Self::Wire) -> Self;
}

impl Convert for Allocation {
    type Wire = wire::Allocation;

    fn to_wire(&self) -> wire::Allocation {
        let Self { num_buffers, buffer_size_in_pages } = *self;
        wire::Allocation { num_buffers, buffer_size_in_pages }
    }

    fn from_wire(wire: &wire::Allocation) -> Self {
        Self { num_buffers: wire.num_buffers, buffer_size_in_pages: wire.buffer_size_in_pages }
    }
}

impl Convert for Config {
    type Wire = wire::Config;

    fn to_wire(&self) -> wire::Config {
        let events = self.events.map(|slot| wire::EventConfig {
            event: slot.event.0,
            rate: slot.rate,
            flags: wire::EventConfigFlags::from_bits_retain(slot.flags.bits()),
        });
        wire::Config { events }
    }

    fn from_wire(wire: &wire::Config) -> Self {
        let events = wire.events.map(|slot| EventConfig {
            event: EventId(slot.event),
            rate: slot.rate,
            flags: EventFlags::from_bits_retain(slot.flags.bits()),
        });
        Self { events }
    }
}

/// Copies each field of one `Properties` into the other.
macro_rules! properties {
    ($from:ident => $to:path, $flags:ty) => {{
        $to {
            api_version: $from.api_version,
            pm_version: $from.pm_version,
            max_num_events: $from.max_num_events,
            max_num_fixed_events: $from.max_num_fixed_events,
            max_fixed_counter_width: $from.max_fixed_counter_width,
            max_num_programmable_events: $from.max_num_programmable_events,
            max_programmable_counter_width: $from.max_programmable_counter_width,
            max_num_misc_events: $from.max_num_misc_events,
            max_misc_counter_width: $from.max_misc_counter_width,
            flags: <$flags>::from_bits_retain($from.flags.bits()),
        }
    }};
}

impl Convert for Properties {
    type Wire = wire::Properties;

    fn to_wire(&self) -> wire::Properties {
        properties!(self => wire::Properties, wire::PropertyFlags)
    }

    fn from_wire(wire: &wire::Properties) -> Self {
        properties!(wire => Properties, PropertyFlags)
    }
}
