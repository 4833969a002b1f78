//! Children that were there before the run, or that outlive it, under `stat` and `record`.

use crate::{assert_near, gap, value, wait_until, Bench, Ran, CPUPERF};
use std::io::Write;
use std::process::Stdio;
use test_support::Running;

const MS: i64 = 1_000_000;

/// A shell whose child has been forked, and does `work` when the FIFO `go` is written to. The shell
/// outlives the child, and writes to the FIFO `done`.
fn server(bench: &Bench, work: &str) -> Running {
    let _ = std::fs::remove_file(bench.scratch.join("ready"));
    let script = format!(
        "mkfifo go done 2>/dev/null; (: >ready; read line <go; {work} >/dev/null); \
         echo >done; read line"
    );
    let server = Running::new(bench.command("/bin/sh").args(["-c", &script]).stdin(Stdio::piped()));
    wait_until("the child is there", || bench.scratch.join("ready").exists());
    server
}

const REQUEST: &str = "echo >go; read line <done";

#[test]
fn children_that_are_left_out_are_counted_with_their_time() {
    for bench in Bench::each_user() {
        // The second does its work in a grandchild that comes and goes.
        for work in ["exec ./known_work spin 300", "./known_work spin 300; true"] {
            let server = server(&bench, &format!("{{ {work}; }}"));
            let words = format!("--json -e task-clock -p {}", server.id());
            let line = &bench.run_script(&words, REQUEST).expect(0).json()[0];
            let gap = gap(line, "children-left-out").unwrap_or_else(|| panic!("{line}"));
            assert_eq!((&gap["count"], &gap["unit"]), (&1.into(), &"ns".into()));
            assert_near(gap["amount"].as_i64().unwrap(), 300 * MS, 40 * MS);
            assert!(value(line) < 50 * MS && line["notes"].to_string().contains("--with-children"));
        }
    }
}

#[test]
fn with_children_attaches_to_them() {
    for bench in Bench::each_user() {
        let server = server(&bench, "./known_work pages 5000");
        let words = format!("--json -e faults --with-children -p {}", server.id());
        let line = &bench.run_script(&words, REQUEST).expect(0).json()[0];
        assert_near(value(line), 5100, 100);
        assert_eq!(gap(line, "children-left-out"), None);
    }
}

#[test]
fn a_child_that_outlives_the_attached_process_is_named_or_waited_for() {
    let Some(bench) = Bench::own() else { return };
    for flag in ["", "--with-children"] {
        // The `:` keeps the orphan from an `exec`, after which its origin could not be told.
        let script = "read line; exec 3<&0; (read line <&3; ./known_work pages 5000 >&-; :) &";
        let mut server =
            Running::new(bench.command("sh").args(["-c", script]).stdin(Stdio::piped()));
        let mut input = server.0.stdin.take().unwrap();
        let counts = bench.scratch.join(format!("counts{flag}"));
        let words = format!("--json -I 10 --summary -e faults {flag} -p {} -o", server.id());
        let mut stat = Running::new(bench.stat(&words).arg(&counts));
        wait_until("it counts", || counts.exists());
        writeln!(input).unwrap();
        server.0.wait().unwrap();
        if !flag.is_empty() {
            writeln!(input).unwrap();
        }
        assert!(stat.0.wait().unwrap().success());
        let total = test_support::json(&std::fs::read_to_string(counts).unwrap()).pop().unwrap();
        let (is_named, is_counted) = (gap(&total, "left-running").is_some(), value(&total) > 5000);
        assert_eq!((is_named, is_counted), (flag.is_empty(), !flag.is_empty()), "{total}");
    }
}

#[test]
fn one_exited_pid_of_several_is_a_note() {
    let Some(bench) = Bench::own() else { return };
    let alive = Running::new(bench.command("cat").stdin(Stdio::piped()));
    let line = &bench.json(&format!("-e faults -p {},2147483647 true", alive.id()))[0];
    assert_eq!(gap(line, "already-exited").unwrap()["subject"], "2147483647");
}

/// Leaves a daemon that runs until the command's stdin is closed.
const DAEMON: &str = "exec 3<&0; setsid -f sh -c ': >ready; read line' <&3 >&- 2>&-; \
                      until [ -e ready ]; do sleep 0.01; done";

fn with_daemon(bench: &Bench, words: &[&str]) -> Ran {
    let _ = std::fs::remove_file(bench.scratch.join("ready"));
    let mut command = bench.command(CPUPERF);
    command.args(words).args(["sh", "-c", DAEMON]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let _open_until_the_end = child.stdin.take();
    Ran::from(child.wait_with_output().unwrap()).expect(0)
}

#[test]
fn a_daemon_that_outlives_the_command_is_named() {
    for bench in Bench::each_user() {
        let line = &with_daemon(&bench, &["stat", "--json"]).json()[0];
        let gap = gap(line, "left-running").unwrap_or_else(|| panic!("{line}"));
        assert!(gap["count"] == 1 && gap["subject"].as_str().unwrap().starts_with("`sh` (pid "));
        with_daemon(&bench, &["record"]).says("was still running when the run ended");
    }
}

#[test]
fn with_children_waits_for_a_daemon_and_keeps_the_commands_status() {
    let Some(bench) = Bench::own() else { return };
    let script = "setsid -f sh -c 'sleep 0.1; ./known_work pages 5000'; exit 3";
    let line = &bench.run_script("--json -e faults --with-children", script).expect(3).json()[0];
    assert_near(value(line), 5500, 500);
    assert!(line["elapsed"].as_f64() > Some(0.1) && gap(line, "left-running").is_none(), "{line}");
}

#[test]
fn with_children_a_duration_terminates_them_too() {
    let Some(bench) = Bench::own() else { return };
    // The daemon holds the pipes, so the output ends only if it does.
    let ran = bench.run_script("--with-children --duration 0.5", "setsid -f sleep 600; sleep 600");
    assert!(!ran.expect(143).stderr.contains("still running"));
}

#[test]
fn an_orphan_that_ends_is_reaped_at_once() {
    let Some(bench) = Bench::own() else { return };
    let script = "pid=$(sleep 0.05 >&- & echo $!); while [ -e /proc/$pid ]; do sleep 0.01; done";
    let line = &bench.run_script("--json --duration 60", script).expect(0).json()[0];
    assert_eq!(gap(line, "left-running"), None);
}

#[test]
fn a_child_of_the_shell_that_became_cpuperf_is_not_the_commands() {
    let Some(bench) = Bench::own() else { return };
    let script =
        "mkfifo end; cat end >/dev/null 2>&1 & exec \"$0\" stat --json --with-children true";
    let ran = Ran::from(bench.command("sh").args(["-c", script, CPUPERF]).output().unwrap());
    std::fs::write(bench.scratch.join("end"), "").unwrap();
    assert_eq!(gap(&ran.expect(0).json()[0], "left-running"), None);
}
