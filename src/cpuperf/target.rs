//! The options that say what to measure, and for how long.

use perfmon_abi::extended::MAX_SCOPE_ENTRIES;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;

#[derive(clap::Args)]
pub struct TargetArgs {
    /// Measure everything on every CPU
    #[arg(short, long)]
    all_cpus: bool,

    /// Measure everything on these CPUs, as in `0,2-3`
    #[arg(short = 'C', long = "cpu", value_name = "LIST", value_parser = cpu_list)]
    cpus: Option<BTreeSet<u32>>,

    /// Measure running processes, with all their threads
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["all_cpus", "cpus"])]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pids: Vec<u32>,

    /// Stop after this many seconds
    #[arg(long, value_name = "S", value_parser = seconds)]
    duration: Option<Duration>,

    /// The command to measure; with -a, -C or -p, it only sets how long to measure
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

fn cpu_list(text: &str) -> Result<BTreeSet<u32>, String> {
    let number = |text: &str| match text.trim().parse::<u32>() {
        Ok(cpu) if (cpu as usize) < MAX_SCOPE_ENTRIES => Ok(cpu),
        _ => Err(format!("CPUs are numbers below {MAX_SCOPE_ENTRIES}, listed as in 0,2-3")),
    };
    let mut cpus = BTreeSet::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first)?, number(last)?);
        if first > last {
            return Err(format!("the range runs backwards; write {last}-{first}"));
        }
        cpus.extend(first..=last);
    }
    Ok(cpus)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .filter(|seconds| (1e-6..=1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("give a positive number of seconds up to 1e9, such as 5 or 0.25")
}
