//! The options that choose events.

use crate::failure::Failure;
use perfmon::linux::{parse_events, EventSpec, VendorEvents};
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
        Ok(specs)
    }
}

impl EventFileArgs {
    pub fn load(&self) -> Result<VendorEvents, Failure> {
        let mut events = VendorEvents::default();
        self.event_files.iter().try_for_each(|path| events.load(path))?;
        Ok(events)
    }
}
