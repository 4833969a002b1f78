//! `--by` with several keys, followers' rows, and perf's spellings.

use crate::synthetic::{self, frame, kernel_frame};
use crate::{named, table, Place};
use cpuperf_profile::model::*;
use serde_json::{json, Value};

/// Each row's keys, self and total.
fn rows(place: &Place, by: &str) -> Vec<(Value, u64, u64)> {
    let report = place.json(&format!("report --json --by {by}"));
    let row = |it: &Value| {
        (it["keys"].clone(), it["self"].as_u64().unwrap(), it["total"].as_u64().unwrap())
    };
    report["rows"].as_array().unwrap().iter().map(row).collect()
}

/// Three compilers, with 3, 2 and 1 samples in `main;parse;parse`, and one each in `main;malloc`.
fn compilers() -> Place {
    let mut profile = synthetic::empty();
    let [main, parse] = ["main", "parse"].map(|it| frame(&mut profile, it, "cc1"));
    let malloc = frame(&mut profile, "malloc", "libc.so.6");
    for (pid, samples, source, cgroup) in
        [(7, 3, "a.c", "/one"), (8, 2, "b.c", "/two"), (9, 1, "c.c", "/one")]
    {
        let mut process = Process::default();
        (process.pid, process.cgroup) = (pid, cgroup.into());
        process.command_line = ["cc1", "-quiet", source].map(String::from).into();
        let mut thread = Thread::new(pid, pid, "cc1", "cc1");
        thread.process_entry = Some(profile.processes.push(process));
        let thread = profile.threads.push(thread);
        for (frames, count) in [(&[main, parse, parse][..], samples), (&[main, malloc], 1)] {
            let stack = profile.intern_stack(frames.to_vec(), false);
            (0..count).for_each(|_| profile.add_sample(Sample::new(0, 0, thread, stack), &[1; 4]));
        }
    }
    Place::with(&profile)
}

#[test]
fn processes_have_command_lines_and_commands_have_none() {
    let place = compilers();
    let text = table(&place.text("report --by process"));
    assert!(
        text[1].ends_with("cc1 (7) cc1 -quiet a.c") && text[3].ends_with("cc1 (9) cc1 -quiet c.c"),
        "{text:?}"
    );
    let processes = &place.json("report --json --by process")["rows"];
    assert_eq!(named(processes, "cc1 (8)")["command_line"], json!(["cc1", "-quiet", "b.c"]));
    for by in ["command", "comm", "overhead,comm"] {
        assert_eq!(rows(&place, by), [(json!({"command": "cc1"}), 9, 9)]);
    }
    assert_eq!(
        rows(&place, "cgroup"),
        [(json!({"cgroup": "/one"}), 6, 6), (json!({"cgroup": "/two"}), 3, 3)]
    );
    assert!(Place::hostile().refusal("report --by cgroup").contains("no cgroups"));
}

#[test]
fn keys_combine_and_recursion_still_counts_once() {
    let place = compilers();
    let keys = |library| json!({"command": "cc1", "library": library});
    assert_eq!(rows(&place, "comm,dso"), [(keys("cc1"), 6, 9), (keys("libc.so.6"), 3, 3)]);
    let all = rows(&place, "sym,cgroup");
    let keys = |function, cgroup| json!({"function": function, "cgroup": cgroup});
    assert_eq!(all.len(), 6);
    for row in [
        (keys("parse", "/one"), 4, 4),
        (keys("main", "/one"), 0, 6),
        (keys("malloc", "/two"), 1, 1),
    ] {
        assert!(all.contains(&row), "{row:?} in {all:?}");
    }
    let text = table(&place.text("report --sort comm,dso"));
    assert!(
        text[0].ends_with(" command library") && text[2].ends_with(" cc1 libc.so.6"),
        "{text:?}"
    );
}

