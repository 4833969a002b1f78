//! `perf_event_attr` and its constants.
//!
//! They are declared here because `perf-event-open-sys` does not build for 32-bit Arm. A test
//! holds them against that crate's bindings.

use crate::events::{Trigger, TYPE_BREAKPOINT, TYPE_RAW, TYPE_SOFTWARE};
use std::os::fd::RawFd;

/// What to open, and how.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Attr {
    pub perf_type: u32,
    size: u32,
    pub config: u64,
    /// A frequency instead, with [`Flags::FREQ`].
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: ReadFormat,
    pub flags: Flags,
    pub wakeup_watermark: u32,
    bp_type: u32,
    pub config1: u64,
    pub config2: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    clockid: i32,
    unused: [u64; 4],
    pub config3: u64,
}

/// The software event that counts nothing, and exists for its records, ring or times.
pub(crate) const SOFTWARE_DUMMY: u64 = 9;
pub(crate) const SOFTWARE_CONTEXT_SWITCHES: u64 = 3;
/// For `branch_sample_type`: every kind of branch, in the event's own modes.
pub(crate) const BRANCH_ANY: u64 = 1 << 3;

impl Attr {
    /// A counter of both modes, on the clock that time records use.
    pub fn new(perf_type: u32, [config, config1, config2, config3]: [u64; 4]) -> Self {
        let (config, bp_type) =
            if perf_type == TYPE_BREAKPOINT { (0, config as u32) } else { (config, 0) };
        Self {
            perf_type,
            bp_type,
            size: size_of::<Self>() as u32,
            config,
            config1,
            config2,
            config3,
            read_format: ReadFormat::TIMES,
            flags: Flags::USE_CLOCKID,
            clockid: libc::CLOCK_MONOTONIC,
            ..Self::default()
        }
    }

    /// A disabled dummy that needs no privilege beyond its site's.
    pub fn dummy() -> Self {
        let mut attr = Self::new(TYPE_SOFTWARE, [SOFTWARE_DUMMY, 0, 0, 0]);
        attr.flags |= Flags::DISABLED | Flags::USER_ONLY;
        attr
    }

    /// A disabled counter of `config` that counts where this one does, and takes no samples.
    pub fn beside(&self, perf_type: u32, config: [u64; 4]) -> Self {
        let mut attr = Self::new(perf_type, config);
        attr.flags |= Flags::DISABLED | (self.flags & Flags::EXCLUSIONS);
        attr
    }

    /// Sets `precise_ip`, from 0 to 3.
    pub fn set_precision(&mut self, level: u8) {
        self.flags |= Flags::from_bits_retain(u64::from(level) << 15) & Flags::PRECISE_IP;
    }

    /// Whether this is an Intel event that counts its core's other hardware thread too.
    pub fn counts_any_thread(&self) -> bool {
        const ANY_THREAD: u64 = 1 << 21;
        self.perf_type == TYPE_RAW && self.config & ANY_THREAD != 0
    }

    /// Whether this is a breakpoint on an instruction outside the kernel.
    pub fn breaks_in_user_code(&self) -> bool {
        self.bp_type == Trigger::Execute as u32 && self.config1 >> 63 == 0
    }

    /// Whether kernel mode is counted.
    pub fn includes_kernel(&self) -> bool {
        !self.flags.contains(Flags::EXCLUDE_KERNEL)
    }
}

