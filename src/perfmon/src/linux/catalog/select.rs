//! From the names of metrics to the events that give them.

use super::bind::{Bound, Candidate};
use super::cpu::CoreType;
use super::groups::Planned;
use super::probe::is_disconnected;
use super::Catalog;
use crate::gap::Gap;
use crate::linux::metrics::{self, qualify, Computation, Definition, TOP_DOWN};
use crate::linux::vendor::builtin::STALLS;
use crate::linux::{parse_events, EventSpec};
use perfmon_abi::extended::MAX_PLAN_EVENTS;
use perfmon_abi::{Refusal, Status};
use perfmon_linux::names::EventName;
use std::collections::HashMap;
use std::sync::Arc;

/// The generic metrics that say most of why a program is slow.
const IN_PLACE_OF_TOP_DOWN: [&str; 4] =
    ["ipc", "branch-miss-rate", "l1d-miss-rate", "cache-miss-rate"];

type Outcome = Result<Bound, MissingMetric>;

fn definition(outcome: &Outcome) -> &Definition {
    outcome.as_ref().map_or_else(|it| &it.definition, |it| &it.computation.definition)
}

/// The metrics that were asked for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Those for which this machine has no events.
    pub missing: Vec<MissingMetric>,
    /// What [`Catalog::gaps`] said once they were chosen.
    pub gaps: Vec<Gap>,
    planned: Vec<Planned>,
}

/// A metric that cannot be computed here.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MissingMetric {
    /// Its name, with its PMU and modifiers.
    pub name: String,
    /// Its definition.
    pub definition: Arc<Definition>,
    /// The cause.
    pub why: Refusal,
}

impl Selection {
    /// The metrics that these events give: those that were asked for, then those of
    /// [`metrics::derive`]. Each event is its label and its group's number.
    pub fn computations(&self, events: &[(&str, u16)]) -> Vec<Computation> {
        let places: HashMap<_, _> = events.iter().zip(0..).collect();
        let mut all = Vec::from_iter(self.planned.iter().filter_map(|(computation, inputs)| {
            let inputs =
                inputs.iter().map(|(label, group)| places.get(&(&**label, *group)).copied());
            Some(Computation { inputs: inputs.collect::<Option<_>>()?, ..computation.clone() })
        }));
        for derived in metrics::derive(events.iter().copied()) {
            // Events that were grouped for other metrics make no further one across their groups.
            let group = |place: &usize| events[*place].1;
            let is_stray = !self.planned.is_empty()
                && derived.inputs().iter().any(|place| group(place) != group(&derived.inputs()[0]));
            let is_replaced = derived.metric.family == TOP_DOWN
                && self.planned.iter().any(|(it, _)| it.definition.in_tree);
            if !is_stray && !is_replaced && all.iter().all(|it| it.name != derived.name) {
                all.push(derived.into());
            }
        }
        all
    }
}

impl Catalog {
    /// Adds to `events` those that give the metrics and families in `lists`, in groups that fit the
    /// free counters. `whole_machine` says that every CPU will be counted, in one total.
    pub fn metrics(
        &mut self,
        lists: &[impl AsRef<str>],
        events: &mut Vec<EventSpec>,
        whole_machine: bool,
    ) -> Result<Selection, Refusal> {
        let (mut selection, mut bound) = (Selection::default(), Vec::<Bound>::new());
        for asked in parse_events(lists)? {
            for outcome in self.bind_all(&asked, whole_machine)? {
                match outcome {
                    Ok(new) => match bound
                        .iter_mut()
                        .find(|it| it.computation.name == new.computation.name)
                    {
                        Some(known) => known.computation.adds_up |= new.computation.adds_up,
                        None => bound.push(new),
                    },
                    Err(missing) if selection.missing.iter().any(|it| it.name == missing.name) => {}
                    Err(missing) => selection.missing.push(missing),
                }
            }
        }
        let (before, mut repeats) = (events.len(), true);
        while !bound.is_empty() {
            selection.planned = self.add_groups(&bound, events, repeats)?;
            if events.len() <= MAX_PLAN_EVENTS {
                break;
            }
            events.truncate(before);
            if !std::mem::take(&mut repeats) {
                let cause = format!("these metrics need more than {MAX_PLAN_EVENTS} events");
                return Err(
                    Refusal::new(Status::INVALID_ARGS, cause).fix("ask for them in several runs")
                );
            }
        }
        Ok(Selection { gaps: self.gaps(), ..selection })
    }

