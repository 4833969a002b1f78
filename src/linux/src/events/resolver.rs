//! From a name to an [`Event`].
//!
//! A name is `EVENT`, `PMU/TERMS/` or `EVENT/TERMS/`. The kinds of `EVENT` are tried from the
//! cheapest on, so that a software event reads no file and a tracepoint no PMU.

use super::arm_events::Common;
use super::builtin::{no_pmu, TYPE_RAW, TYPE_SOFTWARE};
use super::generic::{self, Generic};
use super::machine::{across, Machine};
use super::pmu::{Pmu, SLOTS};
use super::terms::{self, invalid, Term, Value};
use super::{fuchsia, gator, properties, suggest, tracepoints, Class, Event, Part};
use perfmon_abi::protocol::Properties;
use perfmon_abi::{EventId, Group, Model, Refusal, Status};
use std::collections::HashMap;

/// Resolves event names, reading only as much of the machine as they need.
///
/// `NOT_FOUND` and `INVALID_ARGS` mean that a name is wrong. Any other status means that the event
/// cannot be had here.
pub(crate) struct Resolver {
    pub(super) machine: Machine,
}

impl Resolver {
    pub fn new() -> Self {
        Self { machine: Machine::host() }
    }

    /// `name` has no modifiers.
    pub fn resolve(&mut self, name: &str) -> Result<Event, Refusal> {
        self.machine.resolve(name)
    }

    /// An event of Fuchsia's tables for this architecture.
    pub fn resolve_id(&mut self, id: EventId) -> Result<Event, Refusal> {
        fuchsia::by_id(&self.machine, id).map_err(|refusal| refusal.event(id))
    }

    pub fn properties(&mut self) -> Properties {
        properties::of(&self.machine)
    }

    pub fn has_core_pmu(&mut self) -> bool {
        !self.machine.core_pmus().is_empty()
    }
}

impl Machine {
    /// Whether `name` names an event, even one that cannot be had here.
    pub fn knows(&self, name: &str) -> bool {
        self.resolve(name).err().is_none_or(|refusal| refusal.status != Status::NOT_FOUND)
    }

    pub(super) fn resolve(&self, name: &str) -> Result<Event, Refusal> {
        if name.contains("/+") {
            return self.on_each_core_type(name);
        }
        let Some((head, rest)) = name.trim().split_once('/') else {
            return self.named(name.trim(), &[]);
        };
        let terms =
            rest.strip_suffix('/').filter(|terms| !terms.contains('/')).ok_or_else(|| {
                invalid(
                    format!("`{name}` does not end at its second /"),
                    "write pmu/term=1,term=2/",
                )
            })?;
        let (head, mut terms) = (head.trim(), Term::list(terms)?);
        let period = match terms.iter().position(|term| term.key == "period") {
            None => None,
            Some(place) => match terms.remove(place).value {
                Value::Number(period @ 1..) => Some(period),
                _ => return Err(invalid("a period is 1 or more", "write period=100000")),
            },
        };
        let event =
            if terms.is_empty() { self.named(head, &[]) } else { self.on_pmu(head, &terms) };
        Ok(Event { period, ..event? })
    }

    /// `big/TERMS/+little/TERMS/`: one event that each core type encodes in its own way.
    fn on_each_core_type(&self, name: &str) -> Result<Event, Refusal> {
        let (mut pmus, mut pieces) = (Vec::new(), Vec::new());
        for piece in name.split('+') {
            let head = piece.split('/').next().unwrap_or(piece).trim();
            match self.pmus_called(head)[..] {
                [pmu] if pmu.is_core() && pieces.iter().all(|(name, _)| *name != pmu.name()) => {
                    pmus.push(pmu);
                    pieces.push((pmu.name(), piece));
                }
                _ => {
                    let cause = format!("`{head}` is not the PMU of a further core type here");
                    return Err(invalid(cause, "join only different core PMUs with +"));
                }
            }
        }
        pmus.sort_by_key(|pmu| pmu.cpus().and_then(<[u32]>::first));
        let events: HashMap<_, _> = (pieces.into_iter())
            .map(|(pmu, piece)| Ok((pmu, self.resolve(piece)?)))
            .collect::<Result<_, Refusal>>()?;
        across(&pmus, |pmu| Ok(events[pmu.name()].clone()))
    }

