//! Names for generated code, from the `/tmp/perf-PID.map` that a JIT writes.

use super::catalog::Catalog;
use super::mapped_file::{modified, open_regular};
use super::procfs;
use super::ranges::Ranges;
use crate::model::{Frame, Id, Library};
use rustc_hash::FxHashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

const LIBRARY: &str = "[jit]";
/// A longer line is skipped.
const MAX_LINE_BYTES: u64 = 64 << 10;
/// File times come from a clock that may lag by a tick of the kernel's.
const CLOCK_LAG: i128 = 20_000_000;

pub(super) struct JitMap {
    paths: [String; 2],
    /// Anyone can write in `/tmp`, so the file must be root's, ours or the process's.
    owners: [u32; 3],
    /// An older file was left by an earlier process with the same id.
    began: i128,
    file: Option<BufReader<File>>,
    line: Vec<u8>,
    names: Ranges<Rc<str>>,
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
            line: Vec::new(),
            names: Ranges::default(),
            nameless: FxHashMap::default(),
            up_to_date: false,
        }
    }

    /// The file may have grown.
    pub fn expire(&mut self) {
        self.up_to_date = false;
    }

    pub fn frame(&mut self, address: u64, catalog: &mut Catalog) -> Id<Frame> {
        self.catch_up();
        let library = catalog.library(Library::new(LIBRARY));
        match self.names.get(address) {
            Some(name) => catalog.bare_frame(name.to_string(), library),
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
            let function = catalog.function(name.to_string(), library);
            catalog.writer.rename(frame, function);
            false
        });
    }

    fn catch_up(&mut self) {
        if std::mem::replace(&mut self.up_to_date, true) {
            return;
        }
        if self.file.is_none() {
            let mut files = self.paths.iter().filter_map(|path| open_regular(path.as_ref()));
            let trusted = |file: &File| {
                file.metadata().is_ok_and(|file| {
                    self.owners.contains(&file.uid()) && modified(&file) + CLOCK_LAG >= self.began
                })
            };
            self.file = files.find(trusted).map(BufReader::new);
        }
        let Some(file) = &mut self.file else { return };
        // A line that is still being written stays in `line` until its end arrives.
        while file.take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line).is_ok_and(|n| n > 0) {
            if self.line.ends_with(b"\n") {
                if let Some((range, name)) = parse(&String::from_utf8_lossy(&self.line)) {
                    self.names.insert(range, name.into());
                }
                self.line.clear();
            } else if self.line.len() as u64 >= MAX_LINE_BYTES {
                self.line.clear();
                let _ = file.skip_until(b'\n');
            }
        }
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
