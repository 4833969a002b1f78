//! `cpuperf record`, run on programs whose behaviour is known, and the file that it writes.

mod accounting;
mod annotate;
mod endings;
mod file;
mod generated;
mod identity;
mod late_names;
mod library;
mod names;
mod perf_flags;
mod random_programs;
mod runtimes;
mod segments;
mod stacks;
mod tables;
mod targets;
mod top;
mod wall;

use cpuperf_profile::model::{Profile, Sample};
use std::fs::File;
use std::process::{Child, Command, Output, Stdio};
use test_support::{wait_until, Scratch};

const CPUPERF: &str = env!("CARGO_BIN_EXE_cpuperf");
const RECORDING: &str = "cpuperf.rec";

/// A directory with `./scenes` in it.
fn scenes(flags: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    scratch
        .compile("scenes.c", &[&["-fno-builtin", "-fomit-frame-pointer", "-ldl"], flags].concat());
    scratch
}

/// Adds `record` and `words`, which are split at spaces. Unless they name events, the timebase is
/// a clock. `cycles`, the default where there is a PMU, starts with a burst of samples that weigh
/// next to nothing, and these tests count samples.
fn recording(mut cpuperf: Command, words: &str) -> Command {
    cpuperf.arg("record");
    if !words.split(' ').any(|word| word == "-e") {
        cpuperf.args(["-e", "cpu-clock"]);
    }
    cpuperf.args(words.split(' '));
    cpuperf
}

/// `cpuperf record` as an ordinary user.
fn unprivileged(scratch: &Scratch, words: &str) -> Command {
    recording(scratch.unprivileged(CPUPERF), words)
}

fn privileged(scratch: &Scratch, words: &str) -> Command {
    recording(scratch.command(CPUPERF), words)
}

fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
    output
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

fn try_load(scratch: &Scratch) -> Option<Profile> {
    cpuperf_profile::file::read(File::open(scratch.join(RECORDING)).ok()?).ok()
}

fn load(scratch: &Scratch) -> Profile {
    try_load(scratch).expect("a readable recording")
}

fn record_with(scratch: &Scratch, command: &mut Command) -> Profile {
    succeed(command);
    let profile = load(scratch);
    assert!(profile.facts.complete);
    profile
}

fn record(scratch: &Scratch, words: &str) -> Profile {
    record_with(scratch, &mut unprivileged(scratch, words))
}

/// A process that is ended with the test.
struct Running(Child);

impl Running {
    fn new(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A sample's called functions, outermost first, as in `;main;outer;heavy;`. One that is cut short
/// begins `...;`.
fn stack(profile: &Profile, sample: &Sample) -> String {
    let frames = profile.frames_of(sample.stack).map(|frame| profile.frames[frame]);
    let called = frames.filter(|frame| !frame.inlined);
    let mut names: Vec<_> = called.map(|frame| &*profile.functions[frame.function].name).collect();
    names.push(if profile.stacks[sample.stack].cut_short { "..." } else { "" });
    names.reverse();
    names.join(";") + ";"
}

/// The stack of each sample of the timebase.
fn stacks(profile: &Profile) -> Vec<String> {
    let samples = profile.samples().filter(|(sample, _)| sample.event == 0);
    samples.map(|(sample, _)| stack(profile, sample)).collect()
}

/// Asserts that of the many stacks that have `leaf`, 99% are whole and have all of `callers`.
#[track_caller]
fn assert_callers(profile: &Profile, leaf: &str, callers: &[&str]) {
    let all = stacks(profile);
    let found: Vec<_> = all.iter().filter(|stack| stack.contains(leaf)).collect();
    assert!(found.len() >= 20, "{} of {} have {leaf}: {:?}", found.len(), all.len(), all.last());
    let is_right =
        |stack: &str| stack.starts_with(';') && callers.iter().all(|it| stack.contains(it));
    let wrong: Vec<_> = found.iter().filter(|stack| !is_right(stack)).collect();
    assert!(wrong.len() * 100 <= found.len(), "{} of {}: {}", wrong.len(), found.len(), wrong[0]);
}

fn count(profile: &Profile, part: &str) -> usize {
    stacks(profile).iter().filter(|stack| stack.contains(part)).count()
}

/// The weight of `event` in stacks that have `part`.
fn weight(profile: &Profile, event: usize, part: &str) -> u64 {
    let samples = profile.samples().filter(|(sample, _)| stack(profile, sample).contains(part));
    samples.map(|(_, weights)| weights[event]).sum()
}

#[track_caller]
fn assert_caveat(profile: &Profile, part: &str) {
    let caveats = profile.facts.caveats();
    assert!(caveats.iter().any(|caveat| caveat.contains(part)), "{caveats:#?}");
}
