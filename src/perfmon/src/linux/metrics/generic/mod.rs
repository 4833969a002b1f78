//! The metrics that follow from events with the same names on every machine.

use super::definition::{qualify, Computation, Definition};
use super::extent::{Extent, Mismatch};
use super::formula::{AsInputs, Formula};
use super::tokens::Syntax;
use crate::linux::{parse_events, EventSpec, Modes};
use perfmon_linux::names::EventName;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use table::{METRICS, SYNONYMS};

mod table;
#[cfg(test)]
mod tests;

/// The family whose metrics divide a core's issue slots among them.
pub(crate) const TOP_DOWN: &str = "topdown";

/// A generic metric. A [`Definition`] can also be a core's own, or a vendor's.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metric {
    /// Its name after `-M`, and in machine output.
    pub name: &'static str,
    /// A name that selects it along with its relatives.
    pub family: &'static str,
    /// `%`, another unit, or nothing. Values in `%` are 100 times their formula.
    pub unit: &'static str,
    /// What to print after the value and unit, beside its first event.
    pub caption: &'static str,
    /// What it means, in one line.
    pub description: &'static str,
    /// Ways to compute it, for different PMUs. The first whose events are there is used.
    pub formulas: &'static [&'static str],
}

impl Metric {
    /// Every metric.
    pub fn all() -> &'static [Self] {
        METRICS
    }

    /// The metric or the family called `name`, in any letter case. Empty if there is neither.
    pub fn select(name: &str) -> Vec<&'static Self> {
        let is = |known: &str| known.eq_ignore_ascii_case(name);
        METRICS.iter().filter(|metric| is(metric.name) || is(metric.family)).collect()
    }

    fn definition(&self) -> Definition {
        Definition {
            families: vec![self.family.into()],
            unit: self.unit.into(),
            caption: self.caption.into(),
            description: self.description.into(),
            formulas: self.formulas.iter().map(|&formula| formula.into()).collect(),
            scale: if self.unit == "%" { 100.0 } else { 1.0 },
            ..Definition::new(self.name, "", Syntax::Builtin)
        }
    }
}

pub(crate) fn definitions() -> impl Iterator<Item = Definition> {
    METRICS.iter().map(Metric::definition)
}

/// A formula of [`METRICS`], and the names of its inputs.
pub(super) fn parsed(formula: &str) -> &'static (Arc<Formula>, Vec<String>) {
    type Parsed = HashMap<&'static str, (Arc<Formula>, Vec<String>)>;
    static PARSED: LazyLock<Parsed> = LazyLock::new(|| {
        let all = METRICS.iter().flat_map(|metric| metric.formulas).map(|&text| {
            let mut names = AsInputs::default();
            let formula =
                Formula::parse(text, Syntax::Builtin).and_then(|it| it.bind(&mut names, 0));
            (text, (Arc::new(formula.expect("the table is tested")), names.0))
        });
        all.collect()
    });
    &PARSED[formula]
}

/// A generic metric, tied to the events of one measurement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derived {
    /// Its definition.
    pub metric: &'static Metric,
    /// Its name, with its events' PMU and modifiers: `ipc`, `ipc:u`, `cpu_core/ipc/`.
    pub name: String,
    formula: &'static str,
    computation: Computation,
}

impl From<Derived> for Computation {
    fn from(derived: Derived) -> Self {
        derived.computation
    }
}

impl Derived {
    fn new(
        metric: &'static Metric,
        name: String,
        formula: &'static str,
        inputs: Vec<usize>,
    ) -> Self {
        let computation =
            Computation::new(metric.definition().into(), name.clone(), parsed(formula).0.clone());
        // Only the first formula's events are shares that the core itself has worked out.
        let is_guess = metric.family == TOP_DOWN && formula != metric.formulas[0];
        let obstacle = is_guess.then_some(Mismatch::CoreSpecific);
        Self { metric, name, formula, computation: Computation { inputs, obstacle, ..computation } }
    }

