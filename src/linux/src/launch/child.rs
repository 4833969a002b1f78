//! A child process that stops short of `exec`, so that counters can be opened on it first.

#![allow(unsafe_code)]

use rustix::io::retry_on_intr;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::process::{self, Pid, PidfdFlags, Resource, Rlimit, Signal};
use std::ffi::{c_char, CString, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::Duration;
use std::{io, mem, ptr};

/// Why a command could not be run.
#[derive(Debug, thiserror::Error)]
#[error("cannot run {}: {cause}{}", .program.to_string_lossy(), self.fix())]
pub struct ExecError {
    program: OsString,
    cause: io::Error,
}

impl ExecError {
    /// What a shell would exit with: 127 if there is no such program, otherwise 126.
    pub fn status(&self) -> u8 {
        match self.cause.kind() {
            io::ErrorKind::NotFound => 127,
            _ => 126,
        }
    }

    fn fix(&self) -> &'static str {
        let name = self.program.as_bytes();
        let exists = std::path::Path::new(&self.program).is_file();
        match self.cause.kind() {
            io::ErrorKind::NotFound if exists && name.contains(&b'/') => {
                "; the file exists, so check the interpreter or loader that it names"
            }
            io::ErrorKind::NotFound if exists => "; it is not on PATH, so put ./ before it",
            io::ErrorKind::NotFound if name.contains(&b' ') => {
                "; give each argument as a word of its own, or use sh -c '...'"
            }
            io::ErrorKind::NotFound => "; check its name and PATH",
            io::ErrorKind::PermissionDenied => "; check that it is an executable file",
            _ => "",
        }
    }
}

/// What a command used, with the descendants that it waited for, by the kernel's own accounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// CPU time in user mode.
    pub user: Duration,
    /// CPU time in the kernel.
    pub system: Duration,
    /// The largest resident size of any one of the processes, in bytes. It is never less than the
    /// private memory of the launching process, which the child shares until `exec`.
    pub peak_memory: u64,
}

impl Usage {
    pub(super) const NONE: Self =
        Self { user: Duration::ZERO, system: Duration::ZERO, peak_memory: 0 };

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            user: self.user + other.user,
            system: self.system + other.system,
            peak_memory: self.peak_memory.max(other.peak_memory),
        }
    }
}

/// A process that will become a command when its [`Run`](super::Run) is released. If it is dropped
/// first, the command never runs.
pub struct Held {
    program: OsString,
    pid: Pid,
    pidfd: OwnedFd,
    /// One byte lets the child go on. It answers with an `errno`, or `exec` closes its end.
    go_socket: Option<OwnedFd>,
}

impl Held {
    /// Forks. `words[0]` is looked up in `PATH`. `streams` are the command's stdin, stdout and
    /// stderr; `None` leaves it ours.
    ///
    /// A handler for SIGCHLD stays in place, and must not reap this child. If SIGCHLD is ignored,
    /// or has `SA_NOCLDWAIT`, that is undone, because Linux would discard the child's status.
    pub fn spawn(words: &[OsString], streams: [Option<BorrowedFd<'_>>; 3]) -> io::Result<Self> {
        let program = words.first().ok_or(io::ErrorKind::InvalidInput)?.clone();
        let words: Vec<CString> =
            words.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<_, _>>()?;
        let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
        let limit = first_descriptor_limit();
        let (go_socket, child_socket) =
            net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;

        keep_child_statuses();
        // SAFETY: The child takes no lock and allocates nothing before it execs or exits.
        let Some(pid) = Pid::from_raw(match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            pid => pid,
        }) else {
            drop(go_socket);
            // SAFETY: `argv` points into `words`, which is not empty, and ends with null.
            unsafe { exec_when_told(child_socket, &argv, streams, limit) }
        };
        let pidfd = process::pidfd_open(pid, PidfdFlags::empty()).inspect_err(|_| discard(pid))?;
        Ok(Self { program, pid, pidfd, go_socket: Some(go_socket) })
    }

    /// The process id, which the command keeps.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Returns once the command's `exec` has succeeded or failed.
    pub(super) fn release(&mut self) -> Result<(), ExecError> {
        let Some(go_socket) = &self.go_socket else { return Ok(()) };
        let mut errno = [0; 4];
        // If a signal has killed the child, these fail or find nothing, and its status says so.
        let answer = net::send(go_socket, &[1], SendFlags::NOSIGNAL)
            .and_then(|_| retry_on_intr(|| net::recv(go_socket, &mut errno, RecvFlags::WAITALL)));
        if let Ok((4, _)) = answer {
            let cause = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
            return Err(ExecError { program: self.program.clone(), cause });
        }
        self.go_socket = None;
        Ok(())
    }

