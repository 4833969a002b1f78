//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT writes.

use super::catalog::Catalog;
use super::procfs;
use crate::model::{Frame, Id, Library};
use crate::ranges::Ranges;
use crate::regular_file::{modified, open_regular};
use crate::sink::Sink;
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::rc::Rc;

const LIBRARY: &str = "[jit]";
/// A longer line is skipped.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// File times come from a clock that may lag by a tick of the kernel's.
const CLOCK_LAG: i128 = 20_000_000;

/// What a reader must know of the names of generated code.
#[derive(Clone, Copy, Default)]
pub(super) struct Doubts {
    nameless: bool,
    reused: bool,
}

impl Doubts {
    pub fn and(self, other: Self) -> Self {
        Self { nameless: self.nameless || other.nameless, reused: self.reused || other.reused }
    }

    pub fn notes(self) -> impl Iterator<Item = String> {
        let nameless = self.nameless.then_some(
            "Some generated code has only addresses, because no whole line `START SIZE name` of \
             /tmp/perf-PID.map covers it. Runtimes write that file only when asked to.",
        );
        let reused = self.reused.then_some(
            "A JIT put several functions at one address, and its map does not say when. Samples \
             there have the latest name that was written when they were read, which may be wrong.",
        );
        nameless.into_iter().chain(reused).map(String::from)
    }
}

#[derive(Clone)]
struct Name {
    text: Rc<str>,
    /// Whether other code had some of its addresses before.
    is_reused: bool,
}

pub(super) struct JitMap {
    paths: [String; 2],
    /// Anyone can write in `/tmp`, so the file must be root's, ours or the process's.
    owners: [u32; 3],
    /// An older file was left by an earlier process with the same id.
    began: i128,
    file: Option<File>,
    /// How many of its bytes have been read. They end with `last_line`.
    read: u64,
    last_line: Vec<u8>,
    names: Ranges<Name>,
    sampled_reused: bool,
    /// The frames of addresses that had no name when they were seen.
    nameless: FxHashMap<u64, Id<Frame>>,
    up_to_date: bool,
}

impl JitMap {
    /// For a process that `began` at this many nanoseconds since 1970.
    pub fn new(pid: u32, began: i128) -> Self {
        let own_pid = procfs::own_pid(pid).unwrap_or(pid);
        let owner = fs::metadata(format!("/proc/{pid}")).map_or(0, |process| process.uid());
        Self {
            paths: [
                format!("/proc/{pid}/root/tmp/perf-{own_pid}.map"),
                format!("/tmp/perf-{pid}.map"),
            ],
            owners: [0, rustix::process::geteuid().as_raw(), owner],
            began,
            file: None,
            read: 0,
            last_line: Vec::new(),
            names: Ranges::default(),
            sampled_reused: false,
            nameless: FxHashMap::default(),
            up_to_date: false,
        }
    }

    pub fn doubts(&self) -> Doubts {
        Doubts { nameless: !self.nameless.is_empty(), reused: self.sampled_reused }
    }

    /// The file may have grown.
    pub fn expire(&mut self) {
        self.up_to_date = false;
    }

    pub fn frame(&mut self, address: u64, catalog: &mut Catalog) -> Id<Frame> {
        self.catch_up();
        let library = catalog.library(Library::new(LIBRARY));
        match self.names.get(address) {
            Some(name) => {
                self.sampled_reused |= name.is_reused;
                catalog.bare_frame(name.text.to_string(), library)
            }
            // The frame is not shared with other processes, so that it can be renamed.
            None => *self.nameless.entry(address).or_insert_with(|| {
                let function = catalog.function(format!("{address:#x}"), library);
                catalog.writer.frame(&Frame::new(function))
            }),
        }
    }

    /// Names the frames whose lines came late. Some runtimes write the file only as they exit.
    pub fn name_late(&mut self, catalog: &mut Catalog) {
        if self.nameless.is_empty() {
            return;
        }
        self.expire();
        self.catch_up();
        let library = catalog.library(Library::new(LIBRARY));
        self.nameless.retain(|&address, &mut frame| {
            let Some(name) = self.names.get(address) else { return true };
            self.sampled_reused |= name.is_reused;
            let function = catalog.function(name.text.to_string(), library);
            catalog.writer.rename(frame, function);
            false
        });
    }

    fn catch_up(&mut self) {
        if std::mem::replace(&mut self.up_to_date, true) {
            return;
        }
        let mut files = self.paths.iter().filter_map(|path| open_regular(path.as_ref()));
        let trusted = |file: &File| {
            file.metadata().is_ok_and(|file| {
                self.owners.contains(&file.uid()) && modified(&file) + CLOCK_LAG >= self.began
            })
        };
        // A file that has been deleted may still be written to.
        let Some(file) = files.find(trusted).or(self.file.take()) else { return };
        if !self.is_continued_by(&file) {
            self.read = 0;
            self.last_line.clear();
        }
        // After a failure, the next call goes on from the last whole line.
        let _ = self.read_lines(&file);
        self.file = Some(file);
    }

    /// Whether `file` still has what was read. A JVM writes it anew each time that it is asked to.
    fn is_continued_by(&self, file: &File) -> bool {
        let mut found = vec![0; self.last_line.len()];
        file.read_exact_at(&mut found, self.read - self.last_line.len() as u64).is_ok()
            && found == self.last_line
    }

    fn read_lines(&mut self, mut file: &File) -> io::Result<()> {
        file.seek(SeekFrom::Start(self.read))?;
        let (mut file, mut line) = (BufReader::new(file), Vec::new());
        loop {
            line.clear();
            let length = file.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            let is_whole = line.ends_with(b"\n");
            // A line that is still being written may have only the start of its name.
            if !is_whole && length < MAX_LINE_BYTES {
                return Ok(());
            }
            let began_here = self.last_line.last().is_none_or(|&byte| byte == b'\n');
            let text = String::from_utf8_lossy(&line);
            if let Some((range, name)) = parse(&text).filter(|_| is_whole && began_here) {
                self.insert(range, name);
            }
            self.read += length;
            std::mem::swap(&mut self.last_line, &mut line);
        }
    }

    fn insert(&mut self, range: Range<u64>, name: &str) {
        let is_reused =
            self.names.overlapping(range.clone()).any(|old| &*old.text != name || old.is_reused);
        self.names.insert(range, Name { text: name.into(), is_reused });
    }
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
