//! Which events are opened together.

use super::job::Job;
use crate::events::Class;
use perfmon_abi::extended::Scope;

/// Events, by index in the job, that share a kernel group. The leader comes first.
#[derive(Debug, PartialEq)]
pub struct EventGroup {
    pub events: Vec<usize>,
    pub reason: GroupedFor,
}

/// Why events share a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupedFor {
    None,
    /// The client gave them this group number.
    Request(u16),
    /// They are read at the leader's samples.
    Timebase,
    /// They need no hardware counter, so one read may as well serve them all.
    OneRead,
}

impl EventGroup {
    pub fn alone(event: usize) -> Self {
        Self { events: vec![event], reason: GroupedFor::None }
    }
}

/// Sorts `events`, which `perf_event_open` counts, into groups.
pub fn event_groups(job: &Job, events: &[usize]) -> Vec<EventGroup> {
    let timebase =
        events.iter().map(|&event| &job.events[event]).find(|requested| requested.timebase);
    let mut event_groups: Vec<EventGroup> = Vec::new();
    for &event in events {
        let requested = &job.events[event];
        let follows = timebase.is_some_and(|timebase| {
            requested.timebase
                || !requested.is_sampled()
                || (requested.group != 0 && requested.group == timebase.group)
        });
        let reason = match requested.group {
            _ if !requested.is_groupable() => GroupedFor::None,
            _ if follows => GroupedFor::Timebase,
            0 if matches!(job.scope, Scope::Thread(_))
                && !job.is_sampled()
                && requested.class() != Some(Class::Core) =>
            {
                GroupedFor::OneRead
            }
            0 => GroupedFor::None,
            group => GroupedFor::Request(group),
        };
        match event_groups
            .iter_mut()
            .find(|event_group| event_group.reason == reason && reason != GroupedFor::None)
        {
            Some(event_group) if requested.timebase => event_group.events.insert(0, event),
            Some(event_group) => event_group.events.push(event),
            None => event_groups.push(EventGroup { events: vec![event], reason }),
        }
    }
    event_groups
}
