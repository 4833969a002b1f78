use crate::{recordings, Monitor, Shell, CPUPERF};
use perfmon::gap::Kind;
use std::fs::{self, File};
use test_support::{has_perf, has_root, output, wait_until, Cgroup, Running, Scratch};

const FAULTS: &str = "cpuperf_events_total page-faults";

/// Starting a program takes a few hundred faults.
#[track_caller]
fn assert_faults(found: f64, expected: f64) {
    assert!((expected..expected + 500.0).contains(&found), "{found} faults, not {expected}");
}

fn with_work() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("known_work.c", &[]);
    scratch
}

fn touch(scratch: &Scratch, group: &Cgroup, pages: u32) {
    let mut shell = Shell::new(scratch.command("sh"));
    group.add(shell.0.id());
    shell.run(&format!("./known_work pages {pages}"));
}

#[test]
fn a_scrape_has_the_counts_up_to_that_moment_in_base_units() {
    if !has_perf() {
        return;
    }
    let scratch = with_work();
    let mut shell = Shell::new(scratch.command("sh"));
    let monitor = Monitor::start(&scratch, &format!("-p {}", shell.0.id()));
    assert!(monitor.address.starts_with("127.0.0.1:"));
    shell.run("./known_work pages 5000; ./known_work spin 100");
    let scrape = monitor.scrape();
    assert_faults(scrape.sum(FAULTS), 5000.0);
    for time in ["event_seconds_total task-clock", "enabled page-faults", "running page-faults"] {
        assert!((0.09..2.0).contains(&scrape.sum(time)), "{time}: {scrape:#?}");
    }
    let [counted, refused] = ["events_total", "not_counted_info reason"]
        .map(|family| scrape.find(&format!("{family} \"cycles\"")).is_some());
    assert_ne!(counted, refused, "{scrape:#?}");
    monitor.stop();
}

#[test]
fn the_default_is_every_cpu() {
    if !has_root() {
        return;
    }
    let scratch = Scratch::new();
    let scrape = Monitor::start(&scratch, "").scrape();
    let cpus = scrape.0.keys().filter(|it| it.contains(r#"seconds_total{event="cpu-clock",cpu="#));
    let online = output(scratch.command("getconf").arg("_NPROCESSORS_ONLN"), 0).0;
    assert_eq!((cpus.count() / 3).to_string(), online.trim());
}

#[test]
fn cgroups_past_the_limit_are_summed_and_ended_ones_go() {
    let Some(outer) = Cgroup::new() else { return };
    let scratch = with_work();
    let (named, past, last) = (outer.child("a \"b\\"), outer.child("b"), outer.child("c"));
    let below = past.child("below");
    let options = format!("-e page-faults -G {} --per-cgroup --max-cgroups 2", outer.path);
    let monitor = Monitor::start(&scratch, &options);
    [(&named, 3000), (&below, 1000), (&last, 1000)]
        .iter()
        .for_each(|it| touch(&scratch, it.0, it.1));
    let scrape = monitor.scrape();
    assert_faults(scrape.sum(&format!(r#"{FAULTS} \"b\\""#)), 3000.0);
    assert_faults(scrape.sum(&format!("{FAULTS} [other]")), 2000.0);
    assert_eq!(scrape.sum(FAULTS), 2.0 * scrape.sum(&format!("{FAULTS} {}\"", outer.path)));
    assert_eq!(scrape.sum("cpuperf_cgroups_past_limit"), 3.0);

    drop(named);
    let later = monitor.scrape_when("the series go", |it| it.find(r#"\"b"#).is_none());
    assert_faults(later.sum(&format!("{FAULTS} [other]")), 2000.0);
    assert_eq!(later.sum(&format!("{FAULTS} /b\"")), 0.0);
}

#[test]
fn a_cgroup_that_is_made_anew_is_followed() {
    let Some(outer) = Cgroup::new() else { return };
    let (scratch, unit) = (with_work(), outer.child("unit"));
    let monitor = Monitor::start(&scratch, &format!("-e page-faults -G {}", unit.path));
    touch(&scratch, &unit, 3000);
    drop(unit);
    let unit = outer.child("unit");
    monitor.scrape_when("it starts again", |it| it.sum("gap_seconds_total not-monitored") > 0.0);
    touch(&scratch, &unit, 1000);
    assert_faults(monitor.scrape().sum(FAULTS), 4000.0);
}

#[test]
fn it_outlives_the_service_as_an_ordinary_user_and_says_what_it_missed() {
    if !has_root() {
        return;
    }
    let scratch = with_work();
    let serve = || {
        let mut command = scratch.command(env!("CARGO_BIN_EXE_cpu-trace"));
        command.args(["--socket", "socket", "--system-group", "65534"]);
        let service = Running::new(command.stderr(File::create(scratch.join("served")).unwrap()));
        let log = || fs::read_to_string(scratch.join("served")).unwrap();
        wait_until("the service starts", || log().contains("listening on"));
        service
    };
    let service = serve();
    let mut shell = Shell::new(scratch.command("sh"));
    let options = format!("--socket socket --profiles out -e page-faults -p {}", shell.0.id());
    let monitor = Monitor::launch(scratch.unprivileged(CPUPERF), &scratch, &options);
    shell.run("./known_work pages 3000");
    assert_faults(monitor.scrape().sum(FAULTS), 3000.0);

    drop(service);
    let down = monitor.scrape_when("it notices", |it| it.sum("cpuperf_up") == 0.0);
    assert_faults(down.sum(FAULTS), 3000.0);
    let _service = serve();
    monitor.scrape_when("it is back", |it| it.sum("cpuperf_up") == 2.0);
    shell.run("./known_work pages 1000");
    let back = monitor.scrape();
    assert_faults(back.sum(FAULTS), 4000.0);
    assert_eq!(back.sum("gaps_total not-monitored"), 2.0);
    assert!(back.sum("gap_seconds_total counters not-monitored") > 0.0);
    monitor.stop();

    let [cut, next] = &recordings(&scratch)[..] else { panic!("not two files") };
    let gap = next.facts.gaps().into_iter().find(|gap| gap.kind == Kind::NotMonitored).unwrap();
    assert!(!cut.facts.complete && next.facts.complete && gap.amount > Some(0), "{gap:?}");
}
