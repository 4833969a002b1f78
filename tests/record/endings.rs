//! Runs that fail, are killed, or cannot be written down.

use super::*;
use rustix::process::{kill_process, Pid, Signal};
use std::fs;
use test_support::has_unprivileged_perf;

fn status(command: &mut Command) -> Option<i32> {
    command.output().unwrap().status.code()
}

#[test]
fn the_status_is_the_commands() {
    if has_unprivileged_perf() {
        let scratch = Scratch::new();
        assert_eq!(status(unprivileged(&scratch, "sh -c").arg("exit 7")), Some(7));
        assert_eq!(status(unprivileged(&scratch, "sh -c").arg("kill -9 $$")), Some(137));
        assert!(load(&scratch).facts.complete);
    }
}

#[test]
fn a_run_that_fails_to_start_leaves_the_file_as_it_was() {
    if has_unprivileged_perf() {
        let scratch = Scratch::new();
        let failures = [("./missing", 127), ("/etc/passwd", 126), ("-e no-such-event true", 2)];
        for (words, expected) in failures {
            assert_eq!(status(&mut unprivileged(&scratch, words)), Some(expected));
            assert!(!scratch.join(RECORDING).exists());
        }
        record(&scratch, "true");
        let before = fs::read(scratch.join(RECORDING)).unwrap();
        for (words, expected) in failures {
            assert_eq!(status(&mut unprivileged(&scratch, words)), Some(expected));
            assert_eq!(fs::read(scratch.join(RECORDING)).unwrap(), before);
        }
    }
}

#[test]
fn a_file_that_cannot_be_made_stops_the_command_from_running() {
    let scratch = Scratch::new();
    assert_eq!(status(&mut unprivileged(&scratch, "-o missing/file touch ran")), Some(125));
    assert!(!scratch.join("ran").exists());
}

/// Records a running process, and sends the recorder `signal` once it has written some samples.
fn signalled(signal: Signal) -> Profile {
    let scratch = scenes(&[]);
    let target = Running::new(scratch.unprivileged(scratch.join("scenes")).args(["work", "200"]));
    let mut recorder = Running::new(&mut unprivileged(&scratch, &format!("-p {}", target.0.id())));
    wait_until("samples are written", || {
        try_load(&scratch).is_some_and(|it| it.facts.samples > 200)
    });

    let second = unprivileged(&scratch, "true").output().unwrap();
    assert!(stderr(&second).contains("another cpuperf is recording to it"), "{second:?}");

    kill_process(Pid::from_child(&recorder.0), signal).unwrap();
    recorder.0.wait().unwrap();
    let profile = load(&scratch);
    assert_callers(&profile, ";worker;", &[";main;work;worker;"]);
    profile
}

#[test]
fn a_killed_recorder_leaves_a_recording_with_names() {
    if has_unprivileged_perf() {
        assert_caveat(&signalled(Signal::KILL), "incomplete");
    }
}

#[test]
fn a_terminated_recorder_completes_its_recording() {
    if has_unprivileged_perf() {
        assert!(signalled(Signal::TERM).facts.complete);
    }
}

#[test]
fn a_full_disk_keeps_what_was_written_and_lets_the_command_finish() {
    if test_support::has_perf() {
        let scratch = scenes(&[]);
        // A limit on the size of files fails a write partway, as a full disk does.
        let script = "./scenes work 0.2; until [ $(wc -c <cpuperf.rec) -gt 2000 ]; do sleep 0.1; done; \
            prlimit --pid $PPID --fsize=$(($(wc -c <cpuperf.rec) + 999)); ./scenes work 0.5; touch ran";
        let mut command = scratch.command("sh");
        command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh", CPUPERF, "record", "sh", "-c"]);
        let output = command.arg(script).output().unwrap();
        assert_eq!(output.status.code(), Some(125));
        assert!(stderr(&output).contains("cannot write to cpuperf.rec"), "{}", stderr(&output));
        assert!(scratch.join("ran").exists());
        assert_caveat(&load(&scratch), "incomplete");
    }
}

#[test]
fn a_setuid_command_is_refused_before_it_runs() {
    use std::os::unix::fs::{chown, PermissionsExt};
    if !test_support::has_root() || !has_unprivileged_perf() {
        return;
    }
    let scratch = scenes(&[]);
    let mount = rustix::fs::statvfs(scratch.dir()).unwrap().f_flag;
    if mount.contains(rustix::fs::StatVfsMountFlags::NOSUID) {
        return test_support::skip("setuid", "the temporary directory is mounted nosuid");
    }
    // It becomes another user with no rights, which is enough for Linux to stop sampling.
    chown(scratch.join("scenes"), Some(65533), None).unwrap();
    fs::set_permissions(scratch.join("scenes"), fs::Permissions::from_mode(0o4755)).unwrap();
    let refused = unprivileged(&scratch, "./scenes work 0").output().unwrap();
    assert_eq!(refused.status.code(), Some(125));
    assert!(stderr(&refused).contains("is setuid"), "{}", stderr(&refused));
    assert!(!scratch.join(RECORDING).exists());

    let mut shell = unprivileged(&scratch, "sh -c");
    assert_caveat(&record_with(&scratch, shell.arg("./scenes work 0.1; true")), "setuid");
}