#[test]
fn an_instruction_has_one_row_at_its_link_address() {
    let mut profile = synthetic::empty();
    let mut library = Library::new("/bin/app");
    library.segments = vec![Segment { offset: 0x1000, size: 0x1000, address: 0x401000 }];
    let library = profile.libraries.push(library);
    let thread = profile.threads.push(Thread::new(1, 1, "app", "app"));
    for (names, offset) in
        [(&["work", "add"][..], 0x1010), (&["work"], 0x1020), (&["work", "add"], 0x1010)]
    {
        let frames = Vec::from_iter(names.iter().map(|&name| {
            let mut frame = Frame::new(profile.functions.intern(Function::new(name, library)));
            (frame.address, frame.inlined) = (Some(offset), name == "add");
            profile.frames.intern(frame)
        }));
        let stack = profile.intern_stack(frames, false);
        profile.add_sample(Sample::new(0, 0, thread, stack), &[1; 4]);
    }
    let keys = |address| json!({"library": "app", "function": "work", "address": address});
    assert_eq!(
        rows(&Place::with(&profile), "address"),
        [(keys("0x401010"), 2, 2), (keys("0x401020"), 1, 1)]
    );
    assert!(Place::hostile().refusal("report --by address").contains("no addresses"));
}

#[test]
fn page_faults_go_to_the_function_that_made_them() {
    let mut profile = synthetic::empty();
    let [main, touch] = ["main", "touch"].map(|it| frame(&mut profile, it, "app"));
    let handler = ["asm_exc_page_fault", "clear_page"].map(|it| kernel_frame(&mut profile, it));
    let stack = profile.intern_stack([&[main, touch][..], &handler].concat(), false);
    let thread = profile.threads.push(Thread::new(1, 1, "app", "app"));
    (0..6).for_each(|it| profile.add_sample(Sample::new(it, 0, thread, stack), &[5, 7, 9, 10_000]));
    let place = Place::with(&profile);

    assert!(table(&place.text("report -e page-faults"))[1].ends_with(" touch"));
    assert!(table(&place.text("report -e page-faults --native"))[1].ends_with(" clear_page"));
    assert!(place
        .text("export --format folded -e page-faults")
        .ends_with("app;main;touch 60000\n"));
    let report = place.json("report --json");
    let own = |name| {
        ["cpu-clock", "cycles", "page-faults"]
            .map(|it| named(&report["functions"], name)["counters"][it]["self"].clone())
    };
    assert_eq!(["clear_page", "touch"].map(own), [[30, 42, 0], [0, 0, 60_000]]);
    assert_eq!(report["samples"], 6);
    assert!(report["gaps"]
        .as_array()
        .unwrap()
        .iter()
        .any(|it| it["kind"] == "charged-to-user-code"));
}

#[test]
fn perfs_call_graph_options_choose_a_tree() {
    let place = Place::hostile();
    for (theirs, ours) in [
        ("-g", "--tree"),
        ("-g cpuperf.rec", "--tree"),
        ("-G --no-children", "--tree"),
        ("--stdio -n --header -f --children -g graph,0.5,caller", "--tree --percent-limit 0.5"),
        ("--no-children -g --sort sym", "--bottom-up"),
        ("--call-graph=callee", "--bottom-up"),
        ("-g none --sort comm", "--by command"),
    ] {
        assert_eq!(place.text(&format!("report {theirs}")), place.text(&format!("report {ours}")));
    }
    let names = |args| {
        Vec::from_iter(
            table(&place.text(args))
                .iter()
                .skip(1)
                .map(|it| it.rsplit(' ').next().unwrap().to_owned()),
        )
    };
    assert_eq!(
        names("report --bottom-up --percent-limit 10"),
        ["hot", "main", "touch", "touch", "main"]
    );
    assert_eq!(names("report --percent-limit 20"), ["hot", "touch"]);
    for (args, message) in [
        ("-g folded", "export --format folded"),
        ("-g fractal,0.5", "--focus"),
        ("-g --sort comm", "-g none"),
        ("--tree --depth 2", "--callers"),
        ("--tui", "`perf report` that cpuperf lacks\n  `cpuperf export -o profile.html`"),
        ("--stdio --max-stack=8", "--depth N"),
        ("-nS hot", "--focus FUNCTION"),
        ("--symbols hot", "--focus"),
        ("-t ,", "--format csv"),
    ] {
        assert!(place.refusal(&format!("report {args}")).contains(message), "{args}");
    }
}

#[test]
fn quiet_keeps_the_notes_and_the_header_can_stand_alone() {
    let place = Place::hostile();
    let (whole, quiet) = (place.text("report"), place.run("report -q"));
    assert_eq!(
        place.text("report --header-only") + std::str::from_utf8(&quiet.stdout).unwrap(),
        whole
    );
    assert!(String::from_utf8_lossy(&quiet.stderr).contains("3 samples were lost"));
}
