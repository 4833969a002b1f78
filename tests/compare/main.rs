//! `cpuperf compare` and `stat -r`, on real programs. They are judged on page faults, which other
//! load on the machine does not change.

mod baseline;
mod changes;
mod hyperfine;
mod repeat;
mod running;

use serde_json::Value;
use std::process::Command;
use test_support::Scratch;

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");
const USUAL: &str = "./known_work pages 2500";
const A_FIFTH_MORE: &str = "./known_work pages 3000";

/// A scratch directory that holds `./known_work`.
struct Bench(Scratch);

impl Bench {
    fn new() -> Option<Self> {
        let scratch = test_support::has_perf().then(Scratch::new)?;
        scratch.compile("known_work.c", &[]);
        Some(Self(scratch))
    }

    /// `cpuperf` with `words`, which are split at spaces, and then `commands`.
    fn cpuperf(&self, words: &str, commands: &[&str]) -> Ran {
        Ran::of(self.0.command(CPUPERF).args(words.split(' ')).args(commands))
    }

    fn compare(&self, flags: &str, commands: &[&str]) -> Ran {
        self.cpuperf(&format!("compare --all-notes {flags}"), commands)
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.join(name)).unwrap()
    }
}

#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        Self { status: output.status.code(), stdout: stdout.unwrap(), stderr: stderr.unwrap() }
    }

    #[track_caller]
    fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?}: {self:#?}");
        self
    }

    /// The first JSON line about `event`.
    #[track_caller]
    fn line(&self, event: &str) -> Value {
        let mut lines = self.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
        lines.find(|line: &Value| line["event"] == event).unwrap_or_else(|| panic!("{self:#?}"))
    }
}

#[track_caller]
fn assert_within(line: &Value, field: &str, range: std::ops::RangeInclusive<f64>) {
    assert!(line[field].as_f64().is_some_and(|it| range.contains(&it)), "{field} in {line}");
}
