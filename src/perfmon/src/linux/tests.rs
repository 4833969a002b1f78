//! Streams and tallies over a controller that hands over chosen records, for what a machine with
//! no PMU never produces.

use super::*;
use crate::buffer::{Header, Loss, LossKind, Reading, Thread, ThreadChange, VERSION_EXTENDED};
use crate::{Buffer, Controller, EventId, Group, Properties, Record, Refusal, Status};
use perfmon_abi::extended::{Flushed, Plan, Staged};
use perfmon_abi::protocol::{Allocation, Config};
use std::ops::Range;
use std::time::Duration;
use zerocopy::IntoBytes;

const EVENT: EventId = EventId::new(Group::Linux, 1);
const HALF: usize = 2048;

/// Every flush hands over the same second halves. It resolves one name, once.
struct Replay {
    buffers: Vec<Vec<u8>>,
    info: Option<EventInfo>,
}

struct Bytes(Vec<u8>);

impl Buffer for Bytes {
    fn bytes(&self, range: Range<usize>) -> Option<&[u8]> {
        self.0.get(range)
    }
}

impl Controller for Replay {
    fn cpu_count(&self) -> u32 {
        self.buffers.len() as u32
    }
    fn get_properties(&mut self) -> Result<Properties, Refusal> {
        unreachable!()
    }
    fn initialize(&mut self, _: Allocation) -> Result<(), Refusal> {
        Ok(())
    }
    fn terminate(&mut self) -> Result<(), Refusal> {
        unreachable!()
    }
    fn get_allocation(&mut self) -> Result<Option<Allocation>, Refusal> {
        unreachable!()
    }
    fn stage_config(&mut self, _: &Config) -> Result<(), Refusal> {
        unreachable!()
    }
    fn get_config(&mut self) -> Result<Option<Config>, Refusal> {
        unreachable!()
    }
    fn get_buffer(&mut self, cpu: u32) -> Result<Option<Box<dyn Buffer>>, Refusal> {
        // Fetching one twice would find it empty.
        Ok(Some(Box::new(Bytes(std::mem::take(&mut self.buffers[cpu as usize])))))
    }
    fn start(&mut self) -> Result<(), Refusal> {
        Ok(())
    }
    fn stop(&mut self) -> Result<(), Refusal> {
        Ok(())
    }
}

impl ExtendedController for Replay {
    fn resolve(&mut self, _: &str) -> Result<EventInfo, Refusal> {
        self.info.take().ok_or(Refusal::new(Status::NOT_SUPPORTED, "there is no PMU"))
    }
    fn stage(&mut self, _: &Plan) -> Result<Staged, Refusal> {
        Ok(Staged::default())
    }
    fn flush(&mut self) -> Result<Flushed, Refusal> {
        Ok(Flushed { second_half: true, buffers: self.cpu_count() })
    }
}

