//! The choice between a controller in this process and the service.
//!
//! Whether the kernel will allow a measurement is known only by trying. So a connection starts out
//! embedded, and notes the few calls that set it up. If the kernel denies something, they are
//! repeated to the service, which takes over if it can do more. Until then no socket is touched.

use super::client::Client;
use perfmon_abi::extended::{
    Description, EventInfo, ExtendedController, Flushed, ListedEvent, Listing, Plan, Staged,
};
use perfmon_abi::protocol::{Allocation, Buffer, Config, Controller, Properties};
use perfmon_abi::{EventId, Refusal, Status};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// Where the system's service listens.
pub const DEFAULT_SOCKET: &str = "/run/cpu-trace.sock";
/// The environment variable that forces a service, by the path of its socket.
pub const SOCKET_VARIABLE: &str = "CPUPERF_SOCKET";

/// Makes connections to a controller: one in this process if that can measure what is asked, and
/// otherwise the service at [`DEFAULT_SOCKET`], if root runs it.
#[derive(Clone, Debug)]
pub struct Chooser {
    service: Arc<OnceLock<PathBuf>>,
}

impl Chooser {
    /// Chooses freely, unless [`SOCKET_VARIABLE`] is set and not empty.
    pub fn from_env() -> Self {
        match std::env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => Self::forcing(path),
            None => Self { service: Arc::default() },
        }
    }

    /// Always uses the service at `socket`, whoever runs it.
    pub fn forcing(socket: impl Into<PathBuf>) -> Self {
        Self { service: Arc::new(OnceLock::from(socket.into())) }
    }

    /// The socket in use, or `None` while the controller is embedded. It is settled once a
    /// measurement has been staged, and later connections go the same way.
    pub fn service(&self) -> Option<&Path> {
        self.service.get().map(PathBuf::as_path)
    }

    /// A new connection. Stage it before fetching its buffers, which ties it to its controller.
    pub fn connect(&self) -> Result<Box<dyn ExtendedController>, Refusal> {
        Ok(match self.service() {
            Some(socket) => Box::new(Client::connect(socket)?),
            None => Box::new(Fallback {
                controller: crate::embedded(),
                setup: Some(Setup::default()),
                chooser: self.clone(),
            }),
        })
    }
}

struct Fallback {
    controller: Box<dyn ExtendedController>,
    /// `None` once the choice is final.
    setup: Option<Setup>,
    chooser: Chooser,
}

/// What another controller must be told, to stand in for this one.
#[derive(Default)]
struct Setup {
    names: Vec<(String, EventId)>,
    allocation: Option<Allocation>,
}

impl Setup {
    fn repeat_to(&self, service: &mut Client) -> Result<(), Refusal> {
        // A controller gives out its lowest free id. To reach an id above a released one, the name
        // is resolved until the hole is filled, and the extra ids are released afterwards.
        let (mut names, mut released) = (self.names.clone(), Vec::new());
        names.sort_by_key(|(_, id)| id.number());
        for (name, id) in &names {
            let mut theirs = service.resolve(name)?.id;
            while theirs.number() < id.number() {
                released.push(std::mem::replace(&mut theirs, service.resolve(name)?.id));
            }
            if theirs != *id {
                let cause = "the service numbers its events differently";
                return Err(Refusal::new(Status::NOT_SUPPORTED, cause)
                    .fix(format!("use it from the start, with `--socket {DEFAULT_SOCKET}`")));
            }
        }
        service.release(&released)?;
        self.allocation.map_or(Ok(()), |allocation| service.initialize(allocation))
    }
}

/// An answer that may be a success only in part.
trait Partial {
    fn refused(&mut self) -> &mut [Refusal] {
        &mut []
    }
}

impl Partial for () {}
impl Partial for EventInfo {}
impl Partial for Vec<ListedEvent> {}
impl Partial for Staged {
    fn refused(&mut self) -> &mut [Refusal] {
        &mut self.refused
    }
}

fn refusals<T: Partial>(answer: &mut Result<T, Refusal>) -> &mut [Refusal] {
    answer.as_mut().map_or_else(std::slice::from_mut, T::refused)
}

fn shortfall<T: Partial>(answer: &mut Result<T, Refusal>) -> usize {
    answer.as_mut().map_or(usize::MAX, |answer| answer.refused().len())
}

fn is_denial(refusal: &Refusal) -> bool {
    refusal.status == Status::ACCESS_DENIED
}

