//! The options that choose events.

use crate::failure::Failure;
use perfmon::linux::{parse_events, EventSpec};

#[derive(clap::Args)]
pub struct EventArgs {
    /// Events, as in `cycles:u,{instructions,branches}`; `cpuperf list` shows them [repeatable]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
}

impl EventArgs {
    /// The events asked for. If there are none, the command's defaults apply.
    pub fn specs(&self) -> Result<Vec<EventSpec>, Failure> {
        Ok(parse_events(&self.events)?)
    }
}
