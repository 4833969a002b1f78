//! `cpuperf script`: every sample, as `perf script` prints it.

use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{self, FilterArgs, InputArgs, SymbolArgs};
use cpuperf_profile::analysis::{self, Selection, Weight};
use cpuperf_profile::export::{self, ScriptField, ScriptOptions};
use cpuperf_profile::model::Profile;

const FIELDS: [(&str, ScriptField); 11] = [
    ("comm", ScriptField::Comm),
    ("pid", ScriptField::Pid),
    ("tid", ScriptField::Tid),
    ("cpu", ScriptField::Cpu),
    ("time", ScriptField::Time),
    ("period", ScriptField::Period),
    ("event", ScriptField::Event),
    ("ip", ScriptField::Ip),
    ("sym", ScriptField::Sym),
    ("dso", ScriptField::Dso),
    ("srcline", ScriptField::Srcline),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf script | stackcollapse-perf.pl | flamegraph.pl > flame.svg
  cpuperf script -i perf.data -F +pid > profile.txt
  cpuperf script -G -F comm,time,sym --time 2,2.5")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// What to print, or +FIELD and -FIELD to change the default: comm, pid, tid, cpu, time, period,
    /// event, ip, sym, dso, srcline [default: all but pid and srcline]
    #[arg(
        short = 'F',
        long,
        value_name = "LIST",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    fields: Vec<String>,

    /// Only samples that have some of this counter, with that as their period [default: every
    /// sample, under its own event; wall-time if there are waits]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// Print one line for each sample, with no callers
    #[arg(short = 'G', long)]
    hide_call_graph: bool,

    /// Print only the innermost N frames
    #[arg(long, value_name = "N", conflicts_with = "hide_call_graph")]
    max_stack: Option<std::num::NonZeroUsize>,

    /// Begin with the summary and the notes, as comments
    #[arg(long)]
    header: bool,

    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,

    /// Show the frames of Python's, Node's and the JVM's own code
    #[arg(long)]
    native: bool,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    symbols: SymbolArgs,
}

pub fn run(args: Args) -> Outcome {
    let profile = recording::open(args.input.path(), &args.symbols)?;
    let mut profile = recording::InlineArgs::new(args.native).shown(profile);
    args.filter.apply([&mut profile])?;
    let mut options = ScriptOptions::new(&profile);
    choose_fields(&mut options.fields, &args.fields, &profile)?;
    options.weight = match &args.event {
        Some(name) => Some(recording::weight_named(&Selection::all(&profile), name)?),
        None => profile.facts.wall_events().map(|events| Weight::Event(events.wall_time)),
    };
    (options.header, options.nanoseconds) = (args.header, args.ns);
    options.hide_callers = args.hide_call_graph;
    options.max_stack = args.max_stack.map_or(usize::MAX, usize::from);
    Output::stdout().print(|out| export::script(&profile, &options, out))?;
    Output::stderr().print(|out| out.notes(&analysis::caveats(&profile)))?;
    Ok(0)
}

fn choose_fields(
    fields: &mut Vec<ScriptField>,
    words: &[String],
    profile: &Profile,
) -> Result<(), Failure> {
    let words = Vec::from_iter(words.iter().map(|word| word.trim().to_ascii_lowercase()));
    if words.iter().any(|word| !word.starts_with(['+', '-'])) {
        fields.clear();
    }
    for word in &words {
        let name = word.trim_start_matches(['+', '-']);
        match (FIELDS.iter().find(|(known, _)| *known == name), word.starts_with('-')) {
            (Some((_, field)), true) => fields.retain(|it| it != field),
            (Some((_, ScriptField::Cpu)), _) if !profile.facts.knows_cpus() => {
                return Err(recording::untimed("on which CPU"));
            }
            (Some((_, ScriptField::Time)), _) if profile.facts.untimed => {
                return Err(recording::untimed("when"));
            }
            (Some((_, field)), _) => fields.push(*field),
            (None, true) if matches!(name, "symoff" | "trace") => {}
            (None, _) => {
                let known = FIELDS.map(|(name, _)| name).join(", ");
                let problem = format!("a recording has no field `{name}`\nChoose from: {known}");
                return Err(Failure::usage(problem));
            }
        }
    }
    Ok(())
}
