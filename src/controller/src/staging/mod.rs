//! From a [`Request`] to the bytes that Zircon takes. Every architecture builds on every host.

mod arm64;
mod intel;

use crate::{Error, Machine, Request, Rule};
use perfmon_abi::mtrace::{Arm64PmuConfig, PmuCommonProperties, X86PmuConfig};
use perfmon_abi::protocol::{Config, Properties, PropertyFlags, API_VERSION, MAX_NUM_EVENTS};
use perfmon_abi::{Arch, Event, EventId, Model, Refusal};
use zerocopy::IntoBytes;

/// Says whether a usual Fuchsia device of this `model` would stage `config`. It works on any
/// machine. An Intel core with hyper-threading off may have 8 programmable counters and not 4, and
/// only some Skylake packages have the `misc` events.
pub fn check_config(model: Model, config: &Config) -> Result<(), Error> {
    Pmu::usual(model).encode(&Request::new(config)?).map(drop)
}

/// Why a usual Fuchsia device of this `model` would leave `event` out of a config, if it would.
pub fn usually_lacks(model: Model, event: EventId) -> Option<Refusal> {
    let pmu = Pmu::usual(model);
    pmu.machine.lacks(&pmu.properties, event)
}

/// All that staging knows about a machine.
pub(crate) struct Pmu {
    pub model: Model,
    pub properties: Properties,
    pub machine: Machine,
}

impl Pmu {
    /// Counters that the kernel's config has no room for are left out.
    pub fn new(
        model: Model,
        reported: PmuCommonProperties,
        last_branch: bool,
        machine: Machine,
    ) -> Self {
        let (x86, arm) = (X86PmuConfig::default(), Arm64PmuConfig::default());
        let [fixed, programmable, misc] = match model.arch() {
            Arch::X64 => [&x86.fixed_events[..], &x86.programmable_events, &x86.misc_events],
            _ => [&arm.fixed_events[..], &arm.programmable_events, &[]],
        }
        .map(|slots| slots.len() as u16);
        let mut flags = PropertyFlags::empty();
        flags.set(PropertyFlags::HAS_LAST_BRANCH, last_branch);
        let properties = Properties {
            api_version: API_VERSION,
            pm_version: reported.pm_version,
            max_num_events: MAX_NUM_EVENTS as u16,
            max_num_fixed_events: reported.max_num_fixed_events.min(fixed),
            max_fixed_counter_width: reported.max_fixed_counter_width,
            max_num_programmable_events: reported.max_num_programmable_events.min(programmable),
            max_programmable_counter_width: reported.max_programmable_counter_width,
            max_num_misc_events: reported.max_num_misc_events.min(misc),
            max_misc_counter_width: reported.max_misc_counter_width,
            flags,
        };
        Self { model, properties, machine }
    }

    fn usual(model: Model) -> Self {
        let skylake = model == Model::Skylake;
        let reported = match model.arch() {
            Arch::X64 => PmuCommonProperties {
                pm_version: 4,
                max_num_fixed_events: 3,
                max_fixed_counter_width: 48,
                max_num_programmable_events: 4,
                max_programmable_counter_width: 48,
                max_num_misc_events: if skylake { 16 } else { 0 },
                max_misc_counter_width: 64,
            },
            _ => PmuCommonProperties {
                pm_version: 3,
                max_num_fixed_events: 1,
                max_fixed_counter_width: 64,
                max_num_programmable_events: 6,
                max_programmable_counter_width: 32,
                ..Default::default()
            },
        };
        Self::new(model, reported, skylake, Machine::usual(model, 1))
    }

    /// The argument of `STAGE_CONFIG`, or the first rule that an event breaks.
    ///
    /// An event that the CPU lacks obeys the rules like any other, and is then left out. Upstream's
    /// clients name such events and cannot take a refusal, and a counter would give them a false 0.
    pub fn stage(&self, request: &Request) -> Result<Vec<u8>, Error> {
        self.encode(request)?;
        let lacks = |id| self.machine.lacks(&self.properties, id);
        for slot in request.events() {
            if let Some((event, why)) = self.model.event(slot.event).zip(lacks(slot.event)) {
                tracing::warn!("{event} will have no records: {why}");
            }
        }
        self.encode(&request.without(|id| lacks(id).is_some()))
    }

    fn encode(&self, request: &Request) -> Result<Vec<u8>, Error> {
        Ok(match self.model.arch() {
            Arch::X64 => intel::StagingState::stage(self, request)?.as_bytes().to_vec(),
            _ => arm64::StagingState::stage(self, request)?.as_bytes().to_vec(),
        })
    }

    fn event(&self, id: EventId) -> Result<&'static Event, Rule> {
        self.model.event(id).ok_or(Rule::NotOnModel(self.model))
    }
}

/// Takes the next index of one of a config's arrays, of which this machine can use `limit`.
fn next_index(used: &mut u16, limit: u16) -> Result<usize, Rule> {
    if limit == 0 {
        return Err(Rule::NotOnThisCpu);
    }
    if *used == limit {
        return Err(Rule::TooMany { limit });
    }
    *used += 1;
    Ok(usize::from(*used - 1))
}
