//! System counters, metrics, event files, `list` and `info`, on the machine at hand.

mod describing;
mod naming;
mod system;

use serde_json::Value;
use std::process::Command;
use test_support::Scratch;

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");
const VENDOR_FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/events/data/vendor.json");

/// Runs `command`, which must end with `status`, and gives its stdout and stderr.
#[track_caller]
fn output(command: &mut Command, status: i32) -> (String, String) {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}{err}");
    (out, err)
}

/// The tool, with `words` split at spaces.
fn cpuperf(scratch: &Scratch, words: &str) -> Command {
    let mut command = scratch.command(CPUPERF);
    command.args(words.split_whitespace());
    command
}

fn json(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{text}")))
        .collect()
}

#[track_caller]
fn value(line: &Value) -> f64 {
    line["value"].as_f64().unwrap_or_else(|| panic!("no value in {line}"))
}

#[track_caller]
fn assert_says(text: &str, piece: &str) {
    assert!(text.contains(piece), "no {piece:?} in:\n{text}");
}
