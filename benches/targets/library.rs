//! The library's hot paths, beside the least that could do their work.

use crate::lab::{median, ratio, Lab, MS};
use perfmon::buffer::Header;
use perfmon::{EventId, Reader, Record};
use std::hint::black_box;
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

pub fn region(_: &Lab) {}

pub fn decode(_: &Lab) {
    let buffer = timebase_buffer(64 << 20);
    let mut copy = buffer.clone();
    let mut decode = || {
        let worth = |record| match record {
            Record::Count { count: worth, .. } | Record::Pc { pc: worth, .. } => worth,
            _ => 0,
        };
        let reader = Reader::new(0, black_box(&buffer)).unwrap();
        black_box(reader.map(|entry| worth(entry.unwrap().record)).fold(0, u64::wrapping_add));
    };
    let [ours, memcpy] =
        race(15, [&mut decode, &mut || black_box(&mut copy).copy_from_slice(&buffer)]);
    ratio("Decoding a buffer of 64 MiB, beside `memcpy`", ours, memcpy, MS, None);
}

/// A full version-0 buffer: samples with a time, an address and three followers.
fn timebase_buffer(size: usize) -> Vec<u8> {
    let mut buffer = vec![0; size];
    let sample = |n: u64| {
        let count = |event| Record::Count { event: EventId(event), count: n };
        let pc = Record::Pc { event: EventId(1), aspace: 1, pc: n };
        [Record::Time { ticks: n as i64 }, pc, count(2), count(3), count(4)]
    };
    let mut end = Header::SIZE;
    for record in (0..).flat_map(sample) {
        let Some(size) = record.encode(&mut buffer[end..]) else { break };
        end += size;
    }
    buffer[std::mem::offset_of!(Header, capture_end)..][..8]
        .copy_from_slice(&(end as u64).to_le_bytes());
    buffer
}
