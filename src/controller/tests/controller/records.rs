//! A staged config makes the counters do what the client meant, and the client can read it.

use crate::*;
use fake_mtrace::ASPACE;
use perfmon_abi::buffer::{Branch, Header, Record};
use perfmon_abi::protocol::{Buffer, Controller};
use perfmon_abi::Model;
use zerocopy::FromBytes;

fn stopped_buffers(mut client: FakeConnection) -> [Box<dyn Buffer>; CPUS as usize] {
    client.stop().unwrap();
    [0, 1].map(|cpu| client.get_buffer(cpu).unwrap().unwrap())
}

fn header(buffer: &dyn Buffer) -> Header {
    let mut bytes = [0; Header::SIZE];
    buffer.copy_to(0, &mut bytes).unwrap();
    Header::read_from_bytes(&bytes).unwrap()
}

/// All but the time records.
fn records(buffer: &dyn Buffer) -> Vec<Record<'static>> {
    let copy = vec![0; header(buffer).capture_end.get() as usize].leak();
    buffer.copy_to(0, copy).unwrap();
    let mut rest = &copy[Header::SIZE..];
    let mut records = Vec::new();
    while !rest.is_empty() {
        let (record, size) = Record::decode(rest, 0).unwrap();
        records.push(record);
        rest = &rest[size..];
    }
    records.retain(|record| !matches!(record, Record::Time { .. }));
    records
}

fn count(id: u16, count: u64) -> Record<'static> {
    Record::Count { event: EventId(id), count }
}

#[test]
fn each_cpus_tally_is_in_its_own_buffer() {
    for &model in Model::ALL {
        let kernel = FakeKernel::new(model, CPUS);
        let client = running(&kernel, &[(FIXED_1, 0, 0), (LLC_MISSES, 0, 0)]);
        kernel.occur(0, EventId(FIXED_1), 5_000_000_000);
        kernel.occur(1, EventId(LLC_MISSES), 7);
        let [first, second] = stopped_buffers(client);
        assert_eq!(header(&*first).arch.get(), model.arch().number());
        assert_eq!(header(&*first).ticks_per_second.get(), fake_mtrace::TICKS_PER_SECOND);
        assert_eq!(records(&*first), [count(LLC_MISSES, 0), count(FIXED_1, 5_000_000_000)]);
        assert_eq!(records(&*second), [count(LLC_MISSES, 7), count(FIXED_1, 0)]);
    }
}

#[test]
fn a_sample_falls_at_exactly_each_rate_events() {
    for id in [FIXED_1, LLC_MISSES] {
        let kernel = FakeKernel::new(Model::Intel, CPUS);
        let client = running(&kernel, &[(id, 1000, 0)]);
        kernel.occur(0, EventId(id), 1999);
        kernel.occur(1, EventId(id), 2000);
        let [first, second] = stopped_buffers(client);
        let tick = Record::Tick { event: EventId(id) };
        assert_eq!(records(&*first), [tick, count(id, 999)]);
        assert_eq!(records(&*second), [tick, tick, count(id, 0)]);
    }
}

#[test]
fn followers_are_read_at_each_sample_of_the_timebase() {
    let kernel = FakeKernel::new(Model::Skylake, CPUS);
    let slots = [(FIXED_1, 100, TIMEBASE | PC), (LLC_MISSES, 0, 0), (PACKAGE_TEMPERATURE, 0, 0)];
    let client = running(&kernel, &slots);
    for (id, amount) in
        [(LLC_MISSES, 3), (PACKAGE_TEMPERATURE, 55), (FIXED_1, 120), (LLC_MISSES, 4)]
    {
        kernel.occur(0, EventId(id), amount);
    }
    let [first, second] = stopped_buffers(client);
    let sample = Record::Pc { event: EventId(FIXED_1), aspace: ASPACE, pc: fake_mtrace::PC };
    let degrees = Record::Value { event: EventId(PACKAGE_TEMPERATURE), value: 55 };
    let at_sample = [sample, count(LLC_MISSES, 3), degrees];
    let at_stop = [count(LLC_MISSES, 4), count(FIXED_1, 20), degrees];
    assert_eq!(records(&*first), [at_sample, at_stop].concat());
    assert_eq!(records(&*second), [count(LLC_MISSES, 0), count(FIXED_1, 0)]);
}

#[test]
fn branch_records_fill_a_buffer_without_overrunning_it() {
    let kernel = FakeKernel::new(Model::Skylake, CPUS);
    let client = running(&kernel, &[(FIXED_1, 10, LAST_BRANCH)]);
    kernel.occur(0, EventId(FIXED_1), 1000);
    let [first, second] = stopped_buffers(client);
    assert_eq!([&*first, &*second].map(|buffer| header(buffer).flags.get()), [Header::FULL, 0]);
    // Five samples of 800 bytes fit in a page.
    assert_eq!(header(&*first).capture_end.get(), 24 + 5 * 800);

    let Record::LastBranch { branches, .. } = records(&*first)[1] else { panic!("no branches") };
    let from = fake_mtrace::PC - 32;
    let expected = Branch { from, to: from + 8, cycles: 2, mispredicted: true };
    assert_eq!((branches.iter().len(), branches.iter().nth(1)), (32, Some(expected)));
}

#[test]
fn a_mapping_shows_each_new_run_and_outlives_the_session() {
    let kernel = FakeKernel::new(Model::Intel, CPUS);
    let mut client = staged(&kernel, TALLY);
    let buffer = client.get_buffer(0).unwrap().unwrap();
    for amount in [5, 9] {
        client.start().unwrap();
        kernel.occur(0, EventId(FIXED_1), amount);
        client.stop().unwrap();
        assert_eq!(records(&*buffer), [count(FIXED_1, amount)]);
    }
    drop(client);
    assert_eq!(records(&*buffer), [count(FIXED_1, 9)]);
    assert_eq!([0, 1].map(|offset| buffer.copy_to(offset, &mut [0; 4096])), [Some(()), None]);
}
