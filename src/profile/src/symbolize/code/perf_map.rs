//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT writes.
//!
//! The file has no times, but it is read as it grows. A line that is the first for its addresses
//! holds from the start. One that replaces another holds only from the time by which it had been
//! written; for an earlier sample in the same batch, either name may be right, so it gets neither.

use super::kept_code::KeptCode;
use super::symbol_frame::{frame_of, rule_of};
use super::CodeSource;
use crate::listing::describe;
use crate::model::{Frame, Id, Library, Listing, ListingKind, MAX_FUNCTION_BYTES};
use crate::ranges::Ranges;
use crate::runtime::Symbol;
use crate::source::PerfMapFinder;
use crate::symbolize::context::Context;
use crate::unwind::{Arch, Rule};
use perfmon::gap::Kind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

/// A larger file is not read.
const MAX_BYTES: u64 = 512 << 20;
/// A longer line is skipped.
const MAX_LINE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
struct Name {
    text: Rc<str>,
    range: Range<u64>,
    valid_from: u64,
}

/// The file as it was at one moment.
struct Version {
    length: u64,
    written_by: u64,
    /// The batch in which it was seen.
    batch: u64,
    /// Whether all of its whole lines have been read.
    is_read: bool,
}

#[derive(Default)]
pub(super) struct PerfMap {
    pid: u32,
    /// `None` if there will never be a file to read.
    finder: Option<PerfMapFinder>,
    file: Option<File>,
    version: Option<Version>,
    /// How many of the file's bytes have been read. They end with `last_line`.
    read: u64,
    last_line: Vec<u8>,
    /// The file's length, if that is past the limit.
    too_large: Option<u64>,
    names: Ranges<Name>,
    /// The frames of addresses that may get a name yet, and when each was first sampled.
    unnamed: FxHashMap<u64, (Id<Frame>, u64)>,
    reused: FxHashSet<u64>,
    /// The maps of the processes that this one was forked from, and when. The latest is last.
    inherited: Vec<(Self, u64)>,
    /// The frame and rule of each named address, for as long as no more lines are read.
    known: FxHashMap<(u64, bool), (Id<Frame>, Rule)>,
    /// The sampled functions, by their addresses and since when they have been there.
    code: FxHashMap<(Range<u64>, u64), KeptCode>,
}

impl CodeSource for PerfMap {
    fn add_frames(&mut self, address: u64, cx: &mut Context<'_>) -> Rule {
        let is_read = self.catch_up(cx);
        let name = self.name(address).filter(|_| is_read).cloned();
        let bare = |cx: &mut Context<'_>| {
            let frame = frame_of(None, address, cx);
            (cx.interner.frame(frame), Rule::FramePointer)
        };
        let (frame, rule) = match name {
            _ if self.too_large.is_some() => {
                self.state_too_large(cx);
                bare(cx)
            }
            Some(name) if name.valid_from <= cx.time => {
                if cx.state.wants_code() {
                    self.keep_code(&name, cx);
                }
                let inferred = cx.state.is_inferring;
                let new = || {
                    let symbol = Symbol::parse(&name.text);
                    let rule = rule_of(&symbol);
                    let frame = Frame { inferred, ..frame_of(Some(symbol), address, cx) };
                    (cx.interner.frame(frame), rule)
                };
                self.known.entry((address, inferred)).or_insert_with(new).clone()
            }
            Some(_) => {
                cx.state.reused_jit_addresses += u64::from(self.reused.insert(address));
                bare(cx)
            }
            None => {
                // The frame is not shared with other processes, so that it can be renamed.
                let new = || {
                    cx.state.unnamed_jit_addresses += 1;
                    let frame = frame_of(None, address, cx);
                    (cx.interner.sink.frame(&frame), cx.time)
                };
                (self.unnamed.entry(address).or_insert_with(new).0, Rule::FramePointer)
            }
        };
        cx.state.frames.push(frame);
        rule
    }
}

impl PerfMap {
    pub fn new(pid: u32, finder: Option<PerfMapFinder>) -> Self {
        Self { pid, finder, ..Self::default() }
    }

    /// Falls back on the maps of the processes that this one was forked from, at the given times.
    pub fn inheriting(self, parents: impl Iterator<Item = (Self, u64)>) -> Self {
        Self { inherited: parents.collect(), ..self }
    }

    /// Whether the process, or one that it was forked from, has written a map.
    pub fn exists(&self) -> bool {
        self.read > 0
            || self.too_large.is_some()
            || self.inherited.iter().any(|(map, _)| map.exists())
    }