impl Fallback {
    fn either<T: Partial>(
        &mut self,
        call: impl Fn(&mut dyn ExtendedController) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut ours = call(&mut *self.controller);
        let Some(setup) = self.setup.as_ref().filter(|_| refusals(&mut ours).iter().any(is_denial))
        else {
            return ours;
        };
        let mut theirs = match Client::connect(Path::new(DEFAULT_SOCKET)) {
            Ok(mut service) if service.is_roots() => {
                let mut theirs = setup.repeat_to(&mut service).and_then(|()| call(&mut service));
                if shortfall(&mut theirs) < shortfall(&mut ours) {
                    (self.controller, self.setup) = (Box::new(service), None);
                    self.chooser.service.get_or_init(|| DEFAULT_SOCKET.into());
                    return theirs;
                }
                theirs
            }
            Err(refusal) if is_denial(&refusal) => Err(refusal),
            _ => return ours,
        };
        for denial in refusals(&mut ours).iter_mut().filter(|refusal| is_denial(refusal)) {
            let concerns = |other: &&Refusal| [denial.event, EventId::NONE].contains(&other.event);
            if let Some(second) = refusals(&mut theirs).iter().find(concerns) {
                add_second_opinion(denial, second);
            }
        }
        ours
    }
}

/// Adds the service's refusal to the kernel's. The service's fix is kept, as the easier one to follow.
fn add_second_opinion(denial: &mut Refusal, second: &Refusal) {
    denial.cause = match second.status {
        Status::ACCESS_DENIED | Status::NO_RESOURCES | Status::NO_MEMORY | Status::PEER_CLOSED => {
            format!("{}, and {}", denial.cause, second.cause)
        }
        // The service would allow it, and refused for another cause, which is the one that matters.
        _ => second.cause.clone(),
    };
    (denial.status, denial.fix) = (second.status, second.fix.clone());
}

impl Controller for Fallback {
    fn cpu_count(&self) -> u32 {
        self.controller.cpu_count()
    }

    fn get_properties(&mut self) -> Result<Properties, Refusal> {
        self.controller.get_properties()
    }

    fn initialize(&mut self, allocation: Allocation) -> Result<(), Refusal> {
        self.controller.initialize(allocation)?;
        if let Some(setup) = &mut self.setup {
            setup.allocation = Some(allocation);
        }
        Ok(())
    }

    fn terminate(&mut self) -> Result<(), Refusal> {
        if let Some(setup) = &mut self.setup {
            setup.allocation = None;
        }
        self.controller.terminate()
    }

    fn get_allocation(&mut self) -> Result<Option<Allocation>, Refusal> {
        self.controller.get_allocation()
    }

    fn stage_config(&mut self, config: &Config) -> Result<(), Refusal> {
        self.either(|controller| controller.stage_config(config))
    }

    fn get_config(&mut self) -> Result<Option<Config>, Refusal> {
        self.controller.get_config()
    }

    fn get_buffer(&mut self, cpu: u32) -> Result<Option<Box<dyn Buffer>>, Refusal> {
        self.setup = None;
        self.controller.get_buffer(cpu)
    }

    fn start(&mut self) -> Result<(), Refusal> {
        self.controller.start()
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        self.controller.stop()
    }
}

impl ExtendedController for Fallback {
    fn resolve(&mut self, name: &str) -> Result<EventInfo, Refusal> {
        let info = self.either(|controller| controller.resolve(name))?;
        if let Some(setup) = &mut self.setup {
            setup.names.push((name.to_owned(), info.id));
        }
        Ok(info)
    }

    fn stage(&mut self, plan: &Plan) -> Result<Staged, Refusal> {
        self.either(|controller| controller.stage(plan))
    }

    fn flush(&mut self) -> Result<Flushed, Refusal> {
        self.controller.flush()
    }

    fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        self.controller.set_paused(paused)
    }

    fn grow_stacks(&mut self) -> Result<(), Refusal> {
        self.controller.grow_stacks()
    }

    fn release(&mut self, ids: &[EventId]) -> Result<(), Refusal> {
        if let Some(setup) = &mut self.setup {
            setup.names.retain(|(_, id)| !ids.contains(id));
        }
        self.controller.release(ids)
    }

    fn list(&mut self, which: Listing) -> Result<Vec<ListedEvent>, Refusal> {
        self.either(|controller| controller.list(which))
    }

    fn describe(&mut self) -> Result<Description, Refusal> {
        self.controller.describe()
    }
}
