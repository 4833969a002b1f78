//! Records to bytes.

use super::layout::{self, Prefix};
use super::record::*;
use super::{Sleeper, Switch};
use crate::EventId;
use zerocopy::little_endian::{U32, U64};
use zerocopy::IntoBytes;

impl Record<'_> {
    /// Writes the record at the start of `room`, and returns its size; `None` if it does not fit.
    #[inline]
    pub fn encode(&self, room: &mut [u8]) -> Option<usize> {
        let word = u64::to_le_bytes;
        match *self {
            Self::Time { ticks } => {
                put(room, layout::TIME, 0, EventId::NONE, [&ticks.to_le_bytes()])
            }
            Self::Tick { event } => put(room, layout::TICK, 0, event, []),
            Self::Count { event, count } => put(room, layout::COUNT, 0, event, [&word(count)]),
            Self::Value { event, value } => put(room, layout::VALUE, 0, event, [&word(value)]),
            Self::Pc { event, aspace, pc } => {
                put(room, layout::PC, 0, event, [&word(aspace), &word(pc)])
            }
            Self::LastBranch { event, aspace, branches: Branches(entries) } => {
                let count = length(entries);
                let body = [count.as_bytes(), &word(aspace), entries.as_bytes()];
                put(room, layout::LAST_BRANCH, 0, event, body)
            }
            Self::Reading(reading) => {
                let fixed = layout::Reading {
                    part: u32::from(reading.part).into(),
                    root_thread: reading.family.into(),
                    exited_thread: reading.exited_thread.into(),
                    value: reading.value.into(),
                    enabled: reading.enabled.into(),
                    running: reading.running.into(),
                };
                let flags = flag(!reading.on_cpu, layout::READING_NO_CPU);
                put(room, layout::READING, flags, reading.event, [fixed.as_bytes()])
            }
            Self::Sample(ref sample) => encode_sample(sample, room),
            Self::Mapping(ref mapping) => encode_mapping(mapping, room),
            Self::Thread(ref thread) => encode_thread(thread, room),
            Self::Loss(Loss { event, kind, amount }) => {
                put(room, layout::LOSS, kind as u8, event, [&word(amount)])
            }
            Self::Registers(Words(values)) => {
                let count = length(values);
                put(
                    room,
                    layout::REGISTERS,
                    0,
                    EventId::NONE,
                    [count.as_bytes(), values.as_bytes()],
                )
            }
            Self::InCgroup { id } => put(room, layout::IN_CGROUP, 0, EventId::NONE, [&word(id)]),
            Self::NewCgroup { id, path } => {
                let path_bytes = length(path);
                let body = [&word(id), path_bytes.as_bytes(), path];
                put(room, layout::NEW_CGROUP, 0, EventId::NONE, body)
            }
            Self::CgroupReading { path, reading, missed } => {
                let fixed = layout::CgroupReading {
                    part: u32::from(reading.part).into(),
                    value: reading.value.into(),
                    enabled: reading.enabled.into(),
                    running: reading.running.into(),
                    missed: missed.into(),
                    path_bytes: length(path),
                };
                put(room, layout::CGROUP_READING, 0, reading.event, [fixed.as_bytes(), path])
            }
            Self::Switch(Switch { pid, tid, was, since, is }) => {
                let fixed =
                    layout::Switch { pid: pid.into(), tid: tid.into(), since: since.into() };
                let states = ((was as u8) << 4) | is as u8;
                put(room, layout::SWITCH, states, EventId::NONE, [fixed.as_bytes()])
            }
            Self::Sleeper(ref sleeper) => encode_sleeper(sleeper, room),
            Self::Unknown { kind } => put(room, kind, 0, EventId::NONE, []),
        }
    }
}

