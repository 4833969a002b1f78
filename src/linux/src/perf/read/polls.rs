//! Events that are read from files, not counted.

use crate::events::{Poller, Polling};
use crate::perf::plan::job::Job;
use crate::perf::write::sink::Sink;
use perfmon_abi::buffer::{LossKind, Reading};
use perfmon_abi::extended::{Kind, Scope};

pub struct Poll {
    event: usize,
    poller: Poller,
    earlier: Vec<Polling>,
    earlier_time: u64,
}

impl Poll {
    pub fn new(event: usize, poller: Poller) -> Self {
        Self { event, poller, earlier: Vec::new(), earlier_time: 0 }
    }

    /// Notes the totals that the first readings are measured from.
    pub fn start(&mut self, now: u64) {
        (self.earlier, self.earlier_time) = (self.poller.read().unwrap_or_default(), now);
    }

    pub fn read(&mut self, job: &Job, now: u64, sink: &mut Sink) {
        let requested = &job.events[self.event];
        let Ok(pollings) = self.poller.read() else {
            return sink.lose(None, requested.id, LossKind::Readings, 1);
        };
        let in_scope = |polling: &&Polling| match (&job.scope, polling.cpu) {
            (Scope::Cpus(cpus), Some(cpu)) => cpus.contains(&cpu),
            _ => true,
        };
        let waited = now - self.earlier_time;
        for polling in pollings.iter().filter(in_scope) {
            let earlier = self.earlier.iter().find(|earlier| earlier.cpu == polling.cpu);
            match change(requested.event.kind, earlier, polling, waited) {
                Some((value, enabled)) => {
                    let reading = Reading {
                        event: requested.id,
                        value,
                        enabled,
                        running: enabled,
                        ..Reading::default()
                    };
                    sink.reading(polling.cpu, now, requested, reading);
                }
                None => sink.lose(polling.cpu, requested.id, LossKind::Readings, 1),
            }
        }
        (self.earlier, self.earlier_time) = (pollings, now);
    }
}

/// A reading's value and time enabled; `None` if a total has no start or went back, as the
/// network's does when an interface is removed.
fn change(kind: Kind, earlier: Option<&Polling>, now: &Polling, waited: u64) -> Option<(u64, u64)> {
    if kind == Kind::Gauge {
        return Some((now.value, waited));
    }
    let earlier = earlier?;
    match now.elapsed.zip(earlier.elapsed) {
        // The kernel's I/O wait may step back a little, when it finds that the CPU was only idle.
        Some((elapsed, before)) => {
            let elapsed = elapsed.saturating_sub(before);
            Some((now.value.saturating_sub(earlier.value).min(elapsed), elapsed))
        }
        None => Some((now.value.checked_sub(earlier.value)?, waited)),
    }
}