    /// Readable once the process has ended.
    pub(super) fn pidfd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }

    /// An error is ignored: a command that has changed its user may refuse our signals.
    pub(super) fn signal(&self, signal: Signal) {
        let _ = process::pidfd_send_signal(&self.pidfd, signal);
    }

    /// The status and usage of a process that has ended.
    pub(super) fn reap(&self) -> io::Result<(ExitStatus, Usage)> {
        wait4(self.pid.as_raw_pid(), 0).map(|(_, status, usage)| (status, usage))
    }
}

/// The pid, status and usage of any one child that has ended.
pub(super) fn reap_any() -> io::Result<Option<(u32, ExitStatus, Usage)>> {
    match wait4(-1, libc::WNOHANG) {
        Err(error) if error.raw_os_error() == Some(libc::ECHILD) => Ok(None),
        result => result.map(|child| (child.0 != 0).then_some(child)),
    }
}

fn wait4(pid: libc::pid_t, options: libc::c_int) -> io::Result<(u32, ExitStatus, Usage)> {
    let mut status = 0;
    // SAFETY: `rusage` is all integers.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: Both pointers are to live values of the right types.
    let pid = unsafe { libc::wait4(pid, &mut status, options, &mut usage) };
    let pid = u32::try_from(pid).map_err(|_| io::Error::last_os_error())?;
    let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
    let (user, system) = (time(usage.ru_utime), time(usage.ru_stime));
    let peak_memory = usage.ru_maxrss as u64 * 1024;
    Ok((pid, ExitStatus::from_raw(status), Usage { user, system, peak_memory }))
}

/// About the least [`Usage::peak_memory`] that a command launched now could have, in bytes. It is
/// that of a child whose `exec` fails.
pub fn inherited_memory() -> io::Result<u64> {
    let mut child = Held::spawn(&["/".into()], [None; 3])?;
    let _ = child.release();
    child.go_socket = None;
    Ok(child.reap()?.1.peak_memory)
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.go_socket.is_some() {
            discard(self.pid);
        }
    }
}

fn keep_child_statuses() {
    // SAFETY: `sigaction` is plain data, and the only handler installed is the one that was there.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGCHLD, ptr::null(), &mut action);
        let is_ignored = action.sa_sigaction == libc::SIG_IGN;
        if is_ignored || action.sa_flags & libc::SA_NOCLDWAIT != 0 {
            if is_ignored {
                action.sa_sigaction = libc::SIG_DFL;
            }
            action.sa_flags &= !libc::SA_NOCLDWAIT;
            libc::sigaction(libc::SIGCHLD, &action, ptr::null_mut());
        }
    }
}

fn discard(pid: Pid) {
    let _ = process::kill_process(pid, Signal::KILL);
    let _ = retry_on_intr(|| process::waitpid(Some(pid), process::WaitOptions::empty()));
}

/// The descriptor limit as it was at the first launch. Staging may raise it, and later commands
/// must not inherit that: `select` breaks above 1024.
fn first_descriptor_limit() -> Rlimit {
    static LIMIT: OnceLock<Rlimit> = OnceLock::new();
    *LIMIT.get_or_init(|| process::getrlimit(Resource::Nofile))
}

/// # Safety
/// `argv` is one or more C strings, and then null.
unsafe fn exec_when_told(
    go_socket: OwnedFd,
    argv: &[*const c_char],
    streams: [Option<BorrowedFd<'_>>; 3],
    limit: Rlimit,
) -> ! {
    // SAFETY: The caller vouches for `argv`, and the signal set is initialized before its use.
    unsafe {
        for (number, stream) in (0..).zip(streams) {
            if let Some(stream) = stream {
                libc::dup2(stream.as_raw_fd(), number);
            }
        }
        let _ = process::setrlimit(Resource::Nofile, limit);
        // Rust's runtime ignores SIGPIPE, and `exec` would keep that.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);

        if let Ok((1, _)) = retry_on_intr(|| net::recv(&go_socket, &mut [0], RecvFlags::empty())) {
            libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
            libc::execvp(argv[0], argv.as_ptr());
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL);
            let _ = net::send(&go_socket, &errno.to_ne_bytes(), SendFlags::NOSIGNAL);
        }
        libc::_exit(127)
    }
}
