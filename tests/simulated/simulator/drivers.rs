//! What each PMU driver of Linux 6.12 makes of an attr, and the errno with which it refuses one.
//!
//! The rules are those of `arch/x86/events/{core,intel/core,amd/core,amd/ibs}.c` and
//! `drivers/perf/{arm_pmu,arm_pmuv3,apple_m1_cpu_pmu}.c`.

use super::machines::{Core, Driver, Machine, Pmu};
use super::scheduling::{fits, Counters};
use super::workload::{Quantity, OFFCORE_MISSES};
use perf_event_open_sys::bindings::{self as linux, perf_event_attr as Attr};
use rustix::io::Errno;

const FIXED: u32 = 32;
const TOPDOWN_METRICS: u32 = 48;
const SLOTS: u64 = 0x400;
const ANY_THREAD: u64 = 1 << 21;
/// IBS is a PMU of its own, with one counter.
const IBS: Counters = 1 << 63;

/// An event that a driver has accepted.
#[derive(Clone, Copy)]
pub struct Hardware {
    /// Its index in the machine.
    pub pmu: usize,
    code: u64,
    pub quantity: Quantity,
    pub counters: Counters,
}

/// A group's members so far, the leader first.
pub type Members<'a> = &'a [(Attr, Option<Hardware>)];

pub fn sample_period(attr: &Attr) -> u64 {
    // SAFETY: both members of the union are plain numbers.
    unsafe { attr.__bindgen_anon_1.sample_period }
}

pub fn samples(attr: &Attr, field: u32) -> bool {
    attr.sample_type & u64::from(field) != 0
}

/// The checks of `kernel/events/core.c` that depend on the kernel's version or a sysctl.
pub fn check_core(machine: &Machine, attr: &Attr) -> Result<(), Errno> {
    let is_5_10 = machine.has("linux-5.10");
    let before_6_12 = is_5_10 || machine.has("linux-6.1");
    let refused = (before_6_12 && attr.inherit() == 1 && samples(attr, linux::PERF_SAMPLE_READ))
        || (is_5_10 && attr.read_format & u64::from(linux::PERF_FORMAT_LOST) != 0)
        || (is_5_10 && attr.build_id() == 1)
        || (attr.freq() == 1 && sample_period(attr) > machine.max_sample_rate());
    if refused {
        Err(Errno::INVAL)
    } else {
        Ok(())
    }
}

/// The event that `attr` opens on `cpu` (or -1), as the next of `group`.
pub fn event_init(
    machine: &Machine,
    attr: &Attr,
    pid: i32,
    cpu: i32,
    group: Members<'_>,
) -> Result<Hardware, Errno> {
    let is_generic = [linux::PERF_TYPE_HARDWARE, linux::PERF_TYPE_HW_CACHE].contains(&attr.type_);
    let named = if is_generic { (attr.config >> 32) as u32 } else { attr.type_ };
    let serves = |pmu: &Pmu| {
        let takes_any_raw = matches!(pmu.core.driver(), Driver::Arm | Driver::Apple);
        (named == pmu.perf_type || named == 0 || (named == linux::PERF_TYPE_RAW && takes_any_raw))
            && (cpu < 0 || pmu.cpus.contains(&(cpu as u32)))
    };
    let index = machine.pmus.iter().position(serves).ok_or(Errno::NOENT)?;
    let pmu = &machine.pmus[index];
    let (code, extra) = match (attr.type_, attr.config as u32) {
        (linux::PERF_TYPE_HARDWARE, config) => (generic(pmu.core, config)?, 0),
        (linux::PERF_TYPE_HW_CACHE, config) => cache(pmu.core, config)?,
        _ => (attr.config, 0),
    };
    let is_sampled = sample_period(attr) != 0;
    if (samples(attr, linux::PERF_SAMPLE_BRANCH_STACK) && pmu.branches() == 0)
        || (is_sampled && machine.has("no-interrupts"))
        || (attr.exclude_guest() == 0 && (pmu.core == Core::AppleM1 || machine.has("mediated")))
    {
        return Err(Errno::OPNOTSUPP);
    }
    let counters = match pmu.core.driver() {
        Driver::Intel => intel(pmu, attr, code, group)?,
        Driver::Amd if attr.precise_ip() > 0 => ibs(attr, code)?,
        Driver::Uncore if pid >= 0 || is_sampled || has_exclusion(attr) => {
            return Err(Errno::INVAL)
        }
        _ => constraint(pmu, code),
    };
    let event =
        Hardware { pmu: index, code, quantity: Quantity::of(pmu.core, code, extra), counters };
    validate_group(pmu, (*attr, event), group)?;
    Ok(event)
}

