//! Running a loop under counters.

use super::check::{Check, Verdict};
use crate::linux::{Count, EventSpec, Modes, Scope, Setup, Stream, Tally};
use crate::Record;
use perfmon_abi::{Refusal, Status};
use perfmon_linux::loops::HAS_ASSEMBLY;
use perfmon_linux::service::Chooser;

/// Where loops are counted: on the calling thread, which stays on one CPU.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub chooser: &'a Chooser,
    /// That CPU's core type, on a machine with several.
    pub pmu: Option<&'a str>,
}

/// `name` in user mode, where a loop is all that runs.
pub fn in_user_mode(name: &str) -> EventSpec {
    EventSpec { modes: Modes::User, ..EventSpec::named(name) }
}

impl Trial<'_> {
    /// Opens `events`, and refuses if the first cannot be counted on this core type.
    pub fn stage(self, events: Vec<EventSpec>) -> Result<Stream, Refusal> {
        let thread = rustix::thread::gettid().as_raw_pid() as u32;
        let mut stream = Stream::new(self.chooser.connect()?);
        stream.stage(&Setup::new(events, Scope::Thread(thread)))?;
        let first = &stream.events()[0];
        let info = first.info.as_ref().map_err(Refusal::clone)?;
        let unsupported = |cause: String| Err(Refusal::new(Status::NOT_SUPPORTED, cause));
        match self.pmu {
            Some(pmu) if first.parts_left_out.iter().any(|lacking| lacking == pmu) => {
                unsupported(format!("{pmu} has no such event"))
            }
            _ if info.origin == crate::linux::Origin::Hardware && !HAS_ASSEMBLY => {
                unsupported("there are loops for x86-64 and arm64 alone".into())
            }
            _ => Ok(stream),
        }
    }
}

/// Each event's count over `work`. `see` is shown every record.
pub fn measure(
    stream: &mut Stream,
    work: impl FnOnce(),
    mut see: impl FnMut(Record<'_>),
) -> Result<Vec<Count>, Refusal> {
    let mut tally = Tally::new(stream);
    stream.start()?;
    work();
    stream.stop()?;
    let unreadable = |error| Refusal::new(Status::INTERNAL, format!("{error}"));
    for reader in stream.flush()?.readers() {
        let reader = reader.map_err(unreadable)?;
        tally.add_header(&reader);
        for entry in reader {
            let entry = entry.map_err(unreadable)?;
            tally.add_entry(&entry);
            see(entry.record);
        }
    }
    Ok(tally.totals().collect())
}

/// The first right result of a few, or else the nearest. Other programs can spoil a run by sharing
/// the core or its caches, but a counter that miscounts does so every time.
///
/// A refusal makes `check` not countable, unless it is the loss of the controller.
pub fn attempt(
    check: Check,
    mut run: impl FnMut(Check) -> Result<Check, Refusal>,
) -> Result<Check, Refusal> {
    const ATTEMPTS: usize = 3;
    let mut wrong = Vec::new();
    for _ in 0..ATTEMPTS {
        match run(check.clone()) {
            Ok(result) if result.verdict == Verdict::Wrong => wrong.push(result),
            Err(refusal) if refusal.status != Status::PEER_CLOSED => {
                return Ok(check.not_countable(refusal))
            }
            result => return result,
        }
    }
    let distance = |check: &Check| check.error.map_or(0.0, f64::abs);
    Ok(wrong.into_iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(check))
}
