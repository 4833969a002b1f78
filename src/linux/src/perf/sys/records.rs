//! The records in a kernel ring. No input makes this panic.

use super::attr::{Attr, ReadFormat, SampleType, UNWIND_REGISTERS};
use perfmon_abi::buffer::{FileId, Mapping, Registers, Sample, Thread, ThreadChange};
use perfmon_abi::EventId;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable};

const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const FORK: u32 = 7;
const READ: u32 = 8;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const LOST_SAMPLES: u32 = 13;
const SWITCH: u32 = 14;
const SWITCH_CPU_WIDE: u32 = 15;
const CGROUP: u32 = 19;

const MISC_MODE: u16 = 0x7;
const MODE_USER: u16 = 2;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_SWITCH_OUT: u16 = 1 << 13;
const MISC_PREEMPT: u16 = 1 << 14;
const MISC_BUILD_ID: u16 = 1 << 14;

const CONTEXT_USER: u64 = -512i64 as u64;
/// Call-chain entries from here up mark a change of mode.
const FIRST_CONTEXT: u64 = -4095i64 as u64;
const REGS_ABI_64: u64 = 2;

/// The size of a record's header.
pub const HEADER_BYTES: usize = 8;

/// A record.
#[derive(Debug, PartialEq)]
pub enum Entry<'a> {
    Sample(RawSample<'a>),
    Mapping(Mapping<'a>),
    Thread(Thread<'a>),
    /// An inherited counter's thread ended.
    ExitCount {
        tid: u32,
        totals: Totals,
    },
    /// A thread left the CPU, perhaps while it could still run.
    SwitchOut {
        pid: u32,
        tid: u32,
        preempted: bool,
        /// The thread that takes its place. Only a whole CPU's records say.
        next: u32,
    },
    SwitchIn {
        pid: u32,
        tid: u32,
    },
    NewCgroup {
        id: u64,
        path: &'a [u8],
    },
    /// This many records found the ring full.
    Overflow(u64),
    /// The hardware dropped this many samples.
    Dropped(u64),
    Throttled,
    Other,
}

/// A sample as the kernel wrote it. Fields that were not asked for are empty.
#[derive(Debug, Default, PartialEq)]
pub struct RawSample<'a> {
    pub pc: u64,
    pub in_kernel: bool,
    pub pid: u32,
    pub tid: u32,
    pub period: u64,
    pub group: Values<'a>,
    pub kernel_frames: &'a [U64],
    pub user_frames: &'a [U64],
    /// From, to, and the kernel's flags.
    pub branches: &'a [[U64; 3]],
    pub registers: UserRegisters<'a>,
    pub stack: &'a [u8],
    pub cgroup: u64,
}

impl<'a> RawSample<'a> {
    /// The record of it as a sample of `event`, with no followers.
    pub fn to_sample(&self, event: EventId) -> Sample<'a> {
        Sample {
            event,
            pid: self.pid,
            tid: self.tid,
            period: self.period,
            pc: self.pc,
            in_kernel: self.in_kernel,
            followers: Default::default(),
            kernel_frames: self.kernel_frames.into(),
            user_frames: self.user_frames.into(),
            registers: self.registers.basic(),
            stack: self.stack,
        }
    }
}

/// A counter's running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
    /// Records that found the ring full; 0 without [`ReadFormat::LOST`].
    pub lost: u64,
}

impl std::ops::Add for Totals {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self {
            value: self.value.wrapping_add(other.value),
            enabled: self.enabled.wrapping_add(other.enabled),
            running: self.running.wrapping_add(other.running),
            lost: self.lost.wrapping_add(other.lost),
        }
    }
}

/// What a `read`, or a record's copy of one, holds: one counter, or a group in opening order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Values<'a> {
    enabled: u64,
    running: u64,
    values: &'a [U64],
    lost: &'a [U64],
    stride: usize,
}

