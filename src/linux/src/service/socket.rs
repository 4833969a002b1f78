//! A Unix `SOCK_SEQPACKET` socket as a FIDL channel: a packet is a message, a descriptor a handle.

use super::wire::MAX_MESSAGE_BYTES;
use rustix::event::{poll, PollFd, PollFlags};
use rustix::io::{retry_on_intr, Errno};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

/// A socket that is not yet bound or connected.
pub fn new() -> Result<OwnedFd, Errno> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
}

/// Connects to `path`. This, and every later send and receive, waits no longer than `patience`.
pub fn connect(path: &Path, patience: Duration) -> Result<OwnedFd, Errno> {
    let (socket, address) = (new()?, SocketAddrUnix::new(path)?);
    for direction in [net::sockopt::Timeout::Send, net::sockopt::Timeout::Recv] {
        net::sockopt::set_socket_timeout(&socket, direction, Some(patience))?;
    }
    retry_on_intr(|| net::connect(&socket, &address))?;
    Ok(socket)
}

/// Waits until a receive would not block. `AGAIN` if `patience` runs out first.
pub fn await_packet(socket: impl AsFd, patience: Duration) -> Result<(), Errno> {
    let patience = patience.try_into().map_err(|_| Errno::INVAL)?;
    match retry_on_intr(|| poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&patience)))? {
        0 => Err(Errno::AGAIN),
        _ => Ok(()),
    }
}

pub fn send(socket: impl AsFd, bytes: &[u8], handle: Option<BorrowedFd<'_>>) -> Result<(), Errno> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if handle.is_some() {
        control.push(SendAncillaryMessage::ScmRights(handle.as_slice()));
    }
    let bytes = [IoSlice::new(bytes)];
    retry_on_intr(|| net::sendmsg(&socket, &bytes, &mut control, SendFlags::NOSIGNAL)).map(drop)
}

/// Room for one message.
pub struct Inbox(Vec<u8>);

/// A received packet. At the end of the connection it is empty.
pub struct Packet<'a> {
    pub bytes: &'a [u8],
    pub handles: Vec<OwnedFd>,
    /// Whether there were more bytes than a message may have.
    pub oversized: bool,
    /// Whether the kernel discarded descriptors that found no room.
    pub handles_dropped: bool,
}

impl Inbox {
    pub fn new() -> Self {
        Self(vec![0; MAX_MESSAGE_BYTES])
    }

    /// Receives a packet. Unless `with_handle`, no descriptor ever enters this process.
    pub fn receive(&mut self, socket: impl AsFd, with_handle: bool) -> Result<Packet<'_>, Errno> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(if with_handle { &mut space } else { &mut [] });
        let received = retry_on_intr(|| {
            let mut room = [IoSliceMut::new(&mut self.0)];
            net::recvmsg(&socket, &mut room, &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        let mut handles = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                handles.extend(descriptors);
            }
        }
        Ok(Packet {
            bytes: &self.0[..received.bytes],
            handles,
            oversized: received.flags.contains(ReturnFlags::TRUNC),
            handles_dropped: received.flags.contains(ReturnFlags::CTRUNC),
        })
    }
}
