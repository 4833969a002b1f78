//! Programs of random threads, forks, execs and phases, whose counts are known. Whatever the event
//! and the rate, rows and gaps add up to the total, and no row is above the truth.

use super::*;
use cpuperf_profile::model::Rate;
use perfmon::gap::Kind;
use std::ops::RangeInclusive;
use test_support::{has_tracefs, has_unprivileged_perf};

const PHASES: usize = 4;
const SEEDS: u64 = 4;
/// The most faults that starting a thread or a program takes.
const FAULTS_A_START: u64 = 300;

/// What one function does, over all the times that it runs.
#[derive(Clone, Copy, Default)]
struct Phase {
    runs: u64,
    faults: u64,
    calls: u64,
    nanoseconds: u64,
}

#[derive(Default)]
struct Program {
    phases: [Phase; PHASES],
    /// How many threads, processes and programs begin.
    starts: u64,
}

impl Program {
    /// The words of one thread, for `scripted.c`. Only a main thread may `exec`.
    fn script(&mut self, random: &mut fastrand::Rng, depth: u32, is_main: bool) -> Vec<String> {
        let mut words = Vec::new();
        self.starts += 1;
        for _ in 0..random.u32(3..=5) - depth {
            match random.u32(0..6) {
                kind @ (0..=2) if depth < 2 => {
                    let inner = self.script(random, depth + 1, kind == 0);
                    let verb = if kind == 0 { "fork" } else { "thread" };
                    words.extend([verb.into(), inner.len().to_string()].into_iter().chain(inner));
                }
                3 if is_main => {
                    self.starts += 1;
                    words.push("exec".into());
                }
                _ => {
                    // Sizes vary a hundredfold, so that some phases are shorter than any period.
                    let mut size =
                        |unit: u64| unit * random.u64(0..4) * 10u64.pow(random.u32(0..3));
                    let (faults, calls, rounds) = (size(2), size(1), size(50_000));
                    let number = random.usize(..PHASES);
                    let phase = &mut self.phases[number];
                    (phase.runs, phase.faults) = (phase.runs + 1, phase.faults + faults);
                    phase.calls += calls;
                    let numbers = [number as u64, faults, calls, rounds].map(|it| it.to_string());
                    words.extend(["work".into()].into_iter().chain(numbers));
                }
            }
        }
        words
    }
}

/// Records each seed's program with `options`, and checks every event.
fn check(options: &str, recorder: fn(&Scratch, &str) -> Command) {
    let scratch = Scratch::new();
    scratch.compile("scripted.c", &["-pthread", "-Wl,-z,now"]);
    for seed in 0..SEEDS {
        let mut program = Program::default();
        let words = program.script(&mut fastrand::Rng::with_seed(seed), 0, true);
        let output = succeed(recorder(&scratch, options).arg("./scripted").args(words));
        for line in str::from_utf8(&output.stdout).unwrap().lines() {
            let (phase, time) = line.split_once(' ').unwrap();
            program.phases[phase.parse::<usize>().unwrap()].nanoseconds +=
                time.parse::<u64>().unwrap();
        }
        let profile = load(&scratch);
        for event in 0..profile.facts.events.len() {
            check_event(&profile, event, &program, &format!("seed {seed}, {options}"));
        }
    }
}

fn check_event(profile: &Profile, index: usize, program: &Program, run: &str) {
    let (event, gaps) = (&profile.facts.events[index], profile.facts.gaps());
    let context = format!("{run}: {}: {gaps:#?}", event.name);
    let truth = |phase: &Phase| match &*event.name {
        "cpu-clock" => phase.nanoseconds,
        "page-faults" => phase.faults,
        _ => phase.calls,
    };
    let (total, known) = (event.total.unwrap(), program.phases.iter().map(truth).sum::<u64>());
    let plausible: RangeInclusive<u64> = match &*event.name {
        "cpu-clock" => known * 9 / 10..=u64::MAX,
        "page-faults" => known..=known + program.starts * FAULTS_A_START,
        _ => known..=known,
    };
    assert!(plausible.contains(&total), "{total} for {known}, {context}");

    let weights = || profile.samples().map(|(_, weights)| weights[index]);
    let of_event = gaps.iter().filter(|gap| gap.event.as_ref() == Some(&event.name));
    let signed = |kind, amount: u64| {
        if kind == Kind::Overcounted {
            -i128::from(amount)
        } else {
            amount.into()
        }
    };
    let stated: i128 = of_event.filter_map(|gap| Some(signed(gap.kind, gap.amount?))).sum();
    let sum = i128::from(weights().sum::<u64>()) + stated;
    assert!(sum.abs_diff(total.into()) * 100 <= total.into(), "{sum} of {total}, {context}");

    // A count is carried once at most, and at a period by samples that each weigh just that.
    let is_overcounted =
        gaps.iter().any(|gap| gap.kind == Kind::Overcounted && !gap.is_negligible());
    assert!(!is_overcounted, "{context}");
    if let (Some(Rate::Period(period)), 0) = (profile.facts.rate, index) {
        assert!(weights().all(|weight| weight == period), "{context}");
        let (taken, due) = (profile.facts.samples + profile.facts.lost, total / period);
        assert!(taken <= due && (period > 1 || taken == due), "{taken} of {due}, {context}");
    }

    let (heaviest, cpus) =
        (weights().max().unwrap_or(0), std::thread::available_parallelism().unwrap());
    for (number, phase) in program.phases.iter().enumerate() {
        let (row, truth) = (weight(profile, index, &format!(";phase{number};")), truth(phase));
        // A run's first sample on each CPU may carry what came before it. Threads also pass their
        // parts of a period to each other. A run can fault on its own code and stack.
        let noise = 4.0 * (truth as f64 * heaviest.saturating_sub(1) as f64).sqrt();
        let error =
            phase.runs * (2 + cpus.get() as u64 * heaviest.saturating_sub(1)) + noise as u64;
        assert!(row <= truth + error, "phase{number} has {row} for {truth}, {context}");
        if heaviest == 1 && index == 0 {
            let missing = (total - weights().sum::<u64>()) + profile.facts.cut_short;
            assert!(row + missing >= truth, "phase{number} has {row} for {truth}, {context}");
        }
    }
}

#[test]
fn page_faults_add_up_at_any_rate() {
    if has_unprivileged_perf() {
        for rate in ["", " -F 999", " -c 37"] {
            check(&format!("-e page-faults{rate}"), unprivileged);
        }
    }
}

#[test]
fn a_clock_and_its_follower_add_up() {
    if has_unprivileged_perf() {
        check("-e cpu-clock,page-faults", unprivileged);
    }
}

#[test]
fn a_tracepoint_adds_up_at_any_rate() {
    if has_tracefs() {
        for rate in ["", " -F 999"] {
            check(&format!("-e syscalls:sys_enter_getppid{rate}"), privileged);
        }
    }
}
