//! `perf_event_open`, and the calls on its descriptor. Each goes through the [seam](crate::seam).

#![allow(unsafe_code)]

use super::attr::{Attr, Site};
use super::descriptors::with_descriptors;
use crate::seam::stand_in;
use rustix::io::Errno;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const PID_CGROUP: libc::c_ulong = 1 << 2;
const FD_CLOEXEC: libc::c_ulong = 1 << 3;
const IOC_ENABLE: u32 = 0x2400;
const IOC_DISABLE: u32 = 0x2401;
const IOC_SET_OUTPUT: u32 = 0x2405;
/// Its number holds the size of a pointer.
const IOC_SET_FILTER: u32 = 0x4000_2406 | (size_of::<usize>() as u32) << 16;

/// An open counter.
pub struct CounterFd(OwnedFd);

/// `perf_event_open`.
pub fn open(attr: &Attr, site: Site, leader: Option<&CounterFd>) -> Result<CounterFd, Errno> {
    // -1 means "every", so a number that would wrap to it must not reach the kernel.
    let or_every = |id: Option<u32>| id.map_or(Ok(-1), i32::try_from).map_err(|_| Errno::INVAL);
    let (pid, cpu) = (or_every(site.thread)?, or_every(site.cpu)?);
    let (pid, flags) = site.cgroup.map_or((pid, FD_CLOEXEC), |fd| (fd, FD_CLOEXEC | PID_CGROUP));
    let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
    let opened = with_descriptors(|| {
        // A copy, because the kernel writes its own size into an attr that it finds too big.
        let mut attr = *attr;
        if let Some(kernel) = stand_in() {
            // SAFETY: an attr is all integers, with no padding.
            let bytes: [u8; size_of::<Attr>()] = unsafe { std::mem::transmute(attr) };
            return kernel.open(&bytes, pid, cpu, leader).map_err(errno);
        }
        // SAFETY: `attr` is as large as its `size` says, and outlives the call.
        let fd = check(unsafe {
            libc::syscall(libc::SYS_perf_event_open, &raw mut attr, pid, cpu, leader, flags)
                as libc::c_int
        })?;
        // SAFETY: the call returned a new descriptor, which nothing else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    });
    opened.map(CounterFd)
}

/// Whether the kernel's own `perf_event_open` answers. It rejects unknown flags before all else.
pub fn open_is_served() -> bool {
    let (mut attr, unknown_flags) = (Attr::dummy(), libc::c_ulong::MAX);
    // SAFETY: as in `open`.
    let result = check(unsafe {
        libc::syscall(libc::SYS_perf_event_open, &raw mut attr, 0, -1, -1, unknown_flags)
            as libc::c_int
    });
    result == Err(Errno::INVAL)
}

impl CounterFd {
    /// Starts or stops the group that this counter leads, and its inherited copies.
    pub fn set_enabled(&self, enabled: bool) -> Result<(), Errno> {
        self.ioctl(if enabled { IOC_ENABLE } else { IOC_DISABLE }, 0)
    }

    /// Sends this counter's records to the ring that is mapped from `owner`.
    pub fn set_output(&self, owner: BorrowedFd<'_>) -> Result<(), Errno> {
        self.ioctl(IOC_SET_OUTPUT, owner.as_raw_fd())
    }

    /// Has a tracepoint's counter, and its inherited copies, count only what passes `filter`.
    pub fn set_filter(&self, filter: &CStr) -> Result<(), Errno> {
        // SAFETY: the kernel only reads the string, which outlives the call.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), IOC_SET_FILTER as _, filter.as_ptr()) })
            .map(drop)
    }

    #[inline]
    pub fn read(&self, bytes: &mut [u8]) -> Result<usize, Errno> {
        match stand_in() {
            Some(kernel) => kernel.read(self.0.as_raw_fd(), bytes).map_err(errno),
            None => rustix::io::read(&self.0, bytes),
        }
    }

    fn ioctl(&self, request: u32, argument: i32) -> Result<(), Errno> {
        let fd = self.0.as_raw_fd();
        if let Some(kernel) = stand_in() {
            return kernel.ioctl(fd, request, argument).map_err(errno);
        }
        // SAFETY: these requests take a plain number, and touch none of our memory.
        check(unsafe { libc::ioctl(fd, request as _, argument as libc::c_ulong) }).map(drop)
    }
}

impl AsFd for CounterFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for CounterFd {
    fn drop(&mut self) {
        stand_in().inspect(|kernel| kernel.closing(self.0.as_raw_fd()));
    }
}

#[cfg(test)]
impl From<OwnedFd> for CounterFd {
    fn from(fd: OwnedFd) -> Self {
        Self(fd)
    }
}

fn check(result: libc::c_int) -> Result<libc::c_int, Errno> {
    match result {
        -1 => Err(errno(io::Error::last_os_error())),
        value => Ok(value),
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