    /// Each metric that `asked` names.
    fn bind_all(&mut self, asked: &EventSpec, whole_cores: bool) -> Result<Vec<Outcome>, Refusal> {
        let parsed = EventName::parse(&asked.name)?;
        let (pmu, name) = parsed.single().and_then(|it| it.plain()).unwrap_or((None, &asked.name));
        let candidates = self.candidates(name, pmu)?;
        let mut all = self.bind_each(&candidates, asked, whole_cores)?;
        let is_top_down = name.eq_ignore_ascii_case(TOP_DOWN);
        let cpu = self.cpu()?;
        if is_top_down && cpu.machine.pmus.iter().any(|pmu| pmu.is_core()) {
            for core in cpu.core_types.iter().filter(|it| pmu.is_none() || it.pmu.as_deref() == pmu)
            {
                self.fall_back(core, &mut all, asked)?;
            }
        }
        for core in &cpu.core_types {
            let has_all = all.iter().all(|it| it.is_ok() || definition(it).pmu != core.pmu);
            let own =
                all.iter_mut().flatten().filter(|it| it.computation.definition.pmu == core.pmu);
            own.for_each(|it| {
                it.computation.adds_up =
                    has_all && (is_top_down || name.eq_ignore_ascii_case(STALLS))
            });
        }
        Ok(all)
    }

    fn bind_each(
        &mut self,
        candidates: &[Candidate],
        asked: &EventSpec,
        whole_cores: bool,
    ) -> Result<Vec<Outcome>, Refusal> {
        let bind = |candidate: &Candidate| match self.bind(candidate, asked, whole_cores) {
            Err(refusal) if is_disconnected(&refusal) => Err(refusal),
            bound => Ok(bound.map_err(|why| {
                let definition = Arc::clone(&candidate.definition);
                let name = qualify(definition.pmu.as_deref(), &definition.name, asked.modifiers());
                MissingMetric { name, definition, why }
            })),
        };
        candidates.iter().map(bind).collect()
    }

    /// Where `core` has no level 1 among `all`, puts the next best in its place, and says so.
    fn fall_back(
        &mut self,
        core: &CoreType,
        all: &mut Vec<Outcome>,
        asked: &EventSpec,
    ) -> Result<(), Refusal> {
        let is_here = |it: &Definition| it.pmu == core.pmu;
        let is_known =
            self.builtin()?.metrics.iter().any(|it| is_here(it) && it.answers_to(TOP_DOWN));
        let mut lacks = all.iter().filter_map(|it| it.as_ref().err());
        let lack = lacks
            .find(|it| is_here(&it.definition) && it.definition.parent.is_none())
            .map(|it| it.why.cause.clone());
        let (others, name) = (self.builtin_metrics()?, &core.name);
        let stalls =
            others.iter().filter(|it| is_here(&it.definition) && it.definition.answers_to(STALLS));
        let stalls = self.bind_each(&Vec::from_iter(stalls.cloned()), asked, false)?;
        let warning = match lack {
            None if is_known => return Ok(()),
            None => {
                format!("there are no top-down formulas for {name}, so the generic ones are used")
            }
            Some(cause) if !stalls.is_empty() && stalls.iter().all(Result::is_ok) => {
                all.retain(|it| !is_here(definition(it)));
                all.extend(stalls);
                let cause = if is_known {
                    format!("{cause}, as in a KVM guest")
                } else {
                    format!("{name} counts no issue slots")
                };
                format!("{cause}, so top-down shows shares of cycles in place of slots")
            }
            Some(_) if is_known => return Ok(()),
            Some(_) => {
                let generic =
                    others.iter().filter(|it| IN_PLACE_OF_TOP_DOWN.contains(&&*it.definition.name));
                for bound in self
                    .bind_each(&Vec::from_iter(generic.cloned()), asked, false)?
                    .into_iter()
                    .flatten()
                {
                    if self.can_count(&bound.inputs)? {
                        all.push(Ok(bound));
                    }
                }
                format!("there are no top-down formulas for {name}, so generic metrics stand in")
            }
        };
        self.warnings.push(warning);
        Ok(())
    }
}
