//! Running a spec.

use super::save::Saver;
use super::select::{self, Column, Resolve};
use super::{shortfalls, tally, to_stdout, Failure, Log};
use crate::{Group, Mode, Properties, Session, Spec};
use perfmon_abi::protocol::{Controller, PAGE_SIZE};
use std::path::Path;
use std::time::Duration;

const PAGES_IN_MB: u32 = (1 << 20) / PAGE_SIZE as u32;

/// Runs `spec`, which was read from `path`.
pub fn spec<C: Controller + ?Sized>(
    spec: &Spec,
    path: &Path,
    controller: &mut C,
    resolve: Resolve<C>,
    log: &mut Log,
) -> Result<(), Failure> {
    let mut columns = select::resolve(spec, controller, resolve).map_err(|it| it.in_file(path))?;
    let config = select::settle(spec, path, &mut columns, controller, log)?;
    log.debug(&config);
    for column in &columns {
        if let Some(info) = column.info.as_ref().ok().filter(|info| info.scale != 1.0) {
            log.warning(format_args!(
                "one count of {} is {:e} {}",
                column.event, info.scale, info.unit
            ));
        }
    }
    let on_programmable = |it: &Column| it.id().is_some() && it.event.group == Group::Arch;
    let narrow = |pmu: Properties| (1..=32).contains(&pmu.max_programmable_counter_width);
    // Linux extends every counter to 64 bits.
    if cfg!(target_os = "fuchsia")
        && columns.iter().any(on_programmable)
        && controller.get_properties().is_ok_and(narrow)
    {
        log.warning("arch events wrap unnoticed at 4,294,967,296 here; keep the duration short");
    }
    let mut session = Session::create(controller, spec.buffer_size_in_mb * PAGES_IN_MB, &config)?;
    let mut saver = Saver::new(spec, &columns, session.cpu_count(), log)?;

    let Spec { num_iterations, duration, .. } = *spec;
    log.info(format_args!("{num_iterations} iteration(s), {duration} second(s) per iteration"));
    for iteration in 0..num_iterations {
        session.start()?;
        std::thread::sleep(Duration::from_secs(duration.into()));
        session.stop()?;

        let readers = session.read()?;
        // Whichever of the two fails, the other still has the results.
        let saved = saver.as_mut().map_or(Ok(()), |saver| saver.add(&readers, log));
        if config.mode() == Mode::Tally {
            let table = tally::table(&columns, &readers)?;
            to_stdout(|out| out.write_all(table.as_bytes()))?;
        }
        for reader in &readers {
            for shortfall in shortfalls(reader) {
                let cpu = reader.cpu();
                log.warning(format_args!("iteration {iteration}, trace {cpu}: {shortfall}"));
            }
        }
        saved?;
    }
    if saver.is_some() {
        log.info(format_args!("saved {}", spec.session_result_spec_path));
    }
    Ok(())
}
