//! `cpuperf export`: converts a recording for other tools.

use crate::annotate::SourceArgs;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{self, Files, FilesArgs, FilterArgs, InlineArgs, Input, SymbolArgs};
use cpuperf_profile::analysis::{self, Inlined, Selection, Weight};
use cpuperf_profile::annotate::Sources;
use cpuperf_profile::capture::Scan;
use cpuperf_profile::model::{Merger, Profile};
use cpuperf_profile::{export, file, fxt};
use perfmon::text::for_terminal;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "\
Examples:
  cpuperf export -o profile.html
  cpuperf export --format folded -e page-faults --focus load
  cpuperf export -o wall.fxt wall.rec";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: FilesArgs,

    /// What to write [default: what the extension of OUT says]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,

    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// For `folded`: the counter to weigh stacks by [default: samples; the timebase if their
    /// periods differ; wall-time if there are waits]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// For `html`: put the text of source lines in the page, and list the files that they are from
    #[arg(long)]
    with_source: bool,

    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    inline: InlineArgs,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One offline page, with a flame graph, a timeline and a table (.html)
    Html,
    /// A line for each stack, for flame graph tools and speedscope (.folded)
    Folded,
    /// For `go tool pprof`, with a sample type for each counter (.pprof, .pb.gz)
    Pprof,
    /// For the Firefox Profiler (.json)
    Firefox,
    /// For Perfetto, with a track for each counter (.fxt)
    Fxt,
    /// A row for each function (.csv)
    Csv,
    /// A row for each sample and gap, for DuckDB, ClickHouse and Spark (.parquet)
    Parquet,
    /// A recording that stands alone, with its names, from a perf.data or any other input (.rec)
    Rec,
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let endings = [
            (".html", Self::Html),
            (".folded", Self::Folded),
            (".pprof", Self::Pprof),
            (".pb.gz", Self::Pprof),
            (".json", Self::Firefox),
            (".fxt", Self::Fxt),
            (".csv", Self::Csv),
            (".parquet", Self::Parquet),
            (".rec", Self::Rec),
        ];
        endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| format)
    }
}

pub fn run(mut args: Args) -> Outcome {
    let (files, output) = (args.input.list()?, args.output.as_deref());
    let format = args.format.or(output.and_then(Format::of)).ok_or_else(|| {
        Failure::usage("no format was chosen\nGive --format, or a name such as `-o profile.html`.")
    })?;
    check_options(&args, format)?;
    args.symbols.wants_code = matches!(format, Format::Rec | Format::Html | Format::Firefox);
    let mut sources = args.sources.sources()?;
    if let Some(output) = output {
        files.refuse_overwrite(output)?;
    }

    let mut profile = match files.only().map(|path| (path, Input::open(path))) {
        // A session has more than a profile holds, such as tallies and last branches.
        Some((path, Ok(Input::Session))) if format == Format::Fxt && args.filter.is_empty() => {
            let scan = Scan::open(path).map_err(Failure::usage)?;
            Output::open(output, Output::stdout)?.print(|out| fxt::write_capture(&scan, out))?;
            return print_notes(scan.notes());
        }
        Some((path, input)) => input?.into_profile(path, &args.symbols)?,
        None if format == Format::Parquet => return write_table(&files, &args),
        None => files.open(&args.symbols)?,
    };
    // Whoever reads a recording chooses what to hide.
    if format != Format::Rec {
        profile = args.inline.shown(profile);
    }
    args.filter.apply([&mut profile])?;
    let weight = match &args.event {
        Some(name) => recording::weight_named(&Selection::all(&profile), name)?,
        None if format == Format::Folded => Selection::all(&profile).plainest_weight(),
        None => Weight::Samples,
    };
    if format == Format::Fxt && profile.facts.untimed {
        return Err(Failure::usage(
            "FXT is a timeline, and this file has no times\nChoose another format.",
        ));
    }
    Output::open(output, Output::stdout)?.print(|out| match format {
        Format::Html if args.with_source => export::html_with_source(&profile, &mut sources, out),
        Format::Html => export::html(&profile, out),
        Format::Folded => export::folded(&profile, weight, out),
        Format::Pprof => export::pprof(&profile, out),
        Format::Firefox => export::firefox(&profile, out),
        Format::Fxt => fxt::write_profile(&profile, out),
        Format::Csv => export::csv(&profile, args.inline.inlined(), out),
        Format::Parquet => export::parquet(&profile, out),
        Format::Rec => file::write(&profile, out),
    })?;
    if args.with_source {
        list_sources(&sources)?;
    }
    print_notes(&analysis::caveats(&profile))
}