    pub fn begin_segment(&mut self) {
        (self.unnamed, self.reused, self.known, self.code) = Default::default();
    }

    fn state_too_large(&self, cx: &mut Context<'_>) {
        cx.state.state_once(Kind::PerfMapTooLarge, |gap| {
            let gap = gap.subject(format!("/tmp/perf-{}.map", self.pid));
            gap.amount(self.too_large.unwrap_or_default(), "bytes")
        });
    }

    /// How many sampled addresses have no name yet.
    pub fn unnamed(&self) -> u64 {
        self.unnamed.len() as u64
    }

    pub fn has_name(&mut self, address: u64, cx: &mut Context<'_>) -> bool {
        self.catch_up(cx) && self.name(address).is_some()
    }

    fn name(&self, address: u64) -> Option<&Name> {
        let mut inherited = self.inherited.iter().rev();
        self.names.get(address).or_else(|| {
            inherited.find_map(|(map, forked)| {
                map.names.get(address).filter(|it| it.valid_from <= *forked)
            })
        })
    }

    /// A map has no code, so that is read from the process, if it is still there.
    fn keep_code(&mut self, Name { text, range, valid_from }: &Name, cx: &mut Context<'_>) {
        let key = (range.clone(), *valid_from);
        let mut code = self.code.remove(&key).unwrap_or_default();
        if code.is_due(cx) {
            let symbol = Symbol::parse(text);
            let read = |cx: &Context<'_>| {
                let length =
                    Some(range.end - range.start).filter(|&it| it <= MAX_FUNCTION_BYTES)?;
                let bytes = cx.host.memory(self.pid, range.start, length as usize);
                let mut listing = Listing::new(Arch::of_host()?, range.start, bytes);
                listing.kind = ListingKind::FromMemory;
                let name_at = |address| Some(Symbol::parse(&self.name(address)?.text).name);
                describe(
                    &mut listing,
                    |_, places| places.push(None, symbol.file, symbol.line),
                    name_at,
                );
                (listing.bytes.len() as u64 == length).then_some(listing)
            };
            let library = cx.interner.library(Library::new(Library::JIT));
            code.sampled((library, &symbol.name, range.clone()), cx, read);
        }
        self.code.insert(key, code);
    }

    /// Whether a batch ran out of its allowance before the end of the file.
    pub fn is_behind(&self) -> bool {
        self.version.as_ref().is_some_and(|version| !version.is_read)
    }

    /// Names the frames whose lines came late. Returns whether nothing is left to read for that.
    pub fn name_late(&mut self, cx: &mut Context<'_>) -> bool {
        if self.unnamed.is_empty() {
            return true;
        }
        if !self.catch_up(cx) {
            return false;
        }
        let mut unnamed = std::mem::take(&mut self.unnamed);
        unnamed.retain(|&address, &mut (frame, first_sampled)| {
            let Some(name) = self.name(address) else { return true };
            cx.state.unnamed_jit_addresses -= 1;
            if name.valid_from <= first_sampled {
                let renamed = frame_of(Some(Symbol::parse(&name.text)), address, cx);
                cx.interner.sink.rename(frame, &renamed);
            } else {
                cx.state.reused_jit_addresses += u64::from(self.reused.insert(address));
            }
            false
        });
        self.unnamed = unnamed;
        true
    }

    /// Reads as much as this batch may. Returns whether every line that was written before the
    /// batch has been read; until then, a later line may replace any name.
    fn catch_up(&mut self, cx: &mut Context<'_>) -> bool {
        for (map, _) in &mut self.inherited {
            if !map.catch_up(cx) {
                return false;
            }
            // What a parent generates later is not in the child, so its map is read only once.
            if map.exists() {
                (map.finder, map.file) = (None, None);
            }
        }
        loop {
            match &self.version {
                Some(Version { is_read: true, batch, .. }) if *batch == cx.state.batch => {
                    return true
                }
                Some(Version { is_read: true, .. }) | None => self.look_again(cx),
                Some(_) if cx.state.perf_map_bytes == 0 => return false,
                &Some(Version { length, written_by, .. }) => {
                    let file = self.file.take().expect("only a file has lines to read");
                    // After a failure, the next version goes on from the last whole line.
                    let is_read = self.read_lines(&file, length, written_by, cx).unwrap_or(true);
                    self.file = Some(file);
                    self.version.iter_mut().for_each(|version| version.is_read = is_read);
                }
            }
        }
    }

    fn look_again(&mut self, cx: &mut Context<'_>) {
        let batch = cx.state.batch;
        self.version = Some(Version { length: 0, written_by: 0, batch, is_read: true });
        // A file that has been deleted may still be written to.
        let found = self.finder.as_ref().and_then(|find| find());
        let Some((file, written_by)) = found.or_else(|| Some((self.file.take()?, cx.host.now())))
        else {
            return;
        };
        let length = file.metadata().map_or(0, |file| file.len());
        if length > MAX_BYTES {
            cx.state.unnamed_jit_addresses -= self.unnamed.len() as u64;
            let (too_large, version) = (Some(length), self.version.take());
            *self = Self { too_large, version, ..Self::new(self.pid, None) };
            return self.state_too_large(cx);
        }
        if !self.is_continued_by(&file) {
            self.read = 0;
            self.last_line.clear();
        }
        self.file = Some(file);
        self.version = Some(Version { length, written_by, batch, is_read: length <= self.read });
    }

    /// Whether `file` still has what was read. A JVM writes it anew each time that it is asked to.
    fn is_continued_by(&self, file: &File) -> bool {
        let mut found = vec![0; self.last_line.len()];
        file.read_exact_at(&mut found, self.read - self.last_line.len() as u64).is_ok()
            && found == self.last_line
    }

    /// Returns whether it got to the last whole line before `end`.
    fn read_lines(
        &mut self,
        mut file: &File,
        end: u64,
        written_by: u64,
        cx: &mut Context<'_>,
    ) -> io::Result<bool> {
        file.seek(SeekFrom::Start(self.read))?;
        let (mut file, mut line) = (BufReader::new(file.take(end - self.read)), Vec::new());
        while cx.state.perf_map_bytes > 0 {
            line.clear();
            let length = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            let is_whole = line.ends_with(b"\n");
            // A line that is still being written may have only the start of its name.
            if !is_whole && length < MAX_LINE_BYTES {
                return Ok(true);
            }
            if is_whole && self.last_line.last().is_none_or(|&byte| byte == b'\n') {
                if let Some((range, name)) = parse(&String::from_utf8_lossy(&line)) {
                    self.insert(range, name, written_by);
                }
            }
            self.read += length;
            cx.state.perf_map_bytes = cx.state.perf_map_bytes.saturating_sub(length);
            std::mem::swap(&mut self.last_line, &mut line);
        }
        Ok(false)
    }

    fn insert(&mut self, range: Range<u64>, name: &str, written_by: u64) {
        let replaced = self.names.overlapping(range.clone());
        let times =
            replaced.map(|old| if &*old.text == name { old.valid_from } else { written_by });
        let valid_from = times.max().unwrap_or(0);
        self.known.clear();
        self.names.insert(range.clone(), Name { text: name.into(), range, valid_from });
    }
}

