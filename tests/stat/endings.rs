//! How `stat` and `record` end: crashes, waiting, signals, limits, and the files that they replace.

use crate::{wait_until, Bench, Ran, CPUPERF};
use rustix::process::{kill_process, Pid, Signal};
use std::fs;
use std::process::Stdio;
use test_support::Running;

/// Runs a script in which `"$0"` is cpuperf.
fn shell(bench: &Bench, script: &str) -> Ran {
    bench.command("sh").args(["-c", script, CPUPERF]).output().unwrap().into()
}

#[test]
fn a_crash_or_a_failure_is_said() {
    let Some(bench) = Bench::own() else { return };
    for tool in ["stat", "stat -I 10", "stat --json", "record"] {
        let run = |script| shell(&bench, &format!("ulimit -c 0; \"$0\" {tool} sh -c '{script}'"));
        run("kill -SEGV $$").expect(139).says("The command was killed by SIGSEGV.");
        run("exit 3").expect(3).says("The command failed with status 3.");
    }
    assert!(!bench.run("--duration 0.05 sleep 600").expect(143).stderr.contains("killed"));
}

#[test]
fn a_run_that_mostly_waits_says_so_first() {
    let Some(bench) = Bench::own() else { return };
    for tool in ["stat", "stat -r 2", "record"] {
        let ran = shell(&bench, &format!("\"$0\" {tool} sleep 0.3")).expect(0);
        let first = ran.stderr.lines().find(|line| line.starts_with("note:")).unwrap();
        assert!(first.contains("was off the CPU") && first.contains("--wall"), "{ran:#?}");
    }
    let line =
        &bench.run_script("--json -e task-clock", "./known_work spin 50; sleep 0.1").json()[0];
    let [gap, clock] = [&line["gaps"][0], &line["value"]];
    let [waited, elapsed, busy] =
        [&gap["amount"], &gap["total"], clock].map(|it| it.as_i64().unwrap());
    assert_eq!(gap["kind"], "off-cpu");
    crate::assert_near(waited + busy, elapsed, 20_000_000);
}

#[test]
fn parallel_work_does_not_hide_the_waiting_that_follows_it() {
    let Some(bench) = Bench::own() else { return };
    let script =
        "./known_work spin 400 >/dev/null & ./known_work spin 400 >/dev/null; wait; sleep 0.5";
    let line = &bench.run_script("--json -e task-clock", script).json()[0];
    let waited = crate::gap(line, "off-cpu").unwrap()["amount"].as_u64().unwrap();
    assert!(waited > 350_000_000, "{line}");
}

#[test]
fn past_three_notes_there_is_a_count() {
    let Some(bench) = Bench::own() else { return };
    let alive = Running::new(bench.command("cat").stdin(Stdio::piped()));
    let gone = "2147483647,2147483646,2147483645,2147483644,2147483643";
    let notes = |flag| {
        let ran = bench.run(&format!("{flag} -e faults:u -p {},{gone} true", alive.id())).expect(0);
        Vec::from_iter(ran.stderr.lines().filter(|it| it.starts_with("note:")).map(String::from))
    };
    let few = notes("");
    assert!(few.len() == 4 && few[3].ends_with(" more; --all-notes lists them."), "{few:?}");
    assert_eq!(notes("--all-notes").iter().filter(|it| it.contains("already exited")).count(), 5);
}

#[test]
fn a_hang_up_ends_the_run_unless_it_is_ignored() {
    let Some(bench) = Bench::own() else { return };
    let start = "env --default-signal=HUP \"$0\" stat";
    shell(&bench, &format!("{start} sh -c 'kill -HUP $PPID; exec sleep 600'"))
        .expect(129)
        .says("Counts");
    shell(&bench, "nohup \"$0\" stat sh -c 'kill -HUP $PPID; sleep 1.2'").expect(0).says("Counts");
}

#[test]
fn a_signal_works_while_a_reader_does_not_read() {
    let Some(bench) = Bench::own() else { return };
    let (reader, writer) = std::io::pipe().unwrap();
    rustix::pipe::fcntl_setpipe_size(&writer, 4096).unwrap();
    let mut stat = bench.stat("--json -I 1 -o - sleep 600");
    let mut stat = Running::new(stat.stdout(writer).stderr(Stdio::null()));
    wait_until("it has written", || rustix::io::ioctl_fionread(&reader).unwrap() > 0);
    kill_process(Pid::from_child(&stat.0), Signal::TERM).unwrap();
    assert_eq!(stat.0.wait().unwrap().code(), Some(143));
}

