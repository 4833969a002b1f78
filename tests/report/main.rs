//! `report`, `export` and `diff`, through the real program. `readers.py` and `browser.cjs` read
//! the exports back with other projects' readers; `.ci/exports` runs them.

mod diff;
mod export;
mod filters;
mod gaps;
mod growth;
mod keys;
mod large;
mod pprof;
mod report;
mod several;
mod synthetic;
mod waits;

use cpuperf_profile::{file, model::Profile};
use serde_json::Value;
use std::process::Output;
use test_support::Scratch;

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");

/// A directory in which `cpuperf.rec` is a recording.
struct Place(Scratch);

impl Place {
    fn with(profile: &Profile) -> Self {
        let place = Self(Scratch::new());
        place.save(file::DEFAULT_PATH, profile);
        place
    }

    fn hostile() -> Self {
        Self::with(&synthetic::hostile(600))
    }

    fn save(&self, name: &str, profile: &Profile) {
        let mut bytes = Vec::new();
        file::write(profile, &mut bytes).unwrap();
        std::fs::write(self.0.join(name), bytes).unwrap();
    }

    fn run(&self, args: &str) -> Output {
        self.0.command(CPUPERF).args(args.split(' ')).output().unwrap()
    }

    fn bytes(&self, args: &str) -> Vec<u8> {
        let output = self.run(args);
        assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn text(&self, args: &str) -> String {
        String::from_utf8(self.bytes(args)).unwrap()
    }

    fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.text(args)).unwrap()
    }

    /// The message of a command that must be refused as bad usage or input.
    fn refusal(&self, args: &str) -> String {
        let output = self.run(args);
        assert_eq!((output.status.code(), &*output.stdout), (Some(2), &[][..]), "{args}");
        String::from_utf8(output.stderr).unwrap()
    }
}

fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let row = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
    row.unwrap_or_else(|| panic!("no {name} in {rows}"))
}

/// The lines below the heading, with one space between cells.
fn table(text: &str) -> Vec<String> {
    let lines = text.split_once("\n\n").unwrap().1.lines();
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

fn assert_inert(text: &str) {
    let acts = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    assert!(!text.contains(acts), "{text:?}");
}
