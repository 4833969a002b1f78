//! perf's `duration_time`, `user_time` and `system_time`, which no counter gives.

use crate::failure::Failure;
use perfmon::linux::{Count, EventSpec};
use perfmon::{Refusal, Status};
use perfmon_linux::launch::Usage;
use std::time::Duration;

#[derive(Clone, Copy)]
enum Kind {
    Elapsed,
    User,
    System,
}

/// One that was asked for.
#[derive(Clone)]
pub struct Time {
    kind: Kind,
    spec: EventSpec,
}

impl Time {
    /// Takes the times out of `events`.
    pub fn take_from(events: &mut Vec<EventSpec>) -> Result<Vec<Self>, Failure> {
        let kind = |spec: &EventSpec| match &*spec.name.to_ascii_lowercase() {
            "duration_time" => Some(Kind::Elapsed),
            "user_time" => Some(Kind::User),
            "system_time" => Some(Kind::System),
            _ => None,
        };
        let times = events.extract_if(.., |spec| kind(spec).is_some());
        let times =
            Vec::from_iter(times.filter_map(|spec| Some(Self { kind: kind(&spec)?, spec })));
        match times.iter().find(|it| it.spec.label != it.spec.name || it.spec.filter.is_some()) {
            Some(it) => {
                Err(Failure::usage(format!("{} takes no modifier or filter", it.spec.name)))
            }
            None => Ok(times),
        }
    }

    /// Its value in a span of this `length`, in which a command that has ended had this `usage`.
    pub fn count(&self, length: Duration, usage: Option<Usage>) -> Count {
        let time = match self.kind {
            Kind::Elapsed => Some(length),
            Kind::User => usage.map(|usage| usage.user),
            Kind::System => usage.map(|usage| usage.system),
        };
        let unknown = || {
            Refusal::new(Status::NOT_SUPPORTED, "it is known only for the whole run of a command")
                .fix("count task-clock")
        };
        Count::of_time(self.spec.clone(), time.ok_or_else(unknown))
    }
}
