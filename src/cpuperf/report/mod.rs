//! `cpuperf report`: says where the time and the counts went.

mod branches;
mod json;
mod outline;
mod text;

use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::recording::{self, InlineArgs, InputArgs, SymbolArgs};
use crate::target::cpu_list;
use cpuperf_profile::analysis::{
    self, Call, Filter, Grouping, HotBranch, Inlined, Row, Selection, Weight,
};
use cpuperf_profile::model::{Id, Profile, Thread};
use perfmon::gap::{self, Gap};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

/// How many names an error offers.
const SUGGESTIONS: usize = 8;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("view").args(["by", "tree", "callers", "callees", "branches"]))]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// What to have a row for [default: function]
    #[arg(short = 's', long, visible_alias = "sort", value_name = "KEY", ignore_case = true)]
    by: Option<By>,

    /// Show the call tree, from the outermost callers down
    #[arg(long)]
    tree: bool,

    /// Show the calls that lead to a function; a part of its name will do
    #[arg(long, value_name = "FUNCTION")]
    callers: Option<String>,

    /// Show the call tree below a function
    #[arg(long, value_name = "FUNCTION")]
    callees: Option<String>,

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

    /// Only these seconds of the recording, as in `1.5..2`, `3..` or `..0.5`
    #[arg(long, value_name = "FROM..TO", value_parser = time_range)]
    time: Option<Range<u64>>,

    /// Only these CPUs, as in `0,2-3`
    #[arg(short = 'C', long = "cpu", value_name = "LIST", value_parser = cpu_list)]
    cpus: Option<BTreeSet<u32>>,

    /// Only the threads that have this name or id; may be repeated
    #[arg(short, long = "thread", visible_alias = "tid", value_name = "THREAD")]
    threads: Vec<String>,

    /// Only these processes
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',')]
    pids: Vec<u32>,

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
    let mut profile = args.inline.shown(recording::open(args.input.path(), &args.symbols)?);
    if args.by == Some(By::Line) && !args.inline.native {
        profile.hide_standard_inlines();
    }
    let selection = Selection::new(&profile, filter(&args, &profile)?);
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
            View::Tree(selection.callers(&self.function_named(name)?, args.depth, inlined, *weight))
        } else if let Some(name) = &args.callees {
            View::Tree(selection.callees(&self.function_named(name)?, inlined, *weight))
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

    /// The whole name of the one function that `wanted` is all, the end, or a part of.
    fn function_named(&self, wanted: &str) -> Result<String, Failure> {
        let mut rows = self.selection.rows(Grouping::Function(Inlined::Apart));
        rows.sort_by_cached_key(|row| Reverse(row.total.of(self.weight)));
        let (end, part) = (format!("::{wanted}"), wanted.trim().to_lowercase());
        let tests: [&dyn Fn(&str) -> bool; 3] =
            [&|name| name == wanted, &|name| name.ends_with(&end), &|name| {
                name.to_lowercase().contains(&part)
            }];
        for test in tests {
            let names = distinct(rows.iter().map(|row| &*row.name).filter(|name| test(name)));
            match names[..] {
                [] => {}
                [name] => return Ok(name.to_owned()),
                _ => return Err(offer(format!("several functions match `{wanted}`"), &names)),
            }
        }
        Err(Failure::usage(format!(
            "no sampled function has `{wanted}` in its name\n`--limit 0` lists them all."
        )))
    }
}

