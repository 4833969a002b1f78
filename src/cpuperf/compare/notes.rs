//! The notes that a comparison's results call for.

use cpuperf_runs::{Row, Section, Summary};
use perfmon::text::lines_by_cause;

/// One for each command whose runs were cut off from some of their work.
pub fn left_running(sections: &[Section]) -> Vec<String> {
    let note = |section: &Section| {
        let (command, gap) = (&section.results.command, section.results.left_running.as_ref()?);
        let saved = if section.is_saved { " in the baseline" } else { "" };
        Some(format!("for `{command}`{saved}: {}", gap.clause()))
    };
    sections.iter().filter_map(note).collect()
}

/// What JSON and CSV have in fields, and a table has no room for.
pub fn reasons_and_caveats(sections: &[Section]) -> [Vec<String>; 2] {
    let rows = || sections.iter().flat_map(|section| &section.rows);
    let reasons = rows().filter_map(|row| Some((&*row.measure.name, row.reason()?.into())));
    let caveats =
        rows().flat_map(|row| row.caveats.iter().map(|&it| (&*row.measure.name, it.into())));
    [lines_by_cause("cannot compare", reasons), lines_by_cause("for", caveats)]
}

/// Noise, and then outliers, in the measures that are `watched`.
pub fn noise(sections: &[Section], watched: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut notes, mut lesser) = (Vec::new(), Vec::new());
    for section in sections.iter().filter(|section| !section.is_saved) {
        let command = &section.results.command;
        let rows = || section.rows.iter().filter(|row| watched(&row.measure.name));
        let noisy = Vec::from_iter(rows().filter(|row| row.is_noisy()).map(|it| &*it.measure.name));
        if !noisy.is_empty() {
            notes.push(format!(
                "too noisy to tell whether `{command}` changes {} by {}%; stop other work on this \
                 machine, or make more runs with -r",
                noisy.join(", "),
                Row::NOISY * 100.0
            ));
        }
        let outliers = Vec::from_iter(rows().filter_map(|row| {
            let Summary { outliers, runs, .. } = row.summary.filter(|it| it.outliers > 0)?;
            Some(format!("{outliers} of {runs} in {}", row.measure.name))
        }));
        if !outliers.is_empty() {
            lesser.push(format!("`{command}` had outliers: {}", outliers.join(", ")));
        }
    }
    [notes, lesser].concat()
}
