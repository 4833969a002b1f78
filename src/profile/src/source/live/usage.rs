//! How the target's time divides into user mode, the kernel and idling, by the scheduler's accounts.
//!
//! A clock's samples add up to the time that they cover. Those of `cycles` do not tell it: the CPU's
//! speed varies, and the kernel keeps up the frequency even if most of the time is in a mode that is
//! not sampled. So their share of all the cycles counted is applied to the time in the sampled modes.

use super::host::LiveHost;
use crate::model::{Facts, Modes};
use perfmon::linux::{Pauses, Scope};
use perfmon_linux::system::{self, Cgroup, CpuTimes, Hierarchy};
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

impl Times {
    fn combine(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        let (user, system) = (with(self.user, other.user), with(self.system, other.system));
        Self { user, system, idle: with(self.idle, other.idle) }
    }
}

pub(super) struct Usage {
    scope: Scope,
    cgroups: Option<(Vec<Cgroup>, Hierarchy)>,
    /// Those that the timebase samples.
    modes: Modes,
    is_cycles: bool,
    /// When the accounts were last looked at, and what they were.
    looked_at: u64,
    latest: Times,
    used: Times,
}

impl Usage {
    /// For a timebase that samples the scope in `modes`, from now on.
    pub fn new(scope: Scope, modes: Modes, is_cycles: bool, host: &LiveHost) -> Self {
        let cgroups = match &scope {
            // A group's account does not tell CPUs apart.
            Scope::Cgroups { ids, cpus } if cpus.is_empty() => Hierarchy::find()
                .ok()
                .and_then(|hierarchy| Some((hierarchy.outermost(ids).ok()?, hierarchy))),
            _ => None,
        };
        let (looked_at, none) = (system::now(), Times::default());
        let mut usage =
            Self { scope, cgroups, modes, is_cycles, looked_at, latest: none, used: none };
        usage.latest = usage.times(host).unwrap_or_default();
        usage
    }

    /// The time that the scope has used since it began, if all of it is still there.
    fn times(&self, host: &LiveHost) -> Option<Times> {
        let tick = 1_000_000_000 / procfs::ticks_per_second();
        let in_ticks = |user, system| Times { user: user * tick, system: system * tick, idle: 0 };
        let of_process = |&pid: &u32| {
            let stat = host.directory(pid)?.stat().ok()?;
            Some(in_ticks(stat.utime + stat.cutime as u64, stat.stime + stat.cstime as u64))
        };
        let of_thread = |&tid: &u32| {
            let stat = host.directory(tid)?.task_from_tid(tid as i32).ok()?.stat().ok()?;
            Some(in_ticks(stat.utime, stat.stime))
        };
        let parts: Vec<Times> = match &self.scope {
            Scope::Command(pid) => vec![of_process(pid)?],
            Scope::Processes(pids) => pids.iter().map(of_process).collect::<Option<_>>()?,
            Scope::Thread(tid) => vec![of_thread(tid)?],
            Scope::Threads(tids) => tids.iter().map(of_thread).collect::<Option<_>>()?,
            Scope::Cgroups { .. } => {
                let (cgroups, hierarchy) = self.cgroups.as_ref()?;
                let times = cgroups.iter().map(|cgroup| hierarchy.cpu_time(cgroup));
                (times.map(|it| it.map(|it| Times { user: it.user, system: it.system, idle: 0 })))
                    .collect::<Option<_>>()?
            }
            scope => (system::cpu_times().ok()?.into_iter())
                .filter(|cpu| !matches!(scope, Scope::Cpus(cpus) if !cpus.contains(&cpu.cpu)))
                .map(|CpuTimes { user, system, idle, .. }| Times { user, system, idle })
                .collect(),
        };
        parts.into_iter().reduce(|sum, part| sum.combine(part, u64::saturating_add))
    }

    /// Looks again at how the target spends its time. The accounts run on during `pauses`, so only
    /// a share of their growth is kept.
    pub fn update(&mut self, pauses: &Pauses, host: &LiveHost) {
        let Some(now) = self.times(host) else { return };
        // An account can step back, and what it then regains has been counted.
        let now = now.combine(self.latest, u64::max);
        let since = now.combine(std::mem::replace(&mut self.latest, now), u64::saturating_sub);
        let span = std::mem::replace(&mut self.looked_at, system::now())..self.looked_at;
        let share =
            1.0 - pauses.time_within(span.clone()) as f64 / (span.end - span.start).max(1) as f64;
        self.used = self.used.combine(since, |used, more| used + (more as f64 * share) as u64);
    }

    /// Counts from the latest look on.
    pub fn clear(&mut self) {
        self.used = Times::default();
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
        let mut usage = Usage {
            scope,
            modes: Modes::User,
            is_cycles: true,
            cgroups: None,
            looked_at: 0,
            latest: none,
            used: none,
        };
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
