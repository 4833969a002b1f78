//! `cpuperf annotate`: one function's cost, by source line and by instruction.

mod json;
mod text;

pub use text::{Layout, Spans};

use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{self, write_heading, FilterArgs, FunctionPattern, InlineArgs, InputArgs};
use cpuperf_profile::analysis::{self, Selection, Weight};
use cpuperf_profile::annotate::{skid, Annotation, Annotator, SourceDir, Sources};
use cpuperf_profile::model::{Frame, FrameKind, Profile};
use perfmon::gap;
use perfmon::text::{for_terminal, percent, separated};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf annotate                       the hottest function
  cpuperf annotate parse old.rec --all   all of one function
  cpuperf annotate parse --source-dir /build/app=$HOME/app")]
pub struct Args {
    /// Its name, a part of that, or /a regex/ [default: the hottest]
    function: Option<String>,

    #[command(flatten)]
    input: InputArgs,

    /// The same as FUNCTION, as perf spells it
    #[arg(short, long, value_name = "FUNCTION", hide = true)]
    symbol: Option<String>,

    /// Show every instruction in order; otherwise a long function's hot parts come first, alone
    #[arg(short, long)]
    all: bool,

    /// Find the hottest by this counter, or by `samples` [default: the timebase]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    #[command(flatten)]
    inline: InlineArgs,

    #[command(flatten)]
    sources: SourceArgs,

    /// Also look here for debug files and copies of the program; may be repeated
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_dirs: Vec<PathBuf>,

    /// For a perf.data: a copy of /proc/kallsyms from the boot that was recorded
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    /// Write one JSON object
    #[arg(long)]
    json: bool,

    // perf's users type this, and it asks for what happens anyway.
    #[arg(long, hide = true, alias = "stdio2")]
    stdio: bool,

    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub struct SourceArgs {
    /// Look here for source files; FROM=TO replaces the start of their paths. May be repeated
    #[arg(long = "source-dir", value_name = "DIR")]
    dirs: Vec<SourceDir>,

    /// Show source files even if they may not be what was compiled
    #[arg(long)]
    any_source: bool,
}

impl SourceArgs {
    pub fn is_empty(&self) -> bool {
        self.dirs.is_empty() && !self.any_source
    }

    pub fn sources(&self) -> Result<Sources, Failure> {
        check_directories(self.dirs.iter().map(SourceDir::path))?;
        Ok(Sources::new(self.dirs.clone()).accepting_any(self.any_source))
    }
}

fn check_directories<'a>(mut paths: impl Iterator<Item = &'a Path>) -> Result<(), Failure> {
    match paths.find(|path| !path.is_dir()) {
        Some(path) => Err(Failure::usage(format!("{} is not a directory", path.display()))),
        None => Ok(()),
    }
}

pub fn run(args: Args) -> Outcome {
    check_directories(args.debug_dirs.iter().map(PathBuf::as_path))?;
    let mut sources = args.sources.sources()?;
    let (function, path) = args.function_and_file();
    let pattern = function.map(FunctionPattern::parse).transpose().map_err(Failure::usage)?;
    let symbols = recording::SymbolArgs::for_code(&args.debug_dirs, args.kallsyms.as_deref());
    let mut profile = shown(recording::open(path, &symbols)?, None, &args.inline);
    args.filter.apply([&mut profile])?;
    let name = args.choose(pattern.as_ref(), &profile)?;
    let profile = shown(profile, Some(&name), &args.inline);

    let selection = Selection::all(&profile);
    let weight = args.weight(&selection)?;
    let annotator = Annotator::new(&selection).with_local_files(&args.debug_dirs);
    let annotator = annotator.with_standard_lines(args.inline.native);
    let found = annotator.annotate_named(&name, weight, args.inline.inlined());
    let mut annotation = found.filter(|it| !it.lines.is_empty()).ok_or_else(|| {
        Failure::usage(format!(
            "no sample fell in {} itself, only in what it calls\n`cpuperf report --callees` shows those.",
            for_terminal(&name)
        ))
    })?;
    sources.add_to(&mut annotation);
    // What the annotation lacks comes first, as only a few notes are printed.
    let gaps = [annotation.gaps.clone(), analysis::gaps(&profile)].concat();
    let notes = [gap::notes(&annotation.gaps), analysis::caveats(&profile)].concat();

    Output::stdout().print(|out| {
        if args.json {
            return json::write(&selection, &annotation, weight, &gaps, out);
        }
        let mut heading = profile.facts.summary();
        heading.extend(describe(&selection, &annotation, weight));
        write_heading(out, heading, &notes)?;
        for spans in Layout::new(&selection, &annotation, weight).rows(args.all) {
            for (text, style) in spans {
                let style = out.style(style);
                write!(out, "{style}{text}{style:#}")?;
            }
            writeln!(out)?;
        }
        Ok(())
    })?;
    Ok(0)
}

