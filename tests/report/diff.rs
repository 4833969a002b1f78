use crate::{assert_inert, named, synthetic, table, Place, CPUPERF};
use serde_json::{json, Value};
use test_support::{has_perf, has_tracefs, Scratch};

fn pair() -> Place {
    let place = Place::hostile();
    place.save("slower.rec", &synthetic::hostile(900));
    place
}

#[test]
fn the_change_comes_first_and_the_rest_is_marked_as_noise() {
    let text = pair().text("diff cpuperf.rec slower.rec");
    assert_inert(&text);
    assert!(text.contains("note: cpu-clock: 3 samples were lost"), "{text}");
    let rows = table(&text);
    assert_eq!(rows[1], "600 ms 900 ms +300 ms +50.0% +300,000 +600,000 0 app hot");
    // Its share fell from 20% to 15%, but its time is the same.
    assert_eq!(rows[2], "200 ms 200 ms 0 within noise 0 0 0 app touch");
    assert!(rows.last().unwrap().starts_with("1 of 10 functions changed"));
}

#[test]
fn json_has_each_measure_for_self_and_total() {
    let diff = pair().json("diff --json cpuperf.rec slower.rec");
    assert_eq!([&diff["before"]["samples"], &diff["after"]["samples"]], [1000, 1300]);
    let main = named(&diff["functions"], "main");
    assert_eq!(main["total"]["time"], json!({"before": 1e9, "after": 1.3e9, "significant": true}));
    assert_eq!(main["self"]["cycles"], json!({"before": 0.0, "after": 0.0, "significant": false}));
}

#[test]
fn the_page_never_replaces_a_recording() {
    let place = pair();
    assert!(place.refusal("diff cpuperf.rec slower.rec --html slower.rec").contains("itself"));
    place.text("diff cpuperf.rec slower.rec --html diff.html");
    assert!(std::fs::read(place.0.join("diff.html")).unwrap().starts_with(b"<!doctype html>"));
}

#[test]
fn a_real_program_that_does_a_fifth_more_has_its_function_named() {
    if !has_perf() {
        return;
    }
    let place = Place(Scratch::new());
    let mut program = place.0.compile("report_work.c", &[]);
    for (name, grows) in [("old", "2000"), ("new", "2400")] {
        std::fs::rename(&program, place.0.join(name)).unwrap();
        program = place.0.join(name);
        let mut record = place.0.command(CPUPERF);
        record.args(["record", "-e", "cpu-clock", "-o", &format!("{name}.rec"), "--"]);
        assert!(record.arg(&program).args(["800", grows]).output().unwrap().status.success());
    }
    let diff = place.json("diff --json old.rec new.rec");
    let first = &diff["functions"][0];
    assert_eq!(
        (&first["name"], &first["self"]["time"]["significant"]),
        (&json!("grows"), &json!(true)),
        "{diff}"
    );
    assert_eq!(named(&diff["functions"], "steady")["self"]["time"]["significant"], false, "{diff}");
}

/// Records one program 21 times with `event`, and compares each run with the next.
fn assert_few_false_alarms(event: &str) {
    let place = Place(Scratch::new());
    let program = place.0.compile("same_work.c", &["-static"]);
    for run in 0..=20 {
        place.text(&format!("record -q -e {event} -o {run}.rec -- {}", program.display()));
    }
    let alarms = (0..20).filter_map(|run| {
        let diff = place.json(&format!("diff --json {run}.rec {}.rec", run + 1));
        let functions = diff["functions"].as_array().unwrap();
        let changes = |part: &Value| Vec::from_iter(part.as_object().unwrap().values().cloned());
        assert!(changes(&diff["whole"])[0]["after"].as_f64() > Some(0.0), "{diff}");
        let is_real = |part| changes(part).iter().any(|change| change["significant"] == true);
        functions.iter().find(|it| is_real(&it["self"]) || is_real(&it["total"])).cloned()
    });
    let alarms: Vec<_> = alarms.collect();
    assert!(alarms.len() <= 3, "{alarms:#?}");
}

#[test]
fn identical_runs_seldom_differ_in_time() {
    if has_perf() {
        assert_few_false_alarms("cpu-clock");
    }
}

#[test]
fn identical_runs_seldom_differ_in_page_faults() {
    if has_perf() {
        assert_few_false_alarms("page-faults");
    }
}

#[test]
fn identical_runs_seldom_differ_in_a_tracepoint() {
    if has_tracefs() {
        assert_few_false_alarms("syscalls:sys_enter_getppid");
    }
}
