//! `cpuperf compare`: runs commands many times, and says what changed and how surely.

mod baseline;
mod benchmarks;
mod command;
mod explain;
mod human;
mod machine;
mod markdown;
mod notes;
mod runner;
mod verdict;

use crate::connect::Connector;
use crate::event_args::EventArgs;
use crate::failure::{Failure, Outcome};
use crate::metric_args::MetricArgs;
use crate::output::{is_same_file, Output};
use benchmarks::{Benchmark, BenchmarkArgs};
use cpuperf_runs::{CommandResults, Results, Schedule, Section, Shell, Turn};
use cpuperf_runs::{MOST_RUNS, PEAK_MEMORY, WALL_TIME};
use explain::Explanation;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use perfmon::linux::EventSpec;
use perfmon::text::lines_by_cause;
use runner::{Job, Runner, Stop};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  cpuperf compare --explain './old input' './new input'
  cpuperf compare -L level 1,6,9 --prepare 'rm -f data.gz' 'gzip -k -{level} data'
  cpuperf compare -e instructions --baseline main.json --fail-above 2 --markdown './app input'";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,

    #[command(flatten)]
    metrics: MetricArgs,

    /// Run each command N times [default: from 10 to 1000, by their length and noise]
    #[arg(short, long, visible_alias = "repeat", value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=MOST_RUNS))]
    runs: Option<u16>,

    /// First run each command N times, unmeasured
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    warmup: u16,

    /// Exit with 1 if a change's whole interval lies above PCT percent
    ///
    /// This judges the events named by -e, among which may be wall-time and peak-memory. Without
    /// -e, it judges wall time.
    #[arg(long, value_name = "PCT", value_parser = verdict::limit, allow_negative_numbers = true)]
    fail_above: Option<f64>,

    /// With --fail-above, also exit with 1 if an interval only reaches above PCT
    #[arg(long, requires = "fail_above")]
    fail_unsure: bool,

    /// Wait for the processes that outlive a command, and measure them with it
    #[arg(long)]
    with_children: bool,

    /// Keep every run's values in FILE, for a later --baseline
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// Compare with the runs saved in FILE: of the same command if it is there, else of its first
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,

    /// Let the commands print, to standard error
    #[arg(long)]
    show_output: bool,

    /// Print one JSON object a line
    #[arg(short, long, conflicts_with = "csv")]
    json: bool,

    /// Print CSV, with a header
    #[arg(long)]
    csv: bool,

    /// Print Markdown, as for a pull request
    #[arg(long, conflicts_with_all = ["json", "csv"])]
    markdown: bool,

    /// After a significant change, record both commands and show the functions behind it
    #[arg(long, conflicts_with = "csv")]
    explain: bool,

    /// Write to FILE, in place of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    benchmarks: BenchmarkArgs,
}

impl Args {
    fn check(&self, commands: usize) -> Result<(), Failure> {
        let alone = commands == 1 && self.baseline.is_none();
        if alone && (self.explain || self.fail_above.is_some()) {
            return Err(Failure::usage(
                "there is nothing to compare with; give a second command, or --baseline FILE",
            ));
        }
        if self.fail_above.is_some() && self.runs == Some(1) {
            return Err(Failure::usage("one run gives --fail-above no interval; use -r 5 or more"));
        }
        let is_hyperfines =
            |it: &PathBuf| ["null", "pipe", "inherit"].iter().any(|word| it.as_os_str() == *word);
        if self.output.as_ref().is_some_and(is_hyperfines) {
            return Err(Failure::usage(
                "--output names a file for the results, unlike hyperfine's\n\
                 The commands' output is dropped unless --show-output is given.",
            ));
        }
        for saved in self.save.iter().chain(&self.baseline) {
            if self.output.as_ref().is_some_and(|output| is_same_file(saved, output)) {
                let saved = saved.display();
                return Err(Failure::usage(format!(
                    "the report would replace the saved runs in {saved}; give -o another name"
                )));
            }
        }
        Ok(())
    }

