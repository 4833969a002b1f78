//! A thread that keeps a session going, starts another when it fails, and counts the time between.

use crate::metrics::{Family, Metrics};
use crate::{gaps, lock};
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{Chooser, Scope, Stream};
use perfmon::{Refusal, Status};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

const FIRST_POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);

const UP: Family = Family("cpuperf_up", "Whether the session is running.");
const READ: Family =
    Family("cpuperf_read_timestamp_seconds", "When the session was last seen to work.");

/// What a worker does with its sessions.
pub(crate) trait Task: Send + 'static {
    /// The `source` label of its gaps.
    const SOURCE: &'static str;
    type Session;
    /// What another thread can ask for. With no session, it is dropped.
    type Request: Send + 'static;

    /// `gaps` say what was missed since the previous session.
    fn start(
        &mut self,
        stream: Stream,
        scope: Scope,
        gaps: Vec<Gap>,
    ) -> Result<Self::Session, Refusal>;
    fn poll(
        &mut self,
        session: &mut Self::Session,
        request: Option<Self::Request>,
    ) -> Result<Next, Refusal>;
    fn stop(&mut self, session: Self::Session) -> Result<(), Refusal>;
    /// The session has failed, and is gone.
    fn abandon(&mut self);
}

pub(crate) enum Next {
    /// Poll again after this long, or at a request.
    Wait(Duration),
    /// The session is out of date, for this reason.
    Restart(&'static str),
}

enum Message<Request> {
    Request(Request),
    /// With the time from which the old scope may have missed something.
    Retarget(Scope, Instant),
    Stop,
}

/// Takes requests to a worker.
pub(crate) struct Mailbox<Request>(Sender<Message<Request>>);

impl<Request> Mailbox<Request> {
    pub fn send(&self, request: Request) {
        let _ = self.0.send(Message::Request(request));
    }
}

/// Dropping it stops the session, and waits for that.
pub(crate) struct Worker<Request> {
    messages: Sender<Message<Request>>,
    thread: Option<JoinHandle<()>>,
}

impl<Request: Send + 'static> Worker<Request> {
    /// Returns once the first session has started.
    pub fn spawn<T: Task<Request = Request>>(
        task: T,
        scope: Scope,
        chooser: &Chooser,
        metrics: &Arc<Mutex<Metrics>>,
        log: fn(&str),
    ) -> Result<Self, Refusal> {
        let ((messages, inbox), (started, outcome)) = (mpsc::channel(), mpsc::channel());
        let (chooser, metrics, counted_to) = (chooser.clone(), metrics.clone(), Instant::now());
        let mut state = State { task, scope, chooser, metrics, log, inbox, counted_to };
        let thread = thread::spawn(move || match state.start(Vec::new()) {
            Ok(session) => {
                let _ = started.send(Ok(()));
                state.run(session);
            }
            Err(refusal) => _ = started.send(Err(refusal)),
        });
        let worker = Self { messages, thread: Some(thread) };
        outcome.recv().unwrap_or(Err(panicked())).map(|()| worker)
    }

    pub fn mailbox(&self) -> Mailbox<Request> {
        Mailbox(self.messages.clone())
    }

    pub fn retarget(&self, scope: &Scope, since: Instant) {
        let _ = self.messages.send(Message::Retarget(scope.clone(), since));
    }

    pub fn is_alive(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| !thread.is_finished())
    }
}

