//! Applies the policy and the limits at each point where the controller asks.

use super::event_type::EventType;
use super::limits::{Account, Lease, Resource};
use super::peer::Peer;
use super::policy::{looks_inside, not_yours, Role, Untraceable};
use super::renumber::Renumbering;
use super::task::{is_gone, Task};
use crate::events::{Class, ResolvedEvent, Source};
use crate::perf::access::{Authorizer, Charge, Grant};
use crate::perf::sys::attr::{Attr, Site};
use crate::perf::sys::thread_identity::ThreadIdentity;
use crate::perf::sysctl;
use crate::system::Proc;
use perfmon_abi::buffer::Record;
use perfmon_abi::extended::{Rate, Scope};
use perfmon_abi::{Refusal, Status};
use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

/// What a sampled event counts as if its rate cannot be foreseen, as with page faults. Each
/// sample is paid for by the thread that causes it.
const NOMINAL_SAMPLE_RATE: u64 = 1000;

/// What one client may do and hold.
#[derive(Clone)]
pub struct ClientRights {
    pub role: Role,
    /// `None` if its process had ended or could not be seen.
    pub peer: Option<Arc<Peer>>,
    pub account: Account,
}

impl Authorizer for ClientRights {
    fn admit_scope(&mut self, scope: &Scope) -> Result<(Scope, Box<dyn Grant>), Refusal> {
        let mut permit = Permit {
            targets: Vec::new(),
            threads: HashMap::new(),
            latest: 0,
            ended: Vec::new(),
            withheld: None,
            looks_inside: None,
            event_types: HashMap::new(),
            pins: self.account.lease(Resource::Counters, 0)?,
            sample_rate: self.account.lease(Resource::SampleRate, 0)?,
            renumbering: Renumbering::default(),
            client: self.clone(),
        };
        let scope = match scope {
            Scope::Command(pid) => Scope::Command(permit.pin(&[*pid], false)?[0]),
            Scope::Processes(pids) => Scope::Processes(permit.pin(pids, false)?),
            Scope::Thread(tid) => Scope::Thread(permit.pin(&[*tid], true)?[0]),
            Scope::Threads(tids) => Scope::Threads(permit.pin(tids, true)?),
            _ => {
                // Whoever owns a cgroup, another user's process can be in it or join it.
                let (what, when) = match scope {
                    Scope::Cgroups { .. } => ("whole cgroups", "when measuring whole cgroups"),
                    _ => ("the whole system or whole CPUs", "when measuring whole CPUs"),
                };
                self.role.beyond_own(what)?;
                // A sample's process can be checked only afterwards, when its owner may differ.
                if self.role.untraceable() != Untraceable::Measured {
                    permit.withheld = Some(when.into());
                }
                scope.clone()
            }
        };
        Ok((scope, Box::new(permit)))
    }
}

/// The permission to measure one scope.
struct Permit {
    client: ClientRights,
    targets: Vec<Target>,
    /// Each thread that a counter was asked for on, until they are confirmed.
    threads: HashMap<u32, Vetted>,
    /// The target of the thread that was added last, which is tried first. A process's threads tend to come in a row.
    latest: usize,
    /// The ids, as the client gave them, that named no running process.
    ended: Vec<u32>,
    /// When or why samples come without user stacks, if they do.
    withheld: Option<String>,
    /// What has been admitted that needs the same right as stacks do.
    looks_inside: Option<&'static str>,
    event_types: HashMap<(u32, u64), EventType>,
    /// A target takes a descriptor, as a counter does.
    pins: Lease,
    sample_rate: Lease,
    renumbering: Renumbering,
}

struct Target {
    task: Task,
    /// Its id as the client gave it.
    named: u32,
    ours: u32,
}

struct Vetted {
    /// Which target it is a thread of.
    target: usize,
    identity: ThreadIdentity,
    _lease: Lease,
}

impl Permit {
    fn peer(&self) -> Result<Arc<Peer>, Refusal> {
        self.client.peer.clone().ok_or_else(|| {
            Refusal::new(Status::ACCESS_DENIED, "the service cannot see the process that connected")
                .fix("run the service with CAP_SYS_PTRACE, outside any container")
        })
    }

