//! What `record` asks of Python, Node and the JVM. A shell stands in for them here, under their
//! names; `.ci/stacks` runs the real ones.

use super::*;
use crate::tables::shell;
use std::path::Path;
use test_support::{assert_says, has_unprivileged_perf};

const VARIABLES: [&str; 3] = ["PYTHONPERFSUPPORT", "NODE_OPTIONS", "JAVA_TOOL_OPTIONS"];
const NODE: &str = "--perf-basic-prof-only-functions --interpreted-frames-native-stack";

fn runtimes() -> Scratch {
    let scratch = Scratch::new();
    shell(
        &scratch,
        r#"for name in python3.11 python3.12 node java; do cp /bin/sh $name; done
           ln -s python3.12 python3
           echo 'echo "$PYTHONPERFSUPPORT|$NODE_OPTIONS|${JAVA_TOOL_OPTIONS:+java}"' >show
           { echo '#!/usr/bin/env -S A=b node'; cat show; } >script; chmod 755 script"#,
    );
    scratch
}

fn run(scratch: &Scratch, words: &str, variables: &[(&str, &str)]) -> (String, String) {
    let mut command = unprivileged(scratch, &format!("--all-notes {words}"));
    VARIABLES.iter().for_each(|name| _ = command.env_remove(name));
    command.env("PATH", format!("{}:/usr/bin:/bin", scratch.dir().display()));
    test_support::output(command.envs(variables.iter().copied()), 0)
}

#[test]
fn only_the_commands_runtime_is_asked_and_the_users_values_stay() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = runtimes();
    for (words, variables, expected) in [
        ("python3 show", &[][..], "1||".into()),
        ("./python3.11 show", &[], "||".into()),
        ("python3 show", &[("PYTHONPERFSUPPORT", "0")], "0||".into()),
        ("./script", &[("NODE_OPTIONS", "--own")], format!("|{NODE} --own|")),
        ("node show --perf-prof", &[], "||".into()),
        ("java show", &[], "||java".into()),
        ("sh show", &[], "||".into()),
        ("--runtime-frames on sh show", &[], format!("1|{NODE}|java")),
        ("--runtime-frames off java show", &[], "||".into()),
    ] {
        let (out, notes) = run(&scratch, words, variables);
        assert_eq!(out.trim(), expected, "{words}");
        assert_eq!(
            notes.contains("which slows it"),
            !["||", "0||"].contains(&&*expected),
            "{words}"
        );
    }
}

#[test]
fn a_map_is_removed_only_if_the_recording_caused_it() {
    if has_unprivileged_perf() {
        let scratch = runtimes();
        std::fs::write(scratch.join("map"), "echo /tmp/perf-$$.map; : >/tmp/perf-$$.map").unwrap();
        let (path, _) = run(&scratch, "python3 map", &[]);
        assert!(!Path::new(path.trim()).exists());
        let (path, _) = run(&scratch, "python3 map", &[("PYTHONPERFSUPPORT", "1")]);
        std::fs::remove_file(path.trim()).unwrap();
    }
}

#[test]
fn a_map_is_removed_even_if_it_is_written_after_the_recording_failed() {
    if test_support::has_perf() {
        let scratch = runtimes();
        // A limit on the size of files fails the next write, and the recorder closes its counters.
        let script = "prlimit --pid $PPID --fsize=1
            while ls -l /proc/$PPID/fd 2>&1 | grep -q perf_event; do :; done
            : >/tmp/perf-$$.map && echo /tmp/perf-$$.map";
        std::fs::write(scratch.join("map"), script).unwrap();
        let mut command = scratch.command("sh");
        command.args(["-c", "trap '' XFSZ; exec \"$@\"", "sh", CPUPERF, "record", "./java", "map"]);
        let (path, notes) = test_support::output(command.env_remove("JAVA_TOOL_OPTIONS"), 125);
        assert_says(&notes, "cannot write to cpuperf.rec");
        assert!(path.starts_with("/tmp/perf-") && !Path::new(path.trim()).exists(), "{path}");
    }
}

#[test]
fn a_runtime_that_names_nothing_gets_advice() {
    if has_unprivileged_perf() {
        let scratch = scenes(&[]);
        shell(&scratch, "cp scenes python3.11; cp scenes python3.12");
        let (_, notes) = run(&scratch, "./python3.11 work 0.1", &[]);
        assert_says(&notes, "lack their Python functions: only Python 3.12 and later can");
        let (_, notes) = run(&scratch, "--runtime-frames off ./python3.12 work 0.1", &[]);
        assert_says(&notes, "start it with PYTHONPERFSUPPORT=1");
    }
}
