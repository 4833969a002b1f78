//! Entries into private parsers, for this project's fuzzer. They are no part of the API.

pub use crate::elf::fuzzing::*;
pub use crate::symbolize::fuzz_jitdump as jitdump;

use crate::model::{Attribution, Event, Facts, Profile};
use crate::source::{Batch, Host, Location, PerfMapFinder, Record, Sample};
use crate::symbolize::Symbolizer;
use perfmon::buffer::{FileId, Mapping, Thread, ThreadChange};
use std::fs::{self, File};
use std::path::Path;

struct WithPerfMap<'a>(&'a Path, u64);

impl Host for WithPerfMap<'_> {
    fn perf_map(&self, _: u32, _: Option<u64>) -> Option<PerfMapFinder> {
        let (path, written_by) = (self.0.to_owned(), self.1);
        Some(Box::new(move || Some((File::open(&path).ok()?, written_by))))
    }
}

/// Writes each of `versions` in turn to `path`, the perf map of a process that is then sampled at
/// every address below 256. Gives the names of all the samples. The first are before the map's time.
pub fn perf_map(path: &Path, versions: &[&[u8]]) -> Vec<String> {
    let host = WithPerfMap(path, 1);
    let events = vec![Event::new("e", "", Attribution::Sampled)];
    let mut symbolizer =
        Symbolizer::new(Profile::new(Facts { events, ..Facts::default() }), 0, &host);
    let file = FileId::Inode { major: 0, minor: 0, inode: 0 };
    let mut batch = Batch::default();
    batch.push(0, Record::Thread(Thread { pid: 1, tid: 1, change: ThreadChange::Exec(b"") }));
    batch.push(
        0,
        Record::Mapping(Mapping { pid: 1, start: 0, length: 256, offset: 0, file, path: b"" }),
    );
    for (time, version) in (0..).zip(versions) {
        fs::write(path, version).unwrap();
        for address in 0..256 {
            batch.push_sample(time, Sample::new(0, 1, 1, 0, Location::Pc(address)), &[1]);
        }
        symbolizer.add(&std::mem::take(&mut batch), &host);
    }
    symbolizer.finish(&host);
    let profile = symbolizer.into_sink();
    let frames =
        profile.samples().map(|(sample, _)| profile.frames[profile.stacks[sample.stack].frame]);
    frames.map(|frame| profile.functions[frame.function].name.clone()).collect()
}
