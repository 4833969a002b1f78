//! A number is true, or it says what it missed.

use crate::{assert_near, value, Bench, Ran, CPUPERF};
use rustix::process::{getrlimit, Resource};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use test_support::{has_setuid, skip};

/// An unprivileged user whom the kernel allows only user mode.
fn user_mode_only() -> Option<Bench> {
    let bench = Bench::unprivileged()?;
    if fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim() != "2" {
        skip("paranoid-2", "ordinary users may count the kernel here");
        return None;
    }
    Some(bench)
}

#[test]
fn context_switches_are_true_or_absent() {
    for bench in Bench::each_user() {
        let line = &bench.json("-e cs,faults ./known_work naps 50")[0];
        match line["reason"].as_str() {
            Some(reason) => {
                assert!(line["value"].is_null() && reason.contains("paranoid"), "{line}")
            }
            None => assert!(value(line) >= 50, "{line}"),
        }
    }
}

#[test]
fn an_ordinary_user_is_told_what_is_left_out() {
    let Some(bench) = user_mode_only() else { return };
    let ran = bench
        .run("--all-notes true")
        .expect(0)
        .says("(user mode only)")
        .says("migrations: left out");
    assert!(!ran.stderr.contains("not counted"), "{ran:#?}");
    let lines = bench.json("-e faults,faults:u true");
    assert!(lines[0]["caveats"][0].as_str().unwrap().contains("kernel"), "{lines:?}");
    assert!(lines[1]["caveats"].is_null(), "{lines:?}");
}

#[test]
fn the_default_events_all_have_values() {
    for bench in Bench::each_user() {
        let lines = bench.json("./known_work spin 20");
        assert!(lines.iter().all(|line| line["value"].is_u64()), "{lines:?}");
        assert_eq!(lines[0]["event"], "task-clock");
        let has_cycles = lines.iter().any(|line| line["event"] == "cycles");
        assert_ne!(has_cycles, lines[0]["notes"].to_string().contains("cycles"), "{lines:?}");
    }
}

#[test]
fn hardware_events_have_values_or_one_line_of_reason() {
    for bench in Bench::each_user() {
        let words = "-e cycles,instructions,faults ./known_work spin 20";
        let lines = bench.json(words);
        if let Some(reason) = lines[0]["reason"].as_str() {
            assert!(lines[0]["value"].is_null());
            bench.run(words).says(&format!("cycles, instructions: not counted, as {reason}.\n"));
        } else {
            assert!(value(&lines[0]) > 100_000, "{lines:?}");
        }
    }
}

#[test]
fn the_command_is_not_run_if_nothing_can_be_counted() {
    let Some(bench) = user_mode_only() else { return };
    bench.run("-e cs,faults:k touch ran").expect(125).says("paranoid").says("was not run");
    bench.run("-a touch ran").expect(125).says("paranoid");
    let lines = bench.run("--json -e cs touch ran").expect(125).json();
    assert!(lines[0]["value"].is_null() && lines[0]["reason"].is_string(), "{lines:?}");
    assert!(!bench.scratch.join("ran").exists());
}

#[test]
fn a_mistyped_event_gets_a_suggestion() {
    let bench = Bench::new(false);
    bench.run("-e task-clock,page-fualts touch ran").expect(2).says("page-faults");
    assert!(!bench.scratch.join("ran").exists());
}

#[test]
fn a_setuid_program_is_no_false_zero() {
    let Some(bench) = has_setuid().then(Bench::unprivileged).flatten() else { return };
    // It becomes another user with no rights, which is enough for Linux to stop counting.
    let program = bench.scratch.join("known_work");
    std::os::unix::fs::chown(&program, Some(65533), None).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();

    assert_eq!(bench.run("./known_work spin 1").expect(125).says("is setuid").stdout, "");
    let lines = bench.json("-e faults,Linux_meminfo_memused ./known_work spin 1");
    assert!(lines[0]["value"].is_null() && value(&lines[1]) > 0, "{lines:?}");

    let script = "./known_work spin 200; true";
    let line = &bench.run_script("--json -e task-clock", script).expect(0).json()[0];
    assert!(line["caveats"].to_string().contains("was not counted"), "{line}");
    assert!(line["gaps"].to_string().contains("uncounted-time"), "{line}");
    bench.run_script("-e task-clock", script).says("(incomplete)").says("was not counted");
}

#[test]
fn an_unreadable_program_is_no_false_zero() {
    let Some(bench) = Bench::unprivileged() else { return };
    let program = bench.scratch.join("known_work");
    fs::set_permissions(program, fs::Permissions::from_mode(0o111)).unwrap();
    bench.run("./known_work spin 1").expect(125).says("is unreadable");
}

#[test]
fn ordinary_children_are_not_taken_for_setuid_ones() {
    let Some(bench) = Bench::own() else { return };
    let ran = bench.run_script("-e task-clock", "./known_work spin 100 children 2").expect(0);
    assert!(!ran.stderr.contains("incomplete"), "{ran:#?}");
}

#[test]
fn a_seccomp_filter_is_blamed_only_if_it_blocks_the_call() {
    use rustix::io::Errno;
    let Some(bench) = Bench::own() else { return };
    let seccomp = bench.scratch.compile("seccomp.c", &[]);
    let run = |errno: i32| {
        let mut command = bench.command(&seccomp);
        command.args([&errno.to_string(), CPUPERF, "stat", "-e", "faults,r0ff0,cs:u", "true"]);
        Ran::from(command.output().unwrap())
    };
    for errno in [Errno::PERM, Errno::ACCESS, Errno::NOSYS] {
        run(errno.raw_os_error()).expect(125).says("faults, r0ff0: a seccomp filter");
    }
    assert!(!run(0).expect(0).stderr.contains("seccomp"));
}

#[test]
fn threads_that_cannot_be_told_apart_still_have_true_totals() {
    let Some(bench) = user_mode_only() else { return };
    // Each event needs two pages on each CPU, and this many overrun the usual 516 KiB.
    let events = format!("task-clock{}", ",faults".repeat(80));
    let mut command =
        bench.stat(&format!("--json --per-thread -e {events} ./known_work turns 200"));
    let program = command.get_program().to_owned();
    let words = Vec::from_iter(command.get_args().map(ToOwned::to_owned));
    // Those are shared with the user's other profilers, so it gets a little of its own besides.
    let pages = 16 * std::thread::available_parallelism().unwrap().get();
    let most = getrlimit(Resource::Memlock).maximum.unwrap_or(u64::MAX);
    let kib = most.min((pages * rustix::param::page_size()) as u64) / 1024;
    let script = format!(r#"ulimit -l {kib} && exec "$@""#);
    command = bench.command("/bin/sh");
    command.args(["-c", &script, "sh"]).arg(program).args(words);
    let lines = Ran::from(command.output().unwrap()).expect(0).says("ulimit -l").json();
    assert_eq!(lines.len(), 81);
    assert_near(value(&lines[1]), 500, 100);
    assert!(lines[1..].iter().all(|line| value(line) == value(&lines[1])), "{lines:?}");
}
