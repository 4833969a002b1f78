//! Puts records in order of time, holding as few as the file allows.
//!
//! perf writes one CPU's buffer after another. The first pass divides each part into chunks, and
//! notes each chunk's earliest time. So the second knows the earliest time that is still unread, and
//! all records up to that time can go. This needs none of perf's "finished round" records, which old
//! files lack, and which do not line up with compressed data.

use super::framing::{RawRecord, Records};
use super::part::Part;
use super::Error;
use linux_perf_data::linux_perf_event_reader::RecordType;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use zerocopy::little_endian::U64;

const CHUNK_BYTES: u64 = 512 << 10;
/// A batch ends once it is this large, as symbolizing takes several times its size.
const BATCH_BYTES: usize = 1 << 20;
/// perf's default buffers, on 1,024 CPUs, put half of this out of order.
const MAX_HELD_BYTES: usize = 2 << 30;

/// What the first pass learns of a part.
pub(super) struct Chunks {
    part: Part,
    /// How many records each has, and the earliest time of those that are to be ordered.
    chunks: Vec<(u64, u64)>,
    last_began: u64,
}

impl Chunks {
    pub fn new(part: Part) -> Self {
        Self { part, chunks: vec![(0, u64::MAX)], last_began: 0 }
    }

    /// Counts the record at `position`, with its time if it is to be ordered.
    pub fn add(&mut self, position: u64, time: Option<u64>) {
        if position - self.last_began >= CHUNK_BYTES {
            self.chunks.push((0, u64::MAX));
            self.last_began = position;
        }
        let (records, earliest) = self.chunks.last_mut().expect("there is always a chunk");
        *records += 1;
        *earliest = time.unwrap_or(u64::MAX).min(*earliest);
    }
}

/// A record that waits for its turn.
pub(super) struct Held {
    kind: RecordType,
    misc: u16,
    body: Box<[u8]>,
    /// Room for words that are worked out from it, for a batch to borrow.
    pub derived: OnceCell<Vec<U64>>,
}

impl Held {
    pub fn raw(&self) -> RawRecord<'_> {
        RawRecord { kind: self.kind, misc: self.misc, body: &self.body }
    }

    fn size(&self) -> usize {
        self.body.len() + size_of::<Self>()
    }
}

struct Reader {
    records: Records,
    /// The unread chunks, last first, each with the earliest time in it or after it.
    chunks: Vec<(u64, u64)>,
}

pub(super) struct Sorter {
    readers: Vec<Reader>,
    /// By time, then by order of reading.
    held: BTreeMap<(u64, u64), Held>,
    held_bytes: usize,
    count: u64,
}

impl Sorter {
    pub fn new(parts: &[Chunks]) -> Self {
        let readers = parts.iter().map(|Chunks { part, chunks, .. }| {
            let chunks = chunks.iter().rev().scan(u64::MAX, |earliest, &(records, time)| {
                *earliest = time.min(*earliest);
                Some((records, *earliest))
            });
            Reader { records: part.records(), chunks: chunks.collect() }
        });
        Self { readers: readers.collect(), held: BTreeMap::new(), held_bytes: 0, count: 0 }
    }

    /// The next records in order of time; none at the end. `time_of` is as in the first pass.
    pub fn next(
        &mut self,
        time_of: impl Fn(RawRecord<'_>) -> Option<u64>,
    ) -> Result<Vec<Held>, Error> {
        loop {
            let unread = self.readers.iter().enumerate();
            let next = unread.filter_map(|(index, it)| Some((it.chunks.last()?.1, index))).min();
            let batch = self.release(next.map_or(u64::MAX, |(earliest, _)| earliest));
            match next {
                Some((_, reader)) if batch.is_empty() => self.read_chunk(reader, &time_of)?,
                _ => return Ok(batch),
            }
        }
    }

    fn release(&mut self, until: u64) -> Vec<Held> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(first) = self.held.first_entry() {
            if first.key().0 > until || bytes >= BATCH_BYTES {
                break;
            }
            bytes += first.get().size();
            batch.push(first.remove());
        }
        self.held_bytes -= bytes;
        batch
    }

    fn read_chunk(
        &mut self,
        reader: usize,
        time_of: impl Fn(RawRecord<'_>) -> Option<u64>,
    ) -> Result<(), Error> {
        let Reader { records, chunks } = &mut self.readers[reader];
        for _ in 0..chunks.pop().map_or(0, |(records, _)| records) {
            let record = records.next().ok().flatten().ok_or(Error::Changed)?;
            let Some(time) = time_of(record) else { continue };
            let RawRecord { kind, misc, body } = record;
            let held = Held { kind, misc, body: body.into(), derived: OnceCell::new() };
            self.held_bytes += held.size();
            self.count += 1;
            self.held.insert((time, self.count), held);
        }
        match self.held_bytes {
            ..=MAX_HELD_BYTES => Ok(()),
            _ => Err(Error::TooLarge("2 GiB of records that are out of order")),
        }
    }
}
