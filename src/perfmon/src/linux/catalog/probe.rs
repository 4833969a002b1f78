//! Whether something can be measured, learnt by staging it. Nothing is started.

use crate::linux::{
    CaveatKind, Chooser, Description, Event, EventInfo, EventSpec, ListedEvent, Listing, Scope,
    Setup, Stream,
};
use perfmon_abi::{Refusal, Status};
use std::collections::HashMap;
use std::sync::Arc;

/// A released service frees no id, and a connection has 2,048.
const IDS_A_CONNECTION: usize = 1500;

/// Whether this user can count an event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// The unit of its values.
    pub unit: String,
    /// Whether it measures the whole machine, whatever the scope.
    pub system_wide: bool,
    /// Why it cannot be counted.
    pub refusal: Option<Refusal>,
    /// Why only user mode is counted.
    pub user_only: Option<Refusal>,
}

impl Verdict {
    pub(super) fn refused(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }

    pub(super) fn of(event: &Event) -> Self {
        let left_out = event.caveats.iter().find(|it| it.kind == CaveatKind::KernelLeftOut);
        event.info.clone().map_or_else(Self::refused, |info| Self {
            unit: info.unit,
            system_wide: info.system_wide,
            refusal: None,
            user_only: left_out.map(|caveat| caveat.why.clone()),
        })
    }
}

/// The outer error is the connection's, and ends the work. The inner one is about what was asked.
pub(super) type Answer<T> = Result<Result<T, Refusal>, Refusal>;

fn answer<T>(result: Result<T, Refusal>) -> Answer<T> {
    match result {
        Err(refusal) if is_disconnected(&refusal) => Err(refusal),
        result => Ok(result),
    }
}

pub(super) fn is_disconnected(refusal: &Refusal) -> bool {
    matches!(refusal.status, Status::PEER_CLOSED | Status::CANCELED)
}

/// The calling thread, which any user who may measure anything may measure.
pub(super) fn own_thread() -> Scope {
    Scope::Thread(rustix::thread::gettid().as_raw_nonzero().get() as u32)
}

/// A connection for asking, which is made when it is first needed.
pub(super) struct Prober {
    chooser: Chooser,
    stream: Option<Stream>,
    ids_used: usize,
    resolved: HashMap<String, Result<EventInfo, Refusal>>,
}

impl Prober {
    pub fn new(chooser: Chooser) -> Self {
        Self { chooser, stream: None, ids_used: 0, resolved: HashMap::new() }
    }

    /// A stream with room for `ids` more.
    fn stream(&mut self, ids: usize) -> Result<&mut Stream, Refusal> {
        self.ids_used += ids;
        if self.ids_used > IDS_A_CONNECTION {
            (self.stream, self.ids_used) = (None, ids);
        }
        let stream =
            self.stream.take().map_or_else(|| self.chooser.connect().map(Stream::new), Ok)?;
        Ok(self.stream.insert(stream))
    }

    pub fn list(&mut self, which: Listing) -> Result<Vec<ListedEvent>, Refusal> {
        self.stream(0)?.connection().controller.list(which)
    }

    pub fn describe(&mut self) -> Result<Description, Refusal> {
        self.stream(0)?.connection().controller.describe()
    }

    /// The id in the answer is of no use.
    pub fn resolve(&mut self, name: &str) -> Answer<EventInfo> {
        if !self.resolved.contains_key(name) {
            let info = answer(self.stream(1)?.connection().controller.resolve(name))?;
            self.resolved.insert(name.into(), info);
        }
        Ok(self.resolved[name].clone())
    }

    /// What became of each event, or of the whole setup.
    pub fn stage(&mut self, setup: &Setup) -> Answer<Vec<Arc<Event>>> {
        let stream = self.stream(setup.events.len())?;
        answer(stream.stage(setup).map(|()| stream.events().to_vec()))
    }

    /// The first reason why `events` cannot all be counted in this thread, if there is one.
    pub fn refusal(&mut self, events: Vec<EventSpec>) -> Result<Option<Refusal>, Refusal> {
        self.refusal_of(&Setup::new(events, own_thread()))
    }

    pub fn refusal_of(&mut self, setup: &Setup) -> Result<Option<Refusal>, Refusal> {
        Ok(self
            .stage(setup)?
            .map_or_else(Some, |events| events.iter().find_map(|it| it.info.clone().err())))
    }
}
