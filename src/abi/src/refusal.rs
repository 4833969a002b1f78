//! A controller's errors: a status for programs, and a cause and a fix for people.

use crate::EventId;
use std::fmt;

/// A `zx_status_t`. The protocols use Zircon's numbers on Linux too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Status(pub i32);

macro_rules! statuses {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        impl Status {
            $($(#[$doc])* pub const $name: Self = Self($number);)*
        }

        impl fmt::Display for Status {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$name => f.write_str(stringify!($name)),)*
                    Self(number) => write!(f, "status {number}"),
                }
            }
        }
    };
}

statuses! {
    /// Success.
    OK = 0,
    /// A failure that the caller did not cause.
    INTERNAL = -1,
    /// This machine or kernel cannot do it.
    NOT_SUPPORTED = -2,
    /// A limit was reached, or the counters are taken.
    NO_RESOURCES = -3,
    /// Memory ran out.
    NO_MEMORY = -4,
    /// The request makes no sense.
    INVALID_ARGS = -10,
    /// A handle is not valid.
    BAD_HANDLE = -11,
    /// A handle is of the wrong kind.
    WRONG_TYPE = -12,
    /// A value is outside its range.
    OUT_OF_RANGE = -14,
    /// The call is not allowed in this state.
    BAD_STATE = -20,
    /// The time allowed has passed.
    TIMED_OUT = -21,
    /// The call was given up, because a signal asked the program to end.
    CANCELED = -23,
    /// The other end of the connection is gone.
    PEER_CLOSED = -24,
    /// No event or process has that name.
    NOT_FOUND = -25,
    /// The caller lacks the permission.
    ACCESS_DENIED = -30,
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why something was not done, and what would fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of cause, for programs.
    pub status: Status,
    /// The event at fault, or [`EventId::NONE`].
    pub event: EventId,
    /// The cause, for people: a clause with no final stop.
    pub cause: String,
    /// What to do about it, as an imperative clause. Empty if nothing helps.
    pub fix: String,
}

impl Refusal {
    /// A refusal that names no event and no fix yet.
    pub fn new(status: Status, cause: impl Into<String>) -> Self {
        Self { status, event: EventId::NONE, cause: cause.into(), fix: String::new() }
    }

    /// Adds the fix.
    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// Adds the event at fault.
    pub fn event(self, event: EventId) -> Self {
        Self { event, ..self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fix.as_str() {
            "" => f.write_str(&self.cause),
            fix => write!(f, "{}; {fix}", self.cause),
        }
    }
}

impl std::error::Error for Refusal {}
