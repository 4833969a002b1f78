//! `call:`, `mem:` and `--filter`, against a program whose calls and writes are known.

use super::*;
use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use test_support::{has_tracefs, has_unprivileged_perf, skip, wait_until, Cgroup, Running};

const UPROBES: &str = "/sys/kernel/tracing/uprobe_events";

/// A directory with the PIE `./probed`, its `libprobed.so`, and a copy of that as `plugin.so`.
fn build() -> Scratch {
    let scratch = Scratch::new();
    let library = scratch.compile("probed.c", &["-g", "-DLIBRARY", "-shared", "-fPIC"]);
    fs::rename(library, scratch.join("libprobed.so")).unwrap();
    fs::copy(scratch.join("libprobed.so"), scratch.join("plugin.so")).unwrap();
    let directory = format!("-L{}", scratch.dir().display());
    let linked = ["-g", "-fPIE", "-pie", &directory, "-lprobed", "-ldl", "-Wl,-rpath,$ORIGIN"];
    scratch.compile("probed.c", &linked);
    scratch
}

/// The tool as an ordinary user, who gets breakpoints.
fn nobody(scratch: &Scratch, words: &str) -> Command {
    let mut command = scratch.unprivileged(CPUPERF);
    command.args(words.split_whitespace());
    command
}

fn with_breakpoints() -> Option<Scratch> {
    let has_them = fs::exists("/sys/bus/event_source/devices/breakpoint").unwrap();
    if !has_them {
        skip("breakpoints", "the kernel has no hardware breakpoints");
    }
    (has_them && has_unprivileged_perf()).then(build)
}

fn with_uprobes() -> Option<Scratch> {
    has_tracefs().then_some(())?;
    if !fs::exists(UPROBES).unwrap() {
        skip("uprobes", "the kernel has no uprobes");
        return None;
    }
    Some(build())
}

/// The counts of a `stat --json`, and all that it printed.
#[track_caller]
fn counts(mut command: Command) -> (Vec<f64>, String) {
    let text = output(&mut command, 0).1;
    (json(&text).iter().filter(|line| line["value"].is_number()).map(value).collect(), text)
}

/// The amount of `event` in the recording, by the innermost `depth` frames.
fn by_frames(scratch: &Scratch, event: &str, depth: usize) -> BTreeMap<String, u64> {
    let export = format!("export --format folded -e {event}");
    let mut amounts = BTreeMap::new();
    for line in output(&mut nobody(scratch, &export), 0).0.lines().filter(|it| !it.starts_with('#'))
    {
        let (stack, amount) = line.rsplit_once(' ').unwrap();
        let frames = Vec::from_iter(stack.rsplit(';').take(depth)).join(" from ");
        *amounts.entry(frames).or_default() += amount.parse::<u64>().unwrap();
    }
    amounts
}

#[test]
fn an_ordinary_user_sees_each_caller_in_a_pie_and_in_a_library() {
    let Some(scratch) = with_breakpoints() else { return };
    for function in ["leaf", "library_leaf"] {
        // All the samples then fit in the ring, however long its reader waits for a CPU.
        let record = format!("record --stack-size 64 -e call:{function} ./probed callers");
        output(&mut nobody(&scratch, &record), 0);
        let expected = [("often", 3000), ("seldom", 1000)];
        let expected = expected.map(|(caller, calls)| (format!("{function} from {caller}"), calls));
        assert_eq!(by_frames(&scratch, &format!("call:{function}"), 2), expected.into());
    }
}

#[test]
fn a_watchpoint_names_the_one_writer() {
    let Some(scratch) = with_breakpoints() else { return };
    output(&mut nobody(&scratch, "record -e mem:total:w,call:reader ./probed callers"), 0);
    assert_eq!(by_frames(&scratch, "mem:total:w", 1), [("writer".into(), 70)].into());
    assert_eq!(by_frames(&scratch, "call:reader", 2), [("reader from main".into(), 140)].into());

    let events = "mem:total,mem:table:w,mem:table+9/1:w,mem:libprobed:library_total:w";
    let (counts, text) = counts(nobody(&scratch, &format!("stat -j -e {events} ./probed callers")));
    assert_eq!(counts[..3], [210.0, 0.0, 71.0]);
    // The loader fills in the program's copy of the library's variable.
    assert!((4000.0..=4004.0).contains(&counts[3]), "{text}");
    assert_says(&text, "only the first 8 of its 64 bytes");
}

#[test]
fn breakpoints_follow_threads_forks_and_files_that_load_later() {
    let Some(scratch) = with_breakpoints() else { return };
    let stat = |words: &str| counts(nobody(&scratch, &format!("stat -j -e {words}")));
    assert_eq!(stat("call:leaf ./probed family").0, [300.0]);
    assert_eq!(stat("call:set_up,call:chosen ./probed callers").0, [1.0, 70.0]);
    assert_eq!(stat("call:leaf -r 3 ./probed callers").0, [4000.0]);

    let (counts, text) = stat("call:./plugin.so:library_leaf ./probed plugin ./plugin.so");
    assert_eq!(counts, [500.0]);
    assert_says(&text, "from when it had loaded plugin.so");

    fs::write(scratch.join("script"), "/bin/true; ./probed callers; /bin/true").unwrap();
    let (counts, text) = stat("call:./probed:leaf sh script");
    assert_eq!(counts, [4000.0]);
    assert_says(&text, "Only probed (");
}

