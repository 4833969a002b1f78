//! Vendors' own files, from `CPUPERF_CORPUS`.

use super::simulator::workload::*;
use super::*;
use std::path::PathBuf;
use test_support::{assert_says, value};

/// The machine, and the directory that has Intel's and Arm's checkouts.
fn with_corpus(machine: &str) -> Option<(Simulated, PathBuf)> {
    let Some(corpus) = std::env::var_os("CPUPERF_CORPUS") else {
        skip("corpus", "CPUPERF_CORPUS is not set");
        return None;
    };
    Some((Simulated::new(machine)?, PathBuf::from(corpus).join("vendor")))
}

impl Simulated {
    /// The lines that `words` print, with `CPUPERF_EVENTS_DIR` set.
    #[track_caller]
    fn lines_with(&self, directory: &std::path::Path, words: &str) -> Vec<Value> {
        json(&output(self.cpuperf(words).env("CPUPERF_EVENTS_DIR", directory), 0).0)
    }
}

#[test]
fn each_of_sapphire_rapids_metrics_has_a_value_or_a_cause() {
    let Some((machine, vendor)) = with_corpus("sapphire-rapids") else { return };
    let text = std::fs::read(vendor.join("intel/SPR/metrics/sapphirerapids_metrics.json")).unwrap();
    let file: Value = serde_json::from_slice(&text).unwrap();
    let names = Vec::from_iter(
        file["Metrics"].as_array().unwrap().iter().map(|it| it["MetricName"].as_str().unwrap()),
    );
    assert_eq!(names.len(), 308);
    let mut causes = Vec::new();
    for names in names.chunks(77) {
        let lines = machine
            .lines_with(&vendor, &format!("stat --json -o - -a -M {} -- WORK", names.join(",")));
        for name in names {
            // `Retiring` is also a built-in name.
            let is_it = |line: &&Value| line["event"].as_str().unwrap().eq_ignore_ascii_case(name);
            let line = lines.iter().find(is_it).unwrap_or_else(|| panic!("no {name}"));
            assert_ne!(line["value"].is_number(), line["reason"].is_string(), "{line}");
            causes.extend(line["reason"].as_str().map(|cause| format!("{name}: {cause}")));
        }
    }
    // The simulated machine has no uncore PMU but a memory controller.
    causes.retain(|cause| !cause.contains("no PMU is called"));
    assert!(causes.len() <= 8, "{causes:#?}");
}

#[test]
fn intels_whole_tree_and_arms_groups_give_the_true_shares() {
    for (machine, family, memory) in [
        ("sapphire-rapids", "TMA", "Backend_Bound"),
        ("neoverse-n2", "Topdown_L1", "backend_bound"),
    ] {
        let Some((machine, vendor)) = with_corpus(machine) else { return };
        let lines = machine.lines_with(&vendor, &format!("stat --json -o - -M {family} -- WORK"));
        assert_near(value(line(&lines, memory)), 100.0 * BACKEND, family);
        if family == "TMA" {
            assert_eq!(line(&lines, "L3_Bound")["parent"], "Memory_Bound");
        } else {
            // Only the file for revisions before r0p3 corrects for the erratum.
            assert_near(value(line(&lines, "frontend_bound")), 100.0 * FRONTEND, family);
        }
    }
}

#[test]
fn each_core_type_gets_the_encoding_of_its_own_file() {
    let Some((machine, vendor)) = with_corpus("alder-lake") else { return };
    let expected = [
        ("BR_INST_RETIRED.COND", "cpu_atom/event=0xc4,umask=0x7e/+cpu_core/event=0xc4,umask=0x11/"),
        ("TOPDOWN_BE_BOUND.ALL", "cpu_atom/event=0x74/"),
    ];
    let found = machine.lines_with(&vendor, "list vendor --json");
    let events = vendor.join("intel/ADL/events");
    for file in std::fs::read_dir(&events).unwrap().flatten() {
        std::fs::copy(file.path(), machine.scratch.join(file.file_name())).unwrap();
    }
    let by_file =
        "--event-file alderlake_goldencove_core.json --event-file alderlake_gracemont_core.json";
    let given = [by_file.into(), format!("--event-file {}", events.display())];
    let given =
        given.map(|files: String| json(&machine.run(&format!("list vendor --json {files}")).0));
    for lines in given.iter().chain([&found]) {
        for (name, encoding) in expected {
            let line = lines.iter().find(|line| line["name"] == name).unwrap();
            assert_eq!((&line["aliases"][0], &line["available"]), (&encoding.into(), &true.into()));
        }
    }
}

