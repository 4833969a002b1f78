//! `cpuperf report`: says where the time and the counts went.

mod branches;
mod call_graph;
mod command_lines;
mod json;
mod keys;
mod outline;
mod text;
mod waits;

pub use text::Columns;

use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{
    self, Files, FilesArgs, FilterArgs, FunctionPattern, InlineArgs, SymbolArgs,
};
use call_graph::CallGraph;
use cpuperf_profile::analysis::{self, Call, Cost, Group, HotBranch, Selection, Waits, Weight};
use cpuperf_profile::model::Profile;
use keys::By;
use perfmon::gap::{self, Gap};

const EXAMPLES: &str = "\
Examples:
  cpuperf report --by command,library
  cpuperf report --callers malloc --time 2..5
  cpuperf report --by wait wall.rec";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("view")
    .args(["by", "tree", "bottom_up", "callers", "callees", "branches"]))]
pub struct Args {
    #[command(flatten)]
    input: FilesArgs,

    /// What to have a row for; keys combine, as in `command,library` [default: function]
    #[arg(short = 's', long, visible_alias = "sort", value_name = "KEY", ignore_case = true)]
    #[arg(value_delimiter = ',')]
    by: Vec<By>,

    /// Show the call tree, from the outermost callers down
    #[arg(long)]
    tree: bool,

    /// Show the hottest functions, each with the calls that lead to it
    #[arg(long)]
    bottom_up: bool,

    /// Show the calls that lead to a function; a part of its name will do
    #[arg(long, value_name = "FUNCTION", value_parser = FunctionPattern::parse)]
    callers: Option<FunctionPattern>,

    /// Show the call tree below a function
    #[arg(long, value_name = "FUNCTION", value_parser = FunctionPattern::parse)]
    callees: Option<FunctionPattern>,

    /// As in perf: --tree or, with `callee` or --no-children, --bottom-up
    #[arg(short = 'g', long, value_name = "graph,0.5,caller", value_parser = CallGraph::parse)]
    #[arg(num_args = 0..=1, default_missing_value = "graph")]
    call_graph: Option<CallGraph>,

    /// Show the hottest branches, from the samples' last-branch records
    #[arg(short, long, visible_alias = "branch-stack")]
    branches: bool,

    /// How many levels of callers to follow upwards [default: 6]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,

    /// Order by total, not self, and show the counters' totals
    #[arg(long, visible_alias = "children")]
    total: bool,

    /// Take shares of this counter, or of `samples`, and order by it [default: the timebase, or
    /// wall-time]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    #[command(flatten)]
    inline: InlineArgs,

    /// How many rows to show, or 0 for all [default: one screen; all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,

    /// Show every row that has at least this share, and no other
    #[arg(long, value_name = "PERCENT", value_parser = call_graph::percent, conflicts_with = "branches")]
    percent_limit: Option<f64>,

    /// Leave out the summary, and write the notes to standard error
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,

    /// Write only the summary and the notes
    #[arg(long, conflicts_with_all = ["json", "quiet", "view"])]
    header_only: bool,

    /// Write one JSON object
    #[arg(long)]
    json: bool,

    /// perf's name for the order from callers down, which --tree has
    #[arg(short = 'G', long, hide = true)]
    inverted: bool,

