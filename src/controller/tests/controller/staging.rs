//! The bytes that reach the kernel, and each rule that keeps a config from it.

use crate::*;
use fake_mtrace::Hardware;
use perfmon_abi::Model::{self, Arm64, Goldmont, Intel, Skylake};
use perfmon_abi::{Refusal, Status};
use perfmon_controller::{check_config, Error, Machine, Rule};

fn kernel_bytes(model: Model, slots: &[Slot]) -> Vec<u8> {
    let kernel = FakeKernel::new(model, CPUS);
    let _client = running(&kernel, slots);
    staged_bytes(&kernel)
}

fn staged_bytes(kernel: &FakeKernel) -> Vec<u8> {
    assert_eq!(kernel.complaints(), [""; 0]);
    kernel.take_calls().into_iter().find(|call| call.action == Action::StageConfig).unwrap().bytes
}

/// `size` bytes that are zero but for these numbers, each at its offset.
fn image(size: usize, fields: &[(usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for &(offset, value) in fields {
        let length = 8 - value.leading_zeros() as usize / 8;
        bytes[offset..][..length].copy_from_slice(&value.to_le_bytes()[..length]);
    }
    bytes
}

/// Asserts that the last slot breaks `rule`.
#[track_caller]
fn assert_breaks_on(kernel: &FakeKernel, slots: &[Slot], rule: Rule) {
    let event = EventId(slots.last().unwrap().0);
    assert_eq!(initialized(kernel).stage_config(&config(slots)), Err(rule.broken_by(event)));
}

/// Asserts that the last slot breaks `rule`, both on the fake kernel and in `check_config`.
#[track_caller]
fn assert_breaks(model: Model, slots: &[Slot], rule: Rule) {
    assert_breaks_on(&FakeKernel::new(model, CPUS), slots, rule);
    let event = EventId(slots.last().unwrap().0);
    assert_eq!(check_config(model, &config(slots)), Err(rule.broken_by(event)));
}

fn tallies(ids: impl IntoIterator<Item = u16>) -> Vec<Slot> {
    ids.into_iter().map(|id| (id, 0, 0)).collect()
}

#[test]
fn intel_timebase_with_pc_and_a_follower() {
    let slots = [(FIXED_1, 10_000, OS | USER | PC | TIMEBASE), (LLC_MISSES, 0, OS | USER)];
    let expected = [
        (0, 0x1_0000_0001),
        (8, 0xb),
        (24, 0x1001),
        (26, 0x1001),
        (32, 0x0804),
        (80, 0xffff_ffff_d8f0),
        (168, 0x4),
        (180, 0x8),
        (280, 0x43_412e),
    ];
    assert_eq!(kernel_bytes(Skylake, &slots), image(344, &expected));
}

#[test]
fn intel_fixed_arrays_go_by_request_order_and_control_bits_by_register() {
    let slots = [(0x1003, 0, USER), (FIXED_1, 1, OS)];
    let expected =
        [(0, 0x5_0000_0000), (8, 0xa09), (26, 0x1003), (28, 0x1001), (88, 0xffff_ffff_ffff)];
    assert_eq!(kernel_bytes(Intel, &slots), image(344, &expected));
}

#[test]
fn intel_programmable_timebase_with_last_branch_and_every_kind_of_follower() {
    let slots = [
        (BYTES_READ, 0, 0),
        // Has a counter mask of 1, and counts both threads.
        (0x183e, 0, OS),
        (0x0805, 0x1000, USER | TIMEBASE | LAST_BRANCH),
        (0x1002, 0, OS | USER),
        (PACKAGE_TEMPERATURE, 0, OS),
    ];
    let controls = [(0, 0x2_0000_0003), (8, 0x30), (16, 0x1), (24, 0x0805)];
    let ids = [(26, 0x1002), (32, 0x183e), (34, 0x0805), (48, 0x2000), (50, 0x201c)];
    let flags = [(168, 0x8), (180, 0x8), (184, 0x10), (212, 0x8), (216, 0x8)];
    let counters = [(112, 0xffff_ffff_f000), (280, 0x0162_0148), (288, 0x51_00c4)];
    let expected = [&controls[..], &ids, &flags, &counters].concat();
    assert_eq!(kernel_bytes(Skylake, &slots), image(344, &expected));
}

#[test]
fn intel_misc_events_need_no_counter() {
    assert_eq!(kernel_bytes(Skylake, &[(BYTES_READ, 0, 0)]), image(344, &[(48, 0x2000)]));
}

#[test]
fn arm64_tally() {
    let slots = [(0x0809, 0, USER), (FIXED_1, 0, OS), (0x0801, 0, 0), (0x0805, 0, OS | USER)];
    let ids = [(2, 0x1001), (4, 0x0809), (6, 0x0801), (8, 0x0805)];
    let flags = [(48, 0x1), (52, 0x2), (56, 0x3), (60, 0x3)];
    let codes = [(76, 0x08), (80, 0x00), (84, 0x03)];
    assert_eq!(kernel_bytes(Arm64, &slots), image(104, &[&ids[..], &flags, &codes].concat()));
}

#[test]
fn an_event_that_names_no_mode_counts_in_both() {
    for model in [Skylake, Arm64] {
        let bytes = |modes| kernel_bytes(model, &[(FIXED_1, 0, modes), (LLC_MISSES, 0, modes)]);
        assert_eq!(bytes(0), bytes(OS | USER));
        assert_ne!(bytes(0), bytes(USER));
    }
}

#[test]
fn every_event_of_a_model_runs_on_it_and_no_other_id_is_accepted() {
    for &model in Model::ALL {
        let kernel = FakeKernel::new(model, CPUS);
        let mut client = initialized(&kernel);
        let mut accepted = Vec::new();
        for id in (1..0x2900).chain([0xffff]) {
            match client.stage_config(&config(&[(id, 0, 0)])) {
                Ok(()) => {
                    assert_eq!(client.start().and(client.stop()), Ok(()), "{model} {id:#x}");
                    accepted.push(EventId(id));
                }
                Err(error) => assert_eq!(error, Rule::NotOnModel(model).broken_by(EventId(id))),
            }
        }
        let mut expected: Vec<_> = model.events().map(|event| event.id).collect();
        expected.sort();
        assert_eq!((accepted, kernel.complaints()), (expected, vec![]));
    }
}

#[test]
fn gaps_in_a_table_and_other_models_events_are_refused() {
    let (skylake_event, goldmont_event) = (0x1800, 0x1901);
    for (model, id) in [
        (Skylake, 0x1803),
        (Arm64, 0x0800),
        (Arm64, 0x081f),
        (Skylake, goldmont_event),
        (Goldmont, skylake_event),
        (Goldmont, BYTES_READ),
        (Intel, skylake_event),
        (Arm64, skylake_event),
        (Arm64, BYTES_READ),
    ] {
        assert_breaks(model, &[(id, 0, 0)], Rule::NotOnModel(model));
    }
}

/// A Skylake under a hypervisor that hides `LLC_MISSES`, one fixed counter and the package.
fn lesser_skylake() -> FakeKernel {
    let mut machine = Machine::new(Some(Skylake), CPUS);
    machine.missing_events.push(EventId(LLC_MISSES));
    let hardware = Hardware { version: 2, fixed: 2, misc: 0, ..Hardware::of(Skylake, CPUS) };
    FakeKernel::with(machine, hardware)
}

#[test]
fn an_event_that_this_cpu_lacks_is_accepted_and_never_reaches_the_kernel() {
    let (inst_retired, inst_spec, any_thread) = (0x0809, 0x081c, 0x1815);
    let a53 = || FakeKernel::with(Machine::usual(Arm64, CPUS), Hardware::of(Arm64, CPUS));
    assert_eq!(Arm64.event(EventId(inst_spec)).unwrap().name, "inst_spec");
    for (kernel, model, lacking, kept) in [
        (a53(), Arm64, (inst_spec, 0, 0), (inst_retired, 0, 0)),
        (lesser_skylake(), Skylake, (LLC_MISSES, 0, 0), (0x0805, 100, PC)),
        (lesser_skylake(), Skylake, (any_thread, 0, 0), (0x0805, 0, 0)),
        (lesser_skylake(), Skylake, (LLC_MISSES, 100, TIMEBASE), (FIXED_1, 0, 0)),
    ] {
        let client = running(&kernel, &[lacking, kept]);
        assert_eq!(client.get_config(), Some(config(&[lacking, kept])));
        assert_eq!(staged_bytes(&kernel), kernel_bytes(model, &[kept]));
    }
    assert_breaks_on(&a53(), &[(inst_spec, 100, 0)], Rule::TallyOnly);
}

#[test]
fn an_event_with_no_counter_of_its_kind_is_refused_as_upstream_refuses_it() {
    let third_fixed = 0x1003;
    for id in [third_fixed, BYTES_READ] {
        assert_breaks_on(&lesser_skylake(), &[(id, 0, 0)], Rule::NotOnThisCpu);
    }
    for id in [FIXED_1, LLC_MISSES] {
        assert_breaks(Goldmont, &[(id, 100, LAST_BRANCH)], Rule::NoLastBranch);
    }
}

#[test]
fn each_unknown_flag_bit_is_an_invalid_argument() {
    for bit in 5..32 {
        assert_breaks(Skylake, &[(FIXED_1, 0, OS | (1 << bit))], Rule::UnknownFlags);
    }
    assert_eq!(Rule::UnknownFlags.broken_by(EventId(FIXED_1)).status(), Status::INVALID_ARGS);
}

#[test]
fn the_event_after_the_last_free_counter_is_refused() {
    assert_breaks(
        Skylake,
        &tallies([0x800, 0x801, 0x1800, 0x1801, 0x802]),
        Rule::TooMany { limit: 4 },
    );
    assert_breaks(Arm64, &tallies(0x801..=0x807), Rule::TooMany { limit: 6 });
    let misc = tallies((0x200a..=0x200f).chain(0x2014..=0x201e));
    assert_breaks(Skylake, &misc, Rule::TooMany { limit: 16 });
}

#[test]
fn skylake_counts_retired_loads_only_on_its_first_four_counters() {
    let hardware = Hardware { programmable: 8, ..Hardware::of(Skylake, CPUS) };
    let kernel = FakeKernel::with(Machine::new(Some(Skylake), CPUS), hardware);
    let l1_hit = 0x18c8;
    let fifth = tallies([0x800, 0x801, 0x802, 0x803, l1_hit]);
    assert_breaks_on(&kernel, &fifth, Rule::ListedTooLate { limit: 4 });
    let fourth = tallies([FIXED_1, 0x800, 0x801, 0x802, l1_hit, 0x803]);
    assert_eq!(initialized(&kernel).stage_config(&config(&fourth)), Ok(()));
}

#[test]
fn a_rate_must_fit_what_the_kernel_can_load() {
    assert_eq!(check_config(Intel, &config(&[(FIXED_1, u32::MAX, 0)])), Ok(()));
    assert_eq!(check_config(Intel, &config(&[(LLC_MISSES, 1 << 31, 0)])), Ok(()));
    assert_breaks(Intel, &[(LLC_MISSES, (1 << 31) + 1, 0)], Rule::RateTooHigh { max: 1 << 31 });

    let hardware =
        Hardware { fixed_width: 16, programmable_width: 20, ..Hardware::of(Intel, CPUS) };
    let narrow = FakeKernel::with(Machine::new(Some(Intel), CPUS), hardware);
    assert_breaks_on(&narrow, &[(FIXED_1, 1 << 16, 0)], Rule::RateTooHigh { max: 0xffff });
    assert_breaks_on(&narrow, &[(LLC_MISSES, 1 << 20, 0)], Rule::RateTooHigh { max: 0xf_ffff });
}

#[test]
fn the_flags_that_act_at_samples_need_a_rate() {
    for flag in [PC, TIMEBASE, LAST_BRANCH] {
        for id in [FIXED_1, LLC_MISSES, BYTES_READ] {
            assert_breaks(Skylake, &[(id, 0, flag)], Rule::NeedsRate);
        }
    }
    assert_breaks(Skylake, &[(BYTES_READ, 100, TIMEBASE)], Rule::MiscSampled);
}

#[test]
fn nothing_may_be_given_twice() {
    for id in [FIXED_1, LLC_MISSES, BYTES_READ] {
        assert_breaks(Skylake, &[(id, 0, OS), (id, 0, USER)], Rule::Repeated);
    }
    assert_breaks(Arm64, &tallies([0x809, 0x809]), Rule::Repeated);
    let timebases = [(FIXED_1, 10, TIMEBASE), (LLC_MISSES, 10, TIMEBASE)];
    assert_breaks(Skylake, &timebases, Rule::SecondTimebase);
}

#[test]
fn events_come_first_and_the_rest_is_zero() {
    assert!(matches!(check_config(Intel, &config(&[])), Err(Error::Invalid(_))));
    for stray in [(LLC_MISSES, 0, 0), (0, 1, 0), (0, 0, OS)] {
        assert_breaks(Intel, &[TALLY[0], (0, 0, 0), stray], Rule::AfterLastEvent);
    }
}

#[test]
fn arm64_does_not_sample() {
    for slot in [(FIXED_1, 100, 0), (0x0809, 100, PC), (0x0809, 100, TIMEBASE)] {
        assert_breaks(Arm64, &[slot], Rule::TallyOnly);
    }
}

#[test]
fn for_a_client_a_rejection_becomes_a_status_and_keeps_its_event() {
    let refuse = |model, slot| -> Refusal {
        let mut client = initialized(&FakeKernel::new(model, CPUS));
        perfmon_abi::protocol::Controller::stage_config(&mut client, &config(&[slot])).unwrap_err()
    };
    let refusal = refuse(Arm64, (FIXED_1, 100, 0));
    assert_eq!((refusal.status, refusal.event), (Status::NOT_SUPPORTED, EventId(FIXED_1)));
    let refusal = refuse(Goldmont, (LLC_MISSES, 100, LAST_BRANCH));
    assert_eq!((refusal.status, refusal.event), (Status::INVALID_ARGS, EventId(LLC_MISSES)));
    assert_eq!(refusal.to_string(), Rule::NoLastBranch.to_string());
}
