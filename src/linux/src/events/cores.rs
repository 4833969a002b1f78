//! What each CPU is, from `/proc/cpuinfo`.

use super::arm_cores::ArmCore;
use perfmon_abi::Model;
use std::collections::HashMap;

/// The online CPUs of one design.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreType {
    cpus: Vec<u32>,
    id: Id,
    /// Its first CPU's id, in perf's spelling. Empty if it is neither x86 nor Arm.
    pub(super) cpuid: String,
    /// The rate of x86's time-stamp counter, or 0.
    pub(super) tsc_khz: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Id {
    Arm { implementer: u8, part: u16 },
    Other { name: String, model: Option<Model> },
}

impl CoreType {
    /// Its name, such as `Cortex-A53`.
    pub fn name(&self) -> String {
        match (&self.id, self.arm()) {
            (_, Some(core)) => core.name.into(),
            (Id::Arm { implementer, part }, _) => {
                format!("Unknown (implementer {implementer:#04x}, part {part:#05x})")
            }
            (Id::Other { name, .. }, _) => name.clone(),
        }
    }

    /// Its CPUs' numbers.
    pub fn cpus(&self) -> &[u32] {
        &self.cpus
    }

    /// An Arm core's implementer and part number.
    pub fn arm_id(&self) -> Option<(u8, u16)> {
        match self.id {
            Id::Arm { implementer, part } => Some((implementer, part)),
            Id::Other { .. } => None,
        }
    }

    pub(super) fn arm(&self) -> Option<&'static ArmCore> {
        self.arm_id().and_then(|(implementer, part)| ArmCore::find(implementer, part))
    }

    /// Whether it is AMD's Zen, or Hygon's copy.
    pub(super) fn is_zen(&self) -> bool {
        let mut fields = self.cpuid.split('-');
        matches!(fields.next(), Some("AuthenticAMD" | "HygonGenuine"))
            && fields.next().and_then(|family| family.parse().ok()) >= Some(0x17)
    }

    /// Which of Fuchsia's tables describe it.
    pub(super) fn model(&self) -> Option<Model> {
        match self.id {
            Id::Arm { .. } => Some(Model::Arm64),
            Id::Other { model, .. } => model,
        }
    }
}

/// Reads the text of `/proc/cpuinfo`, which has a paragraph for each CPU.
pub(super) fn core_types(cpuinfo: &str) -> Vec<CoreType> {
    let mut types: Vec<CoreType> = Vec::new();
    for core in cpuinfo.split("\n\n").filter_map(identify) {
        match types.iter_mut().find(|known| known.id == core.id) {
            Some(known) => known.cpus.extend(core.cpus),
            None => types.push(core),
        }
    }
    types
}

fn identify(paragraph: &str) -> Option<CoreType> {
    let lines = paragraph.lines().filter_map(|line| line.split_once(':'));
    let fields: HashMap<_, _> = lines.map(|(key, value)| (key.trim(), value.trim())).collect();
    let decimal = |key| fields.get(key)?.parse::<u32>().ok();
    let hex = |key| u16::from_str_radix(fields.get(key)?.strip_prefix("0x")?, 16).ok();
    let cpus = vec![decimal("processor")?];
    if let (Some(implementer), Some(part)) = (hex("CPU implementer"), hex("CPU part")) {
        // MIDR_EL1, whose architecture field is all ones on every core since Armv7.
        let (variant, revision) = (hex("CPU variant"), decimal("CPU revision"));
        let midr = u32::from(implementer as u8) << 24
            | u32::from(variant.unwrap_or(0) & 0xf) << 20
            | 0xf << 16
            | u32::from(part & 0xfff) << 4
            | revision.unwrap_or(0) & 0xf;
        let id = Id::Arm { implementer: implementer as u8, part };
        return Some(CoreType { cpus, id, cpuid: format!("{midr:#018x}"), tsc_khz: 0 });
    }
    let x86 = || Some((*fields.get("vendor_id")?, decimal("cpu family")?, decimal("model")?));
    let name = ["model name", "uarch", "cpu"].iter().find_map(|key| fields.get(key));
    let model = x86().and_then(|(vendor, family, model)| Model::from_x86(vendor, family, model));
    let cpuid = x86().map(|(vendor, family, model)| {
        format!("{vendor}-{family}-{model:X}-{:X}", decimal("stepping").unwrap_or(0))
    });
    // On x86, Linux derives BogoMIPS from the time-stamp counter: two for each MHz.
    let bogomips = x86().and_then(|_| fields.get("bogomips")?.parse::<f64>().ok());
    Some(CoreType {
        cpus,
        id: Id::Other { name: name.unwrap_or(&"Unknown").to_string(), model },
        cpuid: cpuid.unwrap_or_default(),
        tsc_khz: bogomips.map_or(0, |bogomips| (bogomips * 500.0) as u32),
    })
}
