//! Several recordings as one input. `.ci/fleet` reads the Parquet export back with SQL engines.

use crate::{named, synthetic, Place};
use std::fs;
use test_support::{assert_says, output};

/// `old/` has two hosts' recordings, of 600 samples in `hot` each, and `new/` one of 3,000.
fn fleet() -> Place {
    let place = Place::hostile();
    for (folder, host, hot) in [("old/a", "a", 600), ("old/b", "b", 600), ("new", "a", 3000)] {
        let mut profile = synthetic::hostile(hot);
        (profile.facts.host, profile.facts.window) = (host.into(), true);
        fs::create_dir_all(place.0.join(folder)).unwrap();
        place.save(&format!("{folder}/1.rec"), &profile);
    }
    for other in ["old/notes.txt", "old/.half-copied.rec"] {
        fs::write(place.0.join(other), "no recording").unwrap();
    }
    place
}

#[test]
fn files_and_folders_add_up_and_none_counts_twice() {
    let place = fleet();
    for input in ["old", "old/a/1.rec old/b/1.rec", "old old/a/1.rec ./old/b", "-i old/a -i old/b"]
    {
        let report = place.json(&format!("report --json {input}"));
        assert_eq!((&report["samples"], &report["lost"]), (&2000.into(), &6.into()), "{input}");
        assert_eq!(named(&report["functions"], "hot")["self"], 1200);
        assert_says(report["target"].as_str().unwrap(), "on 2 hosts");
    }
    assert_says(&place.text("export --format folded old new"), "\napp;main;hot 4200\n");
    assert_says(&place.text("report --by process old"), " app\n");
}

#[test]
fn a_diff_of_two_fleets_is_per_second_of_recording() {
    let place = fleet();
    for input in ["old new", "--before old/a old/b/1.rec --after new/1.rec"] {
        let diff = place.json(&format!("diff --json {input}"));
        let hot = &named(&diff["functions"], "hot")["self"]["time"];
        let [before, after] = ["before", "after"].map(|side| hot[side].as_f64().unwrap() / 1e9);
        assert!((before - 0.6).abs() < 1e-6 && (after - 3.0 / 3.4).abs() < 1e-6, "{hot}");
    }
}

#[test]
fn what_cannot_be_merged_is_refused_by_name() {
    let place = fleet();
    let mut other = synthetic::hostile(1);
    other.facts.events[3].name = "cs".into();
    place.save("old/z.rec", &other);
    for command in ["report old", "export -o out.parquet old", "diff new old"] {
        assert_says(&place.refusal(command), "old/z.rec: it has cpu-clock,cycles,instructions,cs,");
    }
    assert!(!place.0.join("out.parquet").exists());
    assert_says(&place.refusal("report --pid 10 old/a new"), "merged recordings have no");
    assert_says(&place.refusal("export -f csv -o new/1.rec old/a new"), "the recording itself");
    fs::create_dir(place.0.join("empty")).unwrap();
    assert_says(&place.refusal("report empty"), "empty has no .rec files");
}

#[test]
fn memory_does_not_follow_the_number_of_files() {
    let place = Place::with(&synthetic::hostile(10_000));
    fs::create_dir(place.0.join("fleet")).unwrap();
    for host in 0..60 {
        fs::copy(place.0.join("cpuperf.rec"), place.0.join(format!("fleet/{host}.rec"))).unwrap();
    }
    // Their samples would take 40 MB.
    let limited = ["-c", "ulimit -d 20000 && exec \"$0\" report --json fleet", crate::CPUPERF];
    assert_says(&output(place.0.command("sh").args(limited), 0).0, "\"samples\":624000,");
}
