//! The records of one CPU's buffer.

use super::Ticking;
use perfmon_abi::buffer::{Damage, Header, Record, VERSION_EXTENDED, VERSION_UPSTREAM};
use perfmon_abi::EventId;
use std::iter::FusedIterator;
use zerocopy::FromBytes;

/// A record, with where and when it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The buffer's CPU.
    pub cpu: u32,
    /// Where the record starts, counted from the start of the header.
    pub offset: usize,
    /// The ticks of the latest time record, this one included; 0 before the first.
    pub time: i64,
    /// The record.
    pub record: Record<'a>,
}

/// A buffer that cannot be read, or not to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the buffer of CPU {cpu} is damaged at offset {offset:#x}: {fault}")]
#[non_exhaustive]
pub struct ReadError {
    /// The buffer's CPU.
    pub cpu: u32,
    /// Where the damaged record starts; 0 for the header.
    pub offset: usize,
    /// What is wrong there.
    pub fault: Fault,
}

/// The kinds of [`ReadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// There are only this many bytes, which is less than a header.
    #[error("it has {0} bytes, and its header alone takes 24")]
    NoHeader(usize),
    /// The header has this version, which this release does not know.
    #[error("it has version {0}, and this release reads versions 0 and 1")]
    Version(u16),
    /// The header ends the records at this offset, inside itself. A buffer that was never started
    /// says 0.
    #[error("its header says that the records end at {0}, before they begin")]
    EndInHeader(u64),
    /// The header ends the records past the last byte.
    #[error("its header promises {end} bytes, and there are only {size}")]
    Truncated {
        /// Where the header says that the records end.
        end: u64,
        /// How many bytes there are.
        size: usize,
    },
    /// The bytes are not a record.
    #[error(transparent)]
    Record(Damage),
}

/// Iterates over the records of one buffer, in the order written. An error is the last item.
///
/// A reader from a [`Session`](crate::Session) or a [`Capture`](crate::Capture) knows the config, and
/// leaves out its [`false_ticks`](Self::false_ticks).
///
/// ```
/// # fn total(bytes: &[u8]) -> Result<u64, perfmon::ReadError> {
/// let mut total = 0;
/// for entry in perfmon::Reader::new(0, bytes)? {
///     if let perfmon::Record::Count { count, .. } = entry?.record {
///         total += count;
///     }
/// }
/// # Ok(total) }
/// ```
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    cpu: u32,
    header: Header,
    bytes: &'a [u8],
    unread: &'a [u8],
    time: i64,
    ticks: Option<TickCheck<'a>>,
}

#[derive(Clone, Copy, Debug)]
struct TickCheck<'a> {
    ticking: &'a Ticking,
    /// The offset of the end of the first interrupt's ticks, if a sampled event raised it; or 0.
    /// An overflow bit that an earlier run left is far likelier there than a wrap at that moment.
    first_sample_end: usize,
}

impl TickCheck<'_> {
    fn false_tick(self, record: Record<'_>, offset: usize) -> Option<EventId> {
        let event = ticked(record).filter(|&event| !self.ticking.is_sampled(event))?;
        (offset < self.first_sample_end || !self.ticking.may_wrap(event)).then_some(event)
    }
}

#[inline]
fn ticked(record: Record<'_>) -> Option<EventId> {
    match record {
        Record::Tick { event } | Record::Pc { event, .. } => Some(event),
        _ => None,
    }
}

impl<'a> Reader<'a> {
    /// Checks the header at the start of `bytes`, which are `cpu`'s buffer, or one half of it.
    /// Bytes after the last record are ignored.
    pub fn new(cpu: u32, bytes: &'a [u8]) -> Result<Self, ReadError> {
        let error = |fault| ReadError { cpu, offset: 0, fault };
        let size = bytes.len();
        let (header, _) =
            Header::read_from_prefix(bytes).map_err(|_| error(Fault::NoHeader(size)))?;
        if header.version.get() > VERSION_EXTENDED {
            return Err(error(Fault::Version(header.version.get())));
        }
        let end = header.capture_end.get();
        let bytes = (usize::try_from(end).ok().and_then(|end| bytes.get(..end)))
            .ok_or(error(Fault::Truncated { end, size }))?;
        let unread = bytes.get(Header::SIZE..).ok_or(error(Fault::EndInHeader(end)))?;
        Ok(Self { cpu, header, bytes, unread, time: 0, ticks: None })
    }

