//! The options that choose events.

use crate::failure::Failure;
use perfmon::linux::{parse_events, EventSpec, VendorEvents};
use perfmon_abi::extended::MAX_PLAN_EVENTS;
use perfmon_linux::Machine;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct EventArgs {
    /// Events, as in `cycles:u,{instructions,branches}`; `cpuperf list` shows them [repeatable]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,

    #[command(flatten)]
    files: EventFileArgs,
}

#[derive(clap::Args)]
pub struct EventFileArgs {
    /// Also know the events in a vendor's JSON file, or in a directory of them [repeatable]
    #[arg(long = "event-file", value_name = "PATH")]
    event_files: Vec<PathBuf>,
}

impl EventArgs {
    /// The events asked for. If there are none, the command's defaults apply.
    pub fn specs(&self) -> Result<Vec<EventSpec>, Failure> {
        let mut specs = parse_events(&self.events)?;
        let (vendor, machine) = (self.files.load()?, Machine::host());
        for spec in &mut specs {
            if let Some(translation) = vendor.translate(&spec.name, &machine) {
                spec.name = translation?;
            } else if let Some(near) = vendor.nearest(&spec.name) {
                // A controller has never heard of the file, so it could not suggest this.
                if !machine.knows(&spec.name) {
                    let typed = &spec.name;
                    let message = format!("no event is called `{typed}`; did you mean `{near}`?");
                    return Err(Failure::usage(message));
                }
            }
        }
        let mut all = Vec::new();
        for spec in specs {
            all.extend(expand(spec, &machine)?);
            if all.len() > MAX_PLAN_EVENTS {
                let cause = format!("the patterns match more than {MAX_PLAN_EVENTS} events");
                return Err(Failure::usage(format!("{cause}; narrow them")));
            }
        }
        Ok(all)
    }
}

/// The tracepoints that a name such as `sched:sched_wake*` matches. Any other name stands.
fn expand(spec: EventSpec, machine: &Machine) -> Result<Vec<EventSpec>, Failure> {
    if !spec.name.contains('*') {
        return Ok(vec![spec]);
    }
    let tracepoints = machine.tracepoints()?.into_iter().map(|listed| listed.name);
    let matching = tracepoints.filter(|name| glob_matches(&spec.name, name)).map(|name| {
        let mut one = spec.clone();
        (one.label, one.name) = (spec.label.replacen(&spec.name, &name, 1), name);
        one
    });
    Some(Vec::from_iter(matching)).filter(|specs| !specs.is_empty()).ok_or_else(|| {
        let cause = format!("no tracepoint matches `{}`", spec.name);
        Failure::usage(format!("{cause}; see `cpuperf list tracepoint`"))
    })
}

/// Whether all of `text` matches `pattern`, in which each `*` stands for anything.
pub fn glob_matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let rest = text.strip_prefix(pieces.next().unwrap_or_default());
    let Some(last) = pieces.next_back() else { return rest == Some("") };
    let rest = rest.and_then(|rest| rest.strip_suffix(last));
    rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}

impl EventFileArgs {
    pub fn load(&self) -> Result<VendorEvents, Failure> {
        let mut events = VendorEvents::default();
        self.event_files.iter().try_for_each(|path| events.load(path))?;
        Ok(events)
    }
}