    /// Finds the tasks that the client means, and returns our ids for them.
    fn pin(&mut self, ids: &[u32], threads: bool) -> Result<Vec<u32>, Refusal> {
        // Every check below reads /proc by number.
        Proc::check()?;
        let peer = self.peer()?;
        self.pins.grow(ids.len() as u64)?;
        // With this setting the kernel keeps measuring a thread that starts a setuid program.
        let stops_at_setuid =
            std::fs::read("/proc/sys/fs/suid_dumpable").is_ok_and(|v| v != b"1\n");
        let view = peer.pids.as_ref().map(|view| (view, view.id_map(threads)));
        for &named in ids {
            let ours = match &view {
                Some((_, id_map)) => id_map.get(&named).copied(),
                None => Some(named),
            };
            let found = match ours.map(|ours| (ours, Task::pin(ours))) {
                Some((_, Err(error))) if !is_gone(&error) => return Err(unreadable(named, &error)),
                Some((ours, Ok(task)))
                    if view.as_ref().is_none_or(|(view, _)| view.id_of(&task) == Some(named))
                        && self.vet(&task, named)? =>
                {
                    Some((ours, task))
                }
                _ => None,
            };
            let Some((ours, task)) = found else {
                self.ended.push(named);
                continue;
            };
            if !stops_at_setuid {
                self.untraceable(named, "could turn setuid unnoticed while fs.suid_dumpable is 1")?;
            }
            self.renumbering.remember(ours, named);
            self.targets.push(Target { task, named, ours });
        }
        match self.ended.first() {
            Some(&named) if self.targets.is_empty() => Err(no_process(named)),
            _ => Ok(self.targets.iter().map(|target| target.ours).collect()),
        }
    }

    /// Holds a task against the ptrace rules. False if it has ended.
    fn vet(&mut self, task: &Task, named: u32) -> Result<bool, Refusal> {
        if self.client.role.untraceable() == Untraceable::Measured {
            return Ok(true);
        }
        let peer = self.peer()?;
        let verdict = task.status().and_then(|status| {
            let relation = peer.users.relation(task.user_namespace()?)?;
            Ok(peer.tracer.may_trace(&status.identity, relation))
        });
        match verdict {
            Ok(Ok(())) => {}
            Ok(Err(reason)) => self.untraceable(named, reason)?,
            Err(error) if is_gone(&error) => return Ok(false),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.untraceable(named, "is closed even to the service")?;
            }
            Err(error) => return Err(unreadable(named, &error)),
        }
        Ok(true)
    }

    fn untraceable(&mut self, named: u32, reason: &str) -> Result<(), Refusal> {
        match self.client.role.untraceable() {
            Untraceable::Refused => return Err(not_yours(named, reason)),
            Untraceable::MeasuredWithoutStacks => {
                self.withheld = Some(format!("because process {named} {reason}"));
            }
            Untraceable::Measured => {}
        }
        Ok(())
    }

    fn may_look_inside(&self, what: &str) -> Result<(), Refusal> {
        let Some(why) = &self.withheld else { return Ok(()) };
        Err(Refusal::new(Status::ACCESS_DENIED, format!("the service refuses {what} {why}"))
            .fix("measure only processes of your own, or run as root"))
    }

    /// Vets a thread through a pinned target. False if it is not one of that target's, or has ended.
    fn vet_thread(&mut self, target: usize, tid: u32) -> Result<bool, Refusal> {
        let named = self.targets[target].named;
        match self.targets[target].task.thread(tid) {
            Ok(thread) => self.vet(&thread, named),
            Err(error) if is_gone(&error) => Ok(false),
            Err(error) => Err(unreadable(named, &error)),
        }
    }

    fn admit_thread(&mut self, tid: u32) -> Result<(), Refusal> {
        if self.threads.contains_key(&tid) {
            return Ok(());
        }
        let _lease = self.client.account.lease(Resource::Counters, 1)?;
        // Taken before the checks, so that `confirm_threads` can tell that they saw this thread.
        let identity = ThreadIdentity::new(tid);
        let leads = self.targets.iter().position(|target| target.ours == tid);
        for target in [leads.unwrap_or(self.latest)].into_iter().chain(0..self.targets.len()) {
            if self.vet_thread(target, tid)? {
                self.latest = target;
                self.threads.insert(tid, Vetted { target, identity, _lease });
                return Ok(());
            }
        }
        // The thread has ended, and its id may have been given to another user's.
        Err(no_process(tid))
    }
}

