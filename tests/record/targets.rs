//! Recording cgroups and threads, with pauses, and only the end of a run.

use crate::*;
use perfmon::gap::Kind;
use rustix::process::{kill_process, Pid, Signal};
use std::collections::BTreeMap;
use test_support::{output, Cgroup};

fn known_work() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("known_work.c", &[]);
    scratch
}

/// The timebase's weight in each cgroup.
fn by_cgroup(profile: &Profile) -> BTreeMap<&str, u64> {
    let mut groups = BTreeMap::new();
    for (sample, weights) in profile.samples() {
        let process = &profile.processes[profile.threads[sample.thread].process_entry.unwrap()];
        *groups.entry(&*process.cgroup).or_default() += weights[0];
    }
    groups
}

#[test]
fn short_lived_processes_are_in_their_own_cgroups() {
    let Some(outer) = Cgroup::new() else { return };
    let (scratch, [heavy, light]) = (known_work(), ["heavy", "light"].map(|it| outer.child(it)));
    let load = |group: &Cgroup, children| {
        group.run(&format!("for i in $(seq {children}); do ./known_work pages 1000; done"))
    };
    // The last group is gone again long before a flush could look for it.
    let brief =
        Cgroup { path: format!("{}/brief", outer.path), directory: outer.directory.join("brief") };
    let script = format!(
        "{} & {}; wait; mkdir {2}; {3}; rmdir {2}; true",
        load(&heavy, 30),
        load(&light, 10),
        brief.directory.display(),
        load(&brief, 1)
    );
    let faults = |target: &str| {
        let words = format!("-e faults -c 50 --stack-size 8 {target} -- sh -c");
        record_with(&scratch, privileged(&scratch, &words).arg(&script))
    };
    let profile = faults("-a");
    let groups = by_cgroup(&profile);
    for (group, children) in [(&heavy, 30), (&light, 10), (&brief, 1)] {
        let weight = groups.get(&*group.path).copied().unwrap_or(0);
        assert!((900 * children..1300 * children + 300).contains(&weight), "{groups:?}");
    }

    let profile = faults(&format!("-G {},{}", heavy.path, light.path));
    let groups = by_cgroup(&profile);
    assert_eq!(Vec::from_iter(groups.keys().copied()), [&heavy.path, &light.path]);
    let total = profile.facts.events[0].total.unwrap();
    assert!(total.abs_diff(groups.values().sum()) < total / 50, "{total} {groups:?}");
}

#[test]
fn a_cgroups_running_process_has_names_and_followers() {
    let Some(outer) = Cgroup::new() else { return };
    let (scratch, groups) = (known_work(), ["a", "b"].map(|name| outer.child(name)));
    let _programs = groups.each_ref().map(|group| {
        let program = Running::new(scratch.command("./known_work").args(["spin", "100000"]));
        group.add(program.0.id());
        program
    });
    let words =
        format!("-e cpu-clock,task-clock -G {},{} --duration 1", groups[0].path, groups[1].path);
    let profile = record_with(&scratch, &mut privileged(&scratch, &words));
    assert!(count(&profile, ";__libc_start") * 10 >= profile.facts.samples as usize * 9);
    let (facts, followed) = (&profile.facts, weight(&profile, 1, ""));
    assert!(facts.coverage().unwrap() > 0.9 && !facts.idle_counted, "{facts:?}");
    let total = facts.events[1].total.unwrap();
    assert!(followed <= total && followed > total / 10 * 9, "{followed} of {total}");
}

#[test]
fn what_happens_in_a_pause_is_in_no_sample_and_no_total() {
    if !test_support::has_unprivileged_perf() {
        return;
    }
    let scratch = Scratch::new();
    scratch.compile("controlled.c", &[]);
    output(scratch.command("mkfifo").args(["-m666", "ctl", "ack"]), 0);
    for last in ["", "--last 99 "] {
        let words = format!(
            "-e faults -c 10 --stack-size 512 {last}-D -1 --control fifo:ctl,ack -- ./controlled 2"
        );
        let profile = record(&scratch, &words);
        // The program was mapped during the first pause, and still has its names.
        assert!(weight(&profile, 0, ";wanted;").abs_diff(5000) <= 50, "{:?}", profile.facts);
        assert_eq!(count(&profile, ";unwanted;"), 0);
        assert!(profile.facts.events[0].total.unwrap().abs_diff(5000) <= 50);
        let mut pauses = profile.facts.gaps();
        pauses.retain(|gap| gap.kind == Kind::Paused);
        assert_eq!(pauses.len(), 3, "{pauses:?}");
        for (sample, _) in profile.samples() {
            let time = Some(std::time::Duration::from_nanos(sample.time));
            assert!(pauses.iter().all(|pause| !(pause.from..pause.to).contains(&time)));
        }
        assert!(profile.facts.paused_within(0..profile.facts.duration) > 200_000_000);
    }
}

#[test]
fn only_the_latest_seconds_are_written_on_a_signal_and_at_the_end() {
    if !test_support::has_perf() {
        return;
    }
    let scratch = known_work();
    output(scratch.command("mkfifo").arg("go"), 0);
    let phase =
        |name: &str| format!("WORKER_NAME={name} ./known_work spin 100; : >{name}; read x <go");
    let script = format!(
        "{}; sleep 3.5; {}; sleep 3.5; {}; exit 3",
        phase("old"),
        phase("stall"),
        phase("end")
    );
    let mut recorder = Running::new(privileged(&scratch, "--last 3 -- sh -c").arg(script));
    let finish = |name: &str, then: &dyn Fn()| {
        wait_until("a phase ends", || scratch.join(name).exists());
        then();
        std::fs::write(scratch.join("go"), "\n").unwrap();
    };
    let ask = |for_file: &str| {
        assert!(!scratch.join(for_file).exists());
        kill_process(Pid::from_child(&recorder.0), Signal::USR2).unwrap();
        wait_until("the snapshot is written", || scratch.join(for_file).exists());
    };
    // The first snapshot shows that the recorder has caught up, after reading symbols.
    finish("old", &|| ask(RECORDING));
    finish("stall", &|| ask("cpuperf.1.rec"));
    finish("end", &|| {});
    assert_eq!(recorder.0.wait().unwrap().code(), Some(3));

    let snapshot = File::open(scratch.join("cpuperf.2.rec")).unwrap();
    let snapshot = cpuperf_profile::file::read(snapshot).unwrap();
    for (profile, name) in [(snapshot, "stall-1"), (load(&scratch), "end-1")] {
        let names = profile.samples().map(|(sample, _)| &*profile.threads[sample.thread].name);
        let phases = Vec::from_iter(names.filter(|name| name.ends_with("-1")));
        assert!(phases.len() > 20 && phases.iter().all(|it| *it == name), "{phases:?}");
        let (facts, gaps) = (&profile.facts, profile.facts.gaps());
        assert!(facts.complete && facts.duration >= 3_000_000_000, "{facts:?}");
        assert!(facts.coverage().is_some_and(|share| share > 0.5 && share < 1.1), "{facts:?}");
        assert!(gaps.iter().any(|gap| gap.kind == Kind::EarlierDropped), "{gaps:?}");
    }
}
