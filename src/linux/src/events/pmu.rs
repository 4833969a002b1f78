//! One PMU, as sysfs describes it.
//!
//! A client's words are only ever compared with a directory's listing, never joined to a path.

use super::arm_events::{self, Common};
use super::generic::Generic;
use super::root::{entries, text, Root};
use super::terms::{self, invalid, Field, Term, Value, WORDS};
use super::{parse_cpu_list, suggest, Class, Part, ResolvedEvent};
use perfmon_abi::{Refusal, Status};
use std::cell::OnceCell;
use std::path::PathBuf;

/// PMUs whose config is no event number. Some take an address, which a client must not choose.
const NOT_COUNTERS: [&str; 10] = [
    "software",
    "tracepoint",
    "breakpoint",
    "kprobe",
    "uprobe",
    "intel_pt",
    "intel_bts",
    "cs_etm",
    "arm_spe",
    "ibs",
];
const EVENT_ATTRIBUTES: [&str; 4] = [".scale", ".unit", ".snapshot", ".per-pkg"];
/// Intel's name for a core's issue slots, which on Arm are its cycles times its width.
pub(super) const SLOTS: &str = "slots";

/// The term that counts an Arm event although the PMU does not advertise it, as under KVM.
const FORCE: &str = "force";

/// A source of events in `/sys/bus/event_source/devices`.
#[derive(Debug)]
pub struct Pmu {
    name: String,
    perf_type: u32,
    cpus: Option<Vec<u32>>,
    /// `None` if it has no counters.
    pub(super) class: Option<Class>,
    /// Whether it is one of several core PMUs, or otherwise leaves some CPUs out.
    is_partial: bool,
    directory: PathBuf,
    events: OnceCell<Vec<String>>,
    field_names: OnceCell<Vec<String>>,
}

impl Pmu {
    /// Its name in sysfs.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its `perf_event_attr.type`.
    pub fn perf_type(&self) -> u32 {
        self.perf_type
    }

    /// The CPUs that it opens on. `None` means all.
    pub fn cpus(&self) -> Option<&[u32]> {
        self.cpus.as_deref()
    }

    /// Whether it is part of a CPU core.
    pub fn is_core(&self) -> bool {
        self.class == Some(Class::Core)
    }

