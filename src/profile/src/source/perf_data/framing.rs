//! Cuts a stream of bytes into records, in the order in which they were written.

use super::fields::Fields;
use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::UserRecordType;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

const HEADER_BYTES: u16 = 8;
/// Holds several of the largest records, and fits in a core's cache.
const BUFFER_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) struct RawRecord<'a> {
    pub kind: RecordType,
    pub misc: u16,
    pub body: &'a [u8],
}

impl RawRecord<'_> {
    /// Its type, if perf made it, and not the kernel.
    pub fn user_type(&self) -> Option<UserRecordType> {
        UserRecordType::try_from(self.kind)
    }

    /// How many bytes follow it that its header does not count.
    pub fn trailing_bytes(&self) -> Option<u64> {
        match self.user_type() {
            Some(UserRecordType::PERF_AUXTRACE) => Fields(self.body).u64(),
            Some(UserRecordType::PERF_HEADER_TRACING_DATA) => {
                Fields(self.body).u32().map(u64::from)
            }
            _ => Some(0),
        }
    }
}

pub(super) struct Records {
    input: BufReader<Box<dyn Read>>,
    body: Vec<u8>,
    /// How many bytes the records so far have taken.
    pub position: u64,
}

impl Records {
    pub fn new(input: impl Read + 'static) -> Self {
        let input = BufReader::with_capacity(BUFFER_BYTES, Box::new(input) as Box<dyn Read>);
        Self { input, body: Vec::new(), position: 0 }
    }

    /// The error is `UnexpectedEof` inside a record, and `InvalidData` at what cannot be one.
    pub fn next(&mut self) -> io::Result<Option<RawRecord<'_>>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut header = [0; HEADER_BYTES as usize];
        self.input.read_exact(&mut header)?;
        let header = u64::from_le_bytes(header);
        let (kind, misc, size) = (header as u32, (header >> 32) as u16, (header >> 48) as u16);
        // simpleperf numbers its own types from 32768.
        let is_plausible = (1..=u16::MAX.into()).contains(&kind) && size >= HEADER_BYTES;
        if !is_plausible {
            return Err(ErrorKind::InvalidData.into());
        }
        self.body.resize((size - HEADER_BYTES).into(), 0);
        self.input.read_exact(&mut self.body)?;
        let record = RawRecord { kind: RecordType(kind), misc, body: &self.body };
        let trailing = record.trailing_bytes().ok_or(ErrorKind::InvalidData)?;
        if trailing > 0
            && io::copy(&mut self.input.by_ref().take(trailing), &mut io::sink())? < trailing
        {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.position += u64::from(size) + trailing;
        Ok(Some(record))
    }
}
