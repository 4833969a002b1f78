//! Figures computed from a recording's counters, under the rule that `stat` applies too.

use super::{Cost, Selection, Weight};
use crate::model::{Attribution, Event, Facts};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::metrics::{self, Derived, Mismatch};

/// Each metric whose events have rows, and whether those events saw the same work.
fn candidates(facts: &Facts) -> impl Iterator<Item = (Derived, Result<(), Mismatch>)> + '_ {
    let has_rows = |event: &Event| event.attribution != Attribution::TotalOnly;
    let names = facts.events.iter().map(|it| (if has_rows(it) { &*it.name } else { "" }, 0));
    metrics::derive(names).into_iter().map(|derived| {
        let verdict = derived.check(|event| facts.extent(event));
        (derived, verdict)
    })
}

/// A gap for each metric that the events' names suggest, but that would mean nothing.
pub(super) fn left_out(facts: &Facts) -> impl Iterator<Item = Gap> + '_ {
    candidates(facts).filter_map(|(derived, verdict)| {
        Some(Gap::new(Kind::MetricLeftOut).subject(derived.name).cause(verdict.err()?))
    })
}

impl Selection<'_> {
    /// The figures, such as instructions per cycle, that the counters give. One whose events saw
    /// different work is left out, and [`gaps`](super::gaps) says so.
    pub fn metrics(&self) -> Vec<Derived> {
        candidates(&self.profile.facts).filter(|it| it.1.is_ok()).map(|it| it.0).collect()
    }

    /// One of [`metrics`](Self::metrics) for `cost`, unless it would divide by zero.
    pub fn value(&self, metric: &Derived, cost: &Cost) -> Option<f64> {
        metric.value(|event| Some(self.amount(cost, Weight::Event(event))))
    }
}
