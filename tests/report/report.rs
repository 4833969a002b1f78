use crate::{assert_inert, large, named, synthetic, table, Place};
use serde_json::json;

#[test]
fn the_table_has_shares_counters_and_metrics_under_the_caveats() {
    let text = Place::hostile().text("report");
    assert!(
        text.contains("note: cpu-clock: 3 samples were lost") && text.contains("approximate"),
        "{text}"
    );
    let expected = [
        "self total samples cpu-clock cycles instructions page-faults ipc library function",
        "60.0% 60.0% 600 600 ms 600,000 1.20 M 0 2.00 app hot",
        "20.0% 20.0% 200 200 ms 200,000 100,000 1,000 0.50 app touch",
    ];
    assert_eq!(table(&text)[..3], expected);
}

#[test]
fn json_has_the_documented_shape_and_exact_names() {
    let report = Place::hostile().json("report --json");
    let facts = ["samples", "lost", "complete", "coverage"].map(|key| report[key].clone());
    assert_eq!(facts, [json!(1000), json!(3), json!(true), json!(1.0)]);
    let touch = named(&report["functions"], "touch");
    assert_eq!([&touch["self"], &touch["total"]], [200, 200], "recursion counts once");
    assert_eq!(touch["counters"]["page-faults"], json!({"self": 1000, "total": 1000}));
    assert_eq!(touch["metrics"]["ipc"]["self"], 0.5);
    assert_eq!(
        named(&report["functions"], "main")["metrics"]["ipc"],
        json!({"self": null, "total": 1.5})
    );
    for name in synthetic::HOSTILE {
        assert_eq!(named(&report["functions"], name)["self"], 25);
    }
}

#[test]
fn every_grouping_adds_up() {
    let place = Place::hostile();
    let firsts = [
        ("thread", "app (10)", 800),
        ("process", "app (10)", 800),
        ("cpu", "0", 600),
        ("library", "app", 800),
        ("line", "/src/app.c:7", 600),
    ];
    for (by, name, samples) in firsts {
        let report = place.json(&format!("report --json --by {by}"));
        let rows = report["rows"].as_array().unwrap();
        assert_eq!((&rows[0]["name"], &rows[0]["self"]), (&json!(name), &json!(samples)), "{by}");
        assert_eq!(rows.iter().map(|row| row["self"].as_u64().unwrap()).sum::<u64>(), 1000, "{by}");
    }
    assert_eq!(
        place.text("report --stdio -i cpuperf.rec --sort dso"),
        place.text("report --by library")
    );
}

#[test]
fn another_counter_or_the_total_sets_the_order() {
    let place = Place::hostile();
    let first = |args| table(&place.text(args)).remove(1);
    assert!(first("report -e Page-Faults").starts_with("100.0% 100.0% 200 "));
    assert!(first("report --total").starts_with("0.0% 100.0% 1,000 "));
}

#[test]
fn trees_go_down_and_up() {
    let place = Place::hostile();
    let names = |args| {
        let text = place.text(args);
        let rows = text.lines().filter_map(|line| line.split_once("  app      "));
        rows.map(|(_, name)| name.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(names("report --tree --limit 4"), ["main", " hot", " touch", "  touch"]);
    assert_eq!(names("report --callers TOU"), ["touch", " main"]);
    assert_eq!(names("report --callees touch"), ["touch", " touch"]);
}

#[test]
fn a_large_deep_recording_takes_one_screen() {
    let place = Place::with(&large::mixed(5000));
    for view in ["report", "report --tree", "report --callers down", "report --by line"] {
        assert!(place.text(view).lines().count() <= 32, "{view}");
    }
    assert!(place.text("report --tree").contains("(4093 more) down"));
    assert_eq!(named(&place.json("report --json")["functions"], "down")["total"], 1000);
}

#[test]
fn names_cannot_act_on_a_terminal() {
    let place = Place::hostile();
    for view in
        ["--by function", "--by thread", "--by process", "--by library", "--by line", "--tree"]
    {
        let text = place.text(&format!("report {view}"));
        assert_inert(&text);
        assert!(table(&text).concat().contains(r"\u{1b}[2J"), "{text}");
    }
    assert_inert(&place.refusal("report -t nobody"));
}

#[test]
fn an_incomplete_recording_says_so() {
    let mut profile = synthetic::hostile(600);
    profile.facts.complete = false;
    let place = Place::with(&profile);
    assert_eq!(place.json("report --json")["complete"], false);
    assert!(place.text("report").contains("note: The recording is incomplete"));
}

#[test]
fn a_recording_with_no_samples_says_so() {
    let place = Place::with(&synthetic::empty());
    assert!(place.text("report").ends_with("There are no samples to show.\n"));
    assert_eq!(place.json("report --json --tree")["functions"], json!([]));
}

#[test]
fn mistakes_are_named_with_their_fix() {
    let place = Place::hostile();
    std::fs::write(place.0.join("notes.txt"), "some notes of mine").unwrap();
    for (args, message) in [
        ("report absent.rec", "`cpuperf record -- CMD` makes one"),
        ("report notes.txt", "notes.txt: it is not a recording"),
        ("report absent.cpsession", "absent.cpsession"),
        ("report -e misses", "samples, cpu-clock, cycles"),
        ("report --callers o", "several functions match `o`"),
        ("report --callers zzz", "no sampled function"),
        ("report --time 5..6", "up to 1.000"),
        ("report -p 99", "process 99 was not sampled"),
    ] {
        let refusal = place.refusal(args);
        assert!(refusal.contains(message), "{args}: {refusal}");
    }
}

#[test]
fn the_hottest_branches_have_their_mispredictions_where_recorded() {
    use cpuperf_profile::model::{Branch, Sample};

    let mut profile = synthetic::hostile(600);
    assert!(Place::with(&profile).refusal("report --branches").contains("no branch records"));
    let mut at = |frame: usize, address| {
        let mut frame = *profile.frames.iter().nth(frame).unwrap().1;
        frame.address = Some(address);
        profile.frames.push(frame)
    };
    let (call, mut back) =
        (Branch::new(at(0, 0x10), at(1, 0x40)), Branch::new(at(1, 0x58), at(1, 0x44)));
    let first = *profile.samples().next().unwrap().0;
    for index in 0..4 {
        back.mispredicted = Some(index == 0);
        profile.add_sample(Sample::new(0, 7 + index, first.thread, first.stack), &[0; 4]);
        profile.add_branches(&[back, back, back, call]);
    }
    let place = Place::with(&profile);
    let expected = [
        "share taken mispredicted library from -> to",
        "75.0% 12 25.0% app hot app.c:7 (0x58) -> hot app.c:7 (0x44)",
        "25.0% 4 - app main app.c:7 (0x10) -> hot app.c:7 (0x40)",
    ];
    assert_eq!(table(&place.text("report --branches")), expected);
    assert!(place.text("report").contains("--branches shows the hottest"));
    let branches = &place.json("report --json -b -C 7")["branches"];
    assert_eq!([&branches[0]["taken"], &branches[0]["mispredicted"]], [3, 3]);
    assert_eq!(
        (&branches[1]["to"]["address"], &branches[1]["mispredicted"]),
        (&json!("0x40"), &json!(null))
    );
}
