//! The options that choose events.

use crate::connect::Connector;
use crate::failure::Failure;
use perfmon::linux::{parse_events, Catalog, EventSpec};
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
    /// Also know the events and metrics in a vendor's JSON file, or in a directory of them [repeatable]
    #[arg(long = "event-file", value_name = "PATH")]
    event_files: Vec<PathBuf>,
}

impl EventArgs {
    /// The events asked for, and the catalog that they came from. If there are none, the command's
    /// defaults apply.
    pub fn specs(&self, connector: &Connector) -> Result<(Vec<EventSpec>, Catalog), Failure> {
        let (parsed, mut catalog) = self.parse(connector)?;
        Ok((catalog.expand(parsed)?, catalog))
    }

    /// The events as typed, and the catalog that is to expand them.
    pub fn parse(&self, connector: &Connector) -> Result<(Vec<EventSpec>, Catalog), Failure> {
        Ok((parse_events(&self.events)?, self.files.catalog(connector)?))
    }
}

impl EventFileArgs {
    pub fn catalog(&self, connector: &Connector) -> Result<Catalog, Failure> {
        Ok(Catalog::with_files(connector.chooser(), &self.event_files)?)
    }
}
