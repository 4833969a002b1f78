//! [`PerfEvent`]: the controller's kernel, over `perf_event_open`.
//!
//! Staging turns a `job` into `units` of events, draws a `blueprint` of attrs for each, and opens
//! it as a `group` at each site. A `run` then reads the groups into a `tally`, takes the `rings`'
//! records through their `feeds`, and writes both to the `sink`.

pub(crate) mod attr;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
pub(crate) mod gate;
pub(crate) mod tether;

mod attach;
mod blueprint;
mod contention;
mod diagnose;
mod feeds;
mod final_counts;
mod followers;
mod group;
mod host;
mod hotplug;
#[cfg(test)]
mod hybrid_tests;
mod job;
mod mapping;
mod memfd;
mod page;
mod parse;
mod polls;
mod ring;
mod rings;
mod run;
mod sink;
mod staging;
mod sys;
mod tally;
mod tender;
mod units;

pub(crate) use host::sysctl;
pub use host::{check_kernel_version, KernelFeature};
pub(crate) use memfd::BufferHandle;

use crate::events::{Class, Event, Resolver, Source};
use gate::Gate;
use job::{Job, Wanted};
use memfd::Memfd;
use perfmon_abi::extended::{CaveatKind, EventInfo, Flushed, Plan, Scope, Split, Staged};
use perfmon_abi::protocol::Properties;
use perfmon_abi::{EventId, Group, Refusal, Status};
use perfmon_controller::{Error, ExtendedKernel, Kernel, Request};
use run::Run;
use std::sync::{Arc, Mutex, Weak};
use tender::{lock, SharedRun, Tender};

/// One more than the highest possible CPU number.
pub(crate) fn cpu_count() -> u32 {
    // Without sysfs a command can still be counted. What needs CPUs says what is missing.
    host::cpu_list("possible").ok().and_then(|cpus| cpus.into_iter().max()).unwrap_or(0) + 1
}

/// One connection's kernel.
pub(crate) struct PerfEvent {
    gate: Box<dyn Gate>,
    resolver: Resolver,
    /// The events of [`Group::Linux`], by number.
    resolved: Vec<Event>,
    cpu_count: u32,
    buffers: Vec<Arc<Memfd>>,
    /// The session owns its run, so that staging again or ending closes the counters at once.
    run: Weak<Mutex<Run>>,
    tender: Option<Tender>,
}

impl PerfEvent {
    pub fn new(gate: Box<dyn Gate>) -> Self {
        Self {
            gate,
            resolver: Resolver::new(),
            resolved: Vec::new(),
            cpu_count: cpu_count(),
            buffers: Vec::new(),
            run: Weak::new(),
            tender: None,
        }
    }

    fn event(&mut self, id: EventId) -> Result<Event, Refusal> {
        match id.group() {
            Some(Group::Linux) => {
                self.resolved.get(usize::from(id.number())).cloned().ok_or_else(|| {
                    Refusal::new(Status::INVALID_ARGS, "this connection has not resolved that id")
                })
            }
            _ => self.resolver.resolve_id(id),
        }
        .map_err(|refusal| refusal.event(id))
    }

    fn open(&mut self, job: &Job) -> Result<(SharedRun, Staged), Refusal> {
        // Its thread may still hold the previous run's counters and buffers.
        self.tender = None;
        let (run, staged) = attach::attach(job, self.gate.as_mut(), &mut self.resolver)?;
        Ok((Arc::new(Mutex::new(run)), staged))
    }

    #[inline]
    fn run(&self) -> Result<SharedRun, Error> {
        self.run.upgrade().ok_or(Error::BadState("the session has not started; start it first"))
    }
}

impl Kernel for PerfEvent {
    type Buffer = Arc<Memfd>;
    type Handle = BufferHandle;
    type Config = SharedRun;

    fn cpu_count(&self) -> u32 {
        self.cpu_count
    }

    fn create_buffer(&mut self, size: usize) -> Result<Self::Buffer, Error> {
        Ok(Arc::new(Memfd::new(size)))
    }

    fn share_buffer(&self, buffer: &Self::Buffer) -> Result<Self::Handle, Error> {
        Ok(buffer.share()?)
    }

    fn prepare(&mut self, request: &Request) -> Result<Self::Config, Error> {
        let events = (request.events().iter())
            .map(|slot| Ok(Wanted::configured(slot, self.event(slot.event)?)))
            .collect::<Result<_, Refusal>>()?;
        let job =
            Job { events, scope: Scope::System, split: Split::Cpu, stack_bytes: 0, upstream: true };
        let (run, staged) = self.open(&job)?;
        // This protocol cannot carry a caveat, so one that changes a count's meaning is a refusal.
        let caveats =
            staged.caveats.into_iter().filter(|caveat| caveat.kind == CaveatKind::ModesIgnored);
        match staged.refused.into_iter().chain(caveats.map(|caveat| caveat.why)).next() {
            Some(refusal) => Err(refusal.into()),
            None => Ok(run),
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
        self.run = Arc::downgrade(config);
        Ok(())
    }

    fn start(&mut self) -> Result<(), Error> {
        let run = self.run()?;
        // The thread is started first, so that its cost is not counted.
        let needs_tending = lock(&run).needs_tending();
        self.tender = needs_tending.then(|| Tender::spawn(Arc::clone(&run))).transpose()?;
        let started = lock(&run).start(&self.buffers);
        Ok(started?)
    }

    fn stop(&mut self) -> Result<(), Error> {
        let stopped = self.run.upgrade().map_or(Ok(()), |run| lock(&run).stop());
        self.tender.iter().for_each(Tender::dismiss);
        Ok(stopped?)
    }

    fn fini(&mut self) -> Result<(), Error> {
        self.buffers.clear();
        self.stop()
    }
}

impl ExtendedKernel for PerfEvent {
    fn resolve(&mut self, name: &str) -> Result<EventInfo, Error> {
        let number = u16::try_from(self.resolved.len()).ok().filter(|&n| n <= EventId::MAX_NUMBER);
        let number = number.ok_or_else(|| {
            let most = EventId::MAX_NUMBER + 1;
            Refusal::new(
                Status::NO_RESOURCES,
                format!("a connection resolves at most {most} names"),
            )
            .fix("open another")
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
        }
        self.resolved.push(event);
        Ok(info)
    }

    fn prepare_plan(&mut self, plan: &Plan) -> Result<(Self::Config, Staged), Error> {
        let (mut events, mut unknown) = (Vec::new(), Vec::new());
        for planned in &plan.events {
            match self.event(planned.id) {
                Ok(event) => events.push(Wanted::planned(planned, event)),
                Err(refusal) => unknown.push(refusal),
            }
        }
        let (scope, split, stack_bytes) = (plan.scope.clone(), plan.split, plan.stack_bytes);
        let (run, mut staged) =
            self.open(&Job { events, scope, split, stack_bytes, upstream: false })?;
        staged.refused.extend(unknown);
        Ok((run, staged))
    }

    #[inline]
    fn flush(&mut self) -> Result<Flushed, Error> {
        let run = self.run()?;
        let flushed = lock(&run).flush();
        Ok(flushed?)
    }
}
