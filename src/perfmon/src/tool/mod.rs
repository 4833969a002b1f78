//! Upstream's two commands, whole, for a `main` on either system to call.
//!
//! Both take their arguments without the program's name, write to standard output and to the log,
//! and end with status 0 or 1.

mod flags;
mod list;
mod log;
mod observer;
mod print;
mod run;
mod save;
mod tally;

pub use observer::Observer;

use crate::gap::{self, Gap};
use crate::spec::staging::Resolve;
use crate::{EventId, FileError, Reader, Spec};
use flags::Flags;
use log::Log;
use perfmon_abi::protocol::Controller;
use perfmon_abi::{Refusal, Status};
use perfmon_controller::Machine;
use run::System;
use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

const USAGE: &str = "\
Counts events on every CPU, as a spec file describes.

Usage: cpuperf --spec-file=FILE | --list-events | --describe-event=GROUP:NAME

  --spec-file=FILE             Run the session that FILE describes
  --list-events                List the events of this CPU's model
  --describe-event=GROUP:NAME  Say what one event counts
  --help                       Print this
";

const EXAMPLES: &str = "\
Examples:
  cpuperf --spec-file=/tmp/cpuperf.cpspec
  cpuperf --describe-event=fixed:instructions_retired
";

/// Runs `cpuperf` on Fuchsia's controller. It calls `connect` only to run a spec.
pub fn cpuperf(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    connect: impl FnOnce() -> Result<Box<dyn Controller>, Refusal>,
) -> ExitCode {
    // The tool asks the controller how many CPUs there are, and ignores this number.
    cpuperf_on(Machine::host(1), &mut io::stdout(), args, connect)
}

/// As [`cpuperf`], for a test that stands in for another `machine`, and reads the tables in `out`.
#[doc(hidden)]
pub fn cpuperf_on(
    machine: Machine,
    out: &mut dyn Write,
    args: impl IntoIterator<Item = impl Into<OsString>>,
    connect: impl FnOnce() -> Result<Box<dyn Controller>, Refusal>,
) -> ExitCode {
    command(args, connect, System::Fuchsia(machine), &mut (), out, |_, _| {
        Err(Refusal::new(Status::NOT_SUPPORTED, "only Linux has the events of this group"))
    })
}

/// As [`cpuperf`], on Linux's controller. It also counts the events of the group `linux`.
#[cfg(target_os = "linux")]
pub fn cpuperf_extended(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    connect: impl FnOnce() -> Result<Box<dyn perfmon_abi::extended::ExtendedController>, Refusal>,
) -> ExitCode {
    cpuperf_observed(args, connect, &mut ())
}

/// As [`cpuperf_extended`], with an `observer` of each run.
#[cfg(target_os = "linux")]
#[doc(hidden)]
pub fn cpuperf_observed(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    connect: impl FnOnce() -> Result<Box<dyn perfmon_abi::extended::ExtendedController>, Refusal>,
    observer: &mut dyn Observer,
) -> ExitCode {
    command(args, connect, System::Linux, observer, &mut io::stdout(), |event, controller| {
        event.resolve(controller)
    })
}

/// Runs `cpuperf_print`.
pub fn cpuperf_print(args: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    main(args, "cpuperf_print", [print::USAGE, print::EXAMPLES], print::FLAGS, print::run)
}

fn command<C: Controller + ?Sized>(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    connect: impl FnOnce() -> Result<Box<C>, Refusal>,
    system: System,
    observer: &mut dyn Observer,
    out: &mut dyn Write,
    resolve: Resolve<C>,
) -> ExitCode {
    let own_flags = ["spec-file=", "list-events", "describe-event="];
    main(args, "cpuperf", [USAGE, EXAMPLES], &own_flags, |flags, log| {
        if flags.has("list-events") {
            return to_stdout(list::events);
        }
        if let Some(name) = flags.get("describe-event") {
            let event = list::find(name)?;
            return to_stdout(|out| list::describe(out, event));
        }
        let path = flags.get("spec-file").ok_or("there are no events; give --spec-file=FILE")?;
        let spec = Spec::read(Path::new(path), None)?;
        spec.notes.iter().for_each(|note| log.warning(note));
        run::spec(&spec, &mut *connect()?, &system, resolve, observer, out, log)
    })
}

fn main(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    program: &'static str,
    [usage, examples]: [&str; 2],
    own_flags: &[&'static str],
    body: impl FnOnce(&Flags, &mut Log) -> Result<(), Failure>,
) -> ExitCode {
    let mut log = Log::new(program);
    let known = [own_flags, log::FLAGS, &["help"]].concat();
    let outcome = Flags::parse(args.into_iter().map(Into::into), &known).and_then(|flags| {
        log.configure(&flags)?;
        if flags.has("help") {
            return to_stdout(|out| write!(out, "{usage}\n{}\n{examples}", log::USAGE));
        }
        body(&flags, &mut log)
    });
    if let Err(Failure::Because(message)) = &outcome {
        log.error(message);
    }
    if log.finish() && outcome.is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Why a command ends with status 1.
enum Failure {
    Because(String),
    /// The log has the reason already, or the reader of the output has gone.
    Quietly,
}

impl Failure {
    fn cannot_write(name: impl std::fmt::Display, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Quietly,
            _ => Self::Because(format!("cannot write to {name}: {error}")),
        }
    }
}

macro_rules! failures {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Failure {
            fn from(cause: $cause) -> Self {
                Self::Because(cause.to_string())
            }
        }
    )*};
}
failures!(&str, String, Refusal, FileError, crate::ReadError, crate::SessionError);

fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = BufWriter::new(io::stdout().lock());
    (write(&mut out).and_then(|()| out.flush()))
        .map_err(|error| Failure::cannot_write("standard output", error))
}

/// A warning for each thing that `reader`'s buffer missed. `name` names an event, if it can.
fn loss_warnings(reader: &Reader<'_>, name: impl Fn(EventId) -> Option<String>) -> Vec<String> {
    let full = "the buffer filled up, so the rest of the run is missing from it; raise \
                buffer_size_in_mb or the rates, or shorten the duration";
    let low = "the counters were off for part of the run (shared, throttled, or the CPU was \
               offline), so its numbers are too low; count fewer events or raise the rates";
    let flags = [(reader.is_full(), full), (reader.is_undercounted(), low)];
    let mut warnings: Vec<_> = flags.iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect();

    let mut false_ticks = reader.false_ticks();
    false_ticks.sort();
    for same in false_ticks.chunk_by(EventId::eq) {
        let event = name(same[0]).unwrap_or_else(|| format!("event {}", same[0]));
        let gap = Gap::new(gap::Kind::FalseTicks).event(event).count(same.len() as u64);
        warnings.push(gap.to_string());
    }
    warnings
}