    /// `core`, `uncore`, `free-running` or `other`.
    pub fn role(&self) -> &'static str {
        match self.class {
            Some(Class::Core) => "core",
            Some(Class::Uncore) => "uncore",
            Some(_) => "free-running",
            None => "other",
        }
    }

    /// The names of its events.
    pub fn events(&self) -> &[String] {
        self.events.get_or_init(|| {
            let mut names = entries(self.directory.join("events"));
            names.retain(|name| !EVENT_ATTRIBUTES.iter().any(|suffix| name.ends_with(suffix)));
            names
        })
    }

    /// Every PMU, in order of its first CPU and then of its name.
    pub(super) fn all(root: &Root) -> Vec<Self> {
        let devices = root.join("sys/bus/event_source/devices");
        let read = |name: String| Self::read(devices.join(&name), name);
        let mut pmus: Vec<_> = entries(&devices).into_iter().filter_map(read).collect();
        pmus.sort_by_key(|pmu| (!pmu.is_core(), pmu.cpus().and_then(<[u32]>::first).copied()));
        let several = pmus.iter().filter(|pmu| pmu.is_core()).count() > 1;
        let online = root.online_cpus();
        for pmu in pmus.iter_mut().filter(|pmu| pmu.is_core()) {
            let leaves_out = |cpus: &[u32]| online.iter().any(|cpu| !cpus.contains(cpu));
            pmu.is_partial = several || pmu.cpus().is_some_and(leaves_out);
        }
        pmus
    }

    fn read(directory: PathBuf, name: String) -> Option<Self> {
        let perf_type = text(directory.join("type"))?.parse().ok()?;
        let list = |file| text(directory.join(file)).and_then(|list| parse_cpu_list(&list));
        let is = |kind: &str| {
            name.strip_prefix(kind).is_some_and(|r| r.is_empty() || r.starts_with('_'))
        };
        let (class, cpus) = match (list("cpus"), list("cpumask")) {
            (cpus, mask) if NOT_COUNTERS.into_iter().any(is) => (None, cpus.or(mask)),
            (_, Some(mask)) => (Some(Class::Uncore), Some(mask)),
            (Some(cpus), _) => (Some(Class::Core), Some(cpus)),
            _ if name == "cpu" || fold(&name).starts_with("armv") => (Some(Class::Core), None),
            _ => (Some(Class::FreeRunning), None),
        };
        let (events, field_names) = Default::default();
        Some(Self {
            name,
            perf_type,
            cpus,
            class,
            is_partial: false,
            directory,
            events,
            field_names,
        })
    }

    /// Its name without an instance's number: `uncore_cbox` for `uncore_cbox_3`.
    pub fn family(&self) -> &str {
        self.base_name()
    }

    pub(super) fn base_name(&self) -> &str {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit());
        // Core PMUs are numbered by type, and in these names the number is the product's.
        if self.is_core() || ["cci_", "cci_400_r", "i"].contains(&&*fold(stem)) {
            return &self.name;
        }
        stem.trim_end_matches('_')
    }

    /// Whether it is Arm's PMUv3, which advertises the common events that it has.
    pub(super) fn is_pmuv3(&self) -> bool {
        self.is_core() && ["armv8", "armv9"].iter().any(|v| fold(&self.name).starts_with(v))
    }

    pub(super) fn event_named(&self, name: &str) -> Option<&str> {
        self.events().iter().map(String::as_str).find(|known| known.eq_ignore_ascii_case(name))
    }

    /// An event's file with `suffix`: its terms, its `.unit`, and so on.
    pub(super) fn event_file(&self, name: &str, suffix: &str) -> Option<String> {
        text(self.directory.join("events").join(format!("{}{suffix}", self.event_named(name)?)))
    }

    /// The micro-operations that an Arm core can issue in a cycle, if it says.
    pub(super) fn width(&self) -> Option<u64> {
        let slots = text(self.directory.join("caps/slots")).filter(|_| self.is_pmuv3())?;
        terms::number(&slots).ok().filter(|&slots| slots > 0)
    }

    pub(super) fn records_branches(&self) -> bool {
        text(self.directory.join("caps/branches")).is_some_and(|depth| depth != "0")
    }

    fn part(&self, perf_type: u32, config: [u64; 4]) -> Part {
        let cpus = self.cpus.clone().filter(|_| self.is_partial || !self.is_core());
        Part { pmu: self.name.clone(), perf_type, config, cpus }
    }

    /// The event that `terms` describe: at most one event's name, and fields that add to it or
    /// replace its own.
    pub(super) fn event(&self, terms: &[Term]) -> Result<ResolvedEvent, Refusal> {
        let Some(class) = self.class else {
            let cause = format!("{} has no counters that terms can choose", self.name);
            return Err(Refusal::new(Status::NOT_SUPPORTED, cause).fix("see `cpuperf list`"));
        };
        let (forced, terms): (Vec<_>, Vec<_>) = terms.iter().partition(|term| term.key == FORCE);
        let is_name = |term: &&Term| term.value == Value::Absent && self.field(&term.key).is_none();
        let (names, fields): (Vec<_>, Vec<_>) = terms.into_iter().partition(is_name);
        let (mut event, mut terms) = (ResolvedEvent::perf(class, Vec::new()), Vec::new());
        match names[..] {
            [] if fields.is_empty() => {
                return Err(invalid("no event is named", format!("write {}/EVENT/", self.name)))
            }
            [] => {}
            [name] => match Generic::named(&name.key).filter(|_| self.is_core()) {
                Some(generic) if fields.is_empty() && self.event_named(&name.key).is_none() => {
                    return self.generic(generic)
                }
                _ => terms = self.describe(&name.key, &mut event)?,
            },
            [first, second, ..] => {
                for name in [first, second] {
                    self.describe(&name.key, &mut event)?;
                }
                let cause = format!("`{}` and `{}` are two events", first.key, second.key);
                return Err(invalid(cause, "name each between slashes of its own"));
            }
        }
        terms.retain(|own| fields.iter().all(|field| field.key != own.key));
        let config = self.encode(terms.iter().chain(fields))?;
        if forced.is_empty() {
            self.check_advertised(config[0])?;
        }
        Ok(event.with_parts(class, vec![self.part(self.perf_type, config)]))
    }

    /// The terms of the event called `name`. Its scale and unit go to `event`.
    fn describe(&self, name: &str, event: &mut ResolvedEvent) -> Result<Vec<Term>, Refusal> {
        let generic = Generic::named(name).filter(|_| self.is_core());
        let own = self.event_named(name).or_else(|| self.own_name(generic?));
        if let Some(name) = own {
            let file = |suffix| self.event_file(name, suffix);
            event.scale = file(".scale").and_then(|scale| scale.parse().ok()).unwrap_or(1.0);
            event.unit = file(".unit").unwrap_or_default();
            if file(".snapshot").is_some_and(|flag| flag != "0") {
                let cause =
                    format!("{}/{name}/ is a level, and PMUs are read as counts", self.name);
                return Err(Refusal::new(Status::NOT_SUPPORTED, cause));
            }
            return file("").and_then(|terms| Term::list(&terms).ok()).ok_or_else(|| {
                let cause = format!("sysfs describes {}/{name}/ in an unknown way", self.name);
                Refusal::new(Status::NOT_SUPPORTED, cause)
            });
        }
        if let Some(config) = terms::raw(name) {
            return Ok(vec![Term::number("config", config)]);
        }
        if let Some(width) = self.width().filter(|_| name == SLOTS) {
            event.scale = width as f64;
            return Ok(vec![Term::number("config", 0x11)]);
        }
        match Common::named(name).filter(|_| self.is_pmuv3()) {
            Some(common) => Err(self.lacks(common.name)),
            None => {
                let known = self.events().iter().chain(self.field_names());
                Err(suggest::unknown(&format!("event or term of {}", self.name), name, known))
            }
        }
    }

    /// This PMU's own name for one of perf's generic events.
    fn own_name(&self, generic: Generic) -> Option<&str> {
        let is = |name: &str| Generic::named(name) == Some(generic);
        let mut on_arm = arm_events::GENERIC.iter().filter(|(name, _)| is(name));
        let same = self.events().iter().map(String::as_str).find(|name| is(name));
        same.or_else(|| on_arm.find_map(|(_, own)| self.event_named(own)))
    }

    /// One of perf's generic events, on this core PMU.
    pub(super) fn generic(&self, generic: Generic) -> Result<ResolvedEvent, Refusal> {
        let Generic { perf_type, mut config } = generic;
        if self.is_partial && fold(&self.name).starts_with("armv") {
            // Before Linux 6.6, Arm's driver refuses a generic event that names its PMU.
            if let Some(own) = self.own_name(generic) {
                return self.event(&[Term::named(own)]);
            }
        }
        if self.is_partial {
            config |= u64::from(self.perf_type) << 32;
        }
        Ok(ResolvedEvent::perf(Class::Core, vec![self.part(perf_type, [config, 0, 0, 0])]))
    }

    fn field_names(&self) -> &[String] {
        self.field_names.get_or_init(|| entries(self.directory.join("format")))
    }

    fn field(&self, key: &str) -> Option<Field> {
        if let Some(word) = WORDS.iter().position(|word| *word == key) {
            return Some(Field { word, mask: u64::MAX });
        }
        let name = self.field_names().iter().find(|name| name.eq_ignore_ascii_case(key))?;
        Field::parse(&text(self.directory.join("format").join(name))?)
    }

    fn encode<'a>(&self, terms: impl Iterator<Item = &'a Term>) -> Result<[u64; 4], Refusal> {
        let mut config = [0; 4];
        for Term { key, value } in terms {
            let Some(field) = self.field(key) else {
                let known = self.field_names();
                let mut refusal = suggest::unknown(&format!("term of {}", self.name), key, known);
                if suggest::nearest_name(key, known).is_none() {
                    refusal.fix = format!("use config, period, {}", known.join(", "));
                }
                return Err(refusal);
            };
            let range = format!("add {key}=N, from 0 to {:#x}", field.largest());
            let number = match *value {
                Value::Required => return Err(invalid(format!("this event needs `{key}`"), range)),
                Value::Absent => 1,
                Value::Number(number) => number,
            };
            config[field.word] |= field.place(number).ok_or_else(|| {
                let cause = format!("{number:#x} is too large for `{key}` of {}", self.name);
                invalid(cause, format!("give at most {:#x}", field.largest()))
            })?;
        }
        Ok(config)
    }

    /// A common event that an Arm core lacks would open, and read 0.
    fn check_advertised(&self, config: u64) -> Result<(), Refusal> {
        match Common::numbered(config & 0xffff).filter(|_| self.is_pmuv3()) {
            Some(common) if self.event_named(common.name).is_none() => Err(self.lacks(common.name)),
            _ => Ok(()),
        }
    }

    pub(super) fn lacks(&self, event: &str) -> Refusal {
        let cause = format!("the PMU {} does not implement {event}", self.name);
        let fix = "see `cpuperf list` for the events it has";
        let insist = Common::named(event).filter(|_| self.is_pmuv3()).map(|common| {
            let name = format!("{}/event={:#x},{FORCE}/", self.name, common.code);
            format!("{fix}, or write {name} if a hypervisor only hides it")
        });
        Refusal::new(Status::NOT_SUPPORTED, cause).fix(insist.unwrap_or(fix.into()))
    }
}

/// A PMU's name, without the case and punctuation that differ between kernels and gator.
pub(super) fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', ' '], "_")
}
