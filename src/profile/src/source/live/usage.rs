//! How the target's time divides into user mode, the kernel and idling, by the scheduler's accounts.
//!
//! A clock's samples add up to the time that they cover. Those of `cycles` do not tell it: the CPU's
//! speed varies, and the kernel keeps up the frequency even if most of the time is in a mode that is
//! not sampled. So their share of all the cycles counted is applied to the time in the sampled modes.

use super::host::LiveHost;
use crate::model::{Facts, Modes};
use perfmon::linux::Scope;
use perfmon_linux::system;
use procfs::process::Stat;
use std::time::Duration;

/// Accounts that have this share of the time are taken to be true of all of it.
const MOST: f64 = 0.75;

/// In nanoseconds.
#[derive(Clone, Copy, Default)]
struct Times {
    user: u64,
    system: u64,
    idle: u64,
}

/// The time that `scope` has used since it began, if all of it is still there.
fn times(scope: &Scope, host: &LiveHost) -> Option<Times> {
    let mut times = Times::default();
    let mut add = |stat: Stat| {
        let tick = 1_000_000_000 / procfs::ticks_per_second();
        times.user += (stat.utime + stat.cutime as u64) * tick;
        times.system += (stat.stime + stat.cstime as u64) * tick;
    };
    match *scope {
        Scope::Command(pid) => add(host.directory(pid)?.stat().ok()?),
        Scope::Thread(tid) => {
            add(host.directory(tid)?.task_from_tid(tid as i32).ok()?.stat().ok()?)
        }
        Scope::Processes(ref pids) => {
            for &pid in pids {
                add(host.directory(pid)?.stat().ok()?);
            }
        }
        _ => {
            for cpu in system::cpu_times().ok()? {
                if !matches!(scope, Scope::Cpus(cpus) if !cpus.contains(&cpu.cpu)) {
                    times.user += cpu.user;
                    times.system += cpu.system;
                    times.idle += cpu.idle;
                }
            }
        }
    }
    Some(times)
}

pub(super) struct Usage {
    scope: Scope,
    /// Those that the timebase samples.
    modes: Modes,
    is_cycles: bool,
    before: Times,
    used: Times,
}

impl Usage {
    /// For a timebase that samples `scope` in `modes`, from now on.
    pub fn new(scope: Scope, modes: Modes, is_cycles: bool, host: &LiveHost) -> Self {
        let before = times(&scope, host).unwrap_or_default();
        Self { scope, modes, is_cycles, before, used: Times::default() }
    }

    /// Looks again at how the target spends its time.
    pub fn update(&mut self, host: &LiveHost) {
        if let Some(Times { user, system, idle }) = times(&self.scope, host) {
            self.used = Times {
                user: user.saturating_sub(self.before.user),
                system: system.saturating_sub(self.before.system),
                idle: idle.saturating_sub(self.before.idle),
            };
        }
    }

    /// Counts from the latest look on.
    pub fn clear(&mut self) {
        let Times { user, system, idle } = std::mem::take(&mut self.used);
        self.before.user += user;
        self.before.system += system;
        self.before.idle += idle;
    }

    /// Takes the word of `wait` for a command that has ended.
    pub fn ended(&mut self, user: Duration, system: Duration) {
        if matches!(self.scope, Scope::Command(_)) {
            let [user, system] = [user, system].map(|time| time.as_nanos() as u64);
            self.used = Times { user, system, idle: 0 };
        }
    }

    /// Divides the CPU time in `facts`. The idle thread's samples weigh `sampled_idle`.
    pub fn account(&self, sampled_idle: u64, facts: &mut Facts) {
        let share = |part: u64, whole: u64| (part as f64 / whole.max(1) as f64).min(1.0);
        let Times { user, system, idle } = self.used;
        let enabled = facts.cpu_time.unwrap_or(0) as f64;
        let idle = enabled * share(idle, user + system + idle);
        let busy = enabled - idle;
        let hidden = match self.modes {
            Modes::User => system,
            Modes::Kernel => user,
            Modes::Both => 0,
        };
        // Children that nothing has waited for are in no account, and may be unlike their parents.
        let is_accounted = (user + system) as f64 >= busy * MOST;
        let hidden = if is_accounted { busy * share(hidden, user + system) } else { hidden as f64 };
        if self.is_cycles {
            let sampled = |total| ((busy - hidden) * share(facts.charged(0), total)) as u64;
            let is_known = is_accounted || self.modes == Modes::Both;
            facts.sampled_time = facts.events[0].total.filter(|_| is_known).map(sampled);
            facts.cpu_time = Some(busy as u64);
        } else {
            facts.observed.hidden_time = hidden as u64;
            facts.observed.idle_time = (idle as u64).saturating_sub(sampled_idle);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Attribution, Event};
    use perfmon::gap::Kind;

    #[test]
    fn hidden_kernel_time_is_not_covered_by_user_cycles() {
        let (scope, none) = (Scope::Command(1), Times::default());
        let mut usage =
            Usage { scope, modes: Modes::User, is_cycles: true, before: none, used: none };
        usage.ended(Duration::from_secs(1), Duration::from_secs(3));
        let event = Event { total: Some(1000), ..Event::new("cycles", "", Attribution::Sampled) };
        let mut facts = Facts { events: vec![event], charged: vec![500], ..Facts::default() };
        (facts.cpu_time, facts.kernel_hidden) = (Some(8000), true);
        usage.account(0, &mut facts);
        assert_eq!((facts.cpu_time, facts.sampled_time), (Some(8000), Some(1000)));
        let hidden = facts.gaps().into_iter().find(|gap| gap.kind == Kind::HiddenMode).unwrap();
        assert_eq!((hidden.amount, hidden.event), (Some(6000), None));

        // An idle parent's one tick says nothing of the children that did the work.
        usage.used = Times { system: 10, ..none };
        usage.account(0, &mut facts);
        assert_eq!(facts.sampled_time, None);
        usage.is_cycles = false;
        usage.account(0, &mut facts);
        assert_eq!(facts.observed.hidden_time, 10);
    }
}