impl<'a> Values<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8], format: ReadFormat) -> Option<Self> {
        Fields(bytes).values(format)
    }

    #[inline]
    pub fn get(&self, member: usize) -> Option<Totals> {
        Some(Totals {
            value: self.values.get(member * self.stride)?.get(),
            enabled: self.enabled,
            running: self.running,
            lost: self.lost.get(member * self.stride).map_or(0, |lost| lost.get()),
        })
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn many<T: FromBytes + Immutable>(&mut self, count: u64) -> Option<&'a [T]> {
        let (items, rest) =
            <[T]>::ref_from_prefix_with_elems(self.0, count.try_into().ok()?).ok()?;
        self.0 = rest;
        Some(items)
    }

    #[inline]
    fn word(&mut self) -> Option<u64> {
        Some(self.many::<U64>(1)?[0].get())
    }

    #[inline]
    fn pair(&mut self) -> Option<(u32, u32)> {
        let pair = self.many::<U32>(2)?;
        Some((pair[0].get(), pair[1].get()))
    }

    /// A length, and then that many items.
    fn counted<T: FromBytes + Immutable>(&mut self) -> Option<&'a [T]> {
        let count = self.word()?;
        self.many(count)
    }

    fn text(self) -> Option<&'a [u8]> {
        Some(std::ffi::CStr::from_bytes_until_nul(self.0).ok()?.to_bytes())
    }

    #[inline]
    fn values(&mut self, format: ReadFormat) -> Option<Values<'a>> {
        let has_lost = format.contains(ReadFormat::LOST);
        let first = self.many::<U64>(1)?;
        let (enabled, running) = (self.word()?, self.word()?);
        let stride = 1 + usize::from(has_lost);
        let (values, lost) = if format.contains(ReadFormat::GROUP) {
            let values = self.many::<U64>(first[0].get().checked_mul(stride as u64)?)?;
            (values, values.get(1..).filter(|_| has_lost).unwrap_or_default())
        } else {
            (first, self.many(has_lost.into())?)
        };
        Some(Values { enabled, running, values, lost, stride })
    }
}

/// The size of the record that begins with `header`.
pub fn size(header: &[u8]) -> Option<usize> {
    let size = usize::from(U16::read_from_bytes(header.get(6..HEADER_BYTES)?).ok()?.get());
    (size >= HEADER_BYTES).then_some(size)
}

/// Where in a record of `size` bytes its time lies. Samples begin with the address and the thread;
/// every other record ends with the thread and the time.
pub fn time_offset(header: &[u8], size: usize) -> usize {
    if header.starts_with(&SAMPLE.to_le_bytes()) {
        HEADER_BYTES + 16
    } else {
        size - 8
    }
}

/// One whole record from a counter that was opened with `attr`.
pub fn entry<'a>(record: &'a [u8], attr: &Attr) -> Option<Entry<'a>> {
    let mut fields = Fields(record);
    let (kind, misc) = fields.pair().map(|(kind, misc_and_size)| (kind, misc_and_size as u16))?;
    Some(match kind {
        SAMPLE => Entry::Sample(sample(fields, misc, attr)?),
        MMAP2 => Entry::Mapping(mapping(fields, misc)?),
        COMM => {
            let (pid, tid) = fields.pair()?;
            let change = match misc & MISC_COMM_EXEC {
                0 => ThreadChange::Named(fields.text()?),
                _ => ThreadChange::Exec(fields.text()?),
            };
            Entry::Thread(Thread { pid, tid, change })
        }
        FORK | EXIT => {
            let ((pid, parent_pid), (tid, parent_tid)) = (fields.pair()?, fields.pair()?);
            let change = match kind {
                FORK => ThreadChange::Started { parent_pid, parent_tid },
                _ => ThreadChange::Exited,
            };
            Entry::Thread(Thread { pid, tid, change })
        }
        READ => {
            let (_, tid) = fields.pair()?;
            Entry::ExitCount { tid, totals: fields.values(attr.read_format)?.get(0)? }
        }
        SWITCH | SWITCH_CPU_WIDE => {
            let (_, next) = if kind == SWITCH { (0, 0) } else { fields.pair()? };
            let (pid, tid) = fields.pair()?;
            match misc & MISC_SWITCH_OUT {
                0 => Entry::SwitchIn { pid, tid },
                _ => Entry::SwitchOut { pid, tid, preempted: misc & MISC_PREEMPT != 0, next },
            }
        }
        CGROUP => Entry::NewCgroup { id: fields.word()?, path: fields.text()? },
        LOST => Entry::Overflow(fields.word().and_then(|_id| fields.word())?),
        LOST_SAMPLES => Entry::Dropped(fields.word()?),
        THROTTLE => Entry::Throttled,
        _ => Entry::Other,
    })
}

