//! Vendors' lists of events, in the JSON that perf, Intel and Arm publish.
//!
//! They are read by the client, which turns a name into `pmu/terms/` before a controller sees it.

mod encoding;
mod json;
#[cfg(test)]
mod tests;

use json::{Fields, MAX_EVENTS};
use perfmon_abi::{Refusal, Status};
use perfmon_linux::{nearest_name, Machine};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

/// Intel's largest list is a third of this.
const MAX_FILE_BYTES: usize = 16 << 20;

/// The events of some event files. Names match in any letter case.
#[derive(Debug, Default)]
pub struct VendorEvents {
    /// By lower-case name. A name has several definitions if several core types have it.
    events: BTreeMap<String, Vec<Definition>>,
    count: usize,
}

#[derive(Debug)]
struct Definition {
    name: String,
    description: String,
    pmu: Option<String>,
    /// `None` if it only refers to one of Arm's common events.
    terms: Option<Result<String, String>>,
}

/// The PMU of one core type, as far as translating must know.
struct CorePmu<'a> {
    name: &'a str,
    events: &'a [String],
}

impl VendorEvents {
    /// Adds a file, or every `.json` file in a directory.
    pub fn load(&mut self, path: &Path) -> Result<(), Refusal> {
        let before = self.count;
        let unreadable =
            |path: &Path, error| wrong(format!("cannot read {}: {error}", path.display()));
        let mut files = vec![path.to_owned()];
        if path.is_dir() {
            let entries = fs::read_dir(path).map_err(|error| unreadable(path, error))?;
            files = entries.flatten().map(|entry| entry.path()).collect();
            files.retain(|file| file.extension().is_some_and(|e| e.eq_ignore_ascii_case("json")));
            files.sort();
        }
        for path in &files {
            let mut bytes = Vec::new();
            let read = |file: File| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
            File::open(path).and_then(read).map_err(|error| unreadable(path, error))?;
            self.add(&bytes).map_err(|mut refusal| {
                refusal.cause = format!("{}: {}", path.display(), refusal.cause);
                refusal
            })?;
        }
        if self.count == before {
            return Err(wrong(format!("{} has no events", path.display())).fix(FORMAT));
        }
        Ok(())
    }

    /// Adds the events in the bytes of one file.
    pub fn add(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(wrong(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)).fix("split it"));
        }
        let text = std::str::from_utf8(bytes).map_err(|error| {
            wrong(format!("byte {} is not UTF-8", error.valid_up_to() + 1)).fix("save it as UTF-8")
        })?;
        let list = json::read(text.trim_start_matches('\u{feff}'))
            .map_err(|error| wrong(error.to_string()).fix(FORMAT))?;
        for definition in list.iter().filter_map(Definition::new) {
            self.count += 1;
            if self.count > MAX_EVENTS {
                let cause = format!("with it, there are more than {MAX_EVENTS} events");
                return Err(wrong(cause).fix("give only this CPU's files"));
            }
            self.events.entry(definition.name.to_lowercase()).or_default().push(definition);
        }
        Ok(())
    }

    /// Each event's name and description, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.events.values().map(|all| {
            let described = all.iter().find(|one| !one.description.is_empty()).unwrap_or(&all[0]);
            (&*all[0].name, &*described.description)
        })
    }

    /// What a controller on `machine` must be asked for, given `EVENT`, `EVENT/terms/` or
    /// `pmu/EVENT,terms/`. `None` if these files have no such event.
    pub fn translate(&self, name: &str, machine: &Machine) -> Option<Result<String, Refusal>> {
        let (definitions, pmu, extra) = self.find(name)?;
        let pmus = machine.core_pmus();
        let cores = pmus.iter().map(|pmu| CorePmu { name: pmu.name(), events: pmu.events() });
        Some(spell(definitions, pmu, &extra, &cores.collect::<Vec<_>>()))
    }

    /// The name that `typed` may be a slip for.
    pub fn nearest(&self, typed: &str) -> Option<&str> {
        nearest_name(typed, self.iter().map(|(name, _)| name))
    }

    /// The definitions that `name` means, the PMU that it names, and its other terms.
    fn find<'a>(&self, name: &'a str) -> Option<(&[Definition], Option<&'a str>, Vec<&'a str>)> {
        let get = |name: &str| self.events.get(&name.trim().to_lowercase());
        let (head, terms) = name.trim_end_matches('/').split_once('/').unwrap_or((name, ""));
        let mut terms: Vec<_> = terms.split(',').filter(|term| !term.trim().is_empty()).collect();
        if let Some(definitions) = get(head) {
            return Some((definitions, None, terms));
        }
        let event = terms.remove(terms.iter().position(|term| get(term).is_some())?);
        Some((get(event)?, Some(head.trim()), terms))
    }
}

