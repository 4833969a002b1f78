//! Recordings that perf makes here, against what perf says of them.

use super::*;
use std::collections::BTreeMap;
use test_support::{assert_says, has_root, has_tracefs};

/// Gives the report. perf and cpuperf may choose different aliases of a library's function, so the
/// names that they give to the same sample are taken for one.
fn assert_same_top_ten(place: &Place) -> Value {
    let report = place.report("");
    let (event, rows) = perfs_shares(place, "sym").swap_remove(0);
    let [perfs, ours] =
        ["perf script -f -G -F ip,sym", "cpuperf script -G -F ip,sym"].map(|line| {
            Vec::from_iter(
                place.lines(line).iter().map(|it| it.split_once(' ').unwrap().1.to_owned()),
            )
        });
    assert_eq!((ours.len(), report["samples"].as_u64()), (perfs.len(), Some(perfs.len() as u64)));
    let aliases = BTreeMap::from_iter(perfs.iter().map(String::as_str).zip(&ours));
    let shares = shares(&report["functions"], &event);
    for (row, share) in rows.iter().take(10).filter(|(row, _)| !row.contains("] 0x")) {
        let name = &row["[.] ".len()..];
        let ours = if name.starts_with("part") { name } else { aliases[name] };
        assert!(!ours.contains("0x"), "{name} has no name here");
        let found: f64 = shares.iter().filter(|it| it.0 == ours).map(|it| it.1).sum();
        assert!((found - share).abs() <= 0.5, "{name}: {found}, where perf has {share}");
    }
    report
}

/// Runs `perf record OPTIONS ./ten_functions`, and compares the reports.
fn recorded(options: &str) -> Option<(Place, Value)> {
    let place = Place::for_recording()?;
    place.text(&format!(
        "perf record -q -o perf.data -e cpu-clock -F 2000 {options} ./ten_functions 0.2"
    ));
    let report = assert_same_top_ten(&place);
    assert!((1..=10).all(|part| function(&report, &format!("part{part}")).is_some()), "{report}");
    assert_eq!(report["complete"], true);
    Some((place, report))
}

/// Every stack that ends in one of the ten has exactly these callers, from `main` on.
fn assert_callers(place: &Place, is_whole: bool) {
    let folded = place.lines("cpuperf export --format folded");
    let stacks = folded.iter().filter_map(|line| line.rsplit_once(' ')?.0.rsplit_once(';'));
    let callers = Vec::from_iter(stacks.filter(|it| it.1.starts_with("part")).map(|it| it.0));
    assert!(callers.len() >= 10, "{folded:?}");
    // A sample in a function's first instructions has no frame yet, and hides its caller.
    let right = callers.iter().filter(|it| it.ends_with(";main;outer"));
    assert_eq!(right.filter(|it| it.starts_with("ten_functions;_start;") == is_whole).count(), 10);
}

#[test]
fn frame_pointer_stacks() {
    let Some((place, report)) = recorded("-g") else { return };
    // The C library of most distributions keeps no frame pointers, so the chain ends there.
    assert_callers(
        &place,
        gap(&report, "truncated-chain").is_none_or(|it| it["amount"].as_u64() < Some(50)),
    );
}

#[test]
fn dwarf_stacks() {
    let Some((place, _)) = recorded("--call-graph dwarf") else { return };
    assert_callers(&place, true);
}

#[test]
fn compressed_dwarf_stacks() {
    let Some((place, _)) = recorded("-z --call-graph dwarf") else { return };
    assert_callers(&place, true);
}

#[test]
fn pipe_mode_from_a_file_and_from_a_pipe() {
    let Some((place, report)) = recorded("-g -o - > perf.data") else { return };
    assert_says(gap(&report, "no-build-id").unwrap()["text"].as_str().unwrap(), "inferred");
    let piped = place.text("cat perf.data | cpuperf report --json -i -");
    assert_eq!(serde_json::from_str::<Value>(&piped).unwrap(), report);
}

#[test]
fn a_tracepoint() {
    let Some(place) = Place::for_recording().filter(|_| has_tracefs()) else { return };
    place.text("perf record -q -o perf.data -g -e kmem:kmem_cache_alloc ls -lR /usr/include/linux");
    let report = assert_same_top_ten(&place);
    assert_eq!(report["events"][0]["name"], "kmem:kmem_cache_alloc");
    assert_says(
        gap(&report, "skipped").unwrap()["text"].as_str().unwrap(),
        "fields of tracepoints",
    );
}

#[test]
fn a_directory_of_threads() {
    let Some(place) = Place::for_recording() else { return };
    place.text("perf record -q -o perf.data --threads -e cpu-clock ./ten_functions 0.1");
    assert!(place.0.join("perf.data/data.0").exists());
    assert_same_top_ten(&place);
}

