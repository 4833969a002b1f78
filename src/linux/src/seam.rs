//! The one place where a test can stand in for another kernel. No shipped program installs one.

use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::OnceLock;

static INSTALLED: OnceLock<Box<dyn StandIn>> = OnceLock::new();

/// Every call that is made on a counter, with the kernel's own bytes and numbers.
pub trait StandIn: Send + Sync {
    /// `perf_event_open`. The result is mapped and polled as the kernel's would be.
    fn open(&self, attr: &[u8], pid: i32, cpu: i32, leader: RawFd) -> io::Result<OwnedFd>;

    /// An `ioctl` whose argument is a number.
    fn ioctl(&self, counter: RawFd, request: u32, argument: i32) -> io::Result<()>;

    /// `read`.
    fn read(&self, counter: RawFd, bytes: &mut [u8]) -> io::Result<usize>;

    /// Called just before `counter` is closed.
    fn closing(&self, counter: RawFd);

    /// What to read in place of `record`, from the ring that is mapped from `ring`.
    fn record(&self, ring: RawFd, record: &[u8]) -> Option<Vec<u8>>;

    /// Called after the function `name` of `loops`, which a made-up PMU has no other
    /// way to count. `branch` is the address of the loop's branch, where that is known.
    fn ran_loop(&self, name: &str, rounds: u64, branch: u64);

    /// x86's `cpuid`: `eax`, `ebx`, `ecx` and `edx`.
    fn cpuid(&self, leaf: u32) -> [u32; 4];
}

/// From now on this process opens counters with `kernel`, and reads `sys` and `proc` under `root`.
///
/// # Panics
/// If it is called twice.
pub fn install(kernel: Box<dyn StandIn>, root: PathBuf) {
    crate::system::set_root(root);
    assert!(INSTALLED.set(kernel).is_ok(), "a process has one kernel");
}

#[inline]
pub(crate) fn stand_in() -> Option<&'static dyn StandIn> {
    INSTALLED.get().map(Box::as_ref)
}
