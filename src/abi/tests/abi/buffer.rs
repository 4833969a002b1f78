use perfmon_abi::buffer::*;
use perfmon_abi::EventId;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use std::cell::Cell;
use zerocopy::little_endian::U64;
use zerocopy::FromBytes;

const EVENT: EventId = EventId(0x1804);

/// Each word is a little-endian number, as wide as its digits.
fn bytes(words: &str) -> Vec<u8> {
    let number = |word: &str| u64::from_str_radix(word, 16).unwrap().to_le_bytes();
    words
        .split_whitespace()
        .flat_map(|word| number(word).into_iter().take(word.len() / 2))
        .collect()
}

fn encode(record: &Record<'_>) -> Vec<u8> {
    let mut room = vec![0xaa; 4096];
    let size = record.encode(&mut room).unwrap();
    assert!(room[size..].iter().all(|&byte| byte == 0xaa), "wrote past the record");
    room.truncate(size);
    room
}

/// Asserts that `record` and the bytes give each other, and that no shorter room or input does.
#[track_caller]
fn assert_stored_as(version: u16, record: Record<'_>, words: &str) {
    let stored = bytes(words);
    assert_eq!(encode(&record), stored);
    let unaligned = [&[0][..], &stored, &[0xff; 8]].concat();
    assert_eq!(Record::decode(&unaligned[1..], version), Ok((record, stored.len())));
    for length in 0..stored.len() {
        assert_eq!(Record::decode(&stored[..length], version), Err(Damage::CutShort));
        assert_eq!(record.encode(&mut vec![0; length]), None);
    }
}