/// The counters that the NMI watchdog can use.
pub fn watchdog(pmu: &Pmu) -> Option<Counters> {
    Some(constraint(pmu, generic(pmu.core, linux::PERF_COUNT_HW_CPU_CYCLES).ok()?))
}

fn has_exclusion(attr: &Attr) -> bool {
    let flags = [
        attr.exclude_user(),
        attr.exclude_kernel(),
        attr.exclude_hv(),
        attr.exclude_host(),
        attr.exclude_guest(),
    ];
    flags.contains(&1)
}

fn intel(pmu: &Pmu, attr: &Attr, code: u64, group: Members<'_>) -> Result<Counters, Errno> {
    let (precision, period) = (attr.precise_ip(), sample_period(attr));
    if precision > pmu.max_precise() {
        return Err(Errno::OPNOTSUPP);
    }
    let is_metric = pmu.core == Core::GoldenCove && code & !0x700 == 0x8000;
    let follows_slots = group.first().is_some_and(|(leader, event)| {
        event.is_some_and(|event| event.code == SLOTS) && sample_period(leader) == 0
    });
    if (precision > 0 && period == 0)
        || (is_metric && (period != 0 || !follows_slots))
        || (pmu.core == Core::GoldenCove && precision == 3 && attr.freq() == 0 && period < 128)
        || (code & ANY_THREAD != 0 && pmu.is_virtual)
    {
        return Err(Errno::INVAL);
    }
    // As at `perf_event_paranoid` 1 and above.
    if code & ANY_THREAD != 0 && !test_support::is_root() {
        return Err(Errno::ACCESS);
    }
    let usual = constraint(pmu, code);
    Ok(match (pmu.core, precision, code & 0xff) {
        (_, 0, _) => usual,
        // Skylake takes precise samples of retirement alone, and of cycles by a disguise.
        (Core::Skylake, 3, 0x3c | 0xc0) => 0b10,
        (Core::Skylake, _, 0x3c | 0xc0..=0xd2) => 0xf,
        (Core::Skylake, ..) => 0,
        (Core::GoldenCove, 3, _) if code == 0xc0 => 1 << FIXED,
        (_, 3, _) => usual & 1,
        _ => usual,
    })
}

/// AMD's driver hands a precise event to IBS.
fn ibs(attr: &Attr, code: u64) -> Result<Counters, Errno> {
    match code {
        _ if attr.precise_ip() > 2 => Err(Errno::OPNOTSUPP),
        0x76 | 0xc1 if samples(attr, linux::PERF_SAMPLE_BRANCH_STACK) => Err(Errno::OPNOTSUPP),
        0x76 | 0xc1 if has_exclusion(attr) => Err(Errno::INVAL),
        0x76 | 0xc1 => Ok(IBS),
        _ => Err(Errno::NOENT),
    }
}

/// The counters that can count `code`.
fn constraint(pmu: &Pmu, code: u64) -> Counters {
    let any = (1 << pmu.counters) - 1;
    let is_intel = pmu.core.driver() == Driver::Intel;
    match (pmu.core, code & !ANY_THREAD) {
        _ if pmu.is_virtual && code == 0x300 => 0,
        _ if pmu.is_virtual => any,
        (_, 0xc0) if is_intel => any | 1 << FIXED,
        (_, 0x3c) if is_intel => any | 2 << FIXED,
        (_, 0x300) if is_intel => 4 << FIXED,
        (Core::GoldenCove | Core::Gracemont, 0x13c) => any | 4 << FIXED,
        (Core::GoldenCove, 0x100) => 1 << FIXED,
        (Core::GoldenCove, SLOTS) => 8 << FIXED,
        (Core::GoldenCove, code) if code & !0x700 == 0x8000 => {
            1 << TOPDOWN_METRICS << (code >> 8 & 7)
        }
        (Core::GoldenCove, 0x4a4 | 0x8a4 | 0x2cd) => 1,
        (Core::GoldenCove, 0x1a3 | 0x2a3 | 0x8a3) => 0xf,
        (Core::GoldenCove, code) => match code & 0xff {
            0x2e | 0x3c => any,
            0x01..=0x8f | 0xd0..=0xdf => 0xf,
            _ => any,
        },
        (Core::Skylake, 0x1c0) => 0b10,
        (Core::AppleM1, 0x02) => any << 2 | 1,
        (Core::AppleM1, 0x8c) => 1 << 7 | 0b10,
        (Core::AppleM1, _) => any << 2,
        (core, 0x11) if core.driver() == Driver::Arm => any | 1 << FIXED,
        _ => any,
    }
}

