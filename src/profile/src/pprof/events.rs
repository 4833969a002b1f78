//! A profile's sample types, as events.

use super::decode::Decoded;
use super::{proto, ReadError};
use crate::model::{Attribution, Event, Rate};

/// The name of the sample type that counts samples.
pub(super) const SAMPLES: &str = "samples";

/// How a sample's values become a count of samples and a weight for each event.
pub(super) struct Layout {
    /// The first is what pprof shows by default.
    pub events: Vec<Event>,
    pub rate: Option<Rate>,
    /// For each event, the place of its value and what to multiply that by.
    sources: Vec<(usize, u64)>,
    /// The place of the value that gives the count, and what to divide that by.
    count: Option<(usize, u64)>,
    values: usize,
}

impl Layout {
    pub fn new(decoded: &Decoded) -> Result<Self, ReadError> {
        let proto::Profile { sample_type: types, period_type, period, .. } = &decoded.tables;
        let all: Vec<_> = types.iter().map(|it| event(decoded, it)).collect::<Result<_, _>>()?;
        let counted = all.iter().position(|it| it.name == SAMPLES && it.unit.is_empty());
        let default = decoded.text(decoded.tables.default_sample_type)?;
        let default = all.iter().position(|it| it.name == default).unwrap_or(all.len() - 1);
        let others = (0..all.len()).filter(|&place| place != default && Some(place) != counted);
        let mut sources: Vec<_> = [default].into_iter().chain(others).map(|it| (it, 1)).collect();
        let mut events: Vec<_> = sources.iter().map(|&(place, _)| all[place].clone()).collect();

        let period = u64::try_from(*period).ok().filter(|&period| period > 0);
        let timebase = period_type.as_ref().map(|it| event(decoded, it)).transpose()?;
        let timebase = timebase.filter(|it| !it.name.is_empty()).zip(period);
        if let (Some((timebase, period)), Some(0), 1) = (&timebase, counted, all.len()) {
            // With samples alone, the period says what each stands for.
            (events[0], sources[0]) = (timebase.clone(), (0, *period));
        }
        let period = timebase.filter(|(timebase, _)| *timebase == events[0]).map(|it| it.1);
        let rate = period.map(|period| match (1e9 / (period as f64 * events[0].scale)).round() {
            hertz @ 1.0.. if events[0].unit == "ns" => Rate::Frequency(hertz as u64),
            _ => Rate::Period(period),
        });
        let count = counted.map(|place| (place, 1)).or(period.map(|period| (default, period)));
        Ok(Self { events, rate, sources, count, values: all.len() })
    }

    /// Whether the profile says how many samples each of its entries stands for.
    pub fn has_counts(&self) -> bool {
        self.count.is_some()
    }

    /// Sets `weights` from a sample's `values`, and gives its count.
    pub fn weigh(&self, values: &[i64], weights: &mut Vec<u64>) -> Result<u64, ReadError> {
        if values.len() != self.values {
            return Err(ReadError::Malformed("has a sample without one value for each type"));
        } else if values.iter().any(|&value| value < 0) {
            return Err(ReadError::Negative);
        }
        let value = |place: usize| values[place] as u64;
        weights.clear();
        weights.extend(self.sources.iter().map(|&(at, factor)| value(at).saturating_mul(factor)));
        Ok(self.count.map_or(1, |(at, divisor)| value(at).div_ceil(divisor)))
    }

    /// Takes the events of our own export, if they are those that the sample types were made from.
    pub fn adopt(&mut self, decoded: &Decoded, events: &[Event]) -> bool {
        let types = &decoded.tables.sample_type;
        let mut places = 1..;
        let source = |(index, event): (usize, &Event)| match event.attribution {
            Attribution::TotalOnly => Some((0, 0)),
            _ if index == 0 && event.name == SAMPLES => Some((0, 1)),
            _ => places.next().filter(|&place| place < types.len()).map(|place| (place, 1)),
        };
        let sources: Option<Vec<_>> = events.iter().enumerate().map(source).collect();
        // Events with no values would let a small file take much room.
        let fits = places.start == types.len() && (1..=types.len() + 32).contains(&events.len());
        let Some(sources) = sources.filter(|_| fits && self.count == Some((0, 1))) else {
            return false;
        };
        (self.sources, self.events) = (sources, events.to_vec());
        true
    }
}

fn event(decoded: &Decoded, value_type: &proto::ValueType) -> Result<Event, ReadError> {
    const MAX_NAME_BYTES: usize = 1024;

    let (name, unit) = (decoded.text(value_type.name)?, decoded.text(value_type.unit)?);
    if name.len() + unit.len() > MAX_NAME_BYTES {
        return Err(ReadError::TooLarge("1 KiB in a sample type's name"));
    }
    let (unit, scale) = match &*unit.to_ascii_lowercase() {
        "count" => ("", 1.0),
        "nanoseconds" | "ns" => ("ns", 1.0),
        "microseconds" | "us" => ("ns", 1e3),
        "milliseconds" | "ms" => ("ns", 1e6),
        "seconds" | "s" => ("ns", 1e9),
        _ => (&*unit, 1.0),
    };
    Ok(Event { scale, ..Event::new(name, unit, Attribution::Sampled) })
}

/// An event's unit as pprof spells it.
pub(super) fn unit(event: &Event) -> String {
    match event.unit.as_str() {
        // Values are whole numbers, so a scale has to go in the unit.
        unit if event.scale != 1.0 => format!("x{} {unit}", event.scale),
        "" => "count".into(),
        "ns" => "nanoseconds".into(),
        unit => unit.into(),
    }
}
