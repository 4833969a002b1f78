//! The tool on a real PMU: QEMU's, under Debian's arm64 kernel. `.ci/guest` runs these.
//!
//! That PMU has a cycle counter and six others. Only cycles and instructions count, one of each in
//! a nanosecond, and they are exact only while the guest has one CPU.

mod counting;
mod describing;
mod hotplug;

use serde_json::Value;
use std::path::Path;
use std::process::Command;
use test_support::{skip, Scratch};

/// The user-mode instructions of `./short` and `./long`.
const SHORT: f64 = 2_000_004.0;
const LONG: f64 = 200_000_004.0;

/// A machine to boot, and the files that it will find in its working directory.
struct Guest {
    files: Scratch,
    cpus: u32,
    has_perf: bool,
}

impl Guest {
    fn new(cpus: u32) -> Option<Self> {
        let Some(programs) = std::env::var_os("CPUPERF_GUEST_PROGRAMS") else {
            skip("pmu", "the Arm guest needs a cross build; run .ci/guest");
            return None;
        };
        let files = Scratch::new();
        let mut strip = Command::new("aarch64-linux-gnu-strip");
        succeed(
            strip.arg(Path::new(&programs).join("cpuperf")).arg("-o").arg(files.join("cpuperf")),
        );
        for (name, instructions) in [("short", SHORT), ("long", LONG)] {
            let mut build = Command::new("aarch64-linux-gnu-gcc");
            build.args(["-nostdlib", "-static", "tests/workloads/arm_loop.S", "-o"]);
            succeed(
                build.arg(files.join(name)).arg(format!("-DROUNDS={}", (instructions - 4.0) / 2.0)),
            );
        }
        Some(Self { files, cpus, has_perf: false })
    }

    /// Runs each shell command in turn, in one boot, and gives what each printed. All must succeed.
    fn run<const N: usize>(&self, commands: [&str; N]) -> [String; N] {
        let script = commands.join("\necho '<next>'\n");
        let mut boot = Command::new("tools/arm64-guest");
        boot.arg(self.files.dir()).args(["env", "NO_COLOR=1", "sh", "-ec", &script]);
        boot.env("ARM64_GUEST_SMP", self.cpus.to_string()).env("ARM64_GUEST_TIMEOUT", "600");
        let text = succeed(boot.env("ARM64_GUEST_PERF", u8::from(self.has_perf).to_string()));
        println!("{text}");
        Vec::from_iter(text.split("<next>\n").map(String::from)).try_into().unwrap()
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let (out, err) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {}\n{out}{err}", output.status);
    out.into()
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
fn assert_within(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not within {share} of {expected}");
}

#[track_caller]
fn assert_says(text: &str, piece: &str) {
    assert!(text.contains(piece), "no {piece:?} in:\n{text}");
}
