//! How many counters the PMUs have by design. A hypervisor or a watchdog may leave fewer.

use super::machine::Machine;
use super::pmu::Pmu;
use super::{fuchsia, gator, Source};
use perfmon_abi::protocol::{Properties, PropertyFlags, API_VERSION, MAX_NUM_EVENTS};
use perfmon_abi::{Group, Model};

/// Linux extends every counter to this many bits.
const WIDTH: u16 = 64;

/// A core PMU's design.
#[derive(Clone, Copy, Default)]
struct Counters {
    version: u16,
    fixed: u16,
    programmable: u16,
}

impl Machine {
    /// The programmable counters that `pmu` has by design, where that is known.
    pub fn designed_counters(&self, pmu: &Pmu) -> Option<u16> {
        match pmu.is_core() {
            true => Some(self.core_counters(pmu).programmable).filter(|&count| count > 0),
            false => gator::uncore_counters(pmu).map(u16::from),
        }
    }

    fn core_counters(&self, pmu: &Pmu) -> Counters {
        if self.model() != Some(Model::Arm64) {
            return from_cpuid(self.model().is_some());
        }
        let serves = |cpu: &u32| pmu.cpus().is_none_or(|cpus| cpus.contains(cpu));
        let types = self.core_types().iter().filter(|core| core.cpus().iter().any(serves));
        let fewest = types.filter_map(|core| core.arm()).map(|core| core.counters).min();
        let version = if pmu.is_pmuv3() { 3 } else { 0 };
        Counters { version, fixed: 1, programmable: fewest.unwrap_or(0).into() }
    }
}

/// What every core type has.
pub(super) fn of(machine: &Machine) -> Properties {
    let pmus = machine.core_pmus();
    let each = pmus.iter().map(|pmu| machine.core_counters(pmu));
    let counters = each.min_by_key(|counters| counters.programmable).unwrap_or_default();
    let is_here = |id| match fuchsia::by_id(machine, id).map(|event| event.source) {
        Ok(Source::Polled(polled)) => polled.open().is_ok(),
        source => source.is_ok(),
    };
    let rows = fuchsia::table(machine).events();
    let misc = rows.filter(|row| row.group() == Group::Misc && is_here(row.id)).count() as u16;
    let width = |count| if count > 0 { WIDTH } else { 0 };
    let mut flags = PropertyFlags::empty();
    flags.set(
        PropertyFlags::HAS_LAST_BRANCH,
        pmus.first().is_some_and(|pmu| pmu.records_branches()),
    );
    Properties {
        api_version: API_VERSION,
        pm_version: counters.version,
        max_num_events: MAX_NUM_EVENTS as u16,
        max_num_fixed_events: counters.fixed,
        max_fixed_counter_width: width(counters.fixed),
        max_num_programmable_events: counters.programmable,
        max_programmable_counter_width: width(counters.programmable),
        max_num_misc_events: misc,
        max_misc_counter_width: width(misc),
        flags,
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, unused_unsafe, reason = "the intrinsic is unsafe in older compilers")]
fn from_cpuid(is_intel: bool) -> Counters {
    use std::arch::x86_64::{__cpuid, CpuidResult};
    let cpuid = |leaf| match crate::seam::stand_in().map(|kernel| kernel.cpuid(leaf)) {
        Some([eax, ebx, ecx, edx]) => CpuidResult { eax, ebx, ecx, edx },
        // SAFETY: Every x86-64 CPU has the instruction, and it touches no memory.
        None => unsafe { __cpuid(leaf) },
    };
    const AMD_SIX_COUNTERS: u32 = 1 << 23;
    let field = |register: u32, shift: u32, mask: u32| (register >> shift & mask) as u16;
    if is_intel {
        let leaf = cpuid(0xa);
        let (version, programmable) = (field(leaf.eax, 0, 0xff), field(leaf.eax, 8, 0xff));
        return Counters { version, programmable, fixed: field(leaf.edx, 0, 0x1f) };
    }
    let programmable = if cpuid(0x8000_0001).ecx & AMD_SIX_COUNTERS != 0 { 6 } else { 4 };
    Counters { programmable, ..Counters::default() }
}

#[cfg(not(target_arch = "x86_64"))]
fn from_cpuid(_is_intel: bool) -> Counters {
    Counters::default()
}
