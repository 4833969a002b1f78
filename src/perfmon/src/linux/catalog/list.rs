//! Every event and metric, and whether this user can count each.

use super::bind::Candidate;
use super::expand::glob_matches;
use super::probe::{is_disconnected, own_thread, Verdict};
use super::{slots, Catalog};
use crate::linux::metrics::{qualify, Definition};
use crate::linux::{EventSpec, Setup};
use perfmon_abi::extended::{ListedEvent, Listing};
use perfmon_abi::Refusal;
use perfmon_linux::names::{EventName, NamePart};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// Few enough for a service's limit on descriptors, even if each opens on many PMUs.
const EVENTS_AT_ONCE: usize = 32;

/// An event or a metric in a list.
#[derive(Clone)]
#[non_exhaustive]
pub struct CatalogEntry {
    /// Its names and description. A metric's aliases are its families.
    pub listed: ListedEvent,
    /// Whether it can be counted, once [`Catalog::judge`] has been asked.
    pub verdict: Verdict,
    metric: Option<Candidate>,
}

impl CatalogEntry {
    fn new(listed: ListedEvent) -> Self {
        Self { listed, verdict: Verdict::default(), metric: None }
    }

    fn of(section: &str, name: String, description: &str) -> Self {
        let mut listed = ListedEvent::default();
        (listed.section, listed.name, listed.description) =
            (section.into(), name, description.into());
        Self::new(listed)
    }

    /// Its definition, if it is a metric.
    pub fn metric(&self) -> Option<&Definition> {
        Some(&self.metric.as_ref()?.definition)
    }

    /// Whether a name of it or its description has `text`, in which `*` stands for anything. Letter
    /// case is ignored.
    pub fn mentions(&self, text: &str) -> bool {
        let (ListedEvent { name, description, aliases, .. }, glob) =
            (&self.listed, format!("*{}*", text.to_lowercase()));
        [name, description]
            .into_iter()
            .chain(aliases)
            .any(|it| glob_matches(&glob, &it.to_lowercase()))
    }
}

impl Catalog {
    /// The names that the controller knows.
    pub fn list(&mut self, which: Listing) -> Result<Vec<CatalogEntry>, Refusal> {
        Ok(self.prober.list(which)?.into_iter().map(CatalogEntry::new).collect())
    }

    /// The events of the files that were given; or else of those that are installed, and the
    /// built-in ones. Each has its translation as an alias.
    pub fn list_vendor_events(&mut self) -> Result<Vec<CatalogEntry>, Refusal> {
        let (cpu, mut sources) = (self.cpu()?, vec![self.given.clone()]);
        if self.given.iter().next().is_none() {
            sources = vec![self.found()?, self.builtin()?];
        }
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        for source in &sources {
            for (name, description) in source.iter().filter(|it| seen.insert(it.0.to_lowercase())) {
                let mut entry = CatalogEntry::of("vendor", name.into(), description);
                let name = EventName(vec![NamePart { head: name.into(), ..NamePart::default() }]);
                match source.encode(&name, &cpu.machine.pmus).unwrap_or(Ok(name)) {
                    Ok(name) => {
                        entry.listed.stand_in = name.to_string();
                        entry.listed.aliases.push(name.to_string());
                    }
                    Err(refusal) => entry.verdict = Verdict::refused(refusal),
                }
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    /// The built-in metrics, and those of vendors' files.
    pub fn list_metrics(&mut self) -> Result<Vec<CatalogEntry>, Refusal> {
        let all = [self.builtin_metrics()?, self.file_metrics()?].concat().into_iter();
        let entries = all.map(|metric| {
            let Definition { pmu, name, description, families, .. } = &*metric.definition;
            let mut entry =
                CatalogEntry::of("metric", qualify(pmu.as_deref(), name, ""), description);
            entry.listed.aliases = families.clone();
            CatalogEntry { metric: Some(metric), ..entry }
        });
        Ok(entries.collect())
    }

    /// Gives each entry its verdict, by staging its events.
    pub fn judge(&mut self, entries: &mut [CatalogEntry]) -> Result<(), Refusal> {
        let mut needs = Vec::new();
        for entry in entries.iter() {
            needs.push(match (&entry.metric, &entry.verdict.refusal) {
                (Some(metric), _) => match self.bind(metric, &EventSpec::default(), false) {
                    Err(refusal) if is_disconnected(&refusal) => return Err(refusal),
                    bound => {
                        bound.map(|it| Vec::from_iter(it.inputs.into_iter().map(|it| it.spec.name)))
                    }
                },
                (_, Some(refusal)) => Err(refusal.clone()),
                _ => Ok(vec![entry.listed.stand_in.clone()]),
            });
        }
        let verdicts =
            self.verdicts(needs.iter().flatten().flatten().map(String::as_str).collect())?;
        for (entry, needs) in entries.iter_mut().zip(&needs) {
            entry.verdict = match needs {
                Err(refusal) => Verdict::refused(refusal.clone()),
                Ok(names) => worst(&Vec::from_iter(names.iter().map(|name| &verdicts[&**name]))),
            };
            if let Some(metric) = &entry.metric {
                entry.verdict.unit = metric.definition.unit.clone();
            }
        }
        Ok(())
    }

    /// The verdict on each name, counted by itself in this thread.
    fn verdicts<'a>(
        &mut self,
        names: BTreeSet<&'a str>,
    ) -> Result<BTreeMap<&'a str, Verdict>, Refusal> {
        let mut verdicts = BTreeMap::new();
        for names in Vec::from_iter(names).chunks(EVENTS_AT_ONCE) {
            let (mut specs, mut places) = (Vec::new(), Vec::new());
            for (group, &name) in (1..).zip(names) {
                // Resolved first, because a wrong name would end the whole staging.
                match self.prober.resolve(name)? {
                    Err(refusal) => drop(verdicts.insert(name, Verdict::refused(refusal))),
                    Ok(info) => {
                        let leader = slots::leader(name, &mut self.prober)?;
                        let group = if leader.is_some() { group } else { 0 };
                        let members = leader.as_deref().into_iter().chain([name]);
                        specs.extend(
                            members.map(|name| EventSpec { group, ..EventSpec::named(name) }),
                        );
                        places.push((name, specs.len() - 1, info));
                    }
                }
            }
            let staged = self.prober.stage(&Setup::new(specs, own_thread()))?;
            for (name, place, info) in places {
                let verdict = staged.as_ref().map_or_else(
                    |why| Verdict::refused(why.clone()),
                    |all| Verdict::of(&all[place]),
                );
                verdicts.insert(
                    name,
                    Verdict { unit: info.unit, system_wide: info.system_wide, ..verdict },
                );
            }
        }
        Ok(verdicts)
    }
}

fn worst(verdicts: &[&Verdict]) -> Verdict {
    let worst = verdicts.iter().max_by_key(|it| (it.refusal.is_some(), it.user_only.is_some()));
    let mut worst = worst.map(|&it| it.clone()).unwrap_or_default();
    // A metric cannot divide user-mode events by a clock, which includes the kernel.
    if worst.refusal.is_none() && verdicts.iter().any(|it| it.user_only.is_none()) {
        worst.refusal = worst.user_only.take();
    }
    worst
}
