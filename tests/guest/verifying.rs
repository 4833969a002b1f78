//! `verify`, whose loops QEMU counts instruction by instruction.

use crate::Guest;
use test_support::{assert_says, json};

#[test]
fn verify_passes_what_qemu_counts_and_says_what_it_cannot() {
    let Some(guest) = Guest::new(1) else { return };
    let [report] = guest.run(["./cpuperf verify --json"]);
    let report = &json(&report)[0];
    let check = |name: &str| {
        report["checks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
    };
    for name in ["instructions", "cycles", "page-faults", "multiplexing", "sampling"] {
        assert_eq!(check(name)["verdict"], "right", "{}", check(name));
    }
    assert!(check("instructions")["error"].as_f64().unwrap().abs() < 1e-4);
    for name in ["branches", "branch-misses", "L1-dcache-load-misses", "skid"] {
        assert_says(check(name)["remark"].as_str().unwrap(), "does not have this event");
    }
    assert_eq!(check("top-down")["verdict"], "not-countable");
}
