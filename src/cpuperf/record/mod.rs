//! `cpuperf record`: samples a target into a file.

mod destination;
mod last;
mod perf_values;
mod priority;
mod runtimes;
mod status;

pub use runtimes::{gap as runtime_gap, RuntimeFrames};

use crate::connect::Connector;
use crate::coverage_args::CoverageArgs;
use crate::event_args::EventArgs;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::target::{self, Finished, Running, TargetArgs};
use anstyle::Style;
use cpuperf_profile::file::DEFAULT_PATH;
use cpuperf_profile::model::{Facts, Rate};
use cpuperf_profile::record::{RecordError, Recorder};
use destination::Destination;
use last::Last;
use perfmon::linux::EventSpec;
use perfmon::{text, Status};
use perfmon_abi::extended::MAX_STACK_BYTES;
use perfmon_linux::launch::{End, Wake};
use priority::Priority;
use status::StatusLine;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The first flushes come early, to get hold of a program's files before it can delete them.
const FIRST_FLUSH: Duration = Duration::from_millis(10);

#[derive(clap::Args)]
#[command(after_help = "The first event is the timebase, which takes the samples: by default \
    cycles, or cpu-clock where there is no PMU. The other events are read at each sample.

Examples:
  cpuperf record -- ./app                       Profile a command
  cpuperf record --unit nginx --duration 10     Profile a service
  cpuperf record --last 10 --name '^postgres$'  Keep ten seconds, until SIGUSR2 asks for them")]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,

    /// Take this many samples a second of CPU time, or `max` [default: 999; for a tracepoint or a software
    /// event other than a clock, every occurrence]
    #[arg(short = 'F', long = "freq", value_name = "HZ", conflicts_with = "count")]
    #[arg(value_parser = perf_values::frequency)]
    frequency: Option<u64>,

    /// Take one sample in this many occurrences of the timebase (nanoseconds, for a clock)
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,

    /// Copy this much of the stack for unwinding, up to 65528; deeper stacks are cut short
    /// [default: 32768, and more if the program needs it; at every occurrence, 8192]
    #[arg(long, value_name = "BYTES")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=65536))]
    stack_size: Option<u32>,

    /// Also record the time that threads are blocked or preempted, and where they wait
    #[arg(long, visible_alias = "off-cpu")]
    wall: bool,

    /// The size of the kernel's buffer for each CPU's samples, in pages or as in `8M` [default: by
    /// the rate and the stack size]
    #[arg(short = 'm', long = "mmap-pages", value_name = "SIZE")]
    #[arg(value_parser = perf_values::ring_bytes)]
    ring_bytes: Option<u32>,

    #[command(flatten)]
    coverage: CoverageArgs,

    /// Keep the last branches that the CPU took before each sample
    #[arg(short, long = "branch-any")]
    branches: bool,

    /// Have Python, Node and the JVM name their own code, which slows them
    #[arg(long, value_name = "WHEN", value_enum, default_value_t, ignore_case = true)]
    runtime_frames: RuntimeFrames,

    /// Leave out the machine code of sampled functions, which `annotate` shows
    #[arg(long)]
    no_code: bool,

    /// Keep only the latest S seconds, in memory, and write them at the end and on SIGUSR2
    #[arg(long, value_name = "S", value_parser = target::seconds)]
    last: Option<Duration>,

    /// Write the recording here
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_PATH)]
    output: PathBuf,

    /// Print no status line and no summary
    #[arg(short, long)]
    quiet: bool,

    // perf's users type this for stacks, which are always recorded.
    #[arg(short = 'g', hide = true)]
    _stacks: bool,

    /// As in perf: `dwarf,BYTES` is --stack-size BYTES
    #[arg(long, value_name = "METHOD", value_parser = perf_values::call_graph)]
    call_graph: Option<perf_values::CallGraph>,

    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(args: Args, connector: &Connector) -> Outcome {
    perfmon_linux::return_freed_memory();
    let (mut events, catalog) = args.events.specs(connector)?;
    if events.is_empty() && args.coverage.chooses_mode() {
        events.push(EventSpec::named("cycles"));
    }
    args.coverage.narrow(&mut events);
    let stack_size = match (args.stack_size, args.call_graph.and_then(|it| it.stack_size)) {
        (Some(own), Some(other)) if own != other => {
            return Err(Failure::usage("--stack-size and --call-graph give different sizes"))
        }
        (own, other) => own.or(other),
    };
    if let Some(remark) = args.call_graph.and_then(|it| it.remark).filter(|_| !args.quiet) {
        Output::stderr().print(|out| out.note(remark))?;
    }
    Output::stderr().print(|out| out.notes(&perfmon::gap::notes(&catalog.gaps())))?;
    drop(catalog);
    let mut destination = Destination::open(&args.output)?;
    let mut last =
        args.last.map(|length| Last::new(length, &args.output, args.quiet)).transpose()?;
    let runtimes = args.runtime_frames.set_variables(args.target.measured_command());
    let mut probes = args.target.probes(&events, connector)?;
    let mut target = args.target.prepare(connector)?;
    let mut recorder = target.record(&mut probes, connector, |options| {
        options.asked_runtimes = runtimes.clone();
        options.ask_jvms = args.runtime_frames != RuntimeFrames::Off;
        options.branches = args.branches;
        options.code_after.take_if(|_| args.no_code);
        options.wall = args.wall;
        match args.count.map(Rate::Period).or(args.frequency.map(Rate::Frequency)) {
            Some(rate) => options.rate = rate,
            None => options.auto_rate = true,
        }
        options.no_inherit = args.coverage.no_inherit;
        options.ring_bytes = args.ring_bytes.unwrap_or(0);
        match stack_size {
            Some(bytes) => options.stack_bytes = bytes.next_multiple_of(8).min(MAX_STACK_BYTES),
            None => options.auto_stack = true,
        }
    })?;
    runtimes::gap(&runtimes)
        .into_iter()
        .chain(args.coverage.gaps())
        .for_each(|gap| recorder.add_gap(gap));
    if last.is_none() {
        (recorder.begin(&mut destination).and_then(|()| destination.prepare()))
            .map_err(|error| explain(error.into(), &destination))?;
    }

    if let Some(matched) = target.matches().filter(|_| !args.quiet) {
        Output::stderr().print(|out| writeln!(out, "Recording {}", text::for_terminal(matched)))?;
    }
    let mut running = target.release()?;
    let followed = follow(&mut recorder, &mut running, &mut destination, last.as_mut(), args.quiet);
    if let Err(mut failure) = followed {
        let _maps = recorder.abandon();
        if let Some(last) = last {
            failure = last.salvage(failure);
        }
        return Err(running.abandon(failure));
    }
    let finished = running.finish()?;
    add_ending(&mut recorder, &finished);
    let (facts, destination) = match last {
        Some(last) => last.finish(recorder, finished.usage())?,
        None => {
            let facts = recorder.finish(finished.usage(), &mut destination);
            (facts.map_err(|error| explain(error, &destination))?, destination)
        }
    };
    if !args.quiet {
        Output::stderr().print(|out| summarize(out, &facts, connector.service(), &destination))?;
    }
    Ok(finished.ending.status)
}

