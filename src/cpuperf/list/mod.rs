//! `cpuperf list`: the events and metrics, and whether this user can count each.

mod print;

use crate::connect::Connector;
use crate::event_args::{glob_matches, EventFileArgs};
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::probe::{self, Verdict};
use perfmon::linux::metrics::{self, Metric};
use perfmon_abi::Refusal;
use perfmon_linux::{nearest_name, Listed, Machine};

#[derive(clap::Args)]
pub struct Args {
    /// A section (hardware, software, system, pmu, vendor, metric, fuchsia, gator, tracepoint), or
    /// text to find in names and descriptions, where * stands for anything
    pattern: Option<String>,

    /// Show only what this user can count now
    #[arg(long)]
    available: bool,

    /// Print one JSON object a line
    #[arg(short, long)]
    json: bool,

    /// Print gator's counters XML: those of its counters that this user can count now
    #[arg(long, conflicts_with = "json")]
    xml: bool,

    #[command(flatten)]
    files: EventFileArgs,
}

/// In the order shown.
const SECTIONS: [&str; 9] =
    ["hardware", "software", "system", "pmu", "vendor", "metric", "fuchsia", "gator", "tracepoint"];

struct Entry {
    listed: Listed,
    /// The names that must all open, or why there are none.
    needs: Result<Vec<String>, Refusal>,
    metric: Option<&'static Metric>,
    verdict: Verdict,
}

impl From<Listed> for Entry {
    fn from(listed: Listed) -> Self {
        let needs = Ok(vec![listed.stand_in.clone()]);
        Self { listed, needs, metric: None, verdict: Verdict::default() }
    }
}

pub fn run(args: Args, connector: &Connector) -> Outcome {
    let machine = Machine::host();
    let filter = Filter::new(args.pattern.as_deref());
    let mut entries = catalog(&args, &machine)?;
    let mut notes = Vec::new();
    if !args.xml && filter.may_match_tracepoints() {
        match machine.tracepoints() {
            // There are thousands, which would bury the rest.
            Ok(all) if args.pattern.is_none() && !args.json => {
                notes.push(format!("`cpuperf list tracepoint` shows the {} tracepoints", all.len()))
            }
            Ok(all) => entries.extend(all.into_iter().map(Entry::from)),
            Err(refusal) => notes.push(format!("tracepoints are not listed: {refusal}")),
        }
    }
    let (mut entries, others): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| filter.matches(&entry.listed));
    if let (true, Some(pattern)) = (entries.is_empty(), &args.pattern) {
        let names = others.iter().map(|entry| &*entry.listed.name).chain(SECTIONS);
        let near = nearest_name(pattern, names).filter(|near| near != pattern);
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        notes.insert(0, format!("nothing matches `{pattern}`{hint}"));
    }
    if args.xml {
        entries.retain(|entry| print::gator_name(&entry.listed).is_some());
    }
    judge(&mut entries, connector)?;
    entries.retain(|entry| entry.verdict.refusal.is_none() || !(args.available || args.xml));
    entries.sort_by_key(|entry| SECTIONS.iter().position(|s| *s == entry.listed.section));

    if args.xml && entries.is_empty() {
        return Err(Failure::internal(
            "none of gator's counters can be counted; see `cpuperf info`",
        ));
    }
    Output::stdout().print(|out| match (args.json, args.xml) {
        (true, _) => print::json(&entries, out),
        (_, true) => print::xml(&entries, out),
        _ => print::table(&entries, out),
    })?;
    Output::stderr().print(|out| notes.iter().try_for_each(|note| out.note(note)))?;
    Ok(0)
}

/// Everything but the tracepoints.
fn catalog(args: &Args, machine: &Machine) -> Result<Vec<Entry>, Failure> {
    let mut entries: Vec<_> = machine.events().into_iter().map(Entry::from).collect();
    let vendor = args.files.load()?;
    for (name, description) in vendor.iter() {
        let translation = vendor.translate(name, machine).unwrap_or_else(|| Ok(name.into()));
        let names: Vec<_> = [name].into_iter().chain(translation.as_deref().ok()).collect();
        let listed = Listed::new("vendor", &names, description);
        entries.push(Entry { needs: translation.map(|name| vec![name]), ..listed.into() });
    }
    for metric in Metric::all() {
        let listed = Listed::new("metric", &[metric.name, metric.family], metric.description);
        entries.push(Entry { metric: Some(metric), ..listed.into() });
    }
    Ok(entries)
}

fn judge(entries: &mut [Entry], connector: &Connector) -> Result<(), Failure> {
    let mut controller = connector.connect()?;
    for entry in entries.iter_mut() {
        if let Some(metric) = entry.metric {
            let mut needs = metrics::events_for(&[metric], &mut *controller);
            entry.needs =
                needs.missing.pop().map_or(Ok(needs.groups.concat()), |(_, why)| Err(why));
        }
    }
    drop(controller);
    let names = entries.iter().flat_map(|entry| entry.needs.iter().flatten());
    let verdicts = probe::verdicts(connector, names.map(String::as_str))?;
    for entry in entries {
        entry.verdict = match &entry.needs {
            Err(refusal) => Verdict::refused(refusal.clone()),
            Ok(names) => {
                let each = names.iter().map(|name| &verdicts[name]);
                let worst =
                    each.clone().max_by_key(|v| (v.refusal.is_some(), v.user_only.is_some()));
                let mut worst = worst.cloned().unwrap_or_default();
                // A metric cannot divide user-mode events by a clock, which includes the kernel.
                if worst.refusal.is_none() && each.into_iter().any(|v| v.user_only.is_none()) {
                    worst.refusal = worst.user_only.take();
                }
                worst
            }
        };
        if let Some(metric) = entry.metric {
            entry.verdict.unit = metric.unit.into();
        }
    }
    Ok(())
}

enum Filter {
    Section(&'static str),
    /// A lower-case glob.
    Text(String),
}

impl Filter {
    fn new(pattern: Option<&str>) -> Self {
        let pattern = pattern.unwrap_or_default().trim().to_lowercase();
        let section = match &*pattern {
            "hw" => "hardware",
            "sw" => "software",
            word => word.strip_suffix('s').unwrap_or(word),
        };
        match SECTIONS.into_iter().find(|known| *known == section) {
            Some(section) => Self::Section(section),
            None => Self::Text(format!("*{pattern}*")),
        }
    }

    fn may_match_tracepoints(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Section("tracepoint"))
    }

    fn matches(&self, listed: &Listed) -> bool {
        let mut texts = [&listed.name, &listed.description].into_iter().chain(&listed.aliases);
        match self {
            Self::Section(section) => listed.section == *section,
            Self::Text(glob) => texts.any(|text| glob_matches(glob, &text.to_lowercase())),
        }
    }
}
