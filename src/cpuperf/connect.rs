//! The one place where a command gets its controller.

use crate::failure::Failure;
use perfmon_abi::extended::ExtendedController;
use perfmon_linux::service::Chooser;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

// The options that choose a controller. Every command takes them.
#[derive(clap::Args)]
pub struct Connector {
    /// Measure through the cpu-trace service at this socket [env: CPUPERF_SOCKET]
    ///
    /// Without it, cpuperf opens the counters itself. Only if the kernel denies that does it turn
    /// to the service at /run/cpu-trace.sock.
    #[arg(long, global = true, value_name = "PATH", display_order = 100)]
    socket: Option<PathBuf>,

    #[arg(skip)]
    chooser: OnceLock<Chooser>,
}

impl Connector {
    /// A new connection, which can hold one session.
    pub fn connect(&self) -> Result<Box<dyn ExtendedController>, Failure> {
        Ok(self.chooser().connect()?)
    }

    /// The socket of the service that measures, if one does. Ask after staging.
    pub fn service(&self) -> Option<&Path> {
        self.chooser().service()
    }

    pub fn chooser(&self) -> &Chooser {
        self.chooser
            .get_or_init(|| self.socket.as_ref().map_or_else(Chooser::from_env, Chooser::forcing))
    }
}
