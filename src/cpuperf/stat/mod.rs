//! `cpuperf stat`: counts events, in total or at intervals.

mod counting;
mod derived;
mod human;
mod machine;
mod places;
mod repeat;
mod rows;
mod times;
mod tree;

use crate::connect::Connector;
use crate::coverage_args::CoverageArgs;
use crate::event_args::EventArgs;
use crate::failure::{self, Failure, Outcome};
use crate::hook;
use crate::metric_args::MetricArgs;
use crate::output::Output;
use crate::target::{Target, TargetArgs, NOT_PROCESSES};
pub use counting::{Counted, Counting};
use cpuperf_profile::probes::Probes;
use cpuperf_runs::MOST_RUNS;
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{EventSpec, Scope, Selection, Setup, Split, Stream, Tally};
use perfmon::text;
use places::Level;
use rows::{Report, Span, View};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;
use times::Time;

/// The events that follow a clock when none are named. Those that do not work here are left out.
const DEFAULT_EVENTS: [&str; 7] = [
    "context-switches",
    "cpu-migrations",
    "page-faults",
    "cycles",
    "instructions",
    "branches",
    "branch-misses",
];
/// What each `-d` adds.
const DETAILED_EVENTS: [&[&str]; 3] = [
    &["L1-dcache-loads", "L1-dcache-load-misses", "LLC-loads", "LLC-load-misses"],
    &[
        "L1-icache-loads",
        "L1-icache-load-misses",
        "dTLB-loads",
        "dTLB-load-misses",
        "iTLB-loads",
        "iTLB-load-misses",
    ],
    &["L1-dcache-prefetches", "L1-dcache-prefetch-misses"],
];
/// Each thread that ends leaves records, which must be taken before they fill the buffers.
const THREAD_FLUSH_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf stat -- ./app                       Count a command
  cpuperf stat -I 1000 --unit nginx           Count a service, second by second
  cpuperf stat -a --per-cgroup --duration 5   Split the machine's counts by cgroup")]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,

    #[command(flatten)]
    metrics: MetricArgs,

    /// Also count cache loads and misses, where they work; -dd adds TLBs and the instruction
    /// cache, and -ddd prefetches
    #[arg(short, long, action = clap::ArgAction::Count)]
    detailed: u8,

    #[command(flatten)]
    coverage: CoverageArgs,

    /// Stop after this many milliseconds
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,

    /// Run this shell command before each run, unmeasured
    #[arg(long, value_name = "CMD")]
    pre: Option<String>,

    /// Run this shell command after each run, unmeasured
    #[arg(long, value_name = "CMD")]
    post: Option<String>,

    /// The times among the events.
    #[arg(skip)]
    times: Vec<Time>,

    #[command(flatten)]
    target: TargetArgs,

    /// Show each CPU's counts
    #[arg(short = 'A', long = "no-aggr", group = "split")]
    per_cpu: bool,

    /// Show each core's counts
    #[arg(long, group = "split")]
    per_core: bool,

    /// Show each socket's counts
    #[arg(long, group = "split")]
    per_socket: bool,

    /// Show each NUMA node's counts
    #[arg(long, group = "split")]
    per_node: bool,

    /// With -a, -C or -G, also show the counts of each cgroup that ran, with the groups below it
    #[arg(long, group = "split")]
    per_cgroup: bool,

    /// Show each thread's counts
    #[arg(long, group = "split", conflicts_with_all = NOT_PROCESSES)]
    per_thread: bool,

    /// Print the counts of every MS milliseconds
    #[arg(short = 'I', long = "interval-print", visible_alias = "interval", value_name = "MS")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    interval: Option<u32>,

    /// With -I, stop after N intervals
    #[arg(long, value_name = "N", requires = "interval")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    interval_count: Option<u32>,

    /// Measure N times, and show each count's centre and spread
    #[arg(short, long, value_name = "N", conflicts_with_all = ["interval", "per_thread"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_RUNS))]
    repeat: Option<u16>,

    /// With -I, end JSON or CSV with the totals, as a table always does
    #[arg(long, requires = "interval")]
    summary: bool,

    /// Print one JSON object a line
    #[arg(short, long, alias = "json-output", conflicts_with_all = ["csv", "separator"])]
    json: bool,

    /// Print CSV, with a header
    #[arg(long)]
    csv: bool,

    /// Print CSV with this character between the fields
    #[arg(short = 'x', long = "field-separator", value_name = "SEP", value_parser = separator)]
    separator: Option<u8>,

    /// Write to FILE, or to standard output for `-`, in place of standard error
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character other than a quote or a line end, or \\t"),
    }
}

