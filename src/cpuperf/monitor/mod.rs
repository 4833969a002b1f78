//! `cpuperf monitor`: serves counters to Prometheus, and writes a recording each period.

mod values;

use crate::connect::Connector;
use crate::event_args::EventArgs;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::target::TargetArgs;
use cpuperf_monitor::{Config, Folder, Monitor};
use cpuperf_profile::model::Rate;
use cpuperf_profile::record::Options;
use perfmon::gap;
use perfmon::linux::{parse_events, EventSpec, Scope, Setup, Split};
use perfmon::text::for_terminal;
use perfmon_abi::extended::MAX_STACK_BYTES;
use perfmon_linux::launch::Wake;
use std::collections::BTreeMap;
use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

const DEFAULT_ADDRESS: &str = "127.0.0.1:9479";
/// Few enough that the PMU has counters left for whoever else measures.
const DEFAULT_EVENTS: [&str; 5] =
    ["context-switches", "cpu-migrations", "page-faults", "cycles", "instructions"];
const MAX_LABELS: usize = 64;
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("sampling").args(["profiles", "pprof"]).multiple(true))]
#[command(mut_arg("delay", |it| it.hide(true)), mut_arg("control", |it| it.hide(true)))]
#[command(after_help = "With no target, it measures the whole system.

Examples:
  cpuperf monitor --listen 0.0.0.0:9479 --per-cgroup
  cpuperf monitor --profiles /var/lib/cpuperf --label release=1.4
  cpuperf monitor --listen --pprof --profiles profiles --format parquet --keep 2G")]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,

    /// Serve /metrics here; a port alone is on loopback. With only --profiles, nothing listens
    /// [default: 127.0.0.1:9479]
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    #[arg(num_args = 0..=1, default_missing_value = DEFAULT_ADDRESS)]
    listen: Option<SocketAddr>,

    /// Give series for each cgroup, in place of each CPU
    #[arg(long)]
    per_cgroup: bool,

    /// Sum the cgroups past this many under the label `[other]`
    #[arg(long, value_name = "N", default_value_t = Config::DEFAULT_MAX_CGROUPS)]
    #[arg(requires = "per_cgroup")]
    max_cgroups: usize,

    /// Sample, and write a recording to this folder each period
    #[arg(long, value_name = "DIR")]
    profiles: Option<PathBuf>,

    /// The period, in seconds, or as in `5m`
    #[arg(long, value_name = "S", value_parser = values::period, default_value = "60")]
    #[arg(requires = "sampling")]
    every: Duration,

    /// Remove this host's oldest files from the folder once they pass this size
    #[arg(long, value_name = "SIZE", value_parser = values::size, default_value = "1G")]
    #[arg(requires = "profiles")]
    keep: u64,

    /// What to write to the folder
    #[arg(long, value_enum, default_value_t, ignore_case = true, requires = "profiles")]
    format: Format,

    /// Put a label in each recording, as in `release=1.4` [repeatable]
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = values::label)]
    #[arg(requires = "sampling")]
    labels: Vec<(String, String)>,

    /// What recordings call this machine [default: its host name]
    #[arg(long, value_name = "NAME", value_parser = values::host, requires = "sampling")]
    host: Option<String>,

    /// Also serve /debug/pprof/profile, which shows whoever can connect what this host runs
    #[arg(long)]
    pprof: bool,

    /// Take this many samples a second of CPU time
    #[arg(short = 'F', long = "freq", value_name = "HZ", requires = "sampling")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    #[arg(default_value_t = Config::DEFAULT_FREQUENCY)]
    frequency: u64,

    /// The event that takes the samples. Those of -e are read at each
    #[arg(long, value_name = "EVENT", default_value = "cpu-clock", requires = "sampling")]
    timebase: String,

    /// Copy this much of the stack for unwinding, up to 65528; deeper stacks are cut short
    /// [default: as for record]
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=65536), requires = "sampling")]
    stack_size: Option<u32>,

    /// Read debug information, for lines and inlined functions; that can take gigabytes
    #[arg(long, requires = "sampling")]
    lines: bool,

    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// Recordings, for `report`, `export` and `diff`
    #[default]
    Rec,
    /// The table of `export --format parquet`, for SQL engines
    Parquet,
}

impl Args {
    fn address(&self) -> Option<SocketAddr> {
        let is_implied = self.profiles.is_none() || self.pprof || self.per_cgroup;
        self.listen.or(values::address(DEFAULT_ADDRESS).ok().filter(|_| is_implied))
    }

    fn host(&self) -> String {
        let own = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        self.host.clone().unwrap_or_else(own)
    }

    fn labels(&self) -> Result<BTreeMap<String, String>, Failure> {
        let mut labels = BTreeMap::new();
        for (name, value) in &self.labels {
            if labels.insert(name.clone(), value.clone()).is_some() {
                return Err(Failure::usage(format!("the label {name} is given twice")));
            }
        }
        if labels.len() > MAX_LABELS {
            return Err(Failure::usage(format!("there may be {MAX_LABELS} labels")));
        }
        Ok(labels)
    }