fn buffer(records: &[Record<'_>]) -> Vec<u8> {
    let mut bytes = vec![0; 2 * HALF];
    let half = &mut bytes[HALF..];
    let end = records
        .iter()
        .fold(Header::SIZE, |end, record| end + record.encode(&mut half[end..]).unwrap());
    let header = Header {
        version: VERSION_EXTENDED.into(),
        arch: 0.into(),
        flags: 0.into(),
        ticks_per_second: 1.into(),
        capture_end: (end as u64).into(),
    };
    half[..Header::SIZE].copy_from_slice(header.as_bytes());
    bytes
}

/// A tally of two flushes of `cpus`, the first of them cleared. Event 1 is refused.
fn tally_of(scope: Scope, describe: fn(&mut EventInfo), cpus: &[&[Record<'_>]]) -> Tally {
    let mut info = EventInfo::new(EVENT);
    describe(&mut info);
    let buffers = cpus.iter().map(|records| buffer(records)).collect();
    let mut stream = Stream::new(Box::new(Replay { buffers, info: Some(info) }));
    let mut setup = Setup::new(parse_events(&["works,refused"]).unwrap(), scope);
    (setup.buffer_pages, setup.split) = (Some(1), Split::Thread);
    stream.stage(&setup).unwrap();
    stream.stage(&setup).unwrap();
    stream.start().unwrap();
    let mut tally = Tally::new(&stream);
    tally.add(&stream.flush().unwrap()).unwrap();
    tally.clear();
    tally.add(&stream.flush().unwrap()).unwrap();
    tally
}

fn tally(scope: Scope, cpus: &[&[Record<'_>]]) -> Tally {
    tally_of(scope, |_| {}, cpus)
}

fn raw(value: u64, enabled: u64, running: u64) -> Reading {
    Reading { event: EVENT, on_cpu: true, value, enabled, running, ..Reading::default() }
}

fn reading(value: u64, enabled: u64, running: u64) -> Record<'static> {
    Record::Reading(raw(value, enabled, running))
}

#[test]
fn a_task_is_summed_and_then_scaled_but_cpus_are_scaled_apart() {
    let cpus: [&[_]; 2] = [&[reading(100, 40, 10)], &[reading(50, 60, 40)]];
    let of_task = tally(Scope::Command(1), &cpus).total(0);
    assert_eq!((of_task.value(), of_task.running()), (Ok(Value::Whole(300)), Some(0.5)));
    assert_eq!(tally(Scope::System, &cpus).total(0).value(), Ok(Value::Whole(400 + 75)));
}

#[test]
fn core_types_are_scaled_apart() {
    let big = Record::Reading(Reading { part: 1, ..raw(50, 60, 40) });
    let describe = |info: &mut EventInfo| info.parts = vec!["little".into(), "big".into()];
    let tally = tally_of(Scope::Command(1), describe, &[&[reading(100, 40, 10), big]]);
    let parts =
        Vec::from_iter(tally.by_part(0).into_iter().map(|(name, count)| (name, count.value())));
    assert_eq!(parts, [("little", Ok(Value::Whole(400))), ("big", Ok(Value::Whole(75)))]);
    assert_eq!(tally.total(0).value(), Ok(Value::Whole(475)));
}

#[test]
fn a_count_that_was_not_shared_is_exact() {
    let count = tally(Scope::Thread(1), &[&[reading(u64::MAX - 1, 7, 7)]]).total(0);
    assert_eq!((count.value(), count.running()), (Ok(Value::Whole(u64::MAX - 1)), Some(1.0)));
}

#[test]
fn zero_is_shown_only_when_it_is_true() {
    let cause = |tally: Tally, event| tally.total(event).value().unwrap_err().cause;
    let asleep = tally(Scope::Processes(vec![1]), &[&[reading(0, 0, 0)]]);
    assert_eq!(asleep.total(0).value(), Ok(Value::Whole(0)));
    assert_eq!(cause(asleep, 1), "there is no PMU");
    assert!(cause(tally(Scope::System, &[&[reading(0, 9, 0)]]), 0).contains("never had a counter"));
    assert!(cause(tally(Scope::System, &[&[]]), 0).contains("no reading"));
    assert!(cause(tally(Scope::Command(1), &[&[reading(0, 0, 0)]]), 0).contains("not started"));

    let partial = tally(Scope::System, &[&[reading(5, 9, 9)], &[reading(0, 9, 0)]]).total(0);
    assert_eq!(
        (partial.value(), partial.gaps()),
        (Ok(Value::Whole(5)), &[Gap::NeverRanSomewhere][..])
    );
}

#[test]
fn gauges_shares_and_scales() {
    let cpus: [&[_]; 2] = [&[reading(1, 50, 50), reading(10, 50, 50)], &[reading(30, 100, 100)]];
    let value = |describe| tally_of(Scope::System, describe, &cpus).total(0).value().unwrap();
    assert_eq!(value(|info| info.kind = Kind::Gauge), Value::Whole(20));
    assert_eq!(value(|info| info.kind = Kind::Share), Value::Real(20.5));
    assert_eq!(value(|info| info.scale = 0.25), Value::Real(10.25));
}

#[test]
fn losses_reach_the_counts_that_they_touch() {
    let loss = |kind, amount| Record::Loss(Loss { event: EventId::NONE, kind, amount });
    let first = [reading(1, 1, 1), loss(LossKind::Detached, 7), loss(LossKind::Detached, 8)];
    let second = [reading(1, 1, 1), loss(LossKind::CpuOffline, 2), loss(LossKind::CpuOffline, 3)];
    let tally = tally(Scope::System, &[&first, &second, &[loss(LossKind::Readings, 1)]]);
    let detached = Gap::Detached { thread: 7, threads: 2 };
    let offline = Gap::Offline { cpu: 1, time: Duration::from_nanos(5) };
    assert_eq!(tally.total(0).gaps(), [detached, offline, Gap::Lost]);
    assert_eq!(tally.by_cpu(0)[0].1.gaps(), [detached, Gap::Lost]);
    assert_eq!(tally.by_cpu(0)[1].1.caveats().count(), 3);
}

#[test]
fn a_cpu_that_was_always_offline_has_its_own_count_and_spoils_no_other() {
    let gone = [Record::Loss(Loss { event: EventId::NONE, kind: LossKind::CpuOffline, amount: 9 })];
    let scope = || Scope::Cpus(vec![0, 1]);
    let of_cores = tally(scope(), &[&[reading(5, 9, 9)], &gone]);
    let [(0, online), (1, offline)] = &of_cores.by_cpu(0)[..] else { panic!("{of_cores:?}") };
    assert_eq!((online.value(), online.gaps()), (Ok(Value::Whole(5)), &[][..]));
    assert_eq!(offline.value().unwrap_err().cause, "its CPU was offline");
    assert_eq!(of_cores.total(0).gaps(), offline.gaps());

    let system_wide = |reading| {
        tally_of(scope(), |info| info.system_wide = true, &[&[Record::Reading(reading)], &gone])
    };
    assert_eq!(system_wide(raw(5, 9, 9)).by_cpu(0).len(), 1);
    let network = system_wide(Reading { on_cpu: false, ..raw(5, 9, 9) });
    assert_eq!((network.by_cpu(0), network.total(0).gaps()), (vec![], &[][..]));
}

#[test]
fn a_kernel_that_gives_no_last_counts_is_noticed() {
    let change = |tid, change| Record::Thread(Thread { pid: 1, tid, change });
    let records = [
        change(2, ThreadChange::Started { parent_pid: 1, parent_tid: 1 }),
        change(1, ThreadChange::Exited),
        change(2, ThreadChange::Exited),
        Record::Reading(Reading { family: 1, exited_thread: 2, ..raw(5, 5, 5) }),
    ];
    let lacks = |count| tally(Scope::Command(1), &[&records[..count]]).lacks_ended_threads();
    assert_eq!([2, 3, 4].map(lacks), [false, true, false]);
}

#[test]
fn a_familys_first_thread_has_what_ended_threads_leave() {
    let part = |exited_thread, value| {
        Record::Reading(Reading { family: 1, exited_thread, ..raw(value, value, value) })
    };
    let change = |tid, change| Record::Thread(Thread { pid: 1, tid, change });
    let started =
        |tid, parent_tid| change(tid, ThreadChange::Started { parent_pid: 1, parent_tid });
    let time = |ticks| Record::Time { ticks };
    let first = [
        time(2),
        change(2, ThreadChange::Named(b"second")),
        started(3, 2),
        part(0, 60),
        part(2, 5),
    ];
    let second =
        [time(1), change(1, ThreadChange::Exec(b"first")), started(2, 1), part(0, 40), part(2, 25)];
    let threads = |cpus: &[&[_]]| {
        let threads = tally(Scope::Command(1), cpus).by_thread(0).into_iter();
        Vec::from_iter(
            threads
                .map(|t| format!("{} {} {}", t.name, t.count.value().unwrap(), t.with_descendants)),
        )
    };
    assert_eq!(threads(&[&first, &second]), ["first 70 true", "second 30 false"]);
    assert_eq!(
        threads(&[&first, &second, &[part(3, 9)]]),
        ["first 61 false", "second 30 false", "second 9 false"]
    );
}
