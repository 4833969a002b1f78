//! How fast buffers are read, beside how fast they can be copied: `cargo bench -p perfmon`.

use perfmon::buffer::{Header, Sample, VERSION_EXTENDED};
use perfmon::{Entry, EventId, Merged, ReadError, Reader, Record};
use std::hint::black_box;
use std::time::Instant;
use zerocopy::FromBytes;

const CPUS: u32 = 16;
const BUFFER_BYTES: usize = 16 << 20;

/// A buffer full of a time and `records`, over and over. No two CPUs have the same time.
fn buffer(cpu: u32, records: &[Record<'_>]) -> Vec<u8> {
    let mut bytes = vec![0; BUFFER_BYTES];
    let times = (i64::from(cpu)..).step_by(CPUS as usize).map(|ticks| Record::Time { ticks });
    let mut end = Header::SIZE;
    for record in times.flat_map(|time| [time].into_iter().chain(records.iter().copied())) {
        let Some(size) = record.encode(&mut bytes[end..]) else { break };
        end += size;
    }
    let (header, _) = Header::mut_from_prefix(&mut bytes).unwrap();
    (header.version, header.capture_end) = (VERSION_EXTENDED.into(), (end as u64).into());
    bytes
}

fn sum<'a>(entries: impl Iterator<Item = Result<Entry<'a>, ReadError>>) -> u64 {
    let number = |entry: Entry<'_>| match entry.record {
        Record::Count { count, .. } => count,
        Record::Pc { pc, .. } | Record::Sample(Sample { pc, .. }) => pc,
        _ => entry.time as u64,
    };
    entries.map(|entry| number(entry.unwrap())).fold(0, u64::wrapping_add)
}

fn measure<T>(name: &str, mut pass: impl FnMut() -> T) {
    let timed = |_| {
        let start = Instant::now();
        black_box(pass());
        start.elapsed()
    };
    let best = (0..10).map(timed).min().unwrap().as_secs_f64();
    println!("  {name:<8}{:6.1} GB/s", CPUS as f64 * BUFFER_BYTES as f64 / best / 1e9);
}

fn main() {
    let event = EventId(0x1001);
    let timebase = [Record::Pc { event, aspace: 1, pc: 2 }, Record::Count { event, count: 3 }];
    let stacks = [Record::Sample(Sample { stack: &[0; 8192], ..Sample::default() })];
    for (name, records) in [("pc and count records", &timebase[..]), ("8 KiB stacks", &stacks)] {
        let buffers: Vec<_> = (0..CPUS).map(|cpu| buffer(cpu, records)).collect();
        let readers = || (0..).zip(&buffers).map(|(cpu, it)| Reader::new(cpu, it).unwrap());
        let mut copy = vec![0; BUFFER_BYTES];
        println!("{name}, {CPUS} CPUs");
        measure("copy", || buffers.iter().for_each(|it| black_box(&mut copy).copy_from_slice(it)));
        measure("read", || readers().map(sum).fold(0, u64::wrapping_add));
        measure("merge", || sum(Merged::new(readers())));
    }
}