impl Definition {
    /// `None` for an entry that is no event, such as a metric.
    fn new(fields: &Fields) -> Option<Self> {
        let first = |keys: &[&str]| keys.iter().find_map(|key| fields.get(key));
        let arms_own = fields.get("code").and(fields.get("name"));
        let name = first(&["ArchStdEvent", "EventName"]).or(arms_own)?;
        let description = first(&["BriefDescription", "PublicDescription", "description"]);
        let is_reference = fields.get("ArchStdEvent").is_some();
        Some(Self {
            name: name.into(),
            description: description.unwrap_or_default().trim_end_matches('.').into(),
            pmu: encoding::pmu(fields),
            terms: (!is_reference).then(|| encoding::terms(name, fields)),
        })
    }
}

fn spell(
    definitions: &[Definition],
    chosen: Option<&str>,
    extra: &[&str],
    cores: &[CorePmu],
) -> Result<String, Refusal> {
    let name = &definitions[0].name;
    let refuse = |why: &str| wrong(format!("cannot use {name} from the event file: {why}"));
    let mut terms_by_pmu = BTreeMap::new();
    for definition in definitions {
        let own = definition.pmu.as_deref();
        let (Some(terms), true) = (&definition.terms, is_part_of(chosen, own)) else { continue };
        let terms = terms.clone().map_err(|why| refuse(&why))?;
        let other = terms_by_pmu.insert(chosen.or(own), terms.clone());
        if other.is_some_and(|other| other != terms) {
            return Err(refuse("it has two encodings").fix("give only this CPU's files"));
        }
    }
    let is_common = cores.iter().flat_map(|pmu| pmu.events).any(|e| e.eq_ignore_ascii_case(name));
    if terms_by_pmu.is_empty() {
        if definitions.iter().all(|definition| definition.terms.is_some()) {
            return Err(refuse("it is another PMU's").fix("give its name alone"));
        }
        if !is_common {
            return Err(refuse("the file only refers to it, and this PMU does not name it")
                .fix("also give common-and-microarch.json and recommended.json, from arch/arm64"));
        }
        terms_by_pmu.insert(chosen, name.clone());
    }
    if let ([first, _, ..], true) = (cores, terms_by_pmu.contains_key(&None) && !is_common) {
        return Err(refuse("the file does not say which of this machine's core types it is for")
            .fix(format!("name the PMU, as in {}/{name}/", first.name)));
    }
    let parts = terms_by_pmu.iter().map(|(pmu, terms)| {
        format!("{}/{}/", pmu.unwrap_or("cpu"), [&[&**terms], extra].concat().join(","))
    });
    Ok(parts.collect::<Vec<_>>().join("+"))
}

/// Whether the PMU that the user chose is, or is an instance of, the one that the file gives.
fn is_part_of(chosen: Option<&str>, own: Option<&str>) -> bool {
    let stem = |pmu: &str| pmu.to_lowercase().replace("uncore_", "");
    chosen.zip(own).is_none_or(|(chosen, own)| stem(chosen).starts_with(&stem(own)))
}

const FORMAT: &str = "give UTF-8 JSON: an array of objects with EventName and EventCode";

fn wrong(cause: String) -> Refusal {
    Refusal::new(Status::INVALID_ARGS, cause)
}
