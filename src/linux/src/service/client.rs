//! A controller at the other end of a socket.

use super::socket::{self, Inbox};
use super::waiting::{self, patiently, PATIENCE};
use super::wire::{
    Answer, Call, Handle, Header, Nothing, Page, PageQuery, Wire, LISTING_REVISION, REVISION,
};
use crate::events::{wait, Machine};
use crate::perf::{cpu_count, BufferHandle};
use perfmon_abi::extended::{
    Description, EventInfo, ExtendedController, Flushed, ListedEvent, Listing, Origin, Plan,
    Staged, MAX_NAME_BYTES, MAX_PLAN_EVENTS,
};
use perfmon_abi::protocol::{Allocation, Buffer, Config, Controller, Properties};
use perfmon_abi::{EventId, Refusal, Status};
use perfmon_controller::MapHandle;
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

/// Linux has a few thousand tracepoints, and allows 65,535.
const MOST_LISTED: usize = 1 << 17;

/// A connection to `cpu-trace`.
pub struct Client {
    path: PathBuf,
    socket: OwnedFd,
    inbox: Inbox,
    txid: u32,
    cpu_count: u32,
    /// Whether the service has each revision that has been asked about.
    revisions: BTreeMap<u32, bool>,
    /// A Unix socket leads to this same machine, so its files tell what an earlier service cannot.
    machine: Machine,
    /// Why the connection ended. Every later call gives the same reason.
    ended: Option<Refusal>,
}

impl Client {
    pub fn connect(path: &Path) -> Result<Self, Refusal> {
        let socket = patiently(|| socket::connect(path, waiting::STEP))
            .map_err(|errno| unreachable(path, errno))?;
        let (path, inbox) = (path.to_owned(), Inbox::new());
        Ok(Self {
            path,
            socket,
            inbox,
            txid: 0,
            cpu_count: cpu_count(),
            revisions: BTreeMap::new(),
            machine: Machine::host(),
            ended: None,
        })
    }

    /// Whether root made the socket listen.
    pub fn is_roots(&self) -> bool {
        super::sys::peer_credentials(&self.socket).is_ok_and(|peer| peer.uid == 0)
    }

    /// A service hangs up at a method that it lacks, so this is asked before a later one is called.
    fn has_revision(&mut self, revision: u32) -> Result<bool, Refusal> {
        if !self.revisions.contains_key(&revision) {
            let answer: Result<EventInfo, Status> = self.call(&Call::CheckRevision(revision))?;
            self.revisions.insert(revision, answer.is_ok());
        }
        Ok(self.revisions[&revision])
    }

    fn call<T: Wire>(&mut self, call: &Call) -> Result<T, Refusal> {
        let header = self.send(call)?;
        Ok(self.receive(header, false)?.0)
    }

    /// Calls a method that has an error status.
    fn attempt<T: Wire>(&mut self, call: &Call) -> Result<T, Refusal> {
        match self.call::<Result<T, Status>>(call)? {
            Ok(value) => Ok(value),
            Err(_) => Err(self.call(&Call::GetRefusal)?),
        }
    }

    /// Likewise, for a method of the latest revision. An earlier service would hang up at it.
    fn attempt_latest<T: Wire>(&mut self, call: &Call) -> Result<T, Refusal> {
        match self.has_revision(REVISION)? {
            true => self.attempt(call),
            false => Err(epitaph(&self.path, Status::NOT_SUPPORTED)),
        }
    }

    /// Calls a method whose answer cannot tell of a failure, and sends `GetRefusal` right behind it.
    fn checked<T: Wire>(&mut self, call: &Call) -> Result<(T, Option<OwnedFd>), Refusal> {
        let (first, second) = (self.send(call)?, self.send(&Call::GetRefusal)?);
        let answer = self.receive(first, matches!(call, Call::GetBufferHandle(_)))?;
        match self.receive::<Refusal>(second, false)?.0 {
            Refusal { status: Status::OK, .. } => Ok(answer),
            refusal => Err(refusal),
        }
    }

    fn send(&mut self, call: &Call) -> Result<Header, Refusal> {
        if let Some(reason) = &self.ended {
            return Err(reason.clone());
        }
        self.txid = self.txid.wrapping_add(1).max(1);
        let (header, bytes) = call.encode(self.txid);
        match patiently(|| socket::send(&self.socket, &bytes, None)) {
            // An epitaph may be waiting to say why.
            Ok(()) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(header),
            Err(errno) => Err(self.end(lost(&self.path, errno))),
        }
    }

