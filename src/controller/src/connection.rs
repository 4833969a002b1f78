//! The state machine.
//!
//! A session is stored in the connection that initialized it, so no other connection can reach it
//! and it ends when the connection does. All that connections share is the kernel, and whether
//! it is in use.

use crate::request::check_plan;
use crate::{Error, ExtendedKernel, Kernel, Request};
use perfmon_abi::extended::{
    Description, EventInfo, Flushed, ListedEvent, Listing, Plan, Staged, MAX_NAME_BYTES,
};
use perfmon_abi::protocol::{Allocation, Config, Properties, MAX_BUFFER_PAGES, PAGE_SIZE};
use perfmon_abi::{EventId, Status};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const NOT_INITIALIZED: Error = Error::BadState("there is no session; initialize one first");
const RUNNING: Error = Error::BadState("the session is running; stop it first");

/// Owns a kernel, and allows one connection at a time to have a session on it.
pub struct Controller<K>(Arc<Mutex<Shared<K>>>);

struct Shared<K> {
    kernel: K,
    in_use: bool,
}

impl<K: Kernel> Controller<K> {
    /// A controller with no session.
    pub fn new(kernel: K) -> Self {
        Self(Arc::new(Mutex::new(Shared { kernel, in_use: false })))
    }

    /// A new client's connection.
    pub fn connect(&self) -> Connection<K> {
        Connection { controller: Self(Arc::clone(&self.0)), session: None }
    }

    fn lock(&self) -> MutexGuard<'_, Shared<K>> {
        // A poisoned lock is used anyway, so that a panic still stops the counters.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One client's view of a [`Controller`]. Dropping it ends the client's session.
///
/// The methods are those of [`perfmon_abi::protocol::Controller`], with typed errors and unmapped
/// handles, as a server needs them.
pub struct Connection<K: Kernel> {
    controller: Controller<K>,
    session: Option<Session<K>>,
}

struct Session<K: Kernel> {
    allocation: Allocation,
    buffers: Vec<K::Buffer>,
    staged: Option<K::Config>,
    /// The config as the client sent it. A plan has none.
    sent: Option<Config>,
    running: bool,
}

impl<K: Kernel> Connection<K> {
    /// The `num_buffers` that `initialize` requires.
    pub fn cpu_count(&self) -> u32 {
        self.controller.lock().kernel.cpu_count()
    }

    /// What the PMU offers.
    pub fn get_properties(&self) -> Result<Properties, Error> {
        self.controller.lock().kernel.get_properties()
    }

    /// Begins a session.
    pub fn initialize(&mut self, allocation: Allocation) -> Result<(), Error> {
        if self.session.is_some() {
            return Err(Error::BadState("there is a session already; terminate it first"));
        }
        let mut shared = self.controller.lock();
        if shared.in_use {
            return Err(Error::Busy);
        }
        let Allocation { num_buffers: asked, buffer_size_in_pages: pages } = allocation;
        let cpus = shared.kernel.cpu_count();
        if asked != cpus {
            return Err(Error::BufferCount { asked, cpus });
        }
        if !(1..=MAX_BUFFER_PAGES).contains(&pages) {
            return Err(Error::BufferSize(pages));
        }
        let buffers = (0..cpus)
            .map(|_| shared.kernel.create_buffer(pages as usize * PAGE_SIZE))
            .collect::<Result<_, _>>()?;
        shared.in_use = true;
        self.session =
            Some(Session { allocation, buffers, staged: None, sent: None, running: false });
        Ok(())
    }

    /// Stops and frees this connection's session, even if stopping reports an error.
    pub fn terminate(&mut self) -> Result<(), Error> {
        let stopped = self.stop();
        if self.session.take().is_some() {
            self.controller.lock().in_use = false;
        }
        stopped
    }

    /// What this connection initialized.
    pub fn get_allocation(&self) -> Option<Allocation> {
        Some(self.session.as_ref()?.allocation)
    }

    /// Chooses the events.
    pub fn stage_config(&mut self, config: &Config) -> Result<(), Error> {
        let session = unstage(&mut self.session)?;
        session.staged = Some(self.controller.lock().kernel.prepare(&Request::new(config)?)?);
        session.sent = Some(*config);
        Ok(())
    }

    /// What this connection staged with `stage_config`.
    pub fn get_config(&self) -> Option<Config> {
        self.session.as_ref()?.sent
    }

    /// A read-only handle to `cpu`'s buffer, if there is such a buffer.
    pub fn get_buffer_handle(&self, cpu: u32) -> Result<Option<K::Handle>, Error> {
        let buffer = self.session.as_ref().and_then(|session| session.buffers.get(cpu as usize));
        buffer.map(|buffer| self.controller.lock().kernel.share_buffer(buffer)).transpose()
    }

