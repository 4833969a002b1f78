//! `--fail-above`: the exit status that a CI job acts on.

use super::comparison::Section;
use super::human::{interval, percent};
use crate::failure::Failure;

const ABOVE_THE_LIMIT: u8 = 1;

/// A percentage.
pub fn limit(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    (percent.filter(|percent| percent.is_finite() && *percent > -100.0))
        .ok_or("give a percentage above -100, such as 5 or 0.5")
}

/// Fails if a measure called one of `judged` surely changed by more than `limit` percent, or could
/// not be compared at all: a gate that sees nothing must not pass. Otherwise it gives its doubts.
pub fn judge(sections: &[Section], judged: &[String], limit: f64) -> Result<Vec<String>, Failure> {
    let (mut above, mut unknown, mut doubts) = (Vec::new(), Vec::new(), Vec::new());
    let (shown, limit) = (format!("{limit:+}%"), limit / 100.0);
    for section in sections {
        for row in section.rows.iter().filter(|row| judged.contains(&row.measure.name)) {
            let subject = format!("{} of `{}`", row.measure.name, section.runs.command);
            match &row.change {
                Some(Err(reason)) => unknown.push(format!("cannot judge {subject}: {reason}")),
                Some(Ok(change)) if change.exceeds(limit) => above.push(format!(
                    "{subject} changed by {} ({}), which is above the limit of {shown}",
                    percent(change.estimate),
                    interval(change)
                )),
                Some(Ok(change)) if change.high > limit && change.low < change.high => {
                    doubts.push(format!(
                        "{subject} passes, but its interval ({}) reaches above the limit of {shown}",
                        interval(change)
                    ))
                }
                _ => {}
            }
        }
    }
    match (above.is_empty(), unknown.is_empty()) {
        (true, true) => Ok(doubts),
        (true, false) => Err(Failure::internal(unknown.join("\n"))),
        (false, _) => Err(Failure::new(ABOVE_THE_LIMIT, [above, unknown].concat().join("\n"))),
    }
}
