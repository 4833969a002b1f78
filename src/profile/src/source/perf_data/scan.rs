//! The first pass over the records: what must be known before any is symbolized.

use super::attr::Attr;
use super::fields::{text, Fields};
use super::framing::RawRecord;
use super::header::Header;
use super::kernel::KernelLayout;
use super::order::Chunks;
use super::part::Part;
use super::record::{Body, Record};
use super::{zstd, Error};
use crate::source::LostStretches;
use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::{Feature, UserRecordType};
use perfmon::buffer::{FileId, Mapping};
use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::rc::Rc;
use zerocopy::little_endian::U64;

/// Samples that each copy 64 KiB of the same stack compress about a thousandfold.
const MAX_EXPANSION: u64 = 8192;
/// A real record has a time of its own, which alone takes a byte or two.
const MAX_RECORDS_A_BYTE: u64 = 2;
/// As many as a recording can number.
const MAX_CPUS: u32 = 1 << 16;
/// perf's own types of record end here, as of Linux 6.19.
const LAST_USER_TYPE: u32 = 86;

/// What the records say of one event.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub samples: u64,
    /// Whether another event's samples have its count.
    pub is_read: bool,
    /// Samples that found no room. perf asks the kernel for this at the end, from Linux 6.0 on.
    pub lost: u64,
    /// Samples that the PMU dropped.
    pub dropped: u64,
}

#[derive(Default)]
pub(super) struct Scan {
    pub header: Header,
    pub parts: Vec<Chunks>,
    /// One for each event.
    pub tallies: Vec<Tally>,
    /// The first and last times, on the records' clock.
    pub times: Option<(u64, u64)>,
    pub kernel: KernelLayout,
    /// The processes that perf found already running.
    pub running: BTreeSet<u32>,
    /// By path: the inode and its generation. `None` if several files were mapped from there.
    inodes: HashMap<Vec<u8>, Option<(u64, u64)>>,
    /// Paths, by id.
    pub cgroups: HashMap<u64, Rc<str>>,
    /// By cookie.
    pub deferred_chains: HashMap<u64, Vec<U64>>,
    pub lost_records: u64,
    pub lost_stretches: LostStretches,
    pub throttles: u64,
    pub switches: u64,
    /// Whether they are of whole CPUs, and not of a task.
    pub has_switches_of_cpus: bool,
    pub guest_samples: u64,
    pub unknown_records: u64,
    /// perf's number for the hardware trace that the file has, and its size in bytes.
    pub trace: Option<(u32, u64)>,
    pub is_cut_short: bool,
    /// Where the first damage is, in words.
    pub damage: Option<String>,
    /// The size of the compressed records of the part in hand.
    compressed_bytes: u64,
}

impl Scan {
    pub fn new(header: Header, files: Vec<Part>) -> Result<Self, Error> {
        let mut scan = Self { header, ..Self::default() };
        for file in files {
            scan.compressed_bytes = 0;
            scan.add_part(file.clone())?;
            if scan.compressed_bytes > 0 {
                scan.add_part(Part { is_compressed: true, ..file })?;
            }
        }
        scan.tallies.resize(scan.header.attrs.len(), Tally::default());
        match (scan.header.attrs.is_empty(), scan.header.is_stat) {
            (true, _) => Err(Error::BadHeader),
            (_, true) => Err(Error::Unsupported(
                "it has the counts of `perf stat record`, and no samples; `perf stat report` prints them",
            )),
            _ => Ok(scan),
        }
    }

    fn add_part(&mut self, part: Part) -> Result<(), Error> {
        let (mut records, mut chunks) = (part.records(), Chunks::new(part.clone()));
        // The first few records have nothing to be compressed against, but may be all alike.
        let allowance = self.compressed_bytes + (32 << 10);
        for count in 0.. {
            let position = records.position;
            let is_bomb =
                position / MAX_EXPANSION > allowance || count / MAX_RECORDS_A_BYTE > allowance;
            if part.is_compressed && is_bomb {
                return Err(Error::TooLarge("8 KiB or 2 records for each compressed byte"));
            }
            let flaw = match records.next() {
                Ok(None) => break,
                Ok(Some(raw)) => match self.add(raw)? {
                    Some(time) => {
                        chunks.add(position, time);
                        continue;
                    }
                    None => ErrorKind::InvalidData.into(),
                },
                Err(flaw) => flaw,
            };
            match flaw.kind() {
                ErrorKind::UnexpectedEof => self.is_cut_short = true,
                ErrorKind::InvalidData => {
                    self.damage.get_or_insert_with(|| match part.is_compressed {
                        true => format!("{position} of its decompressed records"),
                        false => (part.bytes.start + position).to_string(),
                    });
                }
                _ => return Err(flaw.into()),
            }
            break;
        }
        self.parts.push(chunks);
        Ok(())
    }

    /// The time of `raw`, if it is one that the second pass needs.
    pub fn time_of(&self, raw: RawRecord<'_>) -> Option<u64> {
        raw.kind.is_builtin_type().then(|| self.ordered(&Record::parse(raw, &self.header)?))?
    }

    fn ordered(&self, record: &Record<'_>) -> Option<u64> {
        let is_needed = match record.body {
            Body::Sample(_) => record.attr.is_some_and(|it| !self.header.attrs[it].is_bpf_output()),
            Body::Mapping(..) | Body::Thread(_) | Body::Switch(_) | Body::Lost { .. } => true,
            _ => false,
        };
        is_needed.then_some(record.time)
    }

