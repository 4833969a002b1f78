//! What a FIDL client can tell its user, given only a status or an epitaph.

use crate::{Error, Request};
use perfmon_abi::protocol::{Config, EventFlags};
use perfmon_abi::{Refusal, Status};

const READ_THE_LOG: &str = "`ffx log --filter cpu-trace` gives the reason";

/// A call of `fuchsia.perfmon.cpu.Controller`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    GetProperties,
    Initialize,
    Terminate,
    GetAllocation,
    StageConfig,
    GetConfig,
    GetBufferHandle,
    Start,
    Stop,
}

impl Call {
    fn action(self) -> &'static str {
        match self {
            Self::GetProperties => "describe the PMU",
            Self::Initialize => "begin a session",
            Self::Terminate => "end the session",
            Self::GetAllocation | Self::GetConfig => "describe the session",
            Self::StageConfig => "stage the events",
            Self::GetBufferHandle => "share a buffer",
            Self::Start => "start the counters",
            Self::Stop => "stop the counters",
        }
    }
}

/// What has happened on a connection. One status has different causes at different times.
#[derive(Default)]
pub struct History {
    answered: bool,
    has_session: bool,
    /// An epitaph can be read only once, and explains every later failure too.
    closed: Option<Refusal>,
}

impl History {
    /// Notes that the server answered `call`, and explains the answer if it is an error.
    pub fn answered<T>(&mut self, call: Call, answer: Result<T, i32>) -> Result<T, Refusal> {
        self.answered = true;
        match (call, answer.map_err(Status)) {
            (Call::Initialize, Err(Status::BAD_STATE)) if !self.has_session => {
                Err(Error::Busy.into())
            }
            (_, Err(status)) => {
                let cause = format!("cpu-trace would not {} ({status})", call.action());
                Err(Refusal::new(status, cause).fix(READ_THE_LOG))
            }
            (_, Ok(value)) => {
                self.has_session =
                    call == Call::Initialize || (self.has_session && call != Call::Terminate);
                Ok(value)
            }
        }
    }

    /// Explains why the channel closed during `call`. `unread` is the message left in it, if any.
    pub fn closed(&mut self, call: Call, unread: &[u8]) -> Refusal {
        let (action, answered) = (call.action(), self.answered);
        let explain = || match epitaph(unread) {
            None if answered => {
                let cause = format!("cpu-trace went away before it could {action}");
                Refusal::new(Status::PEER_CLOSED, cause).fix(READ_THE_LOG)
            }
            Some(status) if answered => {
                let cause = format!("cpu-trace failed to {action} ({status}), and hung up");
                Refusal::new(status, cause).fix(READ_THE_LOG)
            }
            status => never_served(status.unwrap_or(Status::PEER_CLOSED)),
        };
        self.closed.get_or_insert_with(explain).clone()
    }
}

/// The epitaph is the server's if it cannot count, or the component manager's if it has no route.
fn never_served(status: Status) -> Refusal {
    let (cause, fix) = match status {
        Status::NOT_SUPPORTED => (
            "cpu-trace has no counters to serve: debugging syscalls are off, or the kernel has no \
             PMU that it supports",
            "boot with kernel.enable-debugging-syscalls=true",
        ),
        Status::ACCESS_DENIED | Status::BAD_HANDLE | Status::WRONG_TYPE | Status::OUT_OF_RANGE => (
            "cpu-trace has no debug resource",
            "offer it fuchsia.kernel.DebugResource, and allow that in the security policy",
        ),
        // `ZX_ERR_UNAVAILABLE` is -28.
        Status::NOT_FOUND | Status::PEER_CLOSED | Status(-28) => (
            "cpu-trace is not routed here, or did not start",
            "`ffx component doctor` shows this component's routes",
        ),
        _ => ("cpu-trace closed the connection at once", READ_THE_LOG),
    };
    Refusal::new(status, format!("{cause} ({status})")).fix(fix)
}

/// An epitaph is a 16-byte header with transaction 0 and an ordinal of all ones, then a status.
fn epitaph(message: &[u8]) -> Option<Status> {
    let status = Status(i32::from_le_bytes(message.get(16..20)?.try_into().ok()?));
    (message[..4] == [0; 4] && message[8..16] == [0xff; 8] && status != Status::OK)
        .then_some(status)
}

/// Stages `config` with `send`. An unknown flag is malformed on FIDL's wire, so an empty config goes in place
/// of one that has any. The server refuses that too, and discards what was staged, as it must.
pub fn stage_config(
    config: &Config,
    send: impl FnOnce(&Config) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    if config.events.iter().all(|slot| EventFlags::all().contains(slot.flags)) {
        return send(config);
    }
    send(&Config::default()).map_err(|refusal| match Request::new(config) {
        Err(error) if refusal.status == Status::INVALID_ARGS => error.into(),
        _ => refusal,
    })
}
