//! Staging for Intel's architectural PMU, versions 2 to 4.

use super::{next_index, Pmu};
use crate::{Error, Request, Rule};
use perfmon_abi::mtrace::{flag, X86PmuConfig};
use perfmon_abi::protocol::{EventConfig, EventFlags, PropertyFlags};
use perfmon_abi::{Encoding, Model};
use std::ops::RangeInclusive;

// One counter's four bits of IA32_FIXED_CTR_CTRL.
const FIXED_OS: u64 = 1 << 0;
const FIXED_USER: u64 = 1 << 1;
const FIXED_INTERRUPT: u64 = 1 << 3;

// IA32_PERFEVTSELx.
const SELECT_USER: u64 = 1 << 16;
const SELECT_OS: u64 = 1 << 17;
const SELECT_INTERRUPT: u64 = 1 << 20;
const SELECT_ENABLE: u64 = 1 << 22;

const GLOBAL_FIRST_FIXED: u8 = 32;
const DEBUG_LAST_BRANCH: u64 = 1 << 0;

/// Zircon loads a programmable counter through `IA32_PMCx`, which takes 32 bits and extends their
/// sign. A counter that starts further from overflow than this would get the wrong period.
const MAX_PROGRAMMABLE_RATE: u32 = 1 << 31;

/// With hyper-threading off Skylake has 8 counters, but counts retired loads and stores only on
/// the first 4.
const SKYLAKE_RETIRED_MEMORY_CODES: RangeInclusive<u64> = 0xd0..=0xd2;
const SKYLAKE_RETIRED_MEMORY_COUNTERS: u16 = 4;

pub struct StagingState<'a> {
    pmu: &'a Pmu,
    config: X86PmuConfig,
    num_fixed: u16,
    num_programmable: u16,
    num_misc: u16,
}

impl<'a> StagingState<'a> {
    pub fn stage(pmu: &'a Pmu, request: &Request) -> Result<X86PmuConfig, Error> {
        let mut state = Self {
            pmu,
            config: X86PmuConfig::default(),
            num_fixed: 0,
            num_programmable: 0,
            num_misc: 0,
        };
        state.config.timebase_event = request.timebase().unwrap_or_default().0;
        for slot in request.events() {
            state.add(slot).map_err(|rule| rule.broken_by(slot.event))?;
        }
        Ok(state.config)
    }

    fn add(&mut self, slot: &EventConfig) -> Result<(), Rule> {
        match self.pmu.event(slot.event)?.encoding {
            Encoding::Fixed { register } => self.add_fixed(slot, register),
            Encoding::Intel { selector } => self.add_programmable(slot, selector.into()),
            Encoding::Misc { .. } => self.add_misc(slot),
            _ => Err(Rule::NotOnModel(self.pmu.model)),
        }
    }

    fn add_fixed(&mut self, slot: &EventConfig, register: u8) -> Result<(), Rule> {
        let properties = &self.pmu.properties;
        if u16::from(register) >= properties.max_num_fixed_events {
            return Err(Rule::NotOnThisCpu);
        }
        let index = next_index(&mut self.num_fixed, properties.max_num_fixed_events)?;
        self.config.fixed_events[index] = slot.event.0;
        self.config.fixed_initial_value[index] =
            initial_value(slot.rate, properties.max_fixed_counter_width, u32::MAX)?;
        self.config.fixed_flags[index] = self.kernel_flags(slot)?;
        self.config.fixed_ctrl |=
            self.control_bits(slot, FIXED_OS, FIXED_USER, FIXED_INTERRUPT) << (4 * register);
        self.config.global_ctrl |= 1 << (GLOBAL_FIRST_FIXED + register);
        Ok(())
    }

    fn add_programmable(&mut self, slot: &EventConfig, selector: u64) -> Result<(), Rule> {
        let properties = &self.pmu.properties;
        let index = next_index(&mut self.num_programmable, properties.max_num_programmable_events)?;
        if self.pmu.model == Model::Skylake
            && SKYLAKE_RETIRED_MEMORY_CODES.contains(&(selector & 0xff))
            && self.num_programmable > SKYLAKE_RETIRED_MEMORY_COUNTERS
        {
            return Err(Rule::ListedTooLate { limit: SKYLAKE_RETIRED_MEMORY_COUNTERS });
        }
        let width = properties.max_programmable_counter_width;
        self.config.programmable_events[index] = slot.event.0;
        self.config.programmable_initial_value[index] =
            initial_value(slot.rate, width, MAX_PROGRAMMABLE_RATE)?;
        self.config.programmable_flags[index] = self.kernel_flags(slot)?;
        self.config.programmable_hw_events[index] = selector
            | SELECT_ENABLE
            | self.control_bits(slot, SELECT_OS, SELECT_USER, SELECT_INTERRUPT);
        self.config.global_ctrl |= 1 << index;
        Ok(())
    }

    fn add_misc(&mut self, slot: &EventConfig) -> Result<(), Rule> {
        let index = next_index(&mut self.num_misc, self.pmu.properties.max_num_misc_events)?;
        if slot.rate != 0 {
            return Err(Rule::MiscSampled);
        }
        self.config.misc_events[index] = slot.event.0;
        self.config.misc_flags[index] = self.kernel_flags(slot)?;
        Ok(())
    }

    fn follows(&self, slot: &EventConfig) -> bool {
        self.config.timebase_event != 0 && slot.rate == 0
    }

    /// A tallied counter interrupts too, so that the kernel notes each time it wraps.
    fn control_bits(&self, slot: &EventConfig, os: u64, user: u64, interrupt: u64) -> u64 {
        let bit = |wanted: bool, bit: u64| u64::from(wanted) * bit;
        bit(slot.flags.contains(EventFlags::OS), os)
            | bit(slot.flags.contains(EventFlags::USER), user)
            | bit(!self.follows(slot), interrupt)
    }

    /// For a last-branch event this also sets the LBR bit of `debug_ctrl`. The kernel needs both: the
    /// bit to reserve room for the records, and the event's flag to write them.
    fn kernel_flags(&mut self, slot: &EventConfig) -> Result<u32, Rule> {
        let mut flags = 0;
        if self.follows(slot) {
            flags |= flag::USES_TIMEBASE;
        }
        if slot.flags.contains(EventFlags::PC) {
            flags |= flag::PC;
        }
        if slot.flags.contains(EventFlags::LAST_BRANCH) {
            if !self.pmu.properties.flags.contains(PropertyFlags::HAS_LAST_BRANCH) {
                return Err(Rule::NoLastBranch);
            }
            flags |= flag::LAST_BRANCH;
            self.config.debug_ctrl |= DEBUG_LAST_BRANCH;
        }
        Ok(flags)
    }
}

/// The value from which a counter of `width` bits overflows after `rate` events.
fn initial_value(rate: u32, width: u16, max_rate: u32) -> Result<u64, Rule> {
    let largest = 1u64.checked_shl(width.into()).map_or(u64::MAX, |span| span - 1);
    let max = largest.min(max_rate.into());
    match u64::from(rate) {
        0 => Ok(0),
        rate if rate <= max => Ok(largest - rate + 1),
        _ => Err(Rule::RateTooHigh { max }),
    }
}
