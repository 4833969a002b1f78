//! What this user may measure, learnt by staging each kind of measurement.

use crate::connect::Connector;
use crate::failure::Failure;
use crate::probe;
use perfmon::linux::{EventSpec, Modes, Rate, Scope, Setup};
use perfmon_abi::{Refusal, Status};
use perfmon_linux::{Listed, Machine, Pmu};
use serde::Serialize;
use std::fs::File;
use std::io::{BufRead, BufReader};

/// No PMU has more.
const MOST_COUNTERS: u16 = 32;

#[derive(Serialize)]
pub struct Access {
    /// A word for programs.
    pub name: &'static str,
    pub description: &'static str,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

impl Access {
    fn new(name: &'static str, description: &'static str, refusal: Option<Refusal>) -> Self {
        let (reason, fix) = refusal.map(|refusal| (refusal.cause, refusal.fix)).unzip();
        let fix = fix.filter(|fix| !fix.is_empty());
        Self { name, description, allowed: reason.is_none(), reason, fix }
    }
}

pub fn survey(machine: &Machine, connector: &Connector) -> Result<Vec<Access>, Failure> {
    let own = |name: &str, modes| {
        let mut event = EventSpec::named(name);
        event.modes = modes;
        Setup::new(vec![event], probe::own_thread())
    };
    let sampled = |name| {
        let mut setup = own(name, Modes::Allowed);
        (setup.events[0].rate, setup.stack_bytes) = (Rate::Frequency(99), 8192);
        setup
    };
    let everything = Setup::new(vec![EventSpec::named("cpu-clock")], Scope::System);
    let mut trials = vec![
        ("user", "count your own programs, in user mode", own("page-faults", Modes::User)),
        ("kernel", "count their time in the kernel, and their switches", own("cs", Modes::Both)),
        ("sampling", "sample them by a timer, with stacks", sampled("cpu-clock")),
        ("hardware", "count hardware events", own("cycles", Modes::Allowed)),
        ("hardware_sampling", "sample on hardware events", sampled("cycles")),
        ("tracepoints", "count tracepoints", own("sched:sched_switch", Modes::Allowed)),
        ("system", "measure whole CPUs, and contention", everything),
    ];
    if let Some(pmu) = machine.pmus().iter().find(|pmu| pmu.role() == "uncore") {
        let is_ours = |listed: &Listed| listed.name.starts_with(&format!("{}/", pmu.family()));
        let named = machine.events().into_iter().find(is_ours).map(|listed| listed.stand_in);
        let name = named.unwrap_or_else(|| format!("{}/config=1/", pmu.name()));
        trials.push(("uncore", "count uncore events", own(&name, Modes::Allowed)));
    }
    let mut survey = Vec::new();
    for (name, description, setup) in trials {
        survey.push(Access::new(name, description, refusal(connector, &setup)?));
    }
    survey.push(Access::new("kernel_symbols", "name the kernel's functions", hidden_symbols()));
    Ok(survey)
}

fn refusal(connector: &Connector, setup: &Setup) -> Result<Option<Refusal>, Failure> {
    Ok(match probe::stage(connector, setup)? {
        Ok(events) => events.iter().find_map(|event| event.info.clone().err()),
        Err(refusal) => Some(refusal),
    })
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

/// The largest group of one programmable event that a core's PMU takes. `None` if it takes none.
pub fn usable_counters(pmu: &Pmu, connector: &Connector) -> Result<Option<u16>, Failure> {
    // Neither has a counter of its own on that architecture.
    let event = if pmu.name().starts_with("armv") { "inst_retired" } else { "branch-misses" };
    let mut member = EventSpec::named(&format!("{}/{event}/", pmu.name()));
    member.group = 1;
    let mut fits = None;
    for count in 1..=MOST_COUNTERS {
        let setup = Setup::new(vec![member.clone(); count.into()], probe::own_thread());
        if refusal(connector, &setup)?.is_some() {
            break;
        }
        fits = Some(count);
    }
    Ok(fits)
}
