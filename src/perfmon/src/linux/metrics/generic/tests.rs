use super::*;

/// Each metric's name and value, to two places, from events that are in no group.
fn figures(events: &[(&str, f64)]) -> Vec<String> {
    let derived = derive(events.iter().map(|event| (event.0, 0)));
    let show = |d: &Derived| Some(format!("{} {:.2}", d.name, d.value(|i| Some(events[i].1))?));
    derived.iter().filter_map(show).collect()
}

#[test]
fn every_formula_is_well_formed() {
    for formula in METRICS.iter().flat_map(|metric| metric.formulas) {
        assert!(parsed(formula).0.evaluate(&|_| Some(3.0), None).is_some(), "{formula}");
    }
}

#[test]
fn synonyms_combine_but_different_modes_and_pmus_do_not() {
    assert_eq!(figures(&[("cpu-cycles", 200.0), ("arch:inst_retired", 300.0)]), ["ipc 1.50"]);
    assert_eq!(figures(&[("cycles:u", 2.0), ("instructions", 3.0)]), [""; 0]);
    assert_eq!(figures(&[("cpu_atom/cycles/", 2.0), ("cpu_core/instructions/", 3.0)]), [""; 0]);
    assert_eq!(figures(&[("p/cycles/u", 2.0), ("p/instructions/u", 1.0)]), ["p/ipc/u 0.50"]);
    assert_eq!(figures(&[("branches", 50.0), ("branch-misses", 1.0)]), ["branch-miss-rate 2.00"]);
}

#[test]
fn a_zero_divisor_gives_no_figure() {
    assert_eq!(figures(&[("cycles", 0.0), ("instructions", 3.0)]), [""; 0]);
}

#[test]
fn events_of_one_group_are_preferred() {
    let derived = derive([("cycles", 0), ("instructions", 1), ("instructions", 2), ("cycles", 2)]);
    assert_eq!(derived.iter().map(Derived::inputs).collect::<Vec<_>>(), [[2, 3]]);
    // Events that are in no group may each have run at a different time.
    let derived = derive([("cycles", 0), ("instructions", 0), ("instructions", 1), ("cycles", 1)]);
    assert_eq!(derived.iter().map(Derived::inputs).collect::<Vec<_>>(), [[2, 3]]);
}

#[test]
fn top_down_shares_of_the_same_slots_agree_on_every_pmu() {
    let expected =
        ["retiring 40.00", "bad-speculation 10.00", "frontend-bound 20.00", "backend-bound 30.00"];
    let ice_lake = [
        ("topdown-retiring", 400.0),
        ("topdown-bad-spec", 100.0),
        ("topdown-fe-bound", 200.0),
        ("topdown-be-bound", 300.0),
    ];
    let skylake = [
        ("topdown-total-slots", 1000.0),
        ("topdown-slots-issued", 460.0),
        ("topdown-slots-retired", 400.0),
        ("topdown-recovery-bubbles", 40.0),
        ("topdown-fetch-bubbles", 200.0),
    ];
    let arm = [
        ("slots", 1000.0),
        ("op_spec", 500.0),
        ("op_retired", 400.0),
        ("stall_slot", 500.0),
        ("stall_slot_frontend", 200.0),
        ("stall_slot_backend", 300.0),
    ];
    for events in [&ice_lake[..], &skylake, &arm] {
        assert_eq!(figures(events), expected);
    }
}
