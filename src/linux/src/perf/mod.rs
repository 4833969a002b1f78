//! [`PerfEvent`]: the controller's kernel, over `perf_event_open`.
//!
//! A client's request is planned, opened, read and written. Each module imports only those above it.
//!
//! | Module | Job |
//! |---|---|
//! | `sys` | The kernel's interface: attrs, system calls, ring buffers and their records |
//! | `access` | What a privileged controller lets its client have |
//! | `plan` | Sorts the requested events into groups, and gives each group its attrs and sites |
//! | `open` | Opens the groups, disabled, and explains each refusal |
//! | `write` | Writes records to the client's buffers |
//! | `read` | Reads the counters and the ring buffers while they run |

pub(crate) mod access;
pub(crate) mod sys;

mod open;
mod plan;
mod read;
mod write;

pub(crate) use sys::host::sysctl;
pub use sys::host::{check_kernel_version, KernelFeature};
pub(crate) use write::memfd::BufferHandle;

use crate::events::{Class, ResolvedEvent, Resolver, Source};
use access::Authorizer;
use open::attach::attach;
use perfmon_abi::extended::{
    CaveatKind, Description, EventInfo, Flushed, ListedEvent, Listing, Plan, Split, Staged,
};
use perfmon_abi::protocol::Properties;
use perfmon_abi::{EventId, Group, Refusal, Status};
use perfmon_controller::{Error, ExtendedKernel, Kernel, Request};
use plan::job::{Job, RequestedEvent};
use read::collector::Collector;
use read::ring_reader::{lock, RingReader, SharedCollector};
use std::sync::{Arc, Mutex, Weak};
use sys::host;
use write::memfd::Memfd;

/// One more than the highest possible CPU number.
pub(crate) fn cpu_count() -> u32 {
    // Without sysfs a command can still be counted. What needs CPUs says what is missing.
    host::cpu_list("possible").ok().and_then(|cpus| cpus.into_iter().max()).unwrap_or(0) + 1
}

/// One connection's kernel.
pub(crate) struct PerfEvent {
    authorizer: Box<dyn Authorizer>,
    resolver: Resolver,
    /// The events of [`Group::Linux`], by number. A released number's entry is `None`.
    resolved: Vec<Option<ResolvedEvent>>,
    cpu_count: u32,
    buffers: Vec<Arc<Memfd>>,
    /// The session owns its collector, so that staging again or ending closes the counters at once.
    collector: Weak<Mutex<Collector>>,
    ring_reader: Option<RingReader>,
}

impl PerfEvent {
    pub fn new(authorizer: Box<dyn Authorizer>) -> Self {
        Self {
            authorizer,
            resolver: Resolver::new(),
            resolved: Vec::new(),
            cpu_count: cpu_count(),
            buffers: Vec::new(),
            collector: Weak::new(),
            ring_reader: None,
        }
    }

    fn event(&mut self, id: EventId) -> Result<ResolvedEvent, Refusal> {
        match id.group() {
            Some(Group::Linux) => {
                self.resolved.get(usize::from(id.number())).cloned().flatten().ok_or_else(|| {
                    Refusal::new(Status::INVALID_ARGS, "this connection has not resolved that id")
                })
            }
            _ => self.resolver.resolve_id(id),
        }
        .map_err(|refusal| refusal.event(id))
    }

    fn open(&mut self, job: &Job) -> Result<(SharedCollector, Staged), Refusal> {
        // The ring reader may still hold the previous job's counters and buffers.
        self.ring_reader = None;
        let (collector, staged) =
            Collector::new(attach(job, self.authorizer.as_mut(), &mut self.resolver)?)?;
        Ok((Arc::new(Mutex::new(collector)), staged))
    }

    #[inline]
    fn collector(&self) -> Result<SharedCollector, Error> {
        self.collector
            .upgrade()
            .ok_or(Error::BadState("the session has not started; start it first"))
    }
}

impl Kernel for PerfEvent {
    type Buffer = Arc<Memfd>;
    type Handle = BufferHandle;
    type Config = SharedCollector;

    fn cpu_count(&self) -> u32 {
        self.cpu_count
    }

    fn create_buffer(&mut self, size: usize) -> Result<Self::Buffer, Error> {
        write::memfd::check_limits(size, self.cpu_count)?;
        Ok(Arc::new(Memfd::new(size)))
    }

    fn share_buffer(&self, buffer: &Self::Buffer) -> Result<Self::Handle, Error> {
        Ok(buffer.share()?)
    }

    fn prepare(&mut self, request: &Request) -> Result<Self::Config, Error> {
        let events = (request.events().iter())
            .map(|slot| Ok(RequestedEvent::configured(slot, self.event(slot.event)?)))
            .collect::<Result<_, Refusal>>()?;
        let job = Job { events, split: Split::Cpu, upstream: true, ..Job::default() };
        let (collector, staged) = self.open(&job)?;
        // This protocol cannot carry a caveat, so one that changes a count's meaning is a refusal.
        let caveats =
            staged.caveats.into_iter().filter(|caveat| caveat.kind == CaveatKind::ModesIgnored);
        match staged.refused.into_iter().chain(caveats.map(|caveat| caveat.why)).next() {
            Some(refusal) => Err(refusal.into()),
            None => Ok(collector),
        }
    }

