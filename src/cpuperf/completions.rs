//! `cpuperf completions`: a script that teaches a shell the flags.

use crate::failure::Outcome;
use crate::output::Output;
use std::io::Write;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf completions bash > ~/.local/share/bash-completion/completions/cpuperf
  cpuperf completions fish > ~/.config/fish/completions/cpuperf.fish")]
pub struct Args {
    /// The shell that will load it
    shell: clap_complete::Shell,
}

pub fn run(args: Args, mut cli: clap::Command) -> Outcome {
    // The generator would panic if a write failed.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "cpuperf", &mut script);
    Output::stdout().print(|out| out.write_all(&script))?;
    Ok(0)
}
