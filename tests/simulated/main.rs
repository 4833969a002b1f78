//! The tool on simulated machines, whose true figures are in [`simulator::workload`].

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

mod counting;
mod every_command;
mod metrics;
mod sampling;
mod simulator;
mod vendor_files;
mod verify;

use serde_json::Value;
use std::process::Command;
use test_support::{has_root, json, output, skip, Scratch};

/// A command that works for some tens of milliseconds.
const WORK: [&str; 3] = ["sh", "-c", "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done"];

/// A simulated machine, and a directory to work in.
struct Simulated {
    /// Its name and options, as in `skylake watchdog`.
    machine: String,
    scratch: Scratch,
}

impl Simulated {
    /// `None` if the test must be skipped.
    fn new(machine: &str) -> Option<Self> {
        if simulator::real_cpus() < 2 {
            skip("cpus", "two core types need two CPUs");
            return None;
        }
        has_root().then(|| Self { machine: machine.into(), scratch: Scratch::new() })
    }

    /// Every machine, with and without the watchdog.
    fn all() -> impl Iterator<Item = Self> {
        let both = |name| ["", " watchdog"].map(|option| format!("{name}{option}"));
        simulator::MACHINES.into_iter().flat_map(both).map_while(|machine| Self::new(&machine))
    }

    fn is(&self, name: &str) -> bool {
        self.machine.starts_with(name)
    }

    /// `cpuperf` with `words`, which are split at spaces. The word `WORK` stands for [`WORK`].
    fn cpuperf(&self, words: &str) -> Command {
        self.with_words(self.scratch.command(std::env::current_exe().unwrap()), words)
    }

    /// The same, as an ordinary user.
    fn unprivileged(&self, words: &str) -> Command {
        self.with_words(self.scratch.unprivileged(std::env::current_exe().unwrap()), words)
    }

    fn with_words(&self, mut command: Command, words: &str) -> Command {
        for word in words.split(' ') {
            if word == "WORK" {
                command.args(WORK)
            } else {
                command.arg(word)
            };
        }
        command.env(simulator::VARIABLE, &self.machine);
        command
    }

    /// The stdout and stderr of a run that must succeed.
    #[track_caller]
    fn run(&self, words: &str) -> (String, String) {
        output(&mut self.cpuperf(words), 0)
    }

    /// The lines of `stat --json` with `options`, on [`WORK`].
    #[track_caller]
    fn stat(&self, options: &str) -> Vec<Value> {
        json(&self.run(&format!("stat --json -o - {options} -- WORK")).0)
    }
}

/// The first of `lines` about `event`.
#[track_caller]
fn line<'a>(lines: &'a [Value], event: &str) -> &'a Value {
    let found = lines.iter().find(|line| line["event"] == event);
    found.unwrap_or_else(|| panic!("no {event} in {lines:#?}"))
}

#[track_caller]
fn assert_near(value: f64, expected: f64, about: impl std::fmt::Display) {
    assert!((value / expected - 1.0).abs() < 0.02, "{about}: {value} is not {expected}");
}
