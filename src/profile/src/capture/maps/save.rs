//! Follows every process's mappings while a spec runs, in a second session that takes no samples.

use super::file::{FileState, Kernel, MappedFile, Maps, Text, What, SUFFIX};
use super::log::{Log, Numbered, ReportedFile};
use crate::elf;
use crate::model::build_id_to_hex;
use crate::source::live::{LiveHost, Origin};
use crate::source::{original_path, Host, Stamp};
use perfmon::buffer::{FileId, Mapping};
use perfmon::linux::{parse_events, Rate, Scope, Setup, Stream};
use perfmon::tool::Observer;
use perfmon::{Merged, Reader, Record, Refusal};
use perfmon_abi::extended::ExtendedController;
use perfmon_linux::system;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::error::Error;
use std::io::{self, BufRead, Write};
use std::path::Path;
use std::time::{Duration, Instant};

/// Each flush wakes this process, which the capture then measures too.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
/// Room on each CPU for the records of some 5,000 new programs in one interval.
const BUFFER_PAGES: u32 = 2048;
/// How often the processes are listed, to find those that were forked while others were read.
const LISTINGS: usize = 3;

type Connect<'a> = Box<dyn Fn() -> Result<Box<dyn ExtendedController>, Refusal> + 'a>;

/// Saves `PREFIX.maps.json` beside a capture, from which [`read`](crate::capture::read) names its
/// addresses.
pub struct MapsSaver<'a> {
    connect: Connect<'a>,
    tracker: Option<Tracker>,
}

impl<'a> MapsSaver<'a> {
    /// It calls `connect` only for a spec that saves addresses.
    pub fn new(connect: impl Fn() -> Result<Box<dyn ExtendedController>, Refusal> + 'a) -> Self {
        Self { connect: Box::new(connect), tracker: None }
    }
}

impl Observer for MapsSaver<'_> {
    fn begin(&mut self) -> Result<(), Refusal> {
        self.tracker = Some(Tracker::start((self.connect)()?)?);
        Ok(())
    }

    fn wait(&mut self, duration: Duration) {
        let end = Instant::now() + duration;
        while end.saturating_duration_since(Instant::now()) > FLUSH_INTERVAL {
            std::thread::sleep(FLUSH_INTERVAL);
            self.tracker.iter_mut().for_each(Tracker::flush);
        }
        std::thread::sleep(end.saturating_duration_since(Instant::now()));
    }

    fn save(&mut self, readers: &[Reader<'_>], prefix: &Path) -> Result<(), String> {
        let Some(tracker) = &mut self.tracker else { return Ok(()) };
        let mut path = prefix.as_os_str().to_owned();
        path.push(SUFFIX);
        write(path.as_ref(), tracker.end_iteration(readers))
            .map_err(|error| format!("cannot write to {}: {error}", path.display()))
    }
}

/// Only its owner may read it, since it tells where the kernel and others' programs are in memory.
/// So it takes neither the owner nor the mode of an earlier file.
fn write(path: &Path, maps: &Maps) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.with_file_name("."))?;
    file.write_all(&serde_json::to_vec(maps)?)?;
    Ok(file.persist(path).map(drop)?)
}

struct Tracker {
    stream: Stream,
    origin: Origin,
    host: LiveHost,
    modules: String,
    log: Log,
    /// Those that were sampled, and their ancestors.
    pids: FxHashSet<u32>,
    kernel_addresses: BTreeSet<u64>,
    files: Numbered<MappedFile>,
    /// The build id of each file that has been read.
    build_ids: FxHashMap<Stamp, Vec<u8>>,
    maps: Maps,
}

impl Tracker {
    fn start(controller: Box<dyn ExtendedController>) -> Result<Self, Refusal> {
        // Only a sampled plan has mapping records, and this event never occurs.
        let mut setup = Setup::new(parse_events(&["dummy:u"])?, Scope::System);
        setup.events[0].rate = Rate::Period(1);
        setup.buffer_pages = Some(BUFFER_PAGES);
        let mut stream = Stream::new(controller);
        stream.stage(&setup)?;
        let origin = Origin::now();
        stream.start()?;

        let host = LiveHost::new(origin);
        let mut log = Log { changes: Vec::new(), files: Numbered::new() };
        let mut listed = FxHashSet::default();
        for _ in 0..LISTINGS {
            let new = host.processes().into_iter().chain([0]).filter(|&pid| listed.insert(pid));
            new.for_each(|pid| log.add_running(pid, &host));
        }
        Ok(Self {
            stream,
            origin,
            modules: host.kernel_modules(),
            host,
            log,
            pids: FxHashSet::default(),
            kernel_addresses: BTreeSet::new(),
            files: Numbered::new(),
            build_ids: FxHashMap::default(),
            maps: Maps::default(),
        })
    }

    /// A failure costs names, which the file then says, and must not cost the capture.
    fn flush(&mut self) {
        let since = std::mem::replace(&mut self.maps.until, system::now());
        if self.try_flush().is_err() {
            self.log.add(since, 0, What::Lost);
        }
    }

