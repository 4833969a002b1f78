//! The kernel's records, as values.

use super::fields::{before_nul, Fields};
use super::framing::RawRecord;
use super::header::Header;
use super::sample::Sample;
use linux_perf_data::linux_perf_event_reader::constants::*;
use linux_perf_data::linux_perf_event_reader::{
    ContextSwitchRecord, CpuMode, EventRecord, RawEventRecord, RecordType, TaskWasPreempted,
};
use perfmon::buffer::{FileId, Mapping, Thread, ThreadChange};
use zerocopy::little_endian::U64;

const CALLCHAIN_DEFERRED: RecordType = RecordType(22);
/// Marks samples that the user's own `--filter` dropped.
const MISC_LOST_TO_FILTER: u16 = 1 << 15;
const PROT_EXEC: u32 = 4;

pub(super) struct Record<'a> {
    /// 0 if it has none. Records that perf makes up, of what was already running, have none.
    pub time: u64,
    /// The position of its event, unless its id is unknown.
    pub attr: Option<usize>,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    Sample(Sample<'a>),
    /// With the generation of its inode, or 0.
    Mapping(Mapping<'a>, u64),
    /// The kernel itself, or a module.
    KernelMapping(Mapping<'a>),
    /// A BPF program, or other code that the kernel generated.
    KernelSymbol {
        start: u64,
        length: u32,
        name: &'a [u8],
    },
    Thread(Thread<'a>),
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    Switch(Switch),
    DeferredChain {
        cookie: u64,
        addresses: &'a [U64],
    },
    /// So many records, of any sort, found no room.
    Lost {
        count: u64,
        cpu: u32,
    },
    /// So many samples of the record's event were lost.
    LostSamples(u64),
    Throttle,
    /// It is known, and says nothing that a profile holds.
    Irrelevant,
    Unknown,
}

/// A thread left a CPU, or came to one.
#[derive(Clone, Copy)]
pub(super) struct Switch {
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub is_out: bool,
    pub is_preempted: bool,
}

impl<'a> Record<'a> {
    /// `None` if it makes no sense.
    pub fn parse(raw: RawRecord<'a>, header: &Header) -> Option<Self> {
        let RawRecord { kind, misc, body } = raw;
        let as_of = |attr: usize| {
            Some(RawEventRecord::new(kind, misc, body.into(), header.attrs.get(attr)?.layout))
        };
        // perf sees to it that every event has its id in the same place.
        let attr = match as_of(0)?.id() {
            Some(id @ 1..) if header.attrs.len() > 1 => header.ids.get(&id).copied(),
            _ => Some(0),
        };
        let record = as_of(attr.unwrap_or(0))?;
        let mut fields = Fields(body);
        let body = match kind {
            RecordType::SAMPLE => match attr {
                Some(attr) => Body::Sample(Sample::parse(body, misc, &header.attrs[attr])?),
                None => Body::Unknown,
            },
            RecordType::MMAP | RecordType::MMAP2 => mapping(raw)?,
            RecordType::COMM => {
                let (pid, tid, name) = (fields.u32()?, fields.u32()?, before_nul(fields.0));
                let is_exec = misc & PERF_RECORD_MISC_COMM_EXEC != 0;
                let change = if is_exec { ThreadChange::Exec } else { ThreadChange::Named }(name);
                Body::Thread(Thread { pid, tid, change })
            }
            RecordType::KSYMBOL => {
                let (start, length, _type_and_flags) =
                    (fields.u64()?, fields.u32()?, fields.u32()?);
                Body::KernelSymbol { start, length, name: before_nul(fields.0) }
            }
            RecordType::CGROUP => Body::Cgroup { id: fields.u64()?, path: fields.0 },
            RecordType::LOST_SAMPLES if misc & MISC_LOST_TO_FILTER != 0 => Body::Irrelevant,
            RecordType::LOST_SAMPLES => Body::LostSamples(fields.u64()?),
            CALLCHAIN_DEFERRED => {
                let (cookie, length) = (fields.u64()?, fields.u64()?);
                Body::DeferredChain { cookie, addresses: fields.words(length)? }
            }
            _ if kind > CALLCHAIN_DEFERRED => Body::Unknown,
            _ => simple(&record)?,
        };
        // perf takes the largest time to mean none, as it does 0.
        let time = record.timestamp().filter(|&time| time != u64::MAX).unwrap_or(0);
        Some(Self { time, attr, body })
    }
}

/// The records that borrow nothing.
fn simple(record: &RawEventRecord<'_>) -> Option<Body<'static>> {
    let common = record.common_data().ok()?;
    let cpu = common.cpu.unwrap_or(0);
    let thread =
        |pid, tid, change| Body::Thread(Thread { pid: pid as u32, tid: tid as u32, change });
    Some(match record.parse().ok()? {
        // perf makes one up for each thread that was already running, then sends its name and maps.
        EventRecord::Fork(fork) if fork.timestamp == 0 => Body::Irrelevant,
        EventRecord::Fork(fork) => {
            let (parent_pid, parent_tid) = (fork.ppid as u32, fork.ptid as u32);
            thread(fork.pid, fork.tid, ThreadChange::Started { parent_pid, parent_tid })
        }
        EventRecord::Exit(exit) => thread(exit.pid, exit.tid, ThreadChange::Exited),
        EventRecord::Lost(lost) => Body::Lost { count: lost.count, cpu },
        EventRecord::Throttle(_) => Body::Throttle,
        EventRecord::ContextSwitch(switch) => {
            let (is_out, is_preempted) = match switch {
                ContextSwitchRecord::In { .. } => (false, false),
                ContextSwitchRecord::Out { preempted, .. } => {
                    (true, preempted == TaskWasPreempted::Yes)
                }
            };
            let [pid, tid] = [common.pid, common.tid].map(|id| id.unwrap_or(0) as u32);
            Body::Switch(Switch { pid, tid, cpu, is_out, is_preempted })
        }
        _ => Body::Irrelevant,
    })
}

/// `linux-perf-data` panics at a build id's length if that is too large.
fn mapping(RawRecord { kind, misc, body }: RawRecord<'_>) -> Option<Body<'_>> {
    let mut fields = Fields(body);
    let (pid, _tid) = (fields.u32()?, fields.u32()?);
    let (start, length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let (mut file, mut generation) = (FileId::Inode { major: 0, minor: 0, inode: 0 }, 0);
    let mut is_code = misc & PERF_RECORD_MISC_MMAP_DATA == 0;
    if kind == RecordType::MMAP2 {
        let mut id = Fields(fields.bytes(24)?);
        if misc & PERF_RECORD_MISC_MMAP_BUILD_ID == 0 {
            file = FileId::Inode { major: id.u32()?, minor: id.u32()?, inode: id.u64()? };
            generation = id.u64()?;
        } else if let length @ 1.. = id.u32()? as u8 {
            file = FileId::BuildId(id.bytes(length.into())?);
        }
        let (protection, _flags) = (fields.u32()?, fields.u32()?);
        // Kernels before 3.16 left the protection out.
        is_code &= protection == 0 || protection & PROT_EXEC != 0;
    }
    let mapping = Mapping { pid, start, length, offset, file, path: before_nul(fields.0) };
    Some(match CpuMode::from_misc(misc) {
        CpuMode::Kernel => Body::KernelMapping(mapping),
        CpuMode::User | CpuMode::Unknown if is_code => Body::Mapping(mapping, generation),
        _ => Body::Irrelevant,
    })
}
