//! Reads the records of a jitdump, as Linux's `jitdump-specification.txt` describes them.

use crate::elf::{le, GeneratedCfi};
use std::ops::Range;
use std::rc::Rc;

pub(super) const HEADER_BYTES: usize = 40;
/// A record begins with its kind, its size and its time.
pub(super) const PREFIX_BYTES: usize = 16;

const MAGIC: u32 = 0x4a69_5444;
/// In the header's flags: times are a cycle counter's, which no sample has.
const COUNTS_CYCLES: u64 = 1;
/// V8 puts this in the header's padding. It adds the size of an ELF header to each line's address,
/// to suit the files that `perf inject` makes.
const V8_PADDING: u32 = 0xdead_beef;
const V8_LINE_BIAS: u64 = 64;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const UNWINDING: u32 = 4;

/// One function's machine code, wherever it is.
pub(super) struct Compiled {
    pub symbol: String,
    /// In order of their offsets in the code.
    lines: Vec<Line>,
    pub cfi: Option<GeneratedCfi>,
    /// Where it was compiled for, and where in the file its bytes are.
    pub address: u64,
    pub position: Option<u64>,
}

struct Line {
    offset: u64,
    number: u32,
    file: Rc<str>,
}

impl Compiled {
    /// The file and line of the code at `offset`.
    pub fn line(&self, offset: u64) -> Option<(&str, u32)> {
        let line = self.lines[..self.lines.partition_point(|line| line.offset <= offset)].last()?;
        Some((&line.file, line.number))
    }
}

pub(super) enum Change {
    Load(Range<u64>, Rc<Compiled>),
    Move { from: u64, to: Range<u64> },
}

/// Holds the records that describe the next function until that is loaded.
pub(super) struct Parser {
    /// Where the first record is.
    pub start: u64,
    pub has_times: bool,
    line_bias: u64,
    /// With the address of their function.
    lines: Option<(u64, Vec<Line>)>,
    cfi: Option<GeneratedCfi>,
}

impl Parser {
    pub fn new(header: &[u8; HEADER_BYTES]) -> Option<Self> {
        (le::u32(header, 0)? == MAGIC).then_some(Self {
            start: u64::from(le::u32(header, 8)?).max(HEADER_BYTES as u64),
            has_times: le::u64(header, 32)? & COUNTS_CYCLES == 0,
            line_bias: if le::u32(header, 16)? == V8_PADDING { V8_LINE_BIAS } else { 0 },
            lines: None,
            cfi: None,
        })
    }

    /// What the whole `record` at `position` changes, and when by `CLOCK_MONOTONIC`. A damaged one
    /// changes nothing.
    pub fn record(&mut self, record: &[u8], position: u64) -> Option<(u64, Change)> {
        let (time, body) = (le::u64(record, 8)?, record.get(PREFIX_BYTES..)?);
        let range = |start: u64, size| Some(start..start.checked_add(size)?);
        match le::u32(record, 0)? {
            LOAD => {
                let (lines, cfi) = (self.lines.take(), self.cfi.take());
                let range = range(le::u64(body, 16)?, le::u64(body, 24)?)?;
                let lines = lines.filter(|(of, _)| *of == range.start).unwrap_or_default().1;
                let mut rest = body.get(40..)?;
                let symbol = String::from_utf8_lossy(text(&mut rest)?).into_owned();
                let position = position + (record.len() - rest.len()) as u64;
                let has_code = rest.len() as u64 >= range.end - range.start;
                let (address, position) = (range.start, has_code.then_some(position));
                let compiled = Compiled { symbol, lines, cfi, address, position };
                return Some((time, Change::Load(range, compiled.into())));
            }
            MOVE => {
                let to = range(le::u64(body, 24)?, le::u64(body, 32)?)?;
                return Some((time, Change::Move { from: le::u64(body, 16)?, to }));
            }
            LINES => self.lines = self.lines(body),
            UNWINDING => {
                // The table comes first, and then its search header.
                let size = le::u64(body, 0)?.checked_sub(le::u64(body, 8)?)?;
                self.cfi = GeneratedCfi::new(body.get(24..)?.get(..size.try_into().ok()?)?);
            }
            _ => {}
        }
        None
    }

    fn lines(&self, body: &[u8]) -> Option<(u64, Vec<Line>)> {
        let (start, mut rest, mut lines) = (le::u64(body, 0)?, body.get(16..)?, Vec::<Line>::new());
        for _ in 0..le::u64(body, 8)? {
            let fixed = rest.split_off(..16)?;
            let file = match (text(&mut rest)?, lines.last()) {
                // The byte 0xff stands for the name before.
                (name, Some(last)) if name == [0xff] || name == last.file.as_bytes() => {
                    last.file.clone()
                }
                (name, _) => String::from_utf8_lossy(name).into(),
            };
            let offset = le::u64(fixed, 0)?.wrapping_sub(start).wrapping_sub(self.line_bias);
            lines.push(Line { offset, number: le::u32(fixed, 8)?, file });
        }
        lines.sort_by_key(|line| line.offset);
        Some((start, lines))
    }
}

/// Takes a string and its final zero.
fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.iter().position(|&byte| byte == 0)?;
    rest.split_off(..=length)?.get(..length)
}
