//! The command-line tool: it parses, dispatches, and turns the result into an exit status.

#![forbid(unsafe_code)]

mod connect;
mod event_args;
mod failure;
mod output;
mod stat;
mod table;
mod target;

use clap::{CommandFactory, Parser, Subcommand};
use connect::Connector;
use failure::{Failure, Outcome};
use std::process::ExitCode;

/// Counts, profiles and compares programs with the CPU's performance counters.
#[derive(Parser)]
#[command(name = "cpuperf", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    connector: Connector,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Count events in a command, a process, some CPUs or the whole system
    Stat(stat::Args),
}

fn run(cli: Cli) -> Outcome {
    let connector = &cli.connector;
    match cli.command {
        Some(Command::Stat(args)) => stat::run(args, connector),
        None => {
            anstream::eprint!("{}", Cli::command().render_help().ansi());
            Err(Failure::silent(failure::USAGE))
        }
    }
}

fn main() -> ExitCode {
    ExitCode::from(run(Cli::parse()).unwrap_or_else(Failure::report))
}
