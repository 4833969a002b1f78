//! CPU contention: the time during which a thread that was preempted on a CPU has yet to run again.
//!
//! Switch records show no wake-ups, so the wait of a thread that has just woken is not included.

use std::collections::HashMap;

/// The idle thread's id.
const IDLE: u32 = 0;

#[derive(Default)]
pub struct Contention {
    /// The CPU on which each waiting thread was preempted.
    waiting: HashMap<u32, u32>,
    cpus: HashMap<u32, Queue>,
}

#[derive(Default)]
struct Queue {
    waiting: usize,
    /// The time up to which `contended` has been added up.
    settled: u64,
    contended: u64,
}

impl Queue {
    fn settle(&mut self, time: u64) -> &mut Self {
        if self.waiting > 0 {
            self.contended += time.saturating_sub(self.settled);
        }
        self.settled = self.settled.max(time);
        self
    }
}

impl Contention {
    pub fn switch_out(&mut self, cpu: u32, time: u64, tid: u32, preempted: bool, next: u32) {
        self.switch_in(time, tid);
        if next == IDLE {
            // Whoever was waiting has been moved elsewhere, or is held back by a quota.
            self.clear(cpu, time);
        } else if preempted && tid != IDLE {
            self.waiting.insert(tid, cpu);
            self.queue(cpu, time).waiting += 1;
        }
    }

    pub fn switch_in(&mut self, time: u64, tid: u32) {
        if let Some(cpu) = self.waiting.remove(&tid) {
            self.queue(cpu, time).waiting -= 1;
        }
    }

    /// Forgets who waits for `cpu`.
    pub fn clear(&mut self, cpu: u32, time: u64) {
        if std::mem::take(&mut self.queue(cpu, time).waiting) > 0 {
            self.waiting.retain(|_, waited_for| *waited_for != cpu);
        }
    }

    /// The nanoseconds of contention on `cpu` from the last call up to `time`.
    pub fn take(&mut self, cpu: u32, time: u64) -> u64 {
        std::mem::take(&mut self.queue(cpu, time).contended)
    }

    fn queue(&mut self, cpu: u32, time: u64) -> &mut Queue {
        self.cpus.entry(cpu).or_default().settle(time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    //  time    0    10   20   30   40   50   60
    //  CPU 0   |  1 |  2 |  3 |  3 |idle|  2 |
    //  CPU 1   |idle|idle|idle|  1 |  1 |  1 |
    //  1 waits      |=========|
    //  2 waits           |=========|            (then held back by a quota)
    #[test]
    fn overlapping_waits_count_once_and_end_on_any_cpu() {
        let mut contention = Contention::default();
        contention.switch_out(0, 10, 1, true, 2);
        contention.switch_in(10, 2);
        contention.switch_out(0, 20, 2, true, 3);
        contention.switch_in(20, 3);
        assert_eq!(contention.take(0, 25), 15);
        contention.switch_out(1, 30, IDLE, true, 1);
        contention.switch_in(30, 1);
        contention.switch_out(0, 40, 3, false, IDLE);
        contention.switch_in(50, 2);
        assert_eq!(contention.take(0, 60), 15);
        assert_eq!(contention.take(1, 60), 0);
    }
}
