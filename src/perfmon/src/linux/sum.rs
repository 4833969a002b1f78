//! The arithmetic of readings: adding, scaling, and converting to an event's unit.

use super::count::Found;
use super::Value;
use perfmon_abi::extended::{EventInfo, Kind};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Raw {
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
}

impl Raw {
    pub fn combine(&mut self, other: Self, with: fn(u64, u64) -> u64) {
        self.value = with(self.value, other.value);
        self.enabled = with(self.enabled, other.enabled);
        self.running = with(self.running, other.running);
    }

    pub fn add(&mut self, other: Self) {
        self.combine(other, u64::saturating_add);
    }
}

/// The sum of wholes that are each scaled by themselves.
#[derive(Default)]
pub(super) struct Sum {
    pub raw: Raw,
    scaled: u64,
    wholes: u64,
    /// Whether one had something to count, and never a counter.
    pub starved: bool,
}

impl Sum {
    pub fn add(&mut self, raw: Raw) {
        let Raw { value, enabled, running } = raw;
        let scaled = if running == 0 || running >= enabled {
            value
        } else {
            let scaled = u128::from(value) * u128::from(enabled) / u128::from(running);
            scaled.try_into().unwrap_or(u64::MAX)
        };
        self.raw.add(raw);
        self.scaled = self.scaled.saturating_add(scaled);
        self.wholes += 1;
        self.starved |= running == 0 && enabled != 0;
    }

    pub fn found(&self, info: &EventInfo) -> Found {
        let in_unit = |raw: u64| {
            if info.scale == 1.0 {
                Value::Whole(raw)
            } else {
                Value::Real(raw as f64 * info.scale)
            }
        };
        Found::Value(match info.kind {
            _ if self.wholes == 0 => return Found::NoReading,
            Kind::Gauge => in_unit(self.raw.value / self.wholes),
            Kind::Share if self.raw.enabled == 0 => return Found::NoReading,
            Kind::Share => Value::Real(100.0 * self.raw.value as f64 / self.raw.enabled as f64),
            _ if self.starved && self.raw.running == 0 => return Found::NeverRan,
            _ => in_unit(self.scaled),
        })
    }
}
