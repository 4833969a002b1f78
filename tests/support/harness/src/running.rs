//! Running programs, and reading what they print.

use serde_json::Value;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// A process that is killed when this is dropped, so that a failed test leaves none behind.
pub struct Running(pub Child);

impl Running {
    /// Starts `command`.
    #[track_caller]
    pub fn new(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `command`, which must end with `status`, and gives its stdout and stderr.
#[track_caller]
pub fn output(command: &mut Command, status: i32) -> (String, String) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{out}{err}");
    (out, err)
}

/// Waits until `holds` says yes, for longer than even a loaded machine should need.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The object on each line of `text`.
pub fn json(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON:\n{text}"));
    text.lines().map(parse).collect()
}

/// The number in a line's `value`.
#[track_caller]
pub fn value(line: &Value) -> f64 {
    line["value"].as_f64().unwrap_or_else(|| panic!("no value in {line}"))
}

/// Asserts that `text` has `piece` in it.
#[track_caller]
pub fn assert_says(text: &str, piece: &str) {
    assert!(text.contains(piece), "no {piece:?} in:\n{text}");
}
