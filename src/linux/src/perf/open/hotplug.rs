//! Noticing that a CPU went offline or came back.
//!
//! A whole-CPU counter dies when its CPU goes offline, with no error, and stays dead. The list of
//! online CPUs would miss a short absence. But going offline also splits groups, so each CPU gets a
//! sentinel: a disabled group of two, which reads as one member afterwards. Reading a disabled group
//! interrupts no CPU.

use crate::perf::sys;
use crate::perf::sys::attr::{Attr, ReadFormat, Site};
use crate::perf::sys::records::Values;
use std::os::fd::{AsFd, OwnedFd};

pub struct CpuWatch {
    pub cpu: u32,
    sentinel: Option<[OwnedFd; 2]>,
    /// Whether time offline is a gap: the client named the CPU, or it has been online.
    expected: bool,
    checked: u64,
}

/// What happened to a CPU since the last check.
#[derive(Default)]
pub struct Change {
    /// Its counters are dead.
    pub left: bool,
    /// It is online again, with no counters.
    pub arrived: bool,
    /// At most this many nanoseconds went uncounted.
    pub missed: u64,
}

impl CpuWatch {
    /// Begins to watch. Counters that are opened after this cannot die unseen.
    pub fn new(cpu: u32, named: bool) -> Self {
        let sentinel = sentinel(cpu);
        Self { cpu, expected: named || sentinel.is_some(), sentinel, checked: 0 }
    }

    pub fn start(&mut self, now: u64) {
        self.checked = now;
    }

    pub fn check(&mut self, now: u64) -> Change {
        let elapsed = now - std::mem::replace(&mut self.checked, now);
        if self.sentinel.as_ref().is_some_and(is_whole) {
            return Change::default();
        }
        let left = std::mem::replace(&mut self.sentinel, sentinel(self.cpu)).is_some();
        let arrived = self.sentinel.is_some();
        self.expected |= arrived;
        Change { left, arrived, missed: if self.expected { elapsed } else { 0 } }
    }

    /// Makes the next check report the CPU as arrived, if it is online.
    pub fn retry(&mut self) {
        self.sentinel = None;
    }
}

const FORMAT: ReadFormat = ReadFormat::TIMES.union(ReadFormat::GROUP);

fn sentinel(cpu: u32) -> Option<[OwnedFd; 2]> {
    let (mut attr, site) = (Attr::dummy(), Site::whole_cpu(cpu));
    attr.read_format = FORMAT;
    let leader = sys::open(&attr, site, None).ok()?;
    let sibling = sys::open(&attr, site, Some(leader.as_fd())).ok()?;
    Some([leader, sibling])
}

fn is_whole([leader, _]: &[OwnedFd; 2]) -> bool {
    let mut bytes = [0; 5 * size_of::<u64>()];
    let size = rustix::io::read(leader, &mut bytes).unwrap_or(0);
    Values::parse(&bytes[..size], FORMAT).is_some_and(|group| group.get(1).is_some())
}
