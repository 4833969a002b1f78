//! Files from real hardware, in `CPUPERF_CORPUS`.

use super::*;
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use test_support::skip;

/// The samples of each event, as `perf report --stats` counts them.
const SAMPLES: [(&str, &[u64]); 13] = [
    ("armv7-3.4.data", &[669, 644, 633, 613, 640, 694]),
    ("branch-4.14.data", &[13]),
    ("callgraph-3.8.data", &[1768]),
    ("ctx_switch_namespaces-4.14.data", &[2]),
    ("group_desc-4.14.data", &[7, 6]),
    ("hw_and_sw-3.4.data", &[207, 4734]),
    ("hybrid_topology.data", &[7]),
    ("i686-3.4.data", &[147, 155, 116, 89, 95, 101]),
    ("intel_pt-4.14.data", &[15]),
    ("lost_samples-4.4.data", &[97, 80, 14]),
    ("piped.target.throttled-3.4.data", &[228]),
    ("sleep.compressed.data", &[8]),
    ("sleep.data", &[7]),
];

fn corpus() -> Option<PathBuf> {
    let corpus = std::env::var_os("CPUPERF_CORPUS");
    if corpus.is_none() {
        skip("corpus", "CPUPERF_CORPUS is not set");
    }
    Some(PathBuf::from(corpus?).join("perf-data"))
}

fn with(name: &str) -> Option<Place> {
    Some(Place::with(&fs::read(corpus()?.join(name)).unwrap()))
}

#[test]
fn every_file_has_perfs_counts_of_samples_and_keeps_them_as_a_recording() {
    let Some(corpus) = corpus() else { return };
    let names = fs::read_dir(corpus).unwrap().map(|it| it.unwrap().file_name());
    let mut names = Vec::from_iter(names.filter(|it| it.as_encoded_bytes().ends_with(b".data")));
    names.sort();
    assert_eq!(names, SAMPLES.map(|(name, _)| name));
    for (name, expected) in SAMPLES {
        let place = with(name).unwrap();
        let report = place.report("");
        let counts =
            report["events"].as_array().unwrap().iter().flat_map(|it| it["samples"].as_u64());
        assert_eq!(
            (Vec::from_iter(counts), &report["complete"]),
            (expected.into(), &true.into()),
            "{name}"
        );
        place.text("cpuperf export -o converted.rec");
        assert_eq!(place.report("converted.rec"), report, "{name}");
    }
}

/// Debian 12's perf refuses an event with the 8 bytes that Linux 6.3 added, even if they are 0.
fn for_older_perf(mut file: Vec<u8>) -> Vec<u8> {
    let word = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().unwrap()) as usize;
    let [header, entry, attrs, size] = [8, 16, 24, 32].map(word);
    if (header, entry, size) == (104, 152, 152) {
        file.copy_within(attrs + 136..attrs + 152, attrs + 128);
        (file[16], file[32], file[attrs + 4]) = (144, 144, 128);
    }
    file
}

#[test]
fn every_file_has_perfs_shares_by_command_and_by_library() {
    let Some(corpus) = corpus().filter(|_| test_support::has_program("perf")) else { return };
    for (name, counts) in SAMPLES {
        let file = fs::read(corpus.join(name)).unwrap();
        let (ours, perfs) = (Place::with(&file), Place::with(&for_older_perf(file)));
        for (key, by) in [("comm", "thread"), ("dso", "library")] {
            let (report, events) = (ours.report(&format!("--by {by}")), perfs_shares(&perfs, key));
            assert_eq!(events.len(), counts.len(), "{name}");
            for (event, rows) in events {
                let mut differences = BTreeMap::<&str, f64>::new();
                for (row, share) in shares(&report["rows"], &event) {
                    let row =
                        row.rsplit_once(" (").filter(|_| by == "thread").map_or(row, |it| it.0);
                    let row = if row == "[kernel]" { "[kernel.kallsyms]" } else { row };
                    *differences.entry(row).or_default() += share;
                }
                rows.iter().for_each(|(row, share)| *differences.entry(row).or_default() -= share);
                let are_close = differences.values().all(|points| points.abs() <= 0.1);
                assert!(are_close, "{name}, {event}: {differences:?}");
            }
        }
    }
}

#[test]
fn what_was_lost_or_skipped_is_named() {
    for (name, kind, field, expected) in [
        ("hw_and_sw-3.4.data", "throttled", "count", Value::from(27)),
        ("hw_and_sw-3.4.data", "no-samples", "subject", "branch-misses".into()),
        ("piped.target.throttled-3.4.data", "throttled", "count", 1.into()),
        ("lost_samples-4.4.data", "dropped-samples", "event", "cycles:pp".into()),
        ("intel_pt-4.14.data", "skipped", "subject", "Intel PT trace".into()),
        ("sleep.compressed.data", "no-kernel-symbols", "kind", "no-kernel-symbols".into()),
    ] {
        let Some(place) = with(name) else { return };
        assert_eq!(gap(&place.report(""), kind).map(|gap| &gap[field]), Some(&expected), "{name}");
    }
}

#[test]
fn another_machines_code_gets_no_name_from_this_one() {
    let Some(place) = with("callgraph-3.8.data") else { return };
    let report = place.report("");
    let names = report["functions"].as_array().unwrap().iter().flat_map(|it| it["name"].as_str());
    assert_eq!(Vec::from_iter(names.filter(|name| !name.contains("0x"))), [""; 0]);
}

#[test]
fn every_branch_that_perf_prints_is_kept() {
    let Some(place) = with("branch-4.14.data").filter(|_| test_support::has_program("perf")) else {
        return;
    };
    let printed = place.text("perf script -f -F brstack");
    let taken = Vec::from_iter(printed.split_whitespace().filter(|it| !it.starts_with("0x0/0x0/")));
    let profile = cpuperf_profile::perf_data::open(&place.0.join("perf.data"), &Default::default());
    let profile = profile.unwrap();
    let ours = profile.branches().flat_map(|(_, branches)| branches);
    let ours = Vec::from_iter(ours.map(|it| (it.mispredicted == Some(true), it.cycles)));
    let perfs = taken.iter().map(|branch| Vec::from_iter(branch.split('/')));
    assert_eq!(ours, Vec::from_iter(perfs.map(|it| (it[2] == "M", it[5].parse().unwrap()))));
    assert!(ours.len() > 100);
}
