//! `cpuperf stat`.

use crate::connect::Connector;
use crate::event_args::EventArgs;
use crate::failure::{Failure, Outcome};
use crate::target::TargetArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    events: EventArgs,
    #[command(flatten)]
    target: TargetArgs,
}

pub fn run(_: Args, connector: &Connector) -> Outcome {
    connector.connect()?;
    Err(Failure::internal("this build cannot count"))
}
