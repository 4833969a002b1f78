//! Where each CPU's time went, from `/proc/stat`.
//!
//! The `procfs` crate drops the CPUs' numbers, which is wrong once one is offline.

use std::io;

/// One CPU's time since boot, in nanoseconds. It advances in steps of 10 ms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTimes {
    /// The CPU's number.
    pub cpu: u32,
    /// In user mode, or running a guest.
    pub user: u64,
    /// In the kernel, interrupts included.
    pub system: u64,
    /// Idle, whether or not a thread was waiting for I/O.
    pub idle: u64,
    /// The part of `idle` during which one was. It can step back.
    pub io_wait: u64,
    /// Taken by the hypervisor.
    pub stolen: u64,
}

impl CpuTimes {
    /// All of its time.
    pub fn total(&self) -> u64 {
        self.user + self.system + self.idle + self.stolen
    }
}

/// The times of each online CPU.
pub fn cpu_times() -> io::Result<Vec<CpuTimes>> {
    Ok(parse_cpu_times(&std::fs::read_to_string("/proc/stat")?))
}

pub(crate) fn parse_cpu_times(stat: &str) -> Vec<CpuTimes> {
    let tick = 1_000_000_000 / procfs::ticks_per_second();
    let read = |line: &str| {
        let (cpu, times) = line.strip_prefix("cpu")?.split_once(' ')?;
        // The later columns, for guests, are already part of the first two.
        let times = times.split_whitespace().take(8);
        let times = times.map(|ticks| ticks.parse::<u64>().ok()?.checked_mul(tick));
        let times = times.collect::<Option<Vec<_>>>()?;
        let [user, nice, system, idle, io_wait, irq, softirq, ref later @ ..] = times[..] else {
            return None;
        };
        Some(CpuTimes {
            cpu: cpu.parse().ok()?,
            user: user + nice,
            system: system + irq + softirq,
            idle: idle + io_wait,
            io_wait,
            stolen: later.iter().sum(),
        })
    };
    stat.lines().filter_map(read).collect()
}
