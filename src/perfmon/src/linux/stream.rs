//! A session that is read while it runs.

use super::connection::{Connection, Pauser};
use super::{EventSpec, Pauses};
use crate::read::Snapshot;
use crate::text::separated;
use crate::{Buffer, ReadError, Reader};
use perfmon_abi::extended::{
    Caveat, CaveatKind, EventInfo, ExtendedController, Modes, Origin, Plan, PlannedEvent, Rate,
    Scope, Split, Staged,
};
use perfmon_abi::protocol::{Allocation, PAGE_SIZE};
use perfmon_abi::{EventId, Refusal, Status};
use std::sync::{Arc, Mutex, MutexGuard};

/// Room for a reading of every event on every CPU, several times over.
const PAGES_FOR_TOTALS: u32 = 64;
/// Room for some 100,000 readings a flush. Pages that are not written cost nothing.
const PAGES_FOR_THREADS: u32 = 4096;

/// What a [`Stream`] measures.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// The events. One whose name gives a period is sampled at that, if it is sampled at all.
    pub events: Vec<EventSpec>,
    /// What they measure.
    pub scope: Scope,
    /// How finely they are read.
    pub split: Split,
    /// How much of the user stack each sample copies; 0 for no stacks.
    pub stack_bytes: u32,
    /// Whether to prepare for [`Stream::grow_stacks`].
    pub stacks_may_grow: bool,
    /// The size of each CPU's buffer, in 4 KiB pages, half of which one flush can fill. `None`
    /// gives enough for counting. A service that cannot spare so much gives less.
    pub buffer_pages: Option<u32>,
    /// A reason, known in advance, why the scope cannot be followed. Every event but the
    /// system-wide ones is refused with it.
    pub obstacle: Option<Refusal>,
    /// Whether it starts paused: see [`Stream::set_paused`].
    pub paused: bool,
    /// Whether threads and children that start later are left out.
    pub no_inherit: bool,
    /// The size of the kernel's ring for each sampled event on each CPU; 0 leaves that open.
    pub ring_bytes: u32,
}

impl Setup {
    /// Measures `events` in `scope`, in total and with no stacks.
    pub fn new(events: Vec<EventSpec>, scope: Scope) -> Self {
        Self { events, scope, ..Self::default() }
    }

    fn pages(&self) -> u32 {
        self.buffer_pages.unwrap_or(match (&self.scope, self.split) {
            (Scope::Processes(_), _) | (_, Split::Thread | Split::Cgroup) => PAGES_FOR_THREADS,
            _ => PAGES_FOR_TOTALS,
        })
    }
}

/// What became of an event that was asked for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event {
    /// The request, with the rate that is in use.
    pub spec: EventSpec,
    /// What it is, if it will be measured; otherwise why not.
    pub info: Result<EventInfo, Refusal>,
    /// What it will miss.
    pub caveats: Vec<Caveat>,
    /// The precision of its samples, from 0 to 3, if it is a core event that is sampled.
    pub precision: Option<u8>,
    /// Those of [`EventInfo::parts`] whose PMU turned out not to have the event.
    pub parts_left_out: Vec<String>,
}

impl Event {
    /// Its id in records, if it will be measured.
    pub fn id(&self) -> Option<EventId> {
        Some(self.info.as_ref().ok()?.id)
    }

    /// The modes that its count really covers, never [`Modes::Allowed`]. A clock's covers both,
    /// even where its samples are of user mode alone.
    pub fn modes(&self) -> Modes {
        let has = |kind| self.caveats.iter().any(|caveat| caveat.kind == kind);
        let is_clock = self.info.as_ref().is_ok_and(|info| info.origin == Origin::Clock);
        match self.spec.modes {
            _ if is_clock || has(CaveatKind::ModesIgnored) => Modes::Both,
            Modes::Allowed if has(CaveatKind::KernelLeftOut) => Modes::User,
            Modes::Allowed => Modes::Both,
            modes => modes,
        }
    }
}

/// A session on one connection: [`stage`](Self::stage), [`start`](Self::start), any number of
/// [`flush`](Self::flush)es, [`stop`](Self::stop), and one last flush. It can then be staged
/// again. Dropping it drops the connection, which ends the session.
pub struct Stream {
    // Declared first, so that these are unmapped before their session ends.
    buffers: Vec<(Box<dyn Buffer>, Snapshot)>,
    connection: Arc<Mutex<Connection>>,
    /// The size of the session's buffers, once there is one.
    pages: Option<u32>,
    /// The names last staged. Staging them again reuses their ids.
    resolved: Vec<(String, Result<EventInfo, Refusal>)>,
    events: Vec<Arc<Event>>,
    scope: Scope,
    split: Split,
    shrunk: Vec<Refusal>,
    starts_paused: bool,
}

impl Stream {
    /// A stream with nothing staged.
    pub fn new(controller: Box<dyn ExtendedController>) -> Self {
        Self {
            buffers: Vec::new(),
            connection: Connection::new(controller),
            pages: None,
            resolved: Vec::new(),
            events: Vec::new(),
            scope: Scope::default(),
            split: Split::default(),
            shrunk: Vec::new(),
            starts_paused: false,
        }
    }