#[test]
fn a_signal_works_while_a_fifo_has_no_reader() {
    let Some(bench) = Bench::own() else { return };
    for tool in ["stat -o", "record -o", "compare true --save"] {
        let script = format!("rm -f fifo; mkfifo fifo; timeout -k 60 0.2 \"$0\" {tool} fifo true");
        shell(&bench, &script).expect(124);
    }
}

#[test]
fn limits_give_a_message_and_keep_the_earlier_file() {
    let Some(bench) = Bench::own() else { return };
    shell(&bench, "\"$0\" record -o earlier true").expect(0);
    fs::write(bench.scratch.join("kept"), "kept").unwrap();
    for words in ["stat -o kept true", "record -o kept true", "export -f html -o kept earlier"] {
        shell(&bench, &format!("ulimit -f 1; \"$0\" {words}")).expect(125).says("ulimit -f");
        assert_eq!(fs::read(bench.scratch.join("kept")).unwrap(), b"kept");
    }
    // These values take 11 MB.
    let script = "ulimit -d 8000; \"$0\" compare --baseline big true";
    let values = "1,".repeat(1_400_000);
    let measure = format!(r#"{{"name":"n","unit":"","values":[{values}1]}}"#);
    let head = r#""format":"cpuperf-compare","version":1,"machine":{}"#;
    let big = format!(r#"{{{head},"commands":[{{"command":"c","measures":[{measure}]}}]}}"#);
    fs::write(bench.scratch.join("big"), big).unwrap();
    shell(&bench, script).expect(125).says("out of memory");
}

#[test]
fn a_file_in_a_read_only_directory_is_overwritten() {
    use std::os::unix::fs::PermissionsExt;
    let Some(bench) = Bench::unprivileged() else { return };
    let [directory, file] = ["fixed", "fixed/counts"].map(|name| bench.scratch.join(name));
    fs::create_dir(&directory).unwrap();
    fs::write(&file, "earlier\n".repeat(1000)).unwrap();
    let set_mode = |path, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    set_mode(&file, 0o666);
    set_mode(&directory, 0o555);
    bench.run("--json -e faults:u -o fixed/counts true").expect(0);
    set_mode(&directory, 0o755);
    assert_eq!(test_support::json(&fs::read_to_string(&file).unwrap())[0]["event"], "faults:u");
}

#[test]
fn a_recorder_killed_as_the_command_starts_leaves_a_readable_recording() {
    let Some(bench) = Bench::own() else { return };
    let report_after = |name: &str, wait: &str| {
        let record = format!("\"$0\" record sh -c '{wait} kill -KILL $PPID' {name}");
        shell(&bench, &format!("{record}; \"$0\" report")).expect(0).stdout
    };
    assert!(report_after("first", "").contains("first"));
    // An earlier file is replaced just after the command has started.
    let inode =
        std::os::unix::fs::MetadataExt::ino(&bench.scratch.join("cpuperf.rec").metadata().unwrap());
    let wait = format!("while [ $(stat -c %i cpuperf.rec) = {inode} ]; do sleep 0.01; done;");
    assert!(report_after("second", &wait).contains("second"));
}

#[test]
fn a_failed_write_after_a_signal_is_still_a_failure() {
    let Some(bench) = Bench::own() else { return };
    bench.run_script("-o /dev/full", "kill -TERM $PPID; exec sleep 600").expect(125);
}

#[test]
fn after_a_duration_only_what_was_seen_is_said() {
    let Some(bench) = Bench::own() else { return };
    let script = "exec 3<&0; (read line <&3) >&- 2>&- & wait";
    let mut stat = bench.stat("--all-notes --duration 1 sh -c");
    let mut stat = stat.arg(script).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _open_until_the_end = stat.stdin.take();
    let ran = Ran::from(stat.wait_with_output().unwrap()).says("signals only the first process");
    assert!(!ran.stderr.contains("the command used"), "{ran:#?}");
}

#[test]
fn a_duration_stops_sampling_before_the_command_shuts_down() {
    let Some(bench) = Bench::own() else { return };
    let script = "trap './known_work pages 9000; exit' TERM; while :; do sleep 0.5; done";
    let mut record = bench.command(CPUPERF);
    record.args([
        "--all-notes",
        "record",
        "-e",
        "faults",
        "-c",
        "10",
        "--duration",
        "0.3",
        "sh",
        "-c",
        script,
    ]);
    Ran::from(record.output().unwrap()).says("was terminated");
    let report = shell(&bench, "\"$0\" report --json").expect(0);
    let samples = test_support::json(&report.stdout)[0]["samples"].as_u64().unwrap();
    assert!(samples < 100, "{samples}");
}
