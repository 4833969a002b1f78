//! The controller as a service on a Unix socket, and the way to it.
//!
//! `docs/protocol.md` has the messages, `docs/service.md` the limits, and `docs/security.md` the rules
//! of access.

mod authorizer;
mod chooser;
mod client;
mod connection;
mod event_type;
mod limits;
mod peer;
mod policy;
mod renumber;
mod server;
mod shared_buffers;
mod socket;
mod sys;
mod task;
mod waiting;
mod wire;

pub use chooser::{Chooser, DEFAULT_SOCKET, SOCKET_VARIABLE};
pub use limits::{Limit, Limits};
pub use policy::Access;
pub use server::Server;

#[cfg(feature = "fuzzing")]
pub(crate) use wire::fuzzing;