impl Args {
    /// The first word is the file if it is named like a recording, and is there.
    fn function_and_file(&self) -> (Option<&str>, &Path) {
        let is_recording = |word: &str| {
            let mut endings = [".rec", ".data", ".pprof", ".pb", ".gz"].into_iter();
            endings.any(|ending| word.ends_with(ending))
                && (word.contains('/') || Path::new(word).exists())
        };
        match (self.function.as_deref(), self.symbol.as_deref()) {
            (Some(word), symbol) if !self.input.is_given() && is_recording(word) => {
                (symbol, word.as_ref())
            }
            (Some(word), None) if is_recording(word) => (self.input.path().to_str(), word.as_ref()),
            (function, symbol) => (function.or(symbol), self.input.path()),
        }
    }

    fn weight(&self, selection: &Selection) -> Result<Weight, Failure> {
        match &self.event {
            Some(name) => recording::weight_named(selection, name),
            None if selection.whole().of(Weight::Event(0)) > 0 => Ok(Weight::Event(0)),
            None => Ok(Weight::Samples),
        }
    }

    /// The name of the function that `pattern` matches or, with none, of the hottest.
    fn choose(
        &self,
        pattern: Option<&FunctionPattern>,
        profile: &Profile,
    ) -> Result<String, Failure> {
        let selection = Selection::all(profile);
        let weight = self.weight(&selection)?;
        if let Some(pattern) = pattern {
            return pattern.only(&selection, weight);
        }
        let hottest = Annotator::new(&selection).functions(weight).into_iter().next();
        let hottest = hottest.ok_or(Failure::usage("there are no samples to annotate"))?;
        Ok(profile.functions[hottest].name.clone())
    }
}

/// `profile` as `report` shows it. But an interpreter's own functions have machine code to show, so
/// they are hidden only if `function` is a script's.
pub fn shown(mut profile: Profile, function: Option<&str>, inline: &InlineArgs) -> Profile {
    let is_it = |frame: &Frame| {
        frame.kind == FrameKind::Generated
            && Some(&*profile.functions[frame.function].name) == function
    };
    if profile.frames.iter().any(|(_, frame)| is_it(frame)) {
        return inline.shown(profile);
    }
    if !inline.native {
        profile.charge_followers_to_user_code();
    }
    profile
}

/// The lines of the heading that are about the function.
pub fn describe(
    selection: &Selection,
    annotation: &Annotation,
    weight: Weight,
) -> Vec<(&'static str, String)> {
    let Annotation { name, library, own, files, .. } = annotation;
    let share = percent(selection.share(own, weight).unwrap_or(0.0));
    let facts = &selection.profile().facts;
    let amount = match weight {
        Weight::Event(index @ 1..) => {
            let event = &facts.events[index];
            let amount = recording::amount(own.of(weight) as f64 * event.scale, &event.unit);
            format!("{amount} {}", event.name)
        }
        _ => format!("{} samples", separated(own.of(Weight::Samples))),
    };
    let mut lines = vec![
        ("function", format!("{name}, in {library}")),
        ("self", format!("{amount}, {share} of all; the shares below are of these")),
        ("skid", skid(facts, weight)),
    ];
    if facts.gaps().iter().any(|gap| gap.kind == gap::Kind::RuntimeHidden) {
        let text = "time in the runtime is shown at the call into it; --native leaves that out";
        lines.push(("runtime", text.into()));
    }
    let moved = files
        .iter()
        .filter_map(|it| it.found.as_ref().filter(|&found| found != Path::new(&it.path)));
    let moved = Vec::from_iter(moved.map(|path| path.display().to_string()));
    lines.extend((!moved.is_empty()).then(|| ("source", moved.join(", "))));
    lines
}
