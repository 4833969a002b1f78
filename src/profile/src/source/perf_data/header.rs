//! What a perf.data says of its events and its machine.
//!
//! A file has the events before its records and the "features" after them, so one that perf did not
//! finish has only the events. Pipe mode sends both as records.

use super::attr::Attr;
use super::fields::{before_nul, text, Fields};
use super::Error;
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_BUILD_ID_SIZE;
use linux_perf_data::linux_perf_event_reader::CpuMode;
use linux_perf_data::{Feature, FeatureSet};
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const MAGIC: &[u8] = b"PERFILE2";
const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
const FIRST_MAGIC: &[u8] = b"PERFFILE";
const PIPE_HEADER_BYTES: u64 = 16;
const FILE_HEADER_BYTES: u64 = 104;
/// An offset and a size.
const SECTION_BYTES: u64 = 16;

const MAX_ATTRS: usize = 8192;
/// An event has an id for each CPU and, with `-p`, for each thread.
const MAX_IDS: usize = 1 << 22;
const MAX_SECTION_BYTES: u64 = 128 << 20;
const MAX_COMMAND_WORDS: u32 = 256;

/// The features that are read. Others, such as the kernel's BTF, can be large.
const FEATURES: [Feature; 9] = [
    Feature::BUILD_ID,
    Feature::HOSTNAME,
    Feature::OSRELEASE,
    Feature::ARCH,
    Feature::NRCPUS,
    Feature::CMDLINE,
    Feature::EVENT_DESC,
    Feature::STAT,
    Feature::CLOCK_DATA,
];

/// Whether `start` is the start of a perf.data of any sort.
pub fn is_perf_data(start: &[u8]) -> bool {
    [MAGIC, BIG_ENDIAN_MAGIC, FIRST_MAGIC].iter().any(|magic| start.starts_with(magic))
}

/// Text that the file does not have is empty.
#[derive(Default)]
pub(super) struct Header {
    pub attrs: Vec<Attr>,
    /// The position in `attrs` of each id.
    pub ids: HashMap<u64, usize>,
    /// By path. `None` if the path has several.
    build_ids: HashMap<Vec<u8>, Option<Vec<u8>>>,
    pub hostname: String,
    pub release: String,
    pub arch: String,
    /// 0 if unknown.
    pub online_cpus: u32,
    pub command: Vec<String>,
    /// One moment, in nanoseconds since 1970 and on the records' clock.
    pub clock: Option<(u64, u64)>,
    /// Whether `perf stat record` wrote it.
    pub is_stat: bool,
    /// Whether perf was killed before it completed the file, or the file was cut since.
    pub is_unfinished: bool,
}

impl Header {
    /// The header, and where the records are.
    pub fn read(file: &File) -> Result<(Self, Range<u64>), Error> {
        let length = file.metadata()?.len();
        let read = |range: Range<u64>| match range.end - range.start {
            _ if range.end > length => Err(Error::BadHeader),
            size @ ..=MAX_SECTION_BYTES => {
                let mut bytes = vec![0; size as usize];
                file.read_exact_at(&mut bytes, range.start)?;
                Ok(bytes)
            }
            _ => Err(Error::TooLarge("128 MiB in one part of its header")),
        };
        let start = read(0..length.min(FILE_HEADER_BYTES))?;
        let mut fields = Fields(&start);
        match fields.bytes(8) {
            Some(MAGIC) => {}
            Some(BIG_ENDIAN_MAGIC) => {
                return Err(Error::Unsupported("it is from a big-endian machine; use perf for it"))
            }
            Some(FIRST_MAGIC) => {
                return Err(Error::Unsupported("it is from a perf before 3.4; use perf for it"))
            }
            _ => return Err(Error::NotPerfData),
        }
        let mut header = Self::default();
        if fields.u64() == Some(PIPE_HEADER_BYTES) {
            return Ok((header, PIPE_HEADER_BYTES..length));
        }

        let (entry_bytes, attrs, records, features) =
            file_header(&mut fields).ok_or(Error::BadHeader)?;
        let mut id_bytes = 0;
        for entry in read(attrs)?.chunks_exact(entry_bytes) {
            let (attr, ids) = entry.split_at(entry_bytes - SECTION_BYTES as usize);
            let attr = Attr::parse(&mut Fields(attr)).ok_or(Error::BadHeader)?;
            let ids = read(section(&mut Fields(ids)).ok_or(Error::BadHeader)?)?;
            // Sections can overlap, so distinct ids alone do not bound the work.
            id_bytes += ids.len();
            check_ids(id_bytes / 8)?;
            header.add_attr(attr, &ids)?;
        }
        if records.is_empty() || records.end > length {
            header.is_unfinished = true;
            return Ok((header, records.start.min(length)..length));
        }
        for (index, feature) in (0..).zip(features.iter()).filter(|it| FEATURES.contains(&it.1)) {
            let entry = records.end + index * SECTION_BYTES;
            let place = read(entry..entry + SECTION_BYTES);
            match place.and_then(|it| read(section(&mut Fields(&it)).ok_or(Error::BadHeader)?)) {
                Ok(bytes) => header.is_unfinished |= header.add_feature(feature, &bytes).is_none(),
                Err(Error::BadHeader) => header.is_unfinished = true,
                Err(error) => return Err(error),
            }
        }
        Ok((header, records))
    }

