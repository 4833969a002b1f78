//! Machines with several core types and too few counters, which no test machine is.
//!
//! Each counter is a pipe that holds what the kernel would have said.

use super::readings::Readings;
use crate::events::{Class, Part, ResolvedEvent, Source};
use crate::perf::access::Unrestricted;
use crate::perf::open::group::{Counter, Group};
use crate::perf::plan::group_spec::{GroupSpec, Multiplexing, Planner};
use crate::perf::plan::job::{Job, RequestedEvent};
use crate::perf::sys::attr::{Flags, Site};
use crate::perf::sys::host::Host;
use crate::perf::write::memfd::Memfd;
use crate::perf::write::sink::Sink;
use perfmon_abi::buffer::{Header, Record, VERSION_EXTENDED};
use perfmon_abi::extended::{Kind, PlannedEvent, Scope, Split};
use perfmon_controller::MapHandle;
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

const THREAD: u32 = 77;

/// One event, on `pmus`: each a type, and its CPUs.
fn job(class: Class, pmus: &[(u32, &[u32])], scope: Scope, split: Split) -> Job {
    let part = |&(perf_type, cpus): &(u32, &[u32])| Part {
        pmu: format!("pmu{perf_type}"),
        perf_type,
        config: [0x11, 0, 0, 0],
        cpus: Some(cpus.to_vec()),
    };
    let source = Source::Perf { class, parts: pmus.iter().map(part).collect() };
    let event = ResolvedEvent {
        kind: Kind::Counter,
        unit: String::new(),
        scale: 1.0,
        period: None,
        filter: None,
        source,
    };
    let events = vec![RequestedEvent::planned(&PlannedEvent::default(), event)];
    Job { events, scope, split, ..Job::default() }
}

fn big_little(scope: Scope, split: Split) -> Job {
    job(Class::Core, &[(8, &[0, 1]), (9, &[2])], scope, split)
}

fn specs(job: &Job) -> Vec<GroupSpec> {
    let threads: &[u32] = if job.on_cpus() { &[] } else { &[THREAD] };
    let planner = Planner { job, host: &Host::with_cpus(&[0, 1, 2]), threads };
    let mut specs = planner.counting(&[0]).unwrap();
    if specs[0].multiplexing == Multiplexing::PerCpu {
        specs.push(planner.time_on_cpu().unwrap());
    }
    specs
}

/// The type, thread and CPU of each counter that `job` opens.
fn opened(job: &Job) -> Vec<(u32, Option<u32>, Option<u32>)> {
    let at_sites = |spec: &GroupSpec| -> Vec<_> {
        let perf_type = spec.members[0].attr.perf_type;
        spec.sites.iter().map(|&Site { thread, cpu, .. }| (perf_type, thread, cpu)).collect()
    };
    specs(job).iter().flat_map(at_sites).collect()
}

/// The part, value, enabled and running of each reading, if the counters that [`opened`] lists give
/// these values, times enabled and times running.
fn readings(job: &Job, counters: &[[u64; 3]]) -> Vec<(u16, u64, u64, u64)> {
    let mut counters = counters.iter();
    let mut groups = Vec::new();
    for spec in specs(job).into_iter().map(Arc::new) {
        for &site in &spec.sites {
            let (fd, kernel) = rustix::pipe::pipe().unwrap();
            rustix::io::write(kernel, counters.next().unwrap().as_bytes()).unwrap();
            let counter = Counter {
                fd: fd.into(),
                totals: Default::default(),
                earlier: Default::default(),
                carried: Default::default(),
                _charge: None,
            };
            groups.push(Group { counters: vec![counter], ..Group::closed(&spec, site) });
        }
    }
    let buffers = [(); 3].map(|()| Arc::new(Memfd::new(4096)));
    let (mut collected, mut sink) =
        (Readings::new(job, &groups), Sink::new(job, Box::new(Unrestricted)));
    sink.begin(buffers.iter().map(|buffer| buffer.writer().unwrap()).collect(), 1, 3);
    collected.collect(&mut groups, |_| true);
    collected.write(job, 1, &mut sink);
    sink.hand_over(1);

    let mut readings = Vec::new();
    for buffer in buffers.map(|buffer| buffer.share().unwrap().map().unwrap()) {
        let mut copy = [0; 4096];
        buffer.copy_to(0, &mut copy).unwrap();
        let (header, _) = Header::read_from_prefix(&copy).unwrap();
        let mut bytes = &copy[Header::SIZE..header.capture_end.get() as usize];
        while let Ok((record, size)) = Record::decode(bytes, VERSION_EXTENDED) {
            if let Record::Reading(reading) = record {
                readings.push((reading.part, reading.value, reading.enabled, reading.running));
            }
            bytes = &bytes[size..];
        }
    }
    readings
}

#[test]
fn each_core_type_is_opened_where_it_can_count() {
    let thread = Some(THREAD);
    assert_eq!(
        opened(&big_little(Scope::Command(THREAD), Split::Total)),
        [(8, thread, None), (9, thread, None)]
    );
    assert_eq!(
        opened(&big_little(Scope::System, Split::Total)),
        [(8, None, Some(0)), (8, None, Some(1)), (9, None, Some(2))]
    );
    assert_eq!(opened(&big_little(Scope::Cpus(vec![2]), Split::Total)), [(9, None, Some(2))]);
}

#[test]
fn a_package_counter_opens_on_its_own_cpus_whatever_the_scope() {
    let job = job(Class::Uncore, &[(20, &[0]), (21, &[0])], Scope::Command(THREAD), Split::Total);
    assert_eq!(opened(&job), [(20, None, Some(0)), (21, None, Some(0))]);
    let flags = specs(&job)[0].members[0].attr.flags;
    assert!(!flags.intersects(Flags::INHERIT | Flags::ENABLE_ON_EXEC));
    assert_eq!(readings(&job, &[[5, 100, 100], [6, 100, 100]]), [(0, 11, 200, 200)]);
}

#[test]
fn time_on_another_core_type_is_not_multiplexing() {
    let job = big_little(Scope::Command(THREAD), Split::Total);
    assert_eq!(readings(&job, &[[7, 100, 70], [3, 100, 30]]), [(0, 7, 70, 70), (1, 3, 30, 30)]);
    assert_eq!(readings(&job, &[[9, 100, 100], [0, 100, 0]]), [(0, 9, 100, 100), (1, 0, 0, 0)]);
}

#[test]
fn time_on_no_core_type_is_multiplexing() {
    let job = big_little(Scope::Command(THREAD), Split::Total);
    assert_eq!(readings(&job, &[[7, 100, 40], [3, 100, 10]]), [(0, 7, 80, 40), (1, 3, 20, 10)]);
    assert_eq!(readings(&job, &[[0, 100, 0], [0, 100, 0]]), [(0, 0, 50, 0), (1, 0, 50, 0)]);
}

#[test]
fn one_core_types_event_is_scaled_only_by_its_waits_on_that_type() {
    let job = job(Class::Core, &[(8, &[0, 1])], Scope::Command(THREAD), Split::Total);
    // The thread spent 20, 30 and 50 on the three CPUs, and had a counter for 20 and 15 of them.
    let counters = [[4, 100, 20], [3, 100, 15], [0, 100, 20], [0, 100, 30], [0, 100, 50]];
    assert_eq!(readings(&job, &counters), [(0, 7, 50, 35)]);
}