    /// Opens the counters. A wrong name is an error. An event that cannot be had here is not:
    /// [`events`](Self::events) says why, and the others go ahead.
    pub fn stage(&mut self, setup: &Setup) -> Result<(), Refusal> {
        self.events.clear();
        self.shrunk.clear();
        self.resolve(&setup.events)?;
        let mut events: Vec<Event> = (setup.events.iter().zip(&self.resolved))
            .map(|(spec, (_, info))| Event {
                spec: spec.clone(),
                info: info.clone(),
                caveats: vec![],
                precision: None,
                parts_left_out: vec![],
            })
            .collect();

        if let Some(obstacle) = &setup.obstacle {
            for event in &mut events {
                if let Ok(EventInfo { id, system_wide: false, .. }) = event.info {
                    event.info = Err(obstacle.clone().event(id));
                }
            }
        }

        let mut plan = Plan::default();
        plan.events = events.iter_mut().filter_map(planned).collect();
        plan.scope = setup.scope.clone();
        plan.split = setup.split;
        (plan.stack_bytes, plan.stacks_may_grow) = (setup.stack_bytes, setup.stacks_may_grow);
        (plan.no_inherit, plan.ring_bytes) = (setup.no_inherit, setup.ring_bytes);
        (plan.paused, self.starts_paused) = (setup.paused, setup.paused);
        if !plan.events.is_empty() {
            let staged = self.stage_within_memory(&plan, setup.pages())?;
            self.shrunk = staged.shrunk;
            for event in &mut events {
                let Some(id) = event.id() else { continue };
                if let Some(refusal) = staged.refused.iter().find(|refusal| refusal.event == id) {
                    event.info = Err(refusal.clone());
                } else {
                    let applies =
                        |caveat: &&Caveat| [id, EventId::NONE].contains(&caveat.why.event);
                    event.caveats = staged.caveats.iter().filter(applies).cloned().collect();
                }
                if let Some(applied) = staged.applied.iter().find(|applied| applied.id == id) {
                    (event.spec.rate, event.precision) = (applied.rate, applied.precision);
                    event.parts_left_out.clone_from(&applied.parts_left_out);
                }
            }
        }
        self.events = events.into_iter().map(Arc::new).collect();
        (self.scope, self.split) = (plan.scope, plan.split);
        Ok(())
    }

    fn resolve(&mut self, specs: &[EventSpec]) -> Result<(), Refusal> {
        let known = self
            .resolved
            .iter()
            .zip(specs)
            .take_while(|((name, _), spec)| *name == spec.full_name());
        let known = known.count();
        let stale = self.resolved.drain(known..).filter_map(|(_, info)| Some(info.ok()?.id));
        Connection::lock(&self.connection).controller.release(&Vec::from_iter(stale))?;
        for name in specs[known..].iter().map(EventSpec::full_name) {
            let resolved = self.connection().controller.resolve(&name);
            match resolved {
                Err(refusal) if is_fatal(refusal.status) => return Err(refusal),
                info => self.resolved.push((name, info)),
            }
        }
        Ok(())
    }

    /// A service or a `ulimit` may limit memory, and smaller buffers are better than none.
    fn stage_within_memory(&mut self, plan: &Plan, wanted: u32) -> Result<Staged, Refusal> {
        let (mut pages, mut limit) = (wanted, None::<Refusal>);
        loop {
            let mut staged =
                self.allocate(pages).and_then(|()| self.connection().controller.stage(plan));
            let refusals = staged.as_ref().map_or_else(std::slice::from_ref, |all| &all.refused);
            let short = refusals.iter().find(|refusal| refusal.status == Status::NO_MEMORY);
            if short.is_some() && pages / 2 >= PAGES_FOR_TOTALS {
                (pages, limit) = (pages / 2, short.cloned());
                continue;
            }
            if let (Ok(staged), Some(mut why)) = (&mut staged, limit) {
                let [given, best] = [pages, wanted]
                    .map(|pages| separated((pages as usize * PAGE_SIZE / 1024) as u64));
                why.cause =
                    format!("the buffers are {given} KiB a CPU, not {best}, since {}", why.cause);
                staged.shrunk.push(why);
            }
            return staged;
        }
    }

    fn allocate(&mut self, pages: u32) -> Result<(), Refusal> {
        if self.pages == Some(pages) {
            return Ok(());
        }
        if self.pages.take().is_some() {
            self.buffers.clear();
            self.connection().controller.terminate()?;
        }
        let num_buffers = self.connection().controller.cpu_count();
        self.connection()
            .controller
            .initialize(Allocation { num_buffers, buffer_size_in_pages: pages })?;
        self.pages = Some(pages);
        Ok(())
    }

