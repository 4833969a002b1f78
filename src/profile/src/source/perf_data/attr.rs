//! One event as perf opened it, which decides the layout of its records.

use super::fields::Fields;
use crate::model::{Attribution, Event, Modes, Rate};
use linux_perf_data::linux_perf_event_reader::constants::*;
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, ClockId, Endianness, PerfClock, PerfEventAttr, RecordParseInfo, SampleFormat,
    SamplingPolicy,
};

pub(super) struct Attr {
    /// Empty if perf did not get as far as writing it.
    pub name: String,
    pub parsed: PerfEventAttr,
    pub layout: RecordParseInfo,
    /// `parsed` drops the newer bits of these two, which move the fields of a sample.
    pub read_format: u64,
    pub branch_format: u64,
    perf_type: u32,
    config: u64,
}

impl Attr {
    /// Takes a `perf_event_attr` from the front of `fields`.
    pub fn parse(fields: &mut Fields<'_>) -> Option<Self> {
        const READ_FORMAT: usize = 32;
        const BRANCH_FORMAT: usize = 72;

        let (parsed, size) = PerfEventAttr::parse::<_, byteorder::LittleEndian>(fields.0).ok()?;
        let bytes = fields.bytes(size)?;
        let word = |offset| Fields(bytes.get(offset..)?).u64();
        Some(Self {
            name: String::new(),
            parsed,
            layout: RecordParseInfo::new(&parsed, Endianness::LittleEndian),
            read_format: word(READ_FORMAT)?,
            branch_format: word(BRANCH_FORMAT).unwrap_or(0),
            perf_type: Fields(bytes).u32()?,
            config: word(8)?,
        })
    }

    pub fn samples(&self, field: SampleFormat) -> bool {
        self.parsed.sample_format.contains(field)
    }

    pub fn has(&self, flag: AttrFlags) -> bool {
        self.parsed.flags.contains(flag)
    }

    pub fn has_config(&self, config: u64) -> bool {
        self.config == config
    }

    fn is_software(&self, config: u64) -> bool {
        (self.perf_type, self.config) == (PERF_TYPE_SOFTWARE, config)
    }

    pub fn is_cycles(&self) -> bool {
        (self.perf_type, self.config as u32) == (PERF_TYPE_HARDWARE, 0)
    }

    /// Whether its samples are of threads that are about to leave their CPUs.
    pub fn is_switch(&self) -> bool {
        self.is_software(PERF_COUNT_SW_CONTEXT_SWITCHES) || self.name == "sched:sched_switch"
    }

    pub fn is_clock(&self) -> bool {
        self.is_software(PERF_COUNT_SW_CPU_CLOCK) || self.is_software(PERF_COUNT_SW_TASK_CLOCK)
    }

    /// Whether it is there only for its records of mappings, threads or switches.
    pub fn is_dummy(&self) -> bool {
        self.is_software(PERF_COUNT_SW_DUMMY)
    }

    /// Whether a BPF program writes its samples, with times and periods of its own making.
    pub fn is_bpf_output(&self) -> bool {
        self.is_software(PERF_COUNT_SW_BPF_OUTPUT)
    }

    /// Whether it is of a PMU that has no fixed number, as one that traces is.
    pub fn has_named_pmu(&self) -> bool {
        self.perf_type > PERF_TYPE_BREAKPOINT
    }

    /// Whether its times count from the boot.
    pub fn is_timed_from_boot(&self) -> bool {
        !matches!(
            self.parsed.clock,
            PerfClock::ClockId(ClockId::Realtime | ClockId::RealtimeCoarse)
        )
    }

    pub fn is_timed_by_monotonic(&self) -> bool {
        matches!(self.parsed.clock, PerfClock::ClockId(ClockId::Monotonic))
    }

    pub fn rate(&self) -> Option<Rate> {
        match self.parsed.sampling_policy {
            SamplingPolicy::NoSampling => None,
            SamplingPolicy::Period(period) => Some(Rate::Period(period.get())),
            SamplingPolicy::Frequency(hertz) => Some(Rate::Frequency(hertz)),
        }
    }

    /// What a sample stands for if it does not say.
    pub fn fixed_period(&self) -> Option<u64> {
        match self.rate()? {
            Rate::Period(period) => Some(period),
            Rate::Frequency(hertz) if self.is_clock() => 1_000_000_000_u64.checked_div(hertz),
            Rate::Frequency(_) => None,
        }
    }

    pub fn label(&self) -> String {
        let Self { perf_type, config, .. } = *self;
        // perf keeps the precision of `cycles` in the name of the clock that takes its place.
        if let Some((clock, letters)) = self.name.split_once(':').filter(|_| self.is_clock()) {
            return format!("{clock}:{}", letters.replace(['p', 'P', 'H'], ""))
                .trim_end_matches(':')
                .into();
        }
        if !self.name.is_empty() {
            return self.name.clone();
        }
        let is_generic = matches!(perf_type, PERF_TYPE_HARDWARE | PERF_TYPE_HW_CACHE);
        let pmu = if is_generic { config >> 32 } else { 0 };
        match perfmon_linux::names::generic_event_name(perf_type, config ^ (pmu << 32)) {
            Some(name) if pmu == 0 => name,
            Some(name) => format!("cpu_{pmu}/{name}/"),
            None if perf_type == PERF_TYPE_TRACEPOINT => format!("tracepoint-{config}"),
            None if perf_type == PERF_TYPE_RAW => format!("r{config:x}"),
            None => format!("pmu{perf_type}/config={config:#x}/"),
        }
    }

    pub fn event(&self, attribution: Attribution) -> Event {
        let is_weighed = self.samples(SampleFormat::PERIOD)
            || self.samples(SampleFormat::READ)
            || self.fixed_period().is_some();
        let unit = match (is_weighed, self.is_clock()) {
            (false, _) => "samples",
            (true, true) => "ns",
            (true, false) => "",
        };
        let modes =
            match [AttrFlags::EXCLUDE_USER, AttrFlags::EXCLUDE_KERNEL].map(|it| self.has(it)) {
                [false, true] => Modes::User,
                [true, false] => Modes::Kernel,
                _ => Modes::Both,
            };
        let precision = self.parsed.flags.ip_skid_constraint() as u8;
        let is_core =
            matches!(self.perf_type, PERF_TYPE_HARDWARE | PERF_TYPE_HW_CACHE | PERF_TYPE_RAW);
        Event {
            modes: Some(modes),
            precision: (is_core || precision > 0 && !self.is_clock()).then_some(precision),
            ..Event::new(self.label(), unit, attribution)
        }
    }
}
