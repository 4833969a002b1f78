//! `-M` with no set-up.

use super::simulator::workload::*;
use super::*;
use test_support::{assert_says, value};

const LEVEL_1: [(&str, f64); 4] = [
    ("retiring", RETIRING),
    ("bad-speculation", BAD_SPECULATION),
    ("frontend-bound", FRONTEND),
    ("backend-bound", BACKEND),
];
const LEVEL_2: [(&str, f64); 7] = [
    ("branch-mispredicts", MISPREDICT_SLOTS),
    ("machine-clears", BAD_SPECULATION - MISPREDICT_SLOTS),
    ("fetch-latency", FETCH_LATENCY),
    ("fetch-bandwidth", FRONTEND - FETCH_LATENCY),
    ("core-bound", BACKEND - MEMORY_BOUND),
    ("memory-bound", MEMORY_BOUND),
    ("heavy-operations", HEAVY_OPERATIONS),
];
const STALLS: [(&str, f64); 2] =
    [("frontend-stalled-cycles", FRONTEND), ("backend-stalled-cycles", BACKEND)];

impl Simulated {
    #[track_caller]
    fn has_shares(&self, lines: &[Value], pmu: &str, shares: &[(&str, f64)]) {
        for (name, share) in shares {
            let name = if pmu.is_empty() { name.to_string() } else { format!("{pmu}/{name}/") };
            assert_near(
                value(line(lines, &name)),
                100.0 * share,
                format!("{}: {name}", self.machine),
            );
        }
    }

    /// As `stat`, with the tool and its command kept to one CPU.
    fn stat_on(&self, cpu: u32, options: &str) -> Vec<Value> {
        let mut command = self.scratch.command("taskset");
        command.args(["-c", &cpu.to_string()]).arg(std::env::current_exe().unwrap());
        let words = format!("stat --json -o - {options} -- WORK");
        json(&output(&mut self.with_words(command, &words), 0).0)
    }
}

/// The texts of the gaps of this kind.
fn gaps(lines: &[Value], kind: &str) -> String {
    let all = lines.iter().filter_map(|line| line["gaps"].as_array()).flatten();
    all.filter(|gap| gap["kind"] == kind).map(|gap| gap["text"].to_string()).collect()
}

#[test]
fn top_down_gives_the_true_shares_or_the_true_reason() {
    for machine in Simulated::all() {
        if machine.is("alder-lake") {
            let last = simulator::real_cpus() - 1;
            for (cpu, pmu, other, parts) in
                [(0, "cpu_core", "cpu_atom", 7), (last, "cpu_atom", "cpu_core", 5)]
            {
                let lines = machine.stat_on(cpu, "-M topdown");
                machine.has_shares(&lines, pmu, &[&LEVEL_1, &LEVEL_2[..parts]].concat());
                assert!(line(&lines, &format!("{other}/retiring/"))["value"].is_null());
            }
            continue;
        }
        let lines = machine.stat("-M topdown");
        assert_eq!(gaps(&lines, "impossible-share"), "", "{}", machine.machine);
        if machine.is("zen3") || machine.is("apple-m1") {
            assert_says(&gaps(&lines, "cpu-model"), "so generic metrics stand in");
            assert_says(&gaps(&lines, "not-computed"), "no PMU here offers the events for it");
            assert_near(value(line(&lines, "ipc")), INSTRUCTIONS, &machine.machine);
        } else if machine.is("neoverse-n1") {
            assert_says(&gaps(&lines, "cpu-model"), "Neoverse-N1 counts no issue slots");
            machine.has_shares(&lines, "", &STALLS);
        } else {
            machine.has_shares(&lines, "", &LEVEL_1);
            machine.has_shares(&lines, "", if machine.is("neoverse") { &[] } else { &LEVEL_2 });
        }
    }
}

#[test]
fn a_metric_says_when_its_events_took_turns_and_only_then() {
    for (machine, metric, took_turns) in [
        ("small-vm", "backend-bound", true),
        ("zen4", "retiring", false),
        ("zen4 watchdog", "memory-bound", false),
        ("sapphire-rapids watchdog", "core-bound", false),
    ] {
        let Some(machine) = Simulated::new(machine) else { return };
        let lines = [line(&machine.stat("-M topdown"), metric).clone()];
        assert_eq!(!gaps(&lines, "not-together").is_empty(), took_turns, "{}", machine.machine);
    }
}

#[test]
fn the_tree_marks_its_largest_branch_and_says_what_to_record() {
    let Some(machine) = Simulated::new("sapphire-rapids") else { return };
    let (_, text) = machine.run("stat -M topdown -- WORK");
    let rows = text.lines().skip_while(|row| *row != "Top-down").skip(1).take(4);
    let rows = Vec::from_iter(
        rows.map(|row| row.replace('#', "").split_whitespace().collect::<Vec<_>>().join(" ")),
    );
    let expected = [
        "retiring 40.00 % <- largest",
        "light-operations 35.00 % <- largest",
        "heavy-operations 5.00 %",
        "bad-speculation 10.00 %",
    ];
    assert_eq!(rows, expected, "{text}");

    let (_, text) =
        machine.run("stat -M backend-bound,memory-bound,core-bound,frontend-bound -- WORK");
    assert_says(&text, "memory-bound: the core waits for data from its caches or from memory");
    let event = text.split("`cpuperf record -e ").nth(1).unwrap().split('`').next().unwrap();
    assert_eq!(event, "topdown.memory_bound_slots");
    machine.run(&format!("record -e {event} -- WORK"));
}

