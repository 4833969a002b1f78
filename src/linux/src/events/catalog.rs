//! Every name that a machine has.

use super::arm_events::Common;
use super::generic::{Generic, SOFTWARE, WAITS};
use super::machine::Machine;
use super::pmu::{Pmu, SLOTS};
use super::polled::{disk_names, QUANTITIES};
use super::tracepoints::Tracefs;
use super::{fuchsia, gator};
use perfmon_abi::Refusal;

/// An event, as a list shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// What to type. Each `?` in it stands for a number.
    pub name: String,
    /// Other names for it.
    pub aliases: Vec<String>,
    /// `hardware`, `software`, `system`, `pmu`, `fuchsia`, `gator` or `tracepoint`.
    pub section: &'static str,
    /// What it counts; for a PMU's event of which nothing more is known, its terms.
    pub description: String,
    /// A name to open in its place, to learn whether it opens. Tracepoints of one kind share one,
    /// since each takes 50 ms to close.
    pub stand_in: String,
}

impl Listed {
    /// An event that stands for itself. `names` has the usual one first.
    pub fn new(section: &'static str, names: &[impl AsRef<str>], description: &str) -> Self {
        let mut names = names.iter().map(|name| name.as_ref().to_owned());
        let name = names.next().unwrap_or_default();
        let (stand_in, description) = (name.replace('?', "0"), description.into());
        Self { name, aliases: names.collect(), section, description, stand_in }
    }

    fn like(self, stand_in: &str) -> Self {
        Self { stand_in: stand_in.into(), ..self }
    }
}

/// Stands for every tracepoint that fires in the kernel.
const KERNEL_TRACEPOINT: &str = "sched:sched_switch";

/// The slots that gator offers on a core whose number of counters is unknown.
const USUAL_SLOTS: u16 = 6;

impl Machine {
    /// Its events, apart from tracepoints.
    pub fn events(&self) -> Vec<Listed> {
        let generic = Generic::all().into_iter();
        let mut list: Vec<_> =
            generic.map(|(n, text)| Listed::new("hardware", &n, &text)).collect();
        list.extend(SOFTWARE.iter().map(|e| Listed::new("software", e.names, e.description)));
        list.extend(WAITS.map(|(name, _, text)| Listed::new("software", &[name], text)));
        self.list_system(&mut list);
        self.list_pmus(&mut list);
        let rows = fuchsia::table(self).events();
        list.extend(rows.map(|row| Listed::new("fuchsia", &[row.to_string()], row.description)));
        self.list_gator(&mut list);
        list
    }

    /// Its tracepoints, if this process can read tracefs.
    pub fn tracepoints(&self) -> Result<Vec<Listed>, Refusal> {
        let names = Tracefs::find(&self.root)?.names();
        let is_call = |name: &&String| name.starts_with("syscalls:");
        let first_call = names.iter().find(is_call);
        let listed = names.iter().map(|name| {
            let stand_in = first_call.filter(|_| is_call(&name)).map_or(KERNEL_TRACEPOINT, |c| c);
            Listed::new("tracepoint", &[name], "").like(stand_in)
        });
        Ok(listed.collect())
    }

    /// Where its tracefs is mounted, if this process can read that.
    pub(crate) fn tracefs(&self) -> Result<std::path::PathBuf, Refusal> {
        Ok(Tracefs::find(&self.root)?.into_path())
    }

    /// The names from which a mistyped one is suggested. Finding them reads a file for each event
    /// of each PMU, so it is done once.
    pub(super) fn names(&self) -> &[String] {
        self.names.get_or_init(|| {
            let listed = self.events().into_iter();
            listed.flat_map(|event| std::iter::once(event.name).chain(event.aliases)).collect()
        })
    }

    fn list_system(&self, list: &mut Vec<Listed>) {
        let mut add = |names: &[&str], text: &str| list.push(Listed::new("system", names, text));
        add(&[gator::CONTENTION], "Share of time that a preempted thread waited for its CPU");
        QUANTITIES.iter().for_each(|(_, names, text)| add(names, text));
        let is_real = |disk: &String| !disk.starts_with("loop") && !disk.starts_with("ram");
        for disk in disk_names(&self.root).into_iter().filter(is_real) {
            add(&[&format!("diskstats_{disk}_reads")], &format!("Bytes read from {disk}"));
            add(&[&format!("diskstats_{disk}_writes")], &format!("Bytes written to {disk}"));
        }
        for (name, .., text) in gator::TRACEPOINTS {
            list.push(Listed::new("system", &[name], text).like(KERNEL_TRACEPOINT));
        }
    }

