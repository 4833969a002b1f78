//! Running a spec.

use super::save::Saver;
use super::{loss_warnings, tally, Failure, Log, Observer};
use crate::spec::staging::{self, Resolve, ResolvedEvent};
use crate::{Config, EventFlags, Mode, Model, Properties, Refusal, Session, Spec, Status};
use perfmon_abi::protocol::{Controller, PAGE_SIZE};
use perfmon_controller::Machine;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

const PAGES_IN_MB: u32 = (1 << 20) / PAGE_SIZE as u32;

/// Whose kernel is behind the controller.
pub enum System {
    Fuchsia(Machine),
    #[cfg(target_os = "linux")]
    Linux,
}

impl System {
    fn fuchsia(&self) -> Option<&Machine> {
        match self {
            Self::Fuchsia(machine) => Some(machine),
            #[cfg(target_os = "linux")]
            Self::Linux => None,
        }
    }
}

pub fn spec<C: Controller + ?Sized>(
    spec: &Spec,
    controller: &mut C,
    system: &System,
    resolve: Resolve<C>,
    observer: &mut dyn Observer,
    out: &mut dyn Write,
    log: &mut Log,
) -> Result<(), Failure> {
    let model = system.fuchsia().and_then(|machine| machine.model);
    let arch = model.map(Model::arch).or(staging::HOST_ARCH);
    let mut resolved = staging::resolve(spec, arch, controller, resolve)?;
    if let Some(machine) = system.fuchsia() {
        mark_lacking(machine, &controller.get_properties()?, &mut resolved);
    }
    let config = stage(spec, model.unwrap_or(spec.model), &mut resolved, controller, log)?;
    log.debug(&config);
    for entry in &resolved {
        if let Some(info) = entry.info.as_ref().ok().filter(|info| info.scale != 1.0) {
            log.warning(format_args!(
                "one count of {} is {:e} {}",
                entry.event, info.scale, info.unit
            ));
        }
    }
    if system.fuchsia().is_some() {
        mark_wrapping(spec, &mut resolved);
    }
    resolved.iter().filter_map(|it| it.caveat.as_ref()).for_each(|caveat| log.warning(caveat));
    let mut session = Session::create(controller, spec.buffer_size_in_mb * PAGES_IN_MB, &config)?;
    let mut saver = Saver::new(spec, &resolved, session.cpu_count(), log)?;
    let with_addresses = EventFlags::PC | EventFlags::LAST_BRANCH;
    if saver.is_some() && config.events().iter().any(|it| it.flags.intersects(with_addresses)) {
        if let Err(why) = observer.begin() {
            log.warning(format_args!("the addresses will have no names, as {why}"));
        }
    }

    let Spec { num_iterations, duration, .. } = *spec;
    log.info(format_args!("{num_iterations} iteration(s), {duration} second(s) per iteration"));
    for iteration in 0..num_iterations {
        session.start()?;
        observer.wait(Duration::from_secs(duration.into()));
        session.stop()?;

        let readers = session.read()?;
        // The table is printed even if saving fails, so the error is returned only afterwards.
        let saved = saver.as_mut().map_or(Ok(()), |saver| saver.add(&readers, log));
        if config.mode() == Mode::Tally {
            let table = tally::table(&resolved, &readers)?;
            (out.write_all(table.as_bytes()).and_then(|()| out.flush()))
                .map_err(|error| Failure::cannot_write("standard output", error))?;
        }
        let name = |id| Some(resolved.iter().find(|it| it.id() == Some(id))?.event.to_string());
        for reader in &readers {
            for warning in loss_warnings(reader, name) {
                let cpu = reader.cpu();
                log.warning(format_args!("iteration {iteration}, trace {cpu}: {warning}"));
            }
        }
        saved?;
        if let Err(why) = observer.save(&readers, Path::new(&spec.output_path_prefix)) {
            log.warning(format_args!("the addresses will have no names: {why}"));
        }
    }
    if saver.is_some() {
        log.info(format_args!("saved {}", spec.session_result_spec_path));
    }
    Ok(())
}

/// Refuses the events that `machine` lacks. Upstream's server would count them as 0, and ours would
/// accept them and say so only in its log.
fn mark_lacking(machine: &Machine, pmu: &Properties, resolved: &mut [ResolvedEvent]) {
    for entry in resolved {
        if let Some(why) = entry.id().and_then(|id| machine.lacks(pmu, id)) {
            entry.info = Err(why);
        }
    }
}

/// Adds a caveat to each event whose counter can wrap unnoticed. With a timebase none can, since
/// they are read at every sample.
fn mark_wrapping(spec: &Spec, resolved: &mut [ResolvedEvent]) {
    if !resolved.iter().any(|it| it.id().is_some() && it.event.flags.contains(EventFlags::TIMEBASE))
    {
        for entry in resolved {
            entry.caveat = entry.id().and_then(|id| spec.model.event(id)?.zircon_caveat());
        }
    }
}

/// The config of the events that can be counted. The log says why the others cannot.
fn stage<C: Controller + ?Sized>(
    spec: &Spec,
    model: Model,
    resolved: &mut [ResolvedEvent],
    controller: &mut C,
    log: &mut Log,
) -> Result<Config, Failure> {
    let config = staging::stage_supported(spec, resolved, controller)?
        .map_err(|why| diagnose(spec, model, why))?;
    if config.events().is_empty() {
        staging::reasons(resolved).for_each(|line| log.error(line));
        return Err("none of the spec's events can be counted here".into());
    }
    staging::reasons(resolved).for_each(|line| log.warning(line));
    if resolved.iter().any(|it| it.info.is_err() && it.event.flags.contains(EventFlags::TIMEBASE)) {
        log.warning("with no timebase, its followers are read only at the end");
    }
    Ok(config)
}

/// FIDL carries only a status, so this finds the event and the rule by staging the spec again here.
fn diagnose(spec: &Spec, model: Model, why: Refusal) -> Failure {
    let about_config = matches!(why.status, Status::INVALID_ARGS | Status::NOT_SUPPORTED);
    match spec.check_on(model) {
        Err(error) if about_config => format!("{why}: {error}").into(),
        _ => why.into(),
    }
}