    fn receive<T: Wire>(
        &mut self,
        asked: Header,
        with_handle: bool,
    ) -> Result<(T, Option<OwnedFd>), Refusal> {
        let mut received = patiently(|| socket::await_packet(&self.socket, waiting::STEP))
            .and_then(|()| self.inbox.receive(&self.socket, with_handle));
        if matches!(received, Err(Errno::CONNRESET)) {
            // The server left requests unread. The kernel says so ahead of what the server sent.
            received = self.inbox.receive(&self.socket, with_handle);
        }
        let path = &self.path;
        let reason = match received {
            Err(errno) => lost(path, errno),
            Ok(packet) if packet.bytes.is_empty() => lost(path, Errno::PIPE),
            Ok(packet) if packet.handles_dropped && with_handle => {
                Refusal::new(Status::NO_RESOURCES, "there is no room for a buffer's descriptor")
                    .fix("raise the limit on open files with `ulimit -n`")
            }
            Ok(packet) if packet.oversized || packet.handles_dropped => {
                garbled(path, "it holds too much")
            }
            Ok(mut packet) => match Answer::decode(packet.bytes, asked) {
                Ok(Answer::Body(body)) => return Ok((body, packet.handles.pop())),
                Ok(Answer::TooNew) => {
                    let cause = format!("{} is of a later release", service(path));
                    return Err(Refusal::new(Status::NOT_SUPPORTED, cause).fix("upgrade cpuperf"));
                }
                Ok(Answer::Epitaph(status)) => epitaph(path, status),
                Err(fault) => garbled(path, fault),
            },
        };
        Err(self.end(reason))
    }

    fn end(&mut self, reason: Refusal) -> Refusal {
        // This frees the session now, even if the caller holds on to the connection.
        let _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Both);
        self.ended.insert(reason).clone()
    }
}

impl Controller for Client {
    fn cpu_count(&self) -> u32 {
        self.cpu_count
    }

    fn get_properties(&mut self) -> Result<Properties, Refusal> {
        self.call(&Call::GetProperties)
    }

    fn initialize(&mut self, allocation: Allocation) -> Result<(), Refusal> {
        self.attempt(&Call::Initialize(allocation))
    }

    fn terminate(&mut self) -> Result<(), Refusal> {
        self.checked::<Nothing>(&Call::Terminate).map(drop)
    }

    fn get_allocation(&mut self) -> Result<Option<Allocation>, Refusal> {
        self.call(&Call::GetAllocation)
    }

    fn stage_config(&mut self, config: &Config) -> Result<(), Refusal> {
        perfmon_controller::remote::stage_config(config, |config| {
            self.attempt(&Call::StageConfig(Box::new(*config)))
        })
    }

    fn get_config(&mut self) -> Result<Option<Config>, Refusal> {
        self.call(&Call::GetConfig)
    }

    fn get_buffer(&mut self, cpu: u32) -> Result<Option<Box<dyn Buffer>>, Refusal> {
        match self.checked(&Call::GetBufferHandle(cpu))? {
            (Handle(true), Some(descriptor)) => BufferHandle(descriptor).map().map(Some),
            (Handle(false), None) => Ok(None),
            _ => Err(self.end(garbled(&self.path, "its handle and descriptor disagree"))),
        }
    }

    fn start(&mut self) -> Result<(), Refusal> {
        self.attempt(&Call::Start)
    }

    fn stop(&mut self) -> Result<(), Refusal> {
        self.checked::<Nothing>(&Call::Stop).map(drop)
    }
}

impl ExtendedController for Client {
    fn resolve(&mut self, name: &str) -> Result<EventInfo, Refusal> {
        if name.len() > MAX_NAME_BYTES {
            let cause = format!("a name has at most {MAX_NAME_BYTES} bytes");
            return Err(Refusal::new(Status::INVALID_ARGS, cause));
        }
        let call = Call::Resolve(name.to_owned());
        let mut info: EventInfo = match wait(name) {
            Some(_) => self.attempt_latest(&call)?,
            None => self.attempt(&call)?,
        };
        if info.origin == Origin::Other && !self.has_revision(LISTING_REVISION)? {
            // The first release's service does not say, and how an event is sampled depends on it.
            info.origin = self.machine.origin(name);
        }
        Ok(info)
    }

    fn stage(&mut self, plan: &Plan) -> Result<Staged, Refusal> {
        let cause = match plan.scope.check_size() {
            _ if plan.events.len() > MAX_PLAN_EVENTS => {
                format!("there are too many events; ask for at most {MAX_PLAN_EVENTS}")
            }
            Err(refusal) => refusal.cause,
            Ok(()) => {
                // It measures the same without this, which an earlier service would refuse.
                let mut plan = plan.clone();
                plan.stacks_may_grow = plan.stacks_may_grow && self.has_revision(REVISION)?;
                return self.attempt(&Call::Stage(plan));
            }
        };
        // No message can hold this plan. A refused plan discards the staged one, so an empty one is sent.
        let _ = self.call::<Result<Staged, Status>>(&Call::Stage(Plan::default()))?;
        Err(Refusal::new(Status::INVALID_ARGS, cause))
    }

