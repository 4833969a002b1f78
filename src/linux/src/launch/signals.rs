//! SIGINT and SIGTERM, as a descriptor to poll.

#![allow(unsafe_code)]

use rustix::io::Errno;
use rustix::process::Signal;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

pub(super) struct Interrupts(OwnedFd);

pub(super) struct Interrupt {
    pub signal: Signal,
    /// A terminal signals its whole foreground group, where `kill` may have named us alone.
    pub from_terminal: bool,
}

impl Interrupts {
    /// Blocks both signals for good, in this thread and those that it starts. A second Ctrl-C
    /// therefore cannot cut the results short.
    pub fn catch() -> io::Result<Self> {
        // SAFETY: The set is initialized before its use, and a new descriptor has no other owner.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            libc::sigaddset(&mut set, libc::SIGINT);
            libc::sigaddset(&mut set, libc::SIGTERM);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// The next one that is pending.
    pub fn take(&self) -> io::Result<Option<Interrupt>> {
        let mut bytes = [0u8; size_of::<libc::signalfd_siginfo>()];
        match rustix::io::read(&self.0, &mut bytes) {
            Err(Errno::AGAIN) => return Ok(None),
            result => result?,
        };
        // SAFETY: The structure is all integers.
        let info: libc::signalfd_siginfo = unsafe { mem::transmute(bytes) };
        let signal = if info.ssi_signo as i32 == libc::SIGINT { Signal::INT } else { Signal::TERM };
        Ok(Some(Interrupt { signal, from_terminal: info.ssi_code == libc::SI_KERNEL }))
    }
}

impl AsFd for Interrupts {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