bitflags::bitflags! {
    /// The attr's bit fields, as a little-endian machine lays them out.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub(crate) struct Flags: u64 {
        const DISABLED = 1 << 0;
        const INHERIT = 1 << 1;
        const EXCLUDE_USER = 1 << 4;
        const EXCLUDE_KERNEL = 1 << 5;
        const EXCLUDE_HV = 1 << 6;
        const MMAP = 1 << 8;
        const COMM = 1 << 9;
        const FREQ = 1 << 10;
        const INHERIT_STAT = 1 << 11;
        const ENABLE_ON_EXEC = 1 << 12;
        const TASK = 1 << 13;
        const WATERMARK = 1 << 14;
        /// Two bits that hold a number: see [`Attr::set_precision`].
        const PRECISE_IP = 3 << 15;
        const SAMPLE_ID_ALL = 1 << 18;
        const EXCLUDE_HOST = 1 << 19;
        const EXCLUDE_GUEST = 1 << 20;
        const EXCLUDE_CALLCHAIN_KERNEL = 1 << 21;
        const MMAP2 = 1 << 23;
        const COMM_EXEC = 1 << 24;
        const USE_CLOCKID = 1 << 25;
        const CONTEXT_SWITCH = 1 << 26;
        /// Since Linux 5.7.
        const CGROUP = 1 << 32;
        /// Since Linux 5.12.
        const BUILD_ID = 1 << 34;
        /// Since Linux 5.13.
        const REMOVE_ON_EXEC = 1 << 36;

        const USER_ONLY = Self::EXCLUDE_KERNEL.bits() | Self::EXCLUDE_HV.bits();
        const KERNEL_ONLY = Self::EXCLUDE_USER.bits() | Self::EXCLUDE_HV.bits();
        /// All that say where a counter does not count.
        const EXCLUSIONS = Self::USER_ONLY.bits() | Self::EXCLUDE_USER.bits()
            | Self::EXCLUDE_HOST.bits() | Self::EXCLUDE_GUEST.bits();
    }

    /// The fields of a sample.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub(crate) struct SampleType: u64 {
        const IP = 1 << 0;
        const TID = 1 << 1;
        const TIME = 1 << 2;
        const READ = 1 << 4;
        const CALLCHAIN = 1 << 5;
        const PERIOD = 1 << 8;
        const BRANCH_STACK = 1 << 11;
        const REGS_USER = 1 << 12;
        const STACK_USER = 1 << 13;
        /// Since Linux 5.7.
        const CGROUP = 1 << 21;

        /// Every record in our rings has these two.
        const STAMP = Self::TID.bits() | Self::TIME.bits();
    }

    /// What `read` returns.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub(crate) struct ReadFormat: u64 {
        /// Time enabled and time running. All our counters have them.
        const TIMES = 0b11;
        const GROUP = 1 << 3;
        /// Since Linux 6.0.
        const LOST = 1 << 4;
    }
}

/// The `sample_regs_user` that unwinding needs; 0 where we do not unwind. Hand-written code, such
/// as OpenSSL's, may keep its frame's address in any general register.
pub(crate) const UNWIND_REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
    0xff << 16 | 0x1ff // r8 to r15; ax to sp, and ip
} else if cfg!(target_arch = "aarch64") {
    (1 << 33) - 1 // x0 to x30, sp, pc
} else {
    0
};

/// Where a counter is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Site {
    /// A thread, 0 for the calling one, or `None` for every thread.
    pub thread: Option<u32>,
    /// A CPU, or `None` for every CPU.
    pub cpu: Option<u32>,
    /// With a CPU and no thread: the open directory of the only cgroup that is counted.
    pub cgroup: Option<RawFd>,
}

impl Site {
    pub const CALLER: Self = Self::thread(0);

    pub const fn thread(thread: u32) -> Self {
        Self { thread: Some(thread), cpu: None, cgroup: None }
    }

    pub fn whole_cpu(cpu: u32) -> Self {
        Self { thread: None, cpu: Some(cpu), cgroup: None }
    }
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use super::*;
    use perf_event_open_sys::bindings::{self as linux, perf_event_attr as Theirs};
    use std::mem::offset_of;

