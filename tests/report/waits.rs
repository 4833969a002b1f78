//! Reading a `--wall` recording. `synthetic::waiting` has the answers.

use crate::{named, synthetic, table, Place};
use cpuperf_profile::model::{NoStack, State, Thread};
use serde_json::{json, Value};

const MS: u64 = 1_000_000;

fn place() -> Place {
    Place::with(&synthetic::waiting(800, 200))
}

fn milliseconds(row: &Value, counter: &str) -> u64 {
    row["counters"][counter]["total"].as_u64().unwrap() / MS
}

#[test]
fn the_first_screen_has_the_thread_that_matters_and_its_own_functions() {
    let expected = [
        "wall-time running preempted blocked process thread",
        "1.23 s 2.0% 0.4% 97.6% app (10) app (10)",
        "",
        "time share waits state thread where",
        "800 ms 65.0% 1 futex app (10) take_lock at app.c:7, in pthread_mutex_lock < main",
        "400 ms 32.5% 2 read app (10) read_pipe at app.c:7, in read < main",
        "25.0 ms 2.0% - running app (10) compute",
        "5.00 ms 0.4% 1 preempted app (10) [no stack: needs privilege]",
        "",
        "200 more threads slept throughout; --awake leaves such threads out of other views.",
        "threads reason name where",
        "200 futex pool pool_worker at app.c:7, in pthread_cond_wait",
    ];
    let place = place();
    assert_eq!(table(&place.text("report")), expected);

    let report = place.json("report --json");
    let main = json!({
        "name": "app", "tid": 10, "process": "app", "pid": 10, "parked": false,
        "wall-time": 1230 * MS, "running": 25 * MS, "preempted": 5 * MS, "blocked": 1200 * MS,
    });
    assert_eq!((&report["threads"][0], &report["threads"][200]["parked"]), (&main, &json!(true)));
    let wait = &report["waits"][1];
    assert_eq!([&wait["function"], &wait["reason"]], ["read_pipe", "read"]);
    assert_eq!([&wait["time"], &wait["count"], &wait["threads"][0]], [400 * MS, 2, 10]);
}

#[test]
fn a_lone_sleeper_is_set_apart_only_if_some_thread_woke() {
    let mut profile = synthetic::waiting(800, 3);
    let stuck = profile.threads.intern(Thread::new(10, 11, "stuck", "app"));
    profile.add_wait(stuck, 0..1230 * MS, (State::Blocked, Some("flock")), Err(NoStack::Forbidden));
    let place = Place::with(&profile);
    let awake = |args| {
        let report = place.json(&format!("report --json{args}"));
        let threads = report["threads"].as_array().unwrap().iter();
        Vec::from_iter(threads.filter(|it| it["parked"] == false).map(|it| it["tid"].clone()))
    };
    assert_eq!(awake(""), [10]);
    assert_eq!(awake(" -t stuck,pool"), [11]);
    assert_eq!(awake(" -t pool"), [100, 101, 102]);
    assert_eq!(awake(" --time ..0.5"), [10, 11]);
}

#[test]
fn every_view_has_the_three_counters() {
    let place = place();
    let functions = &place.json("report --json")["functions"];
    let totals = |name| {
        ["wall-time", "blocked", "preempted"].map(|it| milliseconds(named(functions, name), it))
    };
    assert_eq!(
        ["take_lock", "compute", "main"].map(totals),
        [[800, 800, 0], [25, 0, 0], [1225, 1200, 0]]
    );

    let expected = [
        "share samples cpu-clock wall-time blocked preempted state wait",
        "65.0% 0 0 800 ms 800 ms 0 blocked futex",
        "32.5% 0 0 400 ms 400 ms 0 blocked read",
        "2.0% 25 25.0 ms 25.0 ms 0 0 running",
        "0.4% 0 0 5.00 ms 0 5.00 ms preempted",
    ];
    assert_eq!(table(&place.text("report --by wait --awake")), expected);
    for (view, first) in [
        ("--tree", "1.23 s 1.20 s 0 app main"),
        ("--bottom-up", "800 ms 800 ms 0 [wait] [blocked: futex]"),
        ("--callers read", "400 ms 400 ms 0 libc.so.6 read"),
        ("--callees take_lock", "800 ms 800 ms 0 app take_lock"),
        ("--by thread", "1.23 s 1.20 s 5.00 ms app (10) app (10)"),
    ] {
        let text = place.text(&format!("report --awake {view}"));
        assert!(text.contains("of wall-time") && table(&text)[1].ends_with(first), "{text}");
    }
    assert!(table(&place.text("report -e cpu-clock"))[1].ends_with(" compute"));
    assert!(Place::hostile().refusal("report --by wait").contains("record --wall"));
    assert!(Place::hostile().refusal("report --awake").contains("record --wall"));
}

#[test]
fn filters_cut_waits_and_find_their_library() {
    let place = place();
    let blocked = |filter| {
        let rows = &place.json(&format!("report --json --by thread -t app {filter}"))["rows"];
        milliseconds(&rows[0], "blocked")
    };
    assert_eq!(blocked("--time 0.7..0.85"), 150);
    assert_eq!(blocked("--time 0.7..0.85 --focus read_pipe"), 50);
    assert_eq!(blocked("--library libc"), 1200);
    assert_eq!(blocked("--library app"), 0);
}

#[test]
fn a_diff_names_the_wait_that_grew() {
    let place = Place::with(&synthetic::waiting(800, 0));
    place.save("longer.rec", &synthetic::waiting(1200, 0));
    place.save("same.rec", &synthetic::waiting(810, 0));
    let rows = table(&place.text("diff cpuperf.rec longer.rec"));
    assert!(rows[1].starts_with("800 ms 1.20 s +400 ms +50.0% "), "{rows:?}");
    assert!(rows[1].ends_with("[blocked: futex] in take_lock"), "{rows:?}");
    assert!(rows.last().unwrap().starts_with("1 of "), "{rows:?}");
    let diff = place.json("diff --json cpuperf.rec longer.rec");
    let change = &named(&diff["functions"], "take_lock")["total"]["blocked"];
    assert_eq!(*change, json!({"before": 8e8, "after": 12e8, "significant": true}));
    assert!(place.text("diff cpuperf.rec same.rec").contains("\n0 of "));
}

#[test]
fn the_exports_weigh_wall_time() {
    let place = place();
    let folded = place.text("export --format folded");
    assert!(folded.contains("app;main;take_lock;pthread_mutex_lock;[blocked: futex] 800000000\n"));
    assert!(folded.contains("app;main;compute 25000000\n"));
    assert!(place.text("export --format folded -e preempted").ends_with("[preempted] 5000000\n"));

    let csv = place.text("export --format csv --awake");
    assert!(csv.contains(",self:blocked,total:blocked,"));
    assert!(csv.lines().any(|it| it.starts_with("take_lock,") && it.ends_with(",0,800000000,0,0")));

    place.bytes("export -o back.pprof");
    for view in ["--by wait", "--by function"] {
        let [first, back] =
            ["cpuperf.rec", "back.pprof"].map(|it| place.text(&format!("report {view} {it}")));
        assert_eq!(table(&first)[..4], table(&back)[..4]);
    }
    assert!(table(&place.text("report back.pprof"))[4].contains("futex app (10) take_lock"));
}