#[test]
fn a_running_process_is_probed_where_it_has_the_files() {
    let Some(scratch) = with_breakpoints() else { return };
    let mut command = scratch.unprivileged(scratch.join("probed"));
    let mut target =
        Running::new(command.arg("attach").stdin(Stdio::piped()).stdout(Stdio::piped()));
    BufReader::new(target.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let stat = format!("stat -j -o counts -e call:leaf,call:chosen,mem:total:w -p {}", target.id());
    let mut stat = nobody(&scratch, &stat);
    // The command starts once the counters have, and lasts for as long as the target does.
    let script =
        format!("touch started; while [ -e /proc/{}/exe ]; do sleep 0.01; done", target.id());
    let mut stat = Running::new(stat.args(["--", "sh", "-c", &script]));
    wait_until("counting starts", || scratch.join("started").exists());
    target.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    assert!(stat.0.wait().unwrap().success());
    let lines = json(&fs::read_to_string(scratch.join("counts")).unwrap());
    assert_eq!(Vec::from_iter(lines.iter().map(value)), [4000.0, 70.0, 70.0]);
}

#[test]
fn what_a_probe_costs_and_misses_is_said() {
    let Some(scratch) = with_breakpoints() else { return };
    let (counts, text) =
        counts(nobody(&scratch, "stat -j -e call:sometimes_inlined ./probed callers"));
    assert_eq!(counts, [70.0]);
    assert_says(&text, "also inlined in 1 place");
    assert_says(&text, "each hit of the breakpoint costs");

    let many = ["call:leaf"; 17].join(",");
    let text = output(&mut nobody(&scratch, &format!("stat -e {many} ./probed family")), 0).1;
    assert_says(&text, "no breakpoint left");
}

#[test]
fn debug_information_of_other_code_is_no_proof_that_nothing_was_inlined() {
    let Some(scratch) = with_breakpoints() else { return };
    let notes = || {
        counts(nobody(&scratch, "stat -j -e call:sometimes_inlined,call:leaf ./probed callers")).1
    };
    assert!(!notes().contains("inlining-unknown"));

    let other = scratch.compile("known_work.c", &["-g", "-c", "-fPIE", "-Dmain=unused"]);
    let (other, directory) = (other.to_str().unwrap(), format!("-L{}", scratch.dir().display()));
    scratch.compile("probed.c", &[other, &directory, "-lprobed", "-ldl", "-Wl,-rpath,$ORIGIN"]);
    assert_eq!(notes().matches("inlining-unknown").count(), 2);
}

#[test]
fn a_probe_that_cannot_work_is_refused_before_the_command_runs() {
    let Some(scratch) = with_breakpoints() else { return };
    for (words, status, cause) in [
        ("call:laef ./probed callers", 2, "did you mean `leaf`?"),
        ("call:always_inlined ./probed callers", 2, "was inlined wherever"),
        ("call:total ./probed callers", 2, "no function `total`"),
        ("call:nowhere.so:f ./probed callers", 2, "no program or library"),
        ("call:./plugin.so:library_leaf ./probed family", 2, "ended without loading plugin.so"),
        ("call:leaf ./absent", 127, "cannot run ./absent"),
        ("mem:own ./probed callers", 125, "thread-local"),
        ("mem:total/3 ./probed callers", 2, "1, 2, 4 or 8"),
        ("call:leaf -a ./probed callers", 125, "take a uprobe"),
    ] {
        assert_says(&output(&mut nobody(&scratch, &format!("stat -e {words}")), status).1, cause);
    }
}

#[test]
fn uprobes_count_any_number_of_functions_in_every_program_of_a_command() {
    let Some(scratch) = with_uprobes() else { return };
    fs::write(scratch.join("script"), "./probed callers; ./probed family; ./probed family")
        .unwrap();
    let functions = ["leaf", "often", "seldom", "writer", "reader"];
    let events = functions.map(|it| format!("call:./probed:{it}")).join(",");
    let (counts, text) = counts(cpuperf(&scratch, &format!("stat -j -e {events} sh script")));
    assert_eq!(counts, [4600.0, 1.0, 1.0, 70.0, 140.0]);
    assert_says(&text, "each hit of the uprobe costs");

    let whole = "stat -j -a -e call:library_leaf ./probed callers";
    assert_eq!(self::counts(cpuperf(&scratch, whole)).0, [4000.0]);
    assert_eq!(
        self::counts(cpuperf(&scratch, "stat -j -e call:chosen ./probed callers")).0,
        [70.0]
    );
}

#[test]
fn a_cgroups_functions_are_looked_for_in_its_own_processes() {
    let Some((group, scratch)) = Cgroup::new().zip(with_uprobes()) else { return };
    let mut command = scratch.command("./probed");
    let mut target =
        Running::new(command.arg("attach").stdin(Stdio::piped()).stdout(Stdio::piped()));
    BufReader::new(target.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    group.add(target.id());
    let stat = |event: &str| {
        let mut stat = cpuperf(&scratch, &format!("stat -j -e {event} -G {} -- sh -c", group.path));
        stat.arg(group.run("./probed callers"));
        counts(stat)
    };
    let (counts, text) = stat("call:leaf,call:library_leaf");
    assert!(counts == [4000.0; 2] && !text.contains("had not loaded"), "{text}");

    // This is as the host's copy of a library is to a container.
    let (counts, text) = stat("call:./plugin.so:library_leaf");
    assert_eq!(counts, [0.0]);
    assert_says(&text, "plugin.so is counted, which 1 of the target's processes had not loaded");
}

#[test]
fn a_name_does_not_match_the_shell_that_removes_uprobes() {
    let Some(scratch) = with_uprobes() else { return };
    let alone = |program: &str| {
        let mut command = scratch.command("unshare");
        command.args(["--pid", "--fork", "--mount-proc", program]);
        command
    };
    if !alone("true").status().is_ok_and(|status| status.success()) {
        return skip("namespaces", "a pid namespace cannot be made");
    }
    let words = ["stat", "-e", "call:libc:getpid", "--name", "sh", "--duration", "0.01"];
    assert_says(&output(alone(CPUPERF).args(words), 2).1, "there is no process matching");
}

#[test]
fn no_uprobe_outlives_its_run_even_if_that_is_killed() {
    let Some(scratch) = with_uprobes() else { return };
    let has_probes =
        |pid| fs::read_to_string(UPROBES).unwrap().contains(&format!("cpuperf_{pid}_"));
    for is_killed in [false, true] {
        let mut stat = cpuperf(&scratch, "stat -o counts -e call:leaf ./probed attach");
        let mut stat = Running::new(stat.stdin(Stdio::piped()).stdout(Stdio::piped()));
        BufReader::new(stat.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        assert!(has_probes(stat.id()));
        if is_killed {
            stat.0.kill().unwrap();
            wait_until("the uprobe is removed", || !has_probes(stat.id()));
        }
        stat.0.wait().unwrap();
        assert!(!has_probes(stat.id()));
    }
}

#[test]
fn a_filter_is_for_the_tracepoint_before_it() {
    if !has_tracefs() {
        return;
    }
    let scratch = Scratch::new();
    fs::write(
        scratch.join("script"),
        "dd if=/dev/zero of=/dev/null bs=777 count=30 status=none; echo",
    )
    .unwrap();
    let write = "-e syscalls:sys_enter_write";
    let stat = format!(
        "stat -j {write} --filter count==777 {write} {write} --filter count!=777 --filter fd==1"
    );
    let (counts, text) = counts(cpuperf(&scratch, &format!("{stat} sh script")));
    assert_eq!(counts, [30.0, 31.0, 1.0]);
    assert_says(&text, "syscalls:sys_enter_write if count==777");

    let record = format!("record {write} --filter count==777 sh script");
    output(&mut cpuperf(&scratch, &record), 0);
    assert_eq!(json(&output(&mut cpuperf(&scratch, "report --json"), 0).0)[0]["samples"], 30);

    for (words, cause) in [
        (format!("{write} --filter size>1"), "__syscall_nr, fd, buf, count"),
        (format!("{write} --filter fd=="), "rejects the filter `fd==`"),
        (format!("--filter fd==1 {write}"), "follows the tracepoint"),
        ("-e page-faults --filter fd==1".into(), "page-faults takes no filter"),
    ] {
        assert_says(&output(&mut cpuperf(&scratch, &format!("stat {words} true")), 2).1, cause);
    }
}

#[test]
fn a_function_that_shares_its_code_or_its_name_says_so() {
    let Some(scratch) = with_breakpoints() else { return };
    let script = "echo 'static __attribute__((used)) int twin(void) { return 1; }' >twin.c
        cc -shared -fPIC twin.c -o libtwin.so
        echo 'int alias(void) __attribute__((alias(\"twin\"))); int main() { return twin() - 1; }' >>twin.c
        cc twin.c -o twins -Wl,--no-as-needed -L. -ltwin -Wl,-rpath,$PWD";
    output(scratch.command("sh").args(["-ec", script]), 0);
    let (counts, notes) = counts(nobody(&scratch, "stat -j -e call:twin ./twins"));
    assert_eq!(counts, [1.0]);
    assert_says(&notes, "`alias` has the same code");
    assert_says(&notes, "write libtwin.so:twin");
}