#[test]
fn with_smt_a_thread_is_measured_by_its_own_events_and_told_so() {
    let Some(machine) = Simulated::new("skylake") else { return };
    let counts_both_threads = |lines: &[Value]| {
        lines.iter().any(|it| {
            it["event"].as_str().unwrap().ends_with("_any")
                && it["event"] != "cycle_activity.stalls_mem_any"
        })
    };
    let lines =
        json(&output(&mut machine.unprivileged("stat --json -o - -M retiring -- WORK"), 0).0);
    machine.has_shares(&lines, "", &LEVEL_1[..1]);
    assert_says(&gaps(&lines, "caveat"), "half of its core's slots");
    assert!(!counts_both_threads(&lines) && counts_both_threads(&machine.stat("-a -M retiring")));
}

#[test]
fn a_kvm_guest_gets_stall_cycles_and_can_insist_on_slots() {
    let Some(machine) = Simulated::new("neoverse-v2 kvm-guest") else { return };
    let lines = machine.stat("-M topdown -e r3f,cpu/event=0x3f,force/");
    machine.has_shares(&lines, "", &STALLS);
    assert_says(&gaps(&lines, "cpu-model"), "as in a KVM guest");
    assert_says(line(&lines, "r3f")["reason"].as_str().unwrap(), "event=0x3f,force/");
    assert!(value(line(&lines, "cpu/event=0x3f,force/")) > 0.0);
}

#[test]
fn intels_shares_get_slots_as_their_leader() {
    let Some(machine) = Simulated::new("sapphire-rapids") else { return };
    for events in [
        "slots,topdown-retiring",
        "topdown-retiring",
        "{topdown-retiring,slots}",
        "topdown-retiring,cs,slots",
    ] {
        let lines = machine.stat(&format!("-e {events}"));
        assert_near(
            value(line(&lines, "topdown-retiring")) / value(line(&lines, "slots")),
            RETIRING,
            events,
        );
        assert_eq!(lines.iter().filter(|line| line["event"] == "slots").count(), 1);
    }
    assert_eq!(json(&machine.run("list --json --available cpu/topdown-").0).len(), 8);
}

#[test]
fn each_family_gives_the_true_figures() {
    let per_1000 = |rate: f64| 1000.0 * rate / INSTRUCTIONS;
    for name in ["skylake watchdog", "sapphire-rapids", "zen4 watchdog", "neoverse-v2"] {
        let Some(machine) = Simulated::new(name) else { return };
        let lines = machine.stat("-M cache,tlb,branch,float -e dTLB-loads");
        for (metric, expected) in [
            ("branch-mpki", per_1000(MISPREDICTS)),
            ("branch-miss-rate", 100.0 * MISPREDICTS / BRANCHES),
            ("l1d-miss-rate", 100.0 * L1D_MISSES / LOADS),
            ("dtlb-mpki", per_1000(DTLB_WALKS)),
        ] {
            assert_near(value(line(&lines, metric)), expected, format!("{name}: {metric}"));
        }
        assert!(
            value(line(&lines, if machine.is("neoverse") { "flops-per-cycle" } else { "gflops" }))
                > 0.0
        );
        if machine.is("zen4") {
            assert_near(
                value(line(&lines, "dtlb-miss-rate")),
                100.0 * L1_DTLB_MISSES / (LOADS + STORES),
                name,
            );
            assert_says(line(&lines, "dTLB-loads")["reason"].as_str().unwrap(), "counts misses");
        }
    }
    let Some(machine) = Simulated::new("sapphire-rapids") else { return };
    let lines = machine.stat("-M read-bandwidth");
    let (read, seconds) = (value(&lines[0]) * 1048576.0, lines[0]["elapsed"].as_f64().unwrap());
    assert_near(value(line(&lines, "read-bandwidth")), read / 1e9 / seconds, "bandwidth");
}

#[test]
fn list_marks_the_metrics_that_stat_then_computes_and_info_finds_the_pmus() {
    for machine in Simulated::all().filter(|it| !it.is("alder-lake") && !it.is("apple-m1")) {
        let listed = json(&machine.run("list metric --json").0);
        let names = Vec::from_iter(listed.iter().map(|line| line["name"].as_str().unwrap()));
        let counted = machine.stat(&format!("-M {}", names.join(",")));
        for (listed, name) in listed.iter().zip(names) {
            let counted = line(&counted, name);
            assert_eq!(
                listed["available"],
                counted["value"].is_number(),
                "{}: {counted}",
                machine.machine
            );
        }
    }
    for machine in Simulated::all() {
        let info = &json(&machine.run("info --json").0)[0];
        assert_eq!(info["access"][3]["allowed"], true, "{info}");
        assert_eq!(info["pmus"][0]["role"], "core", "{info}");
    }
}
