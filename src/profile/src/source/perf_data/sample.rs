//! A sample's fields. `linux-perf-data`'s own parser drops branches and counter values, and swaps
//! the layouts of a group's values and a single counter's.

use super::attr::Attr;
use super::fields::Fields;
use linux_perf_data::linux_perf_event_reader::constants::*;
use linux_perf_data::linux_perf_event_reader::{CpuMode, SampleFormat};
use perfmon::buffer::Branch;
use zerocopy::little_endian::U64;

const FORMAT_LOST: u64 = 1 << 4;
const BRANCH_COUNTERS: u64 = 1 << 19;
/// In a call chain, this and a cookie stand for the user's part, which a later record has.
const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;
const REGISTERS_OF_64_BITS: u64 = 2;

#[derive(Default)]
pub(super) struct Sample<'a> {
    pub pc: Option<u64>,
    pub in_kernel: bool,
    /// Whether `pc` is a virtual machine's or a hypervisor's.
    pub in_guest: bool,
    pub pid: u32,
    pub tid: u32,
    pub id: u64,
    pub cpu: u32,
    pub period: Option<u64>,
    /// Each counter's words, and how many those are. The first is its value, and the next its id.
    counters: (&'a [U64], usize),
    /// The value of the sampled counter, if it was read alone.
    own_count: Option<u64>,
    pub kernel_chain: &'a [U64],
    pub user_chain: &'a [U64],
    /// The cookie of a user chain that comes later.
    pub deferred: Option<u64>,
    branches: &'a [[U64; 3]],
    /// One for each bit of the event's mask. Empty if the thread has no 64-bit user mode.
    pub registers: &'a [U64],
    /// Whether the thread has a user mode, of any width, whose registers were sampled.
    pub has_user_mode: bool,
    pub stack: &'a [u8],
    pub cgroup: Option<u64>,
}

/// The id of a sample's cgroup, from the `fields` that follow its stack.
fn cgroup(fields: &mut Fields<'_>, attr: &Attr) -> Option<u64> {
    let words = |mask| (attr.parsed.sample_format & mask).bits().count_ones().into();
    let weight = SampleFormat::WEIGHT | SampleFormat::WEIGHT_STRUCT;
    fields.words(words(weight | SampleFormat::DATA_SRC | SampleFormat::TRANSACTION))?;
    if attr.samples(SampleFormat::REGS_INTR) && fields.u64()? != 0 {
        fields.words(attr.layout.intr_regs_count.into())?;
    }
    fields.words(words(SampleFormat::PHYS_ADDR))?;
    fields.u64()
}

impl<'a> Sample<'a> {
    pub fn parse(body: &'a [u8], misc: u16, attr: &Attr) -> Option<Self> {
        let fields = &mut Fields(body);
        // The outer `None` is a record that is too short.
        let mut word =
            |field| if attr.samples(field) { fields.u64().map(Some) } else { Some(None) };
        let (identifier, pc) = (word(SampleFormat::IDENTIFIER)?, word(SampleFormat::IP)?);
        let thread = word(SampleFormat::TID)?.unwrap_or(0);
        let (_time, _address) = (word(SampleFormat::TIME)?, word(SampleFormat::ADDR)?);
        let (id, _stream) = (word(SampleFormat::ID)?, word(SampleFormat::STREAM_ID)?);
        let (cpu, period) = (word(SampleFormat::CPU)?, word(SampleFormat::PERIOD)?);
        let mode = CpuMode::from_misc(misc);
        let mut sample = Self {
            pc,
            in_kernel: mode == CpuMode::Kernel,
            in_guest: !matches!(mode, CpuMode::Kernel | CpuMode::User | CpuMode::Unknown),
            pid: thread as u32,
            tid: (thread >> 32) as u32,
            id: identifier.or(id).unwrap_or(0),
            cpu: cpu.unwrap_or(0) as u32,
            period,
            ..Self::default()
        };
        if attr.samples(SampleFormat::READ) {
            sample.parse_counters(fields, attr.read_format)?;
        }
        if attr.samples(SampleFormat::CALLCHAIN) {
            let length = fields.u64()?;
            sample.split_chain(fields.words(length)?);
        }
        if attr.samples(SampleFormat::RAW) {
            let length = fields.u32()?;
            fields.bytes(length.into())?;
        }
        if attr.samples(SampleFormat::BRANCH_STACK) {
            let (count, has) = (fields.u64()?, |flag| attr.branch_format & flag != 0);
            fields.words(has(PERF_SAMPLE_BRANCH_HW_INDEX).into())?;
            sample.branches = fields.words(count.checked_mul(3)?)?.as_chunks().0;
            fields.words(if has(BRANCH_COUNTERS) { count } else { 0 })?;
        }
        if attr.samples(SampleFormat::REGS_USER) {
            let abi = fields.u64()?;
            sample.has_user_mode = abi != 0;
            if sample.has_user_mode {
                let values = fields.words(attr.layout.user_regs_count.into())?;
                sample.registers = if abi == REGISTERS_OF_64_BITS { values } else { &[] };
            }
        }
        if attr.samples(SampleFormat::STACK_USER) {
            if let room @ 1.. = fields.u64()? {
                sample.stack = Fields(fields.bytes(room)?).bytes(fields.u64()?)?;
            }
        }
        if attr.samples(SampleFormat::CGROUP) {
            sample.cgroup = Some(cgroup(fields, attr)?);
        }
        Some(sample)
    }

    fn parse_counters(&mut self, fields: &mut Fields<'a>, format: u64) -> Option<()> {
        let count = |flags: u64| u64::from((format & flags).count_ones());
        let times = count(PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
        let (first, width) = (fields.u64()?, 1 + count(PERF_FORMAT_ID | FORMAT_LOST));
        fields.words(times)?;
        if format & PERF_FORMAT_GROUP == 0 {
            self.own_count = Some(first);
            let rest = fields.words(width - 1)?;
            if format & PERF_FORMAT_ID != 0 {
                self.id = rest[0].get();
            }
        } else {
            let words = fields.words(first.checked_mul(width)?)?;
            if format & PERF_FORMAT_ID != 0 {
                self.counters = (words, width as usize);
            }
        }
        Some(())
    }

    /// Markers in a chain say whose the addresses after them are.
    fn split_chain(&mut self, chain: &'a [U64]) {
        for part in chain.chunk_by(|_, next| next.get() < PERF_CONTEXT_MAX) {
            match (part[0].get(), &part[1..]) {
                (PERF_CONTEXT_KERNEL, addresses) => self.kernel_chain = addresses,
                (PERF_CONTEXT_USER, addresses) => self.user_chain = addresses,
                (CONTEXT_USER_DEFERRED, [cookie]) => self.deferred = Some(cookie.get()),
                _ => {}
            }
        }
    }

    /// The id and running value of each counter that was read.
    pub fn counters(&self) -> impl Iterator<Item = (u64, u64)> + 'a {
        let (words, width) = self.counters;
        let group = words.chunks_exact(width.max(2)).map(|it| (it[1].get(), it[0].get()));
        group.chain(self.own_count.map(|count| (self.id, count)))
    }

    /// Newest first.
    pub fn branches(&self) -> impl Iterator<Item = Branch> + 'a {
        self.branches.iter().map(|[from, to, flags]| Branch {
            from: from.get(),
            to: to.get(),
            mispredicted: flags.get() & 1 == 1,
            cycles: (flags.get() >> 4) as u16,
        })
    }
}