    /// Starts the counters. After a failure the kernel holds nothing of this session.
    pub fn start(&mut self) -> Result<(), Error> {
        let session = stopped(&mut self.session)?;
        let Some(config) = &session.staged else {
            return Err(Error::BadState("no events are staged; stage some first"));
        };
        let kernel = &mut self.controller.lock().kernel;
        init_reclaiming_orphan(kernel)?;
        let started = (0..)
            .zip(&session.buffers)
            .try_for_each(|(cpu, buffer)| kernel.assign_buffer(cpu, buffer))
            .and_then(|()| kernel.stage_config(config))
            .and_then(|()| kernel.start());
        session.running = started.is_ok();
        if !session.running {
            if let Err(error) = kernel.fini() {
                tracing::warn!("could not undo a failed start: {error}");
            }
        }
        started
    }

    /// Stops the counters, if this connection started them.
    pub fn stop(&mut self) -> Result<(), Error> {
        let Some(session) = self.session.as_mut().filter(|session| session.running) else {
            return Ok(());
        };
        session.running = false;
        let kernel = &mut self.controller.lock().kernel;
        let stopped = kernel.stop();
        stopped.and(kernel.fini())
    }
}

impl<K: ExtendedKernel> Connection<K> {
    /// Gives an event name an id.
    pub fn resolve(&mut self, name: &str) -> Result<EventInfo, Error> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Error::Invalid(format!("a name has at most {MAX_NAME_BYTES} bytes")));
        }
        self.controller.lock().kernel.resolve(name)
    }

    /// Lets `resolve` give these ids out again.
    #[doc(hidden)]
    pub fn release(&mut self, ids: &[EventId]) {
        self.controller.lock().kernel.release(ids);
    }

    /// The names that `resolve` takes.
    #[doc(hidden)]
    pub fn list(&mut self, which: Listing) -> Result<Vec<ListedEvent>, Error> {
        self.controller.lock().kernel.list(which)
    }

    /// The machine's cores and PMUs.
    #[doc(hidden)]
    pub fn describe(&mut self) -> Result<Description, Error> {
        self.controller.lock().kernel.describe()
    }

    /// Chooses the events and the scope.
    pub fn stage(&mut self, plan: &Plan) -> Result<Staged, Error> {
        let session = unstage(&mut self.session)?;
        check_plan(plan)?;
        let (config, staged) = self.controller.lock().kernel.prepare_plan(plan)?;
        session.staged = Some(config);
        Ok(staged)
    }

    /// Pauses or resumes a plan that is running.
    #[doc(hidden)]
    pub fn set_paused(&mut self, paused: bool) -> Result<(), Error> {
        self.check_plan_runs()?;
        self.controller.lock().kernel.set_paused(paused)
    }

    /// Has the samples of a plan that is running copy more of the stack.
    #[doc(hidden)]
    pub fn grow_stacks(&mut self) -> Result<(), Error> {
        self.check_plan_runs()?;
        self.controller.lock().kernel.grow_stacks()
    }

    fn check_plan_runs(&self) -> Result<(), Error> {
        match &self.session {
            Some(Session { running: true, sent: None, .. }) => Ok(()),
            _ => Err(Error::BadState("no plan is running; stage and start one first")),
        }
    }

    /// Makes the records since the last flush readable.
    pub fn flush(&mut self) -> Result<Flushed, Error> {
        match &self.session {
            Some(Session { staged: Some(_), sent: None, .. }) => {
                self.controller.lock().kernel.flush()
            }
            _ => Err(Error::BadState("no plan is staged; stage and start one first")),
        }
    }
}

impl<K: Kernel> Drop for Connection<K> {
    fn drop(&mut self) {
        if let Err(error) = self.terminate() {
            tracing::warn!("could not stop a disconnected client's session: {error}");
        }
    }
}

fn stopped<K: Kernel>(session: &mut Option<Session<K>>) -> Result<&mut Session<K>, Error> {
    match session {
        None => Err(NOT_INITIALIZED),
        Some(session) if session.running => Err(RUNNING),
        Some(session) => Ok(session),
    }
}

fn unstage<K: Kernel>(session: &mut Option<Session<K>>) -> Result<&mut Session<K>, Error> {
    let session = stopped(session)?;
    (session.staged, session.sent) = (None, None);
    Ok(session)
}

/// Zircon's session outlives the process that opened it. A system has one controller, which
/// has nothing running when it calls this, so an open session was left by an earlier controller that crashed.
fn init_reclaiming_orphan<K: Kernel>(kernel: &mut K) -> Result<(), Error> {
    match kernel.init() {
        Err(error) if error.status() == Status::BAD_STATE => {
            tracing::warn!("ending a kernel session that nobody owns");
            kernel.stop()?;
            kernel.fini()?;
            kernel.init()
        }
        result => result,
    }
}