    /// Gives up after the first round if the rest could not answer what was asked.
    fn check_first_round(
        &self,
        judged: &[String],
        round: &[CommandResults],
    ) -> Result<(), Failure> {
        for CommandResults { command, left_running, .. } in round {
            if let Some(gap) = left_running.as_ref().filter(|_| self.fail_above.is_some()) {
                return Err(Failure::internal(format!(
                    "cannot judge `{command}`: {}",
                    gap.clause()
                )));
            }
        }
        let measures = round.iter().flat_map(|runs| &runs.measures);
        let measures = || measures.clone().filter(|measure| judged.contains(&measure.name));
        let reasons = measures().filter_map(|it| Some((&*it.name, it.reason.clone()?)));
        let lines = lines_by_cause("cannot count", reasons);
        let hopeless = self.fail_above.is_some() || measures().all(|it| it.reason.is_some());
        match hopeless && !lines.is_empty() {
            true => Err(Failure::internal(lines.join("\n"))),
            false => Ok(()),
        }
    }
}

pub fn run(args: Args, connector: &Connector) -> Outcome {
    let benchmarks = args.benchmarks.expand()?;
    args.check(benchmarks.len())?;
    let saved = args.baseline.as_deref().map(baseline::load).transpose()?;
    let saved_shell = saved.as_ref().map_or(Shell::None, Results::shell);
    let texts = Vec::from_iter(benchmarks.iter().map(|benchmark| benchmark.text.clone()));
    let (commands, shell) = command::parse(&texts, saved_shell)?;
    let (mut specs, mut catalog) = args.events.parse(connector)?;
    specs.iter_mut().try_for_each(respell_own_measure)?;
    let asked = !specs.is_empty() || !args.metrics.is_empty();
    let (own, events): (Vec<_>, _) =
        specs.into_iter().partition(|spec| [WALL_TIME, PEAK_MEMORY].contains(&&*spec.label));
    let mut specs = catalog.expand(events)?;
    let mut judged = Vec::from_iter(own.iter().chain(&specs).map(|spec| spec.label.clone()));
    if judged.is_empty() {
        judged.push(WALL_TIME.into());
    }
    let metrics = args.metrics.add_events(&mut specs, catalog, false)?;
    Output::stderr().print(|out| out.notes(&perfmon::gap::notes(&metrics.gaps)))?;
    let runner = Runner::new(
        connector,
        asked.then_some(specs),
        metrics,
        args.show_output,
        args.with_children,
    )?;
    let jobs = benchmarks.into_iter().zip(commands).map(|(it, command)| runner.job(it, command));
    let mut jobs: Vec<Job> = jobs.collect::<Result<_, _>>()?;
    let destination = args.save.as_deref().map(baseline::Destination::open).transpose()?;
    let mut out = Output::open(args.output.as_deref(), Output::stdout)?;

    let mut runs = Vec::from_iter(jobs.iter().map(|job| no_runs(&job.benchmark)));
    let schedule = Schedule::new(args.warmup.into(), args.runs.map(usize::from), &judged);
    // One command's setup may undo another's, as checking out a commit does.
    let is_interleaved = jobs.iter().all(|job| job.benchmark.setup == jobs[0].benchmark.setup);
    let together = if is_interleaved { jobs.len() } else { 1 };
    let ran =
        jobs.chunks_mut(together).zip(runs.chunks_mut(together)).try_for_each(|(jobs, runs)| {
            runner.between_hooks(jobs, |jobs| {
                let bar = progress_bar(!args.show_output);
                let run = |turn: Turn, results: &mut CommandResults| {
                    bar.set_length(turn.planned as u64);
                    bar.set_message(if turn.is_warmup { "warming up" } else { "measuring" });
                    let mut run = || runner.run(&mut jobs[turn.command], turn.is_first, results);
                    // A first run may print errors.
                    if turn.is_first { bar.suspend(run) } else { run() }.map(|()| bar.inc(1))
                };
                schedule.run(runs, run, |round| Ok(args.check_first_round(&judged, round)?))
            })
        });
    let interrupted = match ran {
        Ok(()) => None,
        Err(Stop::Failed(failure)) => return Err(failure),
        Err(Stop::Interrupted(status)) if runs.iter().all(|it| it.count() > 0) => Some(status),
        Err(Stop::Interrupted(status)) => return Err(Failure::silent(status)),
    };
    let left_out = runner.finish(&mut runs)?;
    let results = Results::new(baseline::this_machine(), shell, runs);
    let sections = Section::all(&results, saved.as_ref());

    // The notes are gathered gravest first.
    let mut notes = notes::left_running(&sections);
    let mut outcome = Ok(interrupted.unwrap_or(0));
    match (interrupted, args.fail_above) {
        (Some(_), _) => {
            notes.push("interrupted: these are the runs so far, neither judged nor saved".into())
        }
        (_, Some(limit)) => match verdict::judge(&sections, &judged, limit, args.fail_unsure) {
            Ok(doubts) => notes.extend(doubts),
            Err(failure) => outcome = Err(failure),
        },
        _ => {}
    }
    let mut explanations = Vec::new();
    if args.explain && interrupted.is_none() {
        explanations = explain::all(&runner, &mut jobs, &sections, &judged, &mut notes);
    }
    if !is_interleaved {
        notes.push("each command has its own --setup, so their runs were not interleaved, and any drift in the machine's speed shows as a change in time".into());
    }
    if args.fail_above.is_some() && !args.metrics.is_empty() {
        notes.push(format!("--fail-above judges {}, and no metric", judged.join(", ")));
    }
    notes.extend(saved.iter().flat_map(|saved| baseline::remarks(saved, &results)));
    let is_table = !args.json && !args.csv;
    let [reasons, caveats] =
        if is_table { notes::reasons_and_caveats(&sections) } else { Default::default() };
    notes.extend(reasons);
    if let Some(program) = shell.program() {
        let cause = if shell == saved_shell { "the baseline had" } else { "a command needs" };
        let needed = if shell == Shell::Bash { "bash" } else { "a shell" };
        notes.push(format!(
            "{cause} {needed}, so all ran under `{program} -c`, whose start is included"
        ));
    }
    notes.extend(notes::noise(&sections, |name| {
        name == WALL_TIME || judged.iter().any(|it| it == name)
    }));
    notes.extend(caveats);
    notes.extend(saved.is_some().then(|| baseline::DRIFT.into()));
    if let Some(socket) = connector.service() {
        notes.push(format!("measured through the service at {}", socket.display()));
    }
    let reasons = left_out.iter().filter_map(|it| Some((&*it.name, it.reason.clone()?)));
    notes.extend(lines_by_cause("left out", reasons));

    // Neither the file nor the report is lost because the other could not be written.
    let destination = destination.filter(|_| interrupted.is_none());
    let saving = destination.map_or(Ok(()), |destination| destination.save(&results));
    saving.and(print(&args, &sections, &explanations, &notes, &mut out)).and(outcome)
}

