//! Bytes to records. No input makes this panic.

use super::layout::{self, Prefix};
use super::record::*;
use super::{SleepReason, Sleeper, Switch, ThreadState, VERSION_UPSTREAM};
use crate::EventId;
use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, Immutable, KnownLayout};

/// Why bytes are not a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Damage {
    /// The bytes end inside it.
    #[error("the record is cut short")]
    CutShort,
    /// Its type does not exist in the buffer's version.
    #[error("{0} is not a record type")]
    UnknownType(u8),
    /// It claims more than [`Branches::MAX`] branches.
    #[error("the record claims {0} branches, and at most 32 are possible")]
    TooManyBranches(u32),
    /// Its size is too small or not a multiple of 4.
    #[error("{0} bytes is not a possible record size")]
    BadSize(u32),
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn one<T: FromBytes + KnownLayout + Immutable>(&mut self) -> Result<&'a T, Damage> {
        let (value, rest) = T::ref_from_prefix(self.0).map_err(|_| Damage::CutShort)?;
        self.0 = rest;
        Ok(value)
    }

    #[inline]
    fn many<T: FromBytes + Immutable>(&mut self, count: u32) -> Result<&'a [T], Damage> {
        let (values, rest) = <[T]>::ref_from_prefix_with_elems(self.0, count as usize)
            .map_err(|_| Damage::CutShort)?;
        self.0 = rest;
        Ok(values)
    }

    #[inline]
    fn word(&mut self) -> Result<u64, Damage> {
        Ok(self.one::<U64>()?.get())
    }
}

impl<'a> Record<'a> {
    /// The record at the start of `bytes`, in a buffer of `version`, and its size.
    // If not inlined, this function returns a large record through memory, which halves a reader's speed.
    #[inline(always)]
    pub fn decode(bytes: &'a [u8], version: u16) -> Result<(Self, usize), Damage> {
        let mut fields = Fields(bytes);
        let prefix = fields.one::<Prefix>()?;
        let event = EventId(prefix.event.get());
        let record = match prefix.kind {
            layout::TIME => Self::Time { ticks: fields.one::<I64>()?.get() },
            layout::TICK => Self::Tick { event },
            layout::COUNT => Self::Count { event, count: fields.word()? },
            layout::VALUE => Self::Value { event, value: fields.word()? },
            layout::PC => Self::Pc { event, aspace: fields.word()?, pc: fields.word()? },
            layout::LAST_BRANCH => {
                let count = fields.one::<U32>()?.get();
                if count as usize > Branches::MAX {
                    return Err(Damage::TooManyBranches(count));
                }
                let aspace = fields.word()?;
                Self::LastBranch { event, aspace, branches: Branches(fields.many(count)?) }
            }
            layout::FIRST_SIZED.. if version != VERSION_UPSTREAM => {
                let size = fields.one::<U32>()?.get();
                let body_size = (size.checked_sub(layout::SIZED_PREFIX_BYTES as u32))
                    .filter(|body_size| body_size % 4 == 0)
                    .ok_or(Damage::BadSize(size))?;
                decode_sized(prefix, Fields(fields.many(body_size)?))?
            }
            kind => return Err(Damage::UnknownType(kind)),
        };
        Ok((record, bytes.len() - fields.0.len()))
    }
}

