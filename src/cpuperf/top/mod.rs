//! `cpuperf top`: the recorder with its latest segments in memory, and `report`'s tables of those.

mod app;
mod draw;
mod page;
mod terminal;

use crate::annotate::SourceArgs;
use crate::connect::Connector;
use crate::event_args::EventArgs;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::record::{self, RuntimeFrames};
use crate::recording::InlineArgs;
use crate::target::{seconds, Running, TargetArgs};
use app::{App, Effect};
use cpuperf_profile::history::History;
use cpuperf_profile::model::Rate;
use cpuperf_profile::record::{RecordError, Recorder};
use page::{By, View};
use perfmon_abi::extended::MAX_STACK_BYTES;
use perfmon_linux::launch::Wake;
use std::time::{Duration, Instant};
use terminal::Terminal;

/// How often the screen gets new samples, unless the window is shorter still.
const REFRESH: Duration = Duration::from_millis(500);
/// A window then has 400 samples of each busy CPU, and costs little enough to leave on.
const HERTZ: u64 = 199;
/// How long a key may wait to be seen.
const KEY_DELAY: Duration = Duration::from_millis(50);
/// A function's code is kept from this sample on. That of all functions would cost more than sampling.
const CODE_AFTER: u32 = 4;

#[derive(clap::Args)]
#[command(after_help = "With no target it measures all that this user may. Press ? for the keys.

Examples:
  cpuperf top                                  what is running now
  cpuperf top --unit postgresql -e cycles,cache-misses
  cpuperf top --once --by process              one table, for a script or a log")]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,

    /// Take this many samples a second of CPU time [default: 199]
    #[arg(short = 'F', long = "freq", value_name = "HZ", conflicts_with = "count")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    frequency: Option<u64>,

    /// Take one sample in this many occurrences of the timebase
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,

    /// What to have a row for
    #[arg(short = 's', long, visible_alias = "sort", value_name = "KEY")]
    #[arg(value_enum, default_value_t, ignore_case = true)]
    by: By,

    /// Show the last S seconds
    #[arg(long, value_name = "S", default_value = "2", value_parser = seconds)]
    window: Duration,

    /// Print one table, as without a terminal: of one window, or of all of --duration or CMD
    #[arg(long, visible_alias = "stdio")]
    once: bool,

    /// How many rows a printed table has, or 0 for all [default: one screen]
    #[arg(short = 'E', long, alias = "entries", value_name = "N")]
    limit: Option<usize>,

    /// Have Python, Node and the JVM name their own code, which slows them
    #[arg(long, value_name = "WHEN", value_enum, default_value_t, ignore_case = true)]
    runtime_frames: RuntimeFrames,

    #[command(flatten)]
    inline: InlineArgs,

    #[command(flatten)]
    sources: SourceArgs,

    // Stacks are always recorded. This is for fingers that know perf.
    #[arg(short = 'g', hide = true)]
    _stacks: bool,

    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(mut args: Args, connector: &Connector) -> Outcome {
    perfmon_linux::return_freed_memory();
    let is_live = !args.once && Terminal::is_there();
    let mut history = match is_live {
        true => History::with_step(args.window, REFRESH.min(args.window)),
        false => History::with_step(Duration::MAX, Duration::MAX),
    };
    if !is_live {
        args.target.limit(args.window);
    }
    let mut app = App::new(View::new(args.by), &args.inline, args.sources.sources()?);
    let (events, catalog) = args.events.specs(connector)?;
    Output::stderr().print(|out| out.notes(&perfmon::gap::notes(&catalog.gaps())))?;
    drop(catalog);
    let runtimes = args.runtime_frames.set_variables(args.target.measured_command());
    let mut probes = args.target.probes(&events, connector)?;
    let mut target = args.target.prepare_or_all(connector)?;
    let mut recorder = target.record(&mut probes, connector, |options| {
        options.asked_runtimes = runtimes.clone();
        options.code_after = is_live.then_some(CODE_AFTER);
        // Inferring outer frames would take ten times as many flushes.
        options.stack_bytes = MAX_STACK_BYTES;
        match args.count.map(Rate::Period).or(args.frequency.map(Rate::Frequency)) {
            Some(rate) => options.rate = rate,
            None => (options.rate, options.auto_rate) = (Rate::Frequency(HERTZ), true),
        }
    })?;
    record::runtime_gap(&runtimes).into_iter().for_each(|gap| recorder.add_gap(gap));

    app.target_gaps = target.known_gaps();
    let mut running = target.release()?;
    let has_command = !args.target.command.is_empty();
    let terminal = is_live.then(|| Terminal::enter(has_command).map_err(cannot_draw)).transpose();
    let followed = terminal.and_then(|terminal| {
        follow(&mut recorder, &mut running, &mut history, terminal.map(|it| (it, &mut app)))
    });
    let has_quit = match followed {
        Ok(has_quit) => has_quit,
        Err(failure) => {
            let _maps = recorder.abandon();
            return Err(running.abandon(failure));
        }
    };
    let finished = running.finish()?;
    record::add_ending(&mut recorder, &finished);
    let kept = history.finish(recorder, finished.usage()).map_err(cannot_go_on)?;
    if has_quit {
        return Ok(0);
    }
    // The screen is gone, so a run that ended by itself leaves its last table.
    let mut app = App::new(View::new(args.by), &args.inline, args.sources.sources()?);
    app.show(kept)?;
    Output::stdout().print(|out| app.page().print(args.limit, out))?;
    Ok(finished.ending.status)
}

