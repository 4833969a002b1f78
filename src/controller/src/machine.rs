//! What the controller must know of a machine, and the kernel does not say.

use perfmon_abi::protocol::Properties;
use perfmon_abi::{Encoding, EventId, Group, Model, Refusal, Status};

/// The AnyThread bit of `IA32_PERFEVTSELx`.
const SELECT_ANY_THREAD: u32 = 1 << 21;
/// A hypervisor may offer version 2 on a CPU that has more, and version 2 reserves the AnyThread bit.
const ANY_THREAD_VERSION: u16 = 3;

/// The CPUs under an [`Mtrace`](crate::Mtrace).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Machine {
    /// `None` if the CPU is neither Intel's nor a 64-bit Arm.
    pub model: Option<Model>,
    /// How many there are.
    pub cpu_count: u32,
    /// Events of the model that these CPUs lack.
    pub missing_events: Vec<EventId>,
}

/// The model of the CPU that this program runs on.
pub fn host_model() -> Option<Model> {
    Machine::host(1).model
}

impl Machine {
    /// A machine that has all of its model's events.
    pub fn new(model: Option<Model>, cpu_count: u32) -> Self {
        Self { model, cpu_count, missing_events: Vec::new() }
    }

    /// A usual Fuchsia device of this model. An Arm device is a Cortex-A53.
    pub fn usual(model: Model, cpu_count: u32) -> Self {
        match model {
            Model::Arm64 => Self::cortex_a53(cpu_count),
            _ => Self::new(Some(model), cpu_count),
        }
    }

    /// Why this machine cannot count `event`, if the event is one of its model's and it cannot.
    /// `pmu` is what its controller reports. FIDL cannot carry this answer, so a client asks here.
    pub fn lacks(&self, pmu: &Properties, event: EventId) -> Option<Refusal> {
        let no_counter = match self.model?.event(event)?.encoding {
            Encoding::Fixed { register } => u16::from(register) >= pmu.max_num_fixed_events,
            Encoding::Misc { .. } => pmu.max_num_misc_events == 0,
            Encoding::Intel { selector }
                if selector & SELECT_ANY_THREAD != 0 && pmu.pm_version < ANY_THREAD_VERSION =>
            {
                true
            }
            _ => pmu.max_num_programmable_events == 0,
        };
        let cause = match self.model? {
            Model::Arm64 => {
                "the Cortex-A53, the one Arm core that Zircon counts on, has no such event"
            }
            _ => "this CPU, as its hypervisor and kernel present it, has no such event",
        };
        (no_counter || self.missing_events.contains(&event))
            .then(|| Refusal::new(Status::NOT_SUPPORTED, cause).event(event))
    }

    /// The machine that this program runs on, given its number of CPUs.
    pub fn host(cpu_count: u32) -> Self {
        if cfg!(target_arch = "aarch64") {
            return Self::cortex_a53(cpu_count);
        }
        Self::from_cpuid(cpuid, cpu_count)
    }

    /// Only the kernel can ask an Arm core which events it has. Zircon supports the PMU of one
    /// core, the Cortex-A53, so the events that it lacks are listed here.
    fn cortex_a53(cpu_count: u32) -> Self {
        let missing_events = (Model::Arm64.events())
            .filter(|it| matches!(it.encoding, Encoding::Arm { code: 0x1b | 0x1c | 0x1f | 0x20 }))
            .map(|event| event.id)
            .collect();
        Self { model: Some(Model::Arm64), cpu_count, missing_events }
    }

    fn from_cpuid(cpuid: impl Fn(u32) -> [u32; 4], cpu_count: u32) -> Self {
        const PMU_LEAF: u32 = 0xa;
        let [last_leaf, ebx, ecx, edx] = cpuid(0);
        let vendor = [ebx, edx, ecx].map(u32::to_le_bytes);
        // CPUID's extended family field is ignored: only family 15 uses it, and has no event table.
        let [signature, ..] = cpuid(1);
        let family = (signature >> 8) & 0xf;
        let number = ((signature >> 12) & 0xf0) | ((signature >> 4) & 0xf);
        let vendor = String::from_utf8_lossy(vendor.as_flattened());
        let model = Model::from_x86(&vendor, family, number);

        let [eax, lacking, ..] = if last_leaf >= PMU_LEAF { cpuid(PMU_LEAF) } else { [0; 4] };
        let valid_bits = eax >> 24;
        let missing = |bit: u32| bit >= valid_bits || lacking & (1 << bit) != 0;
        let missing_events = (model.into_iter().flat_map(Model::events))
            .filter(|event| event.group() == Group::Arch && missing(event.id.number().into()))
            .map(|event| event.id)
            .collect();
        Self { model, cpu_count, missing_events }
    }
}

/// EAX, EBX, ECX and EDX.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, unused_unsafe, reason = "the intrinsic is unsafe in older compilers")]
fn cpuid(leaf: u32) -> [u32; 4] {
    // SAFETY: Every x86-64 CPU has the instruction, and it touches no memory.
    let registers = unsafe { std::arch::x86_64::__cpuid(leaf) };
    [registers.eax, registers.ebx, registers.ecx, registers.edx]
}

/// All zero, which matches no vendor and therefore no model.
#[cfg(not(target_arch = "x86_64"))]
fn cpuid(_leaf: u32) -> [u32; 4] {
    [0; 4]
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTEL: [u32; 4] = [0x16, 0x756e_6547, 0x6c65_746e, 0x4965_6e69];
    const AMD: [u32; 4] = [0x10, 0x6874_7541, 0x444d_4163, 0x6974_6e65];

    fn machine(leaf_0: [u32; 4], signature: u32, pmu: [u32; 2]) -> Machine {
        let cpuid = |leaf| match leaf {
            0 => leaf_0,
            1 => [signature, 0, 0, 0],
            _ => [pmu[0], pmu[1], 0, 0],
        };
        Machine::from_cpuid(cpuid, 1)
    }

    #[test]
    fn the_signature_chooses_the_model() {
        let model = |leaf_0, signature| machine(leaf_0, signature, [0x0730_0404, 0]).model;
        assert_eq!(model(INTEL, 0x506e3), Some(Model::Skylake));
        assert_eq!(model(INTEL, 0x806e9), Some(Model::Skylake));
        assert_eq!(model(INTEL, 0x506c9), Some(Model::Goldmont));
        assert_eq!(model(INTEL, 0x306c3), Some(Model::Intel));
        assert_eq!(model(AMD, 0x506e3), None);
        assert_eq!(model([0; 4], 0), None);
    }

    #[test]
    fn the_arm_core_lacks_four_common_events() {
        let missing = Machine::cortex_a53(1).missing_events;
        let names = missing.iter().map(|&id| Model::Arm64.event(id).unwrap().name);
        assert_eq!(
            Vec::from_iter(names),
            ["inst_spec", "ttbr_write_retired", "l1d_cache_allocate", "l2d_cache_allocate"]
        );
    }

    #[test]
    fn an_event_is_missing_if_its_bit_is_set_or_past_the_vector() {
        let missing = |pmu| machine(INTEL, 0x506e3, pmu).missing_events;
        assert_eq!(missing([0x0730_0404, 0]), []);
        assert_eq!(missing([0x0730_0404, 0x44]), [EventId(0x802), EventId(0x806)]);
        assert_eq!(missing([0x0530_0404, 0]), [EventId(0x805), EventId(0x806)]);
    }
}