    #[test]
    fn fields_lie_where_the_kernel_headers_put_them() {
        macro_rules! same {
            ($($ours:ident = $theirs:ident),*) => {
                $(assert_eq!(offset_of!(Attr, $ours), offset_of!(Theirs, $theirs));)*
            };
        }
        same!(
            perf_type = type_,
            size = size,
            config = config,
            sample_period = __bindgen_anon_1,
            sample_type = sample_type,
            read_format = read_format,
            flags = _bitfield_1,
            wakeup_watermark = __bindgen_anon_2,
            bp_type = bp_type,
            config1 = __bindgen_anon_3,
            config2 = __bindgen_anon_4,
            branch_sample_type = branch_sample_type,
            sample_regs_user = sample_regs_user,
            sample_stack_user = sample_stack_user,
            clockid = clockid,
            config3 = config3
        );
        assert_eq!(size_of::<Attr>() as u32, linux::PERF_ATTR_SIZE_VER8);
    }

    #[test]
    fn bits_are_those_of_the_kernel_headers() {
        macro_rules! same_flags {
            ($($ours:ident = $setter:ident),*) => {$(
                let mut theirs = Theirs::default();
                theirs.$setter(1);
                assert_eq!(theirs._bitfield_1.get(0, 64), Flags::$ours.bits(), stringify!($ours));
            )*};
        }
        same_flags!(
            DISABLED = set_disabled,
            INHERIT = set_inherit,
            EXCLUDE_USER = set_exclude_user,
            EXCLUDE_KERNEL = set_exclude_kernel,
            EXCLUDE_HV = set_exclude_hv,
            MMAP = set_mmap,
            COMM = set_comm,
            FREQ = set_freq,
            INHERIT_STAT = set_inherit_stat,
            ENABLE_ON_EXEC = set_enable_on_exec,
            TASK = set_task,
            WATERMARK = set_watermark,
            SAMPLE_ID_ALL = set_sample_id_all,
            EXCLUDE_HOST = set_exclude_host,
            EXCLUDE_GUEST = set_exclude_guest,
            EXCLUDE_CALLCHAIN_KERNEL = set_exclude_callchain_kernel,
            MMAP2 = set_mmap2,
            COMM_EXEC = set_comm_exec,
            USE_CLOCKID = set_use_clockid,
            CONTEXT_SWITCH = set_context_switch,
            CGROUP = set_cgroup,
            REMOVE_ON_EXEC = set_remove_on_exec,
            BUILD_ID = set_build_id
        );
        let (mut ours, mut theirs) = (Attr::default(), Theirs::default());
        ours.set_precision(2);
        theirs.set_precise_ip(2);
        assert_eq!(theirs._bitfield_1.get(0, 64), ours.flags.bits());
        for (ours, theirs) in [
            (SampleType::IP, linux::PERF_SAMPLE_IP),
            (SampleType::TID, linux::PERF_SAMPLE_TID),
            (SampleType::TIME, linux::PERF_SAMPLE_TIME),
            (SampleType::READ, linux::PERF_SAMPLE_READ),
            (SampleType::CALLCHAIN, linux::PERF_SAMPLE_CALLCHAIN),
            (SampleType::PERIOD, linux::PERF_SAMPLE_PERIOD),
            (SampleType::BRANCH_STACK, linux::PERF_SAMPLE_BRANCH_STACK),
            (SampleType::REGS_USER, linux::PERF_SAMPLE_REGS_USER),
            (SampleType::CGROUP, linux::PERF_SAMPLE_CGROUP),
            (SampleType::STACK_USER, linux::PERF_SAMPLE_STACK_USER),
        ] {
            assert_eq!(ours.bits(), u64::from(theirs));
        }
        assert_eq!(ReadFormat::GROUP.bits(), u64::from(linux::PERF_FORMAT_GROUP));
        assert_eq!(ReadFormat::LOST.bits(), u64::from(linux::PERF_FORMAT_LOST));
        assert_eq!(BRANCH_ANY, u64::from(linux::PERF_SAMPLE_BRANCH_ANY));
        assert_eq!(SOFTWARE_DUMMY, u64::from(linux::PERF_COUNT_SW_DUMMY));
    }
}
