//! What a result missed, as a value. Every note that cpuperf prints is made from one of these.

mod kind;
mod sentence;

pub use kind::Kind;

use crate::text;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::time::Duration;

/// Starting and ending a process can keep it off the CPU for this many nanoseconds.
const BRIEF_WAIT: u64 = 20_000_000;

/// Something that a result missed, or that qualifies it. Each [`Kind`] says which fields it uses.
///
/// It displays as a sentence, and serializes as the object that cpuperf's JSON has under `gaps`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Json", from = "Json")]
#[non_exhaustive]
pub struct Gap {
    /// What sort of thing was missed.
    pub kind: Kind,
    /// The event that it concerns, as typed; `None` if it concerns the whole result.
    pub event: Option<String>,
    /// How much was missed, in `unit`.
    pub amount: Option<u64>,
    /// The unit of `amount` and `total`, such as `ns`, `samples` or `events`.
    pub unit: String,
    /// The whole that `amount` is a part of.
    pub total: Option<u64>,
    /// How many things (samples, threads, files) make up the amount.
    pub count: Option<u64>,
    /// When it began, since the start of the run.
    pub from: Option<Duration>,
    /// When it ended.
    pub to: Option<Duration>,
    /// What it happened to, such as a path, a CPU or a process.
    pub subject: String,
    /// The cause and the fix, where a controller or a file gave them in words.
    pub cause: String,
}

impl Gap {
    /// A gap of which only the kind is known.
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            event: None,
            amount: None,
            unit: String::new(),
            total: None,
            count: None,
            from: None,
            to: None,
            subject: String::new(),
            cause: String::new(),
        }
    }

    /// Sets the event.
    pub fn event(self, event: impl Into<String>) -> Self {
        Self { event: Some(event.into()), ..self }
    }

    /// Sets the amount. An empty `unit`, which an event of plain occurrences has, becomes `events`.
    pub fn amount(self, amount: u64, unit: &str) -> Self {
        let unit = if unit.is_empty() { "events" } else { unit };
        Self { amount: Some(amount), unit: unit.into(), ..self }
    }

    /// Sets the amount to a time.
    pub fn time(self, time: Duration) -> Self {
        self.amount(time.as_nanos().try_into().unwrap_or(u64::MAX), "ns")
    }

    /// Sets the whole that the amount is a part of.
    pub fn of(self, total: u64) -> Self {
        Self { total: Some(total), ..self }
    }

    /// Sets the number of things.
    pub fn count(self, count: u64) -> Self {
        Self { count: Some(count), ..self }
    }

    /// Sets the time range.
    pub fn during(self, from: Duration, to: Duration) -> Self {
        Self { from: Some(from), to: Some(to), ..self }
    }

    /// Sets the subject.
    pub fn subject(self, subject: impl ToString) -> Self {
        Self { subject: subject.to_string(), ..self }
    }

    /// Sets the cause.
    pub fn cause(self, cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), ..self }
    }

    /// The amount over the total, if both are known.
    pub fn share(&self) -> Option<f64> {
        Some(self.amount? as f64 / self.total.filter(|&total| total > 0)? as f64)
    }

    /// What was missed and what would help, without the event's name or a final stop.
    pub fn clause(&self) -> String {
        sentence::clause(self)
    }

    /// What notes are ordered by: the share of the result that is in doubt.
    pub fn size(&self) -> f64 {
        // If the run was mostly spent waiting, every other figure is about the lesser part of it.
        let share = self.share().filter(|_| self.kind != Kind::OffCpu || self.is_negligible());
        share.map_or(self.kind.presumed_share(), |share| share.min(1.0))
    }

    /// Whether it is as small as it is in any run, so that a note would only be noise.
    pub fn is_negligible(&self) -> bool {
        let least = self.kind.negligible_share();
        // However short a run is, it has a last part of a period and a stack inside `exec`.
        let floor = match self.unit.as_str() {
            "ns" if self.kind == Kind::OffCpu => BRIEF_WAIT,
            "ns" => 3_000_000,
            "stacks" | "events" => 3,
            _ => 0,
        };
        // One note gives the sum of all the stretches.
        self.kind == Kind::LostStretch
            || self
                .share()
                .is_some_and(|share| share < least || least > 0.0 && self.amount < Some(floor))
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&sentence::whole(self.event.as_deref().unwrap_or_default(), &self.clause()))
    }
}

/// Puts the largest first. Gaps of one size keep their order.
pub fn sort(gaps: &mut [Gap]) {
    gaps.sort_by(|a, b| b.size().total_cmp(&a.size()));
}

