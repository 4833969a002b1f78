//! `cpuperf list`: the events and metrics, and whether this user can count each.

mod print;

use crate::connect::Connector;
use crate::event_args::EventFileArgs;
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use perfmon::gap;
use perfmon::linux::{CatalogEntry, Listing};
use perfmon_abi::suggest;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf list --available  What this user can count now
  cpuperf list metric       What `stat -M` takes on this CPU
  cpuperf list 'sched:*'    The scheduler's tracepoints")]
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

pub fn run(args: Args, connector: &Connector) -> Outcome {
    let mut catalog = args.files.catalog(connector)?;
    let filter = Filter::new(args.pattern.as_deref());
    let mut entries = catalog.list(Listing::Events)?;
    if !args.xml && filter.may_match("vendor") {
        entries.extend(catalog.list_vendor_events()?);
    }
    if !args.xml && filter.may_match("metric") {
        entries.extend(catalog.list_metrics()?);
    }
    let mut notes = Vec::new();
    if !args.xml && filter.may_match("tracepoint") {
        match catalog.list(Listing::Tracepoints) {
            // There are thousands, which would bury the rest.
            Ok(all) if args.pattern.is_none() && !args.json => {
                notes.push(format!("`cpuperf list tracepoint` shows the {} tracepoints", all.len()))
            }
            Ok(all) => entries.extend(all),
            Err(refusal) => notes.push(format!("tracepoints are not listed: {refusal}")),
        }
    }
    let (mut entries, others): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| filter.matches(entry));
    if let (true, Some(pattern)) = (entries.is_empty(), &args.pattern) {
        let names = others.iter().map(|entry| &*entry.listed.name).chain(SECTIONS);
        let near = suggest::nearest(pattern, names).filter(|near| near != pattern);
        let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        notes.insert(0, format!("nothing matches `{pattern}`{hint}"));
    }
    if args.xml {
        entries.retain(|entry| print::gator_name(&entry.listed).is_some());
    }
    catalog.judge(&mut entries)?;
    if matches!(filter, Filter::Section("vendor" | "metric")) {
        let advice = catalog.download_advice()?;
        notes.extend(
            advice.map(|it| format!("only a few of the vendor's names are built in; {it}")),
        );
    }
    notes.extend(gap::notes(&catalog.gaps()));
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

enum Filter {
    Section(&'static str),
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
            None => Self::Text(pattern),
        }
    }

    fn may_match(&self, section: &str) -> bool {
        !matches!(self, Self::Section(other) if *other != section)
    }

    fn matches(&self, entry: &CatalogEntry) -> bool {
        match self {
            Self::Section(section) => entry.listed.section == *section,
            Self::Text(text) => entry.mentions(text),
        }
    }
}
