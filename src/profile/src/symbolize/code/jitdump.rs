//! What a JIT's `jit-PID.dump` says was at each address, at any time.

use super::jitdump_format::{Change, Compiled, Parser, HEADER_BYTES, PREFIX_BYTES};
use crate::elf::le;
use crate::listing::{describe, Places};
use crate::model::{Listing, MAX_FUNCTION_BYTES};
use crate::ranges::Ranges;
use crate::runtime::Symbol;
use crate::source::JitDumpFile;
use crate::symbolize::context::Context;
use crate::unwind::Arch;
use perfmon::gap::Kind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// No more of a file is read. Most of it is machine code, which is read again if it is sampled.
const MAX_BYTES: u64 = 4 << 30;
/// A larger record ends the file, as damage.
const MAX_RECORD_BYTES: u64 = 64 << 20;

/// One function's stay at some addresses. A later entry has a higher index.
pub(super) struct Entry {
    pub range: Range<u64>,
    since: u64,
    /// `None` if the code has moved away, or cannot be told from what it replaced.
    pub code: Option<Rc<Compiled>>,
    /// The entries that had any of these addresses just before.
    replaced: Vec<usize>,
}

#[derive(Default)]
pub(super) struct History {
    pub entries: Vec<Entry>,
    latest: Ranges<usize>,
}

impl History {
    /// The index of the entry that had `address` at `time`.
    pub fn find(&self, address: u64, time: u64) -> Option<usize> {
        let mut index = *self.latest.get(address)?;
        while self.entries[index].since > time {
            let replaced = self.entries[index].replaced.iter().copied();
            index = replaced.filter(|&it| self.entries[it].range.contains(&address)).max()?;
        }
        Some(index)
    }

    /// With no `time`, only the first code at an address has a name.
    pub fn apply(&mut self, time: Option<u64>, change: Change) {
        match change {
            Change::Load(range, code) => self.place(range, time, Some(code)),
            Change::Move { from, to } => {
                let old = self.latest.get(from).map(|&index| &self.entries[index]);
                let old = old.filter(|old| old.range.start == from);
                let (vacated, code) = old.map(|old| (old.range.clone(), old.code.clone())).unzip();
                if let Some(vacated) = vacated.filter(|_| time.is_some()) {
                    self.place(vacated, time, None);
                }
                self.place(to, time, code.flatten());
            }
        }
    }

    fn place(&mut self, range: Range<u64>, time: Option<u64>, code: Option<Rc<Compiled>>) {
        let replaced = Vec::from_iter(self.latest.overlapping(range.clone()).copied());
        // A runtime may describe old code only when it is asked to, so the first holds all along.
        let since = time.filter(|_| !replaced.is_empty()).unwrap_or(0);
        let code = code.filter(|_| time.is_some() || replaced.is_empty());
        self.latest.insert(range.clone(), self.entries.len());
        self.entries.push(Entry { range, since, code, replaced });
    }
}

pub(in crate::symbolize) struct JitDump {
    source: JitDumpFile,
    /// `None` until the header has been written.
    parser: Option<Parser>,
    /// Where the next record begins.
    position: u64,
    /// The latest batch in which the file was read to its end.
    read_in: Option<u64>,
    pub(super) history: History,
}

impl JitDump {
    pub fn new(source: JitDumpFile) -> Self {
        Self { source, parser: None, position: 0, read_in: None, history: History::default() }
    }

    /// Reads as much as this batch may. Returns whether that was all that has been written.
    pub(super) fn catch_up(&mut self, cx: &mut Context<'_>) -> bool {
        let mut record = Vec::new();
        while self.read_in != Some(cx.state.batch) {
            if cx.state.perf_map_bytes == 0 {
                return false;
            }
            match self.read_record(&mut record) {
                Some(size) => {
                    cx.state.perf_map_bytes = cx.state.perf_map_bytes.saturating_sub(size)
                }
                None => self.read_in = Some(cx.state.batch),
            }
        }
        if self.position > MAX_BYTES {
            let (path, read) = (&self.source.path, self.position);
            cx.state
                .state_once(Kind::PerfMapTooLarge, |gap| gap.subject(path).amount(read, "bytes"));
        }
        true
    }

    /// The code of the entry `index`, as it was compiled.
    pub(super) fn listing(&self, index: usize) -> Option<Listing> {
        let Entry { range, code, since, .. } = &self.history.entries[index];
        let length = Some(range.end - range.start).filter(|&it| it <= MAX_FUNCTION_BYTES)?;
        let (code, mut bytes) = (code.as_ref()?, vec![0; length as usize]);
        self.source.file.read_exact_at(&mut bytes, code.position?).ok()?;
        let mut listing = Listing::new(Arch::of_host()?, code.address, bytes);
        code.address.checked_add(length)?;
        let places_at = |address, places: &mut Places| {
            if let Some((file, line)) = code.line(address - code.address) {
                places.push(None, Some(file), line);
            }
        };
        describe(&mut listing, places_at, |address| {
            let target = &self.history.entries[self.history.find(address, *since)?];
            Some(Symbol::parse(&target.code.as_ref()?.symbol).name)
        });
        Some(listing)
    }

    /// Returns the size of the next record, if the whole of it is there.
    fn read_record(&mut self, record: &mut Vec<u8>) -> Option<u64> {
        let JitDumpFile { file, origin, .. } = &self.source;
        if self.parser.is_none() {
            let mut header = [0; HEADER_BYTES];
            file.read_exact_at(&mut header, 0).ok()?;
            self.position = self.parser.insert(Parser::new(&header)?).start;
        }
        let (parser, mut prefix) = (self.parser.as_mut()?, [0; PREFIX_BYTES]);
        file.read_exact_at(&mut prefix, self.position).ok()?;
        let size = u64::from(le::u32(&prefix, 4)?);
        if !(PREFIX_BYTES as u64..=MAX_RECORD_BYTES).contains(&size) || self.position > MAX_BYTES {
            return None;
        }
        record.resize(size as usize, 0);
        file.read_exact_at(record, self.position).ok()?;
        self.position += size;
        if let Some((time, change)) = parser.record(record, self.position - size) {
            self.history.apply(parser.has_times.then(|| time.saturating_sub(*origin)), change);
        }
        Some(size)
    }
}

/// Reads `bytes` as a jitdump, and asks about each function in it. Returns their symbols.
#[cfg(feature = "fuzzing")]
pub fn fuzz(bytes: &[u8]) -> Vec<String> {
    let Some(mut parser) = bytes.first_chunk().and_then(Parser::new) else { return Vec::new() };
    let (mut history, mut rest) = (History::default(), &bytes[HEADER_BYTES..]);
    while let Some(record) = le::index(rest, 4).and_then(|size| rest.split_off(..size.max(1))) {
        if let Some((time, change)) = parser.record(record, 0) {
            history.apply(parser.has_times.then_some(time), change);
        }
    }
    let found = history.entries.iter().filter_map(|entry| {
        let found = &history.entries[history.find(entry.range.start, entry.since)?];
        assert!(found.range.contains(&entry.range.start) && found.since <= entry.since);
        let code = found.code.as_ref()?;
        let _ = (code.line(1), code.cfi.as_ref().map(|cfi| cfi.rule(1)));
        Some(Symbol::parse(&code.symbol).name)
    });
    found.collect()
}