    fn folder(&self) -> Result<Option<Arc<Folder>>, Failure> {
        let Some(path) = &self.profiles else { return Ok(None) };
        let format = match self.format {
            Format::Rec => cpuperf_monitor::Format::Recording,
            Format::Parquet => cpuperf_monitor::Format::Parquet,
        };
        match Folder::open(path, &self.host(), format, self.keep) {
            Ok(folder) => Ok(Some(folder.into())),
            Err(error) => Err(Failure::internal(format!(
                "cannot use {}: {error}\nGive --profiles another folder.",
                path.display()
            ))),
        }
    }

    /// What to count: those of the `staged` events that are not there only to take samples.
    fn counters(&self, staged: &Options, only_sampled: &[EventSpec]) -> Result<Setup, Failure> {
        let has_cpus = staged.scope.is_cpus() || matches!(staged.scope, Scope::Cgroups { .. });
        if self.per_cgroup && !has_cpus {
            return Err(Failure::usage(
                "--per-cgroup is for the whole system, CPUs or cgroups\nThose need root, or cpu-trace's --system-group.",
            ));
        }
        let mut events = staged.events.clone();
        events.retain(|event| only_sampled.iter().all(|it| it.label != event.label));
        if events.is_empty() {
            let clock = if has_cpus { "cpu-clock" } else { "task-clock" };
            events.extend([clock].into_iter().chain(DEFAULT_EVENTS).map(EventSpec::named));
        }
        let mut setup = Setup::new(events, staged.scope.clone());
        setup.obstacle.clone_from(&staged.obstacle);
        setup.split = if self.per_cgroup { Split::Cgroup } else { Split::Total };
        Ok(setup)
    }

    fn sampling(&self, mut options: Options) -> Result<Options, Failure> {
        options.rate = Rate::Frequency(self.frequency);
        match self.stack_size {
            Some(bytes) => options.stack_bytes = bytes.next_multiple_of(8).min(MAX_STACK_BYTES),
            None => options.auto_stack = true,
        }
        (options.low_memory, options.code_after) = (!self.lines, None);
        (options.host, options.labels) = (Some(self.host()), self.labels()?);
        Ok(options)
    }
}

pub fn run(mut args: Args, connector: &Connector) -> Outcome {
    if args.target.has_schedule() {
        return Err(Failure::usage("-D and --control are not for monitor, which never pauses"));
    }
    perfmon_linux::return_freed_memory();
    args.target.default_to_all_cpus();
    let (asked, mut catalog) = args.events.specs(connector)?;
    let timebase = catalog.expand(parse_events(&[&args.timebase])?)?;
    Output::stderr().print(|out| out.notes(&gap::notes(&catalog.gaps())))?;
    drop(catalog);
    let events = distinct([&timebase[..], &asked].concat());
    let mut only_sampled = timebase;
    only_sampled.retain(|event| asked.iter().all(|it| it.label != event.label));

    let listener = args.address().map(listen).transpose()?;
    let mut config = Config::new(log);
    (config.every, config.pprof, config.max_cgroups) = (args.every, args.pprof, args.max_cgroups);
    config.folder = args.folder()?;
    let mut probes = args.target.probes(&events, connector)?;
    let mut target = args.target.prepare(connector)?;
    target.outlive_cgroups();
    let description = target.describe().to_owned();
    let mut monitor = target.stage(&mut probes, |staging| {
        let staged = staging.options(&description);
        if listener.is_some() {
            config.counters = Some(args.counters(&staged, &only_sampled)?);
        }
        if config.folder.is_some() || args.pprof {
            config.sampling = Some(args.sampling(staged)?);
        }
        Ok(Monitor::start(&config, connector.chooser())?)
    })?;
    let gaps = target.known_gaps();
    Output::stderr().print(|out| out.notes(&gap::notes(&gaps)))?;
    monitor.set_target_gaps(gaps);

    let mut running = target.release()?;
    let service =
        connector.service().map(|it| format!(", through the service at {}", it.display()));
    log(&format!("monitoring {description}{}", service.unwrap_or_default()));
    if let Some(path) = &args.profiles {
        log(&format!("writing a file to {} every {:?}", path.display(), args.every));
    }
    if let Some((listener, address)) = listener {
        monitor.serve(listener);
        log(&format!("serving http://{address}/metrics"));
    }
    while running.wait(Some(Instant::now() + CHECK_INTERVAL))? == Wake::Tick {
        if let Err(refusal) = monitor.check() {
            drop(monitor);
            return Err(running.abandon(refusal.into()));
        }
    }
    drop(monitor);
    Ok(running.finish()?.ending.status)
}

/// Two events of one name would be added into one series.
fn distinct(mut events: Vec<EventSpec>) -> Vec<EventSpec> {
    let mut seen = std::collections::HashSet::new();
    events.retain(|event| seen.insert(event.label.clone()));
    events
}

fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Failure> {
    let bound = TcpListener::bind(address).and_then(|it| Ok((it.local_addr()?, it)));
    bound.map(|(address, listener)| (listener, address)).map_err(|error| {
        Failure::internal(format!(
            "cannot listen on {address}: {error}\nGive --listen another address."
        ))
    })
}

/// A log that nobody reads is no reason to stop.
fn log(message: &str) {
    let _ = Output::stderr().print(|out| writeln!(out, "{}", for_terminal(message)));
}
