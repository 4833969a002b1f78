//! `cpuperf --spec-file` and `cpuperf check`, on this machine's kernel.

use crate::{in_repository, CPUPERF, PRINT};
use perfmon::{Capture, Config, EventFlags, Record, Session, Status};
use serde_json::{json, Value};
use std::fs;
use test_support::{has_perf, output, skip, Scratch};

const RUN: &str = "--spec-file=spec";

fn linux(name: &str) -> Value {
    json!({"group_name": "linux", "event_name": name})
}

/// An event that this machine cannot have.
fn foreign() -> Value {
    let name = if cfg!(target_arch = "aarch64") { "llc_misses" } else { "inst_spec" };
    json!({"group_name": "arch", "event_name": name})
}

fn with_spec(events: Value, duration: u32) -> Scratch {
    let dir = Scratch::new();
    let spec = json!({
        "events": events, "duration": duration,
        "output_path_prefix": "out", "session_result_spec_path": "out.cpsession",
    });
    fs::write(dir.join("spec"), format!("{spec:#}")).unwrap();
    dir
}

/// Specs count on every CPU, which takes more than counting one's own programs does.
fn may_count_cpus() -> bool {
    if !has_perf() {
        return false;
    }
    let mut connection = perfmon_linux::embedded();
    let mut config = Config::new();
    config.add(connection.resolve("page-faults").unwrap().id, 0, EventFlags::empty()).unwrap();
    let refusal = Session::create(connection, 1, &config).err();
    if let Some(refusal) = &refusal {
        assert_eq!(refusal.status, Status::ACCESS_DENIED, "{refusal}");
        skip("root", "counting on every CPU is not allowed");
    }
    refusal.is_none()
}

#[test]
fn a_session_counts_the_pages_that_are_touched_while_it_runs() {
    const PAGES: usize = 2000;
    if !may_count_cpus() {
        return;
    }
    let mut connection = perfmon_linux::embedded();
    let faults = connection.resolve("page-faults").unwrap().id;
    let mut config = Config::new();
    config.add(faults, 0, EventFlags::USER).unwrap();
    let mut session = Session::create(connection, 1, &config).unwrap();
    session.start().unwrap();
    // Each is a mapping of its own, too small for a huge page.
    let touched: Vec<_> = (0..PAGES).map(|_| vec![0u8; 1 << 18]).collect();
    let touched: Vec<_> = touched
        .into_iter()
        .map(|mut it| {
            it[1 << 17] = 1;
            it
        })
        .collect();
    std::hint::black_box(&touched);
    session.stop().unwrap();

    let counts = session.read().unwrap().into_iter().flatten().map(|it| match it.unwrap().record {
        Record::Count { event, count } if event == faults => count,
        _ => 0,
    });
    // Other programs' faults are counted too.
    assert!(counts.sum::<u64>() >= PAGES as u64);
}

#[test]
fn a_timebase_and_its_follower_give_version_0_buffers_that_print() {
    if !may_count_cpus() {
        return;
    }
    let dir = Scratch::new();
    let spec = in_repository("examples/specs/faults-over-time.cpspec");
    assert_eq!(output(dir.command(CPUPERF).arg("--spec-file").arg(spec), 0).0, "");

    let capture = Capture::open(&dir.join("faults.cpsession")).unwrap();
    let events = capture.details().unwrap().unwrap().events;
    let [clock, faults] = [0, 1].map(|index| events[index].id().unwrap());
    let mut samples = 0;
    for cpu in 0..capture.result().num_traces {
        let file = capture.buffer(0, cpu).unwrap();
        assert_eq!(file.reader().unwrap().version(), 0);
        let records: Vec<_> = file.reader().unwrap().map(|it| it.unwrap().record).collect();
        for three in records.windows(3).filter(|it| matches!(it[1], Record::Pc { .. })) {
            let [Record::Time { .. }, Record::Pc { event, .. }, Record::Count { event: follower, .. }] =
                *three
            else {
                panic!("{three:?}");
            };
            assert_eq!((event, follower), (clock, faults));
            samples += 1;
        }
    }
    assert!(samples > 0);
    let (printed, _) = output(dir.command(PRINT).arg("--session=faults.cpsession"), 0);
    assert_eq!(printed.matches(&format!(": PC: Event {clock}, ")).count(), samples);
}

#[test]
fn a_tally_counts_what_it_can_and_says_why_not_the_rest() {
    if !may_count_cpus() {
        return;
    }
    let dir = with_spec(json!([linux("page-faults:u"), foreign(), linux("cpu-clock")]), 1);
    let (table, log) = output(dir.command(CPUPERF).arg(RUN), 0);
    let rows: Vec<Vec<_>> =
        table.lines().map(|row| row.split('|').map(str::trim).collect()).collect();
    assert_eq!(
        rows[0],
        ["", "page-faults:u", foreign()["event_name"].as_str().unwrap(), "cpu-clock"]
    );
    assert_eq!((rows[1][0], rows[1][2]), ("Trace 0:", "unsupported"));
    assert!(rows[1][3].replace(',', "").parse::<u64>().unwrap() >= 990_000_000, "{table}");
    assert!(log.contains("is unsupported: only "), "{log}");
}

