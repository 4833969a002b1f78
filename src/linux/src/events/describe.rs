//! A machine in the protocol's terms: the answers to `Describe` and `List`.

use super::catalog::Listed;
use super::machine::Machine;
use super::pmu::Pmu;
use super::root::text;
use perfmon_abi::extended::{
    CoreDescription, Description, Feature, ListedEvent, Listing, Origin, PmuDescription,
};
use perfmon_abi::{Refusal, Status};
use std::collections::BTreeSet;

impl Machine {
    pub(crate) fn list(&self, which: Listing) -> Result<Vec<ListedEvent>, Refusal> {
        let all = if which == Listing::Tracepoints { self.tracepoints()? } else { self.events() };
        let listed =
            all.into_iter().map(|Listed { name, aliases, section, description, stand_in }| {
                let mut event = ListedEvent::default();
                (event.name, event.aliases, event.section) = (name, aliases, section.into());
                (event.description, event.stand_in) = (description, stand_in);
                event
            });
        Ok(listed.collect())
    }

    /// What counts the event `name`, which is known to exist.
    pub(crate) fn origin(&self, name: &str) -> Origin {
        match self.resolve(name) {
            Ok(event) => event.origin(),
            // Only tracefs is closed to some users.
            Err(refusal) if refusal.status == Status::ACCESS_DENIED => Origin::Tracepoint,
            Err(_) => Origin::Other,
        }
    }

    /// Each of `features` is a name, the first Linux to have it, and whether this one does.
    pub(crate) fn describe<'a>(
        &self,
        features: impl IntoIterator<Item = (&'a str, &'a str, Option<bool>)>,
    ) -> Description {
        let mut machine = Description::default();
        for core_type in self.core_types() {
            let mut core = CoreDescription::default();
            (core.name, core.cpus) = (core_type.name(), core_type.cpus().into());
            core.id = core_type.cpuid.clone();
            machine.cores.push(core);
        }
        machine.pmus = self.pmus().iter().map(|pmu| self.describe_pmu(pmu)).collect();
        for (name, since, present) in features {
            let mut feature = Feature::default();
            (feature.name, feature.since, feature.present) = (name.into(), since.into(), present);
            machine.features.push(feature);
        }
        let smt = text(self.root.join("sys/devices/system/cpu/smt/active"));
        machine.smt = smt.is_some_and(|active| active != "0");
        let package = |cpu| {
            let path = format!("sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id");
            text(self.root.join(path))
        };
        let packages = BTreeSet::from_iter(self.root.online_cpus().into_iter().filter_map(package));
        machine.packages = packages.len() as u32;
        machine.persistent_memory = self.root.join("sys/firmware/acpi/tables/NFIT").exists();
        machine.tsc_khz = self.core_types().first().map_or(0, |core| core.tsc_khz);
        machine
    }

    fn describe_pmu(&self, pmu: &Pmu) -> PmuDescription {
        let mut described = PmuDescription::default();
        (described.name, described.perf_type) = (pmu.name().into(), pmu.perf_type());
        (described.role, described.cpus) = (pmu.role().into(), pmu.cpus().map(Vec::from));
        described.event_count = pmu.events().len() as u32;
        if pmu.is_core() {
            described.core_events = pmu.events().to_vec();
        }
        described.counters = self.designed_counters(pmu).unwrap_or(0);
        described.slots = pmu.width().unwrap_or(0) as u16;
        described
    }
}
