//! Captures as recordings, and both as FXT. `.ci/specs` also has Perfetto read the FXT.

use crate::{known, patch, CPUPERF};
use cpuperf_profile::capture::{self, Scan};
use cpuperf_profile::fxt;
use cpuperf_profile::model::Attribution;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use test_support::{output, Scratch};

/// The points of each counter, under Perfetto's name for it, and the blobs.
#[derive(Default)]
struct Trace {
    tracks: BTreeMap<String, Vec<(u64, f64)>>,
    blobs: Vec<Vec<u64>>,
}

fn decode(bytes: &[u8]) -> Trace {
    let (mut trace, mut strings, mut rest) = (Trace::default(), HashMap::new(), bytes);
    while !rest.is_empty() {
        let word = |bytes: &[u8]| u64::from_le_bytes(bytes[..8].try_into().unwrap());
        let header = word(rest);
        let record;
        (record, rest) = rest.split_at((header >> 4 & 0xfff) as usize * 8);
        let words: Vec<_> = record.chunks(8).map(word).collect();
        match (header & 0xf, header >> 16 & 0xf) {
            (2, _) => {
                let text = &record[8..][..(header >> 32) as usize];
                strings.insert(header >> 16 & 0x7fff, std::str::from_utf8(text).unwrap());
            }
            (4, 1) => {
                assert_eq!(strings[&(header >> 32 & 0xffff)], "cpu:perf");
                let (name, id) = (strings[&(header >> 48)], words[words.len() - 1]);
                for argument in words[2..].chunks_exact(2) {
                    let (key, raw) = (strings[&(argument[0] >> 16)], argument[1]);
                    let value =
                        if argument[0] & 0xf == 5 { f64::from_bits(raw) } else { raw as f64 };
                    let points = trace.tracks.entry(format!("{name}:{key}:{id}")).or_default();
                    points.push((words[1], value.round()));
                }
            }
            (5, _) => trace.blobs.push(words[1..].to_vec()),
            _ => {}
        }
    }
    trace
}

fn fxt_of(dir: &Scratch) -> Trace {
    let mut bytes = Vec::new();
    fxt::write_capture(&Scan::open(&dir.join("known.cpsession")).unwrap(), &mut bytes).unwrap();
    decode(&bytes)
}

#[test]
fn rates_and_levels_stand_at_the_start_of_their_intervals() {
    let Trace { tracks, blobs } = fxt_of(&known());
    let [start, a, b, c] = [1_000_000, 1_002_000, 1_004_000, 1_008_000];
    assert_eq!(tracks["instructions_retired:rate:1"], [(a, 500e3), (b, 250e3), (c, 500.0)]);
    assert_eq!(tracks["llc_misses:rate:1"], [(a, 5000.0), (b, 7500.0), (c, 1000.0)]);
    assert_eq!(tracks["package_temperature:value:1"], [(start, 40.), (a, 41.), (b, 42.), (c, 43.)]);
    let [first, second] = [0x401000, 0x402000].map(f64::from);
    assert_eq!(tracks["instructions_retired:pc:1"], [(start, first), (a, first), (b, second)]);
    assert_eq!(tracks["branch_misses_retired:rate:2"], [(1_100_000, 1000.0), (1_200_000, 100.0)]);
    // On CPU 0 it took no sample, so it is a tally.
    assert_eq!(tracks["branch_misses_retired:count:1"], [(start, 0.0), (2_000_000, 1.0)]);
    assert_eq!(blobs, [[2 << 16, a, 0x7000, 0x400ff0, 0x401000, 0x1_0009, 0x400f00, 0x400fe0, 3]]);
}

#[test]
fn occurrences_that_no_sample_covers_are_a_note_and_not_a_spike() {
    let dir = known();
    patch(dir.join("known.0.0.cpuperf"), 0x128, &5750u64.to_le_bytes());
    assert_eq!(fxt_of(&dir).tracks["instructions_retired:rate:1"].len(), 2);
    let scan = Scan::open(&dir.join("known.cpsession")).unwrap();
    assert_eq!(
        scan.notes()[0],
        "fixed:instructions_retired: 6,000 of 10,000 (60.0%) is in no sample, and so in no row."
    );
}

