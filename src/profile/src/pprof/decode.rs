//! Splits a profile into its tables, within limits.
//!
//! A message of two bytes can take a hundred in memory, and gzip shrinks a thousandfold. So the
//! outermost message is taken apart here, with a count of what it holds, and samples stay encoded
//! until they are used.

use super::{proto, ReadError, UNDEFINED};
use flate2::bufread::MultiGzDecoder;
use prost::Message;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

const GZIP_MAGIC: u8 = 0x1f;
const MAX_BYTES: u64 = 256 << 20;
const MAX_FIELD_BYTES: u64 = 1 << 20;
/// Of samples, strings, mappings, locations, their lines, and functions, all together.
const MAX_ENTRIES: usize = 10_000_000;
const MAX_SAMPLE_TYPES: usize = 512;

const DAMAGED: ReadError = ReadError::Malformed("is cut short or damaged");

// Protobuf's wire types.
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const BYTES: u64 = 2;
const FIXED_32: u64 = 5;

/// A profile whose references have not been checked.
#[derive(Default)]
pub(super) struct Decoded {
    /// All but the samples and the strings.
    pub tables: proto::Profile,
    strings: Packed,
    samples: Packed,
    entries: usize,
}

/// Byte strings, end to end.
#[derive(Default)]
struct Packed {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Packed {
    fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len() as u32);
    }

    fn get(&self, index: usize) -> Option<&[u8]> {
        let end = *self.ends.get(index)? as usize;
        Some(&self.bytes[index.checked_sub(1).map_or(0, |last| self.ends[last] as usize)..end])
    }
}

impl Decoded {
    pub fn read(input: impl Read) -> Result<Self, ReadError> {
        let mut input = BufReader::new(input);
        let input: Box<dyn Read> = match input.fill_buf()?.first() {
            Some(&GZIP_MAGIC) => Box::new(MultiGzDecoder::new(input)),
            _ => Box::new(input),
        };
        let mut input = BufReader::new(input.take(MAX_BYTES + 1));
        let mut decoded = Self::default();
        let result = decoded.read_fields(&mut input);
        let has_types = !decoded.tables.sample_type.is_empty();
        match result {
            _ if input.get_ref().limit() == 0 => Err(ReadError::TooLarge("256 MiB, unzipped")),
            Ok(()) if has_types && decoded.strings.get(0) == Some(b"") => Ok(decoded),
            // Much text begins with a field or two by chance.
            Ok(()) | Err(ReadError::Malformed(_)) if !has_types && decoded.entries < 3 => {
                Err(ReadError::NotPprof)
            }
            Ok(()) => Err(DAMAGED),
            Err(error) => Err(error),
        }
    }

    /// The string at `index`. Protobuf asks for UTF-8, but symbols and paths may be anything.
    pub fn text(&self, index: i64) -> Result<std::borrow::Cow<'_, str>, ReadError> {
        let bytes = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        bytes.map(String::from_utf8_lossy).ok_or(UNDEFINED)
    }

    /// Whether the string at `index` is `text`.
    pub fn is(&self, index: i64, text: &str) -> bool {
        self.strings.get(index as usize) == Some(text.as_bytes())
    }

    pub fn samples(&self) -> impl Iterator<Item = Result<proto::Sample, ReadError>> + '_ {
        (0..).map_while(|index| self.samples.get(index)).map(decode)
    }

    fn read_fields(&mut self, input: &mut impl BufRead) -> Result<(), ReadError> {
        let mut bytes = Vec::new();
        while !input.fill_buf().map_err(from_io)?.is_empty() {
            let key = varint(input)?;
            let length = match key & 7 {
                VARINT => {
                    self.add_number(key >> 3, varint(input)? as i64)?;
                    continue;
                }
                BYTES => varint(input)?,
                FIXED_64 => 8,
                FIXED_32 => 4,
                _ => return Err(DAMAGED),
            };
            if length > MAX_FIELD_BYTES {
                let too_large = ReadError::TooLarge("1 MiB in one sample, location or string");
                return Err(if self.entries == 0 { DAMAGED } else { too_large });
            }
            bytes.resize(length as usize, 0);
            input.read_exact(&mut bytes).map_err(from_io)?;
            if key & 7 == BYTES {
                self.add_bytes(key >> 3, &bytes)?;
            }
        }
        Ok(())
    }

    fn add_number(&mut self, field: u64, value: i64) -> Result<(), ReadError> {
        match field {
            0..=6 | 11 => return Err(DAMAGED),
            9 => self.tables.time_nanos = value,
            10 => self.tables.duration_nanos = value,
            12 => self.tables.period = value,
            13 => self.tables.comment.push(value),
            14 => self.tables.default_sample_type = value,
            _ => {}
        }
        self.count(usize::from(field == 13))
    }

    fn add_bytes(&mut self, field: u64, mut bytes: &[u8]) -> Result<(), ReadError> {
        let tables = &mut self.tables;
        match field {
            1 if tables.sample_type.len() == MAX_SAMPLE_TYPES => {
                return Err(ReadError::TooLarge("512 sample types"));
            }
            1 => tables.sample_type.push(decode(bytes)?),
            2 => self.samples.push(bytes),
            3 => tables.mapping.push(decode(bytes)?),
            4 => {
                let mut location: proto::Location = decode(bytes)?;
                location.line.shrink_to_fit();
                self.entries += location.line.len();
                tables.location.push(location);
            }
            5 => tables.function.push(decode(bytes)?),
            6 => self.strings.push(bytes),
            11 => tables.period_type = Some(decode(bytes)?),
            13 => {
                while !bytes.is_empty() {
                    self.add_number(field, varint(&mut bytes)? as i64)?;
                }
            }
            0 | 7..=10 | 12 | 14 => return Err(DAMAGED),
            _ => return Ok(()),
        }
        self.count(1)
    }

    fn count(&mut self, entries: usize) -> Result<(), ReadError> {
        self.entries += entries;
        if self.entries > MAX_ENTRIES {
            return Err(ReadError::TooLarge(
                "10 million samples, locations, functions and strings",
            ));
        }
        Ok(())
    }
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, ReadError> {
    M::decode(bytes).map_err(|_| DAMAGED)
}

fn varint(input: &mut impl BufRead) -> Result<u64, ReadError> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let mut byte = [0];
        input.read_exact(&mut byte).map_err(from_io)?;
        value |= u64::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            return Ok(value);
        }
    }
    Err(DAMAGED)
}

/// A short or corrupt stream is the file's fault, and not the system's.
fn from_io(error: io::Error) -> ReadError {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::InvalidInput | ErrorKind::InvalidData => DAMAGED,
        _ => error.into(),
    }
}