    /// Gives what [`time_of`](Self::time_of) does, unless `raw` makes no sense.
    fn add(&mut self, raw: RawRecord<'_>) -> Result<Option<Option<u64>>, Error> {
        if raw.user_type() == Some(UserRecordType::PERF_HEADER_ATTR) {
            let mut fields = Fields(raw.body);
            let Some(attr) = Attr::parse(&mut fields) else { return Ok(None) };
            return self.header.add_attr(attr, fields.0).map(|()| Some(None));
        }
        if raw.kind.is_user_type() {
            return Ok(self.add_perfs_own(raw).map(|()| None));
        }
        let Some(record) = Record::parse(raw, &self.header) else { return Ok(None) };
        if matches!(&record.body, Body::Sample(sample) if sample.cpu >= MAX_CPUS)
            || matches!(&record.body, Body::Switch(switch) if switch.cpu >= MAX_CPUS)
        {
            return Ok(None);
        }
        self.has_switches_of_cpus |= raw.kind == RecordType::SWITCH_CPU_WIDE;
        let time = self.ordered(&record);
        if let Some(time @ 1..) = time {
            let (first, last) = self.times.unwrap_or((time, time));
            self.times = Some((first.min(time), last.max(time)));
        }
        self.add_kernels(record);
        Ok(Some(time))
    }

    fn add_perfs_own(&mut self, raw: RawRecord<'_>) -> Option<()> {
        let mut fields = Fields(raw.body);
        match raw.user_type()? {
            UserRecordType::PERF_HEADER_FEATURE => {
                let feature = Feature(fields.u64()?.try_into().ok()?);
                self.header.add_feature(feature, fields.0)?;
            }
            UserRecordType::PERF_HEADER_BUILD_ID => self.header.add_build_id(raw.misc, raw.body)?,
            UserRecordType::PERF_HEADER_EVENT_TYPE => self.header.add_event_type(raw.body)?,
            UserRecordType::PERF_EVENT_UPDATE => self.header.update_event(raw.body)?,
            UserRecordType::PERF_AUXTRACE_INFO => {
                self.trace.get_or_insert_default().0 = fields.u32()?
            }
            UserRecordType::PERF_AUXTRACE => {
                self.trace.get_or_insert_default().1 += raw.trailing_bytes()?;
            }
            UserRecordType::PERF_COMPRESSED | UserRecordType::PERF_COMPRESSED2 => {
                self.compressed_bytes += zstd::payload(raw)?.len() as u64;
            }
            _ => self.unknown_records += u64::from(raw.kind.0 > LAST_USER_TYPE),
        }
        Some(())
    }

    fn add_kernels(&mut self, Record { time, attr, body }: Record<'_>) {
        self.tallies.resize(self.header.attrs.len(), Tally::default());
        let tally = &mut self.tallies[attr.unwrap_or(0)];
        let add = |sum: &mut u64, count| *sum = sum.saturating_add(count);
        match body {
            Body::Sample(sample) => {
                tally.samples += 1;
                self.lost_stretches.kept(sample.cpu, time);
                self.guest_samples += u64::from(sample.in_guest);
                for attr in sample.counters().filter_map(|(id, _)| self.header.ids.get(&id)) {
                    self.tallies[*attr].is_read = true;
                }
            }
            Body::Mapping(mapping, generation) => self.add_inode(&mapping, generation),
            Body::KernelMapping(mapping) => self.kernel.add_mapping(&mapping, &self.header),
            Body::KernelSymbol { start, length, name } => {
                self.kernel.add_symbol(start, length, name)
            }
            Body::Thread(thread) if time == 0 => _ = self.running.insert(thread.pid),
            Body::Cgroup { id, path } => _ = self.cgroups.insert(id, text(path).into()),
            Body::Switch(_) => self.switches += 1,
            Body::DeferredChain { cookie, addresses } => {
                self.deferred_chains.insert(cookie, addresses.into());
            }
            Body::Lost { count, cpu } => {
                add(&mut self.lost_records, count);
                if cpu < MAX_CPUS {
                    self.lost_stretches.lost(cpu, time, count);
                }
            }
            Body::LostSamples(count) if time == 0 && self.times.is_some() => {
                add(&mut tally.lost, count)
            }
            Body::LostSamples(count) => add(&mut tally.dropped, count),
            Body::Throttle => self.throttles += 1,
            Body::Unknown => self.unknown_records += 1,
            Body::Thread(_) | Body::Irrelevant => {}
        }
    }

    fn add_inode(&mut self, mapping: &Mapping<'_>, generation: u64) {
        let FileId::Inode { inode: inode @ 1.., .. } = mapping.file else { return };
        let known = self.inodes.entry(mapping.path.into()).or_insert(Some((inode, generation)));
        // What perf reads from `/proc` has no generation.
        *known = known
            .filter(|&(it, of)| it == inode && (of == generation || of.min(generation) == 0))
            .map(|(_, of)| (inode, of.max(generation)));
    }

    /// That of the inode at `path`, if the kernel told it and only one file was mapped from there.
    pub fn generation(&self, path: &[u8]) -> Option<u64> {
        self.inodes.get(path)?.map(|(_, generation)| generation).filter(|&it| it != 0)
    }

    /// The build id of the file at `path`. perf reads one for each path when it ends, so that is no
    /// proof if several files were mapped from there, as in a rebuild or in two containers.
    pub fn build_id(&self, path: &[u8]) -> Option<&[u8]> {
        self.header.build_id(path).filter(|_| self.inodes.get(path) != Some(&None))
    }

    /// When the recording began, on the records' clock.
    pub fn origin(&self) -> u64 {
        self.times.map_or(0, |(first, _)| first)
    }

    pub fn duration(&self) -> u64 {
        self.times.map_or(0, |(first, last)| last - first)
    }
}
