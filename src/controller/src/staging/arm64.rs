//! Staging for Arm's PMUv3. Zircon never enables its overflow interrupt, so it can only tally.

use super::{next_index, Pmu};
use crate::{Error, Request, Rule};
use perfmon_abi::mtrace::{flag, Arm64PmuConfig};
use perfmon_abi::protocol::{EventConfig, EventFlags};
use perfmon_abi::Encoding;

pub struct StagingState<'a> {
    pmu: &'a Pmu,
    config: Arm64PmuConfig,
    num_fixed: u16,
    num_programmable: u16,
}

impl<'a> StagingState<'a> {
    /// The timebase, PC and last-branch flags need no check here: each requires a rate, and every
    /// rate is refused.
    pub fn stage(pmu: &'a Pmu, request: &Request) -> Result<Arm64PmuConfig, Error> {
        let mut state =
            Self { pmu, config: Arm64PmuConfig::default(), num_fixed: 0, num_programmable: 0 };
        for slot in request.events() {
            state.add(slot).map_err(|rule| rule.broken_by(slot.event))?;
        }
        Ok(state.config)
    }

    fn add(&mut self, slot: &EventConfig) -> Result<(), Rule> {
        let properties = &self.pmu.properties;
        let mode = |wanted, bit: u32| u32::from(slot.flags.contains(wanted)) * bit;
        let modes = mode(EventFlags::OS, flag::OS) | mode(EventFlags::USER, flag::USER);
        match self.pmu.event(slot.event)?.encoding {
            Encoding::Fixed { .. } => {
                let index = next_index(&mut self.num_fixed, properties.max_num_fixed_events)?;
                self.config.fixed_events[index] = slot.event.0;
                self.config.fixed_flags[index] = modes;
            }
            Encoding::Arm { code } => {
                let index =
                    next_index(&mut self.num_programmable, properties.max_num_programmable_events)?;
                self.config.programmable_events[index] = slot.event.0;
                self.config.programmable_flags[index] = modes;
                self.config.programmable_hw_events[index] = code.into();
            }
            _ => return Err(Rule::NotOnModel(self.pmu.model)),
        }
        if slot.rate != 0 {
            return Err(Rule::TallyOnly);
        }
        Ok(())
    }
}