#[test]
fn a_group_that_its_leader_samples_has_perfs_counts() {
    let Some(place) = Place::for_recording() else { return };
    place.text(
        "perf record -q -o perf.data -e '{cpu-clock,page-faults}:Su' -F 2000 ./ten_functions 0.1",
    );
    let report = place.report("");
    assert_eq!(report["events"][1]["attribution"], "follower");
    let lines = place.lines("perf script -f -F period,event");
    for event in report["events"].as_array().unwrap().iter().flat_map(|it| it["name"].as_str()) {
        let perfs = lines.iter().filter_map(|it| it.strip_suffix(&format!(" {event}:")));
        let rows = report["functions"].as_array().unwrap().iter();
        let ours: u64 = rows.flat_map(|row| row["counters"][event]["self"].as_u64()).sum();
        assert_eq!(ours, perfs.map(|it| it.parse::<u64>().unwrap()).sum::<u64>(), "{event}");
        assert!(ours > 0, "{event}");
    }
}

#[test]
fn a_perf_that_was_killed_leaves_samples_with_names() {
    let Some(place) = Place::for_recording() else { return };
    let work = "sh -c './ten_functions 0.3; kill -KILL $PPID'";
    place.run(
        &format!("perf record -q -o perf.data -e cpu-clock -F 2000 -m 2 {work}; exit $?"),
        137,
    );
    let report = place.report("");
    assert_eq!(
        (&report["complete"], &report["events"][0]["name"]),
        (&false.into(), &"cpu-clock".into())
    );
    assert!(
        gap(&report, "incomplete").is_some() && function(&report, "part10").is_some(),
        "{report}"
    );
}

#[test]
fn diff_takes_two_of_perfs_files_or_one_and_a_recording() {
    let Some(place) = Place::for_recording() else { return };
    place.text(
        "for i in 1 2; do perf record -q -o perf.data -e cpu-clock ./ten_functions 0.1; done",
    );
    assert_says(&place.text("cpuperf diff --limit 0 perf.data.old perf.data"), "part10");
    place.text("cpuperf export -o old.rec perf.data.old");
    assert_says(&place.text("cpuperf diff --limit 0 --debug-dir . old.rec perf.data"), "part10");
}

#[test]
fn annotate_reads_it_and_a_conversion_keeps_the_code() {
    let Some(place) = Place::for_recording() else { return };
    place.text(
        "perf record -q -o perf.data -e cpu-clock ./ten_functions 0.1; cpuperf export -o kept.rec",
    );
    let instructions = |input: &str| {
        let text = place.text(&format!("cpuperf annotate --json part10 {input}"));
        serde_json::from_str::<Value>(&text).unwrap()["instructions"].take()
    };
    let direct = instructions("perf.data");
    let own: u64 = direct.as_array().unwrap().iter().flat_map(|it| it["self"].as_u64()).sum();
    assert_eq!(function(&place.report(""), "part10").unwrap()["self"], own);
    assert_says(&direct.to_string(), "mul");
    place.text("rm ten_functions");
    assert_eq!(instructions("perf.data"), direct, "from perf's cache");
    place.text("rm -r .debug");
    assert_eq!(instructions("kept.rec"), direct);
}

#[test]
fn samples_keep_their_cgroups() {
    let Some(place) = Place::for_recording().filter(|_| has_root()) else { return };
    place.text(
        "perf record -q -o perf.data -e cpu-clock --all-cgroups -d -W -I ./ten_functions 0.05",
    );
    let (report, perfs) = (place.report("--by cgroup"), perfs_shares(&place, "cgroup"));
    assert_eq!(shares(&report["rows"], "cpu-clock"), [(&*perfs[0].1[0].0, 100.0)]);
}

#[test]
fn a_sleep_is_a_wait_with_its_stack_and_its_reason() {
    let Some(place) = Place::for_recording().filter(|_| has_root()) else { return };
    let events = "-e cpu-clock -e context-switches/period=1/ --switch-events";
    place.text(&format!("perf record -q -o perf.data {events} --call-graph dwarf sleep 0.3"));
    let folded = place.lines("cpuperf export --format folded -e blocked");
    let asleep = folded.iter().filter(|it| it.contains("nanosleep;") && it.contains(";[blocked: "));
    let asleep: u64 = asleep.map(|it| it.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap()).sum();
    assert!(asleep > 290_000_000, "{folded:?}");

    place.text("perf record -q -o perf.data -e cpu-clock --switch-events -C 0 sleep 0.05");
    if place.text("getconf _NPROCESSORS_ONLN").trim() != "1" {
        assert_says(
            &place.text("cpuperf report --all-notes"),
            "Skipped the file's context switches",
        );
    }
}
