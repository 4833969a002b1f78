//! Reading perf's files, and `script`, through the real program.

mod beside_perf;
mod corpus;
mod damage;
mod names;
#[allow(dead_code)]
#[path = "../fuzz/src/perf_file.rs"]
mod perf_file;
mod records;
mod script;

use serde_json::Value;
use test_support::{has_perf, output, Scratch};

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");

/// A directory that is also the home, and so has perf's build-id cache.
struct Place(Scratch);

impl Place {
    /// One in which `perf.data` has these bytes.
    fn with(bytes: &[u8]) -> Self {
        let place = Self(Scratch::new());
        place.write("perf.data", bytes);
        place
    }

    /// One with `./ten_functions`, if perf is installed and can record here.
    fn for_recording() -> Option<Self> {
        (test_support::has_program("perf") && has_perf()).then(|| {
            let scratch = Scratch::new();
            let flags = ["-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"];
            scratch.compile("ten_functions.c", &flags);
            Self(scratch)
        })
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.join(name), bytes).unwrap();
    }

    /// Runs a line of shell, in which `cpuperf` is the program under test.
    fn run(&self, line: &str, status: i32) -> (String, String) {
        let mut shell = self.0.command("bash");
        let line = format!("set -eo pipefail; cpuperf() {{ \"$CPUPERF\" \"$@\"; }}; {line}");
        shell.args(["-c", &line]).env("CPUPERF", CPUPERF).env("HOME", self.0.dir());
        output(shell.env_remove("PERF_BUILDID_DIR").env_remove("DEBUGINFOD_URLS"), status)
    }

    fn text(&self, line: &str) -> String {
        self.run(line, 0).0
    }

    /// The lines that `line` prints, with one space between words, and none that is empty.
    fn lines(&self, line: &str) -> Vec<String> {
        let tidy = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        self.text(line).lines().map(tidy).filter(|line| !line.is_empty()).collect()
    }

    fn report(&self, options: &str) -> Value {
        serde_json::from_str(&self.text(&format!("cpuperf report --json {options}"))).unwrap()
    }
}

fn gap<'a>(report: &'a Value, kind: &str) -> Option<&'a Value> {
    report["gaps"].as_array().unwrap().iter().find(|gap| gap["kind"] == kind)
}

fn function<'a>(report: &'a Value, name: &str) -> Option<&'a Value> {
    report["functions"].as_array().unwrap().iter().find(|row| row["name"] == name)
}

/// The percentage of `event` that each of `rows` has itself.
fn shares<'a>(rows: &'a Value, event: &str) -> Vec<(&'a str, f64)> {
    let own = |row: &Value| row["counters"][event]["self"].as_f64().unwrap();
    let rows = rows.as_array().unwrap();
    let whole: f64 = rows.iter().map(own).sum();
    rows.iter().map(|row| (row["name"].as_str().unwrap(), 100.0 * own(row) / whole)).collect()
}

/// The rows of `perf report --sort KEY`, for each event that has samples.
fn perfs_shares(place: &Place, key: &str) -> Vec<(String, Vec<(String, f64)>)> {
    let options =
        "-f --stdio --no-children --no-group --no-branch-stack --no-itrace -g none -w 8,200";
    let mut events = Vec::<(String, Vec<_>)>::new();
    for line in place.lines(&format!("perf report -i perf.data {options} --sort {key}")) {
        if let Some((_, event)) = line.split_once('\'').filter(|_| line.starts_with("# Samples")) {
            events.push((event.trim_end_matches('\'').into(), Vec::new()));
        } else if let Some((share, name)) = line.split_once("% ").filter(|_| !line.starts_with('#'))
        {
            events.last_mut().unwrap().1.push((name.into(), share.parse().unwrap()));
        }
    }
    events.retain(|(_, rows)| !rows.is_empty());
    events
}
