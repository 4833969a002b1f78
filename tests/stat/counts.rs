//! Counts against known answers.

use crate::{assert_near, ran_throughout, sum, value, wait_until, Bench, Ran};
use std::io::Write;
use std::process::Stdio;
use test_support::{has_root, has_tracefs, skip};

/// Ways to share out work, and the part of it that is the workload's amount: 1 + 2 + 3 + 4 is 10.
const SHARINGS: [(&str, i64); 3] = [("", 1), ("threads 4", 10), ("children 4", 10)];

#[test]
fn five_thousand_more_pages_are_five_thousand_more_faults() {
    for bench in Bench::each_user() {
        for (sharing, parts) in SHARINGS {
            let faults = |pages: i64| {
                sum(&bench
                    .json(&format!("-e faults ./known_work pages {} {sharing}", pages / parts)))
            };
            assert_near(faults(6000) - faults(1000), 5000, 50);
        }
    }
}

#[test]
fn a_tracepoint_counts_exactly() {
    let Some(bench) = has_tracefs().then(Bench::own).flatten() else { return };
    for (sharing, parts) in SHARINGS {
        let work = format!("./known_work getpgid {} {sharing}", 1000 / parts);
        assert_eq!(sum(&bench.json(&format!("-e syscalls:sys_enter_getpgid {work}"))), 1000);
    }
}

#[test]
fn task_clock_is_the_programs_own_cpu_time() {
    for bench in Bench::each_user() {
        for (sharing, parts) in SHARINGS {
            let error = || {
                let words =
                    format!("--json -e task-clock ./known_work spin {} {sharing}", 400 / parts);
                let ran = bench.run(&words).expect(0);
                assert_eq!(ran.json()[0]["unit"], "ns");
                sum(&ran.json()) as f64 / ran.stdout.trim().parse::<f64>().unwrap() - 1.0
            };
            // Time that a hypervisor takes away is in task-clock and not in CPU time, so one
            // undisturbed run is all that can be asked for.
            let mut errors = Vec::new();
            while errors.last().is_none_or(|error: &f64| error.abs() > 0.02) {
                assert!(errors.len() < 5, "{sharing}: {errors:?}");
                errors.push(error());
            }
        }
    }
}

#[test]
fn intervals_add_up_to_the_total() {
    for bench in Bench::each_user() {
        for split in ["", "-A", "--per-thread"] {
            let words = format!(
                "-I 30 --summary {split} -e faults,task-clock ./known_work bursts 1000 threads 2"
            );
            let lines = bench.json(&words);
            for event in ["faults", "task-clock"] {
                let (intervals, totals): (Vec<_>, Vec<_>) = lines
                    .iter()
                    .filter(|line| line["event"] == event)
                    .partition(|line| line["time"].is_f64());
                assert!(intervals.is_sorted_by_key(|line| line["time"].as_f64()));
                assert!(intervals[0]["time"] != intervals.last().unwrap()["time"]);
                assert!(sum(totals.clone()) >= 3000);
                assert_eq!(sum(intervals), sum(totals), "{split} {event}");
            }
        }
    }
}

#[test]
fn a_task_that_moves_between_cpus_is_not_scaled() {
    for bench in Bench::each_user() {
        let ran = bench.run("--json -A -e faults ./known_work wander 3000").expect(0);
        let [first, second, _] = ran.stdout.lines().collect::<Vec<_>>()[..] else {
            return skip("two-cpus", "a task cannot move");
        };
        let lines = ran.json();
        assert!(
            lines.iter().all(|line| ran_throughout(line["running"].as_f64().unwrap())),
            "{lines:?}"
        );
        for cpu in [first, second].map(|cpu| cpu.parse::<u32>().unwrap()) {
            assert_near(sum(lines.iter().filter(|line| line["cpu"] == cpu)), 3100, 100);
        }
        assert_near(sum(&lines), sum(&bench.json("-e faults ./known_work wander 3000")), 60);
    }
}

