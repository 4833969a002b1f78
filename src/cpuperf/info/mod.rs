//! `cpuperf info`: the machine, what this user may measure on it, and the fix for the rest.

mod access;
mod print;

use crate::connect::Connector;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use access::Access;
use perfmon_linux::{check_kernel_version, KernelFeature, Machine};
use rustix::time::{clock_gettime, ClockId};
use serde::Serialize;
use std::io::Write;

#[derive(clap::Args)]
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
}

#[derive(Serialize)]
struct Pmu {
    name: String,
    #[serde(rename = "type")]
    perf_type: u32,
    role: &'static str,
    cpus: Option<Vec<u32>>,
    events: usize,
    /// Programmable counters.
    counters: Option<u16>,
    /// Whether `counters` was found by trying, and is not the design's figure.
    counters_probed: bool,
}

#[derive(Serialize)]
struct Feature {
    name: &'static str,
    since: &'static str,
    present: Option<bool>,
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
    let machine = Machine::host();
    let access = access::survey(&machine, connector)?;
    let mut pmus = Vec::new();
    for pmu in machine.pmus() {
        let probed = if pmu.is_core() { access::usable_counters(pmu, connector)? } else { None };
        pmus.push(Pmu {
            name: pmu.name().into(),
            perf_type: pmu.perf_type(),
            role: pmu.role(),
            cpus: pmu.cpus().map(Vec::from),
            events: pmu.events().len(),
            counters: probed.or_else(|| machine.designed_counters(pmu)),
            counters_probed: probed.is_some(),
        });
    }
    let cores = machine.core_types().iter().map(|core| {
        let (implementer, part) = core.arm_id().unzip();
        Core { name: core.name(), cpus: core.cpus().into(), implementer, part }
    });
    let features = KernelFeature::probe().into_iter();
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
