//! A spec that is run here saves its mappings, so its addresses have names with no flag.

use crate::CPUPERF;
use cpuperf_profile::capture;
use cpuperf_profile::model::{Library, Profile};
use serde_json::{json, Value};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use test_support::{assert_says, has_root, json, output, Running, Scratch};

const MAPS: &str = "out.maps.json";

/// Samples every CPU each millisecond, for a second in each iteration.
fn run_spec(dir: &Scratch, flags: &[&str], iterations: u32) {
    let event = json!({"group_name": "linux", "event_name": "cpu-clock", "rate": 1_000_000, "flags": flags});
    let spec = json!({
        "events": [event], "duration": 1, "num_iterations": iterations,
        "output_path_prefix": "out", "session_result_spec_path": "out.cpsession",
    });
    fs::write(dir.join("spec"), spec.to_string()).unwrap();
    output(dir.command(CPUPERF).arg("--spec-file=spec"), 0);
}

/// Makes other tests' programs count as gone, since a debug build takes long to read large ones.
fn forget_other_files(dir: &Scratch) {
    let mut maps = json(&fs::read_to_string(dir.join(MAPS)).unwrap()).remove(0);
    for file in maps["files"].as_array_mut().unwrap() {
        if !file["path"].as_str().is_some_and(|path| path.contains("/maps-")) {
            file["state"] = Value::Null;
        }
    }
    fs::write(dir.join(MAPS), maps.to_string()).unwrap();
}

/// `report_work` under a name of its own, which no other test's process has.
fn program(dir: &Scratch, name: &str, flags: &[&str]) -> String {
    fs::rename(dir.compile("report_work.c", flags), dir.join(name)).unwrap();
    format!("./{name}")
}

fn report(mut command: std::process::Command) -> Value {
    json(&output(command.args(["report", "--json", "out.cpsession"]), 0).0).remove(0)
}

#[track_caller]
fn gap<'a>(report: &'a Value, kind: &str) -> &'a str {
    let gap = report["gaps"].as_array().unwrap().iter().find(|gap| gap["kind"] == kind);
    gap.unwrap_or_else(|| panic!("no {kind} in {}", report["gaps"]))["text"].as_str().unwrap()
}

/// The pid and the function of each sample that the processes called `process` had in `library`.
fn samples<'a>(profile: &'a Profile, process: &str, library: &str) -> Vec<(u32, &'a str)> {
    let named = profile.samples().filter_map(|(sample, _)| {
        let thread = &profile.threads[sample.thread];
        let called = profile.frames_of(sample.stack).last().unwrap();
        let function = &profile.functions[profile.frames[called].function];
        let is_there = Path::new(&profile.libraries[function.library].path).ends_with(library);
        (thread.process == process && is_there).then_some((thread.pid, &*function.name))
    });
    named.collect()
}

fn hottest<'a>(samples: &[(u32, &'a str)]) -> &'a str {
    let mut counts = BTreeMap::<_, usize>::new();
    samples.iter().for_each(|&(_, name)| *counts.entry(name).or_default() += 1);
    let (name, count) = counts.iter().max_by_key(|it| it.1).expect("there are samples");
    assert!(count * 10 > samples.len() * 8, "{counts:?}");
    name
}

#[test]
fn running_and_short_lived_programs_have_their_hot_functions_named() {
    if !has_root() {
        return;
    }
    let dir = Scratch::new();
    let resident = program(&dir, "maps-resident", &["-Wl,--build-id=none"]);
    let brief = format!("while {} 0 10; do :; done", program(&dir, "maps-brief", &[]));
    let running = [
        Running::new(dir.command(resident).args(["1e6", "0"])),
        Running::new(dir.command("sh").args(["-c", &brief])),
    ];
    run_spec(&dir, &["pc"], 2);
    let pid = running[0].id();
    drop(running);
    forget_other_files(&dir);

    let profile = capture::read(&dir.join("out.cpsession")).unwrap();
    let resident = samples(&profile, "maps-resident", "maps-resident");
    assert_eq!((hottest(&resident), resident[0].0), ("steady", pid));
    let brief = samples(&profile, "maps-brief", "maps-brief");
    assert_eq!(hottest(&brief), "grows");
    assert!(brief.iter().any(|sample| sample.0 != brief[0].0), "{brief:?}");
    for process in ["maps-resident", "maps-brief"] {
        assert_eq!(samples(&profile, process, Library::UNKNOWN), []);
    }

    let kallsyms = fs::read_to_string("/proc/kallsyms").unwrap();
    let in_kernel = samples(&profile, "maps-brief", Library::KERNEL);
    let is_listed = |(_, name): &(u32, &str)| kallsyms.contains(&format!(" {name}\n"));
    assert!(kallsyms.starts_with("0000000000000000 T") || in_kernel.iter().any(is_listed));

    let functions = report(dir.command(CPUPERF))["functions"].clone();
    assert!(functions.as_array().unwrap().iter().any(|it| it["name"] == "steady"), "{functions}");
}

#[test]
fn what_cannot_be_trusted_gives_addresses_and_says_why() {
    if !has_root() {
        return;
    }
    let dir = Scratch::new();
    // An earlier file that all may read.
    fs::write(dir.join(MAPS), "").unwrap();
    let build_id = "-Wl,--build-id=0x5a5a5a5a";
    let running =
        Running::new(dir.command(program(&dir, "maps-old", &[build_id])).args(["1e6", "0"]));
    run_spec(&dir, &["pc"], 1);
    drop(running);
    forget_other_files(&dir);
    let read = || capture::read(&dir.join("out.cpsession")).unwrap();
    assert_eq!(hottest(&samples(&read(), "maps-old", "maps-old")), "steady");

    assert_eq!(fs::metadata(dir.join(MAPS)).unwrap().permissions().mode() & 0o777, 0o600);
    assert_says(gap(&report(dir.unprivileged(CPUPERF)), "unreadable-mappings"), "chown it");

    // Another build, with the same build id and another name at the same place.
    program(&dir, "maps-old", &[build_id, "-Dsteady=stolen"]);
    let profile = read();
    let unnamed = samples(&profile, "maps-old", "maps-old");
    assert!(unnamed.iter().all(|(_, name)| name.starts_with("maps-old+0x")), "{unnamed:?}");
    assert!(!unnamed.is_empty());

    let saved = fs::read_to_string(dir.join(MAPS)).unwrap();
    for (damaged, kind) in [
        (saved[..saved.len() / 2].to_owned(), "unreadable-mappings"),
        (saved.replace("\"file\":", "\"file\":99999,\"was\":"), "unreadable-mappings"),
        (saved.replace("\"first_stop\":", "\"first_stop\":1,\"was\":"), "no-mappings"),
        (saved.replace("\"until\":", "\"until\":1,\"was\":"), "lost-mappings"),
    ] {
        fs::write(dir.join(MAPS), damaged).unwrap();
        gap(&report(dir.command(CPUPERF)), kind);
    }
}

#[test]
fn a_spec_with_no_addresses_saves_no_mappings() {
    if !has_root() {
        return;
    }
    let dir = Scratch::new();
    run_spec(&dir, &[], 1);
    assert!(dir.join("out.cpsession").exists() && !dir.join(MAPS).exists());
}
