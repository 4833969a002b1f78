//! Signals, as descriptors to poll.

#![allow(unsafe_code)]

use rustix::event::{poll, PollFd, PollFlags, Timespec};
use rustix::fs::{fstat, FileType};
use rustix::io::{retry_on_intr, Errno};
use rustix::pipe::PIPE_BUF;
use rustix::process::Signal;
use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::OnceLock;
use std::{io, mem, ptr};

const INTERRUPTS: [c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
/// How often a blocked write looks for an interrupt.
const WRITE_POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// After an interrupt, a reader has this many of those periods to take more.
const WRITE_GRACE: u32 = 10;

/// The interrupts that have been blocked, once they are.
static CAUGHT: OnceLock<Vec<c_int>> = OnceLock::new();
/// The first interrupt that was taken.
static TAKEN: OnceLock<c_int> = OnceLock::new();

pub(super) struct SignalFd(OwnedFd);

impl SignalFd {
    /// Blocks `signals` for good, in this thread and those that it starts.
    pub fn block(signals: &[c_int]) -> io::Result<Self> {
        let set = block(signals);
        // SAFETY: The set is initialized, and a new descriptor has no other owner.
        unsafe {
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// The next one that is pending.
    pub fn take(&self) -> io::Result<Option<libc::signalfd_siginfo>> {
        let mut bytes = [0u8; size_of::<libc::signalfd_siginfo>()];
        match rustix::io::read(&self.0, &mut bytes) {
            Err(Errno::AGAIN) => return Ok(None),
            result => result?,
        };
        // SAFETY: The structure is all integers.
        let info: libc::signalfd_siginfo = unsafe { mem::transmute(bytes) };
        Ok(Some(info))
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// SIGINT, SIGTERM and SIGHUP.
pub(super) struct Interrupts(SignalFd);

#[derive(Clone, Copy)]
pub(super) struct Interrupt {
    pub signal: Signal,
    /// Ctrl-C signals the whole foreground group, where `kill` or a hang-up may reach us alone.
    pub reached_our_group: bool,
}

impl Interrupts {
    /// Blocks them for good, so a second Ctrl-C cannot cut the results short. Under `nohup`, SIGHUP
    /// stays ignored.
    pub fn catch() -> io::Result<Self> {
        let wanted = |&signal: &c_int| signal != libc::SIGHUP || !is_ignored(signal);
        SignalFd::block(CAUGHT.get_or_init(|| INTERRUPTS.into_iter().filter(wanted).collect()))
            .map(Self)
    }

    /// The next one that is pending.
    pub fn take(&self) -> io::Result<Option<Interrupt>> {
        let Some(info) = self.0.take()? else { return Ok(None) };
        let signal = Signal::from_named_raw(info.ssi_signo as i32).unwrap_or(Signal::TERM);
        let _ = TAKEN.set(signal.as_raw());
        let reached_our_group = signal == Signal::INT && info.ssi_code == libc::SI_KERNEL;
        Ok(Some(Interrupt { signal, reached_our_group }))
    }
}

impl AsFd for Interrupts {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// SIGUSR2, with which a user asks for what has been measured so far.
pub struct UserSignal(SignalFd);

impl UserSignal {
    /// Blocks it for good. Call this before starting any thread. Launched commands are not affected.
    pub fn catch() -> io::Result<Self> {
        SignalFd::block(&[libc::SIGUSR2]).map(Self)
    }

    /// Whether it has come since the last call.
    pub fn take(&self) -> bool {
        self.0.take().is_ok_and(|signal| signal.is_some())
    }
}

/// The interrupt that has come since the first [`Run`](super::Run) was made, whether or not a run
/// has noticed it yet.
pub fn interruption() -> Option<i32> {
    let caught = CAUGHT.get()?;
    // SAFETY: `sigpending` fills the set.
    let is_pending = |&signal: &c_int| unsafe {
        let mut pending = mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1
    };
    TAKEN.get().copied().or_else(|| caught.iter().copied().find(is_pending))
}

/// Writes to `fd`. A [`Run`](super::Run) blocks the signals that would end a wait for a pipe's
/// reader, so this times out if an interrupt has come and the reader takes nothing for a second.
pub fn write_interruptibly(fd: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<usize> {
    if CAUGHT.get().is_some() && !FileType::from_raw_mode(fstat(fd)?.st_mode).is_file() {
        let (mut polled, mut waits) = ([PollFd::new(&fd, PollFlags::OUT)], 0);
        while retry_on_intr(|| poll(&mut polled, Some(&WRITE_POLL)))? == 0 {
            waits += u32::from(interruption().is_some());
            if waits > WRITE_GRACE {
                let cause = "a signal came, and its reader has stopped reading";
                return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
            }
        }
        // A pipe that is ready has room for this much.
        bytes = &bytes[..bytes.len().min(PIPE_BUF)];
    }
    Ok(rustix::io::write(fd, bytes)?)
}

/// Has a write past `ulimit -f` fail with `EFBIG`, where SIGXFSZ would kill this process. Call this
/// before starting any thread. Launched commands are not affected.
pub fn survive_file_size_limit() {
    block(&[libc::SIGXFSZ]);
}

fn block(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: The set is initialized before its use.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
        set
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: `sigaction` is plain data, and this call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
