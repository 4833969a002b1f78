//! `cpuperf stat`, run as users run it, on programs whose counts are known.

mod cgroups;
mod children;
mod counts;
mod endings;
mod honesty;
mod launching;
mod output;
mod pausing;
mod perf_flags;
mod targets;

use serde_json::Value;
use std::process::{Command, Output};
use test_support::{wait_until, Scratch};

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");

/// A scratch directory that holds `./known_work`, and a user to run things as.
struct Bench {
    scratch: Scratch,
    unprivileged: bool,
}

impl Bench {
    /// As the user who runs the tests.
    fn own() -> Option<Self> {
        test_support::has_perf().then(|| Self::new(false))
    }

    fn unprivileged() -> Option<Self> {
        test_support::has_unprivileged_perf().then(|| Self::new(true))
    }

    /// As root and as nobody, if the tests run as root.
    fn each_user() -> impl Iterator<Item = Self> {
        Self::own().into_iter().chain(test_support::is_root().then(Self::unprivileged).flatten())
    }

    fn new(unprivileged: bool) -> Self {
        let scratch = Scratch::new();
        scratch.compile("known_work.c", &[]);
        Self { scratch, unprivileged }
    }

    fn command(&self, program: impl AsRef<std::path::Path>) -> Command {
        if self.unprivileged {
            self.scratch.unprivileged(program)
        } else {
            self.scratch.command(program.as_ref())
        }
    }

    /// `cpuperf stat` with `words`, which are split at spaces.
    fn stat(&self, words: &str) -> Command {
        let mut command = self.command(CPUPERF);
        command.arg("stat").args(words.split_whitespace());
        command
    }

    fn run(&self, words: &str) -> Ran {
        self.stat(words).output().unwrap().into()
    }

    /// `cpuperf stat WORDS -- sh -c SCRIPT`.
    fn run_script(&self, words: &str, script: &str) -> Ran {
        self.stat(words).args(["--", "sh", "-c", script]).output().unwrap().into()
    }

    /// The lines of a run with `--json`, which must succeed.
    fn json(&self, words: &str) -> Vec<Value> {
        self.run(&format!("--json {words}")).expect(0).json()
    }
}

#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    fn json(&self) -> Vec<Value> {
        test_support::json(&self.stderr)
    }
}

#[track_caller]
fn value(line: &Value) -> i64 {
    line["value"].as_i64().unwrap_or_else(|| panic!("no count in {line}"))
}

fn gap<'a>(line: &'a Value, kind: &str) -> Option<&'a Value> {
    line["gaps"].as_array()?.iter().find(|gap| gap["kind"] == kind)
}

fn sum<'a>(lines: impl IntoIterator<Item = &'a Value>) -> i64 {
    lines.into_iter().map(value).sum()
}

/// Whether a line of a software event says that it was counted all the time. Before Linux 6.2, a
/// split count can take a little of each context switch for sharing.
fn ran_throughout(running: f64) -> bool {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let version = release.split(['.', '-']).take(2).map(|number| number.parse::<u32>().unwrap());
    running == 1.0 || (version.lt([6, 2]) && running > 0.98)
}

#[track_caller]
fn assert_near(value: i64, expected: i64, margin: i64) {
    assert!((value - expected).abs() <= margin, "{value} is not {expected} within {margin}");
}
