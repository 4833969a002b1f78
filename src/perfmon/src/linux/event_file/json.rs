//! The shape of an event file: an array of flat objects, alone or under `Events`.

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};
use std::fmt;

/// Intel's largest list has about 6,000.
pub(super) const MAX_EVENTS: usize = 50_000;
/// Vendors' longest descriptions are a few paragraphs.
const MAX_FIELD_BYTES: usize = 16 << 10;
/// In place of the text itself, which serde would quote in full.
const TEXT: Unexpected = Unexpected::Other("text");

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

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self, E> {
        Err(E::invalid_type(TEXT, &self))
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
                map.next_value::<Scalar>()?;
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
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event, as an object")
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self, E> {
        Err(E::invalid_type(TEXT, &self))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key.trim())) {
                Some(key) if self.0.iter().any(|(known, _)| *known == key) => {
                    return Err(de::Error::duplicate_field(key))
                }
                Some(key) => self.0.push((key, map.next_value::<Scalar>()?.text(key)?)),
                None => drop(map.next_value::<Scalar>()?),
            }
        }
        Ok(self)
    }
}

/// A value as text; `None` for an array or an object. Unlike serde's `IgnoredAny`, it passes over
/// those within the parser's limit on nesting.
struct Scalar(Option<String>);

impl Scalar {
    fn of<E>(value: impl ToString) -> Result<Self, E> {
        Ok(Self(Some(value.to_string())))
    }

    fn text<E: de::Error>(self, key: &str) -> Result<String, E> {
        match self.0 {
            Some(text) if text.len() <= MAX_FIELD_BYTES => Ok(text),
            Some(_) => Err(E::custom(format!("{key} is over {} KiB", MAX_FIELD_BYTES >> 10))),
            None => Err(E::custom(format!("{key} is neither text nor a number"))),
        }
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(None))
    }
}

impl<'de> Visitor<'de> for Scalar {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Self::of(text.trim())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self, E> {
        Self::of(number)
    }

    fn visit_i64<E>(self, number: i64) -> Result<Self, E> {
        Self::of(number)
    }

    /// It keeps its point or exponent, so that a rounded number is never taken for a code.
    fn visit_f64<E>(self, number: f64) -> Result<Self, E> {
        Self::of(format!("{number:?}"))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Self, E> {
        Self::of(u8::from(flag))
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Self::of("")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        while map.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}
