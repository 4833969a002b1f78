//! The table of functions, for spreadsheets and databases.

use super::remarks;
use crate::analysis::{Grouping, Inlined, Selection, Weight};
use crate::model::Profile;
use perfmon::text::for_csv;
use std::cmp::Reverse;
use std::io::{self, Write};

/// Writes a header, and a row for each function. The counters' columns come last, so that the
/// others never move.
pub fn csv(profile: &Profile, inlined: Inlined, out: impl Write) -> io::Result<()> {
    const FIXED: [&str; 9] =
        ["function", "library", "self", "total", "samples", "lost", "complete", "coverage", "run"];

    let facts = &profile.facts;
    let selection = Selection::all(profile);
    let mut out = csv::Writer::from_writer(out);
    let counters = selection.counters().flat_map(|(_, event)| {
        ["self", "total"].map(|part| format!("{part}:{}", for_csv(&event.name)))
    });
    out.write_record(FIXED.map(String::from).into_iter().chain(counters)).map_err(cause)?;

    let mut rows = selection.rows(Grouping::Function(inlined));
    let order = facts.wall_events().map_or(Weight::Samples, |it| Weight::Event(it.wall_time));
    rows.sort_by_cached_key(|row| Reverse([&row.own, &row.total].map(|it| it.of(order))));
    // The words are long, so only the first row has them.
    let mut run = remarks(profile).join(" | ");
    for row in rows {
        let fixed = [
            for_csv(&row.name).into_owned(),
            for_csv(&row.within).into_owned(),
            row.own.of(Weight::Samples).to_string(),
            row.total.of(Weight::Samples).to_string(),
            facts.selected_samples().to_string(),
            facts.if_counted(facts.lost).map(|lost| lost.to_string()).unwrap_or_default(),
            facts.complete.to_string(),
            facts.coverage().map(|share| format!("{share:.4}")).unwrap_or_default(),
            std::mem::take(&mut run),
        ];
        let counters = selection.counters().flat_map(|(weight, event)| {
            [&row.own, &row.total].map(|cost| match cost.of(weight) {
                raw if event.scale == 1.0 => raw.to_string(),
                _ => selection.amount(cost, weight).to_string(),
            })
        });
        out.write_record(fixed.into_iter().chain(counters)).map_err(cause)?;
    }
    out.flush()
}

/// The library's own conversion hides the kind, and with it a closed pipe.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
