//! How a command ends badly, and the exit statuses that scripts rely on.

use cpuperf_profile::probes::PlaceError;
use perfmon_abi::{Refusal, Status};
use perfmon_linux::launch;
use std::fmt::Display;

/// Bad usage or input.
pub const USAGE: u8 = 2;
/// cpuperf itself failed. Like `env` and `timeout`, it stays clear of a program's usual statuses.
pub const INTERNAL: u8 = 125;

/// What every command returns: an exit status, or why it gave up.
pub type Outcome = Result<u8, Failure>;

/// The reason for giving up, with its exit status.
#[derive(Debug)]
pub struct Failure {
    status: u8,
    message: Option<String>,
}

impl Failure {
    /// `message` gives the cause and then the fix. It may have several lines.
    pub fn new(status: u8, message: impl Display) -> Self {
        Self { status, message: Some(message.to_string()) }
    }

    /// The arguments, or a file that they name, are wrong.
    pub fn usage(message: impl Display) -> Self {
        Self::new(USAGE, message)
    }

    /// The request was sound, but could not be met.
    pub fn internal(message: impl Display) -> Self {
        Self::new(INTERNAL, message)
    }

    /// A signal came while a reader or the service blocked, so the wait was given up.
    pub fn given_up(message: impl Display) -> Self {
        Self::new(launch::interruption().map_or(INTERNAL, |signal| 128 + signal as u8), message)
    }

    /// There is nothing more to say.
    pub fn silent(status: u8) -> Self {
        Self { status, message: None }
    }

    /// Adds a line to the message.
    pub fn and(self, line: &str) -> Self {
        Self { message: self.message.map(|message| format!("{message}\n{line}")), ..self }
    }

    /// The exit status, and the message if there is one.
    pub fn into_parts(self) -> (u8, Option<String>) {
        (self.status, self.message)
    }
}

impl From<PlaceError> for Failure {
    fn from(error: PlaceError) -> Self {
        match error {
            PlaceError::Refused(refusal) => refusal.into(),
            PlaceError::Exec(error) => Self::new(error.status(), error),
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal.status {
            Status::NOT_FOUND | Status::INVALID_ARGS | Status::OUT_OF_RANGE => Self::usage(refusal),
            Status::CANCELED => Self::given_up(refusal),
            _ => Self::internal(refusal),
        }
    }
}