impl<Request> Drop for Worker<Request> {
    fn drop(&mut self) {
        let _ = self.messages.send(Message::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub(crate) fn panicked() -> Refusal {
    Refusal::new(Status::INTERNAL, "a thread of the monitor failed")
}

struct State<T: Task> {
    task: T,
    scope: Scope,
    chooser: Chooser,
    metrics: Arc<Mutex<Metrics>>,
    log: fn(&str),
    inbox: Receiver<Message<T::Request>>,
    /// All time before this was either measured, or is in a gap.
    counted_to: Instant,
}

impl<T: Task> State<T> {
    fn run(mut self, mut session: T::Session) {
        while let Some(cause) = self.follow(session) {
            (self.log)(&format!("{} stopped, as {cause}", T::SOURCE));
            let Some(next) = self.restart(&cause) else { return };
            (self.log)(&format!("{} started again", T::SOURCE));
            session = next;
        }
    }

    fn start(&mut self, missed: Vec<Gap>) -> Result<T::Session, Refusal> {
        let stream = Stream::new(self.chooser.connect()?);
        let session = self.task.start(stream, self.scope.clone(), missed)?;
        let mut metrics = lock(&self.metrics);
        gaps::add(&mut metrics, T::SOURCE, &gaps::zero(Gap::new(Kind::NotMonitored)));
        metrics.set(UP, &[("source", T::SOURCE)], 1.0);
        Ok(session)
    }

    /// Polls a session to its end. Gives the reason to start another, unless the monitor is stopping.
    fn follow(&mut self, mut session: T::Session) -> Option<String> {
        let (mut wait, mut replaced) = (FIRST_POLL, None);
        let cause = loop {
            let request = match self.inbox.recv_timeout(wait) {
                Ok(Message::Request(request)) => Some(request),
                Ok(Message::Retarget(scope, since)) => {
                    (self.scope, replaced) = (scope, Some(since));
                    break Some("a cgroup was removed or made anew");
                }
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => break None,
                Err(RecvTimeoutError::Timeout) => None,
            };
            match self.task.poll(&mut session, request) {
                Ok(Next::Wait(next)) => wait = next,
                Ok(Next::Restart(cause)) => break Some(cause),
                Err(refusal) => {
                    self.task.abandon();
                    return Some(refusal.cause);
                }
            }
            self.counted_to = Instant::now();
            let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
            lock(&self.metrics).set(READ, &[("source", T::SOURCE)], now);
        };
        let stopped = replaced.unwrap_or_else(Instant::now);
        match self.task.stop(session) {
            Ok(()) => self.counted_to = stopped,
            Err(_) => self.task.abandon(),
        }
        cause.map(String::from)
    }

    /// Tries to start a session until it works, or the monitor is stopping.
    fn restart(&mut self, cause: &str) -> Option<T::Session> {
        lock(&self.metrics).set(UP, &[("source", T::SOURCE)], 0.0);
        gaps::add(&mut lock(&self.metrics), T::SOURCE, &Gap::new(Kind::NotMonitored));
        let (since, mut logged) = (self.counted_to, String::new());
        loop {
            let mut missed = vec![Gap::new(Kind::NotMonitored).time(since.elapsed()).cause(cause)];
            missed.extend(self.reattach());
            let session = self.start(missed);
            let now = Instant::now();
            let time = now - std::mem::replace(&mut self.counted_to, now);
            let gap = Gap::new(Kind::NotMonitored).time(time).count(0);
            gaps::add(&mut lock(&self.metrics), T::SOURCE, &gap);
            match session {
                Ok(session) => return Some(session),
                Err(refusal) if refusal.cause == logged => {}
                Err(refusal) => {
                    (self.log)(&format!("{} cannot start yet: {refusal}", T::SOURCE));
                    logged = refusal.cause;
                }
            }
            while let Some(wait) = RETRY.checked_sub(now.elapsed()) {
                match self.inbox.recv_timeout(wait) {
                    Ok(Message::Retarget(scope, _)) => self.scope = scope,
                    Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return None,
                    Ok(Message::Request(_)) | Err(RecvTimeoutError::Timeout) => {}
                }
            }
        }
    }

    /// Makes a scope of tasks fit for another session, and says what that loses.
    fn reattach(&mut self) -> Option<Gap> {
        if let Scope::Command(pid) = self.scope {
            self.scope = Scope::Processes(vec![pid]);
        }
        let (Scope::Processes(ids) | Scope::Threads(ids)) = &mut self.scope else { return None };
        ids.retain(|id| Path::new(&format!("/proc/{id}")).exists());
        let cause = "counters were attached again, so children that began before are left out";
        matches!(self.scope, Scope::Processes(_)).then(|| Gap::new(Kind::Caveat).cause(cause))
    }
}
