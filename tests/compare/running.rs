//! How the commands are run.

use crate::*;

const LOGGERS: [&str; 2] = ["printf a >>log", "printf b >>log"];

#[test]
fn runs_are_interleaved_and_shuffled_after_a_warm_up() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.compare("-r 40 -w 2 --json", &LOGGERS).expect(0).says("`sh -c`");
    assert_eq!(ran.line("wall-time")["runs"], 40);
    let log = bench.read("log");
    let rounds = |order: &[u8]| log.as_bytes().chunks(2).filter(|round| round == &order).count();
    assert!(rounds(b"ab") + rounds(b"ba") == 42 && rounds(b"ab").min(rounds(b"ba")) > 2, "{log}");
}

#[test]
fn the_number_of_runs_is_chosen() {
    let Some(bench) = Bench::new() else { return };
    let line = bench.compare("--json -e major-faults", &LOGGERS).expect(0).line("wall-time");
    assert_within(&line, "runs", 10.0..=1000.0);
    assert_eq!(line["runs"], bench.read("log").len() / 2 - 1);
}

#[test]
fn a_failing_command_stops_it_with_its_status() {
    let Some(bench) = Bench::new() else { return };
    let ran = bench.compare("-r 5", &[LOGGERS[0], "echo why >&2; exit 7"]).expect(7).says("why\n");
    assert_eq!((&*ran.stdout, &*bench.read("log")), ("", "a"));
    bench.compare("-r 5", &["true", "sh -c 'kill -9 $$'"]).expect(137).says("killed by SIGKILL");
    bench.compare("-r 5", &["true", "./absent"]).expect(127).says("cannot run ./absent");
}

#[test]
fn an_interrupt_gives_the_runs_so_far() {
    let Some(bench) = Bench::new() else { return };
    let fourth = "printf b >>log; [ $(wc -c <log) -lt 4 ] || { kill -TERM $PPID; exec sleep 60; }";
    let ran = bench.compare("-r 9 -w 0 --json --save saved", &["true", fourth]).expect(143);
    assert_eq!(ran.says("interrupted").line("wall-time")["runs"], 3);
    assert!(!bench.0.join("saved").exists());
}

#[test]
fn outliers_and_noise_are_pointed_out() {
    let Some(bench) = Bench::new() else { return };
    let once = "if [ -e seen ]; then n=500; else n=5000; fi; : >seen; ./known_work pages $n";
    let wild = "printf a >>log; ./known_work pages $(($(wc -c <log) % 2 * 1000))";
    let ran = bench.compare("-r 10 -w 0 -e faults", &[once, wild]).expect(0);
    let ran = ran.says("1 of 10 in faults").says("too noisy to tell");
    let faults = ran.stdout.lines().rfind(|line| line.starts_with("  faults")).unwrap();
    assert!(faults.ends_with("no difference found (noisy)"), "{ran:#?}");
}

#[test]
fn bad_usage_is_named() {
    let Some(bench) = Bench::new() else { return };
    bench.compare("-r 3 --fail-above 5", &["true"]).expect(2).says("second command");
    bench.compare("-r 3", &["true", " "]).expect(2).says("empty");
    bench.compare("-r 3", &["true", "echo 'a"]).expect(2).says("quote");
    bench.compare("-r 1 --fail-above 5", &["true"; 2]).expect(2).says("no interval");
    bench.compare("--fail-above nan", &["true"; 2]).expect(2).says("percentage");
    bench.compare("-e page-fautls", &LOGGERS).expect(2).says("page-faults");
    bench.compare("-e wall-time:u", &LOGGERS).expect(2).says("no modifiers");
    bench.compare("--save no/such/file", &LOGGERS).expect(125).says("cannot save");
    assert!(!bench.0.join("log").exists());
}

#[test]
fn bashs_syntax_runs_under_bash() {
    let Some(bench) = Bench::new() else { return };
    let quiet = format!("{A_FIFTH_MORE} &>/dev/null");
    let flags = "-r 5 -e faults --fail-above 5";
    bench.compare(&format!("{flags} --save saved"), &[USUAL, &quiet]).expect(1).says("`bash -c`");
    let ran = bench.compare(&format!("{flags} --baseline saved"), &[USUAL]);
    ran.expect(0).says("the baseline had bash");
}

#[test]
fn work_left_behind_is_said_or_waited_for_and_never_passes() {
    let Some(bench) = Bench::new() else { return };
    let commands = [USUAL, &format!("(sleep 0.3; {A_FIFTH_MORE}) >/dev/null 2>&1 &")];
    let compare = |flags| bench.compare(&format!("-r 3 -w 0 -e faults {flags}"), &commands);
    let line = compare("--json").expect(0).says("still running").line("faults");
    assert!(line["caveats"][0].as_str().unwrap().contains("--with-children"), "{line}");
    compare("--fail-above 5").expect(125).says("cannot judge").says("still running");
    compare("--fail-above 5 --with-children").expect(1).says("above the limit");
}

#[test]
fn fail_unsure_fails_an_interval_that_reaches_above_the_limit() {
    let Some(bench) = Bench::new() else { return };
    let wild = "printf a >>log; ./known_work pages $(($(wc -c <log) % 2 * 5000))";
    let flags = "-r 6 -w 0 -e faults --fail-above 5";
    bench.compare(flags, &[USUAL, wild]).expect(0).says("passes, but its interval");
    let ran = bench.compare(&format!("{flags} --fail-unsure"), &[USUAL, wild]);
    ran.expect(1).says("fails, as its interval");
}