#[test]
fn without_the_details_the_tables_give_names_and_no_rate_is_made_up() {
    let dir = known();
    fs::remove_file(dir.join("known.events.json")).unwrap();
    let tracks = fxt_of(&dir).tracks;
    assert_eq!(
        tracks["instructions_retired:samples/s:1"],
        [(1_002_000, 500.0), (1_004_000, 250.0)]
    );
    assert_eq!(tracks["instructions_retired:rate:1"], [(1_008_000, 500.0)]);

    let facts = capture::read(&dir.join("known.cpsession")).unwrap().facts;
    let first = &facts.events[0];
    assert_eq!(
        (&*first.name, &*first.unit, first.total),
        ("fixed:instructions_retired", "samples", Some(4))
    );
}

#[test]
fn an_id_that_meant_something_else_in_2018_gets_a_name_only_if_the_capture_settles_it() {
    let dir = known();
    fs::remove_file(dir.join("known.events.json")).unwrap();
    let session = r#"{"num_iterations": 1, "num_traces": 1, "output_path_prefix": "known"}"#;
    fs::write(dir.join("known.cpsession"), session).unwrap();
    let buffer = dir.join("known.0.0.cpuperf");
    patch(buffer.clone(), 0x26, &0x801u16.to_le_bytes());
    patch(buffer.clone(), 0x38, &[4, 0, 0x1c, 0x10]);
    for (end, name) in [(0x44, "fixed:instructions_retired"), (0x38, "event 0x801")] {
        patch(buffer.clone(), 16, &[end, 0]);
        assert_eq!(capture::read(&dir.join("known.cpsession")).unwrap().facts.events[0].name, name);
    }
}

#[test]
fn a_capture_reads_as_a_recording() {
    let dir = known();
    let profile = capture::read(&dir.join("known.cpsession")).unwrap();
    let facts = &profile.facts;
    assert_eq!((facts.samples, facts.duration, facts.complete), (4, 1_000_000_000, true));
    assert_eq!(
        Vec::from_iter(facts.events.iter().map(|it| (&*it.name, it.attribution, it.total))),
        [
            ("fixed:instructions_retired", Attribution::Sampled, Some(4746)),
            ("arch:branch_misses_retired", Attribution::Sampled, Some(281)),
            ("arch:llc_misses", Attribution::Follower, Some(1094)),
        ]
    );
    let samples = profile.samples().map(|(sample, weights)| {
        let function = profile.frames[profile.stacks[sample.stack].frame].function;
        (sample.time / 1_000_000, sample.cpu, &*profile.functions[function].name, weights)
    });
    assert_eq!(
        Vec::from_iter(samples),
        [
            (2, 0, "0x401000", &[1000, 0, 5][..]),
            (4, 0, "0x401000", &[1000, 0, 10]),
            (8, 0, "0x402000", &[1000, 0, 30]),
            (100, 1, "[no pc]", &[0, 100, 0]),
            (200, 1, "[no pc]", &[0, 100, 0]),
            (500, 1, "0xffffffff00123456", &[1000, 0, 7]),
        ]
    );

    patch(dir.join("known.0.1.cpuperf"), 0x24, &[0]);
    let error = capture::read(&dir.join("known.cpsession")).unwrap_err().to_string();
    assert!(error.contains("known.0.1.cpuperf") && error.contains("offset 0x24"), "{error}");
}

#[test]
fn a_loss_that_the_header_only_flags_is_never_shown_as_0() {
    let dir = known();
    let run = |args: &[&str]| output(dir.command(CPUPERF).args(args).arg("known.cpsession"), 0).0;
    for (flags, lost, complete) in [(0, Some(0), true), (1, None, false), (2, None, true)] {
        patch(dir.join("known.0.1.cpuperf"), 4, &[flags]);
        let json: serde_json::Value = serde_json::from_str(&run(&["report", "--json"])).unwrap();
        assert_eq!((json["lost"].as_u64(), json["complete"].as_bool()), (lost, Some(complete)));
        let csv = run(&["export", "--format=csv"]);
        let cell = csv.lines().nth(1).unwrap().split(',').nth(5).unwrap();
        assert_eq!(cell.parse().ok(), lost);
        let text = run(&["report", "--all-notes"]);
        assert_eq!(text.contains("an unknown number lost"), lost.is_none(), "{text}");
        assert_eq!(text.contains("1 of 3 buffers filled up"), !complete, "{text}");
        assert!(!text.contains("nothing after"), "{text}");
    }
}

