//! The encodings of `fuchsia.perfmon.cpu`'s types.

use super::format::{Decoded, Decoder, Encoder, Malformed, Wire};
use perfmon_abi::protocol::{
    Allocation, Config, EventConfig, EventFlags, Properties, PropertyFlags, MAX_NUM_EVENTS,
};
use perfmon_abi::{EventId, Status};

const UNKNOWN_BITS: Malformed = Malformed("strict flags have an unknown bit");

impl Wire for Status {
    const SIZE: usize = 4;

    fn encode(&self, out: &mut Encoder, at: usize) {
        self.0.encode(out, at);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.get(at).map(Self)
    }
}

impl Wire for EventId {
    const SIZE: usize = 2;

    fn encode(&self, out: &mut Encoder, at: usize) {
        self.0.encode(out, at);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.get(at).map(Self)
    }
}

/// The answer of a strict method that is declared with `error zx.Status`.
impl<T: Wire> Wire for Result<T, Status> {
    const SIZE: usize = 16;

    fn encode(&self, out: &mut Encoder, at: usize) {
        match self {
            Ok(value) => out.union(at, 1, value),
            Err(status) => out.union(at, 2, status),
        }
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        match input.get::<u64>(at)? {
            1 => input.variant(at).map(Ok),
            2 => input.variant(at).map(Err),
            _ => Err(Malformed("a result is neither a success nor an error")),
        }
    }
}

/// Whether an optional handle is there. Its descriptor travels beside the bytes.
pub struct Handle(pub bool);

impl Wire for Handle {
    const SIZE: usize = 4;

    fn encode(&self, out: &mut Encoder, at: usize) {
        if self.0 {
            u32::MAX.encode(out, at);
        }
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        match input.get(at)? {
            0 => Ok(Self(false)),
            u32::MAX => Ok(Self(true)),
            _ => Err(Malformed("a handle is neither present nor absent")),
        }
    }
}

impl Wire for Allocation {
    const SIZE: usize = 8;

    fn encode(&self, out: &mut Encoder, at: usize) {
        self.num_buffers.encode(out, at);
        self.buffer_size_in_pages.encode(out, at + 4);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        Ok(Self { num_buffers: input.get(at)?, buffer_size_in_pages: input.get(at + 4)? })
    }
}

impl Wire for EventConfig {
    const SIZE: usize = 12;

    fn encode(&self, out: &mut Encoder, at: usize) {
        self.event.encode(out, at);
        self.rate.encode(out, at + 4);
        self.flags.bits().encode(out, at + 8);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.padding(at + 2..at + 4)?;
        Ok(Self {
            event: input.get(at)?,
            rate: input.get(at + 4)?,
            flags: EventFlags::from_bits(input.get(at + 8)?).ok_or(UNKNOWN_BITS)?,
        })
    }
}

impl Wire for Config {
    const SIZE: usize = MAX_NUM_EVENTS * EventConfig::SIZE;

    fn encode(&self, out: &mut Encoder, at: usize) {
        for (index, slot) in self.events.iter().enumerate() {
            slot.encode(out, at + index * EventConfig::SIZE);
        }
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        let mut config = Self::default();
        for (index, slot) in config.events.iter_mut().enumerate() {
            *slot = input.get(at + index * EventConfig::SIZE)?;
        }
        Ok(config)
    }
}

impl Wire for Properties {
    const SIZE: usize = 32;

    fn encode(&self, out: &mut Encoder, at: usize) {
        self.api_version.encode(out, at);
        self.pm_version.encode(out, at + 2);
        self.max_num_events.encode(out, at + 4);
        self.max_num_fixed_events.encode(out, at + 6);
        self.max_fixed_counter_width.encode(out, at + 8);
        self.max_num_programmable_events.encode(out, at + 10);
        self.max_programmable_counter_width.encode(out, at + 12);
        self.max_num_misc_events.encode(out, at + 14);
        self.max_misc_counter_width.encode(out, at + 16);
        self.flags.bits().encode(out, at + 24);
    }

    fn decode(input: &mut Decoder<'_>, at: usize) -> Decoded<Self> {
        input.padding(at + 18..at + 24)?;
        Ok(Self {
            api_version: input.get(at)?,
            pm_version: input.get(at + 2)?,
            max_num_events: input.get(at + 4)?,
            max_num_fixed_events: input.get(at + 6)?,
            max_fixed_counter_width: input.get(at + 8)?,
            max_num_programmable_events: input.get(at + 10)?,
            max_programmable_counter_width: input.get(at + 12)?,
            max_num_misc_events: input.get(at + 14)?,
            max_misc_counter_width: input.get(at + 16)?,
            flags: PropertyFlags::from_bits(input.get(at + 24)?).ok_or(UNKNOWN_BITS)?,
        })
    }
}
