//! Accepts connections, and gives each a thread and a controller of its own.

use super::authorizer::ClientRights;
use super::connection::{serve_requests, Epitaph};
use super::limits::{Lease, Ledger, Limits, Resource};
use super::peer::Peer;
use super::policy::{Access, Role};
use super::shared_buffers::SharedBuffers;
use super::sys::{self, Credentials};
use super::wire::Header;
use perfmon_abi::Status;
use rustix::event::{poll, PollFd, PollFlags};
use rustix::io::{retry_on_intr, Errno};
use rustix::net::{self, sockopt, RecvFlags, SendFlags, Shutdown, SocketFlags};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::mpsc::{sync_channel, Receiver};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// How long a client may leave its socket full of answers.
const SEND_PATIENCE: Duration = Duration::from_secs(2);
/// How long a client that is turned away has to send its first request, and how many may wait so.
const GRACE: Duration = Duration::from_millis(250);
const MAX_TURNED_AWAY: usize = 64;

/// The service, ready to accept connections.
pub struct Server {
    access: Access,
    ledger: Arc<Ledger>,
    shared: SharedBuffers,
    idle: Option<Duration>,
}

/// A connection that will be served.
struct Admitted {
    credentials: Credentials,
    role: Role,
    _lease: Lease,
}

impl Server {
    /// A service with no clients yet.
    pub fn new(access: Access, limits: Limits) -> io::Result<Self> {
        let idle = Some(limits.idle).filter(|idle| !idle.is_zero());
        Ok(Self { access, ledger: Ledger::new(limits), shared: SharedBuffers::new()?, idle })
    }

    /// Serves a listening `SOCK_SEQPACKET` socket until `stop` is readable. Every session has
    /// ended by the time this returns.
    pub fn run(&self, listener: impl AsFd, stop: impl AsFd) -> io::Result<()> {
        let (listener, stop) = (listener.as_fd(), stop.as_fd());
        thread::scope(|scope| {
            let (turned_away, rejected) = sync_channel(MAX_TURNED_AWAY);
            thread::Builder::new().spawn_scoped(scope, || close_rejected(rejected))?;
            let mut open: Vec<Weak<OwnedFd>> = Vec::new();
            let ended = loop {
                let socket = match self.accept(listener, stop) {
                    Ok(Some(socket)) => Arc::new(socket),
                    other => break other.map(drop),
                };
                open.retain(|socket| socket.strong_count() > 0);
                open.push(Arc::downgrade(&socket));
                let started = self.admit(socket.as_fd()).and_then(|admitted| {
                    let socket = Arc::clone(&socket);
                    let serve = move || self.serve(socket.as_fd(), admitted);
                    thread::Builder::new().spawn_scoped(scope, serve).map_err(|error| {
                        Epitaph(Status::NO_RESOURCES, format!("cannot start a thread: {error}"))
                    })
                });
                if let Err(epitaph) = started {
                    send_epitaph(socket.as_fd(), &epitaph);
                    let _ = turned_away.try_send((socket, Instant::now() + GRACE));
                }
            };
            for socket in open.iter().filter_map(Weak::upgrade) {
                let _ = net::shutdown(&socket, Shutdown::Both);
            }
            ended
        })
    }

    /// The next connection, or `None` when it is time to stop.
    fn accept(
        &self,
        listener: BorrowedFd<'_>,
        stop: BorrowedFd<'_>,
    ) -> io::Result<Option<OwnedFd>> {
        loop {
            let mut ready = [stop, self.shared.as_fd(), listener]
                .map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN));
            retry_on_intr(|| poll(&mut ready, None))?;
            let [stopping, freed, connecting] = ready.map(|file| !file.revents().is_empty());
            if stopping {
                return Ok(None);
            }
            if freed {
                self.shared.collect();
            }
            if connecting {
                match net::accept_with(listener, SocketFlags::CLOEXEC) {
                    Ok(socket) => return Ok(Some(socket)),
                    Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => {}
                    Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS)) => {
                        tracing::warn!("cannot accept a connection: {errno}");
                        thread::sleep(GRACE);
                    }
                    Err(errno) => return Err(errno.into()),
                }
            }
        }
    }

    fn admit(&self, socket: BorrowedFd<'_>) -> Result<Admitted, Epitaph> {
        let unknown = |error| Epitaph(Status::INTERNAL, format!("a client is unknown: {error}"));
        let credentials = sys::peer_credentials(socket).map_err(unknown)?;
        let mut groups = sys::peer_groups(socket).map_err(unknown)?;
        groups.push(credentials.gid);
        let uid = credentials.uid;
        let role = self.access.role(uid, &groups).ok_or_else(|| {
            Epitaph(Status::ACCESS_DENIED, format!("user {uid} is in no group that is served"))
        })?;
        let lease = self.ledger.account(uid).lease(Resource::Connections, 1);
        let lease =
            lease.map_err(|full| Epitaph(full.status, format!("user {uid}: {}", full.cause)))?;
        Ok(Admitted { credentials, role, _lease: lease })
    }

    fn serve(&self, socket: BorrowedFd<'_>, admitted: Admitted) {
        let Admitted { credentials: Credentials { pid, uid, .. }, role, .. } = admitted;
        let _span = tracing::warn_span!("client", uid, pid).entered();
        tracing::debug!(?role, "connected");
        let _ = sockopt::set_socket_timeout(socket, sockopt::Timeout::Send, Some(SEND_PATIENCE));
        let _ = sockopt::set_socket_timeout(socket, sockopt::Timeout::Recv, self.idle);
        let peer = Peer::of(socket, &admitted.credentials)
            .inspect_err(|error| tracing::debug!("cannot examine the client: {error}"));
        let account = self.ledger.account(uid);
        match serve_requests(
            socket,
            ClientRights { role, peer: peer.ok().map(Arc::new), account },
            &self.shared,
        ) {
            Ok(()) => tracing::debug!("left"),
            Err(epitaph) => {
                send_epitaph(socket, &epitaph);
                discard_requests(socket);
            }
        }
    }
}

fn send_epitaph(socket: BorrowedFd<'_>, Epitaph(status, why): &Epitaph) {
    tracing::warn!(%status, "hanging up: {why}");
    let epitaph = Header::EPITAPH.with(status);
    let _ = net::send(socket, &epitaph, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    let _ = net::shutdown(socket, Shutdown::Write);
}

/// Closing with requests unread would give the client an error ahead of its epitaph.
fn discard_requests(socket: BorrowedFd<'_>) {
    let _ = net::shutdown(socket, Shutdown::Read);
    while matches!(net::recv(socket, &mut [0], RecvFlags::DONTWAIT), Ok((1, _))) {}
}

/// Lets each client that was turned away send a request before its socket closes, so that it goes
/// on to read the epitaph and does not stop at a broken pipe.
fn close_rejected(rejected: Receiver<(Arc<OwnedFd>, Instant)>) {
    for (socket, deadline) in rejected {
        let left =
            deadline.saturating_duration_since(Instant::now()).try_into().unwrap_or_default();
        let _ = poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&left));
        discard_requests(socket.as_fd());
    }
}