    pub fn add_attr(&mut self, attr: Attr, ids: &[u8]) -> Result<(), Error> {
        if self.attrs.len() == MAX_ATTRS {
            return Err(Error::TooLarge("8,192 events"));
        }
        check_ids(self.ids.len() + ids.len() / 8)?;
        let ids = ids.as_chunks().0.iter();
        self.ids.extend(ids.map(|&id| (u64::from_le_bytes(id), self.attrs.len())));
        self.attrs.push(attr);
        Ok(())
    }

    /// `None` if `bytes` make no sense.
    pub fn add_feature(&mut self, feature: Feature, bytes: &[u8]) -> Option<()> {
        let mut fields = Fields(bytes);
        match feature {
            Feature::BUILD_ID => {
                while !fields.0.is_empty() {
                    let (_, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
                    self.add_build_id(misc, fields.bytes(size.checked_sub(8)?.into())?)?;
                }
            }
            Feature::HOSTNAME => self.hostname = fields.string()?,
            Feature::OSRELEASE => self.release = fields.string()?,
            Feature::ARCH => self.arch = fields.string()?,
            Feature::NRCPUS => self.online_cpus = (fields.u64()? >> 32) as u32,
            Feature::CMDLINE => {
                let words = 0..fields.u32()?.min(MAX_COMMAND_WORDS);
                self.command = words.map(|_| fields.string()).collect::<Option<_>>()?;
            }
            Feature::EVENT_DESC => {
                let (count, attr_bytes) = (fields.u32()?, fields.u32()?);
                for attr in self.attrs.iter_mut().take(count as usize) {
                    fields.bytes(attr_bytes.into())?;
                    let ids = fields.u32()?;
                    attr.name = fields.string()?;
                    fields.words(ids.into())?;
                }
            }
            Feature::STAT => self.is_stat = true,
            Feature::CLOCK_DATA => {
                let (_version, _clock) = (fields.u32()?, fields.u32()?);
                self.clock = Some((fields.u64()?, fields.u64()?));
            }
            _ => {}
        }
        Some(())
    }

    pub fn add_build_id(&mut self, misc: u16, body: &[u8]) -> Option<()> {
        let mut fields = Fields(body);
        let (_pid, stored) = (fields.u32()?, fields.bytes(24)?);
        let mut id = &stored[..20];
        if misc & PERF_RECORD_MISC_BUILD_ID_SIZE != 0 {
            id = id.get(..stored[20].into())?;
        } else {
            // Before 5.11 perf padded a short id with zeros, and kept no length.
            while let Some(shorter) = id.strip_suffix(&[0; 4]) {
                id = shorter;
            }
        }
        if !matches!(CpuMode::from_misc(misc), CpuMode::GuestKernel | CpuMode::GuestUser) {
            let known = self.build_ids.entry(before_nul(fields.0).into());
            known.or_insert_with(|| Some(id.into())).take_if(|known| known != id);
        }
        Some(())
    }

    /// Names the events with this `config`, as pipe mode did before 3.12.
    pub fn add_event_type(&mut self, body: &[u8]) -> Option<()> {
        let mut fields = Fields(body);
        let config = fields.u64()?;
        let nameless = self.attrs.iter_mut().find(|it| it.name.is_empty() && it.has_config(config));
        nameless.into_iter().for_each(|attr| attr.name = text(fields.0));
        Some(())
    }

    pub fn update_event(&mut self, body: &[u8]) -> Option<()> {
        const NAME: u64 = 2;

        let mut fields = Fields(body);
        if let (NAME, Some(&attr)) = (fields.u64()?, self.ids.get(&fields.u64()?)) {
            self.attrs[attr].name = text(fields.0);
        }
        Some(())
    }

    /// That of the file that was at `path` when perf ended.
    pub fn build_id(&self, path: &[u8]) -> Option<&[u8]> {
        self.build_ids.get(path)?.as_deref().filter(|id| !id.is_empty())
    }
}

/// The size of an event's entry, where the events and the records are, and the features.
fn file_header(fields: &mut Fields<'_>) -> Option<(usize, Range<u64>, Range<u64>, FeatureSet)> {
    let entry_bytes = fields.u64().filter(|&it| it > SECTION_BYTES)?.try_into().ok()?;
    let (attrs, records, _event_types) = (section(fields)?, section(fields)?, section(fields)?);
    let features = FeatureSet([fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?]);
    Some((entry_bytes, attrs, records, features))
}

fn section(fields: &mut Fields<'_>) -> Option<Range<u64>> {
    let (offset, size) = (fields.u64()?, fields.u64()?);
    Some(offset..offset.checked_add(size)?)
}

fn check_ids(count: usize) -> Result<(), Error> {
    (count <= MAX_IDS).then_some(()).ok_or(Error::TooLarge("4,194,304 ids of events"))
}
