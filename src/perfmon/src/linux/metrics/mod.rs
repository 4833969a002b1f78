//! Figures computed from several events, such as instructions per cycle.
//!
//! [`events_for`] says what to count for some metrics, and [`derive()`] finds the metrics that some
//! events give, however those were chosen.

mod extent;
mod formula;
mod table;
#[cfg(test)]
mod tests;

use super::{parse_events, EventSpec, ExtendedController, Modes};
pub use extent::{Extent, Mismatch};
use perfmon_abi::{Refusal, Status};
use table::{METRICS, SYNONYMS, TOP_DOWN};

/// The definition of a figure.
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

    /// The events of the first formula that resolves here, each written by `spell`.
    fn events_here(
        &self,
        controller: &mut dyn ExtendedController,
        spell: impl Fn(&str) -> String,
    ) -> Result<Vec<String>, Refusal> {
        let mut first_lack = None;
        for formula in self.formulas {
            let names: Vec<_> = formula::events(formula).into_iter().map(&spell).collect();
            match names.iter().find_map(|name| controller.resolve(name).err()) {
                None => return Ok(names),
                Some(refusal) => first_lack = first_lack.or(Some(refusal)),
            }
        }
        let wrong_name = [Status::NOT_FOUND, Status::INVALID_ARGS];
        Err(first_lack.filter(|lack| !wrong_name.contains(&lack.status)).unwrap_or_else(|| {
            Refusal::new(Status::NOT_SUPPORTED, "no PMU here offers the events for it")
        }))
    }
}

/// What to count for some metrics.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// Groups of events. A metric's events share one, so that they cover the same time.
    pub groups: Vec<Vec<String>>,
    /// The metrics for which this machine has no events.
    pub missing: Vec<(&'static Metric, Refusal)>,
}

/// Chooses the events that give `metrics` on the controller's machine.
pub fn events_for(metrics: &[&'static Metric], controller: &mut dyn ExtendedController) -> Needs {
    let mut needs = Needs::default();
    let (top_down, others): (Vec<&Metric>, _) = metrics.iter().partition(|m| m.family == TOP_DOWN);
    for metric in others {
        match metric.events_here(controller, str::to_owned) {
            Ok(group) if needs.groups.contains(&group) => {}
            Ok(group) => needs.groups.push(group),
            Err(refusal) => needs.missing.push((metric, refusal)),
        }
    }
    if !top_down.is_empty() {
        add_top_down(&top_down, controller, &mut needs);
    }
    needs
}

/// Core types differ in their events and their width, so each gets a group of its own.
fn add_top_down(
    metrics: &[&'static Metric],
    controller: &mut dyn ExtendedController,
    needs: &mut Needs,
) {
    let parts = controller.resolve("cycles").map(|cycles| cycles.parts).unwrap_or_default();
    let pmus = if parts.is_empty() { vec![None] } else { parts.iter().map(Some).collect() };
    let mut lacks = vec![Vec::new(); metrics.len()];
    for pmu in &pmus {
        let spell = |name: &str| pmu.map_or(name.into(), |pmu| format!("{pmu}/{name}/"));
        let mut group = Vec::new();
        for (metric, lacks) in metrics.iter().zip(&mut lacks) {
            match metric.events_here(controller, spell) {
                Ok(names) => group.extend(names),
                Err(refusal) => lacks.push(refusal),
            }
        }
        if !group.is_empty() {
            // Intel's top-down events open only in a group that `slots` leads.
            let slots = spell("slots");
            let mut distinct = Vec::from_iter(controller.resolve(&slots).is_ok().then_some(slots));
            for name in group {
                if !distinct.contains(&name) {
                    distinct.push(name);
                }
            }
            needs.groups.push(distinct);
        }
    }
    for (metric, mut lacks) in metrics.iter().zip(lacks) {
        if lacks.len() == pmus.len() {
            needs.missing.push((metric, lacks.swap_remove(0)));
        }
    }
}

/// A metric, tied to the events of one measurement.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derived {
    /// Its definition.
    pub metric: &'static Metric,
    /// Its name, with its events' PMU and modifiers: `ipc`, `ipc:u`, `cpu_core/ipc/`.
    pub name: String,
    formula: &'static str,
    inputs: Vec<usize>,
}

impl Derived {
    /// The places of its events in the list given to [`derive()`]. Show it beside the first.
    pub fn inputs(&self) -> &[usize] {
        &self.inputs
    }

    /// Whether it means anything, given each event's extent by its place.
    pub fn check(&self, extent_of: impl Fn(usize) -> Extent) -> Result<(), Mismatch> {
        let extents = Vec::from_iter(self.inputs.iter().map(|&input| extent_of(input)));
        if self.metric.name == "frequency" && extents.iter().any(|extent| extent.of_cpus) {
            return Err(Mismatch::IdleTime);
        }
        Extent::check(&extents)
    }

    /// Its value in its unit, given each event's scaled value by its place. `None` if one is
    /// missing, or a divisor is zero.
    pub fn value(&self, value_of: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let names = formula::events(self.formula);
        let by_name = |name: &str| value_of(self.inputs[names.iter().position(|n| *n == name)?]);
        let factor = if self.metric.unit == "%" { 100.0 } else { 1.0 };
        formula::evaluate(self.formula, &by_name).map(|value| value * factor)
    }

    /// The arithmetic that gives its value, with `spell` writing each event by its place.
    pub fn expression(&self, spell: impl Fn(usize) -> String) -> String {
        let names = formula::events(self.formula);
        let tokens = self.formula.split_whitespace().map(|token| {
            let input = names.iter().position(|name| *name == token);
            input.map_or(token.into(), |input| spell(self.inputs[input]))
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
                let names = formula::events(formula);
                for (place, first) in events.iter().enumerate().filter(|(_, e)| e.is(names[0])) {
                    let partner = |name: &&str| {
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
                        derived.push(Derived { metric, name, formula, inputs });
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
        let (pmu, name) = match name.trim_end_matches('/').split_once('/') {
            Some((name, terms)) if terms.starts_with("period=") => (None, name),
            Some((pmu, name)) => (Some(pmu.to_owned()), name),
            None => (None, name.as_str()),
        };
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
        let modes = match self.modes {
            Modes::User => ":u",
            Modes::Kernel => ":k",
            Modes::Both => ":uk",
            _ => "",
        };
        match &self.pmu {
            Some(pmu) => format!("{pmu}/{name}/{}", modes.trim_start_matches(':')),
            None => format!("{name}{modes}"),
        }
    }
}
