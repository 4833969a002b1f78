//! The shape of an event file: an array of flat objects, alone or under `Events`.

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::fmt;

/// Intel's largest list has about 6,000.
pub(super) const MAX_EVENTS: usize = 50_000;

/// The keys that are read, in any letter case. Arm's own lists use the last three.
#[rustfmt::skip]
const KEYS: [&str; 34] = [
    "EventName", "ArchStdEvent", "BriefDescription", "PublicDescription", "Unit", "Counter",
    "CounterType", "EventCode", "ExtSel", "ConfigCode", "EventidCode", "UMask", "UMaskExt",
    "CounterMask", "Invert", "EdgeDetect", "AnyThread", "Equal", "PortMask", "FCMask", "NodeType",
    "RdWrMask", "EnAllCores", "EnAllSlices", "SliceId", "ThreadMask", "CounterIDMask", "MSRIndex",
    "MSRValue", "Filter", "FILTER_VALUE", "name", "code", "description",
];

/// One event's fields, trimmed. Numbers are kept as text, which is how most files give them.
#[derive(Clone, Debug, Default)]
pub(super) struct Fields(Vec<(&'static str, String)>);

impl Fields {
    /// `None` also for the words with which vendors say "nothing".
    pub fn get(&self, key: &str) -> Option<&str> {
        debug_assert!(KEYS.contains(&key));
        let (_, value) = self.0.iter().find(|(known, _)| *known == key)?;
        let nothing = ["", "na", "null", "tbd"].iter().any(|word| word.eq_ignore_ascii_case(value));
        (!nothing).then_some(value)
    }
}

/// The events of a file. One that holds only metrics has none.
pub(super) fn read(text: &str) -> serde_json::Result<Vec<Fields>> {
    serde_json::from_str::<List>(text).map(|list| list.0)
}

struct List(Vec<Fields>);

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(List(Vec::new()))
    }
}

impl<'de> Visitor<'de> for List {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut events: A) -> Result<Self, A::Error> {
        while let Some(fields) = events.next_element()? {
            self.push(fields)?;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key.trim().eq_ignore_ascii_case("Events") {
                map.next_value::<Self>()?.0.into_iter().try_for_each(|fields| self.push(fields))?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl List {
    fn push<E: de::Error>(&mut self, fields: Fields) -> Result<(), E> {
        if self.0.len() == MAX_EVENTS {
            return Err(E::custom(format!("there are more than {MAX_EVENTS} events")));
        }
        self.0.push(fields);
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event, as an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key.trim())) {
                Some(key) if self.0.iter().any(|(known, _)| *known == key) => {
                    return Err(de::Error::duplicate_field(key))
                }
                Some(key) => self.0.push((key, map.next_value::<Scalar>()?.0)),
                None => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}

struct Scalar(String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(String::new()))
    }
}

impl Visitor<'_> for Scalar {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a whole number")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.trim().into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Ok(Self(number.to_string()))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self, E> {
        Ok(Self(u8::from(flag).to_string()))
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }
}
