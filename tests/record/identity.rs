//! What a name or a time rests on is proved: the file, the process and the clock.

use super::names::build;
use super::*;
use cpuperf_profile::model::Exit;
use test_support::{has_root, has_unprivileged_perf};

const ONE_BUILD_ID: &str = "-Wl,--build-id=0x0123456789abcdef0123456789abcdef01234567";

#[test]
fn two_builds_with_one_build_id_keep_their_own_names() {
    if has_unprivileged_perf() {
        let scratch = Scratch::new();
        succeed(scratch.command("mkdir").args(["-m777", "d"]));
        build(&scratch, "d/app", "earlier", &[ONE_BUILD_ID]);
        build(&scratch, "d/next", "two", &[ONE_BUILD_ID]);
        // The recorder has surely found the first file once it has written a name from it.
        let script =
            "d/app after 0.2 'until grep -q [e]arlier cpuperf.rec; do d/app work 0.05; done'; \
                      rm d/app; cp d/next d/app; d/app family 0.1 thread";
        let profile = record_with(&scratch, unprivileged(&scratch, "sh -c").arg(script));
        assert_callers(&profile, ";named;work;", &[";work;two;"]);
        assert_callers(&profile, ";after;work;", &[";work;earlier;"]);
    }
}

#[test]
fn a_file_that_took_anothers_place_before_it_was_read_gives_no_names() {
    if !has_unprivileged_perf() {
        return;
    }
    for swap in ["mv d/new/app d/live/app", "mv d/live d/old; mv d/new d/live"] {
        let scratch = Scratch::new();
        succeed(scratch.command("mkdir").args(["-m777", "d", "d/live", "d/new"]));
        build(&scratch, "d/live/app", "genuine", &[ONE_BUILD_ID]);
        build(&scratch, "d/new/app", "impostor", &[ONE_BUILD_ID]);
        let script = format!("kill -STOP $PPID; d/live/app work 0.05; {swap}; kill -CONT $PPID");
        let mut command = unprivileged(&scratch, "--stack-size 4096 sh -c");
        let profile = record_with(&scratch, command.arg(script));
        assert_eq!(count(&profile, "impostor"), 0, "{swap}");
        assert!(count(&profile, ";app+0x") >= 10, "{swap}");
        assert_caveat(&profile, "/live/app: gone, changed");
    }
}

/// `cpuperf record` under `unshare` with `flags`, if the kernel has those namespaces.
fn unshared(scratch: &Scratch, flags: &str, words: &str) -> Option<Command> {
    let unshare = |program| {
        let mut command = scratch.command("unshare");
        command.args(flags.split(' ')).args(["--fork", program]);
        command
    };
    if !unshare("true").output().is_ok_and(|output| output.status.success()) {
        test_support::skip("namespaces", &format!("`unshare {flags}` fails"));
        return None;
    }
    Some(recording(unshare(CPUPERF), words))
}

#[test]
fn a_time_namespace_shifts_no_sample() {
    let scratch = scenes(&[]);
    for flags in ["--time --monotonic 86400 --boottime 9", "--time --monotonic=-60"] {
        let command = has_root().then(|| unshared(&scratch, flags, "./scenes work 0.3"));
        let Some(mut command) = command.flatten() else { return };
        let before = std::time::Instant::now();
        let profile = record_with(&scratch, &mut command);
        let times = || profile.samples().map(|(sample, _)| sample.time);
        let (first, last) = (times().min().unwrap(), times().max().unwrap());
        assert!(first > 0 && last - first > 250_000_000, "{first} to {last}");
        assert!(u128::from(profile.facts.duration) < before.elapsed().as_nanos());
        assert_callers(&profile, ";worker;", &[";main;work;worker;"]);
    }
}

#[test]
fn another_pid_namespaces_proc_describes_no_process() {
    let scratch = scenes(&[]);
    let command = has_root().then(|| unshared(&scratch, "--pid", "./scenes work 0.2"));
    let Some(mut command) = command.flatten() else { return };
    let profile = record_with(&scratch, &mut command);
    assert_callers(&profile, ";worker;", &[";main;work;worker;"]);
    assert!(profile.processes.iter().all(|(_, it)| it.command_line.is_empty()));
}

#[test]
fn a_process_keeps_its_parent_command_line_cgroup_and_exit() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        // In the file, a length comes between the child's arguments.
        let script = "./scenes work 200 & until grep -q 'work[^ ]200' cpuperf.rec; do sleep 0.05; \
                      done; kill $!; wait; exit 3";
        unprivileged(&scratch, "sh -c").arg(script).output().unwrap();
        let profile = load(&scratch);
        let processes = || profile.processes.iter().map(|(_, process)| process);
        let shell = processes().find(|it| it.exit.is_some()).unwrap();
        assert_eq!((shell.exit, &shell.command_line[2][..]), (Some(Exit::Status(3)), script));
        let ours = std::fs::read_to_string("/proc/self/cgroup").unwrap();
        assert!(
            ours.contains(&format!(":{}\n", shell.cgroup)) && !shell.cgroup.is_empty(),
            "{shell:?}"
        );
        let child =
            processes().find(|it| it.command_line.get(1).is_some_and(|it| it == "work")).unwrap();
        assert_eq!(child.parent, Some(shell.pid));
        assert!(
            shell.started < child.started
                && child.started < child.ended
                && child.ended < shell.ended
        );
    }
}
