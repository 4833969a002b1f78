//! The staging rules that hold on every machine.

use crate::{Error, Rule};
use perfmon_abi::extended::{
    Plan, Rate, Scope, Split, MAX_PLAN_EVENTS, MAX_PRECISION, MAX_STACK_BYTES,
};
use perfmon_abi::protocol::{Config, EventConfig, EventFlags};
use perfmon_abi::EventId;
use std::collections::HashSet;

/// The used slots of a [`Config`] that has passed the common rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    events: Vec<EventConfig>,
}

impl Request {
    /// Checks `config`.
    pub fn new(config: &Config) -> Result<Self, Error> {
        let used = config.events.iter().take_while(|slot| slot.event != EventId::NONE).count();
        let (used, unused) = config.events.split_at(used);
        let at_samples = EventFlags::TIMEBASE | EventFlags::PC | EventFlags::LAST_BRANCH;
        let mut events_so_far = EventSet::default();
        for slot in used {
            if !EventFlags::all().contains(slot.flags) {
                return Err(Rule::UnknownFlags.broken_by(slot.event));
            }
            events_so_far.add(slot.event, slot.flags.contains(EventFlags::TIMEBASE))?;
            if slot.rate == 0 && slot.flags.intersects(at_samples) {
                return Err(Rule::NeedsRate.broken_by(slot.event));
            }
        }
        events_so_far.require_any()?;
        if let Some(stray) = unused.iter().find(|&&slot| slot != EventConfig::default()) {
            return Err(Rule::AfterLastEvent.broken_by(stray.event));
        }

        let both_modes = EventFlags::OS | EventFlags::USER;
        let mut events = used.to_vec();
        for slot in events.iter_mut().filter(|slot| !slot.flags.intersects(both_modes)) {
            slot.flags |= both_modes;
        }
        Ok(Self { events })
    }

    /// The events in the client's order. One that named neither mode has both.
    pub fn events(&self) -> &[EventConfig] {
        &self.events
    }

    /// The same request with some events left out. Without its timebase, followers are tallied.
    pub(crate) fn without(&self, is_left_out: impl Fn(EventId) -> bool) -> Self {
        Self { events: self.events.iter().filter(|it| !is_left_out(it.event)).copied().collect() }
    }

    /// The event at whose samples the events of rate 0 are read.
    pub fn timebase(&self) -> Option<EventId> {
        let slot = self.events.iter().find(|slot| slot.flags.contains(EventFlags::TIMEBASE))?;
        Some(slot.event)
    }
}

/// Applies [`Request::new`]'s rules, and the extended protocol's limits, to a plan.
pub(crate) fn check_plan(plan: &Plan) -> Result<(), Error> {
    let invalid = |text: String| Err(Error::Invalid(text));
    if plan.events.len() > MAX_PLAN_EVENTS {
        return invalid(format!("there are too many events; ask for at most {MAX_PLAN_EVENTS}"));
    }
    let mut events_so_far = EventSet::default();
    for event in &plan.events {
        events_so_far.add(event.id, event.timebase)?;
        match event.rate {
            Rate::Count if event.timebase || event.branches => {
                return Err(Rule::NeedsRate.broken_by(event.id))
            }
            Rate::Period(0) | Rate::Frequency(0) => return Err(Rule::ZeroRate.broken_by(event.id)),
            _ => {}
        }
        if event.precision > Some(MAX_PRECISION) {
            return invalid(format!("a sample's precision is from 0 to {MAX_PRECISION}"));
        }
    }
    events_so_far.require_any()?;

    if plan.stack_bytes > MAX_STACK_BYTES || plan.stack_bytes % 8 != 0 {
        return invalid(format!("a stack copy is a multiple of 8 bytes, up to {MAX_STACK_BYTES}"));
    }
    plan.scope.check_size().map_err(|refusal| Error::Invalid(refusal.cause))?;
    let sampled = plan.events.iter().any(|event| event.rate != Rate::Count);
    let on_cpus = plan.scope.is_cpus() || matches!(plan.scope, Scope::Cgroups { .. });
    if plan.split == Split::Thread && (sampled || on_cpus) {
        return invalid("only the counts of a command or process can be split by thread".into());
    }
    if plan.split == Split::Cgroup && (sampled || !on_cpus) {
        return invalid("only the counts of CPUs or cgroups can be split by cgroup".into());
    }
    Ok(())
}

#[derive(Default)]
struct EventSet {
    events: HashSet<EventId>,
    timebase: bool,
}

impl EventSet {
    fn add(&mut self, event: EventId, timebase: bool) -> Result<(), Error> {
        if timebase && std::mem::replace(&mut self.timebase, true) {
            return Err(Rule::SecondTimebase.broken_by(event));
        }
        if !self.events.insert(event) {
            return Err(Rule::Repeated.broken_by(event));
        }
        Ok(())
    }

    fn require_any(&self) -> Result<(), Error> {
        if self.events.is_empty() {
            return Err(Error::Invalid("there are no events; name at least one".into()));
        }
        Ok(())
    }
}
