//! Which tick records a config can have produced.
//!
//! When Zircon stops a run it clears the overflow bit of programmable counter 0 alone. Another
//! counter's bit is still set if the overflow found its buffer full. At the next run's first
//! interrupt on that CPU, Zircon then writes a tick for whichever event has the counter now, and
//! restarts the counter.
//!
//! An event of rate 0 ticks rightly only when its counter wraps, so its false ticks can be told
//! apart. A sampled event's cannot.

use perfmon_abi::protocol::{EventConfig, EventFlags};
use perfmon_abi::EventId;
use std::time::Duration;

/// No counter wraps sooner. Intel's narrowest has 40 bits, and no event occurs 2^35 times a second.
const SOONEST_WRAP: Duration = Duration::from_secs(1 << (40 - 35));

/// The events that may have ticks in a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ticking {
    sampled: Vec<EventId>,
    may_wrap: Vec<EventId>,
}

impl Ticking {
    pub(crate) fn new(events: &[EventConfig], duration: Duration) -> Self {
        let ids =
            |sampled| events.iter().filter(move |it| (it.rate > 0) == sampled).map(|it| it.event);
        // A follower raises no interrupt.
        let has_timebase = events.iter().any(|it| it.flags.contains(EventFlags::TIMEBASE));
        let may_wrap = ids(false).filter(|_| duration >= SOONEST_WRAP && !has_timebase);
        Self { sampled: ids(true).collect(), may_wrap: may_wrap.collect() }
    }

    pub(super) fn is_sampled(&self, event: EventId) -> bool {
        self.sampled.contains(&event)
    }

    pub(super) fn may_wrap(&self, event: EventId) -> bool {
        self.may_wrap.contains(&event)
    }
}
