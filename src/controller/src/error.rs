//! The controller's errors, and the staging rules that they name.

use perfmon_abi::protocol::MAX_BUFFER_PAGES;
use perfmon_abi::{EventId, Model, Refusal, Status};

/// A failed call. A server converts it to a [`Status`] or a [`Refusal`] for its client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another connection has the session.
    #[error("another client is using the counters; wait for it to finish")]
    Busy,
    /// The call came out of order.
    #[error("{0}")]
    BadState(&'static str),
    /// The allocation does not have one buffer for each CPU.
    #[error("{asked} buffers were asked for, but there must be one for each of {cpus} CPUs")]
    BufferCount {
        /// The allocation's number.
        asked: u32,
        /// The machine's.
        cpus: u32,
    },
    /// The allocation's buffers are empty or too large.
    #[error("a buffer of {0} pages was asked for; ask for 1 to {MAX_BUFFER_PAGES}")]
    BufferSize(u32),
    /// The config or plan as a whole makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// One event breaks a staging rule.
    #[error("{rule}")]
    Rejected {
        /// The event.
        event: EventId,
        /// The rule.
        rule: Rule,
    },
    /// The kernel refused, with a diagnosis of its own.
    #[error(transparent)]
    Kernel(#[from] Refusal),
}

/// A staging rule that an event can break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Rule {
    /// Each event may appear once, or its records could not be told apart.
    #[error("the event is listed twice; list it once")]
    Repeated,
    /// Only one event may be the timebase.
    #[error("another event is already the timebase; choose one")]
    SecondTimebase,
    /// The timebase, PC and last-branch flags act at samples.
    #[error("the timebase, pc and last_branch flags need samples; give the event a rate")]
    NeedsRate,
    /// A period or frequency of 0 would never sample.
    #[error("the period or frequency is 0; give one of at least 1")]
    ZeroRate,
    /// Unused slots are all zero, and come last.
    #[error("a slot after the last event is not empty; put the events first")]
    AfterLastEvent,
    /// A model's events are accepted only on that model.
    #[error("the {0} model has no such event; choose one that `cpuperf --list-events` shows")]
    NotOnModel(Model),
    /// The model has the event, but this machine has no counter of its kind.
    #[error("this machine cannot count the event; leave it out")]
    NotOnThisCpu,
    /// Zircon does not share a counter among events. `arch` and `model` events are one kind.
    #[error("only {limit} events of this kind can be counted at once; move it to another run")]
    TooMany {
        /// How many there is room for.
        limit: u16,
    },
    /// Events take counters in the config's order, and only the first few can count this one.
    #[error("not every counter can count the event; list it among the first {limit} of its kind")]
    ListedTooLate {
        /// How many counters can.
        limit: u16,
    },
    /// The period does not fit in the counter.
    #[error("the rate is too high for the counter; give one of at most {max}")]
    RateTooHigh {
        /// The highest rate that works.
        max: u64,
    },
    /// The PMU's properties lack `HAS_LAST_BRANCH`.
    #[error("this machine cannot record branches; remove the last_branch flag")]
    NoLastBranch,
    /// A `misc` register raises no interrupt.
    #[error("a misc event cannot be sampled; remove its rate, and it will follow the timebase")]
    MiscSampled,
    /// Zircon takes no overflow interrupts on arm64.
    #[error("on arm64 Zircon can count but not sample; remove the rate")]
    TallyOnly,
    /// The protocol's flags are strict, so a bit that it does not define has no meaning.
    #[error("a flag is not one of the five that the protocol defines; clear it")]
    UnknownFlags,
}

impl Rule {
    /// The error for `event` breaking this rule.
    pub fn broken_by(self, event: EventId) -> Error {
        Error::Rejected { event, rule: self }
    }
}

impl Error {
    /// The error as `fuchsia.perfmon.cpu` reports it.
    pub fn status(&self) -> Status {
        match self {
            Self::Busy | Self::BadState(_) => Status::BAD_STATE,
            Self::Rejected { rule: Rule::TallyOnly, .. } => Status::NOT_SUPPORTED,
            Self::BufferCount { .. }
            | Self::BufferSize(_)
            | Self::Invalid(_)
            | Self::Rejected { .. } => Status::INVALID_ARGS,
            Self::Kernel(refusal) => refusal.status,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Kernel(refusal) => refusal,
            Error::Rejected { event, .. } => {
                Self::new(error.status(), error.to_string()).event(event)
            }
            _ => Self::new(error.status(), error.to_string()),
        }
    }
}
