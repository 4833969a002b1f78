//! Runs a command once, and adds what it measured to the command's results.

use super::benchmarks::Benchmark;
use super::command::{self, Command};
use crate::connect::Connector;
use crate::failure::Failure;
use crate::hook;
use crate::record::runtime_gap;
use crate::stat::{Counted, Counting};
use crate::target::{self, Finished, Target};
use cpuperf_profile::model::Profile;
use cpuperf_profile::probes::Probes;
use cpuperf_profile::runtime::Runtime;
use cpuperf_runs::{ending, CommandResults, Measure, PEAK_MEMORY, WALL_TIME};
use perfmon::linux::metrics::{Computation, Extent};
use perfmon::linux::{Count, EventSpec, MissingMetric, Modes, Selection, Stream, Tally};
use perfmon_linux::launch::Wake;
use perfmon_linux::launch::{self, End};
use std::fs::File;
use std::os::fd::AsFd;
use std::os::fd::BorrowedFd;
use std::time::Instant;

/// Counted when no events are named, as far as they work here.
const DEFAULT_EVENTS: [&str; 6] =
    ["task-clock", "page-faults", "cycles", "instructions", "cache-misses", "branch-misses"];
const DEFAULT_METRIC: &str = "ipc";

pub struct Runner<'a> {
    connector: &'a Connector,
    events: Vec<EventSpec>,
    /// Whether the user chose the events.
    asked: bool,
    metrics: Vec<Computation>,
    /// The metrics for which this machine has no events.
    missing: Vec<Measure>,
    show_output: bool,
    with_children: bool,
    null: File,
    stderr: std::io::Stderr,
}

/// One benchmark, ready to run.
pub struct Job {
    pub benchmark: Benchmark,
    pub command: Command,
    probes: Probes,
}