#[test]
fn a_spec_that_cannot_run_fails_before_it_waits() {
    const FOR_EVER: u32 = u32::MAX;
    let dir = with_spec(json!([foreign()]), FOR_EVER);
    let (out, log) = output(dir.command(CPUPERF).arg(RUN), 1);
    assert!(out.is_empty() && log.contains("none of the spec's events"), "{log}");

    let dir = with_spec(json!([linux("page-fautls")]), FOR_EVER);
    for (status, args) in [(1, &[RUN][..]), (2, &["check", "spec"])] {
        let (_, log) = output(dir.command(CPUPERF).args(args), status);
        assert!(log.contains("spec:5: ") && log.contains("page-faults"), "{log}");
    }

    if may_count_cpus() {
        let dir = with_spec(json!([linux("page-faults")]), FOR_EVER);
        fs::create_dir(dir.join("out.cpsession")).unwrap();
        let (_, log) = output(dir.command(CPUPERF).arg(RUN), 1);
        assert!(log.contains("change session_result_spec_path"), "{log}");
    }
}

#[test]
fn a_table_that_cannot_be_written_fails_the_run() {
    if may_count_cpus() {
        let dir = with_spec(json!([linux("page-faults")]), 0);
        let full = fs::File::create("/dev/full").unwrap();
        let (_, log) = output(dir.command(CPUPERF).arg(RUN).stdout(full), 1);
        assert!(log.contains("cannot write to standard output"), "{log}");
    }
}

#[test]
fn check_fills_in_the_defaults_and_converts_the_spelling() {
    let dir = Scratch::new();
    let spec = r#"{"events": [
        {"group_name": "arch", "event_name": "branches_retired", "rate": 500, "flags": ["user"]},
        {"group_name": "misc", "event_name": "package_temperature", "flags": ["timebase0"]},
    ]}"#;
    fs::write(dir.join("spec"), spec).unwrap();
    let (out, _) =
        output(dir.command(CPUPERF).args(["check", "--model=skylake", "--json", "spec"]), 0);
    let expected = json!({
        "config_name": "", "model_name": "skylake", "mode": "sample",
        "events": [
            {"name": "arch:branch_instructions_retired", "id": 0x805, "rate": 500, "flags": ["user", "timebase"]},
            {"name": "misc:package_temperature", "id": 0x201c, "rate": 0, "flags": []},
        ],
        "buffer_size_in_mb": 16, "duration": 10, "num_iterations": 1,
        "output_path_prefix": "/tmp/cpuperf", "session_result_spec_path": "/tmp/cpuperf.cpsession",
    });
    assert_eq!(serde_json::from_str::<Value>(&out).unwrap(), expected);
    let (_, err) = output(dir.command(CPUPERF).args(["check", "--model=goldmont", "spec"]), 2);
    assert!(err.contains("spec:3: goldmont has no event"), "{err}");
}

#[test]
fn check_reads_a_linux_event_as_a_run_does() {
    let clock = |name, rate: u32| {
        with_spec(json!([{"group_name": "linux", "event_name": name, "rate": rate}]), 0)
    };
    let dir = clock("cpu-clock/period=1000000/", 0);
    let (out, _) = output(dir.command(CPUPERF).args(["check", "--json", "spec"]), 0);
    let checked: Value = serde_json::from_str(&out).unwrap();
    assert_eq!(checked["mode"], "sample");
    assert_eq!(checked["events"][0]["rate"], 1_000_000);

    let mut refused = vec![(clock("cpu-clock/period=1000000/", 50_000), "is not its rate")];
    if may_count_cpus() {
        refused.push((clock("cpu-clock", 1), "cannot be sampled more often"));
    }
    for (dir, cause) in refused {
        for (status, args) in [(1, &[RUN][..]), (2, &["check", "spec"])] {
            let (_, log) = output(dir.command(CPUPERF).args(args), status);
            assert!(log.contains("spec:5: ") && log.contains(cause), "{log}");
        }
    }
}

#[test]
fn every_example_passes_check() {
    let examples: Vec<_> = fs::read_dir(in_repository("examples/specs")).unwrap().collect();
    assert!(!examples.is_empty());
    for example in examples {
        output(Scratch::new().command(CPUPERF).arg("check").arg(example.unwrap().path()), 0);
    }
}

#[test]
fn events_are_listed_by_group_and_name_and_each_can_be_described() {
    let dir = Scratch::new();
    let (list, _) = output(dir.command(CPUPERF).arg("--list-events"), 0);
    let groups: Vec<Vec<_>> =
        list.split("\nGroup ").skip(1).map(|it| it.lines().collect()).collect();
    assert_eq!(Vec::from_iter(groups.iter().map(|it| it[0])), ["arch", "fixed", "model", "misc"]);
    let name = |line: &&str| line.split_once(": ").unwrap().0.to_owned();
    assert!(groups.iter().all(|lines| lines[1..].is_sorted_by_key(name)));

    let describe = format!("--describe-event= fixed : {}", name(&groups[1][1]));
    assert_eq!(output(dir.command(CPUPERF).arg(describe), 0).0.trim_end(), groups[1][1]);
}

#[test]
fn upstreams_flags_fail_with_upstreams_status() {
    let dir = Scratch::new();
    for args in [
        &["--quiet"][..],
        &["--spec-file=absent"],
        &["--spec-file=/dev/zero"],
        &["--describe-event=arch"],
        &["--describe-event=arch:absent"],
        &["--list-events", "--absent"],
    ] {
        assert_ne!(output(dir.command(CPUPERF).args(args), 1).1, "");
    }
    output(dir.command(CPUPERF).args(["--quiet", "check", "spec"]), 2);
}