/// Tells `recorder` how the run ended, and what that missed.
pub fn add_ending(recorder: &mut Recorder, finished: &Finished) {
    // The facts of a later segment are no measure of the whole run.
    let cpu_time = recorder.facts().cpu_time.filter(|_| recorder.segment_start().is_zero());
    for mut gap in finished.gaps(cpu_time.map(Duration::from_nanos)) {
        let times = [&mut gap.from, &mut gap.to].into_iter().flatten();
        times.for_each(|time| *time = time.saturating_sub(recorder.segment_start()));
        recorder.add_gap(gap);
    }
    finished.ended_at().into_iter().for_each(|time| recorder.target_ended_at(time));
    if finished.ending.cause == End::Exited && finished.ending.usage.is_some() {
        recorder.command_ended(finished.ending.failure.unwrap_or_default());
    }
}

/// Records until the run ends, and stops the counters.
fn follow(
    recorder: &mut Recorder,
    running: &mut Running,
    destination: &mut Destination,
    mut last: Option<&mut Last>,
    quiet: bool,
) -> Result<(), Failure> {
    if last.is_none() {
        destination.begin().map_err(|error| explain(error.into(), destination))?;
    }
    let mut status = StatusLine::new(quiet);
    let _priority = Priority::raise();
    let mut interval = FIRST_FLUSH;
    let (mut next, mut next_write) = (Instant::now() + interval, Instant::now());
    while running.wait(Some(next))? == Wake::Tick {
        // Each flush adds to the history that `--last` keeps, so those are no more than need be.
        let longest =
            if last.is_some() { recorder.flush_interval() } else { recorder.read_interval() };
        interval = longest.min(interval * 2);
        let now = Instant::now();
        next = now + interval;
        let elapsed = running.started().elapsed();
        if let Some(last) = &mut last {
            let flushed = last.flush(recorder, running.take_snapshot_request());
            flushed.map_err(|error| explain(error, destination))?;
            let kept = last.history.kept();
            status.show(elapsed, kept.bytes() as u64, |figure| kept.sum(figure));
            continue;
        }
        if next <= next_write {
            recorder.read().map_err(|error| explain(error, destination))?;
            continue;
        }
        next_write = now + Recorder::WRITE_INTERVAL;
        recorder.flush(destination).map_err(|error| explain(error, destination))?;
        running.add_reading(now, recorder.facts().cpu_time.map(Duration::from_nanos));
        status.show(elapsed, destination.written(), |figure| figure(recorder.facts()));
    }
    recorder.stop().map_err(|error| explain(error, destination))
}

fn explain(error: RecordError, destination: &Destination) -> Failure {
    let failure = match error {
        RecordError::Write(error) => output::cannot_write(destination, error),
        RecordError::Controller(refusal) if refusal.status == Status::CANCELED => refusal.into(),
        error => Failure::internal(format!("cannot go on recording: {error}")),
    };
    match destination.written() {
        0 => failure,
        _ => failure.and("What was written before is kept, and is marked incomplete."),
    }
}

fn summarize(
    out: &mut Output,
    facts: &Facts,
    service: Option<&Path>,
    destination: &Destination,
) -> io::Result<()> {
    let bold = out.style(Style::new().bold());
    let file = format!("{destination}, {} bytes", text::separated(destination.written()));
    let service = service.map(|socket| ("service", socket.display().to_string()));
    for (label, value) in facts.summary().into_iter().chain(service).chain([("file", file)]) {
        writeln!(out, "{bold}{label:>9}{bold:#}  {}", text::for_terminal(&value))?;
    }
    out.notes(&facts.caveats())
}
