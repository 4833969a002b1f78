//! `stat`, `list` and `info`.

use crate::simulator::workload::*;
use crate::{assert_near, line, Simulated};
use test_support::{assert_says, json, output, value};

#[test]
fn every_count_is_the_models_or_has_a_true_reason() {
    for machine in Simulated::all() {
        for options in ["--all-notes", "-d"] {
            let lines = machine.stat(options);
            let cycles = value(line(&lines, "task-clock")) * CYCLES_PER_NS;
            let mut events = vec![("cycles", 1.0), ("instructions", INSTRUCTIONS)];
            if !machine.is("apple-m1") {
                events.extend([("branches", BRANCHES), ("branch-misses", MISPREDICTS)]);
            }
            if options == "-d" && !machine.is("apple-m1") {
                events.push(("L1-dcache-loads", LOADS));
                events.extend(
                    (!machine.is("alder-lake")).then_some(("L1-dcache-load-misses", L1D_MISSES)),
                );
                events.extend((!machine.is("zen")).then_some(("LLC-load-misses", LLC_MISSES)));
            }
            for (event, per_cycle) in events {
                let about = format!("{event} on {}", machine.machine);
                assert_near(value(line(&lines, event)), cycles * per_cycle, about);
            }
            for reason in lines.iter().filter_map(|line| line["reason"].as_str()) {
                assert!(
                    machine.is("apple-m1") || machine.is("zen") || machine.is("alder-lake"),
                    "{reason}"
                );
                assert!(
                    reason.contains("does not have this event")
                        || reason.contains("never ran on a core"),
                    "{reason}"
                );
            }
        }
    }
}

#[test]
fn list_and_info_find_the_pmu_and_its_counters() {
    for machine in Simulated::all() {
        let listed = json(&machine.run("list --json branch-misses").0);
        let misses = listed.iter().find(|line| line["name"] == "branch-misses").unwrap();
        assert_eq!(misses["available"], !machine.is("apple-m1"), "{}", machine.machine);

        // Intel and Arm give the watchdog their counter of cycles.
        let taken = u64::from(machine.machine.ends_with("watchdog"));
        let counters = match &machine.machine[..4] {
            "skyl" => Some(4),
            "sapp" | "alde" => Some(8),
            "zen3" | "zen4" => Some(6 - taken),
            "neov" => Some(6),
            "smal" => Some(2 - taken),
            _ => None,
        };
        let info = &json(&machine.run("info --json").0)[0];
        assert_eq!(info["pmus"][0]["counters"].as_u64(), counters, "{}", machine.machine);
        let access = info["access"].as_array().unwrap();
        assert!(access.iter().all(|it| it["allowed"] == true), "{}: {access:?}", machine.machine);
    }
}

#[test]
fn too_many_events_take_turns_and_the_watchdog_takes_a_counter() {
    for (name, running) in [("small-vm", 0.5), ("small-vm watchdog", 0.25)] {
        let Some(machine) = Simulated::new(name) else { return };
        let lines = machine.stat("-e cycles,instructions,branches,branch-misses");
        assert_near(line(&lines, "branches")["running"].as_f64().unwrap(), running, name);
    }
}

#[test]
fn a_group_that_can_never_run_has_a_reason_and_no_number() {
    for (name, group, reason) in [
        ("small-vm", "{branches,branches,branches}", "can never be on the PMU"),
        ("small-vm watchdog", "{branches,branches}", "nmi_watchdog"),
    ] {
        let Some(machine) = Simulated::new(name) else { return };
        let lines = machine.stat(&format!("-e task-clock,{group}"));
        assert_says(line(&lines, "branches")["reason"].as_str().unwrap(), reason);
    }
}

#[test]
fn an_event_that_one_core_type_lacks_is_counted_on_the_other() {
    let Some(machine) = Simulated::new("alder-lake") else { return };
    let words = "stat --json -o - -e task-clock,L1-dcache-load-misses -- WORK";
    let mut on_big_core = machine.scratch.command("taskset");
    on_big_core.args(["-c", "0"]).arg(std::env::current_exe().unwrap());
    let lines = json(&output(&mut machine.with_words(on_big_core, words), 0).0);
    let misses = line(&lines, "L1-dcache-load-misses");
    let cycles = value(line(&lines, "task-clock")) * CYCLES_PER_NS;
    assert_near(value(misses), cycles * L1D_MISSES, misses);
    assert_says(&misses.to_string(), "cpu_atom has no such event, so CPUs");
}

#[test]
fn a_core_type_that_the_command_never_visits_is_said_to_be_so() {
    let Some(machine) = Simulated::new("alder-lake") else { return };
    let mut on_big_core = machine.scratch.command("taskset");
    on_big_core.args(["-c", "0"]).arg(std::env::current_exe().unwrap());
    let words = "stat --json -o - -e task-clock,cpu_atom/cycles/ -- true";
    let lines = json(&output(&mut machine.with_words(on_big_core, words), 0).0);
    assert_says(&line(&lines, "cpu_atom/cycles/").to_string(), "never ran on a core of this type");
}

#[test]
fn an_any_thread_event_needs_the_right_to_measure_cpus() {
    let Some(machine) = Simulated::new("skylake") else { return };
    let (_, said) =
        output(&mut machine.unprivileged("stat -e task-clock,topdown-total-slots true"), 0);
    assert_says(&said, "keeps this user from counting both threads of a core");
    assert_says(&said, "perf_event_paranoid=0");
}

#[test]
fn a_pmu_that_counts_only_the_host_says_so_where_there_can_be_guests() {
    let Some(machine) = Simulated::new("sapphire-rapids mediated") else { return };
    let lines = machine.stat("-e task-clock,cycles,cycles:H,cycles:G");
    let cycles = value(line(&lines, "task-clock")) * CYCLES_PER_NS;
    for (event, has_caveat) in [("cycles", true), ("cycles:H", false)] {
        assert_near(value(line(&lines, event)), cycles, event);
        assert_eq!(line(&lines, event).to_string().contains("virtual machines"), has_caveat);
    }
    assert_says(&line(&lines, "cycles:G").to_string(), "does not count inside guests");
}

#[test]
fn guests_and_the_host_are_counted_apart() {
    let Some(machine) = Simulated::new("zen4") else { return };
    let lines = machine.stat("-e cycles:G,cycles:H,cycles:pp,faults:G");
    assert_eq!(value(line(&lines, "cycles:G")), 0.0);
    assert_near(value(line(&lines, "cycles:H")), value(line(&lines, "cycles:pp")), "the host");
    assert_says(&line(&lines, "faults:G").to_string(), "only a core's PMU tells guests");
}

#[test]
fn a_cpu_that_is_added_during_the_run_is_named() {
    let Some(machine) = Simulated::new("no-pmu cpu-added") else { return };
    assert_says(&machine.run("stat -a -e cpu-clock true").1, "CPU 1 was added");
    assert!(!machine.run("stat -C 0 -e cpu-clock true").1.contains("added"));
}
