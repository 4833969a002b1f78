use crate::{names, read, recordings, Monitor, Scrape, Shell, CPUPERF};
use cpuperf_profile::analysis::{Grouping, Inlined, Selection, Weight};
use cpuperf_profile::model::Profile;
use perfmon::gap::Kind;
use rustix::process::{prlimit, Resource, Rlimit};
use std::fs;
use test_support::{assert_says, has_perf, output, wait_until, Running, Scratch};

const FILES: &str = "cpuperf_profile_files_total";

/// A process that spins until it is dropped, and a monitor of it.
fn spinning(options: &str) -> Option<(Monitor, Running, Scratch)> {
    let scratch = has_perf().then(Scratch::new)?;
    let work = Running::new(scratch.command(scratch.compile("shares.c", &[])).arg("100"));
    let monitor = Monitor::start(&scratch, &format!("-F 199 -p {} {options}", work.id()));
    Some((monitor, work, scratch))
}

fn samples_in(profile: &Profile, function: &str) -> u64 {
    let rows = Selection::all(profile).rows(Grouping::Function(Inlined::InCaller));
    rows.iter().find(|row| row.name == function).map_or(0, |row| row.own.of(Weight::Samples))
}

#[test]
fn files_abut_and_hold_each_count_once_with_their_host_and_labels() {
    if !has_perf() {
        return;
    }
    let scratch = Scratch::new();
    scratch.compile("known_work.c", &[]);
    let mut shell = Shell::new(scratch.command("sh"));
    let options = "--profiles out --every 0.1 -F 499 --host web-1 --label release=1.4";
    let monitor =
        Monitor::start(&scratch, &format!("{options} -e page-faults -p {}", shell.0.id()));
    shell.run("./known_work bursts 5000; ./known_work spin 500");
    let faults = monitor.scrape().sum("cpuperf_events_total");
    monitor.stop();

    let all = Vec::from_iter(recordings(&scratch).into_iter().map(|profile| profile.facts));
    assert!(all.len() > 2 && all.iter().all(|it| it.complete && it.host == "web-1"));
    assert!(all.iter().all(|it| it.labels["release"] == "1.4"));
    assert!(all.windows(2).all(|pair| pair[0].started + pair[0].duration == pair[1].started));
    assert_eq!(all.iter().map(|it| it.events[1].total.unwrap()).sum::<u64>() as f64, faults);
    let [sampled, counted] = [0, 1].map(|of| {
        all.iter().map(|it| [it.charged(0), it.events[0].total.unwrap()][of]).sum::<u64>()
    });
    assert!(sampled <= counted && sampled > counted / 2, "{sampled} of {counted}");
}

#[test]
fn a_kill_leaves_finished_files_whole_and_the_next_start_finishes_the_open_one() {
    let Some((monitor, work, scratch)) = spinning("--profiles out --every 1") else { return };
    let open = || names(&scratch).into_iter().rfind(|name| name.ends_with(".open"));
    let samples = |name: String| {
        let bytes = fs::read(scratch.join("out").join(name)).ok()?;
        let facts = cpuperf_profile::file::read(&bytes[..]).ok()?.facts;
        Some(facts.samples).filter(|_| facts.duration < 600_000_000)
    };
    monitor.scrape_when("a file is finished", |it| it.sum(FILES) > 0.0);
    wait_until("the open file has samples", || open().and_then(samples) > Some(0));
    drop(monitor);
    assert!(recordings(&scratch).iter().all(|it| it.facts.complete));

    let left = open().unwrap();
    let before = read(&scratch, &left);
    Monitor::start(&scratch, &format!("--profiles out -p {}", work.id())).stop();
    assert_eq!(read(&scratch, &left[1..].replace(".open", "-incomplete.rec")), before);
    assert_eq!(open(), None);
}

