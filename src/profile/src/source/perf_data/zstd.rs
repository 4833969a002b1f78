//! The records that `perf record -z` wraps in others.
//!
//! All the compressed records of a file are one zstd frame, cut anywhere, which perf never ends. The
//! decoder holds back a window of output until its frame ends, so an end is supplied here.

use super::fields::Fields;
use super::framing::{RawRecord, Records};
use linux_perf_data::UserRecordType;
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind, Read};

/// An empty last block, and room for the checksum that may follow one.
const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

/// The compressed bytes in `record`, if it is of that sort.
pub(super) fn payload(record: RawRecord<'_>) -> Option<&[u8]> {
    match record.user_type()? {
        UserRecordType::PERF_COMPRESSED => Some(record.body),
        UserRecordType::PERF_COMPRESSED2 => {
            let mut fields = Fields(record.body);
            let length = fields.u64()?;
            fields.bytes(length)
        }
        _ => None,
    }
}

/// The payloads of a file's records, joined. A flaw in those ends them: their own reader reports it.
struct Payloads {
    records: Records,
    unread: VecDeque<u8>,
    has_ended: bool,
}

impl Payloads {
    fn is_at_end(&mut self) -> bool {
        while self.unread.is_empty() && !self.has_ended {
            match self.records.next() {
                Ok(Some(record)) => self.unread.extend(payload(record).unwrap_or_default()),
                _ => self.has_ended = true,
            }
        }
        self.unread.is_empty()
    }
}

impl Read for Payloads {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        match self.is_at_end() {
            true => Ok(0),
            false => self.unread.read(room),
        }
    }
}

pub(super) struct Decompressed {
    input: Payloads,
    decoder: FrameDecoder,
    output: io::Cursor<Vec<u8>>,
    /// What to report once all that came before it has been read.
    flaw: Option<ErrorKind>,
}

impl Decompressed {
    pub fn new(records: Records) -> Self {
        let input = Payloads { records, unread: VecDeque::new(), has_ended: false };
        Self { input, decoder: FrameDecoder::new(), output: Default::default(), flaw: None }
    }

    /// Decodes one block, which gives at most 128 KiB. Returns whether there was one.
    fn advance(&mut self) -> bool {
        let one = || BlockDecodingStrategy::UptoBlocks(1);
        let is_at_end = self.flaw.is_some() || self.input.is_at_end();
        let is_sound = match (is_at_end, self.decoder.is_finished()) {
            (true, true) => return false,
            (true, false) => return self.decoder.decode_blocks(&END_OF_FRAME[..], one()).is_ok(),
            (false, true) => self.decoder.reset(&mut self.input).is_ok(),
            (false, false) => self.decoder.decode_blocks(&mut self.input, one()).is_ok(),
        };
        if !is_sound {
            let is_cut = self.input.is_at_end();
            self.flaw =
                Some(if is_cut { ErrorKind::UnexpectedEof } else { ErrorKind::InvalidData });
        }
        true
    }
}

impl Read for Decompressed {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        while self.output.fill_buf()?.is_empty() {
            if !self.advance() {
                return self.flaw.map_or(Ok(0), |flaw| Err(flaw.into()));
            }
            self.output = io::Cursor::new(self.decoder.collect().unwrap_or_default());
        }
        self.output.read(room)
    }
}