impl Args {
    fn format(&self) -> Format {
        match self.separator.or(self.csv.then_some(b',')) {
            Some(separator) => Format::Csv(machine::Csv::new(separator)),
            None if self.json => Format::Json,
            None => Format::Table(human::Human::new()),
        }
    }

    fn run_post(&self) -> Result<(), Failure> {
        self.post.iter().try_for_each(|text| hook::run("--post", "sh", text, [None; 3]))
    }

    fn level(&self) -> Option<Level> {
        let levels = [
            (self.per_core, Level::Core),
            (self.per_socket, Level::Socket),
            (self.per_node, Level::Node),
        ];
        levels.into_iter().find_map(|(is_chosen, level)| is_chosen.then_some(level))
    }

    fn split(&self) -> Split {
        match self.per_cpu || self.level().is_some() {
            true => Split::Cpu,
            false if self.per_thread => Split::Thread,
            false if self.per_cgroup => Split::Cgroup,
            false => Split::Total,
        }
    }

    /// Adds the split, and the default events, which are shown only if they work.
    fn complete(&self, setup: &mut Setup) {
        let mut defaults = Vec::new();
        if setup.events.is_empty() && self.metrics.is_empty() {
            defaults.push(if setup.scope.is_cpus() { "cpu-clock" } else { "task-clock" });
            // With only times asked for, the clock is there so that something is counted.
            defaults.extend(DEFAULT_EVENTS.into_iter().filter(|_| self.times.is_empty()));
        }
        defaults.extend(DETAILED_EVENTS.into_iter().take(self.detailed.into()).flatten().copied());
        setup.events.extend(defaults.into_iter().map(EventSpec::named));
        self.coverage.narrow(&mut setup.events);
        setup.no_inherit = self.coverage.no_inherit;
        setup.split = match (self.split(), &setup.scope) {
            // These are the user's own processes, in place of a cgroup that was refused.
            (Split::Cgroup, Scope::Processes(_)) => Split::Total,
            (split, _) => split,
        };
    }
}

enum Format {
    Table(human::Human),
    Json,
    Csv(machine::Csv),
}

struct Printer {
    format: Format,
    out: Output,
}

impl Printer {
    fn new(args: &Args) -> Result<Self, Failure> {
        Ok(Self {
            format: args.format(),
            out: Output::open(args.output.as_deref(), Output::stderr)?,
        })
    }

    fn print(&mut self, report: &Report) -> Result<(), Failure> {
        self.out.print(|out| match &mut self.format {
            Format::Table(human) => human.write(report, out),
            Format::Json => machine::write_json(report, out),
            Format::Csv(csv) => csv.write(report, out),
        })
    }
}

/// Readies one run.
fn stage(
    args: &Args,
    asked: &mut Probes,
    metrics: &Selection,
    connector: &Connector,
    printer: &mut Printer,
) -> Result<(Target, Stream, View), Failure> {
    if let Some(text) = &args.pre {
        hook::run("--pre", "sh", text, [None; 3])?;
        asked.look_again();
    }
    // Connecting first lets a service check our credentials while we fork the command.
    let mut stream = Stream::new(connector.connect()?);
    let mut target = args.target.prepare(connector)?;
    let mut named = 0;
    target.count(asked, &mut stream, |setup| {
        named = setup.events.len();
        args.complete(setup);
    })?;
    let mut view = View::new(&stream, named, metrics.clone(), target.describe().into());
    view.cpu_groups = args.level().map(places::cpu_groups);
    view.matched = target.matches().map(String::from);
    if stream.split() != args.split() {
        let cause = "processes cannot be counted by cgroup, so there is only their total";
        view.caveats.push(Gap::new(Kind::Caveat).cause(cause));
    }
    view.caveats.extend(args.coverage.gaps());
    view.times.clone_from(&args.times);
    view.service = connector.service().map(|socket| socket.display().to_string());
    if let Some(socket) = &view.service {
        view.subject += &format!(", through the service at {socket}");
    }
    if !view.counts_something() {
        return Err(nothing_to_count(args, &view, &stream, printer));
    }
    Ok((target, stream, view))
}

