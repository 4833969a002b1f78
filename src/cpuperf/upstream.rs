//! Upstream's interface: the flags that `cpuperf` takes with no subcommand.
//!
//! They are declared here for help and completion. What they mean is in [`perfmon::tool`].

use crate::connect::Connector;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use cpuperf_profile::capture::MapsSaver;
use perfmon::{Refusal, Status};
use std::process::ExitCode;

/// Upstream's only status other than 0.
const FAILED: u8 = 1;

#[derive(clap::Args)]
#[group(id = "upstream")]
#[command(next_help_heading = "Fuchsia's interface, in place of a command")]
pub struct Args {
    /// Count on every CPU as a spec file describes, and save the buffers
    #[arg(long, value_name = "FILE")]
    spec_file: Option<String>,

    /// List the events that specs can name on this CPU's model
    #[arg(long)]
    list_events: bool,

    /// Say what one of those events counts
    #[arg(long, value_name = "GROUP:NAME")]
    describe_event: Option<String>,

    /// Log only warnings and errors (1), only errors (2), or nothing (3)
    #[arg(long, value_name = "LEVEL", require_equals = true)]
    quiet: Option<Option<String>>,

    /// Also log details, unless --quiet is given
    #[arg(long, value_name = "LEVEL", require_equals = true)]
    verbose: Option<Option<String>>,

    /// The least that is logged: DEBUG, INFO, WARNING, ERROR or FATAL
    #[arg(long, value_name = "NAME")]
    severity: Option<String>,

    /// Append the log to a file, in place of standard error
    #[arg(long, value_name = "FILE")]
    log_file: Option<String>,
}

impl Args {
    /// The flags that were given, spelled as upstream spells them.
    pub fn words(self) -> Vec<String> {
        [
            ("spec-file", self.spec_file),
            ("list-events", self.list_events.then(String::new)),
            ("describe-event", self.describe_event),
            ("quiet", self.quiet.map(Option::unwrap_or_default)),
            ("verbose", self.verbose.map(Option::unwrap_or_default)),
            ("severity", self.severity),
            ("log-file", self.log_file),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some(format!("--{name}={}", value?)))
        .collect()
    }
}

pub fn run(words: Vec<String>, connector: &Connector) -> Outcome {
    let connect = || {
        connector.connect().map_err(|why| {
            Refusal::new(Status::PEER_CLOSED, why.into_parts().1.unwrap_or_default())
        })
    };
    let is_quiet = |word: &String| word.starts_with("--quiet") || word.starts_with("--log-file");
    let names_service =
        words.iter().any(|word| word.starts_with("--spec-file")) && !words.iter().any(is_quiet);
    let succeeded = perfmon::tool::cpuperf_observed(words, connect, &mut MapsSaver::new(connect))
        == ExitCode::SUCCESS;
    if let Some(socket) = connector.service().filter(|_| succeeded && names_service) {
        let remark = format!("measured through the service at {}", socket.display());
        Output::stderr().print(|out| out.note(remark))?;
    }
    Ok(if succeeded { 0 } else { FAILED })
}

/// The refusal of `words` in front of a subcommand, which would otherwise ignore them.
pub fn with_command(words: &[String]) -> Failure {
    let flag = words[0].split('=').next().unwrap_or_default();
    Failure::usage(format!("{flag} does not go with a command; remove one or the other"))
}

/// Ends the program for a command line that clap refused: with upstream's status, if the line
/// begins with one of upstream's flags.
pub fn exit(error: clap::Error) -> ! {
    let flags = <Args as clap::Args>::augment_args(clap::Command::new(""));
    let first = std::env::args_os().nth(1).unwrap_or_default();
    let first = first.to_string_lossy();
    let name = first.strip_prefix("--").and_then(|flag| flag.split('=').next());
    if error.use_stderr() && flags.get_arguments().any(|flag| flag.get_long() == name) {
        let _ = error.print();
        std::process::exit(FAILED.into());
    }
    error.exit()
}
