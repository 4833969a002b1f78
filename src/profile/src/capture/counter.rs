//! One of a capture's events.

use perfmon::EventId;

/// An event that has records.
#[derive(Debug)]
pub(crate) struct Counter {
    pub id: EventId,
    /// Empty if the name needs none, or is not known.
    pub group: String,
    pub name: String,
    pub unit: String,
    pub scale: f64,
    /// The occurrences that one sample stands for, if known.
    pub rate: Option<u32>,
    pub timebase: bool,
    /// How many tick and pc records it has.
    pub samples: u64,
    /// The sum of its count records.
    pub counted: u64,
    /// Whether it has value records, which are never summed.
    pub gauge: bool,
}

impl Counter {
    pub fn is_sampled(&self) -> bool {
        self.samples > 0
    }

    pub fn full_name(&self) -> String {
        match self.group.as_str() {
            "" => self.name.clone(),
            group => format!("{group}:{}", self.name),
        }
    }
}
