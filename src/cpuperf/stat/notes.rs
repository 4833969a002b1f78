//! One line for each cause, however many events it touches.

use perfmon::linux::Event;
use std::sync::Arc;

/// The label and the reason of each event that was refused.
pub fn refusals(events: &[Arc<Event>]) -> impl Iterator<Item = (&str, String)> {
    events
        .iter()
        .filter_map(|event| Some((&*event.spec.label, event.info.as_ref().err()?.to_string())))
}

/// `lead a, b: cause` for each cause, in order of first appearance.
pub fn by_cause<'a>(lead: &str, causes: impl Iterator<Item = (&'a str, String)>) -> Vec<String> {
    let line = |(labels, cause)| format!("{lead} {labels}: {cause}");
    perfmon::text::by_cause(causes).into_iter().map(line).collect()
}
