//! Reads a file of `perf record` as a recording, with cpuperf's own unwinder and names.
//!
//! A name is given only from a file that is proved to be the one that ran. The input is not trusted.

pub use crate::source::perf_data::{is_perf_data, Error};

use crate::model::Profile;
use crate::source::perf_data::PerfData;
use crate::symbolize::Symbolizer;
use perfmon::gap::Kind;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The file that perf writes unless told otherwise.
pub const DEFAULT_PATH: &str = "perf.data";

/// Ten times that of a large kernel.
const MAX_KALLSYMS_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 1024;

/// Where names may come from, besides this machine's files and perf's build-id cache.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Directories with programs, debug files or perf maps, or laid out as perf's cache.
    pub debug_dirs: Vec<PathBuf>,
    /// A copy of `/proc/kallsyms` from the boot that was recorded.
    pub kallsyms: Option<PathBuf>,
    /// Whether to keep the machine code of sampled functions, as a live recording does.
    pub keep_code: bool,
}

/// Whether `path` is a directory such as `perf record --threads` and `--kcore` write.
pub fn is_directory(path: &Path) -> bool {
    path.join("data").is_file()
}

/// Reads the regular file, or perf's directory, at `path`.
pub fn open(path: &Path, options: &Options) -> Result<Profile, Error> {
    if !is_directory(path) {
        return convert(PerfData::open(File::open(path)?, Vec::new())?, options);
    }
    let others =
        (0..).map(|index| path.join(format!("data.{index}"))).take_while(|it| it.is_file());
    let others = others.take(MAX_FILES + 1).map(File::open).collect::<Result<Vec<_>, _>>()?;
    if others.len() > MAX_FILES {
        return Err(Error::TooLarge("1,024 files"));
    }
    let saved = Some(path.join("kcore_dir/kallsyms")).filter(|it| it.is_file());
    let options = Options { kallsyms: options.kallsyms.clone().or(saved), ..options.clone() };
    convert(PerfData::open(File::open(path.join("data"))?, others)?, &options)
}

/// Reads a stream, such as a pipe, to its end. It is kept meanwhile in a temporary file.
pub fn read(mut input: impl Read, options: &Options) -> Result<Profile, Error> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut input, &mut file)?;
    convert(PerfData::open(file, Vec::new())?, options)
}

fn convert(data: PerfData, options: &Options) -> Result<Profile, Error> {
    let read = |path: &PathBuf| kallsyms(path).map_err(|it| Error::Kallsyms(path.clone(), it));
    let kallsyms = options.kallsyms.as_ref().map(read).transpose()?;
    let replay = data.replay(&options.debug_dirs, kallsyms.as_deref());
    let host = replay.host();
    let mut symbolizer = Symbolizer::new(Profile::new(data.facts()), data.stack_bytes(), host);
    symbolizer.keep_code_after(options.keep_code.then_some(1));
    data.waits.into_iter().for_each(|plan| symbolizer.follow_waits(plan));
    data.already_running().for_each(|pid| symbolizer.add_running(pid, host));
    let lost = replay.for_each_batch(|batch| symbolizer.add(batch, host))?;
    symbolizer.finish(host);

    let mut gaps = symbolizer.gaps();
    // The causes and the fixes are perf's.
    for gap in &mut gaps {
        match gap.kind {
            Kind::GuessedCallers if data.stack_bytes() == 0 => gap.kind = Kind::NoFramePointer,
            Kind::UnprovedFile => gap.kind = Kind::NoMatchingFile,
            Kind::TruncatedByCopy => gap.subject = "size in `--call-graph dwarf,SIZE`".into(),
            _ => {}
        }
    }
    let mut profile = symbolizer.into_sink();
    gaps.extend([replay.gaps(&profile), lost].concat());
    let facts = &mut profile.facts;
    facts.sampled_time = (facts.events[0].unit == "ns").then(|| facts.charged(0));
    facts.set_gaps(gaps);
    Ok(profile)
}

fn kallsyms(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    match File::open(path)?.take(MAX_KALLSYMS_BYTES + 1).read_to_string(&mut text)? as u64 {
        ..=MAX_KALLSYMS_BYTES => Ok(text.trim_start_matches('\u{feff}').into()),
        _ => Err(io::Error::other("it is larger than 256 MiB, which is the limit")),
    }
}
