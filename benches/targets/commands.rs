//! The commands, beside perf's.

use crate::lab::{amount, median, program, ratio, row, users, Cost, Lab, MB, MS};
use std::process::{Command, Stdio};

const STAT: &str = "stat -e task-clock,page-faults,minor-faults -- /bin/true";
const PERF_RECORD: &str = "perf record --no-bpf-event -q -e cpu-clock -o perf.data";
const RECORD: &str = "cpuperf record -q -e cpu-clock";

pub fn stat(lab: &Lab) {
    let [ours, perf, alone, version] = lab.race(
        300,
        [&format!("cpuperf {STAT}"), &format!("perf {STAT}"), "/bin/true", "cpuperf --version"],
    );
    ratio(
        "`stat` of `/bin/true`, time, beside `perf stat`",
        ours.seconds,
        perf.seconds,
        MS,
        Some(0.25),
    );
    ratio("The same, peak memory", ours.peak_bytes, perf.peak_bytes, MB, None);
    let floor = alone.seconds + version.seconds;
    ratio("Only starting the two programs, beside `perf stat`", floor, perf.seconds, MS, None);
}

pub fn service(lab: &Lab) {
    if !test_support::is_root() {
        return println!("| `stat` through the service: not measured, as it needs root | | | | |");
    }
    let mut service = Command::new(program("cpu-trace"));
    let mut service = service.args(["--socket", "socket"]).stderr(Stdio::null()).spawn().unwrap();
    while !std::path::Path::new("socket").exists() {
        assert_eq!(service.try_wait().unwrap(), None, "the service did not start");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let [served, embedded] =
        lab.race(300, [&format!("cpuperf --socket socket {STAT}"), &format!("cpuperf {STAT}")]);
    service.kill().and_then(|()| service.wait()).unwrap();
    let amounts = [served.seconds, embedded.seconds].map(|seconds| amount(seconds, MS));
    let extra = (served.seconds - embedded.seconds) * 1e3;
    row("`stat` through the service, beside embedded", amounts, extra, " ms more", Some(1.0));
}

pub fn record(lab: &Lab) {
    // A sample in the kernel is rare here, and has a cost that a median would hide.
    let lines = [RECORD, PERF_RECORD].map(|recorder| format!("{recorder} -- /bin/true"));
    let runs = lab.in_turns(50, lines.each_ref().map(String::as_str));
    let [ours, perf] = runs.map(|all| all.iter().map(|it| it.seconds).sum::<f64>() / 50.0);
    ratio("`record` of `/bin/true`, mean, beside `perf record`", ours, perf, MS, Some(0.04));
}

pub fn overhead(lab: &Lab) {
    let cpus = std::thread::available_parallelism().unwrap().get();
    let ours = format!("{RECORD} -F 999 --");
    let perf = format!("{PERF_RECORD} -F 999 --call-graph dwarf --");
    let uncached = format!("env XDG_CACHE_HOME=/dev/null {ours}");
    // Gives the cost of the whole command, and the time that the program itself saw.
    let run = |recorder: &str, rounds: u32| {
        let cost = lab.run(&format!("{recorder} ./mixed_work rounds {rounds} {cpus}"));
        // Or writing back perf's file would take from the next run.
        let _ = std::fs::remove_file("perf.data");
        (cost, lab.text("stdout").trim().parse::<f64>().unwrap())
    };
    run(&ours, 300);
    let short =
        Vec::from_iter((0..41).map(|_| ["", &ours, &perf, &uncached].map(|it| run(it, 300))));
    let of = |figure: fn(&(Cost, f64)) -> f64| {
        [0, 1, 2, 3].map(|way| median(short.iter().map(|round| figure(&round[way]))))
    };
    let [bare, whole, perfs_whole, uncached_whole] = of(|run| run.0.seconds);
    ratio("A short run on every CPU, end to end, beside the bare run", whole, bare, MS, Some(1.08));
    ratio("The same with no cache", uncached_whole, bare, MS, None);
    ratio("The same under perf's DWARF mode", perfs_whole, bare, MS, None);
    let [_, own, perfs_own, _] = of(|run| run.1);
    ratio("Its own timing, beside that under perf's DWARF mode", own, perfs_own, MS, Some(1.0));
    let [_, peak, perfs_peak, uncached_peak] = of(|run| run.0.peak_bytes);
    ratio("The recorder's peak memory, beside perf's", peak, perfs_peak, MB, Some(1.0));
    ratio("The same with no cache", uncached_peak, perfs_peak, MB, None);

    let rounds = (300.0 * 10.0 / bare) as u32;
    let long = Vec::from_iter((0..7).map(|_| ["", &ours].map(|it| run(it, rounds).0.seconds)));
    let [bare, whole] = [0, 1].map(|way| median(long.iter().map(|pair| pair[way])));
    ratio("A 10 s run on every CPU, beside the bare run", whole, bare, MS, Some(1.03));
}

/// Forty busy threads for each of two CPUs leave the recorder little time.
pub fn crowd(lab: &Lab) {
    std::fs::copy(program("cpuperf"), "tool").unwrap();
    for (user, tool) in users() {
        let (mut kept, mut lost) = (0.0, 0.0);
        for _ in 0..3 {
            let _ = std::fs::remove_file("crowd.rec");
            lab.run(&format!(
                "{tool} record -q -e cpu-clock -o crowd.rec -- ./mixed_work seconds 5 80"
            ));
            let samples = lab.samples("crowd.rec");
            (kept, lost) = (kept + samples.0, lost + samples.1);
        }
        let measure = format!("Samples lost with 80 busy threads as {user}, and samples kept");
        let share = 100.0 * lost / (kept + lost);
        row(&measure, [lost, kept].map(|it: f64| it.to_string()), share, "%", Some(1.0));
    }
}

pub fn size(lab: &Lab) {
    for (name, command, most) in [
        ("a small Rust program", "./mixed_work seconds 12 2", 14.0),
        ("python3", "python3 mixed_work.py 22", 100.0),
    ] {
        lab.run(&format!("{RECORD} -F 4999 -o size.rec -- {command}"));
        let (samples, bytes) =
            (lab.samples("size.rec").0, std::fs::metadata("size.rec").unwrap().len());
        let amounts = [amount(bytes as f64, MB), String::new()];
        let measure = format!("A recording of {name}, {samples} samples");
        row(&measure, amounts, bytes as f64 / samples, " bytes a sample", Some(most));
    }
}

pub fn report(lab: &Lab) {
    // Frame pointers give perf whole stacks in the form that it reads fastest.
    let work = "-F 19999 -- ./mixed_work_fp seconds 16 2";
    lab.run(&format!("{RECORD} -o long.rec {work}"));
    lab.run(&format!("{PERF_RECORD} -g {work}"));
    let [ours, perf] = lab.race(5, ["cpuperf report long.rec", "perf report --stdio --no-inline"]);
    let measure =
        format!("`report` on {} samples, beside `perf report`", lab.samples("long.rec").0);
    ratio(&measure, ours.seconds, perf.seconds, MS, Some(0.02));
}
