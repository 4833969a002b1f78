//! What the JSON of `report` and `diff` share.

use cpuperf_profile::model::{Attribution, Facts};
use serde::{Serialize, Serializer};

/// Serializes as a list of the items that its function gives, one at a time.
pub struct Lazy<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Lazy<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq((self.0)())
    }
}

/// The facts of a run, in JSON.
#[derive(Serialize)]
pub struct FactsJson<'a> {
    target: &'a str,
    machine: &'a str,
    /// In seconds.
    duration: Option<f64>,
    /// Those that were selected, which the functions' `self` adds up to.
    samples: u64,
    recorded: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    filter: Option<&'a str>,
    lost: Option<u64>,
    throttled: Option<u64>,
    cut_short: Option<u64>,
    complete: bool,
    coverage: Option<f64>,
    events: Vec<EventJson<'a>>,
}

#[derive(Serialize)]
struct EventJson<'a> {
    name: &'a str,
    unit: &'a str,
    attribution: Attribution,
    total: Option<serde_json::Number>,
    /// How many it took in the whole run.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
}

impl<'a> FactsJson<'a> {
    pub fn new(facts: &'a Facts) -> Self {
        let events = facts.events.iter().enumerate().map(|(index, event)| EventJson {
            name: &event.name,
            unit: &event.unit,
            attribution: event.attribution,
            total: event.total.and_then(|raw| scaled(raw, event.scale)),
            samples: if index == 0 { Some(facts.samples) } else { event.samples },
        });
        Self {
            target: &facts.target,
            machine: &facts.machine,
            duration: facts.known_duration().map(|duration| duration as f64 / 1e9),
            samples: facts.selected_samples(),
            recorded: facts.samples,
            filter: facts.filter(),
            lost: facts.if_counted(facts.lost),
            throttled: facts.if_counted(facts.throttled),
            cut_short: facts.known_cut_short(),
            complete: facts.complete,
            coverage: facts.coverage(),
            events: events.collect(),
        }
    }
}

/// A raw count in its unit. It stays a whole number if it can.
pub fn scaled(raw: u64, scale: f64) -> Option<serde_json::Number> {
    if scale == 1.0 {
        return Some(raw.into());
    }
    serde_json::Number::from_f64(raw as f64 * scale)
}
