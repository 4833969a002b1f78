//! A metric that owns its text, and the same tied to the events of a measurement.

use super::extent::{Extent, Mismatch};
use super::formula::Formula;
use super::tokens::Syntax;
use crate::gap::{Gap, Kind};
use crate::linux::Modes;
use std::sync::Arc;

/// The definition of a figure, built in or from a vendor's file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Definition {
    /// Its name after `-M`, and in machine output.
    pub name: String,
    /// The names that select it along with its relatives.
    pub families: Vec<String>,
    /// `%`, another unit, or nothing.
    pub unit: String,
    /// What to print after the value and unit, beside its first event. Empty if it is better shown
    /// on a line of its own.
    pub caption: String,
    /// What it means.
    pub description: String,
    /// Ways to compute it. The first whose events can be counted is used.
    pub formulas: Vec<String>,
    /// The metric of which it is a part, in a top-down tree.
    pub parent: Option<String>,
    /// The PMU of the core type that it is for, on a machine with several.
    pub pmu: Option<String>,
    /// Whether it is a node of a top-down tree.
    pub(crate) in_tree: bool,
    /// Whether it is only a step of other formulas, which no user can ask for.
    pub(crate) is_step: bool,
    /// What turns the formula's value into `unit`.
    pub(crate) scale: f64,
    pub(crate) syntax: Syntax,
    /// The letters of Intel's formulas, and what each stands for.
    pub(crate) aliases: Vec<(String, String)>,
    /// What it says of a program, if it is the largest branch of the tree.
    pub(crate) advice: String,
    /// The event whose samples show where it arises.
    pub(crate) record: Option<String>,
}

// `scale` is never NaN.
impl Eq for Definition {}

impl Definition {
    pub(crate) fn new(name: &str, formula: &str, syntax: Syntax) -> Self {
        Self {
            name: name.into(),
            families: Vec::new(),
            unit: String::new(),
            caption: String::new(),
            description: String::new(),
            formulas: vec![formula.into()],
            parent: None,
            pmu: None,
            in_tree: false,
            is_step: false,
            scale: 1.0,
            syntax,
            aliases: Vec::new(),
            advice: String::new(),
            record: None,
        }
    }

    /// Whether `name` is its own or one of its families', in any letter case.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let mut names = [&self.name].into_iter().chain(&self.families);
        !self.is_step && names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// `name` on `pmu` with the modifiers `letters`, as in `ipc:u` or `cpu_core/ipc/u`.
pub(crate) fn qualify(pmu: Option<&str>, name: &str, letters: &str) -> String {
    match pmu {
        Some(pmu) => format!("{pmu}/{name}/{letters}"),
        None if letters.is_empty() || name.ends_with('/') => format!("{name}{letters}"),
        None => format!("{name}:{letters}"),
    }
}

/// A metric, tied to the events of one measurement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Computation {
    /// Its definition.
    pub definition: Arc<Definition>,
    /// Its name, with its events' PMU and modifiers: `ipc`, `ipc:u`, `cpu_core/ipc/`.
    pub name: String,
    /// Whether it was asked for, and did not merely follow from the events.
    pub asked: bool,
    /// Whether its formula assumes what `ESTIMATE` says.
    pub(crate) estimated: bool,
    pub(crate) formula: Arc<Formula>,
    pub(crate) inputs: Vec<usize>,
    /// The inputs, by number, whose modes the formula chooses on purpose.
    pub(crate) own_modes: Vec<usize>,
    /// The modifiers that it was asked for with.
    pub(crate) letters: String,
    /// Whether it was asked for with all of its siblings, which add up to their parent.
    pub(crate) adds_up: bool,
    /// Why it cannot be trusted, whatever its counts are.
    pub(crate) obstacle: Option<Mismatch>,
}

/// How far, in points, rounding and multiplexing may take a share past its range.
const TOLERANCE: f64 = 2.0;

const ESTIMATE: &str =
    "a thread is taken to get half of its core's slots while the other thread runs; -a needs no such guess";

impl Computation {
    pub(crate) fn new(definition: Arc<Definition>, name: String, formula: Arc<Formula>) -> Self {
        Self {
            definition,
            name,
            asked: false,
            estimated: false,
            formula,
            inputs: Vec::new(),
            own_modes: Vec::new(),
            letters: String::new(),
            adds_up: false,
            obstacle: None,
        }
    }

    /// The places of its events in the measurement's list. There is at least one.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    /// Whether it means anything, given each event's extent by its place.
    pub fn check(&self, extent_of: impl Fn(usize) -> Extent) -> Result<(), Mismatch> {
        let mut extents = Vec::from_iter(self.inputs.iter().map(|&input| extent_of(input)));
        if self.definition.name == "frequency" && extents.iter().any(|extent| extent.of_cpus) {
            return Err(Mismatch::IdleTime);
        }
        self.own_modes.iter().for_each(|&input| extents[input].modes = Modes::Allowed);
        self.obstacle.map_or_else(|| Extent::check(&extents), Err)
    }

    /// Its value or why it has none, given each event's value or reason by its place.
    pub fn compute(
        &self,
        value_of: impl Fn(usize) -> Result<f64, String>,
        extent_of: impl Fn(usize) -> Extent,
        seconds: f64,
    ) -> Result<f64, String> {
        let checked = self.check(extent_of);
        // An event that was not counted has no true extent.
        if checked != Err(Mismatch::IdleTime) {
            self.inputs.iter().try_for_each(|&input| value_of(input).map(drop))?;
        }
        checked.map_err(|mismatch| mismatch.to_string())?;
        let value = self.value(|input| value_of(input).ok(), Some(seconds));
        value.ok_or_else(|| "its divisor is zero".into())
    }

    /// Whether `value` is a share at the top two levels that no true counts could give. Intel's
    /// lower levels are estimates, which may overlap.
    pub(crate) fn is_impossible(&self, value: f64) -> bool {
        let is_share =
            self.definition.in_tree && (self.adds_up || self.definition.parent.is_none());
        is_share && !(-TOLERANCE..=100.0 + TOLERANCE).contains(&value)
    }

    /// What its `value` misses, beyond what each of its events does.
    pub fn gaps(&self, value: f64, extent_of: impl Fn(usize) -> Extent) -> Vec<Gap> {
        let extents = Vec::from_iter(self.inputs.iter().map(|&input| extent_of(input)));
        let apart = (!Extent::ran_together(&extents)).then(|| Gap::new(Kind::NotTogether));
        let estimate = self.estimated.then(|| Gap::new(Kind::Caveat).cause(ESTIMATE));
        let impossible = self.is_impossible(value).then(|| Gap::new(Kind::ImpossibleShare));
        apart
            .into_iter()
            .chain(estimate)
            .chain(impossible)
            .map(|gap| gap.event(&self.name))
            .collect()
    }

    /// Its value in its unit, given each event's scaled value by its place, and the length of the
    /// measurement. `None` if something that it needs is missing, or a divisor is zero.
    pub fn value(
        &self,
        value_of: impl Fn(usize) -> Option<f64>,
        seconds: Option<f64>,
    ) -> Option<f64> {
        let value = self.formula.evaluate(&|input| value_of(self.inputs[input]), seconds)?;
        Some(value * self.definition.scale)
    }
}