#[test]
fn what_could_not_be_written_is_a_metric_and_a_gap_in_the_next_file() {
    let Some((monitor, _work, scratch)) = spinning("--profiles out --every 0.3") else { return };
    let limit = |current| {
        prlimit(Some(monitor.pid()), Resource::Fsize, Rlimit { current, maximum: None }).unwrap()
    };
    let unwritten = |scrape: &Scrape| scrape.sum("gaps_total not-written");
    monitor.scrape_when("a file is finished", |it| it.sum(FILES) > 0.0);
    limit(Some(0));
    let failing = monitor.scrape_when("a period is lost", |it| unwritten(it) > 0.0);
    let failing = monitor.scrape_when("another is", |it| unwritten(it) > unwritten(&failing));
    limit(None);
    let last =
        monitor.scrape_when("it writes again", |it| it.sum(FILES) > failing.sum(FILES) + 2.0);
    monitor.stop();

    let all = Vec::from_iter(recordings(&scratch).into_iter().map(|profile| profile.facts));
    let gaps = all.iter().flat_map(|it| it.gaps()).filter(|gap| gap.kind == Kind::NotWritten);
    let (samples, time) =
        gaps.fold((0, 0), |sum, gap| (sum.0 + gap.count.unwrap(), sum.1 + gap.amount.unwrap()));
    assert_eq!(samples as f64, unwritten(&last));
    let end = all.last().map(|it| it.started + it.duration).unwrap();
    assert_eq!(all.iter().map(|it| it.duration).sum::<u64>() + time, end - all[0].started);
}

#[test]
fn parquet_files_are_held_to_their_size_and_others_stay() {
    let options = "--profiles out --every 0.1 --format parquet --keep 20K";
    let Some((monitor, _work, scratch)) = spinning(options) else { return };
    fs::write(scratch.join("out/a.parquet"), [0; 30_000]).unwrap();
    monitor.scrape_when("the folder is full", |it| it.sum(FILES) > 8.0);
    monitor.stop();
    let own = names(&scratch).into_iter().filter(|name| name.starts_with("cpuperf-"));
    let own = Vec::from_iter(own.map(|name| fs::read(scratch.join("out").join(name)).unwrap()));
    assert!(own.iter().all(|bytes| bytes.starts_with(b"PAR1") && bytes.ends_with(b"PAR1")));
    assert!((10 << 10..=20 << 10).contains(&own.concat().len()), "{}", own.concat().len());
    assert!(scratch.join("out/a.parquet").exists());
}

#[test]
fn pprof_gives_the_seconds_that_were_asked_for_across_segments() {
    let Some((monitor, _work, _scratch)) = spinning("--pprof --every 0.4") else { return };
    let (status, body) = monitor.get("/debug/pprof/profile?seconds=1");
    assert_eq!(status, 200);
    let profile = cpuperf_profile::pprof::read(&body[..]).unwrap();
    let samples = samples_in(&profile, "heavy") + samples_in(&profile, "light");
    assert!((1..=201).contains(&samples), "{samples}");
    assert_eq!(profile.facts.duration, 1_000_000_000);
    for seconds in ["0", "-1", "nan", "601", "x"] {
        assert_eq!(monitor.get(&format!("/debug/pprof/profile?seconds={seconds}")).0, 400);
    }
}

#[test]
fn bad_options_and_a_shared_folder_are_refused() {
    let Some((_monitor, _work, scratch)) = spinning("--profiles out") else { return };
    for (options, status, words) in [
        ("--profiles out", 125, "another monitor of this host writes there"),
        ("--keep 1G", 2, "--profiles"),
        ("--pprof --listen 0 --label a", 2, "NAME=VALUE"),
        ("--pprof --listen 0 --label a=1 --label a=2", 2, "given twice"),
        ("--listen 0 --per-cgroup -- true", 2, "--per-cgroup is for"),
        ("--listen 0 -D 5", 2, "-D and --control"),
    ] {
        let mut command = scratch.command(CPUPERF);
        assert_says(&output(command.arg("monitor").args(options.split(' ')), status).1, words);
    }
}