    fn list_pmus(&self, list: &mut Vec<Listed>) {
        let mut listed = Vec::new();
        for pmu in self.pmus().iter().filter(|pmu| pmu.class.is_some()) {
            if listed.contains(&pmu.base_name()) {
                continue;
            }
            listed.push(pmu.base_name());
            let base = pmu.base_name();
            for event in pmu.events() {
                let terms = pmu.event_file(event, "").unwrap_or_default();
                let required = terms.split(',').filter(|term| term.ends_with("=?"));
                let required: String = required.flat_map(|term| [",", term]).collect();
                let mut names = vec![format!("{base}/{event}{required}/")];
                names.extend(Generic::named(event).is_none().then(|| event.clone()));
                list.push(Listed::new("pmu", &names, &describe(pmu, event).unwrap_or(terms)));
            }
            if let Some(width) = pmu.width() {
                let text = format!("Issue slots: {width} in each cycle");
                list.push(Listed::new("pmu", &[&*format!("{base}/{SLOTS}/"), SLOTS], &text));
            }
        }
    }

    fn list_gator(&self, list: &mut Vec<Listed>) {
        let mut clusters: Vec<(&str, u16, bool)> = Vec::new();
        for core in self.core_types() {
            let cluster = match (core.arm(), core.arm_id()) {
                (Some(core), _) => (core.gator, core.counters.into(), true),
                (None, Some(_)) => ("Other", USUAL_SLOTS, true),
                (None, None) => (gator::PERF_HARDWARE, USUAL_SLOTS, true),
            };
            if clusters.iter().all(|known| known.0 != cluster.0) {
                clusters.push(cluster);
            }
        }
        let uncore = |pmu| Some((Pmu::name(pmu), gator::uncore_counters(pmu)?.into(), false));
        clusters.extend(self.pmus().iter().filter_map(uncore));
        for (name, slots, is_core) in clusters {
            let event =
                |suffix: &str, text| Listed::new("gator", &[format!("{name}_{suffix}")], text);
            let any_event = if is_core { format!("{name}_ccnt") } else { format!("{name}_cnt0:1") };
            let slot = |slot| event(&format!("cnt{slot}:?"), "The event of that number");
            list.push(event("ccnt", "Cycles"));
            list.extend((0..slots).map(|number| slot(number).like(&any_event)));
            if is_core {
                let switch = format!("{name}_switch");
                list.extend(gator::TRACEPOINTS.map(|row| event(row.1, row.3).like(&switch)));
                list.push(event("freq", "Each CPU's clock frequency"));
                list.push(event("user", "Share of time in user mode"));
                list.push(event("system", "Share of time in the kernel"));
            }
        }
    }
}

fn describe(pmu: &Pmu, event: &str) -> Option<String> {
    let is_it = |names: &[String]| names.iter().any(|name| name == event);
    let generic = || Generic::all().into_iter().find(|row| is_it(&row.0)).map(|row| row.1);
    if pmu.is_core() {
        if let Some(text) = Common::named(event).map(|e| e.description.into()).or_else(generic) {
            return Some(text);
        }
    }
    let text = match (pmu.base_name(), event) {
        ("msr", "tsc") => "Ticks of the time-stamp counter",
        ("msr", "aperf") => "Cycles at the actual frequency, while not idle",
        ("msr", "mperf") => "Cycles at the nominal frequency, while not idle",
        ("msr", "smi") => "System management interrupts",
        ("power", "energy-pkg") => "Energy used by the package",
        ("power", "energy-cores") => "Energy used by the cores",
        ("power", "energy-ram") => "Energy used by the memory",
        ("power", "energy-gpu") => "Energy used by the built-in GPU",
        ("power", "energy-psys") => "Energy used by the whole platform",
        ("uncore_imc", "data_reads" | "cas_count_read") => "Data read from memory",
        ("uncore_imc", "data_writes" | "cas_count_write") => "Data written to memory",
        ("cstate_core" | "cstate_pkg", _) => "Time-stamp counter ticks spent in that sleep state",
        (_, "cycles" | "clockticks") => "Cycles of this unit's clock",
        (_, SLOTS) => "Issue slots",
        _ => return None,
    };
    Some(text.into())
}