fn filter(args: &Args, profile: &Profile) -> Result<Filter, Failure> {
    let by_cpu = args.cpus.is_some() || args.by == Some(By::Cpu);
    if profile.facts.untimed && (by_cpu || args.time.is_some()) {
        let what = if by_cpu { "on which CPU" } else { "when" };
        return Err(Failure::usage(format!(
            "the file does not say {what} each sample was taken\n`cpuperf record` keeps that."
        )));
    }
    let duration = profile.facts.duration;
    if args.time.as_ref().is_some_and(|time| time.start > duration) {
        return Err(Failure::usage(format!(
            "--time begins after the recording ends\nGive seconds from its start, up to {:.3}.",
            duration as f64 / 1e9
        )));
    }
    let mut filter = Filter::default();
    filter.time = args.time.clone();
    filter.cpus = args.cpus.as_ref().map(|cpus| cpus.iter().copied().collect());
    if !args.threads.is_empty() || !args.pids.is_empty() {
        filter.threads = Some(threads(args, profile)?);
    }
    Ok(filter)
}

fn threads(args: &Args, profile: &Profile) -> Result<Vec<Id<Thread>>, Failure> {
    let all = || profile.threads.iter().map(|(_, thread)| thread);
    let is = |thread: &Thread, name: &str| thread.name == name || name.parse() == Ok(thread.tid);
    if let Some(name) = args.threads.iter().find(|name| !all().any(|thread| is(thread, name))) {
        let names = distinct(all().map(|thread| thread.name.as_str()));
        return Err(offer(format!("no sampled thread has the name or id `{name}`"), &names));
    }
    if let Some(pid) = args.pids.iter().find(|&&pid| all().all(|thread| thread.pid != pid)) {
        let fix = "`--by process` lists those that were.";
        return Err(Failure::usage(format!("process {pid} was not sampled\n{fix}")));
    }
    let chosen = |thread: &Thread| {
        (args.threads.is_empty() || args.threads.iter().any(|name| is(thread, name)))
            && (args.pids.is_empty() || args.pids.contains(&thread.pid))
    };
    Ok(profile.threads.iter().filter(|(_, thread)| chosen(thread)).map(|(id, _)| id).collect())
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

fn offer(problem: String, names: &[&str]) -> Failure {
    let mut lines = vec![format!("{problem}; choose from:")];
    lines.extend(names.iter().take(SUGGESTIONS).map(|it| perfmon::text::for_terminal(it).into()));
    if names.len() > SUGGESTIONS {
        lines.push(format!("and {} more", names.len() - SUGGESTIONS));
    }
    Failure::usage(lines.join("\n"))
}

/// Seconds as `FROM..TO`, or with perf's comma, or a dash, as nanoseconds.
fn time_range(text: &str) -> Result<Range<u64>, &'static str> {
    const FORM: &str = "give seconds from the start of the recording, as in 1.5..2, 3.. or ..0.5";
    let end = |text: &str, open: u64| {
        let text = text.trim();
        let (number, unit) = match text.strip_suffix("ms") {
            Some(number) => (number, 1e6),
            None => (text.strip_suffix('s').unwrap_or(text), 1e9),
        };
        match number.trim().parse::<f64>() {
            _ if text.is_empty() => Ok(open),
            Ok(number) if number >= 0.0 => Ok((number * unit).round() as u64),
            _ => Err(FORM),
        }
    };
    let (from, to) = ["..", ",", "-"].iter().find_map(|mark| text.split_once(mark)).ok_or(FORM)?;
    let range = end(from, 0)?..end(to, u64::MAX)?;
    if range.is_empty() {
        return Err("the range must end after it begins");
    }
    Ok(range)
}

#[cfg(test)]
mod tests {
    use super::time_range;

    #[test]
    fn ranges_are_read_as_people_type_them() {
        for text in ["0.5..2", "0.5,2", ".5-2", " 500 ms .. 2s "] {
            assert_eq!(time_range(text), Ok(500_000_000..2_000_000_000), "{text}");
        }
        assert_eq!(time_range("3.."), Ok(3_000_000_000..u64::MAX));
        assert_eq!(time_range("..1"), Ok(0..1_000_000_000));
        for text in ["1", "2..1", "a..b", "nan..1", "-1..2", "0,5,1"] {
            assert!(time_range(text).is_err(), "{text}");
        }
    }
}
