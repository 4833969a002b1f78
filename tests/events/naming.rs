use super::*;
use std::path::Path;
use test_support::{has_perf, has_root, has_tracefs, skip};

#[test]
fn a_metric_is_its_formula_over_its_events() {
    if !has_root() {
        return;
    }
    let lines = json(&output(&mut cpuperf(&Scratch::new(), "stat --json -M Memory true"), 0).1);
    let [faults, clock, rate] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!((&rate["event"], &rate["kind"]), (&"fault-rate".into(), &"metric".into()));
    assert!((value(rate) * value(clock) / 1e9 - value(faults)).abs() < 1e-6, "{lines:?}");
}

#[test]
fn a_metric_has_a_value_or_a_reason() {
    if !has_perf() {
        return;
    }
    let words = "stat --json -e faults -M ipc,topdown true";
    let lines = json(&output(&mut cpuperf(&Scratch::new(), words), 0).1);
    for name in ["ipc", "retiring", "backend-bound"] {
        let line = lines.iter().find(|line| {
            line["event"].as_str().unwrap().contains(name) && line["kind"] == "metric"
        });
        assert_ne!(line.unwrap()["value"].is_number(), line.unwrap()["reason"].is_string());
    }
}

#[test]
fn a_star_stands_for_every_tracepoint_that_matches() {
    if !has_tracefs() {
        return;
    }
    let stat = |events, status| {
        output(&mut cpuperf(&Scratch::new(), &format!("stat --json -e {events} true")), status).1
    };
    let lines = json(&stat("syscalls:*_getppid:u", 0));
    let labels = Vec::from_iter(lines.iter().map(|line| line["event"].clone()));
    assert_eq!(labels, ["syscalls:sys_enter_getppid:u", "syscalls:sys_exit_getppid:u"]);
    assert_says(&stat("syscalls:*_getppi", 2), "no tracepoint matches");
    assert_says(&stat("*", 2), "more than 512");
}

#[test]
fn slips_are_usage_errors_with_a_suggestion() {
    let scratch = Scratch::new();
    std::fs::write(scratch.join("cut.json"), "[{\n\"EventName\"").unwrap();
    for (words, piece) in [
        ("stat -M icp", "did you mean `ipc`?"),
        ("stat -e Linux_net_rxx", "did you mean `Linux_net_rx`?"),
        ("stat -e stalls.memroy", "did you mean `STALLS.MEMORY`?"),
        ("record -e stalls.memroy", "did you mean `STALLS.MEMORY`?"),
        ("stat --event-file absent.json", "cannot read absent.json"),
        ("stat --event-file cut.json", "cut.json: EOF while parsing an object at line 2"),
        ("stat --event-file /dev/zero", "over 16 MiB"),
    ] {
        let mut command = cpuperf(&scratch, words);
        assert_says(&output(command.args(["--event-file", VENDOR_FILE, "true"]), 2).1, piece);
    }
}

#[test]
fn an_event_from_a_file_counts_as_its_encoding_does() {
    if !has_root() {
        return;
    }
    if !Path::new("/sys/bus/event_source/devices/msr/events/tsc").exists() {
        return skip("msr", "this machine has no msr PMU");
    }
    let scratch = Scratch::new();
    scratch.compile("known_work.c", &[]);
    let mut stat = cpuperf(&scratch, "stat --json -e clock.ticks,msr/tsc/ --event-file");
    let directory = Path::new(VENDOR_FILE).parent().unwrap();
    let lines = json(&output(stat.arg(directory).args(["./known_work", "spin", "100"]), 0).1);
    assert_eq!(lines[0]["event"], "clock.ticks");
    assert!((value(&lines[0]) / value(&lines[1]) - 1.0).abs() < 0.05, "{lines:?}");
}
