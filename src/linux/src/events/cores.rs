//! What each CPU is, from `/proc/cpuinfo`.

use super::arm_cores::ArmCore;
use perfmon_abi::Model;
use std::collections::HashMap;

/// The online CPUs of one design.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CoreType {
    cpus: Vec<u32>,
    id: Id,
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
    for (cpu, id) in cpuinfo.split("\n\n").filter_map(identify) {
        match types.iter_mut().find(|known| known.id == id) {
            Some(known) => known.cpus.push(cpu),
            None => types.push(CoreType { cpus: vec![cpu], id }),
        }
    }
    types
}

fn identify(paragraph: &str) -> Option<(u32, Id)> {
    let lines = paragraph.lines().filter_map(|line| line.split_once(':'));
    let fields: HashMap<_, _> = lines.map(|(key, value)| (key.trim(), value.trim())).collect();
    let decimal = |key| fields.get(key)?.parse().ok();
    let hex = |key| u16::from_str_radix(fields.get(key)?.strip_prefix("0x")?, 16).ok();
    let x86 =
        || Model::from_x86(fields.get("vendor_id")?, decimal("cpu family")?, decimal("model")?);
    let id = match (hex("CPU implementer"), hex("CPU part")) {
        (Some(implementer), Some(part)) => Id::Arm { implementer: implementer as u8, part },
        _ => {
            let name = ["model name", "uarch", "cpu"].iter().find_map(|key| fields.get(key));
            Id::Other { name: name.unwrap_or(&"Unknown").to_string(), model: x86() }
        }
    };
    Some((decimal("processor")?, id))
}