impl Grant for Permit {
    fn admit_event(&mut self, event: &ResolvedEvent, rate: Rate) -> Result<(), Refusal> {
        if let Source::Polled(_) = event.source {
            self.client.role.beyond_own("the machine's own statistics")?;
        }
        if let Some(what) = looks_inside(event) {
            self.may_look_inside(what)?;
            self.looks_inside = Some(what);
        }
        let throttle = || sysctl("perf_event_max_sample_rate").map_or(u64::MAX, |most| most as u64);
        self.sample_rate.grow(match event.source {
            Source::Perf { class, .. } => samples_a_second(class, rate, throttle),
            Source::Waits(_) if rate != Rate::Count => NOMINAL_SAMPLE_RATE,
            _ => 0,
        })
    }

    fn admit_attr(&mut self, attr: &Attr, site: Site) -> Result<Charge, Refusal> {
        let event_type = self.event_types.entry(EventType::key(attr));
        let event_type =
            *event_type.or_insert_with(|| EventType::of(attr, &crate::system::root().join("sys")));
        self.client.role.admit(attr, event_type, site)?;

        site.thread.map_or(Ok(()), |tid| self.admit_thread(tid))?;
        Ok(Some(Box::new(self.client.account.lease(Resource::Counters, 1)?)))
    }

    fn confirm_threads(&mut self) -> Result<HashSet<u32>, Refusal> {
        let mut in_doubt = HashSet::new();
        for (tid, vetted) in std::mem::take(&mut self.threads) {
            if !(self.vet_thread(vetted.target, tid)? && vetted.identity.holds()) {
                in_doubt.insert(tid);
            }
        }
        self.looks_inside.map_or(Ok(()), |what| self.may_look_inside(what))?;
        Ok(in_doubt)
    }

    fn admit_rings(&mut self, count: usize, bytes: usize) -> Result<Charge, Refusal> {
        Ok(Some(Box::new(self.client.account.lease_buffers(count as u64, bytes as u64)?)))
    }

    fn descriptors_a_thread(&self) -> usize {
        1
    }

    fn watches_execs(&self) -> bool {
        true
    }

    fn reads_memory(&self) -> bool {
        false
    }

    fn ended(&self) -> Vec<u32> {
        self.ended.clone()
    }

    fn stacks_withheld(&self) -> Option<Refusal> {
        let cause = format!("the service withholds user call stacks {}", self.withheld.as_ref()?);
        Some(
            Refusal::new(Status::ACCESS_DENIED, cause)
                .fix("record only processes of your own, or run as root"),
        )
    }

    fn censor(&mut self, record: &mut Record<'_>) {
        self.client.role.censor(record, self.withheld.is_none());
        if let Some(view) = self.client.peer.as_ref().and_then(|peer| peer.pids.as_ref()) {
            self.renumbering.apply(view, record);
        }
    }
}

/// What an event counts as against the limit. `throttle` is the most that the kernel lets a PMU take.
fn samples_a_second(class: Class, rate: Rate, throttle: impl FnOnce() -> u64) -> u64 {
    // Clocks and core events are taken to occur once a nanosecond.
    let each = |period: u64| 1_000_000_000 / period.max(1);
    match (rate, class) {
        (Rate::Count, _) => 0,
        (Rate::Frequency(frequency), _) => frequency,
        (Rate::Period(period), Class::Clock) => each(period),
        (Rate::Period(period), Class::Core) => each(period).min(throttle()),
        _ => NOMINAL_SAMPLE_RATE,
    }
}

fn no_process(named: u32) -> Refusal {
    Refusal::new(Status::NOT_FOUND, format!("there is no process {named}"))
        .fix("give the id of one that is running")
}

fn unreadable(named: u32, error: &io::Error) -> Refusal {
    if is_gone(error) {
        return no_process(named);
    }
    let cause = format!("the service cannot examine process {named}: {error}");
    Refusal::new(Status::INTERNAL, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_period_on_a_rare_core_event_counts_as_no_more_than_the_kernel_allows() {
        let rate = |class, period| samples_a_second(class, Rate::Period(period), || 50_000);
        assert_eq!(rate(Class::Core, 100), 50_000);
        assert_eq!(rate(Class::Core, 1_000_000), 1000);
        assert_eq!(rate(Class::Clock, 10_000), 100_000);
    }
}
