//! Noticing that a CPU went offline, came back, or was added to the machine.
//!
//! A whole-CPU counter dies when its CPU goes offline, with no error, and stays dead. The list of
//! online CPUs would miss a short absence. But going offline also splits groups, so each CPU gets a
//! sentinel: a disabled group of two, which reads as one member afterwards. Reading a disabled group
//! interrupts no CPU.

use crate::perf::sys;
use crate::perf::sys::attr::{Attr, ReadFormat, Site};
use crate::perf::sys::host::cpu_list;
use crate::perf::sys::records::Values;
use crate::perf::sys::CounterFd;

pub struct CpuWatch {
    pub cpu: u32,
    sentinel: Option<[CounterFd; 2]>,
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

/// The CPUs that the machine has room for, and did not have when the counters were opened.
///
/// They get no counters or rings: a small virtual machine can have room for hundreds.
#[derive(Default)]
pub struct AbsentCpus(Vec<u32>);

impl AbsentCpus {
    pub fn new(present: &[u32]) -> Self {
        let mut cpus = cpu_list("possible").unwrap_or_default();
        cpus.retain(|cpu| !present.contains(cpu));
        Self(cpus)
    }

    /// Those that are online now.
    #[inline]
    pub fn added(&self) -> Vec<u32> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut online = cpu_list("online").unwrap_or_default();
        online.retain(|cpu| self.0.contains(cpu));
        online
    }
}

const FORMAT: ReadFormat = ReadFormat::TIMES.union(ReadFormat::GROUP);

fn sentinel(cpu: u32) -> Option<[CounterFd; 2]> {
    let (mut attr, site) = (Attr::dummy(), Site::whole_cpu(cpu));
    attr.read_format = FORMAT;
    let leader = sys::open(&attr, site, None).ok()?;
    let sibling = sys::open(&attr, site, Some(&leader)).ok()?;
    Some([leader, sibling])
}

fn is_whole([leader, _]: &[CounterFd; 2]) -> bool {
    let mut bytes = [0; 5 * size_of::<u64>()];
    let size = leader.read(&mut bytes).unwrap_or(0);
    Values::parse(&bytes[..size], FORMAT).is_some_and(|group| group.get(1).is_some())
}
