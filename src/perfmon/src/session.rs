//! A run of the counters on every CPU, over `fuchsia.perfmon.cpu`.

use crate::read::{Snapshot, Ticking};
use crate::{Config, Mode, ReadError, Reader};
use perfmon_abi::protocol::{Allocation, Buffer, Controller, PAGE_SIZE};
use perfmon_abi::{Refusal, Status};
use std::ops::DerefMut;
use std::sync::OnceLock;
use std::time::Instant;

/// Whether `controller` has hardware counters at all. Linux counts its software events even where
/// this is false. [`Controller::get_properties`] gives the numbers.
pub fn is_supported(controller: &mut (impl Controller + ?Sized)) -> bool {
    (controller.get_properties())
        .is_ok_and(|pmu| pmu.max_num_fixed_events > 0 || pmu.max_num_programmable_events > 0)
}

/// Why a [`Session`] has nothing to read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// The session is running, or has not run.
    #[error("the buffers are complete only after a run; start the session, then stop it")]
    NotStopped,
    /// A buffer's header is damaged.
    #[error(transparent)]
    Damaged(#[from] ReadError),
}

/// Buffers and staged events on a controller. Dropping it stops the counters and frees both.
///
/// It owns its connection (a `Box`) or borrows it (a `&mut`). On Fuchsia a few events wrap in a
/// long run: see [`Event::zircon_caveat`](crate::Event::zircon_caveat). An event that the CPU lacks
/// is accepted there, and has no records.
///
/// ```
/// use perfmon::{Config, Controller, EventFlags, Group, Merged, Model, Record, Session};
///
/// fn instructions(connection: Box<dyn Controller>) -> Result<u64, Box<dyn std::error::Error>> {
///     let event = Model::Skylake.event_named(Group::Fixed, "instructions_retired").unwrap();
///     let mut config = Config::new();
///     config.add(event.id, 0, EventFlags::USER)?;
///
///     let mut session = Session::create(connection, 1, &config)?;
///     session.start()?;
///     std::thread::sleep(std::time::Duration::from_secs(1));
///     session.stop()?;
///
///     let mut total = 0;
///     for entry in Merged::new(session.read()?) {
///         if let Record::Count { count, .. } = entry?.record {
///             total += count;
///         }
///     }
///     Ok(total)
/// }
/// ```
pub struct Session<C: DerefMut<Target: Controller> = Box<dyn Controller>> {
    connection: C,
    config: Config,
    buffers: Vec<Box<dyn Buffer>>,
    buffer_size: usize,
    state: State,
    /// The last run's records, once they have been asked for.
    snapshots: OnceLock<Vec<Snapshot>>,
}

enum State {
    NoResults,
    Running { since: Instant },
    Stopped(Ticking),
}

impl<C: DerefMut<Target: Controller>> Session<C> {
    /// Allocates `buffer_pages` pages of 4096 bytes for each CPU, and stages `config`. A tally
    /// takes one page, whatever is asked for.
    ///
    /// If another client has the counters, this fails and leaves its run alone.
    pub fn create(mut connection: C, buffer_pages: u32, config: &Config) -> Result<Self, Refusal> {
        let pages = if config.mode() == Mode::Tally { 1 } else { buffer_pages };
        let cpus = connection.cpu_count();
        connection.initialize(Allocation { num_buffers: cpus, buffer_size_in_pages: pages })?;
        // From here on, an early return frees the allocation.
        let mut session = Self {
            connection,
            config: config.clone(),
            buffers: Vec::new(),
            buffer_size: pages as usize * PAGE_SIZE,
            state: State::NoResults,
            snapshots: OnceLock::new(),
        };
        session.connection.stage_config(&config.slots())?;
        for cpu in 0..cpus {
            let buffer = session.connection.get_buffer(cpu)?.ok_or_else(|| {
                Refusal::new(Status::INTERNAL, format!("the controller gave CPU {cpu} no buffer"))
            })?;
            session.buffers.push(buffer);
        }
        Ok(session)
    }

    /// What it counts.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The number of buffers: one for each CPU.
    pub fn cpu_count(&self) -> u32 {
        self.buffers.len() as u32
    }

    /// Whether the counters are on.
    pub fn is_running(&self) -> bool {
        matches!(self.state, State::Running { .. })
    }

    /// Discards the previous run's records, and starts the counters. It fails if they are on.
    pub fn start(&mut self) -> Result<(), Refusal> {
        if !self.is_running() {
            // Even a start that fails may have emptied some buffers.
            self.state = State::NoResults;
        }
        self.snapshots.take();
        let since = Instant::now();
        self.connection.start()?;
        self.state = State::Running { since };
        Ok(())
    }

    /// Stops the counters, if they are on. The session can then be read, and started again.
    pub fn stop(&mut self) -> Result<(), Refusal> {
        if let State::Running { since } = self.state {
            self.state = State::NoResults;
            self.connection.stop()?;
            self.state = State::Stopped(Ticking::new(self.config.events(), since.elapsed()));
        }
        Ok(())
    }

    /// A reader for each CPU, over a copy of its buffer's records. [`Merged`](crate::Merged)
    /// puts their records in order of time.
    pub fn read(&self) -> Result<Vec<Reader<'_>>, SessionError> {
        let State::Stopped(ticking) = &self.state else { return Err(SessionError::NotStopped) };
        let snapshots = self.snapshots.get_or_init(|| {
            let copies = self.buffers.iter().map(|buffer| {
                let mut snapshot = Snapshot::default();
                snapshot.take(buffer.as_ref(), 0..self.buffer_size);
                snapshot
            });
            copies.collect()
        });
        (0..)
            .zip(snapshots)
            .map(|(cpu, copy)| Ok(Reader::new(cpu, copy.bytes())?.checking(ticking)))
            .collect()
    }
}

impl<C: DerefMut<Target: Controller>> Drop for Session<C> {
    fn drop(&mut self) {
        // Terminating fails if the connection has closed, which has ended the session already.
        let _ = self.connection.terminate();
    }
}
