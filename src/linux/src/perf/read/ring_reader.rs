//! The thread that empties a job's ring buffers and watches its CPUs, however slow the client is.

use super::collector::Collector;
use crate::perf::sys::system_failure;
use crate::perf::sys::{self, with_descriptors};
use crate::system;
use perfmon_abi::{Refusal, Status};
use rustix::event::{epoll, eventfd, EventfdFlags, Timespec};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

/// The longest that a CPU's return goes unnoticed, in nanoseconds.
const TICK: u64 = 20_000_000;
/// How often the stacks of blocked threads are read, if they are. Shorter waits are often missed.
const SLEEPER_TICK: u64 = 1_000_000;

pub type SharedCollector = Arc<Mutex<Collector>>;

#[inline]
pub fn lock(collector: &Mutex<Collector>) -> MutexGuard<'_, Collector> {
    // The counters must still be stopped after a panic.
    collector.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the thread when dropped.
pub struct RingReader {
    quit: Arc<AtomicBool>,
    wake: OwnedFd,
    thread: Option<JoinHandle<()>>,
}

impl RingReader {
    pub fn spawn(collector: SharedCollector) -> Result<Self, Refusal> {
        let (poll, wake) =
            listen(&collector).map_err(|errno| system_failure("watch the rings", errno))?;
        let quit = Arc::new(AtomicBool::new(false));
        let told = Arc::clone(&quit);
        let thread = sys::with_signals_blocked(|| {
            std::thread::Builder::new()
                .name("perfmon-rings".into())
                .spawn(move || read_rings(&collector, &poll, &told))
        })
        .map_err(|error| {
            Refusal::new(Status::NO_RESOURCES, format!("could not start a thread: {error}"))
        })?;
        Ok(Self { quit, wake, thread: Some(thread) })
    }

    /// Tells the thread to end, without waiting for it.
    pub fn request_exit(&self) {
        if !self.quit.swap(true, Ordering::Release) {
            // If this fails, the next tick ends the thread.
            let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
        }
    }
}

impl Drop for RingReader {
    fn drop(&mut self) {
        self.request_exit();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn listen(collector: &SharedCollector) -> Result<(OwnedFd, OwnedFd), Errno> {
    let poll = with_descriptors(|| epoll::create(epoll::CreateFlags::CLOEXEC))?;
    let wake = with_descriptors(|| eventfd(0, EventfdFlags::CLOEXEC))?;
    // Edge-triggered, because an owner whose thread has ended reports a hang-up for ever.
    let (data, flags) =
        (epoll::EventData::new_u64(0), epoll::EventFlags::IN | epoll::EventFlags::ET);
    epoll::add(&poll, &wake, data, flags)?;
    lock(collector).ring_owners().try_for_each(|owner| epoll::add(&poll, owner, data, flags))?;
    Ok((poll, wake))
}

fn read_rings(collector: &SharedCollector, poll: &OwnedFd, quit: &AtomicBool) {
    sys::wake_promptly();
    let mut timeout = Timespec { tv_sec: 0, tv_nsec: SLEEPER_TICK as _ };
    let mut ready = [const { std::mem::MaybeUninit::uninit() }; 64];
    let mut ticked = system::now();
    loop {
        let _ = epoll::wait(poll, &mut ready, Some(&timeout));
        if quit.load(Ordering::Acquire) {
            return;
        }
        let mut collector = lock(collector);
        if !collector.is_running() {
            continue;
        }
        let now = system::now();
        collector.drain(now);
        timeout.tv_nsec = if collector.read_sleepers(now) { SLEEPER_TICK } else { TICK } as _;
        if now - ticked >= TICK {
            ticked = now;
            collector.tick(now);
        }
    }
}
