//! The options that choose samples, in every command that has them.

use crate::{named, synthetic, Place};

/// Each with the samples of `synthetic::hostile(600)` that pass it.
const FILTERS: [(&str, u64); 15] = [
    ("--time 0.5..0.7", 200),
    ("-C 1", 400),
    ("-t app -C 1", 200),
    ("-t 21 -t 22", 50),
    ("--tid 21,22", 50),
    ("--comms app", 800),
    ("-p 10", 800),
    ("--focus touch", 200),
    ("--focus main --ignore hot", 400),
    ("--focus /^(hot|touch)$/", 800),
    ("--focus TOU --focus hot", 800),
    ("--ignore touch --ignore hot", 200),
    ("--library app", 800),
    ("--dsos /lib/app,__proto__", 825),
    ("--library app --time 0.7..", 100),
];

#[test]
fn every_command_selects_the_same_samples_and_says_so() {
    let place = Place::hostile();
    for (filter, samples) in FILTERS {
        let said = format!("{samples} of 1000 samples, by --");
        let report = place.json(&format!("report --json {filter}"));
        assert_eq!([&report["samples"], &report["recorded"]], [samples, 1000], "{filter}");
        assert_eq!(named(&report["functions"], "main")["total"], samples, "{filter}");

        let folded = place.text(&format!("export --format folded {filter}"));
        let counts =
            folded.lines().map(|it| it.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap());
        assert_eq!(counts.sum::<u64>(), samples, "{filter}");
        assert!(folded.contains(&said), "{folded}");

        let diff = place.json(&format!("diff --json cpuperf.rec cpuperf.rec {filter}"));
        assert_eq!(diff["whole"]["time"]["after"], samples as f64 * 1e6, "{filter}");
    }
    for command in ["report", "diff cpuperf.rec cpuperf.rec"] {
        let text = place.text(&format!("{command} --focus touch"));
        assert!(text.contains("200 of 1000 samples, by --focus touch"), "{text}");
    }
}

#[test]
fn a_filter_is_no_gap_in_the_run() {
    let mut profile = synthetic::hostile(600);
    profile.facts.events[3].total = Some(1000);
    let place = Place::with(&profile);
    assert_eq!(
        place.json("report --json --focus hot")["gaps"],
        place.json("report --json")["gaps"]
    );
}

#[test]
fn a_filtered_pprof_export_reads_back_as_what_it_holds() {
    let place = Place::hostile();
    place.bytes("export --focus touch -o touch.pprof");
    assert_eq!(place.json("report --json touch.pprof")["samples"], 200);
}

#[test]
fn a_name_need_be_in_only_one_side_of_a_diff() {
    let place = Place::hostile();
    place.save("empty.rec", &synthetic::empty());
    let diff = place.json("diff --json empty.rec cpuperf.rec --focus hot -t app");
    assert_eq!([&diff["before"]["samples"], &diff["after"]["samples"]], [0, 600]);
}

#[test]
fn a_filter_that_matches_nothing_is_refused() {
    let place = Place::hostile();
    for (filter, message) in [
        ("--focus zzz", "no sampled function has `zzz`"),
        ("--ignore hot|touch", "For a regex, write /hot|touch/"),
        ("--focus /(/", "bad regex"),
        ("--library libc", "choose from:\n  app"),
        ("-t app,nobody", "name or id `nobody`"),
    ] {
        for command in ["report", "export --format csv", "diff cpuperf.rec cpuperf.rec"] {
            let refusal = place.refusal(&format!("{command} {filter}"));
            assert!(refusal.contains(message), "{command} {filter}: {refusal}");
        }
    }
}