fn no_runs(Benchmark { name, text, parameters, .. }: &Benchmark) -> CommandResults {
    let mut results = CommandResults::new(name);
    results.command_line = (name != text).then(|| text.clone());
    results.parameters.clone_from(parameters);
    results
}

/// It is drawn only on a terminal, and only between runs.
fn progress_bar(is_wanted: bool) -> ProgressBar {
    match ProgressStyle::with_template("{msg:10} {wide_bar} {pos}/{len} runs, {eta} left") {
        Ok(style) if is_wanted => {
            ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
        }
        _ => ProgressBar::hidden(),
    }
}

/// Like events, wall time and peak memory may be typed in any letter case.
fn respell_own_measure(spec: &mut EventSpec) -> Result<(), Failure> {
    for own in [WALL_TIME, PEAK_MEMORY] {
        if spec.label.eq_ignore_ascii_case(own) {
            spec.label = own.into();
        } else if spec.name.eq_ignore_ascii_case(own) {
            return Err(Failure::usage(format!("{own} takes no modifiers; write it alone")));
        }
    }
    Ok(())
}

fn print(
    args: &Args,
    sections: &[Section],
    explanations: &[Explanation],
    notes: &[String],
    out: &mut Output,
) -> Result<(), Failure> {
    if args.markdown {
        return out.print(|out| markdown::write(sections, explanations, notes, out));
    }
    if args.json || args.csv {
        out.print(|out| match args.json {
            true => machine::write_json(sections, explanations, out),
            false => machine::write_csv(sections, out),
        })?;
        return Output::stderr().print(|out| out.notes(notes));
    }
    out.print(|out| {
        human::write(sections, explanations, out)?;
        if !notes.is_empty() {
            std::io::Write::write_all(out, b"\n")?;
        }
        out.notes(notes)
    })
}
