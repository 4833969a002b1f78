//! One running CPU: its counters, and the records that they leave.

use super::config::{self, largest, Config, Entry, LAST_BRANCH, USES_TIMEBASE};
use super::vmo::Vmo;
use super::Hardware;
use std::sync::Arc;

/// The rate of the fake clock. It advances by 1,000 ticks before each time record.
pub const TICKS_PER_SECOND: i64 = 2_000_000_000;
/// The address space of every sample.
pub const ASPACE: u64 = 0x7000;
/// The program counter of every sample. Branch `n` goes from `PC - 16 * (n + 1)` to 8 bytes later,
/// takes `n + 1` cycles, and is mispredicted if `n` is odd.
pub const PC: u64 = 0x40_1000;

const HEADER_BYTES: usize = 24;
const FIRST_MISC_VALUE: u16 = 0x2000 + 20;

struct Counter {
    entry: Entry,
    largest: u64,
    value: u64,
}

impl Counter {
    fn follows(&self) -> bool {
        self.entry.flags & USES_TIMEBASE != 0
    }

    /// Writes a count record and reloads the counter, or writes a value record.
    fn read(&mut self, out: &mut Vec<u8>) {
        if self.entry.id >= FIRST_MISC_VALUE {
            return record(out, 4, self.entry.id, &[self.value]);
        }
        let count = self.value.wrapping_sub(self.entry.initial) & self.largest;
        record(out, 3, self.entry.id, &[count]);
        self.value = self.entry.initial;
    }
}

pub struct Cpu {
    hardware: Hardware,
    timebase: u16,
    /// In the order of their records: programmable, fixed, and on CPU 0 misc.
    counters: Vec<Counter>,
    vmo: Arc<dyn Vmo>,
    end: usize,
    /// The room that must be free before a group of records is begun.
    reserve: usize,
    full: bool,
    programmable: usize,
    /// The programmable counters' bits of `IA32_PERF_GLOBAL_STATUS`.
    overflowed: u8,
}

impl Cpu {
    pub fn start(
        hardware: &Hardware,
        config: &Config,
        number: u32,
        vmo: Arc<dyn Vmo>,
        overflowed: u8,
    ) -> Self {
        let arch: u16 = if hardware.arm64 { 2 } else { 1 };
        vmo.write(0, &[0; 8]);
        vmo.write(2, &arch.to_le_bytes());
        vmo.write(8, &TICKS_PER_SECOND.to_le_bytes());
        vmo.write(16, &(HEADER_BYTES as u64).to_le_bytes());

        let misc = if number == 0 { &config.misc[..] } else { &[] };
        let mut counters = Vec::new();
        for (entries, width) in [
            (&config.programmable[..], hardware.programmable_width),
            (&config.fixed, hardware.fixed_width),
            (misc, 64),
        ] {
            let counter = |&entry| Counter { entry, largest: largest(width), value: entry.initial };
            counters.extend(entries.iter().map(counter));
        }
        let events = config.programmable.len() + config.fixed.len() + config.misc.len();
        Self {
            hardware: *hardware,
            timebase: config.timebase,
            counters,
            vmo,
            end: HEADER_BYTES,
            reserve: 12 + 20 * events + if config.records_branches { 784 } else { 0 },
            full: false,
            programmable: config.programmable.len(),
            overflowed,
        }
    }

    pub fn occur(&mut self, event: u16, mut amount: u64, clock: &mut i64) {
        let Some(index) = self.counters.iter().position(|counter| counter.entry.id == event) else {
            return;
        };
        if event >= FIRST_MISC_VALUE {
            self.counters[index].value = amount;
            return;
        }
        while !self.full {
            let counter = &mut self.counters[index];
            let headroom = counter.largest - counter.value;
            if amount <= headroom || self.hardware.arm64 || counter.follows() {
                counter.value = counter.value.wrapping_add(amount) & counter.largest;
                return;
            }
            amount -= headroom + 1;
            if index < self.programmable {
                self.overflowed |= 1 << index;
            }
            self.write_group(clock, |cpu, out| cpu.interrupt(index, out));
        }
    }

    /// Returns the overflow bits that the next run will find. Zircon means to clear them all, but
    /// its mask for each counter is counter 0's.
    pub fn stop(mut self, clock: &mut i64) -> u8 {
        self.write_group(clock, |cpu, out| cpu.counters.iter_mut().for_each(|c| c.read(out)));
        self.vmo.write(16, &(self.end as u64).to_le_bytes());
        self.overflowed & !1
    }

    /// The handler, after the counter at `cause` has overflowed. It believes every overflow bit.
    fn interrupt(&mut self, cause: usize, out: &mut Vec<u8>) {
        let bits = std::mem::take(&mut self.overflowed);
        let mut ticked = Vec::new();
        for (index, counter) in self.counters.iter_mut().enumerate() {
            let is_set = index == cause || (index < self.programmable && (bits >> index) & 1 == 1);
            if is_set && !counter.follows() {
                match counter.entry.flags & config::PC {
                    0 => record(out, 2, counter.entry.id, &[]),
                    _ => record(out, 5, counter.entry.id, &[ASPACE, PC]),
                }
                counter.value = counter.entry.initial;
                ticked.push(counter.entry);
            }
        }
        if ticked.iter().any(|entry| entry.id == self.timebase) {
            self.counters.iter_mut().filter(|c| c.follows()).for_each(|c| c.read(out));
        }
        if let Some(entry) = ticked.iter().rfind(|entry| entry.flags & LAST_BRANCH != 0) {
            record(out, 6, entry.id, &[]);
            out.extend(self.hardware.lbr_stack_size.to_le_bytes());
            out.extend(ASPACE.to_le_bytes());
            for n in 0..u64::from(self.hardware.lbr_stack_size) {
                let from = PC - 16 * (n + 1);
                let info = (n + 1) | ((n % 2) << 63);
                out.extend([from, from + 8, info].map(u64::to_le_bytes).as_flattened());
            }
        }
    }

    fn write_group(&mut self, clock: &mut i64, rest: impl FnOnce(&mut Self, &mut Vec<u8>)) {
        if self.end + self.reserve > self.vmo.size() {
            self.full = true;
            return self.vmo.write(4, &1u32.to_le_bytes());
        }
        *clock += 1000;
        let mut group = Vec::new();
        record(&mut group, 1, 0, &[*clock as u64]);
        rest(self, &mut group);
        self.vmo.write(self.end, &group);
        self.end += group.len();
    }
}

fn record(out: &mut Vec<u8>, kind: u8, event: u16, words: &[u64]) {
    out.extend([kind, 0]);
    out.extend(event.to_le_bytes());
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}
