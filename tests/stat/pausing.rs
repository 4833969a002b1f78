//! `-D` and `--control`.

use crate::{assert_near, gap, value, Bench};
use test_support::output;

const CONTROL: &str = "-D -1 --control fifo:ctl,ack";

fn with_fifos(bench: Bench) -> Bench {
    bench.scratch.compile("controlled.c", &[]);
    output(bench.scratch.command("mkfifo").args(["-m666", "ctl", "ack"]), 0);
    bench
}

#[test]
fn a_program_written_for_perf_has_its_5000_faults_counted() {
    for bench in Bench::each_user().map(with_fifos) {
        for rounds in [1, 100] {
            let line = &bench.json(&format!("-e faults {CONTROL} -- ./controlled {rounds}"))[0];
            assert_near(value(line), 5000, 50);
            let gaps = line["gaps"].as_array().unwrap();
            let pauses = Vec::from_iter(gaps.iter().filter(|gap| gap["kind"] == "paused"));
            assert_eq!(pauses.len(), rounds + 1);
            // The program sleeps for 200 ms, and all of that while paused.
            let paused: u64 = pauses.iter().map(|gap| gap["amount"].as_u64().unwrap()).sum();
            let end = pauses.iter().map(|gap| gap["to"].as_f64().unwrap()).fold(0.0, f64::max);
            let elapsed = line["elapsed"].as_f64().unwrap();
            assert!(
                paused > 200_000_000 && (elapsed + paused as f64 / 1e9 - end).abs() < 1e-6,
                "{line}"
            );
            let off_cpu = gap(line, "off-cpu").unwrap();
            assert_near(off_cpu["total"].as_i64().unwrap(), (elapsed * 1e9) as i64, 1000);
        }
    }
}

#[test]
fn perf_counts_the_same_for_that_program() {
    let Some(bench) = Bench::own().map(with_fifos) else { return };
    let words = format!("stat -x, -o out -e faults {CONTROL} -- ./controlled");
    if !test_support::has_program("perf") {
        return;
    }
    let ran = bench.scratch.command("perf").args(words.split(' ')).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    let out = std::fs::read_to_string(bench.scratch.join("out")).unwrap();
    let faults = out.lines().find_map(|line| line.split_once(",,faults")?.0.parse().ok());
    assert_near(faults.unwrap(), 5000, 50);
}

#[test]
fn a_delay_leaves_the_warm_up_out() {
    let Some(bench) = Bench::own() else { return };
    // The intervals show when the delay is over, however slow the machine is.
    let script = "./known_work pages 3000; until grep -q value.:[0-9] out; do sleep 0.05; done; \
                  ./known_work pages 50000";
    bench.run_script("--json -o out -I 50 --summary -e faults -D 1500", script).expect(0);
    let lines = test_support::json(&std::fs::read_to_string(bench.scratch.join("out")).unwrap());
    assert!(lines[0]["value"].is_null() && lines[0]["elapsed"] == 0.0, "{}", lines[0]);
    let total = lines.last().unwrap();
    assert_near(value(total), 51_000, 1000);
    let pause = gap(total, "paused").unwrap();
    assert!(pause["from"] == 0.0 && pause["to"].as_f64() >= Some(1.5), "{total}");
}

#[test]
fn a_run_that_was_never_resumed_has_no_count() {
    let Some(bench) = Bench::own() else { return };
    let line = &bench.json("-e faults -D 100000 -- true")[0];
    assert!(line["value"].is_null() && line["reason"].to_string().contains("paused"), "{line}");
}

#[test]
fn stop_ends_the_run_and_an_unknown_command_is_answered_and_noted() {
    let Some(bench) = Bench::own().map(with_fifos) else { return };
    let script = "echo enable cycles >ctl; head -c5 ack; echo stop >ctl; exec sleep 99";
    let ran = bench.run_script("--all-notes -e faults --control fifo:ctl,ack", script);
    assert_eq!(ran.says("`enable cycles` was ignored").says("`stop` came").stdout, "ack\n\0");
}

#[test]
fn bad_schedules_are_refused_before_the_command_runs() {
    let Some(bench) = Bench::own() else { return };
    for (words, cause) in [
        ("-D -1", "add --control"),
        ("-D soon", "whole milliseconds"),
        ("--control ctl", "fifo:CTL"),
        ("--control fifo:missing", "mkfifo"),
        ("--control fifo:known_work", "not a FIFO"),
    ] {
        assert_eq!(bench.run(&format!("{words} -- echo ran")).expect(2).says(cause).stdout, "");
    }
}