/// For how long `gaps` say that measuring was paused.
pub fn paused_time(gaps: &[Gap]) -> Duration {
    let pauses = gaps.iter().filter(|gap| gap.kind == Kind::Paused);
    Duration::from_nanos(pauses.filter_map(|gap| gap.amount).fold(0, u64::saturating_add))
}

/// One sentence for each thing that is worth saying, largest first. Gaps that differ only in their
/// event share a sentence, and so do pauses.
pub fn notes<'a>(gaps: impl IntoIterator<Item = &'a Gap>) -> Vec<String> {
    let mut gaps: Vec<Gap> = gaps.into_iter().filter(|it| !it.is_negligible()).cloned().collect();
    let pauses = gaps.iter().filter(|gap| gap.kind == Kind::Paused);
    let count = pauses.fold(0u64, |count, gap| count.saturating_add(gap.count.unwrap_or(1)));
    let all_pauses = Gap::new(Kind::Paused).count(count).time(paused_time(&gaps));
    gaps.iter_mut()
        .filter(|gap| gap.kind == Kind::Paused)
        .for_each(|gap| gap.clone_from(&all_pauses));
    sort(&mut gaps);
    let clauses = gaps.iter().map(|gap| (gap.event.as_deref().unwrap_or_default(), gap.clause()));
    let groups = text::by_cause(clauses).into_iter();
    groups.map(|(events, clause)| sentence::whole(&events, &clause)).collect()
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Json {
    kind: String,
    text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    amount: Option<u64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    unit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    total: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<f64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    subject: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    cause: String,
}

impl From<Gap> for Json {
    fn from(gap: Gap) -> Self {
        let text = gap.to_string();
        let Gap { kind, event, amount, unit, total, count, from, to, subject, cause } = gap;
        let [from, to] = [from, to].map(|time| time.map(|time| time.as_secs_f64()));
        let kind = kind.name().into();
        Self { kind, text, event, amount, unit, total, count, from, to, subject, cause }
    }
}

impl From<Json> for Gap {
    fn from(json: Json) -> Self {
        let Json { kind, text, event, amount, unit, total, count, from, to, subject, cause } = json;
        let [from, to] = [from, to].map(|time| Duration::try_from_secs_f64(time?).ok());
        match Kind::from_name(&kind) {
            Some(kind) => {
                Self { kind, event, amount, unit, total, count, from, to, subject, cause }
            }
            // Only the release that wrote it can make its sentence.
            None => Self { amount, unit, total, from, to, ..Self::new(Kind::Other).cause(text) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn json_has_the_value_and_its_sentence() {
        let gap = Gap::new(Kind::Unsampled).event("page-faults").amount(1500, "").of(30_000);
        let gap = gap.during(Duration::from_millis(250), Duration::from_secs(2));
        let expected = json!({
            "kind": "unsampled", "event": "page-faults", "amount": 1500, "unit": "events",
            "total": 30_000, "from": 0.25, "to": 2.0,
            "text": "page-faults: 1,500 of 30,000 (5.0%) is in no sample, and so in no row.",
        });
        assert_eq!(serde_json::to_value(&gap).unwrap(), expected);
        assert_eq!(serde_json::from_value::<Gap>(expected).unwrap(), gap);
    }

    #[test]
    fn every_sentence_fits_two_lines_of_100_columns() {
        let sentences = Kind::EACH.iter().map(|&kind| {
            let gap = Gap::new(kind).amount(1500, "").of(30_000).count(12).subject("libc.so.6");
            format!("note: {gap}")
        });
        let long = Vec::from_iter(sentences.filter(|note| note.chars().count() > 200));
        assert!(long.is_empty(), "{long:#?}");
    }

    #[test]
    fn a_later_releases_kind_keeps_its_words() {
        let gap: Gap =
            serde_json::from_value(json!({"kind": "new", "text": "As it was."})).unwrap();
        assert_eq!((gap.kind, gap.to_string().as_str()), (Kind::Other, "As it was."));
    }

    #[test]
    fn notes_are_largest_first_merged_and_never_about_trifles() {
        let unsampled = |amount| Gap::new(Kind::Unsampled).event("c").amount(amount, "").of(1000);
        let refused = |event| Gap::new(Kind::Caveat).event(event).cause("it is so");
        assert_eq!(
            notes(&[refused("a"), unsampled(1), refused("b"), unsampled(500)]),
            ["c: 500 of 1,000 (50.0%) is in no sample, and so in no row.", "a, b: it is so."]
        );
    }
}
