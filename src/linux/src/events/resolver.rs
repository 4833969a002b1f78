//! From a name to a [`ResolvedEvent`].
//!
//! A name is `EVENT`, `PMU/TERMS/`, `EVENT/TERMS/`, `TRACEPOINT if FILTER` or `mem:ADDR`. The kinds
//! of `EVENT` are tried from the cheapest on, so that a software event reads no file and a
//! tracepoint no PMU.

use super::arm_events::Common;
use super::breakpoint::{after_prefix, needs_lookup, Breakpoint, CALL_PREFIX, MEMORY_PREFIX};
use super::builtin::{no_pmu, TYPE_RAW, TYPE_SOFTWARE};
use super::filter::FILTER_SEPARATOR;
use super::generic::{self, Generic};
use super::machine::{across, Machine};
use super::name::{EventName, NamePart};
use super::pmu::{Pmu, SLOTS};
use super::terms::{self, invalid, Term};
use super::{fuchsia, gator, properties, suggest, tracepoints, Class, Part, ResolvedEvent, Source};
use perfmon_abi::extended::Kind;
use perfmon_abi::protocol::Properties;
use perfmon_abi::{EventId, Group, Model, Refusal, Status};
use std::collections::HashMap;

/// Resolves event names, reading only as much of the machine as they need.
///
/// `NOT_FOUND` and `INVALID_ARGS` mean that a name is wrong. Any other status means that the event
/// cannot be had here.
pub(crate) struct Resolver {
    pub machine: Machine,
}

impl Resolver {
    pub fn new() -> Self {
        Self { machine: Machine::host() }
    }

    /// `name` has no modifiers.
    pub fn resolve(&mut self, name: &str) -> Result<ResolvedEvent, Refusal> {
        self.machine.resolve(name)
    }

    /// An event of Fuchsia's tables for this architecture.
    pub fn resolve_id(&mut self, id: EventId) -> Result<ResolvedEvent, Refusal> {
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

    pub(super) fn resolve(&self, name: &str) -> Result<ResolvedEvent, Refusal> {
        let (name, filter) = match name.split_once(FILTER_SEPARATOR) {
            Some((name, filter)) => (name.trim(), Some(filter.trim())),
            None => (name.trim(), None),
        };
        let event = self.unfiltered(name)?;
        let Some(filter) = filter else { return Ok(event) };
        let parsed = EventName::parse(name).ok();
        let head = parsed.as_ref().and_then(EventName::single).map_or(name, |part| &part.head);
        tracepoints::filtered(&self.root, head, event, filter)
    }

    fn unfiltered(&self, name: &str) -> Result<ResolvedEvent, Refusal> {
        if let Some(breakpoint) = after_prefix(name, MEMORY_PREFIX) {
            return Breakpoint::parse(breakpoint)?.event();
        }
        if let Some(function) = after_prefix(name, CALL_PREFIX) {
            return Err(needs_lookup(function));
        }
        let name = EventName::parse(name)?;
        name.single().map_or_else(|| self.on_each_core_type(&name.0), |part| self.part(part))
    }

    fn part(&self, NamePart { head, terms, period }: &NamePart) -> Result<ResolvedEvent, Refusal> {
        let event = if terms.is_empty() { self.named(head, &[]) } else { self.on_pmu(head, terms) };
        Ok(ResolvedEvent { period: *period, ..event? })
    }

    /// `big/TERMS/+little/TERMS/`: one event that each core type encodes in its own way.
    fn on_each_core_type(&self, parts: &[NamePart]) -> Result<ResolvedEvent, Refusal> {
        let (mut pmus, mut pieces) = (Vec::new(), Vec::new());
        for piece @ NamePart { head, .. } in parts {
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
            .map(|(pmu, piece)| Ok((pmu, self.part(piece)?)))
            .collect::<Result<_, Refusal>>()?;
        across(&pmus, |pmu| Ok(events[pmu.name()].clone()))
    }

    fn on_pmu(&self, head: &str, terms: &[Term]) -> Result<ResolvedEvent, Refusal> {
        let pmus = self.pmus_called(head);
        if !pmus.is_empty() {
            return across(&pmus, |pmu| pmu.event(terms));
        }
        if head.eq_ignore_ascii_case("cpu") {
            return Err(no_pmu());
        }
        self.named(head, terms).map_err(|refusal| match refusal.status {
            Status::NOT_FOUND => {
                let names = self.pmus().iter().flat_map(|pmu| [pmu.name(), pmu.base_name()]);
                suggest::unknown("PMU", head, names)
            }
            _ => refusal,
        })
    }

    fn named(&self, name: &str, terms: &[Term]) -> Result<ResolvedEvent, Refusal> {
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
    fn fixed_name(&self, name: &str) -> Option<Result<ResolvedEvent, Refusal>> {
        if let Some((config, software)) = generic::software(name) {
            let part = Part::anywhere("software", TYPE_SOFTWARE, config);
            let unit = if software.class == Class::Clock { "ns" } else { "" };
            return Some(Ok(ResolvedEvent {
                unit: unit.into(),
                ..ResolvedEvent::perf(software.class, vec![part])
            }));
        }
        if let Some(state) = generic::wait(name) {
            return Some(Ok(ResolvedEvent::new(Kind::Counter, "ns", Source::Waits(state))));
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
    pub(super) fn generic(&self, generic: Generic) -> Result<ResolvedEvent, Refusal> {
        let is_zen = || self.core_types().first().is_some_and(|core| core.is_zen());
        if generic == Generic::DTLB_LOADS && !self.core_pmus().is_empty() && is_zen() {
            let cause = "on AMD, Linux counts misses of the first-level TLB under this name";
            return Err(Refusal::new(Status::NOT_SUPPORTED, cause)
                .fix("count rff45 for those misses, or use -M tlb"));
        }
        match &self.core_pmus()[..] {
            [] => Ok(unnamed_core(generic.perf_type, generic.config)),
            pmus => across(pmus, |pmu| pmu.generic(generic)),
        }
    }

    /// A raw event, on each core type.
    pub(super) fn raw(&self, config: u64) -> Result<ResolvedEvent, Refusal> {
        match &self.core_pmus()[..] {
            [] => Ok(unnamed_core(TYPE_RAW, config)),
            pmus => across(pmus, |pmu| pmu.event(&[Term::number("config", config)])),
        }
    }

    /// An event that some PMU names: the cores', if they do.
    fn in_sysfs(&self, name: &str, terms: &[Term]) -> Result<ResolvedEvent, Refusal> {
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
        if let Some(other) =
            pmus.iter().find(|p| !p.is_core() && p.base_name() != first.base_name())
        {
            let (first, other) = (first.base_name(), other.base_name());
            let cause = format!("both {first} and {other} have an event called `{name}`");
            return Err(invalid(cause, format!("write {first}/{name}/ or {other}/{name}/")));
        }
        let terms = [&[Term::named(&name.to_ascii_lowercase())], terms].concat();
        across(&pmus, |pmu| pmu.event(&terms))
    }
}

/// Whether `name` is an event that needs no PMU's or vendor's list to be known. This reads no file.
pub fn is_universal(name: &str) -> bool {
    generic::software(name).is_some()
        || generic::wait(name).is_some()
        || Generic::named(name).is_some()
        || terms::raw(name).is_some()
        || name.contains(':')
        || name.starts_with("Linux_")
}

/// With no core PMU in sysfs, the kernel still knows its own types, or says why not.
fn unnamed_core(perf_type: u32, config: u64) -> ResolvedEvent {
    ResolvedEvent::perf(Class::Core, vec![Part::anywhere("cpu", perf_type, config)])
}
