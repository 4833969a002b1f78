//! The options that choose events.

#[derive(clap::Args)]
pub struct EventArgs {
    /// Events, as in `cycles:u,{instructions,branches}`; `cpuperf list` shows them [repeatable]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
}
