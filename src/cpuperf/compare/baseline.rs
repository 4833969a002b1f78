//! Keeps results for a later comparison, and says when the machine has changed since.

use crate::failure::Failure;
use crate::output::Output;
use cpuperf_runs::{CommandResults, Results};
use perfmon::Replacement;
use perfmon_linux::Machine;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

pub fn load(path: &Path) -> Result<Results, Failure> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(Results::MOST_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())
        .and_then(|_| Results::parse(&bytes))
        .map_err(|cause| {
            Failure::usage(format!("cannot use {} as a baseline: {cause}", path.display()))
        })
}

/// The file that `--save` names. It stays as it is until the results are whole.
pub struct Destination<'a> {
    path: &'a Path,
    file: Replacement,
}

impl<'a> Destination<'a> {
    /// Finds out before the runs whether they can be saved.
    pub fn open(path: &'a Path) -> Result<Self, Failure> {
        Ok(Self {
            path,
            file: Replacement::create(path).map_err(|error| cannot_save(path, error))?,
        })
    }

    pub fn save(self, results: &Results) -> Result<(), Failure> {
        let json = results.to_json().map_err(|cause| cannot_save(self.path, cause))?;
        Output::file(self.file, self.path).print(|out| out.write_all(&json))
    }
}

fn cannot_save(path: &Path, cause: impl Display) -> Failure {
    Failure::internal(format!("cannot save to {}: {cause}", path.display()))
}

/// What about this machine bears on a measurement.
pub fn this_machine() -> BTreeMap<String, String> {
    let (machine, system) = (Machine::host(), rustix::system::uname());
    let cores =
        machine.core_types().iter().map(|it| format!("{} x {}", it.cpus().len(), it.name()));
    let usable = std::thread::available_parallelism().map(|cpus| cpus.to_string());
    let governor = fs::read_to_string("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
    let facts = [
        ("host", system.nodename().to_string_lossy().into()),
        ("kernel", system.release().to_string_lossy().into()),
        ("architecture", system.machine().to_string_lossy().into()),
        ("processor", Vec::from_iter(cores).join(", ")),
        ("usable CPUs", usable.unwrap_or_default()),
        ("governor", governor.as_deref().map_or("none", str::trim).into()),
    ];
    facts.into_iter().map(|(name, fact)| (name.into(), fact)).collect()
}

/// True of any baseline.
pub const DRIFT: &str = "the baseline's runs were not interleaved with these, so any drift in the \
                         machine's speed since then shows as a change in time";

/// What to say about comparing `now` with `saved`.
pub fn remarks(saved: &Results, now: &Results) -> Vec<String> {
    let changes = Vec::from_iter(now.machine.iter().filter_map(|(name, is)| {
        let was = saved.machine.get(name).filter(|was| *was != is)?;
        Some(format!("{name} was {was}, and is {is}"))
    }));
    let differs = format!("the machine differs from the baseline's: {}", changes.join("; "));
    let mut remarks = Vec::from_iter((!changes.is_empty()).then_some(differs));
    if let Some(shell) = now.shell().program().filter(|_| now.shell() != saved.shell()) {
        let was =
            saved.shell().program().map_or("without a shell".into(), |it| format!("under {it}"));
        remarks.push(format!("the baseline ran {was}, so the start of {shell} shows as a change"));
    }
    for CommandResults { command, .. } in &now.commands {
        let reference = &saved.reference_for(command).command;
        if reference != command && saved.commands.len() > 1 {
            remarks.push(format!(
                "the baseline lacks `{command}`, so it is compared with the first there, \
                 `{reference}`"
            ));
        }
    }
    remarks
}
