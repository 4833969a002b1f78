//! Running a spec.

use super::save::Saver;
use super::{loss_warnings, tally, to_stdout, Failure, Log};
use crate::spec::staging::{self, Resolve, ResolvedEvent};
use crate::{Config, EventFlags, Mode, Refusal, Session, Spec, Status};
use perfmon_abi::protocol::{Controller, PAGE_SIZE};
use std::time::Duration;

const PAGES_IN_MB: u32 = (1 << 20) / PAGE_SIZE as u32;

/// Whose kernel is behind the controller.
#[derive(Clone, Copy, PartialEq)]
pub enum System {
    Fuchsia,
    #[cfg(target_os = "linux")]
    Linux,
}

pub fn spec<C: Controller + ?Sized>(
    spec: &Spec,
    controller: &mut C,
    system: System,
    resolve: Resolve<C>,
    log: &mut Log,
) -> Result<(), Failure> {
    let mut resolved = staging::resolve(spec, controller, resolve)?;
    let config = stage(spec, &mut resolved, controller, log)?;
    log.debug(&config);
    for entry in &resolved {
        if let Some(info) = entry.info.as_ref().ok().filter(|info| info.scale != 1.0) {
            log.warning(format_args!(
                "one count of {} is {:e} {}",
                entry.event, info.scale, info.unit
            ));
        }
    }
    if system == System::Fuchsia {
        mark_wrapping(spec, &mut resolved);
    }
    resolved.iter().filter_map(|it| it.caveat.as_ref()).for_each(|caveat| log.warning(caveat));
    let mut session = Session::create(controller, spec.buffer_size_in_mb * PAGES_IN_MB, &config)?;
    let mut saver = Saver::new(spec, &resolved, session.cpu_count(), log)?;

    let Spec { num_iterations, duration, .. } = *spec;
    log.info(format_args!("{num_iterations} iteration(s), {duration} second(s) per iteration"));
    for iteration in 0..num_iterations {
        session.start()?;
        std::thread::sleep(Duration::from_secs(duration.into()));
        session.stop()?;

        let readers = session.read()?;
        // A failure to save must not cost the table, so it is returned after printing.
        let saved = saver.as_mut().map_or(Ok(()), |saver| saver.add(&readers, log));
        if config.mode() == Mode::Tally {
            let table = tally::table(&resolved, &readers)?;
            to_stdout(|out| out.write_all(table.as_bytes()))?;
        }
        for reader in &readers {
            for warning in loss_warnings(reader) {
                let cpu = reader.cpu();
                log.warning(format_args!("iteration {iteration}, trace {cpu}: {warning}"));
            }
        }
        saved?;
    }
    if saver.is_some() {
        log.info(format_args!("saved {}", spec.session_result_spec_path));
    }
    Ok(())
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
    resolved: &mut [ResolvedEvent],
    controller: &mut C,
    log: &mut Log,
) -> Result<Config, Failure> {
    let config =
        staging::stage_supported(spec, resolved, controller)?.map_err(|why| diagnose(spec, why))?;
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
fn diagnose(spec: &Spec, why: Refusal) -> Failure {
    let about_config = matches!(why.status, Status::INVALID_ARGS | Status::NOT_SUPPORTED);
    let model = perfmon_controller::host_model().unwrap_or(spec.model);
    match spec.check_on(model) {
        Err(error) if about_config => format!("{why}: {error}").into(),
        _ => why.into(),
    }
}
