//! What `report`, `export` and `diff` share: opening a recording, and putting it into words.

mod filter;
mod json;
mod names;
mod screen;
mod several;
mod symbols;

pub use filter::{untimed, FilterArgs};
pub use json::{scaled, FactsJson, Lazy};
pub use names::FunctionPattern;
pub use screen::{amount, shorten, width, write_heading, write_rest, Screen};
pub use several::{merge, Files, FilesArgs};
pub use symbols::{LoadedFile, SymbolArgs};

use crate::failure::Failure;
use crate::output::is_same_file;
use cpuperf_profile::analysis::{Inlined, Selection, Weight};
use cpuperf_profile::model::{Attribution, Profile};
use cpuperf_profile::{capture, file, perf_data, pprof};
use perfmon::Capture;
use std::fmt::Display;
use std::fs::File;
use std::io::{stdin, BufRead, BufReader, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct InputArgs {
    /// A recording, a perf.data, a .cpsession or a pprof profile; - is standard input [default:
    /// cpuperf.rec, or else perf.data]
    file: Option<PathBuf>,

    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE", conflicts_with = "file")]
    input: Option<PathBuf>,
}

impl InputArgs {
    pub fn is_given(&self) -> bool {
        self.file.is_some() || self.input.is_some()
    }

    pub fn path(&self) -> &Path {
        self.file.as_deref().or(self.input.as_deref()).unwrap_or_else(|| default_path())
    }
}

/// The recording in the current folder or, if there is only that, perf's.
fn default_path() -> &'static Path {
    let [ours, perfs] = [file::DEFAULT_PATH, perf_data::DEFAULT_PATH].map(Path::new);
    Some(perfs).filter(|_| !ours.exists() && perfs.exists()).unwrap_or(ours)
}

#[derive(clap::Args)]
pub struct InlineArgs {
    /// Set inlined functions apart; otherwise their self cost goes to the function they are in
    #[arg(long)]
    inline: bool,

    /// Show the frames of Python's, Node's and the JVM's own code, standard libraries' lines, and
    /// the kernel's frames at which page faults and the like were read
    #[arg(long)]
    pub native: bool,
}

impl InlineArgs {
    pub fn new(native: bool) -> Self {
        Self { inline: false, native }
    }

    /// `profile` with the frames that are to be shown.
    pub fn shown(&self, mut profile: Profile) -> Profile {
        if !self.native {
            profile.hide_runtime_frames();
            profile.charge_followers_to_user_code();
        }
        profile
    }
    pub fn inlined(&self) -> Inlined {
        if self.inline {
            Inlined::Apart
        } else {
            Inlined::InCaller
        }
    }
}

const UNKNOWN_FORMAT: &str =
    "it is not a recording, a perf.data, a .cpsession or a pprof profile; `cpuperf record` makes a recording";

