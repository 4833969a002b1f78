//! The options that choose samples, which every command that reads a recording has.

use super::names::{distinct, offer, FunctionPattern};
use crate::failure::Failure;
use crate::target::cpu_list;
use cpuperf_profile::analysis::{Filter, Selection};
use cpuperf_profile::model::{Function, Id, Library, Profile, Thread};
use std::collections::BTreeSet;
use std::ops::Range;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Only these seconds of the recording, as in `1.5..2`, `3..` or `..0.5`
    #[arg(long, value_name = "FROM..TO", value_parser = time_range)]
    time: Option<Range<u64>>,

    /// Only these CPUs, as in `0,2-3`
    #[arg(short = 'C', long = "cpu", value_name = "LIST", value_parser = cpu_list)]
    cpus: Option<BTreeSet<u32>>,

    /// Only the threads that have these names or ids
    #[arg(short, long = "thread", visible_alias = "tid", value_name = "THREAD")]
    #[arg(short_alias = 'c', aliases = ["comms", "comm"])]
    threads: Vec<String>,

    /// Only these processes
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',')]
    pids: Vec<u32>,

    /// Only stacks that pass through a function: its name, a part of it, or /a regex/
    #[arg(long, value_name = "FUNCTION", value_parser = FunctionPattern::parse)]
    focus: Vec<FunctionPattern>,

    /// Leave out stacks that pass through a function, named likewise
    #[arg(long, value_name = "FUNCTION", value_parser = FunctionPattern::parse)]
    ignore: Vec<FunctionPattern>,

    /// Only samples that fell in these programs or libraries, as in `libc` or `kernel`
    #[arg(short = 'd', long = "library", aliases = ["dsos", "dso"], value_name = "NAME")]
    libraries: Vec<String>,

    /// Leave out the threads that slept throughout a --wall recording
    #[arg(long)]
    awake: bool,
}

impl FilterArgs {
    /// Leaves in `profiles` only the samples that were asked for. A name must be in at least one.
    pub fn apply<const N: usize>(&self, profiles: [&mut Profile; N]) -> Result<(), Failure> {
        let description = self.description();
        if description.is_empty() {
            return Ok(());
        }
        let filters = self.filters(&profiles.each_ref().map(|profile| &**profile))?;
        for (profile, filter) in profiles.into_iter().zip(filters) {
            filter.apply(profile, &description);
        }
        Ok(())
    }

    /// Whether no filter was given.
    pub fn is_empty(&self) -> bool {
        self.description().is_empty()
    }

    /// The options, much as they were typed.
    fn description(&self) -> String {
        let seconds = |time: u64| match time {
            u64::MAX => String::new(),
            _ => (time as f64 / 1e9).to_string(),
        };
        let time = self.time.iter().map(|it| format!("{}..{}", seconds(it.start), seconds(it.end)));
        let options: [(_, Vec<String>); 7] = [
            ("--time", time.collect()),
            ("--cpu", self.cpus.iter().flatten().map(u32::to_string).collect()),
            ("--thread", self.threads.clone()),
            ("--pid", self.pids.iter().map(u32::to_string).collect()),
            ("--focus", self.focus.iter().map(ToString::to_string).collect()),
            ("--ignore", self.ignore.iter().map(ToString::to_string).collect()),
            ("--library", self.libraries.clone()),
        ];
        let given = options.into_iter().filter(|(_, values)| !values.is_empty());
        let given = given.map(|(flag, values)| format!("{flag} {}", values.join(",")));
        Vec::from_iter(given.chain(self.awake.then(|| "--awake".into()))).join(" ")
    }

    fn filters(&self, profiles: &[&Profile]) -> Result<Vec<Filter>, Failure> {
        self.check_times(profiles)?;
        let threads = self.thread_names(profiles)?;
        let libraries = self.library_names(profiles)?;
        let focus = FunctionPattern::names(&self.focus, profiles)?;
        let ignore = FunctionPattern::names(&self.ignore, profiles)?;
        let is_chosen = |thread: &Thread| {
            (threads.is_empty() || threads.iter().any(|name| is_thread(thread, name)))
                && (self.pids.is_empty() || self.pids.contains(&thread.pid))
        };
        let filter = |profile: &&Profile| {
            let mut filter = Filter::default();
            filter.time.clone_from(&self.time);
            filter.cpus = self.cpus.as_ref().map(|cpus| cpus.iter().copied().collect());
            let parked = if self.awake { parked(profile, &filter)? } else { BTreeSet::new() };
            let chosen =
                profile.threads.iter().filter(|it| is_chosen(it.1) && !parked.contains(&it.0));
            filter.threads = Some(chosen.map(|(id, _)| id).collect());
            filter.focus = (!focus.is_empty()).then(|| functions(profile, &focus));
            filter.ignore = functions(profile, &ignore);
            let named = |library: &Library| libraries.iter().any(|name| is_library(library, name));
            let chosen = profile.libraries.iter().filter(|(_, library)| named(library));
            filter.libraries = (!libraries.is_empty()).then(|| chosen.map(|it| it.0).collect());
            Ok(filter)
        };
        profiles.iter().map(filter).collect()
    }