#[test]
fn files_are_found_in_the_users_data_directory_and_read_only_for_a_vendors_name() {
    let Some((machine, vendor)) = with_corpus("sapphire-rapids") else { return };
    let stat = |events: &str, status| {
        let mut command = machine.cpuperf(&format!("stat {events} -- true"));
        output(
            command
                .env("XDG_DATA_HOME", machine.scratch.join("data"))
                .env("XDG_DATA_DIRS", "/none"),
            status,
        )
        .1
    };
    let vendors = "-e cycle_activity.stalls_l3_miss";
    assert_says(&stat(vendors, 2), "git clone --depth 1 https://github.com/intel/perfmon");

    let checkout = machine.scratch.join("data/cpuperf/events/intel");
    std::fs::create_dir_all(checkout.join("SPR/events")).unwrap();
    let file = "SPR/events/sapphirerapids_core.json";
    for name in ["mapfile.csv", file] {
        std::fs::write(
            checkout.join(name),
            std::fs::read(vendor.join("intel").join(name)).unwrap(),
        )
        .unwrap();
    }
    stat(vendors, 0);
    assert_says(
        &stat("-e cycle_activity.stalls_l3_mis", 2),
        "did you mean `CYCLE_ACTIVITY.STALLS_L3_MISS`?",
    );

    // A run that read this would fail.
    std::fs::write(checkout.join(file), "damaged").unwrap();
    stat("-e cycles,cpu/event=0xc0/,slots,uops_retired.slots -M topdown,cache", 0);
    assert_says(&stat(vendors, 2), "sapphirerapids_core.json: expected value at line 1");
}

#[test]
fn another_cpus_file_or_id_comes_with_a_warning() {
    let Some((machine, vendor)) = with_corpus("sapphire-rapids") else { return };
    let skylake = vendor.join("intel/SKL/events/skylake_core.json");
    std::fs::copy(&skylake, machine.scratch.join("skylake_core.json")).unwrap();
    for (file, is_other) in [
        (skylake, true),
        ("skylake_core.json".into(), true),
        (vendor.join("arm/neoverse-v2.json"), true),
        (vendor.join("intel/SPR/events/sapphirerapids_core.json"), false),
    ] {
        let (_, text) = machine
            .run(&format!("stat --all-notes -e cycles --event-file {} -- true", file.display()));
        assert_eq!(
            text.contains("is for another CPU than GenuineIntel-6-8F-8"),
            is_other,
            "{text}"
        );
    }
    for (id, name) in [
        ("GenuineIntel-6-97-2", "cpu_core/Memory_Bound/"),
        ("0x410fd4f0", "sve_all_percentage"),
        ("AuthenticAMD-25-11-1", "smt-contention"),
    ] {
        let mut list = machine.cpuperf("list metric --json");
        let (out, notes) =
            output(list.env("CPUPERF_CPUID", id).env("CPUPERF_EVENTS_DIR", &vendor), 0);
        assert!(json(&out).iter().any(|line| line["name"] == name), "{id}");
        assert_says(&notes, "CPUPERF_CPUID chooses the events of");
    }
}

#[test]
fn metrics_that_name_each_other_are_counted_or_refused_by_their_size() {
    let Some(machine) = Simulated::new("sapphire-rapids") else { return };
    let sum = |term: &str| vec![term; 7000].join("+");
    let formulas = [
        ("ones", sum("1")),
        ("huge", "ones+".repeat(3000) + "faults"),
        ("units", "source_count(uncore_imc@event\\=1@) + 0 * faults".into()),
    ];
    let metrics = formulas
        .map(|(name, formula)| serde_json::json!({"MetricName": name, "MetricExpr": formula}));
    std::fs::write(machine.scratch.join("own.json"), Value::from(metrics.to_vec()).to_string())
        .unwrap();
    let (out, _) = machine.run("stat --json -o - -a --event-file own.json -M huge,units -- WORK");
    let lines = json(&out);
    assert_says(line(&lines, "huge")["reason"].as_str().unwrap(), "more than 20000 operands");
    assert_eq!(value(line(&lines, "units")), 1.0);
}
