//! Which CPU the vendors' tables and files are chosen for.

use crate::linux::vendor::builtin::hybrid_pmus;
use crate::linux::vendor::cpuid::CpuId;
use perfmon_abi::extended::{Description, PmuDescription};
use perfmon_abi::{Refusal, Status};

/// The environment variable that gives another CPU's id.
pub(super) const CPUID_VARIABLE: &str = "CPUPERF_CPUID";

pub(super) struct Cpu {
    /// With the core PMUs of the CPU that is stood in for, if one is.
    pub machine: Description,
    pub core_types: Vec<CoreType>,
    /// What to tell the user, if it is not this machine's.
    pub warning: Option<String>,
}

pub(super) struct CoreType {
    /// What to call it in a message.
    pub name: String,
    pub id: Option<CpuId>,
    /// Its PMU, if there are several.
    pub pmu: Option<String>,
}

impl Cpu {
    /// `other` is the value of [`CPUID_VARIABLE`].
    pub fn new(mut machine: Description, other: Option<&str>) -> Result<Self, Refusal> {
        let own = machine.cores.first().and_then(|core| CpuId::parse(&core.id));
        let other =
            other.map(|text| CpuId::parse(text).ok_or_else(|| malformed(text))).transpose()?;
        let Some(id) = other.filter(|other| Some(other) != own.as_ref()) else {
            return Ok(Self { core_types: core_types(&machine), machine, warning: None });
        };
        let hybrid = hybrid_pmus(&id);
        let pmus =
            if hybrid.is_empty() { vec![None] } else { hybrid.iter().copied().map(Some).collect() };
        if pmus.len() != machine.pmus.iter().filter(|pmu| pmu.is_core()).count() {
            machine.pmus.retain(|pmu| !pmu.is_core());
            machine.pmus.extend(pmus.iter().map(|name| {
                let mut pmu = PmuDescription::default();
                (pmu.name, pmu.role) = (name.unwrap_or("cpu").into(), "core".into());
                pmu
            }));
        }
        let core = |pmu: Option<&str>| CoreType {
            name: id.to_string(),
            id: Some(id.clone()),
            pmu: pmu.map(String::from),
        };
        let own = own.map(|own| format!(", {own}")).unwrap_or_default();
        let warning = format!(
            "{CPUID_VARIABLE} chooses the events of {id}, which count other things on this CPU{own}"
        );
        Ok(Self {
            core_types: pmus.into_iter().map(core).collect(),
            machine,
            warning: Some(warning),
        })
    }

    pub fn ids(&self) -> Vec<&CpuId> {
        self.core_types.iter().filter_map(|core| core.id.as_ref()).collect()
    }
}

fn core_types(machine: &Description) -> Vec<CoreType> {
    let pmus = Vec::from_iter(machine.pmus.iter().filter(|pmu| pmu.is_core()));
    let core_type = |pmu: Option<&PmuDescription>| {
        let cpus = pmu.and_then(|pmu| pmu.cpus.as_ref());
        let is_served = |cpu: &u32| cpus.is_none_or(|cpus| cpus.contains(cpu));
        let mut cores = machine.cores.iter().filter(|core| core.cpus.iter().any(is_served));
        // A PMU that serves two designs has no one table.
        let core = cores.next().filter(|first| cores.all(|other| other.id == first.id));
        let id = core.and_then(|core| CpuId::parse(&core.id));
        let name = match (core, &id) {
            (Some(core), Some(CpuId::Arm(_))) if !core.name.starts_with("Unknown") => {
                core.name.clone()
            }
            (_, id) => id.as_ref().map_or("this CPU".into(), CpuId::to_string),
        };
        CoreType { name, id, pmu: pmu.filter(|_| pmus.len() > 1).map(|pmu| pmu.name.clone()) }
    };
    match pmus.is_empty() {
        true => vec![core_type(None)],
        false => pmus.iter().map(|pmu| core_type(Some(pmu))).collect(),
    }
}

fn malformed(text: &str) -> Refusal {
    Refusal::new(
        Status::INVALID_ARGS,
        format!("{CPUID_VARIABLE} is `{text}`, which is no CPU's id"),
    )
    .fix("write it as in GenuineIntel-6-8F-8, AuthenticAMD-25-11-1 or 0x410fd490")
}