/// Records until the run ends, and stops the counters. Returns whether the user ended it with a key.
fn follow(
    recorder: &mut Recorder,
    running: &mut Running,
    history: &mut History,
    mut screen: Option<(Terminal, &mut App)>,
) -> Result<bool, Failure> {
    let (mut next_flush, mut shown, mut has_quit) = (Instant::now(), Duration::ZERO, false);
    let mut is_stale = true;
    loop {
        let next_key = screen.as_ref().map(|_| Instant::now() + KEY_DELAY);
        let tick = next_key.map_or(next_flush, |time| time.min(next_flush));
        if running.wait(Some(tick))? == Wake::Ended {
            recorder.stop().map_err(cannot_go_on)?;
            return Ok(has_quit);
        }
        if Instant::now() >= next_flush {
            next_flush = Instant::now() + recorder.flush_interval();
            history.flush(recorder).map_err(cannot_go_on)?;
        }
        let Some((terminal, app)) = &mut screen else { continue };
        if std::mem::replace(&mut shown, recorder.segment_start()) != shown {
            is_stale |= app.show(history.kept().clone())?;
        }
        // A terminal that has gone away ends the run, as `q` does.
        let events = terminal.events();
        let mut effects = Vec::from_iter(events.as_ref().err().map(|_| Effect::Quit));
        for event in events.unwrap_or_default() {
            effects.push(app.handle(event)?);
        }
        if effects.contains(&Effect::Quit) {
            (screen, has_quit) = (None, true);
            running.stop();
            continue;
        }
        if effects.contains(&Effect::Suspend) {
            terminal.suspend().map_err(cannot_draw)?;
        }
        if std::mem::take(&mut is_stale) || !effects.is_empty() {
            let from_blank = effects.contains(&Effect::Repaint);
            terminal.draw(from_blank, |frame| draw::draw(frame, app)).map_err(cannot_draw)?;
        }
    }
}

fn cannot_go_on(error: RecordError) -> Failure {
    match error {
        RecordError::Controller(refusal) => refusal.into(),
        error => Failure::internal(format!("cannot go on sampling: {error}")),
    }
}

fn cannot_draw(error: std::io::Error) -> Failure {
    Failure::internal(format!("cannot use the terminal: {error}; --once prints a table"))
}
