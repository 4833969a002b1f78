//! The system calls that rustix does not wrap.

#![allow(unsafe_code)]

use super::attr::{Attr, Site};
use rustix::io::Errno;
use rustix::process::{getrlimit, setrlimit, Resource, Rlimit};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const FD_CLOEXEC: libc::c_ulong = 1 << 3;
const IOC_ENABLE: u32 = 0x2400;
const IOC_DISABLE: u32 = 0x2401;
const IOC_SET_OUTPUT: u32 = 0x2405;

/// `perf_event_open`.
pub fn open(attr: &Attr, site: Site, leader: Option<BorrowedFd<'_>>) -> Result<OwnedFd, Errno> {
    // -1 means "every", so a number that would wrap to it must not reach the kernel.
    let or_every = |id: Option<u32>| id.map_or(Ok(-1), i32::try_from).map_err(|_| Errno::INVAL);
    let (pid, cpu) = (or_every(site.thread)?, or_every(site.cpu)?);
    let leader = leader.map_or(-1, |leader| leader.as_raw_fd());
    with_descriptors(|| {
        // A copy, because the kernel writes its own size into an attr that it finds too big.
        let mut attr = *attr;
        // SAFETY: `attr` is as large as its `size` says, and outlives the call.
        let fd = check(unsafe {
            libc::syscall(libc::SYS_perf_event_open, &raw mut attr, pid, cpu, leader, FD_CLOEXEC)
                as libc::c_int
        })?;
        // SAFETY: the call returned a new descriptor, which nothing else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    })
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

/// Starts or stops `leader`'s group, and its inherited copies.
pub fn set_enabled(leader: BorrowedFd<'_>, enabled: bool) -> Result<(), Errno> {
    control(leader, if enabled { IOC_ENABLE } else { IOC_DISABLE }, 0)
}

/// Sends `counter`'s records to the ring that is mapped from `owner`.
pub fn set_output(counter: BorrowedFd<'_>, owner: BorrowedFd<'_>) -> Result<(), Errno> {
    control(counter, IOC_SET_OUTPUT, owner.as_raw_fd() as libc::c_ulong)
}

fn control(counter: BorrowedFd<'_>, request: u32, argument: libc::c_ulong) -> Result<(), Errno> {
    // SAFETY: these requests take a plain number, and touch none of our memory.
    check(unsafe { libc::ioctl(counter.as_raw_fd(), request as _, argument) }).map(drop)
}

fn check(result: libc::c_int) -> Result<libc::c_int, Errno> {
    match result {
        -1 => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        value => Ok(value),
    }
}

/// Runs `create`, and raises the soft limit on descriptors when it is near. A program that stays
/// well below its limit keeps it.
pub fn with_descriptors(create: impl Fn() -> Result<OwnedFd, Errno>) -> Result<OwnedFd, Errno> {
    // Room for the files that the rest of the program opens.
    const SPARE: u64 = 64;
    let created = create();
    let needed = match &created {
        Ok(fd) => fd.as_raw_fd() as u64 + SPARE,
        Err(Errno::MFILE) => u64::MAX,
        Err(_) => return created,
    };
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = current != maximum
        && current.is_some_and(|current| current < needed)
        && setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).is_ok();
    match created {
        Err(_) if raised => create(),
        created => created,
    }
}

/// Runs `spawn` with every signal blocked, so that the thread it starts never takes a signal that
/// the program is waiting for elsewhere.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initializes `all`, and `pthread_sigmask` initializes `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = spawn();
    // SAFETY: `before` was initialized above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    spawned
}
