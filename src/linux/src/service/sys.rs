//! The socket options and namespace requests that rustix does not wrap.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

const SO_PEERGROUPS: libc::c_int = 59;
const SO_PEERPIDFD: libc::c_int = 77;
const NS_GET_PARENT: u32 = 0xb702;
const NS_GET_OWNER_UID: u32 = 0xb704;

/// The other end of a socket, when it connected or began to listen.
pub struct Credentials {
    /// 0 if the process is outside this one's pid namespace, which rustix cannot represent.
    pub pid: u32,
    pub uid: u32,
    pub gid: u32,
}

pub fn peer_credentials(socket: impl AsFd) -> io::Result<Credentials> {
    let mut words = [0; 3];
    option(socket, libc::SO_PEERCRED, &mut words).0?;
    let [pid, uid, gid] = words;
    Ok(Credentials { pid, uid, gid })
}

/// The supplementary groups that the peer had when it connected.
pub fn peer_groups(socket: impl AsFd) -> io::Result<Vec<u32>> {
    // With too little room the call fails, and says how much it needs.
    let mut groups = vec![0; option(&socket, SO_PEERGROUPS, &mut []).1];
    option(&socket, SO_PEERGROUPS, &mut groups).0?;
    Ok(groups)
}

/// The peer's process, whatever has become of its number. `None` before Linux 6.5.
pub fn peer_pidfd(socket: impl AsFd) -> io::Result<Option<OwnedFd>> {
    let mut descriptor = [0];
    match option(socket, SO_PEERPIDFD, &mut descriptor).0 {
        // SAFETY: the call returned a new descriptor, which nothing else owns.
        Ok(()) => Ok(Some(unsafe { OwnedFd::from_raw_fd(descriptor[0] as i32) })),
        Err(error) if error.raw_os_error() == Some(libc::ENOPROTOOPT) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Reads an option, and also returns its length in words.
fn option(socket: impl AsFd, name: libc::c_int, words: &mut [u32]) -> (io::Result<()>, usize) {
    let (socket, mut size) = (socket.as_fd().as_raw_fd(), size_of_val(words) as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes, and any bytes make valid words.
    let result = unsafe {
        libc::getsockopt(socket, libc::SOL_SOCKET, name, words.as_mut_ptr().cast(), &mut size)
    };
    (check(result).map(drop), size as usize / size_of::<u32>())
}

/// The namespace that a user or pid namespace was made in.
pub fn parent_namespace(namespace: impl AsFd) -> io::Result<OwnedFd> {
    // SAFETY: the request takes no argument, and returns a new descriptor that nothing else owns.
    unsafe {
        let parent = check(libc::ioctl(namespace.as_fd().as_raw_fd(), NS_GET_PARENT as _))?;
        Ok(OwnedFd::from_raw_fd(parent))
    }
}

/// The user who made a user namespace.
pub fn namespace_owner(namespace: impl AsFd) -> io::Result<u32> {
    let (namespace, mut uid) = (namespace.as_fd().as_raw_fd(), 0u32);
    // SAFETY: the request writes one `uid_t`.
    check(unsafe { libc::ioctl(namespace, NS_GET_OWNER_UID as _, &raw mut uid) })?;
    Ok(uid)
}

fn check(result: libc::c_int) -> io::Result<libc::c_int> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}