/// What a file turned out to be.
pub enum Input {
    Recording(Box<Profile>),
    /// The result of running a spec, here or on a Fuchsia device.
    Session,
    /// A file or a directory of perf's. Its names depend on the options, so it is not read yet.
    PerfData(PathBuf),
    /// The same from a pipe, which cannot be opened again.
    PerfStream(BufReader<File>),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let cannot =
            |why: &dyn Display| Failure::usage(format!("cannot read {}: {why}", path.display()));
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("cpsession")) {
            return Ok(Self::Session);
        }
        if perf_data::is_directory(path) {
            return Ok(Self::PerfData(path.into()));
        }
        let is_stdin = path == "-";
        if is_stdin && stdin().is_terminal() {
            return Err(cannot(&"standard input is a terminal\nPipe a recording into it."));
        }
        let (input, path) = match is_stdin {
            true => (stdin().as_fd().try_clone_to_owned().map(File::from), Path::new("/dev/stdin")),
            false => (File::open(path), path),
        };
        let input = input.map_err(|error| match error.kind() {
            ErrorKind::NotFound => cannot(&"no such file\n`cpuperf record -- CMD` makes one."),
            _ => cannot(&error),
        })?;
        let mut input = BufReader::new(input);
        let start = input.fill_buf().map_err(|error| cannot(&error))?;
        if perf_data::is_perf_data(start) {
            let is_file = path.is_file();
            return Ok(if is_file { Self::PerfData(path.into()) } else { Self::PerfStream(input) });
        }
        let profile = if start.first().is_none_or(|&byte| byte == file::MAGIC[0]) {
            file::read(input).map_err(|error| cannot(&error))?
        } else {
            match pprof::read(input) {
                Ok(profile) => profile,
                // A spec may give its result any name.
                Err(_) if path.is_file() && Capture::open(path).is_ok() => {
                    return Ok(Self::Session)
                }
                Err(pprof::ReadError::NotPprof) => return Err(cannot(&UNKNOWN_FORMAT)),
                Err(error) => return Err(cannot(&error)),
            }
        };
        Ok(Self::Recording(Box::new(profile)))
    }

    pub fn into_profile(self, path: &Path, symbols: &SymbolArgs) -> Result<Profile, Failure> {
        let cannot = |why| Failure::usage(format!("cannot read {}: {why}", path.display()));
        match self {
            Self::PerfData(path) => perf_data::open(&path, &symbols.for_perf()?).map_err(cannot),
            Self::PerfStream(input) => perf_data::read(input, &symbols.for_perf()?).map_err(cannot),
            Self::Recording(profile) if !symbols.are_wasted_on_a_recording() => Ok(*profile),
            Self::Recording(_) => Err(Failure::usage(format!(
                "--symbols, --symbol-log, --debug-dir and --kallsyms are only for a .cpsession or a \
                 perf.data\n{} has its own names; `cpuperf symbolize` adds more.",
                path.display()
            ))),
            Self::Session => capture::read_with(path, &symbols.load_map()?).map_err(Failure::usage),
        }
    }
}

pub fn open(path: &Path, symbols: &SymbolArgs) -> Result<Profile, Failure> {
    Input::open(path)?.into_profile(path, symbols)
}

/// Refuses to write `output` if it is `input`, by any name.
pub fn refuse_overwrite(input: &Path, output: &Path) -> Result<(), Failure> {
    if is_same_file(input, output) {
        let path = output.display();
        return Err(Failure::usage(format!(
            "{path} is the recording itself\nGive -o another name."
        )));
    }
    Ok(())
}

/// The weight that `-e` named.
pub fn weight_named(selection: &Selection, name: &str) -> Result<Weight, Failure> {
    let counters = selection.counters().map(|(weight, event)| (weight, event.name.as_str()));
    let (weights, names): (Vec<_>, Vec<_>) =
        [(Weight::Samples, "samples")].into_iter().chain(counters).unzip();
    find_event(&names, name).map(|index| weights[index]).map_err(|failure| {
        let mut events = selection.profile().facts.events.iter();
        match events.find(|it| it.name == name && it.attribution == Attribution::TotalOnly) {
            Some(_) => Failure::usage(format!(
                "the recording has only the total of {name}\nRecord with it first in -e."
            )),
            None => failure,
        }
    })
}

/// Where `wanted` is in `names`. Letter case, and modifiers such as `:u`, may be left out.
pub fn find_event(names: &[&str], wanted: &str) -> Result<usize, Failure> {
    let is = |name: &str| name.eq_ignore_ascii_case(wanted.trim());
    let loosely: Vec<_> = (0..names.len())
        .filter(|&index| names[index].rsplit_once(':').is_some_and(|(name, _)| is(name)))
        .collect();
    match (names.iter().position(|name| is(name)), &loosely[..]) {
        (Some(index), _) | (None, &[index]) => Ok(index),
        _ => Err(Failure::usage(format!(
            "no single event here is called `{wanted}`\nChoose from: {}",
            names.join(", ")
        ))),
    }
}
