//! Adds each flush of a counting session to the metrics.
//!
//! Each flush is scaled by itself, and then added. Scaling the whole run instead would let an
//! estimate fall. The sums outlive the session, so they carry on across a restart of the service.

use crate::cgroups::Cgroups;
use crate::metrics::{Family, Metrics};
use crate::worker::{Next, Task};
use crate::{gaps, lock};
use perfmon::gap::{self, Gap};
use perfmon::linux::{self, Count, Kind, Scope, Setup, Split, Stream, Tally};
use perfmon::{Refusal, Status};
use std::collections::BTreeSet;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// With no scrapes, this is how soon a failure is noticed, and how much it can lose.
const INTERVAL: Duration = Duration::from_secs(5);
/// A read interrupts every CPU, so a scrape waits until the previous is this old.
const MIN_INTERVAL: Duration = Duration::from_millis(20);

const ENABLED: Family =
    Family("cpuperf_event_enabled_seconds_total", "For how long there was something to count.");
const RUNNING: Family = Family(
    "cpuperf_event_running_seconds_total",
    "For how much of that the event had a counter. For the rest, its count is an estimate.",
);
const NOT_COUNTED: Family = Family("cpuperf_event_not_counted_info", "Why an event has no series.");
const PAST_LIMIT: Family =
    Family("cpuperf_cgroups_past_limit", "How many cgroups are only in the series [other].");

/// Asks for a read of the counters.
pub(crate) struct Refresh {
    /// Any read that begins after this will do.
    pub asked: Instant,
    /// It is dropped once there has been one.
    pub _done: Sender<()>,
}

pub(crate) struct Counting {
    setup: Setup,
    cgroups: Cgroups,
    metrics: Arc<Mutex<Metrics>>,
}

pub(crate) struct Session {
    stream: Stream,
    tally: Tally,
    read: Instant,
}

impl Counting {
    pub fn new(setup: Setup, max_cgroups: usize, metrics: Arc<Mutex<Metrics>>) -> Self {
        Self { setup, cgroups: Cgroups::new(max_cgroups), metrics }
    }

    fn read(&mut self, session: &mut Session) -> Result<(), Refusal> {
        let Session { stream, tally, read } = session;
        *read = Instant::now();
        tally.clear();
        let batch = stream.flush()?;
        tally.add(&batch).map_err(|error| Refusal::new(Status::INTERNAL, error.to_string()))?;

        let metrics = self.metrics.clone();
        let metrics = &mut *lock(&metrics);
        if stream.split() == Split::Cgroup {
            self.update_cgroups(tally, metrics);
        }
        let mut standing = Vec::from_iter(tally.cgroups_merged());
        for (index, total) in tally.totals().enumerate().filter(|it| it.1.event().info.is_ok()) {
            let label = &total.event().spec.label;
            standing.extend(total.missed().take(total.event().caveats.len()));
            add_gaps(metrics, label, total.gaps().iter());
            if total.running() == Some(0.0) && total.gaps().is_empty() {
                add_gaps(metrics, label, [linux::Gap::NeverRanSomewhere].iter());
            }
            if stream.split() == Split::Cgroup {
                self.add_by_cgroup(tally.by_cgroup(index), &total, metrics);
                continue;
            }
            let by_cpu = tally.by_cpu(index);
            by_cpu.iter().for_each(|(cpu, it)| add(metrics, it, ("cpu", &cpu.to_string())));
            if by_cpu.is_empty() {
                add(metrics, &total, ("cpu", ""));
            }
        }
        gaps::set_standing(metrics, Self::SOURCE, &standing);
        Ok(())
    }

    fn update_cgroups(&mut self, tally: &Tally, metrics: &mut Metrics) {
        // A group whose readings were lost has not ended.
        if tally.totals().any(|total| total.gaps().contains(&linux::Gap::Lost)) {
            return;
        }
        let groups = (0..tally.totals().len()).flat_map(|event| tally.by_cgroup(event));
        let ended = self.cgroups.update(&BTreeSet::from_iter(groups.map(|(path, _)| path)));
        metrics.remove_each("cgroup", &ended);
        metrics.set(PAST_LIMIT, &[], self.cgroups.past_limit() as f64);
    }

    fn add_by_cgroup(&self, groups: Vec<(&str, Count)>, total: &Count, metrics: &mut Metrics) {
        let event = total.event();
        if self.setup.scope.is_cpus() || event.info.as_ref().is_ok_and(|info| info.system_wide) {
            add(metrics, total, ("cgroup", "/"));
        }
        for (path, count) in groups {
            if let Some(label) = self.cgroups.label(path) {
                add(metrics, &count, ("cgroup", label));
                let own = count.gaps().iter().filter(|gap| !total.gaps().contains(gap));
                add_gaps(metrics, &event.spec.label, own);
            }
        }
    }
}

