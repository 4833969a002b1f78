//! Which events are opened together.

use super::job::Job;
use crate::events::Class;
use perfmon_abi::extended::Scope;

/// Events, by index in the job, that share a kernel group. The leader comes first.
#[derive(Debug, PartialEq)]
pub struct Unit {
    pub events: Vec<usize>,
    pub bond: Bond,
}

/// Why a unit's events are together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bond {
    None,
    /// The client gave them this group number.
    Asked(u16),
    /// They are read at the leader's samples.
    Timebase,
    /// They need no hardware counter, so one read may as well serve them all.
    OneRead,
}

impl Unit {
    pub fn alone(event: usize) -> Self {
        Self { events: vec![event], bond: Bond::None }
    }
}

/// Sorts `events`, which `perf_event_open` counts, into units.
pub fn units(job: &Job, events: &[usize]) -> Vec<Unit> {
    let timebase = events.iter().map(|&event| &job.events[event]).find(|wanted| wanted.timebase);
    let mut units: Vec<Unit> = Vec::new();
    for &event in events {
        let wanted = &job.events[event];
        let follows = timebase.is_some_and(|timebase| {
            wanted.timebase
                || !wanted.is_sampled()
                || (wanted.group != 0 && wanted.group == timebase.group)
        });
        let bond = match wanted.group {
            _ if !wanted.is_groupable() => Bond::None,
            _ if follows => Bond::Timebase,
            0 if matches!(job.scope, Scope::Thread(_))
                && !job.is_sampled()
                && wanted.class() != Some(Class::Core) =>
            {
                Bond::OneRead
            }
            0 => Bond::None,
            group => Bond::Asked(group),
        };
        match units.iter_mut().find(|unit| unit.bond == bond && bond != Bond::None) {
            Some(unit) if wanted.timebase => unit.events.insert(0, event),
            Some(unit) => unit.events.push(event),
            None => units.push(Unit { events: vec![event], bond }),
        }
    }
    units
}