fn encode_sample(sample: &Sample<'_>, room: &mut [u8]) -> Option<usize> {
    let Registers { pc, sp, fp, lr } = sample.registers.unwrap_or_default();
    let fixed = layout::Sample {
        pid: sample.pid.into(),
        tid: sample.tid.into(),
        period: sample.period.into(),
        pc: sample.pc.into(),
        registers: [pc, sp, fp, lr].map(U64::new),
        followers: length(sample.followers.0),
        kernel_frames: length(sample.kernel_frames.0),
        user_frames: length(sample.user_frames.0),
        stack_bytes: length(sample.stack),
    };
    let flags = flag(sample.in_kernel, layout::SAMPLE_IN_KERNEL)
        | flag(sample.registers.is_some(), layout::SAMPLE_HAS_REGISTERS);
    let body = [
        fixed.as_bytes(),
        sample.followers.0.as_bytes(),
        sample.kernel_frames.0.as_bytes(),
        sample.user_frames.0.as_bytes(),
        sample.stack,
    ];
    put(room, layout::SAMPLE, flags, sample.event, body)
}

fn encode_sleeper(sleeper: &Sleeper<'_>, room: &mut [u8]) -> Option<usize> {
    let (reason, call) = sleeper.reason.numbers();
    let fixed = layout::Sleeper {
        pid: sleeper.pid.into(),
        tid: sleeper.tid.into(),
        read_until: sleeper.read_until.into(),
        pc: sleeper.pc.into(),
        sp: sleeper.sp.into(),
        argument: sleeper.argument.into(),
        call: call.into(),
        stack_bytes: length(sleeper.stack),
    };
    put(room, layout::SLEEPER, reason, EventId::NONE, [fixed.as_bytes(), sleeper.stack])
}

fn encode_mapping(mapping: &Mapping<'_>, room: &mut [u8]) -> Option<usize> {
    let (flags, build_id, major, minor, inode) = match mapping.file {
        FileId::BuildId(id) => (layout::MAPPING_HAS_BUILD_ID, id, 0, 0, 0),
        FileId::Inode { major, minor, inode } => (0, &[][..], major, minor, inode),
    };
    let fixed = layout::Mapping {
        pid: mapping.pid.into(),
        major: major.into(),
        minor: minor.into(),
        inode: inode.into(),
        start: mapping.start.into(),
        length: mapping.length.into(),
        offset: mapping.offset.into(),
        build_id_bytes: length(build_id),
        path_bytes: length(mapping.path),
    };
    put(room, layout::MAPPING, flags, EventId::NONE, [fixed.as_bytes(), build_id, mapping.path])
}

fn encode_thread(thread: &Thread<'_>, room: &mut [u8]) -> Option<usize> {
    let (change, parent_pid, parent_tid, name) = match thread.change {
        ThreadChange::Started { parent_pid, parent_tid } => {
            (layout::THREAD_STARTED, parent_pid, parent_tid, &[][..])
        }
        ThreadChange::Named(name) => (layout::THREAD_NAMED, 0, 0, name),
        ThreadChange::Exec(name) => (layout::THREAD_EXEC, 0, 0, name),
        ThreadChange::Exited => (layout::THREAD_EXITED, 0, 0, &[][..]),
    };
    let fixed = layout::Thread {
        pid: thread.pid.into(),
        tid: thread.tid.into(),
        parent_pid: parent_pid.into(),
        parent_tid: parent_tid.into(),
        name_bytes: length(name),
    };
    put(room, layout::THREAD, change, EventId::NONE, [fixed.as_bytes(), name])
}

fn flag(set: bool, bit: u8) -> u8 {
    u8::from(set) * bit
}

fn length<T>(items: &[T]) -> U32 {
    U32::new(items.len() as u32)
}

/// Inlined so that the copies of a fixed-size record become plain stores.
#[inline(always)]
fn put<const N: usize>(
    room: &mut [u8],
    kind: u8,
    flags: u8,
    event: EventId,
    body: [&[u8]; N],
) -> Option<usize> {
    let sized = kind >= layout::FIRST_SIZED;
    let mut at = if sized { layout::SIZED_PREFIX_BYTES } else { size_of::<Prefix>() };
    let size = (at + body.iter().map(|part| part.len()).sum::<usize>()).next_multiple_of(4);
    let record = room.get_mut(..size)?;
    // The padding, if there is any, must not show what the buffer held before.
    record[size - 4..].fill(0);
    record[..4].copy_from_slice(Prefix { kind, flags, event: event.0.into() }.as_bytes());
    if sized {
        record[4..8].copy_from_slice(&u32::try_from(size).ok()?.to_le_bytes());
    }
    for part in body {
        record[at..at + part.len()].copy_from_slice(part);
        at += part.len();
    }
    Some(size)
}
