//! What the driver makes of the machine that it starts on.

use crate::*;
use fake_mtrace::Hardware;
use perfmon_abi::protocol::{Properties, PropertyFlags};
use perfmon_abi::{Model, Status};
use perfmon_controller::{Error, Machine};

fn with_version(model: Model, version: u16) -> FakeKernel {
    let hardware = Hardware { version, ..Hardware::of(model, CPUS) };
    FakeKernel::with(Machine::new(Some(model), CPUS), hardware)
}

fn refusal(kernel: &FakeKernel) -> Option<Error> {
    kernel.mtrace(kernel.buffers()).err()
}

#[test]
fn each_property_is_the_kernels() {
    let hardware = Hardware {
        arm64: false,
        cpus: CPUS,
        version: 3,
        fixed: 2,
        fixed_width: 40,
        programmable: 7,
        programmable_width: 44,
        misc: 9,
        lbr_stack_size: 16,
    };
    let kernel = FakeKernel::with(Machine::new(Some(Model::Skylake), CPUS), hardware);
    let expected = Properties {
        api_version: 0,
        pm_version: 3,
        max_num_events: 32,
        max_num_fixed_events: 2,
        max_fixed_counter_width: 40,
        max_num_programmable_events: 7,
        max_programmable_counter_width: 44,
        max_num_misc_events: 9,
        max_misc_counter_width: 64,
        flags: PropertyFlags::HAS_LAST_BRANCH,
    };
    assert_eq!(kernel.connect().get_properties(), Ok(expected));
}

#[test]
fn counters_that_a_config_has_no_room_for_are_not_offered() {
    for (model, expected) in [(Model::Skylake, (3, 8, 16)), (Model::Arm64, (1, 6, 0))] {
        let hardware = Hardware { fixed: 4, programmable: 31, misc: 99, ..Hardware::of(model, 1) };
        let kernel = FakeKernel::with(Machine::new(Some(model), 1), hardware);
        kernel.serve_any_pmu();
        let p = kernel.connect().get_properties().unwrap();
        let found = (p.max_num_fixed_events, p.max_num_programmable_events, p.max_num_misc_events);
        assert_eq!(found, expected);
    }
}

#[test]
fn a_pmu_below_the_minimum_version_is_not_supported() {
    for (model, minimum) in [(Model::Intel, 2), (Model::Arm64, 3)] {
        assert_eq!(refusal(&with_version(model, minimum)), None);
        let older = with_version(model, minimum - 1);
        older.serve_any_pmu();
        let error = refusal(&older).unwrap();
        assert_eq!(error.status(), Status::NOT_SUPPORTED);
        assert!(error.to_string().contains(&format!("at least version {minimum}")), "{error}");
    }
}

#[test]
fn a_pmu_that_zircon_does_not_serve_is_not_supported() {
    for (model, version) in [(Model::Intel, 1), (Model::Intel, 5), (Model::Arm64, 2)] {
        let error = refusal(&with_version(model, version)).unwrap();
        assert_eq!(error.status(), Status::NOT_SUPPORTED);
        assert!(error.to_string().contains("no PMU that it supports"), "{error}");
    }
}

#[test]
fn any_other_architecture_is_not_supported() {
    let kernel = FakeKernel::with(Machine::new(None, CPUS), Hardware::of(Model::Intel, CPUS));
    assert_eq!(refusal(&kernel).unwrap().status(), Status::NOT_SUPPORTED);
    assert_eq!(take_actions(&kernel), []);
}

#[test]
fn a_refusal_at_start_up_says_what_would_fix_it() {
    let error = refusal(&with_version(Model::Intel, 0)).unwrap();
    assert_eq!(error.status(), Status::NOT_SUPPORTED);
    assert!(error.to_string().contains("kernel.enable-debugging-syscalls=true"), "{error}");

    let kernel = FakeKernel::new(Model::Intel, CPUS);
    kernel.fail_after(0, Status::WRONG_TYPE);
    let error = refusal(&kernel).unwrap();
    assert!(error.to_string().contains("fuchsia.kernel.DebugResource"), "{error}");
}
