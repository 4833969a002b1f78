//! What the results show, whatever the format.

use super::results::{Measure, Results, Runs};
use crate::statistics::{Change, Summary};
use std::collections::BTreeSet;

/// An interval that reaches this far from no change could hide one that most people would mind.
const NOISY: f64 = 0.05;

/// A command's runs, and their changes from a reference's.
pub struct Section<'a> {
    pub runs: &'a Runs,
    pub is_saved: bool,
    /// `None` for a command that is itself the reference.
    pub reference: Option<&'a Runs>,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub measure: &'a Measure,
    pub summary: Option<Summary>,
    /// The reference's.
    pub before: Option<Summary>,
    /// The change or why there is no telling, if there is a reference.
    pub change: Option<Result<Change, String>>,
    /// The caveats of both sides.
    pub caveats: Vec<&'a str>,
}

/// The first command and then the others; or, with a baseline, each after its saved runs.
pub fn sections<'a>(now: &'a Results, saved: Option<&'a Results>) -> Vec<Section<'a>> {
    let mut sections: Vec<Section> = Vec::new();
    for (index, runs) in now.commands.iter().enumerate() {
        let reference = saved.map(|saved| saved.reference_for(&runs.command));
        let previous = sections.last().and_then(|section| section.reference);
        if let Some(new) = reference.filter(|&it| previous.is_none_or(|p| !std::ptr::eq(p, it))) {
            let mut section = Section::new(new, None, true);
            section.rows.retain(|row| runs.measure(&row.measure.name).is_some());
            sections.push(section);
        }
        let reference = reference.or((index > 0).then_some(&now.commands[0]));
        sections.push(Section::new(runs, reference, false));
    }
    sections
}

impl<'a> Section<'a> {
    fn new(runs: &'a Runs, reference: Option<&'a Runs>, is_saved: bool) -> Self {
        // An event may be counted twice, for -e and for a metric.
        let mut names = BTreeSet::new();
        let distinct = runs.measures.iter().filter(|measure| names.insert(&measure.name));
        let rows = distinct.map(|measure| Row::new(measure, reference)).collect();
        Self { runs, is_saved, reference, rows }
    }
}

/// The runs that gave a value are no fair sample if others gave none.
fn summary(measure: &Measure) -> Option<Summary> {
    Summary::of(&measure.values).filter(|_| measure.reason.is_none())
}

impl<'a> Row<'a> {
    fn new(measure: &'a Measure, reference: Option<&'a Runs>) -> Self {
        let earlier = reference.and_then(|runs| runs.measure(&measure.name));
        let (summary, before) = (summary(measure), earlier.and_then(summary));
        let change = reference.map(|_| {
            let earlier = earlier.ok_or("the baseline lacks it; save one with the same events")?;
            let (Some(before), Some(after)) = (before, summary) else {
                let reason = measure.reason.as_ref().or(earlier.reason.as_ref());
                return Err(reason.map_or("it has no runs", String::as_str).into());
            };
            if earlier.user_only != measure.user_only {
                return Err("only one side includes the kernel's part; add :u to both".into());
            }
            if earlier.unit != measure.unit {
                return Err(format!("the baseline has it in another unit, `{}`", earlier.unit));
            }
            Ok(Change::between(&before, &after)?)
        });
        let theirs = earlier.iter().flat_map(|it| &it.caveats);
        let caveats =
            measure.caveats.iter().chain(theirs.filter(|it| !measure.caveats.contains(it)));
        Self { measure, summary, before, change, caveats: caveats.map(String::as_str).collect() }
    }

    pub fn known_change(&self) -> Option<Change> {
        self.change.as_ref()?.as_ref().ok().copied()
    }

    /// Why it has no change, or no value.
    pub fn reason(&self) -> Option<&str> {
        let no_change = self.change.as_ref().and_then(|change| change.as_ref().err());
        no_change.or(self.measure.reason.as_ref()).map(String::as_str)
    }

    /// Whether no difference was found, but a sizeable one could have been missed.
    pub fn is_noisy(&self) -> bool {
        self.known_change().is_some_and(|it| !it.is_significant() && it.high.max(-it.low) > NOISY)
    }
}

/// Warnings about the measures called `watched`.
pub fn warnings(sections: &[Section], watched: impl Fn(&str) -> bool) -> Vec<String> {
    let mut warnings = Vec::new();
    for section in sections.iter().filter(|section| !section.is_saved) {
        let command = &section.runs.command;
        let rows = || section.rows.iter().filter(|row| watched(&row.measure.name));
        let outliers = Vec::from_iter(rows().filter_map(|row| {
            let Summary { outliers, runs, .. } = row.summary.filter(|it| it.outliers > 0)?;
            Some(format!("{outliers} of {runs} in {}", row.measure.name))
        }));
        if !outliers.is_empty() {
            warnings.push(format!("`{command}` had outliers: {}", outliers.join(", ")));
        }
        let noisy = Vec::from_iter(rows().filter(|row| row.is_noisy()).map(|it| &*it.measure.name));
        if !noisy.is_empty() {
            warnings.push(format!(
                "too noisy to tell whether `{command}` changes {} by {}%; stop other work on this \
                 machine, or make more runs with -r",
                noisy.join(", "),
                NOISY * 100.0
            ));
        }
    }
    warnings
}