/// Bytes past the known fields are ignored, so that a later release can append some.
#[inline]
fn decode_sized<'a>(prefix: &Prefix, mut body: Fields<'a>) -> Result<Record<'a>, Damage> {
    let event = EventId(prefix.event.get());
    let unknown = Record::Unknown { kind: prefix.kind };
    Ok(match prefix.kind {
        layout::READING => {
            let fixed = body.one::<layout::Reading>()?;
            Record::Reading(Reading {
                event,
                part: fixed.part.get() as u16,
                on_cpu: prefix.flags & layout::READING_NO_CPU == 0,
                family: fixed.root_thread.get(),
                exited_thread: fixed.exited_thread.get(),
                value: fixed.value.get(),
                enabled: fixed.enabled.get(),
                running: fixed.running.get(),
            })
        }
        layout::SAMPLE => Record::Sample(decode_sample(prefix, body)?),
        layout::MAPPING => Record::Mapping(decode_mapping(prefix, body)?),
        layout::THREAD => decode_thread(prefix, body)?.map_or(unknown, Record::Thread),
        layout::LOSS => {
            use LossKind::*;
            let amount = body.word()?;
            let kind = [
                Samples, Tracking, Throttled, CpuOffline, Detached, Readings, Dropped, CpuAdded,
                Switches, Cgroups,
            ]
            .into_iter()
            .find(|&kind| kind as u8 == prefix.flags);
            Record::Loss(Loss { event, kind: kind.unwrap_or(Other), amount })
        }
        layout::REGISTERS => {
            let count = body.one::<U32>()?.get();
            Record::Registers(Words(body.many(count)?))
        }
        layout::SWITCH => {
            let fixed = body.one::<layout::Switch>()?;
            let [was, is] = [prefix.flags >> 4, prefix.flags & 0xf].map(ThreadState::from_number);
            let (pid, tid, since) = (fixed.pid.get(), fixed.tid.get(), fixed.since.get());
            Record::Switch(Switch { pid, tid, was, since, is })
        }
        layout::SLEEPER => {
            let fixed = body.one::<layout::Sleeper>()?;
            Record::Sleeper(Sleeper {
                pid: fixed.pid.get(),
                tid: fixed.tid.get(),
                read_until: fixed.read_until.get(),
                reason: SleepReason::from_numbers(prefix.flags, fixed.call.get()),
                pc: fixed.pc.get(),
                sp: fixed.sp.get(),
                argument: fixed.argument.get(),
                stack: body.many(fixed.stack_bytes.get())?,
            })
        }
        layout::IN_CGROUP => Record::InCgroup { id: body.word()? },
        layout::NEW_CGROUP => {
            let (id, path_bytes) = (body.word()?, body.one::<U32>()?.get());
            Record::NewCgroup { id, path: body.many(path_bytes)? }
        }
        layout::CGROUP_READING => {
            let fixed = body.one::<layout::CgroupReading>()?;
            let reading = Reading {
                event,
                part: fixed.part.get() as u16,
                value: fixed.value.get(),
                enabled: fixed.enabled.get(),
                running: fixed.running.get(),
                ..Reading::default()
            };
            let path = body.many(fixed.path_bytes.get())?;
            Record::CgroupReading { path, reading, missed: fixed.missed.get() }
        }
        _ => unknown,
    })
}

fn decode_sample<'a>(prefix: &Prefix, mut body: Fields<'a>) -> Result<Sample<'a>, Damage> {
    let fixed = body.one::<layout::Sample>()?;
    let [pc, sp, fp, lr] = fixed.registers.map(U64::get);
    let has_registers = prefix.flags & layout::SAMPLE_HAS_REGISTERS != 0;
    Ok(Sample {
        event: EventId(prefix.event.get()),
        pid: fixed.pid.get(),
        tid: fixed.tid.get(),
        period: fixed.period.get(),
        pc: fixed.pc.get(),
        in_kernel: prefix.flags & layout::SAMPLE_IN_KERNEL != 0,
        registers: has_registers.then_some(Registers { pc, sp, fp, lr }),
        followers: Words(body.many(fixed.followers.get())?),
        kernel_frames: Words(body.many(fixed.kernel_frames.get())?),
        user_frames: Words(body.many(fixed.user_frames.get())?),
        stack: body.many(fixed.stack_bytes.get())?,
    })
}

fn decode_mapping<'a>(prefix: &Prefix, mut body: Fields<'a>) -> Result<Mapping<'a>, Damage> {
    let fixed = body.one::<layout::Mapping>()?;
    let build_id = body.many(fixed.build_id_bytes.get())?;
    let file = if prefix.flags & layout::MAPPING_HAS_BUILD_ID != 0 {
        FileId::BuildId(build_id)
    } else {
        let (major, minor) = (fixed.major.get(), fixed.minor.get());
        FileId::Inode { major, minor, inode: fixed.inode.get() }
    };
    Ok(Mapping {
        pid: fixed.pid.get(),
        start: fixed.start.get(),
        length: fixed.length.get(),
        offset: fixed.offset.get(),
        file,
        path: body.many(fixed.path_bytes.get())?,
    })
}

fn decode_thread<'a>(prefix: &Prefix, mut body: Fields<'a>) -> Result<Option<Thread<'a>>, Damage> {
    let fixed = body.one::<layout::Thread>()?;
    let name = body.many(fixed.name_bytes.get())?;
    let change = match prefix.flags {
        layout::THREAD_STARTED => ThreadChange::Started {
            parent_pid: fixed.parent_pid.get(),
            parent_tid: fixed.parent_tid.get(),
        },
        layout::THREAD_NAMED => ThreadChange::Named(name),
        layout::THREAD_EXEC => ThreadChange::Exec(name),
        layout::THREAD_EXITED => ThreadChange::Exited,
        _ => return Ok(None),
    };
    Ok(Some(Thread { pid: fixed.pid.get(), tid: fixed.tid.get(), change }))
}
