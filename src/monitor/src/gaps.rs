//! Gaps as series. Their `source` is `counters`, `profiles` or `target`.

use crate::metrics::{Family, Metrics};
use perfmon::gap::Gap;

const COUNT: Family = Family(
    "cpuperf_gaps_total",
    "How many things were missed, such as samples or threads; or else how many times.",
);
const SECONDS: Family = Family("cpuperf_gap_seconds_total", "How much time was missed.");
const AMOUNT: Family = Family("cpuperf_gap_amount_total", "How much was missed, other than time.");
const INFO: Family = Family("cpuperf_gap_info", "Something that qualifies the numbers, in words.");

/// Counts a gap. One that is [`zero`] only makes its series, so that an alert sees the first rise.
pub(crate) fn add(metrics: &mut Metrics, source: &str, gap: &Gap) {
    let event = gap.event.as_deref().unwrap_or_default();
    let labels =
        [("source", source), ("kind", gap.kind.name()), ("event", event), ("unit", &gap.unit)];
    metrics.add(COUNT, &labels[..3], gap.count.unwrap_or(1) as f64);
    match gap.amount {
        Some(time) if gap.unit == "ns" => metrics.add(SECONDS, &labels[..3], time as f64 / 1e9),
        Some(amount) => metrics.add(AMOUNT, &labels, amount as f64),
        None => {}
    }
}

/// `gap`, with nothing missed yet.
pub(crate) fn zero(gap: Gap) -> Gap {
    gap.count(0).amount(0, "ns")
}

/// Replaces the gaps of `source` that hold all the time, and so have nothing to add up.
pub(crate) fn set_standing(metrics: &mut Metrics, source: &str, gaps: &[Gap]) {
    metrics.remove(INFO, &[("source", source)]);
    for gap in gaps {
        let (event, text) = (gap.event.as_deref().unwrap_or_default(), gap.clause());
        let labels =
            [("source", source), ("kind", gap.kind.name()), ("event", event), ("text", &text)];
        metrics.set(INFO, &labels, 1.0);
    }
}