/// A recording can name any path, so whoever shares the page must see which were read.
fn list_sources(sources: &Sources) -> Result<(), Failure> {
    Output::stderr().print(|out| {
        if sources.paths().next().is_none() {
            return writeln!(out, "The page has no source text; `cpuperf annotate` says why.");
        }
        writeln!(out, "The page has lines from these files:")?;
        let mut paths = sources.paths().map(Path::to_string_lossy);
        paths.try_for_each(|path| writeln!(out, "  {}", for_terminal(&path)))
    })
}

/// Writes the rows of several recordings, unmerged, so that each keeps its host and its times.
fn write_table(files: &Files, args: &Args) -> Outcome {
    if !args.filter.is_empty() {
        return Err(Failure::usage("filters are for one recording\nFilter this table in SQL."));
    }
    let (mut facts, mut unreadable) = (Merger::summed(), None);
    let mut profiles = files.paths().iter().map(|path| {
        let profile = recording::open(path, &args.symbols).and_then(|profile| {
            let profile = args.inline.shown(profile);
            recording::merge(&mut facts, &Profile::new(profile.facts.clone()), path)?;
            Ok(profile)
        });
        profile.map_err(|failure| {
            unreadable = Some(failure);
            io::Error::from(io::ErrorKind::InvalidInput)
        })
    });
    let written = Output::open(args.output.as_deref(), Output::stdout)?.print(|out| {
        let first = profiles.next().expect("there are several files")?;
        let mut table = export::ParquetTable::new(&first.facts.events, out)?;
        [Ok(first)].into_iter().chain(profiles).try_for_each(|profile| table.add(&profile?))?;
        table.finish()
    });
    unreadable.map_or(written, Err)?;
    print_notes(&analysis::caveats(&facts.finish()))
}

/// The export holds the caveats too, but not every reader shows them.
fn print_notes(caveats: &[String]) -> Outcome {
    Output::stderr().print(|out| out.notes(caveats))?;
    Ok(0)
}

fn check_options(args: &Args, format: Format) -> Result<(), Failure> {
    let problem = if args.event.is_some() && format != Format::Folded {
        "-e is only for --format folded\nThe other formats hold every counter."
    } else if args.with_source && format != Format::Html {
        "--with-source is only for --format html\nThe other formats hold paths and line numbers."
    } else if !args.with_source && !args.sources.is_empty() {
        "--source-dir and --any-source say where --with-source looks\nAdd that, to put source in the page."
    } else if args.inline.inlined() == Inlined::Apart && format != Format::Csv {
        "--inline is only for --format csv\nThe other formats hold whole stacks."
    } else if format == Format::Fxt && !args.symbols.is_empty() {
        "FXT holds counters and addresses, and no names\nChoose another format."
    } else if format == Format::Rec && !args.filter.is_empty() {
        "a recording holds the whole run\nGive the filters to the command that reads it."
    } else if matches!(format, Format::Pprof | Format::Fxt | Format::Parquet | Format::Rec)
        && args.output.is_none()
        && io::stdout().is_terminal()
    {
        "this format is not text, and standard output is a terminal\nGive -o FILE."
    } else {
        return Ok(());
    };
    Err(Failure::usage(problem))
}
