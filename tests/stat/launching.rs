//! What the command inherits, how runs end, and exit statuses.

use crate::{value, wait_until, Bench, Ran, CPUPERF};
use rustix::process::{kill_process, Pid, Signal};
use std::fs;
use std::process::{Child, Stdio};

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn the_status_is_the_commands_in_every_mode() {
    let Some(bench) = Bench::own() else { return };
    for mode in ["", "--json", "--csv", "-I 10", "-A", "--per-thread", "-o counts"] {
        bench.run_script(mode, "exit 7").expect(7);
        bench.run_script(mode, "kill -KILL $$").expect(128 + 9);
    }
}

#[test]
fn a_command_that_cannot_run_has_no_counts() {
    let Some(bench) = Bench::own() else { return };
    fs::write(bench.scratch.join("data"), "").unwrap();
    for (command, status, advice) in [
        ("./absent", 127, "cannot run ./absent"),
        ("known_work", 127, "put ./ before it"),
        ("./data", 126, "executable"),
    ] {
        let ran: Ran = bench.stat(command).env("PATH", "/usr/bin:/bin").output().unwrap().into();
        assert_eq!(ran.expect(status).says(advice).stderr.lines().count(), 1);
    }
}

#[test]
fn bad_usage_is_status_2() {
    let bench = Bench::new(false);
    for (words, cause) in [
        ("", "nothing to measure"),
        ("-e {faults true", "not closed"),
        ("-C 3-1 true", "0,2-3"),
        ("-p 2147483647", "no process 2147483647"),
        ("-p 1 -a", "cannot be used with"),
        ("-I 0 true", "--interval"),
        ("--duration nan -a", "seconds"),
        ("--json --csv true", "cannot be used with"),
        ("--jsno true", "--json"),
    ] {
        bench.run(words).expect(2).says(cause);
    }
}

#[test]
fn the_command_keeps_its_streams_and_arguments() {
    let Some(bench) = Bench::own() else { return };
    fs::write(bench.scratch.join("input"), "in\n").unwrap();
    let mut stat = bench.stat("-o counts sh -c");
    stat.args(["cat; echo \"$@\" >&2", "sh", "-e", "--json", "--"]);
    let input = fs::File::open(bench.scratch.join("input")).unwrap();
    let ran = Ran::from(stat.stdin(input).output().unwrap()).expect(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("in\n", "-e --json --\n"));
}

#[test]
fn the_command_inherits_nothing_of_ours() {
    let Some(bench) = Bench::own() else { return };
    let look = "grep -E '^Sig(Blk|Ign)|open files' -h /proc/self/status /proc/self/limits";
    for look in [look, "ls /proc/self/fd"] {
        // So low a limit makes cpuperf raise its own.
        let under = |prefix: &str| {
            let script = format!("ulimit -Sn 32; exec {prefix} {look}");
            Ran::from(bench.command("sh").args(["-c", &script, CPUPERF]).output().unwrap())
                .expect(0)
                .stdout
        };
        assert_eq!(under("\"$0\" stat -A"), under(""));
    }
}

#[test]
fn an_interrupt_reaches_the_command_and_the_counts_are_printed() {
    let Some(bench) = Bench::own() else { return };
    for (sent, status) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        // Tests that a script starts in the background inherit an ignored SIGINT.
        let mut stat = bench.command("env");
        stat.args(["--default-signal=INT", CPUPERF, "stat", "--json", "-e", "faults", "sh", "-c"]);
        stat.arg(format!("touch {status}; exec sleep 600")).stderr(Stdio::piped());
        let stat = stat.spawn().unwrap();
        wait_until("it runs", || bench.scratch.join(status.to_string()).exists());
        signal(&stat, sent);
        let ran = Ran::from(stat.wait_with_output().unwrap()).expect(status);
        assert!(value(&ran.json()[0]) > 0);
    }
}

#[test]
fn a_command_that_ignores_the_interrupt_does_not_hold_up_the_counts() {
    let Some(bench) = Bench::own() else { return };
    let mut stat = bench.stat("-e faults -o counts sh -c");
    let mut stat =
        stat.arg("trap '' INT; touch ready; read line").stdin(Stdio::piped()).spawn().unwrap();
    let _open_until_the_end = stat.stdin.take();
    wait_until("it runs", || bench.scratch.join("ready").exists());
    signal(&stat, Signal::INT);
    assert_eq!(stat.wait().unwrap().code(), Some(130));
    let counts = fs::read_to_string(bench.scratch.join("counts")).unwrap();
    assert!(counts.contains("faults") && counts.contains("still running"), "{counts}");
}

#[test]
fn an_attached_process_is_left_running() {
    let Some(bench) = Bench::own() else { return };
    let mut attached = bench.command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let words = format!("-e faults -p {}", attached.id());
    bench.run(&format!("{words} --duration 0.05")).expect(0).says("faults");
    bench.run(&format!("{words} -- false")).expect(1).says("faults");

    let mut stat = bench.stat(&format!("{words} -I 10 -o counts")).spawn().unwrap();
    let counts = || fs::read_to_string(bench.scratch.join("counts")).unwrap_or_default();
    wait_until("it counts", || !counts().is_empty());
    signal(&stat, Signal::INT);
    assert_eq!(stat.wait().unwrap().code(), Some(130));
    assert!(counts().contains("Counts for process"));

    assert!(attached.try_wait().unwrap().is_none());
    assert!(attached.wait().unwrap().success());
}

#[test]
fn a_duration_ends_the_command() {
    let Some(bench) = Bench::own() else { return };
    bench.run("--duration 0.1 sleep 600").expect(143).says("task-clock").says("was terminated");
    bench.run("--duration 600 true").expect(0);
}
