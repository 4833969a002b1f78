//! The tool on a real PMU: QEMU's, under Debian's arm64 kernel. `.ci/guest` runs these.
//!
//! That PMU has a cycle counter and six others. Only cycles and instructions count, one of each in
//! a nanosecond, and they are exact only while the guest has one CPU.

mod counting;
mod describing;
mod hotplug;
mod probing;
mod targets;
mod verifying;

use std::path::Path;
use std::process::Command;
use test_support::{assert_says, json, output, skip, value, Scratch};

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
        strip.arg(Path::new(&programs).join("cpuperf")).arg("-o").arg(files.join("cpuperf"));
        output(&mut strip, 0);
        for (name, instructions) in [("short", SHORT), ("long", LONG)] {
            let mut build = Command::new("aarch64-linux-gnu-gcc");
            build.args(["-nostdlib", "-static", "tests/fixtures/workloads/arm_loop.S", "-o"]);
            build.arg(files.join(name)).arg(format!("-DROUNDS={}", (instructions - 4.0) / 2.0));
            output(&mut build, 0);
        }
        Some(Self { files, cpus, has_perf: false })
    }

    /// Runs each shell command in turn, in one boot, and gives what each printed. All must succeed.
    fn run<const N: usize>(&self, commands: [&str; N]) -> [String; N] {
        let script = commands.join("\necho '<next>'\n");
        let mut boot = Command::new("tools/arm64-guest");
        boot.arg(self.files.dir()).args(["env", "NO_COLOR=1", "sh", "-ec", &script]);
        boot.env("ARM64_GUEST_SMP", self.cpus.to_string()).env("ARM64_GUEST_TIMEOUT", "600");
        let (text, _) =
            output(boot.env("ARM64_GUEST_PERF", u8::from(self.has_perf).to_string()), 0);
        println!("{text}");
        Vec::from_iter(text.split("<next>\n").map(String::from)).try_into().unwrap()
    }
}

#[track_caller]
fn assert_within(value: f64, expected: f64, share: f64) {
    assert!((value / expected - 1.0).abs() <= share, "{value} is not within {share} of {expected}");
}
