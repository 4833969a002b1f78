//! `cpuperf_print`: every record of a capture, a line each.

use super::{loss_warnings, Failure, Flags, Log};
use crate::{BufferFile, Capture, CapturedEvent, Entry, FileError, Record, Replacement};
use std::io::{self, BufWriter, Write};
use std::path::Path;

pub const FLAGS: &[&str] = &["session=", "output-format=", "output-file="];

pub const USAGE: &str = "\
Prints every record that a run of cpuperf --spec-file saved.

Usage: cpuperf_print --session=FILE

  --session=FILE               The .cpsession file, with the buffer files beside it
  --output-format=raw          The only format
  --output-file=FILE           Write to FILE, in place of standard output
  --help                       Print this
";

pub const EXAMPLES: &str = "\
Examples:
  cpuperf_print --session=/tmp/cpuperf.cpsession
  cpuperf_print --session=/tmp/cpuperf.cpsession --output-file=records.txt
";

pub fn run(flags: &Flags, log: &mut Log) -> Result<(), Failure> {
    if let Some(format) = flags.get("output-format").filter(|it| !it.eq_ignore_ascii_case("raw")) {
        return Err(format!("{format:?} is not an output format; the only one is raw").into());
    }
    let session = flags.get("session").ok_or("there is nothing to print; give --session=FILE")?;
    let capture = Capture::open(Path::new(session))?;

    let path = flags.get("output-file").filter(|path| !path.is_empty());
    let cannot_write = |error| Failure::cannot_write(path.unwrap_or("standard output"), error);
    let file = path.map(|path| Replacement::create(Path::new(path)));
    let mut file = file.transpose().map_err(cannot_write)?;
    let sink: Box<dyn Write> = match &mut file {
        Some(file) => Box::new(file),
        None => Box::new(io::stdout().lock()),
    };
    let mut out = BufWriter::with_capacity(1 << 16, sink);
    // Printing needs no details, so damaged ones are left for `cpuperf report` to complain of.
    let events = capture.details().ok().flatten().unwrap_or_default().events;
    let intact = print_capture(&mut out, &capture, &events, log).map_err(cannot_write)?;
    out.flush().map_err(cannot_write)?;
    drop(out);
    file.as_mut().map(Replacement::commit).transpose().map_err(cannot_write)?;
    events.iter().filter_map(|it| it.caveat.as_ref()).for_each(|caveat| log.warning(caveat));
    intact.then_some(()).ok_or(Failure::Quietly)
}

/// Prints all that can be read, logs the rest, and says whether that was everything.
fn print_capture(
    out: &mut impl Write,
    capture: &Capture,
    events: &[CapturedEvent],
    log: &mut Log,
) -> io::Result<bool> {
    let name = |id| {
        let event = events.iter().find(|event| event.id() == Some(id))?;
        Some(format!("{}:{}", event.group_name, event.event_name))
    };
    let mut intact = true;
    for iteration in 0..capture.result().num_iterations {
        writeln!(out, "\nIteration {iteration}\n==============")?;
        for cpu in 0..capture.result().num_traces {
            // Stop at the first missing file: a wrong count could otherwise log billions of errors.
            let Ok(file) = capture.buffer(iteration, cpu).map_err(|error| log.error(error)) else {
                return Ok(false);
            };
            let damage = print_buffer(out, &file)?;
            // On a terminal, a trace's warnings then come after its records.
            out.flush()?;
            for warning in file.reader().iter().flat_map(|reader| loss_warnings(reader, name)) {
                log.warning(format_args!("iteration {iteration}, trace {cpu}: {warning}"));
            }
            if let Some(damage) = damage {
                log.error(damage);
                intact = false;
            }
        }
    }
    writeln!(out)?;
    Ok(intact)
}

/// Prints the records up to the damage, if there is any.
fn print_buffer(out: &mut impl Write, file: &BufferFile) -> io::Result<Option<FileError>> {
    let reader = match file.reader() {
        Ok(reader) => reader,
        Err(error) => return Ok(Some(error)),
    };
    for (index, entry) in reader.enumerate() {
        let entry = match entry {
            Ok(entry) => entry,
            Err(damage) => return Ok(Some(file.error(damage))),
        };
        if index == 0 {
            writeln!(out, "\nTrace {}\n--------", entry.cpu)?;
        }
        print_entry(out, &entry)?;
    }
    Ok(None)
}

fn print_entry(out: &mut impl Write, entry: &Entry<'_>) -> io::Result<()> {
    write!(out, "{:04x}: ", entry.offset)?;
    match entry.record {
        Record::Time { ticks } => writeln!(out, "Time: {ticks}"),
        Record::Tick { event } => writeln!(out, "Tick: Event {event}"),
        Record::Count { event, count } => writeln!(out, "Count: Event {event}, {count}"),
        Record::Value { event, value } => writeln!(out, "Value: Event {event}, {value}"),
        Record::Pc { event, aspace, pc } => {
            writeln!(out, "PC: Event {event}, aspace {aspace:#x}, pc {pc:#x}")
        }
        Record::LastBranch { event, aspace, branches } => {
            let count = branches.iter().len();
            writeln!(out, "LastBranch: Event {event}, aspace {aspace:#x}, {count} branches")
        }
        // Records of version 1. Running a spec saves none, but another program may.
        record => writeln!(out, "{record:?}"),
    }
}
