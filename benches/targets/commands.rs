//! The commands, beside perf's.

use crate::lab::{amount, median, program, ratio, row, Lab, MB, MS};
use std::process::{Command, Stdio};

const STAT: &str = "stat -e task-clock,page-faults,minor-faults -- /bin/true";
const PERF_RECORD: &str = "perf record --no-bpf-event -q -e cpu-clock -o perf.data";
const RECORD: &str = "cpuperf record -q -e cpu-clock";

pub fn stat(lab: &Lab) {
    let [ours, perf] = lab.race(300, [&format!("cpuperf {STAT}"), &format!("perf {STAT}")]);
    ratio(
        "`stat` of `/bin/true`, time, beside `perf stat`",
        ours.seconds,
        perf.seconds,
        MS,
        Some(0.25),
    );
    ratio("The same, peak memory", ours.peak_bytes, perf.peak_bytes, MB, Some(0.5));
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
    let [ours, perf] =
        lab.race(30, [&format!("{RECORD} -- /bin/true"), &format!("{PERF_RECORD} -- /bin/true")]);
    ratio(
        "`record` of `/bin/true`, beside `perf record`",
        ours.seconds,
        perf.seconds,
        MS,
        Some(0.25),
    );
}

pub fn overhead(lab: &Lab) {
    let cpus = std::thread::available_parallelism().unwrap().get();
    // Reading symbols costs the same for any run, and takes from the program only if no CPU is idle.
    for (name, rounds, threads, runs) in [
        ("with a CPU to spare", 300, 1, 31),
        ("on every CPU, briefly", 300, cpus, 31),
        ("on every CPU, for longer", 2000, cpus, 15),
    ] {
        let run_time = |recorder: &str| {
            lab.run(&format!("{recorder} -F 999 -- ./mixed_work rounds {rounds} {threads}"));
            // Or writing back perf's file would take from the next run.
            let _ = std::fs::remove_file("perf.data");
            lab.text("stdout").trim().parse::<f64>().unwrap()
        };
        let perf = format!("{PERF_RECORD} --call-graph dwarf");
        let times: Vec<_> = (0..runs).map(|_| [run_time(RECORD), run_time(&perf)]).collect();
        let [ours, perf] = [0, 1].map(|tool| median(times.iter().map(|pair| pair[tool])));
        let measure = format!("A program's run time {name}, beside perf's DWARF mode");
        ratio(&measure, ours, perf, MS, Some(1.05));
    }
}

pub fn size(lab: &Lab) {
    for (name, command, most) in [
        ("a small Rust program", "./mixed_work seconds 12 2", 20.0),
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
    ratio(&measure, ours.seconds, perf.seconds, MS, Some(0.1));
}