    fn get_properties(&mut self) -> Result<Properties, Error> {
        Ok(self.resolver.properties())
    }

    fn init(&mut self) -> Result<(), Error> {
        self.fini()
    }

    fn assign_buffer(&mut self, cpu: u32, buffer: &Self::Buffer) -> Result<(), Error> {
        debug_assert_eq!(cpu as usize, self.buffers.len());
        self.buffers.push(Arc::clone(buffer));
        Ok(())
    }

    fn stage_config(&mut self, config: &Self::Config) -> Result<(), Error> {
        self.collector = Arc::downgrade(config);
        Ok(())
    }

    fn start(&mut self) -> Result<(), Error> {
        let collector = self.collector()?;
        // The thread is started first, so that its cost is not counted.
        let needs_ring_reader = lock(&collector).needs_ring_reader();
        self.ring_reader =
            needs_ring_reader.then(|| RingReader::spawn(Arc::clone(&collector))).transpose()?;
        let started = lock(&collector).start(&self.buffers);
        Ok(started?)
    }

    fn stop(&mut self) -> Result<(), Error> {
        let stopped = self.collector.upgrade().map_or(Ok(()), |collector| lock(&collector).stop());
        self.ring_reader.iter().for_each(RingReader::request_exit);
        Ok(stopped?)
    }

    fn fini(&mut self) -> Result<(), Error> {
        self.buffers.clear();
        self.stop()
    }
}

impl ExtendedKernel for PerfEvent {
    fn resolve(&mut self, name: &str) -> Result<EventInfo, Error> {
        let free = self.resolved.iter().position(Option::is_none).unwrap_or(self.resolved.len());
        let number = u16::try_from(free).ok().filter(|&n| n <= EventId::MAX_NUMBER);
        let number = number.ok_or_else(|| {
            let most = EventId::MAX_NUMBER + 1;
            Refusal::new(
                Status::NO_RESOURCES,
                format!("a connection holds at most {most} event ids"),
            )
            .fix("release some, or open another")
        })?;
        let event = self.resolver.resolve(name)?;

        let mut info = EventInfo::new(EventId::new(Group::Linux, number));
        (info.kind, info.unit, info.scale) = (event.kind, event.unit.clone(), event.scale);
        info.period = event.period.unwrap_or(0);
        info.origin = event.origin();
        match &event.source {
            Source::Perf { class: Class::Core, parts } if parts[0].cpus.is_some() => {
                info.parts = parts.iter().map(|part| part.pmu.clone()).collect();
            }
            Source::Perf { class, .. } => info.system_wide = *class == Class::Uncore,
            Source::Polled(_) | Source::Contention => info.system_wide = true,
            Source::Waits(_) => {}
        }
        self.resolved.resize(self.resolved.len().max(free + 1), None);
        self.resolved[free] = Some(event);
        Ok(info)
    }

    fn release(&mut self, ids: &[EventId]) {
        for id in ids.iter().filter(|id| id.group() == Some(Group::Linux)) {
            self.resolved.get_mut(usize::from(id.number())).map(Option::take);
        }
    }

    fn set_paused(&mut self, paused: bool) -> Result<(), Error> {
        let collector = self.collector()?;
        let done = lock(&collector).set_paused(paused);
        Ok(done?)
    }

    fn grow_stacks(&mut self) -> Result<(), Error> {
        let collector = self.collector()?;
        let done = lock(&collector).grow_stacks();
        Ok(done?)
    }

    fn list(&mut self, which: Listing) -> Result<Vec<ListedEvent>, Error> {
        Ok(self.resolver.machine.list(which)?)
    }

    fn describe(&mut self) -> Result<Description, Error> {
        let features = KernelFeature::probe().into_iter().map(|it| (it.name, it.since, it.present));
        Ok(self.resolver.machine.describe(features))
    }

    fn prepare_plan(&mut self, plan: &Plan) -> Result<(Self::Config, Staged), Error> {
        let (mut events, mut unknown) = (Vec::new(), Vec::new());
        for planned in &plan.events {
            match self.event(planned.id) {
                Ok(event) => events.push(RequestedEvent::planned(planned, event)),
                Err(refusal) => unknown.push(refusal),
            }
        }
        let (scope, split, stack_bytes) = (plan.scope.clone(), plan.split, plan.stack_bytes);
        let (collector, mut staged) = self.open(&Job {
            events,
            scope,
            split,
            stack_bytes,
            starts_paused: plan.paused,
            stacks_may_grow: plan.stacks_may_grow,
            no_inherit: plan.no_inherit,
            ring_bytes: plan.ring_bytes,
            ..Job::default()
        })?;
        staged.refused.extend(unknown);
        Ok((collector, staged))
    }

    #[inline]
    fn flush(&mut self) -> Result<Flushed, Error> {
        let collector = self.collector()?;
        let flushed = lock(&collector).flush();
        Ok(flushed?)
    }
}
