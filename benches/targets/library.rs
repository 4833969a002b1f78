//! The library's hot paths, beside the least that could do their work.

use crate::lab::{median, ratio, Lab, MS, NS};
use perfmon::buffer::{Header, Sample, VERSION_EXTENDED};
use perfmon::linux::Counters;
use perfmon::{Entry, EventId, Merged, ReadError, Reader, Record};
use std::fs::File;
use std::hint::black_box;
use std::io::Read;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::Instant;

/// The median time of each of `jobs`, run in turn.
fn race<const N: usize>(rounds: usize, mut jobs: [&mut dyn FnMut(); N]) -> [f64; N] {
    let time = |job: &mut &mut dyn FnMut()| {
        let start = Instant::now();
        job();
        start.elapsed().as_secs_f64()
    };
    let rounds: Vec<[f64; N]> = (0..rounds).map(|_| jobs.each_mut().map(time)).collect();
    std::array::from_fn(|job| median(rounds.iter().map(|round| round[job])))
}

pub fn region(_: &Lab) {
    const BATCH: usize = 1000;
    let mut counters = Counters::open("task-clock,page-faults:u").unwrap();
    let mut regions = || {
        for _ in 0..BATCH {
            black_box(counters.begin().unwrap().end().unwrap());
        }
    };
    let [mut leader, _sibling] = bare_group();
    let mut reads = || {
        // The number of members, two times and two values.
        let mut bytes = [0; 5 * size_of::<u64>()];
        (0..2 * BATCH).for_each(|_| leader.read_exact(&mut bytes).unwrap());
    };
    let [ours, bare] = race(501, [&mut regions, &mut reads]).map(|time| time / BATCH as f64);
    ratio(
        "A region of two events, beside two bare `read`s of their group",
        ours,
        bare,
        NS,
        Some(1.5),
    );
}

/// `task-clock` and `page-faults` on this thread, opened with none of our code.
#[allow(unsafe_code)]
fn bare_group() -> [File; 2] {
    use perf_event_open_sys::{bindings as linux, perf_event_open};
    let open = |config: u32, leader| {
        let mut attr = linux::perf_event_attr::default();
        (attr.type_, attr.size) = (linux::PERF_TYPE_SOFTWARE, size_of_val(&attr) as u32);
        attr.config = config.into();
        let times = linux::PERF_FORMAT_TOTAL_TIME_ENABLED | linux::PERF_FORMAT_TOTAL_TIME_RUNNING;
        attr.read_format = (times | linux::PERF_FORMAT_GROUP).into();
        attr.set_exclude_kernel(1);
        // SAFETY: `attr` is as large as it says.
        let fd = unsafe { perf_event_open(&mut attr, 0, -1, leader, 0) };
        assert!(fd >= 0, "{}", std::io::Error::last_os_error());
        // SAFETY: the descriptor is new.
        unsafe { File::from_raw_fd(fd) }
    };
    let leader = open(linux::PERF_COUNT_SW_TASK_CLOCK, -1);
    let sibling = open(linux::PERF_COUNT_SW_PAGE_FAULTS, leader.as_raw_fd());
    [leader, sibling]
}

pub fn decode(_: &Lab) {
    let event = EventId(0x1001);
    let small = [Record::Pc { event, aspace: 1, pc: 2 }, Record::Count { event, count: 3 }];
    let stacks = [Record::Sample(Sample { stack: &[0; 8192], ..Sample::default() })];
    for (name, records) in [("addresses and counts", &small[..]), ("8 KiB stacks", &stacks)] {
        let buffers: Vec<_> = (0..16).map(|cpu| buffer(cpu, records)).collect();
        let readers = || (0..).zip(&buffers).map(|(cpu, bytes)| Reader::new(cpu, bytes).unwrap());
        let mut copy = vec![0; BUFFER_BYTES];
        let [memcpy, each, merged] = race(
            15,
            [
                &mut || {
                    buffers.iter().for_each(|bytes| black_box(&mut copy).copy_from_slice(bytes))
                },
                &mut || readers().for_each(use_up),
                &mut || use_up(Merged::new(readers())),
            ],
        );
        ratio(&format!("Decoding 128 MiB of {name}, beside `memcpy`"), each, memcpy, MS, None);
        ratio("The same, merging 16 CPUs by time", merged, memcpy, MS, None);
    }
}

const BUFFER_BYTES: usize = 8 << 20;

/// A buffer full of a time and `records`, over and over. No two CPUs have the same time.
fn buffer(cpu: i64, records: &[Record<'_>]) -> Vec<u8> {
    let mut bytes = vec![0; BUFFER_BYTES];
    let times = (cpu..).step_by(16).map(|ticks| Record::Time { ticks });
    let mut end = Header::SIZE;
    for record in times.flat_map(|time| [time].into_iter().chain(records.iter().copied())) {
        let Some(size) = record.encode(&mut bytes[end..]) else { break };
        end += size;
    }
    bytes[..2].copy_from_slice(&VERSION_EXTENDED.to_le_bytes());
    bytes[offset_of!(Header, capture_end)..][..8].copy_from_slice(&(end as u64).to_le_bytes());
    bytes
}

fn use_up<'a>(entries: impl Iterator<Item = Result<Entry<'a>, ReadError>>) {
    let number = |entry: Entry<'_>| match entry.record {
        Record::Count { count, .. } => count,
        Record::Pc { pc, .. } | Record::Sample(Sample { pc, .. }) => pc,
        _ => entry.time as u64,
    };
    black_box(entries.map(|entry| number(entry.unwrap())).fold(0, u64::wrapping_add));
}
