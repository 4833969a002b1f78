//! `--fail-above`: whether a comparison passes.

use crate::comparison::Section;
use crate::statistics::Change;

/// How much worse a command may be than its reference.
#[derive(Clone, Copy, Debug)]
pub struct Threshold {
    limit: f64,
    fail_unsure: bool,
}

/// The outcome of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Everything was compared, and nothing fails.
    Pass,
    /// Something could not be compared. That is no pass, or a broken job would pass for ever.
    Unknown,
    /// A change is above the limit.
    Fail,
}

/// A reason not to pass, or to doubt a pass.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding<'a> {
    /// The command's text.
    pub command: &'a str,
    /// The measure's name; `None` for all of them.
    pub measure: Option<&'a str>,
    /// What was found.
    pub concern: Concern,
}

/// What a [`Finding`] is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Concern {
    /// The whole interval lies above the limit.
    Above(Change),
    /// The interval reaches above the limit.
    Unsure(Change),
    /// There is no telling, for this reason.
    Unknown(String),
}

impl Threshold {
    /// `limit` is a fraction. With `fail_unsure`, an interval that only reaches above it fails too.
    pub fn new(limit: f64, fail_unsure: bool) -> Self {
        Self { limit, fail_unsure }
    }

    /// Judges the measures whose names are in `judged`.
    pub fn judge<'a>(
        &self,
        sections: &[Section<'a>],
        judged: &[String],
    ) -> (Verdict, Vec<Finding<'a>>) {
        let mut findings = Vec::new();
        for section in sections {
            let command = &*section.results.command;
            if let Some(gap) = &section.results.left_running {
                let when = if section.is_saved { "in the baseline, " } else { "" };
                let concern = Concern::Unknown(format!("{when}{}", gap.clause()));
                findings.push(Finding { command, measure: None, concern });
            }
            for row in section.rows.iter().filter(|row| judged.contains(&row.measure.name)) {
                let concern = match row.change.clone() {
                    Some(Err(reason)) => Concern::Unknown(reason),
                    Some(Ok(change)) if change.exceeds(self.limit) => Concern::Above(change),
                    Some(Ok(change)) if change.may_exceed(self.limit) => Concern::Unsure(change),
                    _ => continue,
                };
                findings.push(Finding { command, measure: Some(&row.measure.name), concern });
            }
        }
        let verdicts = findings.iter().map(|finding| match finding.concern {
            Concern::Unsure(_) if !self.fail_unsure => Verdict::Pass,
            Concern::Unknown(_) => Verdict::Unknown,
            Concern::Above(_) | Concern::Unsure(_) => Verdict::Fail,
        });
        (verdicts.max().unwrap_or(Verdict::Pass), findings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::{CommandResults, Measure, Results, Shell};
    use perfmon::gap::{Gap, Kind};

    fn results(values: &[[f64; 5]]) -> Results {
        let command = |values: &[f64; 5]| CommandResults {
            measures: vec![Measure { values: values.to_vec(), ..Measure::new("n", "") }],
            ..CommandResults::new("c")
        };
        Results::new(Default::default(), Shell::None, values.iter().map(command).collect())
    }

    /// Without `--fail-unsure`, and with it.
    fn verdicts(now: &Results, saved: Option<&Results>) -> [Verdict; 2] {
        let sections = Section::all(now, saved);
        [false, true].map(|unsure| Threshold::new(0.05, unsure).judge(&sections, &["n".into()]).0)
    }

    #[test]
    fn an_interval_below_across_or_above_the_limit() {
        use Verdict::{Fail, Pass};
        let after = |values| verdicts(&results(&[[100.0; 5], values]), None);
        assert_eq!(after([105.0; 5]), [Pass, Pass]);
        assert_eq!(after([80.0, 90.0, 100.0, 110.0, 120.0]), [Pass, Fail]);
        assert_eq!(after([106.0; 5]), [Fail, Fail]);
    }

    #[test]
    fn work_left_running_on_either_side_is_no_pass() {
        let (whole, mut cut_off) = (results(&[[100.0; 5]]), results(&[[100.0; 5]]));
        cut_off.commands[0].left_running = Some(Gap::new(Kind::LeftRunning));
        let cut_off = Results::parse(&cut_off.to_json().unwrap()).unwrap();
        assert_eq!(verdicts(&whole, Some(&whole)), [Verdict::Pass; 2]);
        assert_eq!(verdicts(&whole, Some(&cut_off)), [Verdict::Unknown; 2]);
        assert_eq!(verdicts(&cut_off, Some(&whole)), [Verdict::Unknown; 2]);
    }
}