    fn on_pmu(&self, head: &str, terms: &[Term]) -> Result<Event, Refusal> {
        let pmus = self.pmus_called(head);
        if !pmus.is_empty() {
            return across(&pmus, |pmu| pmu.event(terms));
        }
        if head.eq_ignore_ascii_case("cpu") {
            return Err(no_pmu());
        }
        self.named(head, terms).map_err(|refusal| match refusal.status {
            Status::NOT_FOUND => {
                let names = self.pmus().iter().flat_map(|pmu| [pmu.name(), pmu.family()]);
                suggest::unknown("PMU", head, names)
            }
            _ => refusal,
        })
    }

    fn named(&self, name: &str, terms: &[Term]) -> Result<Event, Refusal> {
        if let Some(event) = self.fixed_name(name) {
            let cause = format!("{name} takes no term but `period`");
            return if terms.is_empty() { event } else { Err(invalid(cause, "drop the others")) };
        }
        if let Some(event) = gator::counter(self, name, terms) {
            return event;
        }
        match name.split_once(':') {
            Some((subsystem, name)) if terms.is_empty() => {
                tracepoints::resolve(&self.root, subsystem.trim(), name.trim())
            }
            _ => self.in_sysfs(name, terms),
        }
    }

    /// An event whose name is the same on every machine.
    fn fixed_name(&self, name: &str) -> Option<Result<Event, Refusal>> {
        if let Some((config, software)) = generic::software(name) {
            let part = Part::anywhere("software", TYPE_SOFTWARE, config);
            let unit = if software.class == Class::Clock { "ns" } else { "" };
            return Some(Ok(Event {
                unit: unit.into(),
                ..Event::perf(software.class, vec![part])
            }));
        }
        let in_table = || {
            let (group, name) = name.split_once(':')?;
            let group = Group::from_name(group.trim()).filter(|&group| group != Group::Linux)?;
            Some(fuchsia::by_name(self, group, name.trim()))
        };
        (Generic::named(name).map(|generic| self.generic(generic)))
            .or_else(|| terms::raw(name).map(|config| self.raw(config)))
            .or_else(|| gator::linux(self, name))
            .or_else(in_table)
    }

    /// A generic event, on each core type.
    pub(super) fn generic(&self, generic: Generic) -> Result<Event, Refusal> {
        match &self.core_pmus()[..] {
            [] => Ok(unnamed_core(generic.perf_type, generic.config)),
            pmus => across(pmus, |pmu| pmu.generic(generic)),
        }
    }

    /// A raw event, on each core type.
    pub(super) fn raw(&self, config: u64) -> Result<Event, Refusal> {
        match &self.core_pmus()[..] {
            [] => Ok(unnamed_core(TYPE_RAW, config)),
            pmus => across(pmus, |pmu| pmu.event(&[Term::number("config", config)])),
        }
    }

    /// An event that some PMU names: the cores', if they do.
    fn in_sysfs(&self, name: &str, terms: &[Term]) -> Result<Event, Refusal> {
        let has_it = |pmu: &&Pmu| {
            let is_slots = name.eq_ignore_ascii_case(SLOTS) && pmu.width().is_some();
            pmu.class.is_some() && (is_slots || pmu.event_named(name).is_some())
        };
        let mut pmus: Vec<_> = self.core_pmus().into_iter().filter(has_it).collect();
        let common = Common::named(name);
        if let (true, Some(common)) = (pmus.is_empty(), common) {
            let cores = self.core_pmus();
            return match cores.first() {
                Some(pmu) => Err(pmu.lacks(common.name)),
                None if self.model() == Some(Model::Arm64) => self.raw(common.code),
                None => Err(no_pmu()),
            };
        }
        if pmus.is_empty() {
            pmus = self.pmus().iter().filter(has_it).collect();
        }
        let Some(first) = pmus.first() else {
            return Err(suggest::unknown("event", name, self.names()));
        };
        if let Some(other) = pmus.iter().find(|p| !p.is_core() && p.family() != first.family()) {
            let (first, other) = (first.family(), other.family());
            let cause = format!("both {first} and {other} have an event called `{name}`");
            return Err(invalid(cause, format!("write {first}/{name}/ or {other}/{name}/")));
        }
        let terms = [&[Term::named(&name.to_ascii_lowercase())], terms].concat();
        across(&pmus, |pmu| pmu.event(&terms))
    }
}

/// With no core PMU in sysfs, the kernel still knows its own types, or says why not.
fn unnamed_core(perf_type: u32, config: u64) -> Event {
    Event::perf(Class::Core, vec![Part::anywhere("cpu", perf_type, config)])
}