/// Why there will be no more runs.
pub enum Stop {
    /// With the status to exit with.
    Interrupted(u8),
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl<'a> Runner<'a> {
    /// With no `events`, the usual ones are counted.
    pub fn new(
        connector: &'a Connector,
        events: Option<Vec<EventSpec>>,
        wanted: Selection,
        show_output: bool,
        with_children: bool,
    ) -> Result<Self, Failure> {
        let asked = events.is_some();
        let events = events.unwrap_or_else(|| DEFAULT_EVENTS.map(EventSpec::named).into());
        let labels = Vec::from_iter(events.iter().map(|spec| (&*spec.label, spec.group)));
        let mut metrics = wanted.computations(&labels);
        metrics.retain(|it| if asked { it.asked } else { it.name == DEFAULT_METRIC });
        let missing = |it: &MissingMetric| Measure {
            reason: Some(it.why.to_string()),
            ..Measure::new(&it.name, &it.definition.unit)
        };
        let missing = wanted.missing.iter().map(missing).collect();
        let null = File::options().read(true).write(true).open("/dev/null");
        let null = null.map_err(|e| Failure::internal(format!("cannot open /dev/null: {e}")))?;
        Ok(Self {
            connector,
            events,
            asked,
            metrics,
            missing,
            show_output,
            with_children,
            null,
            stderr: std::io::stderr(),
        })
    }

    /// Readies the events for `command`. Call this for every command before the first run.
    pub fn job(&self, benchmark: Benchmark, command: Command) -> Result<Job, Failure> {
        let probes = Probes::new(&self.events, &command.words, self.connector.chooser())?;
        Ok(Job { benchmark, command, probes })
    }

    /// The event with this label.
    pub fn event(&self, label: &str) -> EventSpec {
        let asked = self.events.iter().find(|event| event.label == label);
        asked.cloned().unwrap_or_else(|| EventSpec::named(label))
    }

    fn streams(&self, shows_errors: bool) -> [Option<BorrowedFd<'_>>; 3] {
        let null = Some(self.null.as_fd());
        match self.show_output {
            true => [null, Some(self.stderr.as_fd()), None],
            false => [null, null, null.filter(|_| !shows_errors)],
        }
    }

    fn run_hook(&self, flag: &str, text: Option<&String>, shows_errors: bool) -> Result<(), Stop> {
        let Some(text) = text else { return Ok(()) };
        let ran = hook::run(flag, command::shell_for_hook(text), text, self.streams(shows_errors));
        ran.map_err(|failure| match launch::interruption() {
            Some(signal) => Stop::Interrupted(128 + signal as u8),
            None => failure.into(),
        })
    }

    /// Does `work` between the setup that `jobs` share and each of their cleanups.
    pub fn between_hooks(
        &self,
        jobs: &mut [Job],
        work: impl FnOnce(&mut [Job]) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        if let Some(setup) = &jobs[0].benchmark.setup {
            self.run_hook("--setup", Some(setup), true)?;
            jobs.iter_mut().for_each(|job| job.probes.look_again());
        }
        let worked = work(jobs);
        let mut cleanups = Vec::new();
        for cleanup in jobs.iter().map(|job| job.benchmark.cleanup.as_ref()) {
            cleanups.extend((!cleanups.contains(&cleanup)).then_some(cleanup));
        }
        let cleaned = cleanups.into_iter().map(|it| self.run_hook("--cleanup", it, true));
        cleaned.fold(worked, Result::and)
    }

    /// Records one run of `job`, with `event` as the timebase. `runtimes` have been asked for names.
    pub fn record(
        &self,
        job: &Job,
        event: &EventSpec,
        runtimes: &[Runtime],
    ) -> Result<Profile, Stop> {
        self.run_hook("--prepare", job.benchmark.prepare.as_ref(), false)?;
        let (words, chooser) = (&job.command.words, self.connector.chooser());
        let mut probes = Probes::new(std::slice::from_ref(event), words, chooser)?;
        let mut target = Target::command(words, self.streams(false), self.with_children)?;
        let mut recorder = target.record(&mut probes, self.connector, |options| {
            (options.auto_rate, options.auto_stack, options.code_after) = (true, true, None);
            options.asked_runtimes = runtimes.into();
        })?;
        runtime_gap(runtimes).into_iter().for_each(|gap| recorder.add_gap(gap));
        let (mut running, mut bytes) = (target.release()?, Vec::new());
        while running.wait(Some(Instant::now() + recorder.flush_interval()))? == Wake::Tick {
            recorder.flush(&mut bytes).map_err(Failure::internal)?;
        }
        let finished = running.finish()?;
        match finished.ending {
            launch::Ending { cause: End::Interrupted(signal), .. } => {
                return Err(Stop::Interrupted(128 + signal as u8))
            }
            launch::Ending { status: status @ 1.., .. } => {
                return Err(Failure::new(status, format!("a run ended with status {status}")).into())
            }
            _ => {}
        }
        recorder.finish(finished.usage(), &mut bytes).map_err(Failure::internal)?;
        Ok(cpuperf_profile::file::read(&bytes[..]).map_err(Failure::internal)?)
    }

    /// Runs `command`, which must succeed. Its errors are shown if this is its `first` run.
    pub fn run(
        &self,
        Job { benchmark, command, probes }: &mut Job,
        first: bool,
        runs: &mut CommandResults,
    ) -> Result<(), Stop> {
        if let Some(prepare) = &benchmark.prepare {
            self.run_hook("--prepare", Some(prepare), first)?;
            probes.look_again();
        }
        let mut target = Target::command(&command.words, self.streams(first), self.with_children)?;
        // Each run has its own session. The next fork would inherit the descriptors of a kept one,
        // and closing them at `exec` would add to that command's time.
        let mut stream = Stream::new(self.connector.connect()?);
        target.count(probes, &mut stream, |_| {})?;

        let (tally, finished) = if stream.events().iter().any(|event| event.info.is_ok()) {
            stream.start()?;
            let mut counting = Counting::new(stream, target.release()?);
            counting.next(None);
            let Counted { total, finished, .. } = counting.finish()?;
            (total, finished)
        } else {
            (Tally::new(&stream), target.release()?.finish()?)
        };
        let gaps = finished.gaps(None);
        let Finished { ending, children, .. } = finished;
        if let End::Interrupted(signal) = ending.cause {
            return Err(Stop::Interrupted(128 + signal as u8));
        }
        let Some(usage) = ending.usage.filter(|_| ending.status == 0) else {
            let (text, status) = (&command.text, ending.status);
            let fix =
                if self.show_output { "" } else { "; --show-output shows all that it prints" };
            let how = match ending.failure.filter(|exit| exit.code().is_none()) {
                Some(exit) => format!("was killed by {}", ending::failure(exit).subject),
                None => format!("ended with status {status}"),
            };
            return Err(Failure::new(status, format!("`{text}` {how}{fix}")).into());
        };
        if runs.left_running.is_none() {
            runs.left_running = ending::left_running(&ending, &children);
        }

        let counts = Vec::from_iter(tally.totals());
        if runs.measures.is_empty() {
            runs.measures = self.measures(&counts);
        }
        let (own, rest) = runs.measures.split_at_mut(2);
        own[0].add(Ok(ending.elapsed.as_nanos() as f64), []);
        own[1].add(Ok(usage.peak_memory as f64), []);
        let (events, metrics) = rest.split_at_mut(counts.len());
        for (measure, count) in events.iter_mut().zip(&counts) {
            let own =
                gaps.iter().filter(|gap| gap.event.as_ref() == Some(&count.event().spec.label));
            measure.add(value(count), caveats(count).chain(own.map(|gap| gap.clause())));
        }
        for (measure, metric) in metrics.iter_mut().zip(&self.metrics) {
            let inputs = metric.inputs().iter().map(|&input| &counts[input]);
            let extent = |input: usize| Extent::of(&counts[input], false);
            let seconds = ending.elapsed.as_secs_f64();
            let value = metric.compute(|input| value(&counts[input]), extent, seconds);
            let own = value.as_ref().map_or(Vec::new(), |&value| metric.gaps(value, extent));
            measure.add(value, inputs.flat_map(caveats).chain(own.iter().map(|gap| gap.clause())));
        }
        Ok(())
    }

    fn measures(&self, counts: &[Count]) -> Vec<Measure> {
        let measure = |name, unit, count: &Count| Measure {
            user_only: count.event().modes() == Modes::User,
            ..Measure::new(name, unit)
        };
        let events = counts.iter().map(|it| measure(&it.event().spec.label, it.unit(), it));
        let metrics = (self.metrics.iter())
            .map(|it| measure(&it.name, &it.definition.unit, &counts[it.inputs()[0]]));
        let own = [Measure::new(WALL_TIME, "ns"), Measure::new(PEAK_MEMORY, "bytes")];
        own.into_iter().chain(events).chain(metrics).chain(self.missing.iter().cloned()).collect()
    }

    /// Completes the results. What was not asked for and never worked is taken out, and returned.
    pub fn finish(&self, commands: &mut [CommandResults]) -> Result<Vec<Measure>, Failure> {
        let inherited = launch::inherited_memory().map_err(target::cannot_wait)?;
        commands.iter_mut().for_each(|results| results.check_peak_memory(inherited));
        let never_worked = |measure: &&Measure| {
            let mut namesakes = commands.iter().filter_map(|runs| runs.measure(&measure.name));
            !self.asked && measure.name != PEAK_MEMORY && namesakes.all(|it| it.values.is_empty())
        };
        let left_out = Vec::from_iter(commands[0].measures.iter().filter(never_worked).cloned());
        for runs in commands {
            runs.measures.retain(|measure| left_out.iter().all(|it| it.name != measure.name));
        }
        Ok(left_out)
    }
}

fn value(count: &Count) -> Result<f64, String> {
    count.value().map(f64::from).map_err(|reason| reason.to_string())
}

fn caveats(count: &Count) -> impl Iterator<Item = String> + '_ {
    let scaled = (count.running().is_some_and(|share| share < 1.0))
        .then_some("it shared a counter, and is scaled from part of the time");
    let system_wide = (count.event().info.as_ref().is_ok_and(|info| info.system_wide))
        .then_some("it covers the whole system, not the command alone");
    count.caveats().chain([scaled, system_wide].into_iter().flatten().map(String::from))
}
