//! `--explain`: records both sides of a change, and finds the functions behind it.

use super::runner::{Job, Runner, Stop};
use crate::failure::Failure;
use crate::record::RuntimeFrames;
use cpuperf_profile::analysis::{Change, Diff, DiffOptions};
use cpuperf_profile::model::{Merger, Profile};
use cpuperf_profile::runtime::Runtime;
use cpuperf_runs::{CommandResults, Section, Summary, PEAK_MEMORY, WALL_TIME};
use perfmon::gap::{self, Kind};
use perfmon::linux::EventSpec;
use serde::Serialize;

/// How many functions are shown.
const MOST_FUNCTIONS: usize = 5;
/// A short command is recorded until it has run for this many nanoseconds,
const LEAST_TIME: f64 = 1e9;
/// but no more often than this, since each recording reads its symbols anew.
const MOST_RECORDINGS: f64 = 20.0;
const CPU_TIME: &str = "task-clock";

/// The functions behind one section's change.
pub struct Explanation {
    /// The section's place.
    pub section: usize,
    /// The measure that changed.
    pub measure: String,
    /// The event that was sampled, and its unit.
    pub event: String,
    pub unit: String,
    /// Those that changed beyond sampling noise, largest first.
    pub functions: Vec<Function>,
}

/// A function's own amount in one run of each command.
#[derive(Clone, Serialize)]
pub struct Function {
    pub name: String,
    pub library: String,
    pub event: String,
    pub before: f64,
    pub after: f64,
}

/// Explains each section in which one of `judged`, time or memory changed. `jobs` are those of the
/// sections that are not saved. What cannot be explained is said in `notes`.
pub fn all(
    runner: &Runner,
    jobs: &mut [Job],
    sections: &[Section],
    judged: &[String],
    notes: &mut Vec<String>,
) -> Vec<Explanation> {
    let mut explanations = Vec::new();
    if sections.iter().any(|section| section.is_saved) {
        notes.push("--explain cannot record a baseline's command; give both commands".into());
        return explanations;
    }
    // All the measured runs are over, so this slows none of them.
    let runtimes =
        jobs.iter().flat_map(|job| RuntimeFrames::Auto.set_variables(&job.command.words));
    let runtimes = Vec::from_iter(runtimes);
    for (place, section) in sections.iter().enumerate() {
        let Some(reference) = section.reference else { continue };
        let command = &section.results.command;
        let has_changed = |name: &&str| {
            let row = section.rows.iter().find(|row| row.measure.name == *name);
            row.and_then(|row| row.known_change()).is_some_and(|it| it.is_significant())
        };
        let Some(measure) = judged
            .iter()
            .map(String::as_str)
            .chain([CPU_TIME, WALL_TIME, PEAK_MEMORY])
            .find(has_changed)
        else {
            notes.push(format!(
                "no difference was found for `{command}`, so there is none to explain"
            ));
            continue;
        };
        let event = match measure {
            WALL_TIME if is_mostly_waiting(reference, section.results) => {
                EventSpec::named(WALL_TIME)
            }
            WALL_TIME | CPU_TIME => EventSpec::named("cpu-clock"),
            PEAK_MEMORY => EventSpec::named("page-faults"),
            _ => runner.event(measure),
        };
        let runs =
            [reference, section.results].map(recordings_needed).into_iter().max().unwrap_or(1);
        let mut record = |job: usize| recorded(runner, &mut jobs[job], (&event, &runtimes), runs);
        let profiles = record(0).and_then(|before| Ok([before, record(place)?]));
        let failure = match profiles.and_then(|it| Ok(explain(&it, place, measure, runs, notes)?)) {
            Ok(explanation) => {
                explanations.push(explanation);
                continue;
            }
            Err(Stop::Failed(failure)) => failure.into_parts().1,
            Err(Stop::Interrupted(_)) => None,
        };
        let cause = failure.as_deref().unwrap_or("interrupted");
        notes.push(format!("cannot explain `{command}`: {cause}"));
        if failure.is_none() {
            break;
        }
    }
    explanations
}

fn centre(results: &CommandResults, measure: &str) -> Option<f64> {
    Some(Summary::of(&results.measure(measure)?.values)?.centre)
}

/// Whether CPU time may account for less than half of the change in wall time.
fn is_mostly_waiting(before: &CommandResults, after: &CommandResults) -> bool {
    let change = |measure| Some(centre(after, measure)? - centre(before, measure)?);
    change(CPU_TIME).zip(change(WALL_TIME)).is_none_or(|(cpu, wall)| cpu / wall < 0.5)
}

fn recordings_needed(results: &CommandResults) -> usize {
    centre(results, WALL_TIME)
        .map_or(1.0, |time| (LEAST_TIME / time).ceil().clamp(1.0, MOST_RECORDINGS)) as usize
}

/// The sum of `runs` recordings.
fn recorded(
    runner: &Runner,
    job: &mut Job,
    (event, runtimes): (&EventSpec, &[Runtime]),
    runs: usize,
) -> Result<Profile, Stop> {
    let mut merger = Merger::summed();
    runner.between_hooks(std::slice::from_mut(job), |jobs| {
        (0..runs).try_for_each(|_| {
            Ok(merger.add(&runner.record(&jobs[0], event, runtimes)?).map_err(Failure::internal)?)
        })
    })?;
    let mut profile = merger.finish();
    profile.hide_runtime_frames();
    Ok(profile)
}

fn explain(
    [before, after]: &[Profile; 2],
    section: usize,
    measure: &str,
    runs: usize,
    notes: &mut Vec<String>,
) -> Result<Explanation, Failure> {
    let mut options = DiffOptions::default();
    options.per_second = Some(false);
    let diff = Diff::with_options(before, after, &options).map_err(Failure::internal)?;
    let main = diff.main_measure();
    let (event, unit) = (diff.measures()[main].name.clone(), diff.measures()[main].unit.clone());
    let ranked = diff.ranked(|function| function.own[main]).into_iter();
    let functions = ranked.filter(|it| it.own[main].significant).take(MOST_FUNCTIONS).map(|it| {
        let Change { before, after, .. } = it.own[main];
        let [before, after] = [before, after].map(|amount| amount / runs as f64);
        let (name, library) = (it.name.to_string(), it.library.name().into());
        Function { name, library, event: event.clone(), before, after }
    });
    let functions = functions.collect();
    // That the lengths differ is what is being explained.
    let mut gaps = Vec::from_iter(diff.gaps().into_iter().map(|it| it.gap));
    gaps.retain(|gap| gap.kind != Kind::UnequalLengths);
    notes.extend(gap::notes(&gaps).iter().map(|it| format!("in --explain's recordings: {it}")));
    Ok(Explanation { section, measure: measure.into(), event, unit, functions })
}