#[test]
fn each_thread_and_child_has_its_own_count_and_name() {
    for bench in Bench::each_user() {
        for sharing in ["threads", "children"] {
            let lines =
                bench.json(&format!("--per-thread -e faults ./known_work pages 2000 {sharing} 3"));
            if lines[0]["notes"].to_string().contains("Linux 5.13 to 6.18") {
                assert_near(sum(&lines), 12_200, 200);
                return skip("last-counts", "this kernel gives no count when a thread ends");
            }
            let of =
                |name: &str| value(lines.iter().find(|line| line["name"] == name).expect(name));
            assert_eq!(lines.len(), 4, "{lines:?}");
            assert!(lines.iter().all(|line| line["with_descendants"].is_null()), "{lines:?}");
            assert_near(of("known_work"), 150, 140);
            for n in 1..=3 {
                assert_near(of(&format!("worker-{n}")), 2000 * n + 30, 30);
            }
        }
    }
}

#[test]
fn attaching_counts_every_thread_until_the_process_ends() {
    for bench in Bench::each_user() {
        for split in ["", "--per-thread"] {
            let mut work = bench.command(bench.scratch.join("known_work"));
            work.args(["pages-on-cue", "1000", "threads", "2"]);
            let mut work = work.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
            let tasks = format!("/proc/{}/task", work.id());
            wait_until("it has its threads", || std::fs::read_dir(&tasks).unwrap().count() == 3);

            let words = format!("--json -I 10 {split} -e faults -o counts{split} -p {}", work.id());
            let stat = bench.stat(&words).stderr(Stdio::piped()).spawn().unwrap();
            let counts = bench.scratch.join(format!("counts{split}"));
            wait_until("it counts", || counts.metadata().is_ok_and(|file| file.len() > 0));
            work.stdin.take().unwrap().write_all(b"go").unwrap();
            assert!(work.wait().unwrap().success());
            let mut ran = Ran::from(stat.wait_with_output().unwrap()).expect(0);

            ran.stderr = std::fs::read_to_string(counts).unwrap();
            let lines = ran.json();
            assert_near(sum(&lines), 3030, 30);
            if !split.is_empty() {
                assert_near(sum(lines.iter().filter(|line| line["name"] == "worker-2")), 2015, 15);
            }
        }
    }
}

#[test]
fn thousands_of_short_threads_each_have_their_count() {
    let Some(bench) = has_tracefs().then(Bench::own).flatten() else { return };
    let lines = bench.json("--per-thread -e syscalls:sys_enter_getpgid ./known_work churn 3000");
    assert_eq!(sum(&lines), 3000);
    if lines[0]["notes"].to_string().contains("Linux 5.13 to 6.18") {
        return skip("last-counts", "this kernel gives no count when a thread ends");
    }
    assert_eq!(lines.iter().filter(|line| value(line) == 1).count(), 3000, "{}", lines[0]);
}

#[test]
fn a_group_attaches_to_a_process_that_keeps_starting_threads() {
    let Some(bench) = Bench::own() else { return };
    let mut work = bench.command(bench.scratch.join("known_work"));
    let mut work = work.args(["churn", "10000000"]).spawn().unwrap();
    let words =
        format!("--json -e {{faults{}}} --duration 0.001 -p {}", ",faults".repeat(60), work.id());
    let runs = Vec::from_iter((0..10).map(|_| bench.run(&words)));
    work.kill().and_then(|()| work.wait()).unwrap();
    for ran in runs {
        let lines = ran.expect(0).json();
        assert_eq!(lines.iter().find(|line| line["value"].is_null()), None);
    }
}

#[test]
fn whole_cpus_are_counted() {
    let Some(bench) = has_root().then(Bench::own).flatten() else { return };
    assert!(sum(&bench.json("-a -e faults ./known_work pages 5000")) >= 5000);

    let lines = bench.json("-A -C 0 -e cpu-clock --duration 0.2");
    assert_eq!((lines.len(), &lines[0]["cpu"]), (1, &0.into()));
    assert!(value(&lines[0]) >= 198_000_000, "{lines:?}");
}

#[test]
fn modes_and_groups_keep_their_labels_and_add_up() {
    let Some(bench) = has_root().then(Bench::own).flatten() else { return };
    let lines = bench.json("-e {faults:u,faults:k} -e page-faults ./known_work pages 1000");
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| &line["event"])),
        ["faults:u", "faults:k", "page-faults"]
    );
    assert!(value(&lines[0]) >= 1000 && value(&lines[1]) < 100, "{lines:?}");
    assert_eq!(sum(&lines[..2]), value(&lines[2]));
}
