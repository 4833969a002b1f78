//! Runs a command under `ptrace` until it has loaded a file, and keeps it there.
//!
//! A breakpoint needs an address, and with ASLR there is none before the file is mapped. The
//! command is only stopped at its system calls: its code and registers are never touched.

#![allow(unsafe_code)]

use super::signals::interruption;
use crate::perf::sys::with_signals_blocked;
use rustix::io::Errno;
use rustix::process::{pidfd_open, pidfd_send_signal, Pid, PidfdFlags, Signal};
use std::collections::HashMap;
use std::ffi::{c_int, c_long};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{channel, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

const SEIZE: c_long = 0x4206;
const SET_OPTIONS: c_long = 0x4200;
const LISTEN: c_long = 0x4208;
const SYSCALL: c_long = 24;
const GET_SYSCALL_INFO: c_long = 0x420e;
const EVENT_STOP: c_int = 128;
const OPTIONS: c_int = libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACEEXEC
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACECLONE;
const INTERRUPT_POLL: Duration = Duration::from_millis(50);

/// A thread of the command, stopped where it may have loaded something.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    /// Its id.
    pub thread: u32,
    /// What it has just done.
    pub cause: StopCause,
}

/// At each of these, a loader has yet to run the constructors of the file that it is loading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// It started a program, and has run none of it.
    Exec,
    /// It closed a file, as a loader does once it has mapped all of one.
    Close,
    /// It protected memory, as a loader does once it has relocated a file.
    Protect,
}

/// What a stopped command is to do.
#[derive(PartialEq)]
enum Order {
    Continue,
    Detach,
    Kill,
}

/// Traces a command with all its threads and children. Dropping it kills them.
///
/// Linux detaches a thread's tracees when it ends, whatever state each is in. So the tracing is
/// done on a thread of its own.
pub struct Tracer {
    pidfd: OwnedFd,
    stops: Receiver<Stop>,
    orders: Sender<Order>,
    thread: Option<JoinHandle<()>>,
    is_stopped: bool,
}

impl Tracer {
    /// Attaches to our child `pid`, which must be waiting to `exec`.
    pub(super) fn attach(pid: u32) -> io::Result<Self> {
        let pidfd = pidfd_open(Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        let ((report, stops), (orders, ordered), (attach, attached)) =
            (channel(), channel(), channel());
        let trace = move || {
            let result = ptrace(SEIZE, pid as c_int, 0, OPTIONS as usize);
            let is_attached = result.is_ok();
            if attach.send(result).is_ok() && is_attached {
                let ask = |stop| report.send(stop).ok().and_then(|()| ordered.recv().ok());
                follow(pid as c_int, |stop| ask(stop).unwrap_or(Order::Kill));
            }
        };
        let thread = with_signals_blocked(|| std::thread::Builder::new().spawn(trace))?;
        attached.recv().map_err(io::Error::other)??;
        Ok(Self { pidfd, stops, orders, thread: Some(thread), is_stopped: false })
    }

    /// Runs the command to its next stop. `None` if its first process has ended, or we were
    /// interrupted.
    pub fn next_stop(&mut self) -> Option<Stop> {
        if std::mem::take(&mut self.is_stopped) {
            self.orders.send(Order::Continue).ok()?;
        }
        while interruption().is_none() {
            match self.stops.recv_timeout(INTERRUPT_POLL) {
                Err(RecvTimeoutError::Timeout) => {}
                stop => {
                    self.is_stopped = stop.is_ok();
                    return stop.ok();
                }
            }
        }
        None
    }

    /// Lets a stopped command go on, untraced.
    pub(super) fn release(mut self) {
        self.end(Order::Detach);
    }

    fn end(&mut self, order: Order) {
        let Some(thread) = self.thread.take() else { return };
        if order == Order::Kill {
            let _ = pidfd_send_signal(&self.pidfd, Signal::KILL);
        }
        let _ = self.orders.send(order);
        let _ = thread.join();
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.end(Order::Kill);
    }
}

/// Steps the tracees from one system call to the next, until `first` ends or `ask` says to stop.
fn follow(first: c_int, mut ask: impl FnMut(Stop) -> Order) {
    // Each thread, and the call that it is in.
    let mut calls = HashMap::new();
    loop {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        if thread == -1 || (thread == first && !libc::WIFSTOPPED(status)) {
            return;
        }
        if !libc::WIFSTOPPED(status) {
            calls.remove(&thread);
            continue;
        }
        let (signal, call) = (libc::WSTOPSIG(status), calls.entry(thread).or_insert(None));
        let (mut request, mut deliver, mut cause) = (SYSCALL, 0, None);
        match status >> 16 {
            0 if signal == libc::SIGTRAP | 0x80 => {
                cause = match (std::mem::replace(call, call_entered(thread)), *call) {
                    (Some(libc::SYS_close), None) => Some(StopCause::Close),
                    (Some(libc::SYS_mprotect), None) => Some(StopCause::Protect),
                    _ => None,
                }
            }
            0 => deliver = signal,
            libc::PTRACE_EVENT_EXEC => cause = Some(StopCause::Exec),
            EVENT_STOP if signal != libc::SIGTRAP => request = LISTEN,
            _ => {}
        }
        match cause.map_or(Order::Continue, |cause| ask(Stop { thread: thread as u32, cause })) {
            // This fails only for a thread that has been killed since.
            Order::Continue => _ = ptrace(request, thread, 0, deliver as usize),
            Order::Detach => return,
            // Unlike a signal, this cannot reach a process that has taken an ended thread's id.
            Order::Kill => {
                let options = (OPTIONS | libc::PTRACE_O_EXITKILL) as usize;
                calls.keys().for_each(|&thread| _ = ptrace(SET_OPTIONS, thread, 0, options));
                return;
            }
        }
    }
}

/// The number of the call that `thread` is about to make; `None` if it is returning from one.
fn call_entered(thread: c_int) -> Option<c_long> {
    const ENTRY: u8 = 1;
    // The start of `ptrace_syscall_info`: `op` and `arch`, two registers, and the number.
    let mut info = [0u64; 4];
    ptrace(GET_SYSCALL_INFO, thread, size_of_val(&info), info.as_mut_ptr() as usize).ok()?;
    (info[0].to_ne_bytes()[0] == ENTRY).then_some(info[3] as c_long)
}

fn ptrace(request: c_long, thread: c_int, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: Of the requests made here, only `GET_SYSCALL_INFO` touches our memory: it writes at
    // most `address` bytes at `data`, where its caller has that many.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, thread as c_long, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
