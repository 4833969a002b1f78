//! A stream's connection, which another thread may use to pause it.

use super::Pauses;
use perfmon_abi::extended::ExtendedController;
use perfmon_abi::Refusal;
use perfmon_linux::system;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

pub(super) struct Connection {
    pub controller: Box<dyn ExtendedController>,
    pub is_running: bool,
    pub pauses: Pauses,
    /// Whether it has been paused all the time since the latest flush.
    pub has_stayed_paused: bool,
}

impl Connection {
    pub fn new(controller: Box<dyn ExtendedController>) -> Arc<Mutex<Self>> {
        let pauses = Pauses::default();
        Arc::new(Mutex::new(Self {
            controller,
            is_running: false,
            pauses,
            has_stayed_paused: false,
        }))
    }

    #[inline]
    pub fn lock(shared: &Mutex<Self>) -> MutexGuard<'_, Self> {
        // The counters must still be stopped after a panic.
        shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        if paused != self.pauses.is_paused() {
            // A pause is noted as lying within the time that the counters were off.
            let before = system::now();
            self.controller.set_paused(paused)?;
            self.pauses.set(paused, if paused { system::now() } else { before });
            self.has_stayed_paused &= paused;
        }
        Ok(())
    }
}

/// Pauses and resumes a [`Stream`](super::Stream) from any thread, however busy its reader is.
#[derive(Clone, Default)]
pub struct Pauser(pub(super) Weak<Mutex<Connection>>);

impl Pauser {
    /// As [`Stream::set_paused`](super::Stream::set_paused). If the stream has stopped or is gone,
    /// this does nothing and returns false.
    pub fn set_paused(&self, paused: bool) -> Result<bool, Refusal> {
        let Some(shared) = self.0.upgrade() else { return Ok(false) };
        let mut connection = Connection::lock(&shared);
        let is_running = connection.is_running;
        is_running.then(|| connection.set_paused(paused)).transpose().map(|_| is_running)
    }
}
