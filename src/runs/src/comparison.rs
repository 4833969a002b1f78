//! What the results show, whatever the format.

use crate::results::{CommandResults, Measure, Results};
use crate::statistics::{Change, Summary};
use std::collections::BTreeSet;

/// A command's runs, and their changes from a reference's.
#[non_exhaustive]
pub struct Section<'a> {
    /// The command's runs.
    pub results: &'a CommandResults,
    /// Whether they are from a baseline.
    pub is_saved: bool,
    /// `None` for a command that is itself the reference.
    pub reference: Option<&'a CommandResults>,
    /// One for each measure.
    pub rows: Vec<Row<'a>>,
}

/// One measure of one command.
#[non_exhaustive]
pub struct Row<'a> {
    /// The values.
    pub measure: &'a Measure,
    /// What they amount to, if every run gave one.
    pub summary: Option<Summary>,
    /// The reference's summary.
    pub before: Option<Summary>,
    /// The change or why there is no telling, if there is a reference.
    pub change: Option<Result<Change, String>>,
    /// The caveats of both sides.
    pub caveats: Vec<&'a str>,
}

impl<'a> Section<'a> {
    /// The first command and then the others; or, with a baseline, each after its saved runs.
    pub fn all(now: &'a Results, saved: Option<&'a Results>) -> Vec<Self> {
        let mut sections: Vec<Self> = Vec::new();
        for (index, results) in now.commands.iter().enumerate() {
            let reference = saved.map(|saved| saved.reference_for(&results.command));
            let previous = sections.last().and_then(|section| section.reference);
            if let Some(new) = reference.filter(|&it| previous.is_none_or(|p| !std::ptr::eq(p, it)))
            {
                let mut section = Self::new(new, None, true);
                section.rows.retain(|row| results.measure(&row.measure.name).is_some());
                sections.push(section);
            }
            let reference = reference.or((index > 0).then_some(&now.commands[0]));
            sections.push(Self::new(results, reference, false));
        }
        sections
    }

    fn new(
        results: &'a CommandResults,
        reference: Option<&'a CommandResults>,
        is_saved: bool,
    ) -> Self {
        // An event may be counted twice, for -e and for a metric.
        let mut names = BTreeSet::new();
        let distinct = results.measures.iter().filter(|measure| names.insert(&measure.name));
        let rows = distinct.map(|measure| Row::new(measure, reference)).collect();
        Self { results, is_saved, reference, rows }
    }
}

/// The runs that gave a value are no fair sample if others gave none.
fn summary(measure: &Measure) -> Option<Summary> {
    Summary::of(&measure.values).filter(|_| measure.reason.is_none())
}

impl<'a> Row<'a> {
    /// An interval that reaches this far from no change could hide one that most people would mind.
    pub const NOISY: f64 = 0.05;

    fn new(measure: &'a Measure, reference: Option<&'a CommandResults>) -> Self {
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

    /// The change, if there is one.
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
        self.known_change()
            .is_some_and(|it| !it.is_significant() && it.high.max(-it.low) > Self::NOISY)
    }
}
