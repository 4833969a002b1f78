//! `--fail-above`: the exit status that a CI job acts on, and the words for it.

use super::human::{interval, percent};
use crate::failure::Failure;
use cpuperf_runs::{Concern, Finding, Section, Threshold, Verdict};

const ABOVE_THE_LIMIT: u8 = 1;

/// A percentage.
pub fn limit(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    (percent.filter(|percent| percent.is_finite() && *percent > -100.0))
        .ok_or("give a percentage above -100, such as 5 or 0.5")
}

/// Holds the measures named in `judged` to `limit` percent. A pass comes with notes of its doubts.
pub fn judge(
    sections: &[Section],
    judged: &[String],
    limit: f64,
    fail_unsure: bool,
) -> Result<Vec<String>, Failure> {
    let (verdict, findings) = Threshold::new(limit / 100.0, fail_unsure).judge(sections, judged);
    let line = |Finding { command, measure, concern, .. }: Finding| {
        let subject = measure.map_or(format!("`{command}`"), |it| format!("{it} of `{command}`"));
        match concern {
            Concern::Unknown(reason) => format!("cannot judge {subject}: {reason}"),
            Concern::Above(change) => format!(
                "{subject} changed by {} ({}), which is above the limit of {limit:+}%",
                percent(change.estimate),
                interval(&change)
            ),
            Concern::Unsure(change) => format!(
                "{subject} {} its interval ({}) reaches above the limit of {limit:+}%",
                if fail_unsure { "fails, as" } else { "passes, but" },
                interval(&change)
            ),
        }
    };
    let lines = Vec::from_iter(findings.into_iter().map(line));
    match verdict {
        Verdict::Pass => Ok(lines),
        Verdict::Unknown => Err(Failure::internal(lines.join("\n"))),
        Verdict::Fail => Err(Failure::new(ABOVE_THE_LIMIT, lines.join("\n"))),
    }
}