    // perf's users type these, and they ask for what happens anyway.
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(long, hide = true, conflicts_with = "total")]
    no_children: bool,
    #[arg(long, hide = true, conflicts_with = "inline")]
    no_inline: bool,
    #[arg(short = 'n', long, hide = true)]
    show_nr_samples: bool,
    #[arg(long, hide = true)]
    show_total_period: bool,
    #[arg(long, hide = true)]
    header: bool,
    #[arg(long, hide = true)]
    group: bool,
    #[arg(long, hide = true)]
    demangle: bool,
    #[arg(long, hide = true)]
    full_source_path: bool,
    #[arg(short, long, hide = true)]
    force: bool,

    #[command(flatten)]
    filter: FilterArgs,

    #[command(flatten)]
    symbols: SymbolArgs,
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
    Rows(Vec<By>, Vec<Group<'a>>),
    Tree(Vec<Call<'a>>),
    Branches(Vec<HotBranch>),
    Waits(Waits<'a>),
}

pub fn run(mut args: Args) -> Outcome {
    let files = match args.apply_call_graph()? {
        Some(file) => Files::list(&[file])?,
        None => args.input.list()?,
    };
    let mut profile = files.open(&args.symbols)?;
    match args.by.contains(&By::Address) {
        // An interpreter's samples fell at its own addresses.
        true if !args.inline.native => profile.charge_followers_to_user_code(),
        _ => profile = args.inline.shown(profile),
    }
    args.filter.apply([&mut profile])?;
    if args.by.iter().any(|by| matches!(by, By::Line | By::File)) && !args.inline.native {
        profile.hide_standard_inlines();
    }
    args.by.iter().try_for_each(|&by| check_key(by, &profile))?;
    let selection = Selection::all(&profile);
    let weight = match &args.event {
        Some(name) => recording::weight_named(&selection, name)?,
        None => selection.main_weight(),
    };
    let gaps = analysis::gaps(&profile);
    let report = Report { args: &args, selection, weight, caveats: gap::notes(&gaps), gaps };
    let view = report.view()?;
    if args.quiet {
        Output::stderr().print(|out| out.notes(&report.caveats))?;
    }
    Output::stdout().print(|out| match args.json {
        true => json::write(&report, &view, out),
        false => text::write(&report, &view, out),
    })?;
    Ok(0)
}

impl Args {
    /// Turns perf's `-g` and `-G` into our own options. Gives the file that followed `-g`, if any.
    fn apply_call_graph(&mut self) -> Result<Option<std::path::PathBuf>, Failure> {
        let graph = self.call_graph.take().or(self.inverted.then(CallGraph::default));
        if let Some(graph) = graph.as_ref().filter(|graph| !graph.is_off) {
            // A tree names each function's library, and has no other keys.
            if self.branches || self.by.iter().any(|by| !matches!(by, By::Function | By::Library)) {
                return Err(Failure::usage(
                    "-g shows a tree of functions, which has no other keys\nGive `-g none` for \
                     the table, or filter the tree with -t, -p or -C.",
                ));
            }
            self.by.clear();
            let bottom_up = graph.bottom_up.unwrap_or(self.no_children && !self.inverted);
            if !self.tree && !self.bottom_up && self.callers.is_none() && self.callees.is_none() {
                (self.bottom_up, self.tree) = (bottom_up, !bottom_up);
            }
            self.percent_limit = self.percent_limit.or(graph.percent_limit);
        }
        if self.depth.is_some() && !self.goes_upwards() {
            return Err(Failure::usage(
                "--depth counts callers\nGive --callers or --bottom-up too.",
            ));
        }
        let file = graph.and_then(|graph| graph.file);
        if file.is_some() && !self.input.is_empty() {
            return Err(Failure::usage("a file follows -g, as well as others\nPut -g last."));
        }
        Ok(file)
    }

    fn goes_upwards(&self) -> bool {
        self.callers.is_some() || self.bottom_up
    }

    /// How many rows were asked for; 0 for all.
    fn limit(&self) -> Option<usize> {
        self.limit.or(self.percent_limit.map(|_| 0))
    }
}

/// Refuses a key of which the file says nothing.
fn check_key(by: By, profile: &Profile) -> Result<(), Failure> {
    let is_sampled = profile.samples().len() > 0;
    let problem = match by {
        By::Cpu if !profile.facts.knows_cpus() => return Err(recording::untimed("on which CPU")),
        By::Wait if profile.facts.wall_events().is_none() => {
            "the file has no waits\n`cpuperf record --wall` keeps them."
        }
        By::Cgroup if is_sampled && profile.processes.iter().all(|it| it.1.cgroup.is_empty()) => {
            "the file has no cgroups\n`cpuperf record` keeps them."
        }
        By::Address if is_sampled && profile.frames.iter().all(|it| it.1.address.is_none()) => {
            "the file has no addresses\n`cpuperf record` keeps them."
        }
        _ => return Ok(()),
    };
    Err(Failure::usage(problem))
}

impl<'a> Report<'a> {
    fn view(&self) -> Result<View<'a>, Failure> {
        const DEPTH: usize = 6;

        let Self { args, selection, weight, .. } = self;
        let (inlined, depth) = (args.inline.inlined(), args.depth.unwrap_or(DEPTH));
        let mut calls = if let Some(name) = &args.callers {
            selection.callers(&name.only(selection, *weight)?, depth, inlined, *weight)
        } else if let Some(name) = &args.callees {
            selection.callees(&name.only(selection, *weight)?, inlined, *weight)
        } else if args.bottom_up {
            selection.bottom_up(depth, inlined, *weight)
        } else if args.tree {
            selection.call_tree(inlined, *weight)
        } else {
            return self.table();
        };
        calls.retain(|call| self.is_large_enough(&call.row.total));
        Ok(View::Tree(calls))
    }

    fn table(&self) -> Result<View<'a>, Failure> {
        let Self { args, selection, .. } = self;
        if args.branches {
            if selection.profile().branches().next().is_none() {
                return Err(Failure::usage(
                    "the file has no branch records\nThe flag last_branch in a spec takes them, on a \
                     CPU that has them.",
                ));
            }
            return Ok(View::Branches(selection.branches()));
        }
        let is_plain = args.by.is_empty()
            && args.event.is_none()
            && !args.total
            && args.percent_limit.is_none();
        let waits = is_plain.then(|| selection.waits()).flatten();
        Ok(waits.filter(|waits| !waits.threads.is_empty()).map(View::Waits).unwrap_or_else(|| {
            let columns = By::columns(&args.by);
            let groups = self.groups(&columns);
            View::Rows(columns, groups)
        }))
    }

    /// The heaviest first.
    fn groups(&self, columns: &[By]) -> Vec<Group<'a>> {
        let keys = Vec::from_iter(columns.iter().map(|by| by.grouping(self.args.inline.inlined())));
        let mut groups = self.selection.groups(&keys, self.weight, self.args.total);
        groups.retain(|it| {
            self.is_large_enough(if self.args.total { &it.row.total } else { &it.row.own })
        });
        groups
    }

    fn is_large_enough(&self, cost: &Cost) -> bool {
        let share = || self.selection.share(cost, self.weight).unwrap_or(0.0);
        self.args.percent_limit.is_none_or(|least| share() * 100.0 >= least)
    }
}