fn sample<'a>(mut fields: Fields<'a>, misc: u16, attr: &Attr) -> Option<RawSample<'a>> {
    let has = |field| attr.sample_type.contains(field);
    let (pc, (pid, tid), _time) = (fields.word()?, fields.pair()?, fields.word()?);
    let period = if has(SampleType::PERIOD) { fields.word()? } else { attr.sample_period };
    let in_kernel = misc & MISC_MODE != MODE_USER;
    // The later modes are a hypervisor's and a guest's, whose addresses would get the host's names.
    let in_guest = misc & MISC_MODE > MODE_USER;
    let pc = if in_guest { 0 } else { pc };
    let mut sample = RawSample { pc, in_kernel, pid, tid, period, ..RawSample::default() };
    if has(SampleType::READ) {
        sample.group = fields.values(attr.read_format)?;
    }
    if has(SampleType::CALLCHAIN) {
        let chain = fields.counted::<U64>()?;
        let user = chain.iter().position(|entry| entry.get() == CONTEXT_USER);
        let (kernel, user) = chain.split_at(user.unwrap_or(chain.len()));
        (sample.kernel_frames, sample.user_frames) = (addresses(kernel), addresses(user));
    }
    if has(SampleType::BRANCH_STACK) {
        let branches = fields.counted()?;
        sample.branches = if in_guest { &[] } else { branches };
    }
    if has(SampleType::REGS_USER) {
        let abi = fields.word()?;
        let count = if abi == 0 { 0 } else { UNWIND_REGISTERS.count_ones() };
        let values = fields.many::<U64>(count.into())?;
        sample.registers = UserRegisters(if abi == REGS_ABI_64 { values } else { &[] });
    }
    if has(SampleType::STACK_USER) {
        let room = fields.counted::<u8>()?;
        if !room.is_empty() {
            sample.stack = room.get(..fields.word()?.try_into().ok()?)?;
        }
    }
    if has(SampleType::CGROUP) {
        sample.cgroup = fields.word()?;
    }
    Some(sample)
}

/// The values of [`UNWIND_REGISTERS`] in the kernel's order; none unless user mode is 64-bit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct UserRegisters<'a>(&'a [U64]);

impl UserRegisters<'_> {
    /// Those that every stack needs.
    pub fn basic(self) -> Option<Registers> {
        let [pc, sp, fp, lr] = match *self.0 {
            [.., fp, lr, sp, pc] if cfg!(target_arch = "aarch64") => [pc, sp, fp, lr],
            [_, _, _, _, _, _, fp, sp, pc, ..] => [pc, sp, fp, U64::ZERO],
            _ => return None,
        }
        .map(U64::get);
        Some(Registers { pc, sp, fp, lr })
    }

    /// All but the program counter, by their DWARF numbers.
    pub fn general(self) -> Vec<U64> {
        match *self.0 {
            [ref general @ .., _] if cfg!(target_arch = "aarch64") => general.into(),
            [ax, bx, cx, dx, si, di, bp, sp, _, ref numbered @ ..] => {
                [&[ax, dx, cx, bx, si, di, bp, sp], numbered].concat()
            }
            _ => Vec::new(),
        }
    }
}

/// One mode's part of a call chain, without its marker.
fn addresses(chain: &[U64]) -> &[U64] {
    chain.split(|entry| entry.get() >= FIRST_CONTEXT).nth(1).unwrap_or_default()
}

fn mapping(mut fields: Fields<'_>, misc: u16) -> Option<Mapping<'_>> {
    let (pid, _) = fields.pair()?;
    let (start, length, offset) = (fields.word()?, fields.word()?, fields.word()?);
    let identity = fields.many::<u8>(24)?;
    let file = if misc & MISC_BUILD_ID != 0 {
        FileId::BuildId(identity[4..].get(..identity[0].into())?)
    } else {
        let mut identity = Fields(identity);
        let (major, minor) = identity.pair()?;
        FileId::Inode { major, minor, inode: identity.word()? }
    };
    let _protection_and_flags = fields.pair()?;
    Some(Mapping { pid, start, length, offset, file, path: fields.text()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guests_address_is_not_passed_off_as_the_hosts() {
        let fields = [0x1234u64, 0, 0].map(u64::to_le_bytes).concat();
        let pc = |mode| sample(Fields(&fields), mode, &Attr::dummy()).unwrap().pc;
        assert_eq!([1, 2, 3, 4, 5].map(pc), [0x1234, 0x1234, 0, 0, 0]);
    }
}
