//! Puts the events of some metrics into groups, asking the kernel which groups fit.

use super::bind::{Bound, Input};
use super::{schedule, Catalog};
use crate::linux::metrics::Computation;
use crate::linux::EventSpec;
use perfmon_abi::Refusal;
use std::collections::HashMap;

/// A metric, with the label and the group of each of its events.
pub(super) type Planned = (Computation, Vec<(String, u16)>);

impl Catalog {
    /// Adds the events of `metrics` to `events`.
    pub(super) fn add_groups(
        &mut self,
        metrics: &[Bound],
        events: &mut Vec<EventSpec>,
        repeats: bool,
    ) -> Result<Vec<Planned>, Refusal> {
        let mut planned =
            Vec::from_iter(metrics.iter().map(|it| (it.computation.clone(), Vec::new())));
        // Core types cannot share a group. Metrics of software events stay apart, and so exact.
        let kind = |it: &Bound| {
            (it.computation.definition.pmu.clone(), it.inputs.iter().any(|it| it.needs_counter))
        };
        let mut rest = Vec::from_iter(0..metrics.len());
        while let Some(&first) = rest.first() {
            let members: Vec<usize>;
            (members, rest) =
                rest.into_iter().partition(|&it| kind(&metrics[it]) == kind(&metrics[first]));
            let mut trial = Trial {
                catalog: self,
                inputs: Vec::new(),
                works: Vec::new(),
                tried: HashMap::new(),
            };
            let mut sets = Vec::new();
            for metric in members.iter().map(|&it| &metrics[it]) {
                let grouped = metric.inputs.iter().filter(|input| !input.system_wide);
                sets.push(grouped.map(|input| trial.number(input)).collect::<Result<Vec<_>, _>>()?);
            }
            // The shares of level 1 add up only if they are of the same moments.
            let is_top =
                |it: &Bound| it.computation.adds_up && it.computation.definition.parent.is_none();
            let mut top = Vec::from_iter(
                members
                    .iter()
                    .zip(&sets)
                    .filter(|(&it, _)| is_top(&metrics[it]))
                    .flat_map(|(_, set)| set.clone()),
            );
            top.sort_unstable();
            top.dedup();
            let wanted =
                Vec::from_iter(sets.iter().chain([&top]).filter(|set| !set.is_empty()).cloned());
            let groups = schedule::pack(&wanted, repeats, &mut trial)?;
            let top_group =
                groups.iter().position(|group| top.iter().all(|event| group.contains(event)));

            let base = events.iter().map(|event| event.group).max().unwrap_or(0) + 1;
            for (number, group) in (base..).zip(&groups) {
                events.extend(
                    group
                        .iter()
                        .map(|&it| EventSpec { group: number, ..trial.inputs[it].spec.clone() }),
                );
            }
            for (&member, set) in members.iter().zip(&sets) {
                let in_top = top_group
                    .filter(|_| is_top(&metrics[member]))
                    .map(|group| vec![group; set.len()]);
                let mut places =
                    in_top.unwrap_or_else(|| schedule::assign(set, &groups)).into_iter();
                for Input { spec, system_wide, .. } in &metrics[member].inputs {
                    if *system_wide && !events.contains(spec) {
                        events.push(spec.clone());
                    }
                    let place = if *system_wide { None } else { places.next() };
                    planned[member]
                        .1
                        .push((spec.label.clone(), place.map_or(0, |place| base + place as u16)));
                }
            }
        }
        Ok(planned)
    }
}

/// Learns which groups fit by staging them, which also allows for the NMI watchdog.
struct Trial<'a> {
    catalog: &'a mut Catalog,
    inputs: Vec<Input>,
    /// Whether each input can be counted by itself. One that cannot takes no counter.
    works: Vec<bool>,
    tried: HashMap<Vec<usize>, bool>,
}

impl Trial<'_> {
    fn number(&mut self, input: &Input) -> Result<usize, Refusal> {
        if let Some(leader) = &input.leader {
            self.number(&Input { spec: leader.clone(), leader: None, ..input.clone() })?;
        }
        if let Some(known) = self.inputs.iter().position(|it| it.spec == input.spec) {
            return Ok(known);
        }
        self.works
            .push(input.needs_counter && self.catalog.can_count(std::slice::from_ref(input))?);
        self.inputs.push(input.clone());
        Ok(self.inputs.len() - 1)
    }
}

impl schedule::Pmu for Trial<'_> {
    fn fits(&mut self, group: &[usize]) -> Result<bool, Refusal> {
        /// No PMU takes more.
        const LARGEST: usize = 48;
        let group = Vec::from_iter(group.iter().copied().filter(|&event| self.works[event]));
        if group.len() < 2 || group.len() > LARGEST {
            return Ok(group.len() < 2);
        }
        if let Some(&fits) = self.tried.get(&group) {
            return Ok(fits);
        }
        let mut specs = Vec::from_iter(group.iter().map(|&event| self.inputs[event].spec.clone()));
        specs.iter_mut().for_each(|spec| spec.group = 1);
        let fits = self.catalog.prober.refusal(specs)?.is_none();
        self.tried.insert(group, fits);
        Ok(fits)
    }

    fn leader(&self, event: usize) -> Option<usize> {
        let leader = self.inputs[event].leader.as_ref()?;
        self.inputs.iter().position(|it| it.spec == *leader)
    }
}
