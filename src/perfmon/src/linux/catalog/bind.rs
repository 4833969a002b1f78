//! Ties a metric's formula to events that this machine has.

use super::cpu::Cpu;
use super::operand::{constant, instances, Operand};
use super::probe::is_disconnected;
use super::{slots, Catalog};
use crate::linux::metrics::{qualify, unusable, Computation, Definition, Formula, Names, Syntax};
use crate::linux::{EventInfo, EventSpec, Modes, Origin, VendorEvents};
use perfmon_abi::{Refusal, Status};
use perfmon_linux::names::{EventName, NamePart, Term};
use std::sync::Arc;

/// How often one formula may draw on others. Intel's largest do so some hundreds of times.
const MAX_REFERENCES: usize = 20_000;
/// Each reference parses the other formula again, so every so many of its bytes count as one more.
const BYTES_A_REFERENCE: usize = 100;

/// An event that a metric needs.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Input {
    pub spec: EventSpec,
    /// The event that must lead its group.
    pub leader: Option<EventSpec>,
    pub system_wide: bool,
    pub needs_counter: bool,
}

pub(super) struct Bound {
    /// Its places are not filled in yet.
    pub computation: Computation,
    pub inputs: Vec<Input>,
}

/// A metric, with the tables or files that it came from.
#[derive(Clone)]
pub(super) struct Candidate {
    pub definition: Arc<Definition>,
    pub source: Arc<VendorEvents>,
}

impl Catalog {
    /// Binds the first formula whose events can be counted, or else the first whose events exist.
    /// `asked` has the modifiers for its events. A lost connection is an error like the others.
    pub(super) fn bind(
        &mut self,
        metric: &Candidate,
        asked: &EventSpec,
        whole_cores: bool,
    ) -> Result<Bound, Refusal> {
        let (mut refused, mut lack) = (None, None);
        let formulas = &metric.definition.formulas;
        for formula in formulas {
            match self.bind_formula(metric, formula, asked, whole_cores) {
                Err(refusal) if is_disconnected(&refusal) => return Err(refusal),
                Err(refusal) => lack = lack.or(Some(refusal)),
                Ok(bound) if formulas.len() == 1 || self.can_count(&bound.inputs)? => {
                    return Ok(bound)
                }
                Ok(bound) => refused = refused.or(Some(bound)),
            }
        }
        refused.ok_or_else(|| lack.unwrap_or_else(|| unusable("it has no formula for this CPU")))
    }

    /// Whether each can be counted by itself.
    pub(super) fn can_count(&mut self, inputs: &[Input]) -> Result<bool, Refusal> {
        for Input { spec, leader, .. } in inputs {
            let group = leader.iter().chain([spec]).map(|it| EventSpec { group: 1, ..it.clone() });
            if self.prober.refusal(group.collect())?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn bind_formula(
        &mut self,
        metric: &Candidate,
        formula: &str,
        asked: &EventSpec,
        whole_cores: bool,
    ) -> Result<Bound, Refusal> {
        let Candidate { definition, source } = metric;
        let (inputs, own_modes, estimated, references) = Default::default();
        let cpu = self.cpu()?;
        let mut binder = Binder {
            catalog: self,
            cpu,
            definition,
            source,
            asked,
            whole_cores,
            inputs,
            own_modes,
            estimated,
            references,
        };
        let formula = Formula::parse(formula, definition.syntax)?.bind(&mut binder, 0)?;
        let Binder { inputs, own_modes, estimated, .. } = binder;
        if inputs.is_empty() {
            return Err(unusable("on this machine it depends on no event"));
        }
        let letters = asked.modifiers().to_owned();
        let name = qualify(definition.pmu.as_deref(), &definition.name, &letters);
        let computation = Computation::new(definition.clone(), name, formula.into());
        Ok(Bound {
            computation: Computation { asked: true, estimated, own_modes, letters, ..computation },
            inputs,
        })
    }
}

struct Binder<'a> {
    catalog: &'a mut Catalog,
    cpu: Arc<Cpu>,
    definition: &'a Definition,
    source: &'a Arc<VendorEvents>,
    asked: &'a EventSpec,
    whole_cores: bool,
    inputs: Vec<Input>,
    own_modes: Vec<usize>,
    estimated: bool,
    references: usize,
}

/// An event that was found.
struct Found {
    /// What to call it: the formula's name, on the metric's core type if it is a core's.
    label: NamePart,
    name: EventName,
    info: EventInfo,
}

impl Binder<'_> {
    fn find(&mut self, operand: &Operand) -> Result<Found, Refusal> {
        let name = &operand.name;
        let names_pmu = self.cpu.machine.pmus.iter().any(|pmu| pmu.name == name.head);
        let Some(pmu) = self.definition.pmu.clone().filter(|_| !names_pmu) else {
            return self.look_up(name.clone(), operand.one_unit);
        };
        let terms = [&[Term::named(&name.head.to_lowercase())], &name.terms[..]].concat();
        self.look_up(NamePart { head: pmu, terms, period: None }, false).or_else(|lack| {
            // It may be no core's at all, as a clock or an uncore event is not.
            match self.look_up(name.clone(), operand.one_unit) {
                Ok(found) if !found.info.parts.is_empty() => Err(lack),
                Err(other) if !other.cause.contains("no PMU is called") => Err(lack),
                elsewhere => elsewhere,
            }
        })
    }

