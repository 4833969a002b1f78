//! What this user may measure, learnt by staging each kind of measurement.

use super::probe::own_thread;
use super::Catalog;
use crate::linux::{EventSpec, Modes, Rate, Scope, Setup};
use perfmon_abi::extended::{Listing, PmuDescription};
use perfmon_abi::{Refusal, Status};
use std::fs::File;
use std::io::{BufRead, BufReader};

/// No PMU has more.
const MOST_COUNTERS: u16 = 32;

/// A kind of measurement, and whether this user may make it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Access {
    /// A word for programs.
    pub name: &'static str,
    /// What it allows, as a clause after "this user can".
    pub description: &'static str,
    /// Why it is not allowed.
    pub refusal: Option<Refusal>,
}

impl Catalog {
    /// Tries each kind of measurement.
    pub fn access(&mut self) -> Result<Vec<Access>, Refusal> {
        let own = |name: &str, modes| {
            Setup::new(vec![EventSpec { modes, ..EventSpec::named(name) }], own_thread())
        };
        let sampled = |name| {
            let mut setup = own(name, Modes::Allowed);
            (setup.events[0].rate, setup.stack_bytes) = (Rate::Frequency(99), 8192);
            setup
        };
        let everything = Setup::new(vec![EventSpec::named("cpu-clock")], Scope::System);
        let mut trials = vec![
            ("user", "count your own programs, in user mode", own("page-faults", Modes::User)),
            (
                "kernel",
                "count their time in the kernel, and their switches",
                own("cs", Modes::Both),
            ),
            ("sampling", "sample them by a timer, with stacks", sampled("cpu-clock")),
            ("hardware", "count hardware events", own("cycles", Modes::Allowed)),
            ("hardware_sampling", "sample on hardware events", sampled("cycles")),
            ("tracepoints", "count tracepoints", own("sched:sched_switch", Modes::Allowed)),
            ("system", "measure whole CPUs, and contention", everything),
        ];
        if let Some(name) = self.some_uncore_event()? {
            trials.push(("uncore", "count uncore events", own(&name, Modes::Allowed)));
        }
        let mut all = Vec::new();
        for (name, description, setup) in trials {
            all.push(Access { name, description, refusal: self.prober.refusal_of(&setup)? });
        }
        all.push(Access {
            name: "kernel_symbols",
            description: "name the kernel's functions",
            refusal: hidden_symbols(),
        });
        Ok(all)
    }

    fn some_uncore_event(&mut self) -> Result<Option<String>, Refusal> {
        let Some(pmu) = self.describe()?.pmus.into_iter().find(|pmu| pmu.role == "uncore") else {
            return Ok(None);
        };
        let base = pmu.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_');
        let prefixes = [format!("{base}/"), format!("{}/", pmu.name)];
        let mut listed = self.prober.list(Listing::Events)?.into_iter();
        let named =
            listed.find(|event| prefixes.iter().any(|prefix| event.name.starts_with(prefix)));
        Ok(Some(named.map_or_else(|| format!("{}/config=1/", pmu.name), |event| event.stand_in)))
    }

    /// The largest group of one programmable event that a core's PMU takes. `None` if it takes none.
    pub fn usable_counters(&mut self, pmu: &PmuDescription) -> Result<Option<u16>, Refusal> {
        // Neither has a counter of its own on that architecture.
        let event = if pmu.name.starts_with("armv") { "inst_retired" } else { "branch-misses" };
        let member = EventSpec { group: 1, ..EventSpec::named(&format!("{}/{event}/", pmu.name)) };
        let mut fits = None;
        for count in 1..=MOST_COUNTERS {
            if self.prober.refusal(vec![member.clone(); count.into()])?.is_some() {
                break;
            }
            fits = Some(count);
        }
        Ok(fits)
    }
}

/// The client names kernel functions itself, so a service does not help with this.
fn hidden_symbols() -> Option<Refusal> {
    let Ok(file) = File::open("/proc/kallsyms") else {
        let refusal = Refusal::new(Status::NOT_SUPPORTED, "/proc/kallsyms cannot be read");
        return Some(refusal.fix("use a kernel with CONFIG_KALLSYMS"));
    };
    let mut lines = BufReader::new(file).lines().map_while(Result::ok);
    let function = lines.find(|line| line.contains(" T "))?;
    function.trim_start_matches('0').starts_with(' ').then(|| {
        Refusal::new(Status::ACCESS_DENIED, "/proc/kallsyms hides its addresses from this user")
            .fix("set `sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`")
    })
}
