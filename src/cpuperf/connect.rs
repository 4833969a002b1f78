//! The one place where a command gets its controller.

use crate::failure::Failure;
use perfmon_abi::extended::ExtendedController;

// The options that choose a controller. Every command takes them.
#[derive(clap::Args)]
pub struct Connector {}

impl Connector {
    /// A new connection, which can hold one session.
    pub fn connect(&self) -> Result<Box<dyn ExtendedController>, Failure> {
        Ok(perfmon_linux::embedded())
    }
}
