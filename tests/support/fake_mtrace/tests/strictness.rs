//! The fake complains of what it should. Otherwise the tests that rely on it would prove nothing.

use fake_mtrace::FakeKernel;
use perfmon_abi::{Model, Status};
use perfmon_controller::Kernel;

/// An offset in a config, and the bytes there.
type Field = (usize, &'static [u8]);

/// A fixed timebase that records PCs every 10,000 instructions, and one follower.
const X64: &[Field] = &[
    (0, &[0x01, 0, 0, 0, 0x01]),
    (8, &[0x0b]),
    (24, &[0x01, 0x10, 0x01, 0x10]),
    (32, &[0x04, 0x08]),
    (80, &[0xf0, 0xd8, 0xff, 0xff, 0xff, 0xff]),
    (168, &[0x04]),
    (180, &[0x08]),
    (280, &[0x2e, 0x41, 0x43]),
];
/// One programmable tally.
const ARM64: &[Field] = &[(4, &[0x09, 0x08]), (52, &[0x03]), (76, &[0x08])];

/// The complaints about a valid config after `changes`.
fn complaints(model: Model, changes: &[Field]) -> String {
    let (size, valid) = if model == Model::Arm64 { (104, ARM64) } else { (344, X64) };
    let mut config = vec![0; size];
    for (offset, bytes) in valid.iter().chain(changes) {
        config[*offset..][..bytes.len()].copy_from_slice(bytes);
    }
    let kernel = FakeKernel::new(model, 1);
    let mut driver = kernel.mtrace(kernel.buffers()).unwrap();
    driver.init().unwrap();
    // tests/fuchsia holds the status to Zircon's.
    assert!(driver.stage_config(&config).is_ok() || !kernel.complaints().is_empty());
    kernel.complaints().concat()
}

#[test]
fn each_flaw_in_an_x64_config_has_a_complaint() {
    assert_eq!(complaints(Model::Skylake, &[]), "");
    let flaws: &[(&[Field], &str)] = &[
        (&[(0, &[0x03])], "global_ctrl"),
        (&[(8, &[0x1b])], "fixed_ctrl"),
        (&[(8, &[0x08])], "some mode"),
        (&[(8, &[0x03])], "interrupt"),
        (&[(16, &[0x02])], "allowed bits"),
        (&[(168, &[0x14])], "LastBranch"),
        (&[(168, &[0x24])], "flags are known"),
        (&[(180, &[0x00]), (282, &[0x53])], "followers"),
        (&[(24, &[0x02])], "the timebase is"),
        (&[(26, &[0x04])], "has a register"),
        (&[(32, &[0x01, 0x10])], "ids differ"),
        (&[(36, &[0x05, 0x08])], "unused"),
        (&[(48, &[0x05, 0x20])], "in the table"),
        (&[(86, &[0x01])], "fits"),
        (&[(108, &[0x01])], "sign extension"),
        (&[(276, &[0x01])], "padding"),
        (&[(282, &[0x03])], "enables an event"),
        (&[(284, &[0x01])], "32 bits"),
    ];
    for (changes, rule) in flaws {
        let found = complaints(Model::Skylake, changes);
        assert!(found.contains(rule), "expected {rule:?}, found {found:?}");
    }
    assert!(complaints(Model::Intel, &[(48, &[0x00, 0x20])]).contains("a counter for each"));
    assert!(complaints(Model::Intel, &[(16, &[0x01]), (168, &[0x14])]).contains("branches"));
}

#[test]
fn each_flaw_in_an_arm64_config_has_a_complaint() {
    assert_eq!(complaints(Model::Arm64, &[]), "");
    let flaws: &[(Field, &str)] = &[
        ((2, &[0x02, 0x10]), "the cycles"),
        ((24, &[0x01]), "only tallies"),
        ((52, &[0x00]), "some mode"),
        ((78, &[0x01]), "16 bits"),
    ];
    for &(change, rule) in flaws {
        let found = complaints(Model::Arm64, &[change]);
        assert!(found.contains(rule), "expected {rule:?}, found {found:?}");
    }
}

#[test]
fn calls_of_the_wrong_order_size_or_rights_have_complaints() {
    let kernel = FakeKernel::new(Model::Intel, 2);
    let mut driver = kernel.mtrace(kernel.buffers()).unwrap();
    let [first, second, small] = [4096, 4096, 675].map(|size| driver.create_buffer(size).unwrap());
    let read_only = driver.share_buffer(&first).unwrap();

    assert_eq!(driver.assign_buffer(0, &first).unwrap_err().status(), Status::BAD_STATE);
    driver.init().unwrap();
    assert_eq!(driver.init().unwrap_err().status(), Status::BAD_STATE);
    assert_eq!(driver.assign_buffer(0, &read_only).unwrap_err().status(), Status::ACCESS_DENIED);
    driver.assign_buffer(0, &first).unwrap();
    for (cpu, buffer) in [(64, &second), (2, &second), (1, &small)] {
        driver.assign_buffer(cpu, buffer).unwrap_err();
    }
    driver.start().unwrap_err();
    driver.assign_buffer(1, &first).unwrap();
    driver.assign_buffer(1, &second).unwrap();
    driver.stage_config(&vec![0; 104]).unwrap_err();
    driver.start().and(driver.stop()).unwrap();
    driver.stage_config(&vec![0; 344]).unwrap();

    let expected = [
        "set-up calls come between INIT and START",
        "the options are the action's",
        "a buffer's CPU exists",
        "a buffer holds the largest group of records",
        "every CPU has a buffer",
        "each CPU has its own buffer",
        "the size is the action's",
        "a config is staged",
        "there is an event",
    ];
    assert_eq!(kernel.complaints(), expected);
}
