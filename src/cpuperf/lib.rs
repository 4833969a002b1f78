//! The command-line tool: it parses, dispatches, and turns the result into an exit status.

#![forbid(unsafe_code)]

mod annotate;
mod check;
mod compare;
mod completions;
mod connect;
mod coverage_args;
mod diff;
mod event_args;
mod export;
mod failure;
#[cfg(test)]
mod help_tests;
mod hook;
mod info;
mod list;
mod metric_args;
mod monitor;
mod output;
mod perf_flags;
mod record;
mod recording;
mod report;
mod script;
mod stat;
mod symbolize;
mod table;
mod target;
mod top;
mod upstream;
mod verify;

use clap::{CommandFactory, Parser, Subcommand};
use connect::Connector;
use failure::{Failure, Outcome};
use perfmon_linux::{launch, ExitOnFailure};
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: ExitOnFailure<{ failure::INTERNAL }> = ExitOnFailure;

// With the unwinder linked in, start-up has one shared library fewer to load.
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
extern "C" {}

/// Counts, profiles and compares programs with the CPU's performance counters.
#[derive(Parser)]
#[command(name = "cpuperf", version, max_term_width = 100)]
#[command(after_help = "Examples:
  cpuperf stat -- ./app    How much CPU time, and how much waiting?
  cpuperf record -- ./app  Where does it go? Add --wall for the waiting
  cpuperf report           Show what was recorded")]
struct Cli {
    #[command(flatten)]
    connector: Connector,

    /// Print every note on a result, not only the three largest
    #[arg(long, global = true, display_order = 101)]
    all_notes: bool,

    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    upstream: upstream::Args,
}

// Only the chosen command's flags are built, which start-up notices.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Count events in a command, a process, some CPUs or the whole system
    Stat(stat::Args),
    /// Sample a command, a process, some CPUs or the whole system, with stacks
    Record(record::Args),
    /// Show what is running now, in a live table
    Top(top::Args),
    /// Say where a recording's time and counts went
    Report(report::Args),
    /// Show a function's cost by source line and by instruction
    Annotate(annotate::Args),
    /// Add names to a recording, from debug files and perf maps that came later
    Symbolize(symbolize::Args),
    /// Convert a recording to a web page, or for another tool
    Export(export::Args),
    /// Print every sample with its stack, as `perf script` does
    Script(script::Args),
    /// Run commands many times, and say what changed and how surely
    Compare(compare::Args),
    /// Compare two recordings, function by function
    Diff(diff::Args),
    /// Run for good: serve counters to Prometheus, and write a recording each period
    Monitor(monitor::Args),
    /// Show the events and metrics, and which of them this user can count here
    List(list::Args),
    /// Describe this machine, what this user may measure on it, and how to allow the rest
    Info(info::Args),
    /// Test this machine's counters on loops whose counts are known
    Verify(verify::Args),
    /// Validate and stage a spec file, without running it
    Check(check::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

fn run(cli: Cli) -> Outcome {
    output::show_all_notes(cli.all_notes);
    let connector = &cli.connector;
    let upstream_flags = cli.upstream.words();
    match cli.command {
        Some(_) if !upstream_flags.is_empty() => Err(upstream::with_command(&upstream_flags)),
        Some(Command::Stat(args)) => stat::run(args, connector),
        Some(Command::Record(args)) => record::run(args, connector),
        Some(Command::Top(args)) => top::run(args, connector),
        Some(Command::Report(args)) => report::run(args),
        Some(Command::Annotate(args)) => annotate::run(args),
        Some(Command::Symbolize(args)) => symbolize::run(args),
        Some(Command::Export(args)) => export::run(args),
        Some(Command::Script(args)) => script::run(args),
        Some(Command::Compare(args)) => compare::run(args, connector),
        Some(Command::Diff(args)) => diff::run(args),
        Some(Command::Monitor(args)) => monitor::run(args, connector),
        Some(Command::List(args)) => list::run(args, connector),
        Some(Command::Info(args)) => info::run(args, connector),
        Some(Command::Verify(args)) => verify::run(args, connector),
        Some(Command::Check(args)) => check::run(args, connector),
        Some(Command::Completions(args)) => completions::run(args, Cli::command()),
        None if !upstream_flags.is_empty() => upstream::run(upstream_flags, connector),
        None => {
            anstream::eprint!("{}", Cli::command().render_help().ansi());
            Err(Failure::silent(failure::USAGE))
        }
    }
}

/// Runs the tool. It is a library only so that tests can link it with a simulated kernel.
#[doc(hidden)]
pub fn main() -> ExitCode {
    launch::survive_file_size_limit();
    let cli = Cli::try_parse().map_err(|error| {
        let arguments = Vec::from_iter(std::env::args_os());
        perf_flags::explain(&error, &arguments).unwrap_or_else(|| upstream::exit(error))
    });
    ExitCode::from(cli.and_then(run).unwrap_or_else(output::report))
}