/// Whether the group would fit on an empty PMU. No driver thinks of the watchdog here.
fn validate_group(
    pmu: &Pmu,
    (attr, event): (Attr, Hardware),
    group: Members<'_>,
) -> Result<(), Errno> {
    let mut needs = Vec::new();
    for (attr, other) in group.iter().chain([&(attr, Some(event))]) {
        let Some(other) = other else { continue };
        if (other.pmu, other.counters == IBS) != (event.pmu, event.counters == IBS) {
            return Err(Errno::INVAL);
        }
        let is_off = attr.disabled() == 1 && attr.enable_on_exec() == 0;
        if !(is_off && matches!(pmu.core.driver(), Driver::Arm | Driver::Apple)) {
            needs.push(other.counters);
        }
    }
    if fits(&needs) {
        Ok(())
    } else {
        Err(Errno::INVAL)
    }
}

/// The raw code of a `PERF_TYPE_HARDWARE` event.
pub fn generic(core: Core, config: u32) -> Result<u64, Errno> {
    let zen4 = if core == Core::Zen4 { 0x1_0000_0120 } else { 0 };
    let codes: [u64; 10] = match core.driver() {
        Driver::Intel => [0x3c, 0xc0, 0x4f2e, 0x412e, 0xc4, 0xc5, 0x13c, 0, 0, 0x300],
        Driver::Amd => [0x76, 0xc0, 0xff60, 0x964, 0xc2, 0xc3, 0, 0xa9, 0, zen4],
        Driver::Arm => [0x11, 0x08, 0x04, 0x03, 0x21, 0x10, 0x1d, 0x23, 0x24, 0],
        Driver::Apple => [0x02, 0x8c, 0, 0, 0, 0, 0, 0, 0, 0],
        Driver::Uncore => [0; 10],
    };
    Some(*codes.get(config as usize).ok_or(Errno::INVAL)?)
        .filter(|&code| code != 0)
        .ok_or(Errno::NOENT)
}

/// The raw code and `config1` of a `PERF_TYPE_HW_CACHE` event. Only reads are simulated.
fn cache(core: Core, config: u32) -> Result<(u64, u64), Errno> {
    const INVALID: u64 = u64::MAX;
    // Accesses and misses of L1D, L1I, the last level, the DTLB, the ITLB and the branch predictor.
    #[rustfmt::skip]
    let reads: [[u64; 2]; 6] = match (core, core.driver()) {
        (Core::Skylake, _) => [[0x81d0, 0x151], [0, 0x283], [0x1b7, 0x1b7], [0x81d0, 0xe08], [0x2085, 0xe85], [0xc4, 0xc5]],
        (Core::GoldenCove, _) => [[0x81d0, 0xe124], [0, 0xe424], [0x12a, 0x12a], [0x81d0, 0xe12], [INVALID, 0xe11], [0x4c4, 0x4c5]],
        (Core::Gracemont, _) => [[0x81d0, 0], [0x380, 0x280], [0x1b7, 0x1b7], [0x81d0, 0xe08], [INVALID, 0x481], [0xc4, 0xc5]],
        (_, Driver::Amd) => [[0x40, 0xc860], [0x80, 0x81], [0, 0], [0xff45, 0xf045], [0x84, 0xff85], [0xc2, 0xc3]],
        (_, Driver::Arm) => [[0x04, 0x03], [0x14, 0x01], [0x36, 0x37], [0x25, 0x05], [0x26, 0x02], [0x12, 0x10]],
        _ => [[0; 2]; 6],
    };
    let [cache, operation, result, _] = config.to_le_bytes().map(usize::from);
    match reads.get(cache).and_then(|codes| codes.get(result)).filter(|_| operation == 0) {
        None | Some(0) => Err(Errno::NOENT),
        Some(&INVALID) => Err(Errno::INVAL),
        Some(&code) => Ok((code, if result == 1 { OFFCORE_MISSES } else { 0 })),
    }
}
