//! `cpuperf info`: the machine, what this user may measure on it, and the fix for the rest.

mod print;

use crate::connect::Connector;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use perfmon::linux::{Access as Trial, Catalog};
use perfmon_linux::check_kernel_version;
use rustix::time::{clock_gettime, ClockId};
use serde::Serialize;
use std::io::Write;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf info         Why can I not count this?
  cpuperf info --json  The same, for a script or a bug report")]
pub struct Args {
    /// Print one JSON object
    #[arg(short, long)]
    json: bool,
}

#[derive(Serialize)]
struct Info {
    uname: String,
    /// Why this kernel is not supported.
    unsupported: Option<String>,
    realtime_ns: u64,
    monotonic_ns: u64,
    monotonic_raw_ns: u64,
    /// The socket of the service that measures for this user.
    service: Option<String>,
    cores: Vec<Core>,
    pmus: Vec<Pmu>,
    features: Vec<Feature>,
    access: Vec<Access>,
}

#[derive(Serialize)]
struct Core {
    name: String,
    cpus: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    implementer: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<u16>,
    /// What `CPUPERF_CPUID` takes.
    #[serde(skip_serializing_if = "String::is_empty")]
    id: String,
}

#[derive(Serialize)]
struct Pmu {
    name: String,
    #[serde(rename = "type")]
    perf_type: u32,
    role: String,
    cpus: Option<Vec<u32>>,
    events: u32,
    /// Programmable counters.
    counters: Option<u16>,
    /// Whether `counters` was found by trying, and is not the design's figure.
    counters_probed: bool,
}

#[derive(Serialize)]
struct Feature {
    name: String,
    since: String,
    present: Option<bool>,
}

#[derive(Serialize)]
struct Access {
    name: &'static str,
    description: &'static str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl From<Trial> for Access {
    fn from(Trial { name, description, refusal, .. }: Trial) -> Self {
        let (reason, fix) = refusal.map(|refusal| (refusal.cause, refusal.fix)).unzip();
        let fix = fix.filter(|fix| !fix.is_empty());
        Self { name, description, allowed: reason.is_none(), reason, fix }
    }
}

pub fn run(args: Args, connector: &Connector) -> Outcome {
    let info = gather(connector)?;
    Output::stdout().print(|out| {
        if !args.json {
            return print::text(&info, out);
        }
        serde_json::to_writer(&mut *out, &info)?;
        writeln!(out)
    })?;
    Ok(0)
}

fn gather(connector: &Connector) -> Result<Info, Failure> {
    let mut catalog = Catalog::new(connector.chooser());
    // This comes first, as it settles whether the service measures.
    let access = catalog.access()?.into_iter().map(Access::from).collect();
    let machine = catalog.describe()?;
    let mut pmus = Vec::new();
    for pmu in machine.pmus {
        let probed = if pmu.is_core() { catalog.usable_counters(&pmu)? } else { None };
        pmus.push(Pmu {
            name: pmu.name,
            perf_type: pmu.perf_type,
            role: pmu.role,
            cpus: pmu.cpus,
            events: pmu.event_count,
            counters: probed.or((pmu.counters > 0).then_some(pmu.counters)),
            counters_probed: probed.is_some(),
        });
    }
    let cores = machine.cores.into_iter().map(|core| {
        let midr = core.id.strip_prefix("0x").and_then(|hex| u32::from_str_radix(hex, 16).ok());
        let (implementer, part) = midr.map(|it| ((it >> 24) as u8, it as u16 >> 4)).unzip();
        Core { name: core.name, cpus: core.cpus, implementer, part, id: core.id }
    });
    let features = machine.features.into_iter();
    let system = rustix::system::uname();
    let words =
        [system.sysname(), system.nodename(), system.release(), system.version(), system.machine()];
    Ok(Info {
        uname: words.map(|word| word.to_string_lossy()).join(" "),
        unsupported: check_kernel_version().err().map(|refusal| refusal.to_string()),
        realtime_ns: now(ClockId::Realtime),
        monotonic_ns: now(ClockId::Monotonic),
        monotonic_raw_ns: now(ClockId::MonotonicRaw),
        service: connector.service().map(|socket| socket.display().to_string()),
        cores: cores.collect(),
        pmus,
        features: features
            .map(|f| Feature { name: f.name, since: f.since, present: f.present })
            .collect(),
        access,
    })
}

fn now(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
