//! What a run of a spec lets another crate do beside it.

use crate::{Reader, Refusal};
use std::path::Path;
use std::time::Duration;

/// Saves what a capture's addresses mean, which takes more than this crate can read. The provided
/// methods save nothing.
#[doc(hidden)]
pub trait Observer {
    /// Called before the first iteration, if the capture will have addresses.
    fn begin(&mut self) -> Result<(), Refusal> {
        Ok(())
    }

    /// Passes the time of one iteration.
    fn wait(&mut self, duration: Duration) {
        std::thread::sleep(duration);
    }

    /// Called once an iteration's buffers are saved under `prefix`.
    fn save(&mut self, _readers: &[Reader<'_>], _prefix: &Path) -> Result<(), String> {
        Ok(())
    }
}

impl Observer for () {}