    fn try_flush(&mut self) -> Result<(), Box<dyn Error>> {
        let readers = self.stream.flush()?.readers().collect::<Result<Vec<_>, _>>()?;
        for entry in Merged::new(readers) {
            let entry = entry?;
            self.log.add_record(entry.time.max(0) as u64, entry.record);
        }
        Ok(())
    }

    fn end_iteration(&mut self, readers: &[Reader<'_>]) -> &Maps {
        self.flush();
        let mut stop = 0;
        for entry in readers.iter().cloned().flat_map(|reader| reader.map_while(Result::ok)) {
            stop = stop.max(entry.time.max(0) as u64);
            let mut add = |aspace: u64, address: u64| {
                self.pids.insert(aspace as u32);
                self.kernel_addresses.extend(Some(address).filter(|it| it >> 63 == 1));
            };
            match entry.record {
                Record::Pc { aspace, pc, .. } => add(aspace, pc),
                Record::LastBranch { aspace, branches, .. } => {
                    branches.iter().flat_map(|it| [it.from, it.to]).for_each(|it| add(aspace, it));
                }
                _ => {}
            }
        }
        if self.maps.first_stop == 0 {
            self.maps.first_stop = stop;
        }

        for mut change in self.log.take_changes_of(&mut self.pids) {
            if let What::Map { start, length, offset, file } = &mut change.what {
                *file = self.identify(change.ticks, change.pid, [*start, *length, *offset], *file);
            }
            self.maps.changes.push(change);
        }
        self.maps.changes.sort_by_key(|change| change.ticks);
        self.maps.files.clone_from(&self.files.values);
        self.maps.kernel = self.kernel();
        &self.maps
    }

    /// The number in `self.files` of the file that was mapped at `ticks`, as the log's file `reported`.
    fn identify(&mut self, ticks: u64, pid: u32, place: [u64; 3], reported: usize) -> usize {
        let ([start, length, offset], reported) = (place, &self.log.files.values[reported]);
        let (ReportedFile { path, build_id, .. }, (major, minor, inode)) =
            (reported, reported.inode);
        let file = match &build_id[..] {
            [] => FileId::Inode { major, minor, inode },
            id => FileId::BuildId(id),
        };
        let mapping = Mapping { pid, start, length, offset, file, path };
        let has_file = inode != 0 || !build_id.is_empty();
        let time = self.origin.since(ticks);
        let found =
            has_file.then(|| self.host.mapped_file(&mapping, time, &mut std::iter::empty()));
        let proved = found.flatten().and_then(|found| {
            let file = found.open()?;
            let state = FileState::of(&file.metadata().ok()?);
            let own = self.build_ids.entry(found.stamp).or_insert_with(|| elf::build_id(file));
            (build_id.is_empty() || build_id == own).then(|| (own.clone(), state))
        });
        let (own_id, state) = proved.unzip();
        let build_id = build_id_to_hex(own_id.as_ref().unwrap_or(build_id));
        let path = Text::new(original_path(path));
        self.files.number(MappedFile { path, build_id, state })
    }

    fn kernel(&self) -> Kernel {
        let modules_changed = self.host.kernel_modules() != self.modules;
        let list = self.kernel_addresses.first().and_then(|_| self.host.kernel_symbols());
        let lines = list.into_iter().flat_map(BufRead::lines).map_while(Result::ok);
        let lines = lines.filter(|line| !(modules_changed && line.ends_with(']')));
        let symbols = lines_around(&self.kernel_addresses, lines);
        Kernel { build_id: build_id_to_hex(&self.host.kernel_build_id()), symbols, modules_changed }
    }
}

/// Of the lines of `/proc/kallsyms`, the last at or before each address, and the next, which ends it.
fn lines_around(addresses: &BTreeSet<u64>, lines: impl Iterator<Item = String>) -> Vec<String> {
    let start = |line: &str| u64::from_str_radix(line.split(' ').next()?, 16).ok();
    // An address that this user may not see reads as 0.
    let mut lines: Vec<_> =
        lines.filter_map(|line| Some((start(&line).filter(|&it| it != 0)?, line))).collect();
    lines.sort_by_key(|line| line.0);
    let next = addresses.iter().map(|&address| lines.partition_point(|line| line.0 <= address));
    let kept: BTreeSet<_> = next.flat_map(|next| [next.saturating_sub(1), next]).collect();
    kept.into_iter().filter_map(|index| Some(lines.get(index)?.1.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_symbols_around_each_address_are_kept() {
        let list = "0 A hidden\n50 T _stext\n50 T a\n60 t b\n70 t c\n80 t d\n90 t e\n10 t f\t[m]\n20 t g\t[m]";
        let kept = lines_around(&[0x11, 0x50, 0x8f].into(), list.lines().map(String::from));
        assert_eq!(kept, ["10 t f\t[m]", "20 t g\t[m]", "50 T a", "60 t b", "80 t d", "90 t e"]);
    }
}
