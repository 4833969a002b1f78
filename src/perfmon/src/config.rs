//! The events that a session counts.

use perfmon_abi::protocol::{self, EventConfig, EventFlags, MAX_NUM_EVENTS};
use perfmon_abi::{EventId, Refusal, Status};
use perfmon_controller::Request;
use std::fmt;

/// Whether a session takes samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Every rate is 0, so the counters are read once, at the end.
    Tally,
    /// Some event has a rate.
    Sample,
}

impl Mode {
    /// The mode of events that have these rates.
    pub(crate) fn of(rates: impl IntoIterator<Item = u32>) -> Self {
        if rates.into_iter().all(|rate| rate == 0) {
            Self::Tally
        } else {
            Self::Sample
        }
    }

    /// `tally` or `sample`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Tally => "tally",
            Self::Sample => "sample",
        }
    }
}

/// Up to 32 events, in order. It always obeys the rules that hold on every machine; whether a PMU
/// can count it is known when a [`Session`](crate::Session) is created.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    events: Vec<EventConfig>,
}

impl Config {
    /// A config with no events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `event`, with a sample for every `rate` occurrences. With a rate of 0 it is read at the
    /// timebase's samples, if there is one, and at the end.
    ///
    /// This refuses a 33rd event, a repeated one, a second timebase, and flags that act at samples
    /// on an event that takes none. The config is then unchanged.
    pub fn add(&mut self, event: EventId, rate: u32, flags: EventFlags) -> Result<(), Refusal> {
        if event == EventId::NONE {
            return Err(Refusal::new(Status::INVALID_ARGS, "0 is not an event's id"));
        }
        let slot = EventConfig { event, rate, flags };
        let mut slots = self.slots();
        *slots.events.get_mut(self.events.len()).ok_or_else(|| {
            Refusal::new(
                Status::NO_RESOURCES,
                format!("a session has {MAX_NUM_EVENTS} events at most"),
            )
            .fix("count the others in a second one")
            .event(event)
        })? = slot;
        Request::new(&slots)?;
        self.events.push(slot);
        Ok(())
    }

    /// The events, in the order added.
    pub fn events(&self) -> &[EventConfig] {
        &self.events
    }

    /// Whether any event takes samples.
    pub fn mode(&self) -> Mode {
        Mode::of(self.events.iter().map(|slot| slot.rate))
    }

    /// The config as the protocol carries it.
    pub(crate) fn slots(&self) -> protocol::Config {
        let mut slots = protocol::Config::default();
        slots.events[..self.events.len()].copy_from_slice(&self.events);
        slots
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, EventConfig { event, rate, flags }) in self.events.iter().enumerate() {
            let separator = if index == 0 { "" } else { "; " };
            write!(f, "{separator}event {event}, rate {rate}, flags {:#x}", flags.bits())?;
        }
        Ok(())
    }
}