    pub(super) fn connection(&self) -> MutexGuard<'_, Connection> {
        Connection::lock(&self.connection)
    }

    /// The staged events, in the order asked for.
    pub fn events(&self) -> &[Arc<Event>] {
        &self.events
    }

    /// Which buffers are smaller than the setup calls for, and the limit that made each so.
    pub fn shrunk(&self) -> &[Refusal] {
        &self.shrunk
    }

    /// What counts `event`, which can decide how it is best staged. If it is the first event that
    /// is then staged, it is resolved only once.
    #[doc(hidden)]
    pub fn origin_of(&mut self, event: &EventSpec) -> Result<Origin, Refusal> {
        self.resolve(std::slice::from_ref(event))?;
        Ok(self.resolved[0].1.as_ref().map_or(Origin::Other, |info| info.origin))
    }

    /// The staged scope.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// How finely the staged events are read.
    pub fn split(&self) -> Split {
        self.split
    }

    /// Starts the counters. If no event can be measured, this fails with the first one's reason.
    pub fn start(&mut self) -> Result<(), Refusal> {
        if self.events.iter().all(|event| event.info.is_err()) {
            let first = self.events.iter().find_map(|event| event.info.clone().err());
            return Err(
                first.unwrap_or_else(|| Refusal::new(Status::BAD_STATE, "no events are staged"))
            );
        }
        let mut connection = self.connection();
        (connection.pauses, connection.has_stayed_paused) = (Pauses::default(), self.starts_paused);
        // Whenever a result is taken to begin, a first pause has begun by then.
        connection.pauses.set(self.starts_paused, 0);
        connection.controller.start()?;
        connection.is_running = true;
        Ok(())
    }

    /// Pauses the counters, or resumes them. What happens in a pause is in no count and no sample.
    pub fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        self.connection().set_paused(paused)
    }

    /// What does the same from another thread.
    pub fn pauser(&self) -> Pauser {
        Pauser(Arc::downgrade(&self.connection))
    }

    /// Has samples copy as much of the stack as Linux can, from now on. It is refused unless the one
    /// event is a clock or a core's, and the kernel's buffers have room for such samples.
    pub fn grow_stacks(&mut self) -> Result<(), Refusal> {
        self.connection().controller.grow_stacks()
    }

    /// When it has been paused since it started.
    #[doc(hidden)]
    pub fn pauses(&self) -> Pauses {
        self.connection().pauses.clone()
    }

    /// Stops the counters. One more flush gives the rest.
    pub fn stop(&mut self) -> Result<(), Refusal> {
        let mut connection = self.connection();
        connection.is_running = false;
        connection.controller.stop()
    }

    /// What has gathered since the previous flush. Nothing is allocated unless there is more than
    /// before.
    #[inline]
    pub fn flush(&mut self) -> Result<Batch<'_>, Refusal> {
        let mut connection = Connection::lock(&self.connection);
        let flushed = connection.controller.flush()?;
        let is_paused = connection.pauses.is_paused();
        let is_of_pause = std::mem::replace(&mut connection.has_stayed_paused, is_paused);
        for cpu in self.buffers.len() as u32..flushed.buffers {
            let missing = || Refusal::new(Status::INTERNAL, format!("CPU {cpu} has no buffer"));
            let buffer = connection.controller.get_buffer(cpu)?.ok_or_else(missing)?;
            self.buffers.push((buffer, Snapshot::default()));
        }
        drop(connection);
        let half = self.pages.unwrap_or(0) as usize * PAGE_SIZE / 2;
        let start = if flushed.second_half { half } else { 0 };
        let buffers = &mut self.buffers[..flushed.buffers as usize];
        for (buffer, snapshot) in buffers.iter_mut() {
            snapshot.take(buffer.as_ref(), start..start + half);
        }
        Ok(Batch { buffers, is_of_pause })
    }
}

/// Whether a failure to resolve is about the name or the connection, not about this machine.
fn is_fatal(status: Status) -> bool {
    matches!(
        status,
        Status::NOT_FOUND | Status::INVALID_ARGS | Status::PEER_CLOSED | Status::CANCELED
    )
}

fn planned(event: &mut Event) -> Option<PlannedEvent> {
    let (spec, info) = (&mut event.spec, event.info.as_ref().ok()?);
    if spec.rate != Rate::Count && info.period != 0 {
        spec.rate = Rate::Period(info.period);
    }
    let mut planned = PlannedEvent::default();
    planned.id = info.id;
    planned.modes = spec.modes;
    planned.rate = spec.rate;
    planned.group = spec.group;
    planned.timebase = spec.timebase;
    planned.precision = spec.precision.filter(|_| spec.rate != Rate::Count);
    planned.guests = spec.guests;
    planned.branches = spec.branches;
    Some(planned)
}

/// The records of one flush.
pub struct Batch<'a> {
    buffers: &'a [(Box<dyn Buffer>, Snapshot)],
    /// Whether the stream was paused for all the time that it covers.
    pub(super) is_of_pause: bool,
}

impl<'a> Batch<'a> {
    /// A reader for each CPU that may have something. [`Merged`](crate::Merged) orders them by time.
    #[inline]
    pub fn readers(&self) -> impl Iterator<Item = Result<Reader<'a>, ReadError>> + 'a {
        (0..).zip(self.buffers).map(|(cpu, (_, snapshot))| Reader::new(cpu, snapshot.bytes()))
    }
}
