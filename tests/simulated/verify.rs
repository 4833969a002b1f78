//! `verify`.

use crate::Simulated;
use serde_json::Value;
use test_support::{assert_says, json, output};

/// The checks of a run that ends with `status`.
fn checks(machine: &Simulated, status: i32) -> Vec<Value> {
    let report = &json(&output(&mut machine.cpuperf("verify --json"), status).0)[0];
    report["checks"].as_array().unwrap().clone()
}

fn with_verdict(checks: &[Value], verdict: &str) -> String {
    let found = checks.iter().filter(|check| check["verdict"] == verdict);
    Vec::from_iter(found.map(|check| check["name"].as_str().unwrap())).join(" ")
}

#[test]
fn a_right_pmu_passes_all_that_it_can_count() {
    for machine in Simulated::all() {
        let lacking = match machine.machine.split(' ').next().unwrap() {
            "alder-lake" => "L1-dcache-load-misses".into(),
            "zen3" => "top-down".into(),
            "apple-m1" => {
                ["branches branch-misses L1-dcache-load-misses skid top-down"; 2].join(" ")
            }
            _ => String::new(),
        };
        let checks = checks(&machine, 0);
        assert_eq!(
            with_verdict(&checks, "not-countable"),
            lacking,
            "{}: {checks:#?}",
            machine.machine
        );
    }
}

#[test]
fn a_pmu_that_counts_5_percent_too_much_fails() {
    let Some(machine) = Simulated::new("sapphire-rapids miscounts") else { return };
    let checks = checks(&machine, 1);
    assert_eq!(with_verdict(&checks, "wrong"), "instructions branches");
    assert!((checks[0]["error"].as_f64().unwrap() - 0.05).abs() < 1e-4, "{}", checks[0]);

    let (table, _) = output(&mut machine.cpuperf("verify"), 1);
    let row = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
    assert_eq!(row[..2], ["instructions", "WRONG"]);
    assert_eq!(row[3..], ["51,200,000", "+5.00%", "1%"]);
}

#[test]
fn skid_at_the_highest_precision_fails() {
    let Some(machine) = Simulated::new("skylake skids") else { return };
    assert_eq!(with_verdict(&checks(&machine, 1), "wrong"), "skid");
}

#[test]
fn with_no_pmu_an_ordinary_user_is_told_so_and_faults_are_still_checked() {
    let Some(machine) = Simulated::new("no-pmu") else { return };
    let (table, _) = output(&mut machine.unprivileged("verify"), 0);
    let faults = table.lines().find(|line| line.starts_with("page-faults")).unwrap();
    assert_says(faults, " right ");
    assert_says(&table, "found no PMU");
}