/// The names in a whole map. Where it has several for an address, that has `None`.
pub(crate) fn unambiguous_names(file: File) -> Ranges<Option<Rc<str>>> {
    let (mut names, mut line) = (Ranges::<Option<Rc<str>>>::default(), Vec::new());
    let mut file = BufReader::new(file.take(MAX_BYTES));
    while file.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        if let Some((range, name)) = parse(&String::from_utf8_lossy(&line)) {
            let is_sole = names.overlapping(range.clone()).all(|old| old.as_deref() == Some(name));
            names.insert(range, is_sole.then(|| name.into()));
        }
        line.clear();
    }
    names
}

/// Reads `START SIZE name`, with the numbers in hexadecimal.
fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    fn number(text: &str) -> Option<(u64, &str)> {
        let (digits, rest) = text.trim_start().split_once([' ', '\t'])?;
        let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
        Some((u64::from_str_radix(digits, 16).ok()?, rest))
    }
    let (start, rest) = number(line.trim_start_matches('\u{feff}'))?;
    let (size, name) = number(rest)?;
    Some((start..start.checked_add(size)?, Some(name.trim()).filter(|name| !name.is_empty())?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_runtimes_spelling_gives_the_same_entry() {
        for line in ["1a0 20 f (x)\n", "0x01A0 0X20 f (x)\r\n", "\u{feff} 1a0\t 20  f (x) \n"] {
            assert_eq!(parse(line), Some((0x1a0..0x1c0, "f (x)")), "{line:?}");
        }
        for line in ["\n", "1a0 20\n", "1a0 20 \n", "g 1 f\n", "ffffffffffffffff 2 f\n"] {
            assert_eq!(parse(line), None, "{line:?}");
        }
    }
}