    fn flush(&mut self) -> Result<Flushed, Refusal> {
        self.attempt(&Call::Flush)
    }

    fn set_paused(&mut self, paused: bool) -> Result<(), Refusal> {
        self.attempt_latest(&Call::SetPaused(paused))
    }

    fn grow_stacks(&mut self) -> Result<(), Refusal> {
        self.attempt_latest(&Call::GrowStacks)
    }

    fn release(&mut self, ids: &[EventId]) -> Result<(), Refusal> {
        for ids in ids.chunks(MAX_PLAN_EVENTS) {
            if self.has_revision(LISTING_REVISION)? {
                self.call::<Nothing>(&Call::Release(ids.to_vec()))?;
            }
        }
        Ok(())
    }

    fn list(&mut self, which: Listing) -> Result<Vec<ListedEvent>, Refusal> {
        if !self.has_revision(LISTING_REVISION)? {
            return self.machine.list(which);
        }
        let mut events = Vec::new();
        loop {
            let page: Page =
                self.attempt(&Call::List(PageQuery { which, first: events.len() as u32 }))?;
            let is_last = !page.more || page.events.is_empty();
            events.extend(page.events);
            if is_last {
                return Ok(events);
            }
            if events.len() > MOST_LISTED {
                return Err(self.end(garbled(&self.path, "its list does not end")));
            }
        }
    }

    fn describe(&mut self) -> Result<Description, Refusal> {
        match self.has_revision(LISTING_REVISION)? {
            true => self.attempt(&Call::Describe),
            false => Ok(self.machine.describe([])),
        }
    }
}

fn service(path: &Path) -> String {
    format!("the service at {}", path.display())
}

fn unreachable(path: &Path, errno: Errno) -> Refusal {
    let cause = format!("cannot connect to {}: {}", service(path), io::Error::from(errno));
    match errno {
        Errno::CANCELED => lost(path, errno),
        Errno::ACCESS | Errno::PERM => Refusal::new(Status::ACCESS_DENIED, cause).fix(JOIN),
        Errno::NAMETOOLONG => Refusal::new(Status::PEER_CLOSED, cause)
            .fix("give a socket's path of at most 107 bytes"),
        _ => Refusal::new(Status::PEER_CLOSED, cause)
            .fix("start `cpu-trace` there, or correct --socket or CPUPERF_SOCKET"),
    }
}

const JOIN: &str = "join the group that `cpu-trace --group` names, and log in again";

fn lost(path: &Path, errno: Errno) -> Refusal {
    let what = match errno {
        Errno::CANCELED => {
            let cause = format!("a signal came while {} gave no answer", service(path));
            return Refusal::new(Status::CANCELED, cause).fix("see its log");
        }
        Errno::AGAIN => format!("gave no answer in {} seconds", PATIENCE.as_secs()),
        Errno::PIPE | Errno::CONNRESET => "has stopped".to_owned(),
        _ => format!("cannot be reached: {}", io::Error::from(errno)),
    };
    Refusal::new(Status::PEER_CLOSED, format!("{} {what}", service(path)))
        .fix("see its log, and start it again")
}

fn garbled(path: &Path, fault: impl Display) -> Refusal {
    let cause = format!("an answer from {} is malformed: {fault}", service(path));
    Refusal::new(Status::PEER_CLOSED, cause).fix("check that the socket is cpu-trace's")
}

/// An epitaph has no text, so each status that the service uses stands for one cause.
fn epitaph(path: &Path, status: Status) -> Refusal {
    let said = |what| format!("{} {what}", service(path));
    match status {
        Status::ACCESS_DENIED => Refusal::new(status, said("does not serve this user")).fix(JOIN),
        Status::NO_RESOURCES => Refusal::new(status, said("is at its limit on connections"))
            .fix("wait for other measurements to end, or raise `cpu-trace --max-connections`"),
        Status::TIMED_OUT => Refusal::new(
            Status::PEER_CLOSED,
            said("closed a connection that was idle for too long"),
        )
        .fix("connect again, or raise `cpu-trace --max-idle`"),
        Status::NOT_SUPPORTED => {
            Refusal::new(status, said("is of an earlier release")).fix("upgrade cpu-trace")
        }
        _ => Refusal::new(Status::PEER_CLOSED, said(&format!("hung up with {status}")))
            .fix("see its log"),
    }
}