    fn look_up(&mut self, mut label: NamePart, one_unit: bool) -> Result<Found, Refusal> {
        let (cpu, typed) = (Arc::clone(&self.cpu), EventName(vec![label.clone()]));
        let mut sources = vec![Arc::clone(self.source)];
        if self.definition.syntax == Syntax::Vendor {
            sources.extend([
                self.catalog.given.clone(),
                self.catalog.found()?,
                self.catalog.builtin()?,
            ]);
        }
        let translated = sources.iter().find_map(|source| source.encode(&typed, &cpu.machine.pmus));
        let mut name = translated.transpose()?.unwrap_or(typed);
        let first = instances(&name.0[0].head, &cpu.machine).next().map(String::from);
        if let Some(first) = first.filter(|_| one_unit) {
            label.terms.insert(0, Term::named(&label.head));
            (label.head, name.0[0].head) = (first.clone(), first);
        }
        let any_thread = Term::number("any", 1);
        if cpu.machine.smt
            && !self.whole_cores
            && name.0.iter().any(|part| part.terms.contains(&any_thread))
        {
            return Err(unusable(format!(
                "it needs {label}, which also counts the core's other thread"
            ))
            .fix("count the whole machine with -a, or use -M topdown"));
        }
        match self.catalog.prober.resolve(&name.to_string())? {
            Ok(info) => Ok(Found { label, name, info }),
            Err(refusal) if matches!(refusal.status, Status::NOT_FOUND | Status::INVALID_ARGS) => {
                // Where there is no PMU at all, that is the cause.
                let no_pmu = self
                    .catalog
                    .prober
                    .resolve("cpu/config=0x11/")?
                    .err()
                    .filter(|it| it.cause.contains("no PMU"));
                Err(no_pmu.unwrap_or_else(|| match self.definition.syntax {
                    Syntax::Builtin => unusable("no PMU here offers the events for it"),
                    Syntax::Vendor => unusable(format!("it needs {label}, and {}", refusal.cause)),
                }))
            }
            Err(refusal) => Err(refusal),
        }
    }

    fn input(&mut self, operand: &Operand) -> Result<Formula, Refusal> {
        let has_own_modes = operand.modes != Modes::Allowed;
        if has_own_modes && self.asked.modes != Modes::Allowed {
            return Err(unusable("its formula chooses its own modes").fix("drop the modifier"));
        }
        let (modes, letters) = match operand.modes {
            Modes::User => (Modes::User, "u"),
            Modes::Kernel => (Modes::Kernel, "k"),
            _ => (self.asked.modes, self.asked.modifiers()),
        };
        let Found { label, name, info } = self.find(operand)?;
        let spec = |label: &str, name: String| EventSpec {
            label: qualify(None, label, letters),
            name,
            modes,
            group: 0,
            ..self.asked.clone()
        };
        let name = name.to_string();
        let leader = slots::leader(&name, &mut self.catalog.prober)?
            .map(|slots| spec(&slots, slots.clone()));
        let input = Input {
            spec: spec(&label.to_string(), name),
            leader,
            system_wide: info.system_wide,
            needs_counter: info.origin == Origin::Hardware,
        };
        let number = self.inputs.iter().position(|known| *known == input).unwrap_or_else(|| {
            self.own_modes.extend(has_own_modes.then_some(self.inputs.len()));
            self.inputs.push(input);
            self.inputs.len() - 1
        });
        Ok(Formula::Input(number))
    }
}

impl Names for Binder<'_> {
    fn value(&mut self, name: &str, depth: usize) -> Result<Formula, Refusal> {
        self.references += 1;
        if self.references > MAX_REFERENCES {
            return Err(unusable(format!("its formula has more than {MAX_REFERENCES} operands")));
        }
        let (definition, source) = (self.definition, self.source);
        let alias = definition.aliases.iter().find(|alias| alias.0 == name).map(|alias| &*alias.1);
        let name = alias.unwrap_or(name);
        if let Some(value) = constant(name, &self.cpu.machine, self.whole_cores) {
            return value;
        }
        let is_it = |other: &&Arc<Definition>| {
            other.name.eq_ignore_ascii_case(name)
                && (other.pmu == definition.pmu || other.pmu.is_none())
        };
        match source.metrics.iter().find(is_it).filter(|_| alias.is_none()) {
            Some(other) => {
                self.references += other.formulas[0].len() / BYTES_A_REFERENCE;
                Formula::parse(&other.formulas[0], other.syntax)?.bind(self, depth)
            }
            None => self.input(&Operand::parse(name)?),
        }
    }

    fn ask(&mut self, function: &str, argument: &str) -> Result<f64, Refusal> {
        match function {
            "has_event" => Ok(self.find(&Operand::parse(argument)?).is_ok().into()),
            "source_count" => {
                let Found { name, .. } = self.find(&Operand::parse(argument)?)?;
                // Those of one package: formulas multiply by `#num_packages` themselves.
                Ok(instances(&name.0[0].head, &self.cpu.machine).count() as f64)
            }
            "strcmp_cpuid_str" => {
                let mut cores =
                    self.cpu.core_types.iter().filter(|core| core.pmu == self.definition.pmu);
                Ok(cores.any(|core| core.id.as_ref().is_some_and(|id| id.matches(argument))).into())
            }
            _ => Err(unusable(format!("its formula calls `{function}`, which is unknown"))),
        }
    }

    fn note_estimate(&mut self) {
        self.estimated = true;
    }
}
