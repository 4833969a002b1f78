//! `cpuperf symbolize`: adds names that were not to be had while recording.

use crate::failure::{Failure, Outcome};
use crate::output::{self, Output};
use crate::recording::InputArgs;
use cpuperf_profile::file;
use cpuperf_profile::late_names;
use cpuperf_profile::model::Profile;
use cpuperf_profile::perf_data;
use perfmon::text::separated;
use perfmon::Replacement;
use std::fs::File;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(clap::Args)]
#[command(after_help = "A file is used only if it has the library's build id. If \
    DEBUGINFOD_URLS is set, debuginfod-find fetches debug files from those servers.

Examples:
  cpuperf symbolize --debug-dir build/debug  Name a stripped program's functions
  cpuperf symbolize old.rec -o named.rec     Try again, now that a -dbg package is installed")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Look here for debug files, unstripped copies and perf-PID.map files; may be repeated
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_dirs: Vec<PathBuf>,

    /// Write the result here [default: replace the recording]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

pub fn run(args: Args) -> Outcome {
    let path = args.input.path();
    if let Some(missing) = args.debug_dirs.iter().find(|dir| !dir.is_dir()) {
        return Err(Failure::usage(format!("{} is not a directory", missing.display())));
    }
    let cannot_read = |why| Failure::usage(format!("cannot read {}: {why}", path.display()));
    let input = File::open(path).map_err(|error| cannot_read(error.to_string()))?;
    let mut input = io::BufReader::new(input);
    if input.fill_buf().is_ok_and(perf_data::is_perf_data) {
        let fix = "`cpuperf export --debug-dir DIR -o cpuperf.rec` makes a recording of it.";
        return Err(cannot_read(format!("it is a perf.data, which holds no names\n{fix}")));
    }
    let mut profile = file::read(input).map_err(|error| cannot_read(error.to_string()))?;
    if args.output.is_none() && !late_names::can_rewrite(&profile) {
        return Err(Failure::usage(format!(
            "{} has parts that cannot be read, which replacing it would lose\nGive -o another name.",
            path.display()
        )));
    }
    let mut notes = Vec::from_iter(fetch(&profile));
    let added = late_names::add(&mut profile, &args.debug_dirs);
    let output = args.output.as_deref().unwrap_or(path);
    // A file that gains nothing stays as it is, in whatever format.
    if args.output.is_some() || added.names + added.lines > 0 {
        save(&profile, output).map_err(|error| output::cannot_write(output.display(), error))?;
    }
    if profile.frames.iter().all(|(_, frame)| frame.address.is_none()) {
        notes.push("This recording has no addresses to name, as format 1 kept none.".into());
    }
    notes.extend(profile.facts.caveats());
    Output::stderr().print(|out| {
        let (names, lines) = (separated(added.names), separated(added.lines));
        writeln!(out, "Added names at {names} addresses, and lines at {lines}.")?;
        out.notes(&notes)
    })?;
    Ok(0)
}

/// Fills debuginfod's cache, if servers are named. Returns a note if its client cannot be run.
fn fetch(profile: &Profile) -> Option<String> {
    std::env::var_os("DEBUGINFOD_URLS").filter(|urls| !urls.is_empty())?;
    let error = late_names::wanted(profile).into_iter().find_map(|library| {
        let id: String = library.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut client = Command::new("debuginfod-find");
        client.args(["debuginfo", &id]).stdout(Stdio::null()).stderr(Stdio::null()).status().err()
    })?;
    Some(format!(
        "DEBUGINFOD_URLS is set, but debuginfod-find cannot be run: {error}; install debuginfod."
    ))
}

fn save(profile: &Profile, path: &Path) -> io::Result<()> {
    let mut replacement = Replacement::create(path)?;
    file::write(profile, &mut replacement)?;
    replacement.commit()
}
