//! System counters, metrics, event files, `list` and `info`, on the machine at hand.

mod describing;
mod naming;
mod probes;
mod system;

use serde_json::Value;
use std::process::Command;
use test_support::{assert_says, json, output, value, Scratch};

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");
const VENDOR_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/vendor-events.json");

/// The tool, with `words` split at spaces.
fn cpuperf(scratch: &Scratch, words: &str) -> Command {
    let mut command = scratch.command(CPUPERF);
    command.args(words.split_whitespace());
    command
}
