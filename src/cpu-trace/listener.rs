//! The listening socket: systemd's, or one of our own.

use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::umask;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

const BACKLOG: i32 = 1024;

pub struct Listener {
    socket: OwnedFd,
    /// The file to remove at the end, if we made it.
    file: Option<PathBuf>,
}

impl Listener {
    pub fn open(path: &Path) -> Result<Self, String> {
        let (family, kind) = (AddressFamily::UNIX.as_raw(), SocketType::SEQPACKET.as_raw());
        let passed = listenfd::ListenFd::from_env()
            .take_custom(0, family.into(), kind as _, "Unix SOCK_SEQPACKET socket")
            .map_err(|error| format!("{error}; use ListenSequentialPacket= in the socket unit"))?;
        match passed {
            Some(socket) => Ok(Self { socket, file: None }),
            None => match bind(path) {
                Ok(socket) => Ok(Self { socket, file: Some(path.to_owned()) }),
                Err(errno) => Err(explain(path, errno)),
            },
        }
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }
}

fn new_socket() -> Result<OwnedFd, Errno> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)
}

fn bind(path: &Path) -> Result<OwnedFd, Errno> {
    let (socket, address) = (new_socket()?, SocketAddrUnix::new(path)?);
    let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    if is_socket && net::connect(new_socket()?, &address) == Err(Errno::CONNREFUSED) {
        // A service that was killed left it behind.
        rustix::fs::unlink(path)?;
    }
    // Anyone may connect, because no one group could own the file. Credentials decide the rest.
    let before = umask(Mode::from_raw_mode(0o111));
    let bound = net::bind(&socket, &address);
    umask(before);
    bound.and_then(|()| net::listen(&socket, BACKLOG))?;
    Ok(socket)
}

fn explain(path: &Path, errno: Errno) -> String {
    let fix = match errno {
        Errno::ADDRINUSE => "stop the service or move the file that is there, or choose",
        Errno::ACCESS | Errno::PERM => "run as root, or choose",
        Errno::NOENT => "create its directory, or choose",
        Errno::NAMETOOLONG => "a socket's path has at most 107 bytes, so choose",
        _ => "choose",
    };
    let (path, error) = (path.display(), io::Error::from(errno));
    format!("cannot listen on {path}: {error}; {fix} another path with --socket")
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl fmt::Display for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(path) => path.display().fmt(f),
            None => f.write_str("the socket that systemd passed"),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.file.as_ref().map(fs::remove_file) {
            tracing::warn!("cannot remove {self}: {error}");
        }
    }
}
