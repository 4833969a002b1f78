//! `cpuperf report`: says where the time and the counts went.

mod branches;
mod json;
mod outline;
mod text;

use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{self, FilesArgs, FilterArgs, FunctionPattern, InlineArgs, SymbolArgs};
use cpuperf_profile::analysis::{self, Call, Grouping, HotBranch, Row, Selection, Weight};
use perfmon::gap::{self, Gap};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("view").args(["by", "tree", "callers", "callees", "branches"]))]
pub struct Args {
    #[command(flatten)]
    input: FilesArgs,

    /// What to have a row for [default: function]
    #[arg(short = 's', long, visible_alias = "sort", value_name = "KEY", ignore_case = true)]
    by: Option<By>,

    /// Show the call tree, from the outermost callers down
    #[arg(long)]
    tree: bool,

    /// Show the calls that lead to a function; a part of its name will do
    #[arg(long, value_name = "FUNCTION", value_parser = FunctionPattern::parse)]
    callers: Option<FunctionPattern>,

    /// Show the call tree below a function
    #[arg(long, value_name = "FUNCTION", value_parser = FunctionPattern::parse)]
    callees: Option<FunctionPattern>,

    /// Show the hottest branches, from the samples' last-branch records
    #[arg(short, long, visible_alias = "branch-stack")]
    branches: bool,

    /// How many levels of callers to follow
    #[arg(long, value_name = "N", default_value_t = 6, requires = "callers")]
    depth: usize,

    /// Order by total, not self, and show the counters' totals
    #[arg(long, visible_alias = "children")]
    total: bool,

    /// Take shares of this counter, or of `samples`, and order by it [default: the timebase]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    #[command(flatten)]
    inline: InlineArgs,

    /// How many rows to show, or 0 for all [default: one screen; all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Write one JSON object
    #[arg(long)]
    json: bool,

    // perf's users type these, and they ask for what happens anyway.
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(long, hide = true, conflicts_with = "total")]
    no_children: bool,
    #[arg(long, hide = true, conflicts_with = "inline")]
    no_inline: bool,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum By {
    #[default]
    #[value(aliases = ["symbol", "sym"])]
    Function,
    #[value(alias = "tid")]
    Thread,
    #[value(aliases = ["pid", "comm"])]
    Process,
    Cpu,
    #[value(alias = "dso")]
    Library,
    #[value(alias = "srcline")]
    Line,
}

/// What a report is made from.
struct Report<'a> {
    args: &'a Args,
    selection: Selection<'a>,
    weight: Weight,
    gaps: Vec<Gap>,
    caveats: Vec<String>,
}

enum View<'a> {
    Rows(By, Vec<Row<'a>>),
    Tree(Vec<Call<'a>>),
    Branches(Vec<HotBranch>),
}

pub fn run(args: Args) -> Outcome {
    let mut profile = args.inline.shown(args.input.list()?.open(&args.symbols)?);
    args.filter.apply([&mut profile])?;
    if args.by == Some(By::Line) && !args.inline.native {
        profile.hide_standard_inlines();
    }
    if args.by == Some(By::Cpu) && profile.facts.untimed {
        return Err(recording::untimed("on which CPU"));
    }
    let selection = Selection::all(&profile);
    let weight = match &args.event {
        Some(name) => recording::weight_named(&selection, name)?,
        None => selection.main_weight(),
    };
    let gaps = analysis::gaps(&profile);
    let report = Report { args: &args, selection, weight, caveats: gap::notes(&gaps), gaps };
    let view = report.view()?;
    Output::stdout().print(|out| match args.json {
        true => json::write(&report, &view, out),
        false => text::write(&report, &view, out),
    })?;
    Ok(0)
}

impl<'a> Report<'a> {
    fn view(&self) -> Result<View<'a>, Failure> {
        let Self { args, selection, weight, .. } = self;
        let inlined = args.inline.inlined();
        Ok(if let Some(name) = &args.callers {
            View::Tree(selection.callers(
                &name.only(selection, *weight)?,
                args.depth,
                inlined,
                *weight,
            ))
        } else if let Some(name) = &args.callees {
            View::Tree(selection.callees(&name.only(selection, *weight)?, inlined, *weight))
        } else if args.branches {
            if selection.profile().branches().next().is_none() {
                return Err(Failure::usage(
                    "the file has no branch records\nThe flag last_branch in a spec takes them, on a \
                     CPU that has them.",
                ));
            }
            View::Branches(selection.branches())
        } else if args.tree {
            View::Tree(selection.call_tree(inlined, *weight))
        } else {
            let by = args.by.unwrap_or_default();
            View::Rows(by, self.rows(by))
        })
    }

    /// The heaviest first.
    fn rows(&self, by: By) -> Vec<Row<'a>> {
        let mut rows = self.selection.rows(match by {
            By::Function => Grouping::Function(self.args.inline.inlined()),
            By::Thread => Grouping::Thread,
            By::Process => Grouping::Process,
            By::Cpu => Grouping::Cpu,
            By::Library => Grouping::Library,
            By::Line => Grouping::Line,
        });
        self.selection.sort(&mut rows, self.weight, self.args.total);
        rows
    }
}
