//! How much of the CPU time the samples stand for.
//!
//! A clock's samples add up to that time. Those of `cycles` do not tell it: the CPU's speed varies,
//! and the kernel keeps up the frequency even if most of the time is in a mode that is not sampled.
//! So their share of all the cycles counted is applied to the time spent in the sampled modes.

use crate::model::Facts;
use perfmon::linux::{Modes, Scope};
use std::fs;
use std::time::Duration;

/// Where the target's time went. Only the ratios count, so any one unit will do.
#[derive(Clone, Copy, Default)]
struct Times {
    user: u64,
    system: u64,
    idle: u64,
}

/// The time that `scope` has used since it began, if all of it is still there.
fn times(scope: &Scope) -> Option<Times> {
    let mut times = Times::default();
    let pids = match scope {
        Scope::Command(pid) => std::slice::from_ref(pid),
        Scope::Processes(pids) => pids,
        _ => {
            for line in fs::read_to_string("/proc/stat").ok()?.lines() {
                let (name, rest) = line.split_once(' ')?;
                let Some(Ok(cpu)) = name.strip_prefix("cpu").map(str::parse) else { continue };
                if !matches!(scope, Scope::Cpus(cpus) if !cpus.contains(&cpu)) {
                    let [user, nice, system, idle, io_wait, irq, soft_irq] = numbers(rest, 0)?;
                    times.user += user + nice;
                    times.system += system + irq + soft_irq;
                    times.idle += idle + io_wait;
                }
            }
            &[]
        }
    };
    for &pid in pids {
        let [user, system, childs_user, childs_system] = numbers(&super::procfs::stat(pid)?, 11)?;
        times.user += user + childs_user;
        times.system += system + childs_system;
    }
    Some(times)
}

fn numbers<const N: usize>(text: &str, skip: usize) -> Option<[u64; N]> {
    let numbers = text.split_whitespace().skip(skip).take(N).map(|word| word.parse().ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// What is known of a `cycles` timebase.
pub(super) struct Cycles {
    scope: Scope,
    modes: Modes,
    before: Times,
    used: Times,
}

impl Cycles {
    /// For a timebase that samples `scope` in `modes`, from now on.
    pub fn new(scope: Scope, modes: Modes) -> Self {
        Self { before: times(&scope).unwrap_or_default(), used: Times::default(), scope, modes }
    }

    /// Looks again at how the target spends its time.
    pub fn update(&mut self) {
        if let Some(Times { user, system, idle }) = times(&self.scope) {
            self.used = Times {
                user: user.saturating_sub(self.before.user),
                system: system.saturating_sub(self.before.system),
                idle: idle.saturating_sub(self.before.idle),
            };
        }
    }

    /// Takes the word of `wait` for a command that has ended.
    pub fn ended(&mut self, user: Duration, system: Duration) {
        if matches!(self.scope, Scope::Command(_)) {
            let [user, system] = [user, system].map(|time| time.as_micros() as u64);
            self.used = Times { user, system, idle: 0 };
        }
    }

    /// Sets the CPU time, which leaves out idle time, and the sampled time. The counter was
    /// `enabled` for so many nanoseconds, and the samples weigh `sampled` cycles.
    pub fn account(&self, enabled: u64, sampled: u64, facts: &mut Facts) {
        let share = |part: u64, whole: u64| match whole {
            0 => 1.0,
            _ => (part as f64 / whole as f64).min(1.0),
        };
        let Times { user, system, idle } = self.used;
        let busy = enabled as f64 * share(user + system, user + system + idle);
        let visible = match self.modes {
            Modes::User => share(user, user + system),
            Modes::Kernel => share(system, user + system),
            _ => 1.0,
        };
        facts.cpu_time = Some(busy as u64);
        facts.sampled_time = facts.events[0]
            .total
            .map(|total| (busy * visible * share(sampled, total.max(1))) as u64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Attribution, Event};

    #[test]
    fn hidden_kernel_time_is_not_covered_by_user_cycles() {
        let mut cycles = Cycles::new(Scope::Command(std::process::id()), Modes::User);
        cycles.ended(Duration::from_secs(1), Duration::from_secs(3));
        let event = Event { total: Some(1000), ..Event::new("cycles", "", Attribution::Sampled) };
        let mut facts = Facts { events: vec![event], ..Facts::default() };
        cycles.account(8000, 500, &mut facts);
        assert_eq!((facts.cpu_time, facts.sampled_time), (Some(8000), Some(1000)));
    }
}