    fn check_times(&self, profiles: &[&Profile]) -> Result<(), Failure> {
        let mut threads = profiles.iter().flat_map(|profile| profile.threads.iter());
        if (self.time.is_some() || self.cpus.is_some() || !self.pids.is_empty())
            && threads.any(|(_, thread)| thread.pid == Thread::MERGED)
        {
            return Err(Failure::usage(
                "merged recordings have no times, CPUs or ids\nGive one file, or query `export --format parquet`.",
            ));
        }
        for facts in profiles.iter().map(|profile| &profile.facts) {
            if self.cpus.is_some() && !facts.knows_cpus() || self.time.is_some() && facts.untimed {
                return Err(untimed(if self.cpus.is_some() { "on which CPU" } else { "when" }));
            }
            if self.time.as_ref().is_some_and(|time| time.start > facts.duration) {
                return Err(Failure::usage(format!(
                    "--time begins after the recording ends\nGive seconds from its start, up to {:.3}.",
                    facts.duration as f64 / 1e9
                )));
            }
        }
        Ok(())
    }

    fn thread_names(&self, profiles: &[&Profile]) -> Result<Vec<&str>, Failure> {
        let all = || profiles.iter().flat_map(|it| it.threads.iter()).map(|(_, thread)| thread);
        if let Some(pid) = self.pids.iter().find(|&&pid| all().all(|thread| thread.pid != pid)) {
            let fix = "`cpuperf report --by process` lists those that were.";
            return Err(Failure::usage(format!("process {pid} was not sampled\n{fix}")));
        }
        known_names(&self.threads, |name| all().any(|it| is_thread(it, name))).map_err(|name| {
            let names = distinct(all().map(|thread| thread.name.as_str()));
            let failure = offer(format!("no sampled thread has the name or id `{name}`"), &names);
            match name {
                "delta" | "delta-abs" | "ratio" => {
                    failure.and("Unlike perf, diff needs no -c: it shows both.")
                }
                _ if name.contains(char::is_alphanumeric) => failure,
                _ => failure.and(
                    "Unlike perf's, -t is no separator. `cpuperf export --format csv` has those.",
                ),
            }
        })
    }

    fn library_names(&self, profiles: &[&Profile]) -> Result<Vec<&str>, Failure> {
        let all = || profiles.iter().flat_map(|it| it.libraries.iter()).map(|(_, it)| it);
        known_names(&self.libraries, |name| all().any(|it| is_library(it, name))).map_err(|name| {
            offer(
                format!("no library here is called `{name}`"),
                &distinct(all().map(Library::name)),
            )
        })
    }
}

/// The threads that slept throughout the time that `filter` has.
fn parked(profile: &Profile, filter: &Filter) -> Result<BTreeSet<Id<Thread>>, Failure> {
    let mut by_time = Filter::default();
    by_time.time.clone_from(&filter.time);
    let waits = Selection::new(profile, by_time).waits().ok_or_else(|| {
        Failure::usage("--awake needs a file that has waits\n`cpuperf record --wall` keeps them.")
    })?;
    Ok(waits.threads.into_iter().filter(|it| it.is_parked).flat_map(|it| it.ids).collect())
}

/// For a file that does not say `what` of its samples.
pub fn untimed(what: &str) -> Failure {
    Failure::usage(format!(
        "the file does not say {what} each sample was taken\n`cpuperf record` keeps that."
    ))
}

/// The names in `values`, or the first that is unknown. A value is a list with commas only if it is
/// not a name as it stands.
fn known_names(values: &[String], is_known: impl Fn(&str) -> bool) -> Result<Vec<&str>, &str> {
    let mut names = Vec::new();
    for value in values {
        if is_known(value) {
            names.push(value.as_str());
            continue;
        }
        for name in value.split(',').map(str::trim) {
            names.push(Some(name).filter(|name| is_known(name)).ok_or(name)?);
        }
    }
    Ok(names)
}

fn is_thread(thread: &Thread, name: &str) -> bool {
    thread.name == name || name.parse() == Ok(thread.tid)
}

/// By its path or its name. Brackets, and the `.so.6` or `-2.31.so` of a shared one, may be left out.
fn is_library(library: &Library, wanted: &str) -> bool {
    let name = library.name();
    let is_suffix = |rest: &str| {
        let version = |it: &str| it.starts_with(|c: char| c.is_ascii_digit());
        rest.is_empty()
            || name.contains(".so")
                && (rest.starts_with('.') || rest.strip_prefix('-').is_some_and(version))
    };
    library.path == wanted
        || name.strip_prefix(wanted).is_some_and(is_suffix)
        || name.trim_matches(['[', ']']) == wanted
        || library.is_kernel() && wanted.contains("kernel.kallsyms")
}

fn functions(profile: &Profile, names: &BTreeSet<&str>) -> Vec<Id<Function>> {
    let named = profile.functions.iter().filter(|(_, function)| names.contains(&*function.name));
    named.map(|(id, _)| id).collect()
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
