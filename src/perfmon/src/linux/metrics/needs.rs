//! The first release's choice of events for its generic metrics.

#![allow(deprecated)]

use super::generic::{Metric, TOP_DOWN};
use crate::linux::ExtendedController;
use perfmon_abi::{Refusal, Status};

impl Metric {
    /// The events of the first formula that resolves here, each written by `spell`.
    fn events_here(
        &self,
        controller: &mut dyn ExtendedController,
        spell: impl Fn(&str) -> String,
    ) -> Result<Vec<String>, Refusal> {
        let mut first_lack = None;
        for formula in self.formulas {
            let names: Vec<_> =
                super::generic::parsed(formula).1.iter().map(|name| spell(name)).collect();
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
#[deprecated(
    note = "`Catalog::metrics` also knows each core's formulas, and fits groups to the PMU"
)]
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
