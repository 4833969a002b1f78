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
fn whole_cpus_give_no_frequency_since_their_clocks_include_idling() {
    if !has_root() {
        return;
    }
    let lines = json(&output(&mut cpuperf(&Scratch::new(), "stat --json -aM frequency true"), 0).1);
    let frequency = lines.iter().find(|line| line["event"] == "frequency").unwrap();
    assert_says(frequency["reason"].as_str().unwrap(), "count Linux_power_cpu_freq");
}

#[test]
fn a_huge_or_deep_event_file_is_refused_in_little_memory() {
    let scratch = Scratch::new();
    let filled = |before: &str, byte, after: &str| {
        [before.as_bytes(), &vec![byte; (16 << 20) - 99], after.as_bytes()].concat()
    };
    let refused = |piece| {
        let mut limited = scratch.command("sh");
        let script = "ulimit -v 262144; exec \"$0\" list --event-file events.json";
        let (_, message) = output(limited.args(["-c", script, CPUPERF]), 2);
        assert!(message.len() < 500, "{} bytes for {piece}", message.len());
        assert_says(&message, piece);
    };
    for (bytes, piece) in [
        (filled(r#"[{"Other": "#, b'[', ""), "recursion limit"),
        (filled(r#"[{"EventName": "A", "EventCode": ""#, 0xff, r#""}]"#), "not UTF-8"),
        (filled(r#"[{"EventName": "A", "EventCode": ""#, b'x', r#""}]"#), "over 16 KiB"),
        (filled(r#"[""#, 0x7f, r#""]"#), "expected an event"),
        (filled(r#"""#, 0x7f, r#"""#), "expected an array"),
    ] {
        std::fs::write(scratch.join("events.json"), bytes).unwrap();
        refused(piece);
    }
    std::fs::File::create(scratch.join("events.json")).unwrap().set_len(1 << 30).unwrap();
    refused("over 16 MiB");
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
