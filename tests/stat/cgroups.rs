//! `-G`, `--unit`, `--container` and `--per-cgroup`, against the scheduler's own accounts.

use crate::{assert_near, gap, value, wait_until, Bench, Ran};
use procfs::CurrentSI;
use std::process::Stdio;
use std::time::Duration;
use test_support::{Cgroup, Running};

/// A script that starts `children` processes in `group`, one after another, of 10 ms each.
fn load(group: &Cgroup, children: u32) -> String {
    group.run(&format!("for i in $(seq {children}); do ./known_work spin 10 >/dev/null; done"))
}

/// The nanoseconds that a hypervisor has taken so far. Clocks count them, and `cpu.stat` does not.
fn stolen() -> i64 {
    let ticks = procfs::KernelStats::current().unwrap().total.steal.unwrap_or(0);
    (ticks * (1_000_000_000 / procfs::ticks_per_second())) as i64
}

#[track_caller]
fn assert_is_within_2_percent(counted: i64, used: Duration, stolen: i64) {
    let used = used.as_nanos() as i64;
    assert_near(counted, used + stolen / 2, used / 50 + stolen / 2);
}

#[test]
fn two_groups_with_a_load_of_3_to_1_are_told_apart() {
    let Some(outer) = Cgroup::new() else { return };
    let (bench, [heavy, light]) = (Bench::new(false), ["heavy", "light"].map(|it| outer.child(it)));
    let nested = heavy.child("nested");
    let script =
        format!("{} & {} & {}; wait", load(&heavy, 30), load(&nested, 60), load(&light, 30));
    let words = format!("--json -e task-clock -G {}", heavy.path);
    let stolen_before = stolen();
    let counted = value(&bench.run_script(&words, &script).expect(0).json()[0]);
    assert_is_within_2_percent(counted, heavy.cpu_time(), stolen() - stolen_before);

    let (before, stolen_before) = ([&heavy, &light].map(|group| group.cpu_time()), stolen());
    let lines = bench.run_script("--json -e task-clock -a --per-cgroup", &script).expect(0).json();
    let row = |group: &Cgroup| value(lines.iter().find(|it| it["cgroup"] == group.path).unwrap());
    let stolen = stolen() - stolen_before;
    for (group, before) in [&heavy, &light].into_iter().zip(before) {
        assert_is_within_2_percent(row(group), group.cpu_time() - before, stolen);
    }
    assert_near(row(&heavy), 3 * row(&light), row(&light) * 15 / 100 + 3 * stolen);
    assert_near(row(&outer), row(&heavy) + row(&light), row(&outer) / 100);
}

#[test]
fn a_unit_and_a_container_are_found_by_their_groups() {
    let Some(outer) = Cgroup::new() else { return };
    let (bench, unit) = (Bench::new(false), outer.path[1..].to_owned());
    let id = format!("{:08x}{}", std::process::id(), "c0de".repeat(14));
    let service = outer.child(&format!("{unit}.service"));
    let container = outer.child(&format!("docker-{id}.scope"));
    let touch = |group: &Cgroup, pages| group.run(&format!("exec ./known_work pages {pages}"));
    let script = format!("{}; {}", touch(&service, 3000), touch(&container, 1000));
    let [unit, container] = [format!("--unit {unit}"), format!("--container {}", &id[..12])];
    for (words, pages) in
        [(&unit, 3000), (&container, 1000), (&format!("{unit} {container}"), 4000)]
    {
        let lines =
            bench.run_script(&format!("--json -e faults {words}"), &script).expect(0).json();
        assert_near(value(&lines[0]), pages + 150, 150);
    }
    bench.run("--unit no-such -- true").expect(2).says("the unit no-such.service");
    bench.run("-G no/such -- true").expect(2).says("there is no cgroup /no/such");
    bench.run("--per-cgroup -- true").expect(2).says("needs -a");
}

#[test]
fn the_root_groups_idle_time_is_not_passed_off_as_use() {
    let Some(_mounted) = Cgroup::new() else { return };
    let ran = Bench::new(false).run("-e cpu-clock -G / --duration 0.01").expect(0);
    assert!(!ran.stderr.contains("CPUs used"), "{ran:?}");
}

#[test]
fn a_group_that_is_made_during_the_run_says_what_it_missed() {
    let Some(outer) = Cgroup::new() else { return };
    let (bench, words) =
        (Bench::new(false), format!("--json -e task-clock --per-cgroup -G {}", outer.path));
    let new =
        Cgroup { path: format!("{}/new", outer.path), directory: outer.directory.join("new") };
    let script = format!("mkdir {}; {}", new.directory.display(), load(&new, 100));
    let lines = bench.run_script(&words, &script).expect(0).json();
    let row = lines.iter().find(|line| line["cgroup"] == new.path).unwrap();
    let missed = gap(row, "cgroup-found-late").map_or(0, |gap| gap["amount"].as_i64().unwrap());
    assert_near(value(row) + missed, value(&lines[0]), value(&lines[0]) / 50);
}

#[test]
fn a_run_ends_with_its_group_and_says_so() {
    let Some(group) = Cgroup::new() else { return };
    let bench = Bench::new(false);
    let mut stat = bench.stat(&format!("-e faults -I 10 -o out -G {}", group.path));
    let stat = stat.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("it counts", || bench.scratch.join("out").exists());
    drop(group);
    Ran::from(stat.wait_with_output().unwrap()).expect(0);
    let out = std::fs::read_to_string(bench.scratch.join("out")).unwrap();
    test_support::assert_says(&out, "was removed during the run");
}

#[test]
fn an_ordinary_user_gets_their_own_processes_in_a_group_and_is_told() {
    let Some((group, bench)) = Cgroup::new().zip(Bench::unprivileged()) else { return };
    let paranoid = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    if paranoid.trim().parse::<i32>().unwrap() <= 0 {
        return test_support::skip("paranoid", "every user may count cgroups");
    }
    let words = format!("--json -e faults -G {}", group.path);
    bench.run_script(&words, "true").expect(125).says("no process is this user's own");

    let nested = group.child("nested");
    test_support::output(
        bench.scratch.command("mkfifo").args(["-m666", "own", "other", "done"]),
        0,
    );
    let script = |name| {
        format!("read x <{name}; ./known_work pages 2000 >/dev/null; echo >done; exec sleep 99")
    };
    let own = Running::new(bench.command("/bin/sh").args(["-c", &script("own")]));
    let other = Running::new(bench.scratch.command("/bin/sh").args(["-c", &script("other")]));
    [own.id(), other.id()].into_iter().for_each(|pid| nested.add(pid));
    let requests = "echo >other; read x <done; echo >own; read x <done";
    let line = &bench.run_script(&words, requests).expect(0).json()[0];
    assert_near(value(line), 2200, 200);
    assert!(gap(line, "own-processes").unwrap()["text"].to_string().contains("paranoid"), "{line}");
}