    /// Makes a new reader leave out the ticks that `ticking` rules out.
    pub(crate) fn checking(self, ticking: &'a Ticking) -> Self {
        let after_time = self.clone().map_while(Result::ok).skip(1);
        let (mut end, mut sampled) = (0, false);
        for (entry, event) in after_time.map_while(|it| Some((it, ticked(it.record)?))) {
            (end, sampled) = (entry.offset + 1, sampled || ticking.is_sampled(event));
        }
        let first_sample_end = if sampled { end } else { 0 };
        let check = TickCheck { ticking, first_sample_end };
        let unread = past_false_ticks(check, self.unread, self.bytes.len());
        Self { unread, ticks: Some(check), ..self }
    }

    /// The event of each tick in the buffer that the config cannot have produced. Zircon can write
    /// one after a run that filled its buffer. It restarts the event's counter too, so the event's
    /// count on this CPU misses what came before the tick.
    pub fn false_ticks(&self) -> Vec<EventId> {
        let Some(check) = self.ticks else { return Vec::new() };
        let all = Self { unread: &self.bytes[Header::SIZE..], ticks: None, ..*self };
        all.map_while(Result::ok).filter_map(|it| check.false_tick(it.record, it.offset)).collect()
    }

    /// The buffer's CPU.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// The format's version: 0 is upstream's, and 1 adds records.
    pub fn version(&self) -> u16 {
        self.header.version.get()
    }

    /// The machine that wrote the buffer: one of [`arch`](perfmon_abi::buffer::arch).
    pub fn arch(&self) -> u16 {
        self.header.arch.get()
    }

    /// The rate of the clock in [`Entry::time`], as the header gives it. It may be 0.
    pub fn ticks_per_second(&self) -> i64 {
        self.header.ticks_per_second.get()
    }

    /// Whether records were dropped for want of room.
    pub fn is_full(&self) -> bool {
        self.header.flags.get() & Header::FULL != 0
    }

    /// Whether the counters were off for part of the run. Version 1 says so in records instead.
    pub fn is_undercounted(&self) -> bool {
        self.header.flags.get() & Header::UNDERCOUNTED != 0
    }

    /// The header and all the records, read or not: what a buffer file holds.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The time that the next entry will have.
    #[inline]
    pub(super) fn next_time(&self) -> i64 {
        // Time records are the same in version 0, whose decoder skips the work on sized records.
        match Record::decode(self.unread, VERSION_UPSTREAM) {
            Ok((Record::Time { ticks }, _)) => ticks,
            _ => self.time,
        }
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Result<Entry<'a>, ReadError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.unread.is_empty() {
            return None;
        }
        let (cpu, offset) = (self.cpu, self.bytes.len() - self.unread.len());
        Some(match Record::decode(self.unread, self.version()) {
            Ok((record, size)) => {
                self.unread = &self.unread[size..];
                if let Record::Time { ticks } = record {
                    self.time = ticks;
                }
                if let Some(check) = self.ticks {
                    self.unread = past_false_ticks(check, self.unread, self.bytes.len());
                }
                Ok(Entry { cpu, offset, time: self.time, record })
            }
            Err(damage) => {
                // The format has no sync marker, so the next record cannot be found.
                self.unread = &[];
                Err(ReadError { cpu, offset, fault: Fault::Record(damage) })
            }
        })
    }
}

/// `unread`, which ends at the offset `end`, without the false ticks at its start.
#[inline(never)]
fn past_false_ticks<'a>(check: TickCheck<'_>, mut unread: &'a [u8], end: usize) -> &'a [u8] {
    while let Ok((record, size)) = Record::decode(unread, VERSION_UPSTREAM) {
        if check.false_tick(record, end - unread.len()).is_none() {
            break;
        }
        unread = &unread[size..];
    }
    unread
}

impl FusedIterator for Reader<'_> {}
