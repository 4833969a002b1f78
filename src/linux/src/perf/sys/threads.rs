//! Setting up a thread of the controller's own.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;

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

/// Asks that the calling thread run as soon as it wakes, even on a busy CPU.
///
/// Root may raise its priority. From Linux 6.12 anyone may ask for a short time slice, which lets
/// a thread preempt those with longer ones. Whatever is refused is done without.
pub fn wake_promptly() {
    /// `struct sched_attr`.
    #[repr(C)]
    #[derive(Default)]
    struct SchedAttr {
        size: u32,
        policy: u32,
        flags: u64,
        nice: i32,
        priority: u32,
        runtime: u64,
        deadline: u64,
        period: u64,
    }
    const KEEP_POLICY: u64 = 0x08;
    const SHORTEST_SLICE_NS: u64 = 100_000;
    const HIGHEST_NICE: i32 = -20;

    let inherited = rustix::process::getpriority_process(None).unwrap_or(0);
    for nice in [HIGHEST_NICE, inherited] {
        let (size, runtime) = (size_of::<SchedAttr>() as u32, SHORTEST_SLICE_NS);
        let attr = SchedAttr { size, flags: KEEP_POLICY, nice, runtime, ..SchedAttr::default() };
        // SAFETY: `attr` is as large as its `size` says, and outlives the call.
        if unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0) } == 0 {
            return;
        }
    }
}
