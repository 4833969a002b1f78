//! What `--wall` adds to a session's plan.

use super::options::Options;
use crate::model::{Facts, Rate, WallEvents};
use crate::source::WaitPlan;
use perfmon::linux::{self, CaveatKind, EventSpec, Stream};
use perfmon::{EventId, Refusal, Status};

/// Sampling this event at every occurrence asks the controller for each switch and its stack.
const EVENT: &str = "blocked";
/// The stacks of waits that buffers are sized for. Most are far smaller than the largest copy.
pub(super) const STACKS_A_SECOND: u64 = 1000;

/// Whether `event` is one that only `--wall` gives. To name one is to ask for that.
pub(super) fn is_wall_event(event: &EventSpec) -> bool {
    WallEvents::NAMES.iter().any(|name| event.name.eq_ignore_ascii_case(name))
}

/// The event to stage after the user's, if `options` ask for waits.
pub(super) fn event(stream: &mut Stream, options: &Options) -> Result<Option<EventSpec>, Refusal> {
    if !options.wall && !options.events.iter().any(is_wall_event) {
        return Ok(None);
    }
    let mut event = EventSpec::named(EVENT);
    event.rate = linux::Rate::Period(1);
    match stream.origin_of(&event) {
        Err(Refusal { status: Status::NOT_FOUND, .. }) => {
            Err(Refusal::new(Status::NOT_SUPPORTED, "this service is too old to report waits")
                .fix("upgrade it, or record without it"))
        }
        known => known.map(|_| Some(event)),
    }
}

/// Adds the events of waits to `facts`. Returns the id of samples of switches, and the plan.
pub(super) fn plan(
    staged: &linux::Event,
    is_cycles: bool,
    facts: &mut Facts,
) -> Result<(EventId, WaitPlan), Refusal> {
    let info = staged.info.as_ref().map_err(|refusal| {
        let cause = format!("cannot record waits: {}", refusal.cause);
        Refusal::new(refusal.status, cause).fix(&refusal.fix)
    })?;
    let is_clock = facts.events[0].unit == "ns";
    let period = match facts.rate {
        Some(Rate::Frequency(hertz)) if is_clock || is_cycles => 1_000_000_000 / hertz.max(1),
        Some(Rate::Period(nanoseconds)) if is_clock => nanoseconds,
        // Cycles pass with time, at a rate that is not known.
        _ if is_cycles => u64::MAX,
        // Where page faults or cache misses occur says nothing of where the time went.
        _ => 0,
    };
    let samples_switches = staged.caveats.iter().all(|it| it.kind != CaveatKind::KernelLeftOut);
    let column = facts.add_wall_events().wall_time as u16;
    Ok((info.id, WaitPlan { column, period, samples_switches, no_stack: None }))
}
