//! What is reported, and what the gate does.

use crate::*;

#[test]
fn a_fifth_more_work_is_found_and_fails_the_gate() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.compare("-e page-faults -r 5 --json --fail-above 5.25", &[USUAL, A_FIFTH_MORE]);
    let line = ran.expect(1).says("above the limit of +5.25%").line("page-faults");
    assert_eq!((&line["command"], &line["significant"]), (&A_FIFTH_MORE.into(), &true.into()));
    ["change", "low", "high"].iter().for_each(|field| assert_within(&line, field, 0.185..=0.2));

    bench.compare("-e page-faults -r 5 --fail-above 25", &[USUAL, A_FIFTH_MORE]).expect(0);
    bench.compare("-e page-faults -r 5 --fail-above 5", &[A_FIFTH_MORE, USUAL]).expect(0);
}

#[test]
fn a_program_passes_against_itself_twenty_times() {
    let Some(bench) = Bench::new() else { return };
    for _ in 0..20 {
        bench
            .compare("-e faults -r 3 -w 0 --fail-above 2", &["./known_work pages 500"; 2])
            .expect(0);
    }
}

#[test]
fn wall_time_is_judged_only_when_no_event_is_named() {
    let Some(bench) = Bench::new() else { return };
    let commands = ["true", "sleep 0.4"];
    bench.compare("-r 5 -w 0 --fail-above 5", &commands).expect(1).says("wall-time of `sleep");
    bench.compare("-r 3 -w 0 --fail-above 300 -e page-faults", &commands).expect(0);
}

#[test]
fn peak_memory_is_the_commands_or_unknown() {
    let Some(bench) = Bench::new() else { return };
    let commands = ["./known_work pages 5000", "./known_work pages 10000"];
    let ran = bench.compare("-r 3 --json -e Peak-Memory --fail-above 50", &commands).expect(1);
    assert_within(&ran.line("peak-memory"), "change", 0.8..=1.0);

    let small = bench.compare("-r 3 --json", &["true"; 2]).expect(0).line("peak-memory");
    assert!(small["value"].is_null() && small["reason"].is_string(), "{small}");
}

#[test]
fn a_metric_is_compared_like_an_event() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.compare("-r 3 --json -M fault-rate,ipc", &[USUAL; 2]).expect(0);
    for line in [ran.line("fault-rate"), ran.line("ipc")] {
        assert_ne!(line["change"].is_f64(), line["reason"].is_string(), "{line}");
    }
    if test_support::is_root() && test_support::has_root() {
        assert_within(&ran.line("fault-rate"), "value", 1.0..=1e8);
    }
}

#[test]
fn an_event_that_a_metric_also_counts_has_one_line() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.compare("-r 3 --json -e page-faults -M fault-rate --fail-above 9", &[USUAL; 2]);
    let ran = ran.expect(0).says("judges page-faults, and no metric");
    assert_eq!(ran.stdout.matches(r#""event":"page-faults""#).count(), 1, "{ran:#?}");
}

#[test]
fn an_ordinary_user_gets_a_table() {
    let Some(bench) = Bench::new().filter(|_| test_support::has_unprivileged_perf()) else {
        return;
    };
    let mut command = bench.0.unprivileged(CPUPERF);
    command.args(["compare", "-r5", "-e", "page-faults,major-faults", USUAL, A_FIFTH_MORE]);
    let ran = Ran::of(&mut command).expect(0);
    let last = |name| ran.stdout.lines().rfind(|line| line.starts_with(name)).unwrap();
    assert!(last("  page-faults").ends_with("higher"), "{ran:#?}");
    assert!(last("  major-faults").contains("no difference found"), "{ran:#?}");
}

#[test]
fn a_gate_that_cannot_see_does_not_pass() {
    let Some(bench) = Bench::new() else { return };
    let flags = "-r 3 --fail-above 5 -e page-faults,software/config=9999/";
    bench.compare(flags, &["true"; 2]).expect(125).says("cannot count software/config=9999/");
}

#[test]
fn csv_has_a_header_and_keeps_commands_as_text() {
    let Some(bench) = Bench::new() else { return };
    std::fs::copy(bench.0.join("known_work"), bench.0.join("@w")).unwrap();
    let mut command = bench.0.command(CPUPERF);
    command.args(["compare", "-r3", "--csv", "-efaults", USUAL, "@w pages '3000'"]);
    let ran = Ran::of(command.env("PATH", bench.0.dir())).expect(0);
    assert!(ran.stdout.starts_with("event,command,change,low,high,significant,"), "{ran:#?}");
    let mut reader = csv::Reader::from_reader(ran.stdout.as_bytes());
    let last = reader.records().last().unwrap().unwrap();
    assert_eq!([&last[0], &last[1], &last[5]], ["faults", "'@w pages '3000'", "true"]);
}

#[test]
fn an_event_from_a_vendors_file_is_compared_under_its_own_name() {
    let Some(bench) = Bench::new() else { return };
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/vendor-events.json");
    std::fs::copy(file, bench.0.join("vendor.json")).unwrap();
    let flags = "-r 3 --json --event-file vendor.json -e faults,CLOCK.TICKS";
    let line = bench.compare(flags, &[USUAL; 2]).expect(0).line("CLOCK.TICKS");
    assert_ne!(line["change"].is_f64(), line["reason"].is_string(), "{line}");
}