impl Task for Counting {
    const SOURCE: &'static str = "counters";
    type Session = Session;
    type Request = Refresh;

    fn start(&mut self, mut stream: Stream, scope: Scope, _: Vec<Gap>) -> Result<Session, Refusal> {
        self.setup.scope = scope;
        stream.stage(&self.setup)?;
        stream.start()?;
        let mut metrics = lock(&self.metrics);
        metrics.remove(NOT_COUNTED, &[]);
        for event in stream.events() {
            if let Err(refusal) = &event.info {
                let labels = [("event", &*event.spec.label), ("reason", &refusal.to_string())];
                metrics.set(NOT_COUNTED, &labels, 1.0);
            }
        }
        Ok(Session { tally: Tally::new(&stream), stream, read: Instant::now() })
    }

    fn poll(&mut self, session: &mut Session, scrape: Option<Refresh>) -> Result<Next, Refusal> {
        if scrape.as_ref().is_some_and(|scrape| scrape.asked < session.read) {
            return Ok(Next::Wait(INTERVAL));
        }
        std::thread::sleep(MIN_INTERVAL.saturating_sub(session.read.elapsed()));
        self.read(session)?;
        let is_added = |gap: &linux::Gap| matches!(gap, linux::Gap::CpuAdded { .. });
        if session.tally.totals().any(|total| total.gaps().iter().any(is_added)) {
            return Ok(Next::Restart("a CPU was added"));
        }
        Ok(Next::Wait(INTERVAL))
    }

    fn stop(&mut self, mut session: Session) -> Result<(), Refusal> {
        session.stream.stop()?;
        self.read(&mut session)
    }

    fn abandon(&mut self) {
        // A level would be stale, where a counter is only too low.
        let mut metrics = lock(&self.metrics);
        LEVELS.iter().for_each(|&(_, family, _)| metrics.remove(family, &[]));
    }
}

fn add_gaps<'a>(metrics: &mut Metrics, event: &str, found: impl Iterator<Item = &'a linux::Gap>) {
    found.for_each(|&it| gaps::add(metrics, Counting::SOURCE, &gap::Gap::from(it).event(event)));
}

/// An event's unit, its family, and how many of the unit make the family's base unit. The last of
/// each list takes any other unit, as a label.
type Unit = (&'static str, Family, f64);
const COUNTERS: [Unit; 5] = [
    ("ns", Family("cpuperf_event_seconds_total", "The count of an event that is a time."), 1e9),
    ("bytes", BYTES, 1.0),
    ("MiB", BYTES, 1.0 / (1 << 20) as f64),
    ("Joules", Family("cpuperf_event_joules_total", "The count of an event that is energy."), 1.0),
    ("", Family("cpuperf_events_total", "How many times an event occurred."), 1.0),
];
const BYTES: Family = Family("cpuperf_event_bytes_total", "The count of an event that is data.");
const LEVELS: [Unit; 5] = [
    ("bytes", Family("cpuperf_level_bytes", "An amount of memory."), 1.0),
    ("Hz", Family("cpuperf_level_hertz", "A frequency."), 1.0),
    ("C", Family("cpuperf_level_celsius", "A temperature."), 1.0),
    ("%", Family("cpuperf_level_ratio", "A share of the time since the previous read."), 100.0),
    ("", Family("cpuperf_level", "The latest reading of an event that is a level."), 1.0),
];

/// Adds one flush's `count`, at the place that `label` names.
fn add(metrics: &mut Metrics, count: &Count, label: (&'static str, &str)) {
    let Ok(info) = &count.event().info else { return };
    let is_counter = info.kind == Kind::Counter;
    let units = if is_counter { &COUNTERS } else { &LEVELS };
    let (unit, family, divisor) = *units.iter().find(|it| it.0 == info.unit).unwrap_or(&units[4]);
    let other_unit = if unit == info.unit { "" } else { &info.unit };
    let labels = [("event", &*count.event().spec.label), label, ("unit", other_unit)];
    match count.value().map(|value| f64::from(value) / divisor) {
        Ok(value) if is_counter => metrics.add(family, &labels, value),
        Ok(value) => metrics.set(family, &labels, value),
        Err(_) if is_counter => {}
        Err(_) => metrics.remove(family, &labels),
    }
    if let Some(running) = count.running().filter(|_| is_counter) {
        let enabled = count.enabled().as_secs_f64();
        metrics.add(ENABLED, &labels[..2], enabled);
        metrics.add(RUNNING, &labels[..2], enabled * running);
    }
}
