//! What a machine can count, and what its user's words stand for.
//!
//! All that is known of the machine comes from its controller, so the answers hold through the
//! service too. Vendors' files are the client's own business, and are read only when a name is
//! known nowhere else.

mod access;
mod bind;
mod candidates;
mod cpu;
mod expand;
mod groups;
mod list;
mod operand;
mod probe;
mod schedule;
mod select;
mod slots;
#[cfg(test)]
mod vendor_tests;

use super::vendor::builtin::Builtin;
use super::vendor::search::{self, DIRECTORY_VARIABLE};
use super::{Chooser, VendorEvents};
use crate::gap::{Gap, Kind};
pub use access::Access;
use cpu::{Cpu, CPUID_VARIABLE};
pub use list::CatalogEntry;
use perfmon_abi::extended::Description;
use perfmon_abi::Refusal;
use probe::Prober;
pub use probe::Verdict;
pub use select::{MissingMetric, Selection};
use std::path::Path;
use std::sync::Arc;

/// The events and metrics of a controller's machine: Linux's, the built-in ones for its CPU, and
/// those of vendors' files.
///
/// It connects, and reads files, only once it must. `CPUPERF_EVENTS_DIR` names a further directory
/// to look in, and `CPUPERF_CPUID` another CPU to choose events for.
pub struct Catalog {
    prober: Prober,
    cpu: Option<Arc<Cpu>>,
    given: Arc<VendorEvents>,
    builtin: Option<Arc<VendorEvents>>,
    found: Option<Arc<VendorEvents>>,
    warnings: Vec<String>,
}

impl Catalog {
    /// The catalog of the machine that `chooser` connects to.
    pub fn new(chooser: &Chooser) -> Self {
        let (cpu, given, builtin, found, warnings) = Default::default();
        Self { prober: Prober::new(chooser.clone()), cpu, given, builtin, found, warnings }
    }

    /// A catalog that also knows the events and metrics in `files`, each of which is a vendor's
    /// JSON file or a directory of them.
    pub fn with_files(chooser: &Chooser, files: &[impl AsRef<Path>]) -> Result<Self, Refusal> {
        let mut catalog = Self::new(chooser);
        let mut given = VendorEvents::default();
        for path in
            &Vec::from_iter(files.iter().flat_map(|path| search::by_core_type(path.as_ref())))
        {
            let cpu = catalog.cpu()?;
            let (source, is_ours) = search::identify(path, &cpu.ids());
            let source_pmu = source.pmu.filter(|_| cpu.core_types.len() > 1);
            // Of several Arm core types, a file may be for just one.
            let is_for = |core: &&cpu::CoreType| {
                core.pmu.is_some()
                    && core.id.iter().any(|id| search::identify(path, &[id]).1 == Some(true))
            };
            let own = match Vec::from_iter(cpu.core_types.iter().filter(is_for))[..] {
                [core] => core.pmu.as_deref(),
                _ => None,
            };
            given.load_for(&source, source_pmu.or(own))?;
            if let (Some(false), Some(id)) = (is_ours, cpu.ids().first()) {
                let path = path.display();
                catalog.warnings.push(format!(
                    "{path} is for another CPU than {id}, where its events may count other things"
                ));
            }
        }
        Ok(Self { given: Arc::new(given), ..catalog })
    }

    /// The machine's cores and PMUs, and what its kernel can do.
    pub fn describe(&mut self) -> Result<Description, Refusal> {
        self.prober.describe()
    }

    /// What the user should know of the choices made so far.
    pub fn gaps(&self) -> Vec<Gap> {
        self.warnings.iter().map(|cause| Gap::new(Kind::CpuModel).cause(cause)).collect()
    }

    fn cpu(&mut self) -> Result<Arc<Cpu>, Refusal> {
        if let Some(cpu) = &self.cpu {
            return Ok(Arc::clone(cpu));
        }
        let other = std::env::var_os(CPUID_VARIABLE).map(|id| id.to_string_lossy().into_owned());
        let cpu = Cpu::new(self.describe()?, other.as_deref().filter(|id| !id.trim().is_empty()))?;
        self.warnings.extend(cpu.warning.clone());
        Ok(Arc::clone(self.cpu.insert(Arc::new(cpu))))
    }

    /// The built-in tables of each core type.
    fn builtin(&mut self) -> Result<Arc<VendorEvents>, Refusal> {
        if let Some(builtin) = &self.builtin {
            return Ok(Arc::clone(builtin));
        }
        let mut events = VendorEvents::default();
        for core in &self.cpu()?.core_types {
            let pmu = core.pmu.as_deref();
            if let Some(builtin) = core.id.as_ref().and_then(|id| Builtin::find(id, pmu)) {
                events.add_builtin(builtin, pmu);
            }
        }
        Ok(Arc::clone(self.builtin.insert(Arc::new(events))))
    }

    /// The files that are installed for each core type.
    fn found(&mut self) -> Result<Arc<VendorEvents>, Refusal> {
        if let Some(found) = &self.found {
            return Ok(Arc::clone(found));
        }
        let (cpu, directories) = (self.cpu()?, search::directories());
        let (mut events, mut loaded) = (VendorEvents::default(), Vec::new());
        for core in &cpu.core_types {
            for source in core.id.iter().flat_map(|id| search::find(&directories, id)) {
                // Intel's hybrid core types share an id, and their files say whose each event is.
                let shares_id =
                    cpu.core_types.iter().filter(|other| other.id == core.id).count() > 1;
                if !(shares_id && loaded.contains(&source)) {
                    events.load_for(
                        &source,
                        source.pmu.or(core.pmu.as_deref().filter(|_| !shares_id)),
                    )?;
                    loaded.push(source);
                }
            }
        }
        if let Some(named) =
            std::env::var_os(DIRECTORY_VARIABLE).filter(|it| !it.is_empty() && loaded.is_empty())
        {
            let id = cpu.ids().first().map_or("this CPU".into(), ToString::to_string);
            let named = Path::new(&named).display();
            self.warnings
                .push(format!("{DIRECTORY_VARIABLE} is {named}, which has no files for {id}"));
        }
        Ok(Arc::clone(self.found.insert(Arc::new(events))))
    }

    /// How to get the vendor's files, if none are there.
    pub fn download_advice(&mut self) -> Result<Option<String>, Refusal> {
        let has_files = self.given.iter().next().is_some() || self.found()?.iter().next().is_some();
        let command = self.cpu()?.ids().first().map(|id| search::download_command(id));
        Ok(command
            .filter(|_| !has_files)
            .map(|command| format!("for all of this CPU's, run `{command}`")))
    }
}