pub fn run(mut args: Args, connector: &Connector) -> Outcome {
    if args.per_cgroup && !args.target.names_cpus() && !args.target.names_cgroups() {
        return Err(Failure::usage("--per-cgroup needs -a, -C, -G, --unit or --container"));
    }
    let intervals =
        args.interval.zip(args.interval_count).map(|(ms, n)| u64::from(ms) * u64::from(n));
    for ms in args.timeout.map(u64::from).into_iter().chain(intervals) {
        args.target.stop_after(Duration::from_millis(ms));
    }
    let (mut parsed, mut catalog) = args.events.parse(connector)?;
    args.times = Time::take_from(&mut parsed)?;
    let mut asked = catalog.expand(parsed)?;
    let whole_machine = args.target.is_whole_machine() && args.split() == Split::Total;
    let metrics = args.metrics.add_events(&mut asked, catalog, whole_machine)?;
    let mut asked = args.target.probes(&asked, connector)?;
    match args.repeat {
        Some(runs) if args.target.is_repeatable() => {
            return repeat::run(&args, runs.into(), &mut asked, &metrics, connector)
        }
        Some(_) => return Err(Failure::usage("-r needs a command or --duration, to end each run")),
        None => {}
    }

    let mut printer = Printer::new(&args)?;
    let (target, mut stream, view) = stage(&args, &mut asked, &metrics, connector, &mut printer)?;
    // A table has this in its title, which comes too late for a run that is watched.
    if let (Some(matched), Some(_), Format::Table(_)) =
        (&view.matched, args.interval, &printer.format)
    {
        printer.out.print(|out| writeln!(out, "Counting {}", text::for_terminal(matched)))?;
    }
    stream.start()?;
    let mut counting = Counting::new(stream, target.release()?);
    let period = args.interval.map(|ms| Duration::from_millis(ms.into()));
    let mut gaps = view.left_out();
    let mut start = Duration::ZERO;
    let tick = period.or(args.per_thread.then_some(THREAD_FLUSH_PERIOD));
    if tick.is_none() {
        counting.follow();
    }
    while let Some(end) = tick.and_then(|tick| counting.next(Some(tick))) {
        if period.is_none() {
            continue;
        }
        let mut report = view.interval(&counting.latest, start..end, &counting.intervals());
        report.gaps.append(&mut gaps);
        if let Err(failure) = printer.print(&report) {
            return Err(counting.abandon(failure));
        }
        start = end;
    }

    let Counted { total, latest, finished } = counting.finish()?;
    let ending = finished.ending;
    let usage = finished.usage().and(ending.usage);
    gaps.extend(finished.gaps(total.cpu_time()));
    let mut reports = Vec::new();
    if period.is_some() {
        reports.push(view.interval(&latest, start..ending.elapsed, &finished.intervals));
    }
    if period.is_none() || args.summary || matches!(printer.format, Format::Table(_)) {
        reports.push(view.report(&total, Span::Whole { elapsed: finished.measured(), usage }));
        gaps.extend(finished.pauses());
    }
    if let Some(last) = reports.last_mut() {
        last.gaps.append(&mut gaps);
    }
    reports.iter().try_for_each(|report| printer.print(report))?;
    args.run_post()?;
    Ok(ending.status)
}

/// Programs get the reasons in the form that they asked for, and on stderr nothing else.
fn nothing_to_count(args: &Args, view: &View, stream: &Stream, printer: &mut Printer) -> Failure {
    let report =
        view.report(&Tally::new(stream), Span::Whole { elapsed: Duration::ZERO, usage: None });
    if !matches!(printer.format, Format::Table(_)) {
        match printer.print(&report) {
            Err(failure) => return failure,
            Ok(()) if args.output.is_none() => return Failure::silent(failure::INTERNAL),
            Ok(()) => {}
        }
    }
    let refusals = (stream.events().iter())
        .filter_map(|event| Some((&*event.spec.label, event.info.as_ref().err()?.to_string())));
    let mut lines = text::lines_by_cause("cannot count", refusals);
    lines.extend(text::lines_by_cause(
        "cannot compute",
        derived::lacking(&report, &derived::metrics(&report))
            .iter()
            .map(|(name, why)| (&**name, why.clone())),
    ));
    lines.extend(perfmon::gap::notes(&view.metrics.gaps));
    if !args.target.command.is_empty() {
        lines.push("the command was not run".into());
    }
    Failure::internal(lines.join("\n"))
}