fn runner(cases: u32) -> TestRunner {
    let config = ProptestConfig { cases, failure_persistence: None, ..Default::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

#[test]
fn the_header() {
    let stored = bytes("0001 0002 00000001 000000003b9aca00 0000000000000024");
    let header = Header::read_from_bytes(&stored).unwrap();
    assert_eq!((header.version.get(), header.arch.get()), (VERSION_EXTENDED, arch::ARM64));
    assert_eq!((header.flags.get(), header.capture_end.get()), (Header::FULL, 36));
    assert_eq!(header.ticks_per_second.get(), 1_000_000_000);
}

#[test]
fn upstreams_records_are_the_same_in_both_versions() {
    let event = EVENT;
    let entries = [[0x10, 0x20, 5].map(U64::new)];
    let branches = Branches::new(&entries);
    for (record, words) in [
        (Record::Time { ticks: -2 }, "01 00 0000 fffffffffffffffe"),
        (Record::Tick { event }, "02 00 1804"),
        (Record::Count { event, count: 0x1_0000_0002 }, "03 00 1804 0000000100000002"),
        (Record::Value { event, value: 0x37 }, "04 00 1804 0000000000000037"),
        (Record::Pc { event, aspace: 7, pc: 9 }, "05 00 1804 0000000000000007 0000000000000009"),
        (
            Record::LastBranch { event, aspace: 7, branches },
            "06 00 1804 00000001 0000000000000007
             0000000000000010 0000000000000020 0000000000000005",
        ),
    ] {
        assert_stored_as(VERSION_UPSTREAM, record, words);
        assert_stored_as(VERSION_EXTENDED, record, words);
    }
}

#[test]
fn a_branch_is_read_as_the_kernel_writes_it_and_not_as_upstreams_masks_say() {
    let entries = [(1 << 63) | 0xffff, (1 << 16) | 3].map(|info| [1, 2, info].map(U64::new));
    let found: Vec<_> =
        Branches::new(&entries).iter().map(|b| (b.cycles, b.mispredicted)).collect();
    assert_eq!(found, [(0xffff, true), (3, false)]);
}

#[test]
fn a_reading() {
    let reading = Reading {
        event: EVENT,
        part: 1,
        on_cpu: false,
        family: 2,
        exited_thread: 3,
        value: 4,
        enabled: 6,
        running: 5,
    };
    let words = "80 01 1804 0000002c 00000001 00000002 00000003
                 0000000000000004 0000000000000006 0000000000000005";
    assert_stored_as(VERSION_EXTENDED, Record::Reading(reading), words);
}

#[test]
fn a_sample() {
    let numbers = [0xf1, 0xc1, 0xc2, 0xa1, 0xa2, 0xa3].map(U64::new);
    let sample = Sample {
        event: EVENT,
        pid: 1,
        tid: 2,
        period: 3,
        pc: 4,
        in_kernel: true,
        registers: Some(Registers { pc: 5, sp: 6, fp: 7, lr: 8 }),
        followers: numbers[..1].into(),
        kernel_frames: numbers[1..3].into(),
        user_frames: numbers[3..].into(),
        stack: &[0xe1, 0xe2, 0xe3, 0xe4, 0xe5],
    };
    let words = "81 03 1804 00000088 00000001 00000002 0000000000000003 0000000000000004
                 0000000000000005 0000000000000006 0000000000000007 0000000000000008
                 00000001 00000002 00000003 00000005
                 00000000000000f1 00000000000000c1 00000000000000c2
                 00000000000000a1 00000000000000a2 00000000000000a3 e1 e2 e3 e4 e5 00 00 00";
    assert_stored_as(VERSION_EXTENDED, Record::Sample(sample), words);
}

#[test]
fn a_samples_registers() {
    let words = "85 00 0000 0000001c 00000002 0000000000000005 0000000000000006";
    assert_stored_as(VERSION_EXTENDED, Record::Registers([5, 6].map(U64::new)[..].into()), words);
}

#[test]
fn a_switch() {
    let (was, is) = (ThreadState::Blocked, ThreadState::Running);
    let switch = Record::Switch(Switch { pid: 1, tid: 2, was, since: 3, is });
    let words = "86 31 0000 00000018 00000001 00000002 0000000000000003";
    assert_stored_as(VERSION_EXTENDED, switch, words);
}

#[test]
fn a_sleeper() {
    let (reason, stack) = (SleepReason::SystemCall(6), &[0xe1, 0xe2]);
    let sleeper =
        Sleeper { pid: 1, tid: 2, read_until: 3, pc: 4, sp: 5, argument: 7, reason, stack };
    let words = "87 01 0000 0000003c 00000001 00000002 0000000000000003 0000000000000004
                 0000000000000005 0000000000000007 00000006 00000002 e1 e2 00 00";
    assert_stored_as(VERSION_EXTENDED, Record::Sleeper(sleeper), words);
}

#[test]
fn a_mapping() {
    let mapping = |file| {
        Record::Mapping(Mapping { pid: 1, start: 5, length: 6, offset: 7, file, path: b"/a" })
    };
    let words = "82 00 0000 00000040 00000001 00000002 00000003 0000000000000004
                 0000000000000005 0000000000000006 0000000000000007 00000000 00000002 2f 61 00 00";
    let inode = FileId::Inode { major: 2, minor: 3, inode: 4 };
    assert_stored_as(VERSION_EXTENDED, mapping(inode), words);
    let words = "82 01 0000 00000040 00000001 00000000 00000000 0000000000000000
                 0000000000000005 0000000000000006 0000000000000007 00000001 00000002 b1 2f 61 00";
    assert_stored_as(VERSION_EXTENDED, mapping(FileId::BuildId(&[0xb1])), words);
}

#[test]
fn each_change_to_a_thread() {
    use ThreadChange::*;
    for (change, prefix, rest) in [
        (
            Started { parent_pid: 3, parent_tid: 4 },
            "01 0000 0000001c",
            "00000003 00000004 00000000",
        ),
        (Named(b"\xff"), "02 0000 00000020", "00000000 00000000 00000001 ff 00 00 00"),
        (Exec(b"true"), "03 0000 00000020", "00000000 00000000 00000004 74 72 75 65"),
        (Exited, "04 0000 0000001c", "00000000 00000000 00000000"),
    ] {
        let words = format!("83 {prefix} 00000001 00000002 {rest}");
        assert_stored_as(
            VERSION_EXTENDED,
            Record::Thread(Thread { pid: 1, tid: 2, change }),
            &words,
        );
    }
}

#[test]
fn each_kind_of_loss() {
    use LossKind::*;
    for (number, kind) in (1..).zip([Samples, Tracking, Throttled, CpuOffline, Detached, Readings])
    {
        let words = format!("84 {number:02x} 1804 00000010 0000000000000009");
        let loss = Loss { event: EVENT, kind, amount: 9 };
        assert_stored_as(VERSION_EXTENDED, Record::Loss(loss), &words);
    }
}

#[test]
fn what_a_later_release_adds_is_skipped() {
    let loss = Record::Loss(Loss { event: EVENT, kind: LossKind::Samples, amount: 9 });
    for (words, record, size) in [
        ("f0 00 0000 0000000c 12345678", Record::Unknown { kind: 0xf0 }, 12),
        ("84 01 1804 00000014 0000000000000009 12345678", loss, 20),
    ] {
        assert_eq!(Record::decode(&bytes(words), VERSION_EXTENDED), Ok((record, size)));
    }
}

#[test]
fn a_later_releases_kind_of_loss_is_still_a_loss() {
    let loss = Record::Loss(Loss { event: EVENT, kind: LossKind::Other, amount: 9 });
    let stored = bytes("84 63 1804 00000010 0000000000000009");
    assert_eq!(Record::decode(&stored, VERSION_EXTENDED), Ok((loss, 16)));
}

#[test]
fn damage_is_named() {
    for (version, words, damage) in [
        (0, "00 00 0000", Damage::UnknownType(0)),
        (1, "07 00 0000", Damage::UnknownType(7)),
        (0, "84 01 1804 00000010 0000000000000009", Damage::UnknownType(0x84)),
        (0, "06 00 1804 00000021 0000000000000000", Damage::TooManyBranches(33)),
        (1, "f0 00 0000 00000000", Damage::BadSize(0)),
        (1, "f0 00 0000 0000000a 00000000", Damage::BadSize(10)),
        (1, "f0 00 0000 fffffffc", Damage::CutShort),
        // The record's own size bounds its fields, though more bytes follow.
        (1, "84 01 1804 0000000c 0000000000000009", Damage::CutShort),
    ] {
        assert_eq!(Record::decode(&bytes(words), version), Err(damage), "{words}");
    }
}

#[test]
fn records_of_any_length_survive_a_round_trip() {
    let words = || vec(any::<u64>().prop_map(U64::new), 0..20);
    let text = || vec(any::<u8>(), 0..50);
    let parts = ([words(), words(), words()], text(), text(), any::<(u32, u64, bool, bool)>());
    let result = runner(300).run(&parts, |([a, b, c], text, id, (pid, n, in_kernel, user))| {
        let sample = Sample {
            pid,
            period: n,
            in_kernel,
            registers: user.then_some(Registers { pc: n, sp: !n, fp: 1, lr: 2 }),
            followers: a[..].into(),
            kernel_frames: b[..].into(),
            user_frames: c[..].into(),
            stack: &text,
            ..Default::default()
        };
        let file = FileId::BuildId(&id);
        for record in [
            Record::Sample(sample),
            Record::Mapping(Mapping { pid, start: n, length: !n, offset: 1, file, path: &text }),
            Record::Thread(Thread { pid, tid: !pid, change: ThreadChange::Named(&text) }),
        ] {
            let stored = encode(&record);
            prop_assert_eq!(Record::decode(&stored, VERSION_EXTENDED), Ok((record, stored.len())));
        }
        Ok(())
    });
    result.unwrap();
}

#[test]
fn any_bytes_give_damage_or_a_record_that_lies_inside_them() {
    // Uniform bytes would almost never get past the type and the size.
    let kind = prop_oneof![0..8u8, 0x80..0x86u8, 0x80..0x86u8, any::<u8>()];
    let size = prop_oneof![0..40u32, (0..50u32).prop_map(|n| 4 * n), any::<u32>()];
    let word = prop_oneof![6 => 0..4u32, 1 => any::<u32>(), 1 => Just(u32::MAX)];
    let decoded = Cell::new(0);
    let input = (kind, 0..8u8, size, vec(word, 0..60), 0..4usize);
    let result = runner(5000).run(&input, |(kind, flags, size, body, cut)| {
        let mut input = vec![kind, flags, 1, 8];
        input.extend([size].iter().chain(&body).flat_map(|word| word.to_le_bytes()));
        input.truncate(input.len() - cut);
        for version in [VERSION_UPSTREAM, VERSION_EXTENDED] {
            let Ok((record, size)) = Record::decode(&input, version) else { continue };
            prop_assert!(size >= 4 && size % 4 == 0);
            prop_assert_eq!(Record::decode(&input[..size], version), Ok((record, size)));
            if !matches!(record, Record::Unknown { .. }) {
                let again = encode(&record);
                prop_assert_eq!(Record::decode(&again, version), Ok((record, again.len())));
            }
            decoded.set(decoded.get() + 1);
        }
        Ok(())
    });
    result.unwrap();
    assert!(decoded.get() > 1000, "only {decoded:?} inputs were records");
}