#[test]
fn a_counter_that_overflowed_has_no_total() {
    let dir = known();
    let path = dir.join("known.events.json");
    let details = fs::read_to_string(&path).unwrap();
    // A run that is long enough for a wrap, with no timebase for the event to follow.
    let details = details.replace("\"duration\": 1", "\"duration\": 60").replace("timebase", "os");
    fs::write(path, details.replace("\"rate\": 100,", "\"rate\": 0,")).unwrap();
    let facts = capture::read(&dir.join("known.cpsession")).unwrap().facts;
    assert!(facts.events.iter().all(|event| event.name != "arch:branch_misses_retired"));
    let note = "arch:branch_misses_retired: left out, because its counter overflowed.";
    assert_eq!(facts.notes[0], note);
}

#[test]
fn ticks_that_the_config_cannot_have_produced_are_left_out_and_reported() {
    let dir = known();
    let path = dir.join("known.events.json");
    let details = fs::read_to_string(&path).unwrap();
    fs::write(path, details.replace("\"rate\": 100,", "\"rate\": 0,")).unwrap();
    let facts = capture::read(&dir.join("known.cpsession")).unwrap().facts;
    let name = "arch:branch_misses_retired";
    let event = facts.events.iter().find(|event| event.name == name).unwrap();
    assert_eq!((event.total, facts.samples), (Some(81), 4));
    let gaps = facts.gaps();
    let gap = gaps.iter().find(|gap| gap.kind == perfmon::gap::Kind::FalseTicks).unwrap();
    assert_eq!((gap.event.as_deref(), gap.count), (Some(name), Some(2)));
}

#[test]
fn upstreams_tally_says_that_its_duration_is_unknown() {
    let dir = known();
    fs::remove_file(dir.join("known.events.json")).unwrap();
    let session = r#"{"num_iterations": 1, "num_traces": 1, "output_path_prefix": "known"}"#;
    fs::write(dir.join("known.cpsession"), session).unwrap();
    // After the first time record, one count.
    patch(dir.join("known.0.0.cpuperf"), 0x24, &[3]);
    patch(dir.join("known.0.0.cpuperf"), 16, &[0x30, 0]);
    let scan = Scan::open(&dir.join("known.cpsession")).unwrap();
    assert!(scan.notes()[0].starts_with("The duration was not saved"), "{scan:?}");
}

#[test]
fn a_count_that_may_have_wrapped_says_so_with_or_without_the_details() {
    let dir = known();
    let notes = || capture::read(&dir.join("known.cpsession")).unwrap().facts.notes;
    let path = dir.join("known.events.json");
    let details = fs::read_to_string(&path).unwrap();
    fs::write(&path, details.replace("2052,", "2052, \"caveat\": \"It wraps\",")).unwrap();
    assert_eq!(notes()[0], "It wraps.");

    fs::remove_file(path).unwrap();
    let session = fs::read_to_string(dir.join("known.cpsession")).unwrap();
    fs::write(dir.join("known.cpsession"), session.replace(":3,", ":1,")).unwrap();
    // After the first time record, one count of the event 0x2002.
    patch(dir.join("known.0.0.cpuperf"), 0x24, &[3, 0, 0x02, 0x20]);
    patch(dir.join("known.0.0.cpuperf"), 16, &[0x30, 0]);
    let warning = "misc:memory_gt_requests wraps unnoticed at 4,294,967,296";
    assert!(notes().iter().any(|note| note.starts_with(warning)), "{:?}", notes());
}

#[test]
fn a_recording_has_a_running_total_and_a_rate_for_each_cpu() {
    let mut bytes = Vec::new();
    fxt::write_profile(&capture::read(&known().join("known.cpsession")).unwrap(), &mut bytes)
        .unwrap();
    let tracks = decode(&bytes).tracks;
    let [a, b, c, d] = [2, 4, 8, 500].map(|milliseconds| milliseconds * 1_000_000);
    assert_eq!(tracks["arch:llc_misses:count:0"], [(a, 5.0), (b, 15.0), (c, 45.0), (d, 52.0)]);
    assert_eq!(tracks["arch:llc_misses:rate:1"], [(0, 2500.0), (a, 5000.0), (b, 7500.0), (c, 0.0)]);
    assert_eq!(tracks["arch:llc_misses:rate:2"], [(0, 14.0), (d, 0.0)]);
}
