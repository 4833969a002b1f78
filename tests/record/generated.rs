//! Code that is not where its file put it: generated, inherited, copied or in an archive.

use super::*;
use std::fs;
use test_support::{has_root, has_unprivileged_perf};

fn generated() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("generated.c", &[]);
    scratch
}

/// The name, file and line of each sample in generated code, with repeats left out.
fn places(profile: &Profile) -> Vec<(&str, Option<&str>, u32)> {
    let innermost = profile.samples().map(|(it, _)| profile.frames[profile.stacks[it.stack].frame]);
    let generated = innermost.filter(|it| it.kind == cpuperf_profile::model::FrameKind::Generated);
    let mut places = Vec::from_iter(generated.map(|frame| {
        let file = frame.file.map(|file| &*profile.files[file]);
        (&*profile.functions[frame.function].name, file, frame.line)
    }));
    places.dedup();
    places
}

#[test]
fn a_jitdump_gives_times_moves_lines_and_rules() {
    if has_unprivileged_perf() {
        let profile = record(&generated(), "./generated jitdump");
        let file = Some("made.js");
        assert_eq!(places(&profile), [("earlier", file, 11), ("replace", file, 22)]);
        assert_callers(&profile, ";replace;", &[";main;jitdump;run;replace;"]);
        // Before it moved, after, and in the child.
        assert!(count(&profile, ";replace;") >= 2 * count(&profile, ";earlier;") + 20);
    }
}

#[test]
fn a_jitdump_that_comes_late_misnames_nothing() {
    if has_unprivileged_perf() {
        let profile = record(&generated(), "./generated buffered");
        let places = places(&profile);
        assert_eq!(places.last(), Some(&("replace", Some("made.js"), 22)));
        let names = Vec::from_iter(places.iter().map(|it| it.0).filter(|it| !it.starts_with("0x")));
        let first_replace = names.iter().position(|&name| name == "replace").unwrap();
        assert!(!names[first_replace..].contains(&"earlier"), "{places:?}");
        assert!(count(&profile, ";earlier;") < 130 && count(&profile, ";replace;") < 370);
    }
}

#[test]
fn a_perf_maps_names_outlast_a_fork() {
    if has_unprivileged_perf() {
        let scratch = generated();
        let output = succeed(&mut unprivileged(&scratch, "./generated forked"));
        fs::remove_file(str::from_utf8(&output.stdout).unwrap().trim()).unwrap();
        assert_eq!(places(&load(&scratch)), [("inherited", None, 0)]);
    }
}

/// Records a scene that waits for its input to end, which it does once its samples are named.
fn record_while_alive(scratch: &Scratch, scene: &str) -> Profile {
    let _ = fs::remove_file(scratch.join(RECORDING));
    let mut command = unprivileged(scratch, &format!("./generated {scene}"));
    let mut recorder = Running::new(command.stdin(Stdio::piped()));
    wait_until("its samples are named", || {
        try_load(scratch).is_some_and(|it| it.facts.samples >= 50)
    });
    drop(recorder.0.stdin.take());
    assert!(recorder.0.wait().unwrap().success());
    load(scratch)
}

#[test]
fn generated_code_with_no_frame_keeps_its_caller() {
    if has_unprivileged_perf() {
        let scratch = Scratch::new();
        scratch.compile("generated.c", &["-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"]);
        let profile = record_while_alive(&scratch, "frameless");
        assert!(count(&profile, ";run;0x") >= 45 && count(&profile, ";frameless;0x") == 0);
    }
}

#[test]
fn code_that_was_copied_before_attaching_has_its_names() {
    if has_root() {
        let scratch = generated();
        let mut program = scratch.command("./generated");
        let running = Running::new(program.arg("attached").stdin(Stdio::null()));
        wait_until("it has made the copy", || scratch.join("ready").exists());
        let mut command = privileged(&scratch, &format!("-p {} --duration 1", running.0.id()));
        assert_callers(&record_with(&scratch, &mut command), ";copied;", &[";main;run;copied;"]);
    }
}

#[test]
fn memory_over_a_file_has_its_names_only_if_it_is_a_copy() {
    if !has_unprivileged_perf() {
        return;
    }
    let scratch = generated();
    for scene in ["copied", "replaced"] {
        let profile = record_while_alive(&scratch, scene);
        match scene {
            "copied" => assert_callers(&profile, ";copied;", &[";main;cover;run;copied;"]),
            _ => assert!(count(&profile, ";copied;") == 0 && count(&profile, ";0x") >= 20),
        }
    }
}

#[test]
fn a_member_of_an_archive() {
    if has_unprivileged_perf() {
        let scratch = generated();
        let program = fs::read(scratch.join("generated")).unwrap();
        fs::write(scratch.join("archive"), [vec![b'x'; 65536], program].concat()).unwrap();
        let profile = record(&scratch, "./generated archive archive");
        assert_callers(&profile, ";copied;", &[";run;copied;"]);
        let mut functions = profile.functions.iter().map(|(_, function)| function);
        let copied = functions.find(|function| function.name == "copied").unwrap();
        assert_eq!(profile.libraries[copied.library].name(), "archive");
    }
}

#[test]
fn a_debug_file_inside_the_targets_own_root() {
    if has_root() {
        let scratch = scenes(&["-g"]);
        let script = "mkdir inside; mount -t tmpfs none inside; cd inside
                      objcopy --only-keep-debug ../scenes app.debug
                      objcopy --strip-all --add-gnu-debuglink=app.debug ../scenes app
                      exec ./app work 200";
        let running = Running::new(scratch.command("unshare").args(["-m", "sh", "-ec", script]));
        let pid = running.0.id();
        wait_until("it runs", || fs::read(format!("/proc/{pid}/comm")).unwrap() == b"app\n");
        let mut command = privileged(&scratch, &format!("-p {pid} --duration 1"));
        assert_callers(&record_with(&scratch, &mut command), ";worker;", &[";main;work;worker;"]);
    }
}
