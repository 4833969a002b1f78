//! The controller as a service on a Unix socket, and the way to it.
//!
//! `docs/service.md` has the protocol and the limits, and `docs/security.md` the rules of access.

mod choice;
mod client;
mod conversation;
mod family;
mod lent;
mod limits;
mod peer;
mod permit;
mod policy;
mod renumber;
mod server;
mod socket;
mod sys;
mod task;
mod wire;

pub use choice::{Chooser, DEFAULT_SOCKET, SOCKET_VARIABLE};
pub use limits::{Limit, Limits};
pub use policy::Access;
pub use server::Server;

#[cfg(feature = "fuzzing")]
pub(crate) use wire::fuzzing;