    /// The places of its events in the list given to [`derive()`]. Show it beside the first.
    pub fn inputs(&self) -> &[usize] {
        self.computation.inputs()
    }

    /// Whether it means anything, given each event's extent by its place.
    pub fn check(&self, extent_of: impl Fn(usize) -> Extent) -> Result<(), Mismatch> {
        self.computation.check(extent_of)
    }

    /// Its value in its unit, given each event's scaled value by its place. `None` if one is
    /// missing, or a divisor is zero.
    pub fn value(&self, value_of: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        self.computation.value(value_of, None)
    }

    /// The arithmetic that gives its value, with `spell` writing each event by its place.
    pub fn expression(&self, spell: impl Fn(usize) -> String) -> String {
        let names = &parsed(self.formula).1;
        let tokens = self.formula.split_whitespace().map(|token| {
            let input = names.iter().position(|name| *name == token);
            input.map_or(token.into(), |input| spell(self.inputs()[input]))
        });
        let factor = if self.metric.unit == "%" { "100 * " } else { "" };
        format!("{factor}({})", tokens.collect::<Vec<_>>().join(" "))
    }
}

/// The metrics that these events give. Each event is its label, as in `cycles:u`, and its group's
/// number or 0. Only events of the same modes and PMU are combined, from one group if possible.
pub fn derive<'a>(events: impl IntoIterator<Item = (&'a str, u16)>) -> Vec<Derived> {
    let events: Vec<_> =
        events.into_iter().map(|(label, group)| Input::new(label, group)).collect();
    let mut derived: Vec<Derived> = Vec::new();
    for metric in METRICS {
        for same_group in [true, false] {
            for &formula in metric.formulas {
                let names = &parsed(formula).1;
                for (place, first) in events.iter().enumerate().filter(|(_, e)| e.is(&names[0])) {
                    let partner = |name: &String| {
                        let fits =
                            |e: &Input| !same_group || e.group == first.group && e.group != 0;
                        events
                            .iter()
                            .position(|e| e.is(name) && e.covers == first.covers && fits(e))
                    };
                    let others: Option<Vec<_>> = names[1..].iter().map(partner).collect();
                    let name = first.covers.qualify(metric.name);
                    if let Some(others) = others.filter(|_| derived.iter().all(|d| d.name != name))
                    {
                        let inputs = [vec![place], others].concat();
                        derived.push(Derived::new(metric, name, formula, inputs));
                    }
                }
            }
        }
    }
    derived
}

/// An event, as far as formulas care.
struct Input {
    name: String,
    covers: Coverage,
    group: u16,
}

#[derive(PartialEq)]
struct Coverage {
    pmu: Option<String>,
    modes: Modes,
}

impl Input {
    fn new(label: &str, group: u16) -> Self {
        let spec = parse_events(&[label]).ok().and_then(|mut specs| specs.pop());
        let EventSpec { name, modes, .. } = spec.unwrap_or_default();
        let parsed = EventName::parse(&name).ok();
        let (pmu, name) = parsed.as_ref().and_then(|it| it.single()?.plain()).unwrap_or_default();
        let pmu = pmu.map(String::from);
        let is = |known: &&str| known.eq_ignore_ascii_case(name);
        let usual = SYNONYMS.iter().find(|(_, others)| others.iter().any(is));
        let name = usual.map_or(name.strip_prefix("arch:").unwrap_or(name), |(usual, _)| usual);
        Self { name: name.into(), covers: Coverage { pmu, modes }, group }
    }

    fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

impl Coverage {
    fn qualify(&self, name: &str) -> String {
        let letters = match self.modes {
            Modes::User => "u",
            Modes::Kernel => "k",
            Modes::Both => "uk",
            _ => "",
        };
        qualify(self.pmu.as_deref(), name, letters)
    }
}
