//! Joins the portable crates to FIDL and Zircon. It converts and forwards, and decides nothing.

#![warn(missing_docs)]
#![deny(unsafe_code)]

mod client;
mod convert;
mod mapping;
mod server;
mod zircon;

pub use client::Client;
pub use server::Server;
pub use zircon::{open_kernel, Vmos};
