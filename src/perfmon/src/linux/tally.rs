//! Adds readings up into counts.
//!
//! A counter that shared the PMU is scaled by time enabled over time running. That assumes the
//! event came as fast while it was off as while it was on, so it is applied to the largest whole
//! for which that is plausible: a task's readings are summed over CPUs and threads first, but each
//! core type, and each CPU of a CPU scope, is scaled by itself.

use super::count::Found;
use super::sum::{Raw, Sum};
use super::threads::Threads;
use super::{Batch, Count, Event, Gap, Stream};
use crate::{Entry, ReadError, Reader, Record};
use perfmon_abi::buffer::{Loss, LossKind, Reading};
use perfmon_abi::extended::{EventInfo, Kind, Rate, Scope, Split};
use perfmon_abi::EventId;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// CPU time that may go unmeasured without remark: the fork, half of the exec, and the exit.
const USUAL_UNSEEN_TIME: Duration = Duration::from_millis(10);

/// Where a counter is. Counters that are scaled together sort next to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    part: u16,
    cpu: Option<u32>,
    /// The thread that the counter was opened on, which its descendants inherit it from.
    root_thread: u32,
}

#[derive(Clone, Debug)]
struct Column {
    event: Arc<Event>,
    /// Clearing sets each to `None` and keeps the keys, so that later flushes do not allocate.
    readings: BTreeMap<Place, Option<Raw>>,
    /// By root thread, thread and core type.
    exited: BTreeMap<(u32, u32, u16), Raw>,
    /// By path.
    cgroups: BTreeMap<String, CgroupSum>,
    /// Whether a counter was enabled at any time, even before the last clearing.
    ever_enabled: bool,
    gaps: Vec<Gap>,
}

/// A cgroup's readings by core type, each with the CPU time that the group used before them.
type CgroupSum = BTreeMap<u16, (Raw, u64)>;

/// A thread's part of a count.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadCount {
    /// The thread's id.
    pub thread: u32,
    /// Its latest name; empty if unknown.
    pub name: String,
    /// Whether the count also covers threads and processes that descend from it. Linux gives
    /// their own counts only when they end.
    pub with_descendants: bool,
    /// The count.
    pub count: Count,
}

/// The readings of one or more flushes. Events are numbered as in [`Stream::events`].
#[derive(Clone, Debug)]
pub struct Tally {
    columns: Vec<Column>,
    of_cpus: bool,
    of_command: bool,
    /// Only when split by thread: a long recording would see no end of them.
    threads: Option<Threads>,
    /// Whether the stream was paused during all of the flushes; `None` before the first.
    is_of_pause: Option<bool>,
    cgroups_merged: u64,
}

impl Tally {
    /// An empty tally of the events that `stream` has staged.
    pub fn new(stream: &Stream) -> Self {
        let column = |event: &Arc<Event>| Column {
            event: Arc::clone(event),
            readings: BTreeMap::new(),
            exited: BTreeMap::new(),
            cgroups: BTreeMap::new(),
            ever_enabled: false,
            gaps: Vec::new(),
        };
        Self {
            columns: stream.events().iter().map(column).collect(),
            of_cpus: stream.scope().is_cpus(),
            of_command: matches!(stream.scope(), Scope::Command(_)),
            threads: (stream.split() == Split::Thread).then(|| Threads::of(stream.scope())),
            is_of_pause: None,
            cgroups_merged: 0,
        }
    }

    /// Adds a flush. Once every counter has been seen, this allocates only for threads and gaps.
    pub fn add(&mut self, batch: &Batch<'_>) -> Result<(), ReadError> {
        Self::add_to_each(&mut [self], batch)
    }

    /// Adds a flush to several tallies of one stream, and decodes it once.
    #[doc(hidden)]
    #[inline]
    pub fn add_to_each(tallies: &mut [&mut Self], batch: &Batch<'_>) -> Result<(), ReadError> {
        let by_thread = tallies.iter().any(|tally| tally.threads.is_some());
        let mut thread_changes = Vec::new();
        tallies
            .iter_mut()
            .for_each(|tally| *tally.is_of_pause.get_or_insert(true) &= batch.is_of_pause);
        for reader in batch.readers() {
            let reader = reader?;
            tallies.iter_mut().for_each(|tally| tally.add_header(&reader));
            for entry in reader {
                let entry = entry?;
                match entry.record {
                    Record::Thread(_) if by_thread => thread_changes.push(entry),
                    _ => tallies.iter_mut().for_each(|tally| tally.add_entry(&entry)),
                }
            }
        }
        // A thread may begin on one CPU and be named on another.
        thread_changes.sort_by_key(|entry| entry.time);
        for entry in &thread_changes {
            tallies.iter_mut().for_each(|tally| tally.add_entry(entry));
        }
        Ok(())
    }

    /// For a caller that decodes a flush itself: notes whether this buffer of it overflowed.
    #[doc(hidden)]
    pub fn add_header(&mut self, reader: &Reader<'_>) {
        // Samples are dropped first, and loss records then say whether any reading was.
        let is_sampled = |column: &Column| column.event.spec.rate != Rate::Count;
        if reader.is_full() && !self.columns.iter().any(is_sampled) {
            self.add_gap(EventId::NONE, Gap::Lost);
        }
    }

    /// For a caller that decodes a flush itself: adds one entry. Thread records must come in order
    /// of time, as [`Merged`](crate::Merged) gives them.
    #[doc(hidden)]
    #[inline]
    pub fn add_entry(&mut self, entry: &Entry<'_>) {
        match (entry.record, &mut self.threads) {
            (Record::Reading(reading), _) => self.add_reading(entry.cpu, reading),
            (Record::CgroupReading { path, reading, missed }, _) => {
                self.add_cgroup_reading(path, reading, missed);
            }
            (Record::Loss(loss), _) => self.add_loss(entry.cpu, loss),
            (Record::Thread(thread), Some(threads)) => threads.change(thread),
            _ => {}
        }
    }

    fn add_reading(&mut self, cpu: u32, reading: Reading) {
        let Reading { event, part, exited_thread, value, enabled, running, .. } = reading;
        let root_thread = reading.family;
        let raw = Raw { value, enabled, running };
        let Some(column) = self.columns.iter_mut().find(|column| column.event.id() == Some(event))
        else {
            return;
        };
        if exited_thread != 0 {
            return column.exited.entry((root_thread, exited_thread, part)).or_default().add(raw);
        }
        column.ever_enabled |= enabled != 0;
        let place = Place { part, cpu: reading.on_cpu.then_some(cpu), root_thread };
        let is_gauge = column.event.info.as_ref().is_ok_and(|info| info.kind == Kind::Gauge);
        match column.readings.entry(place).or_default() {
            Some(sum) if !is_gauge => sum.add(raw),
            latest => *latest = Some(raw),
        }
    }

    fn add_cgroup_reading(&mut self, path: &[u8], reading: Reading, missed: u64) {
        let Reading { event, part, value, enabled, running, .. } = reading;
        if let Some(column) = self.columns.iter_mut().find(|it| it.event.id() == Some(event)) {
            let parts = column.cgroups.entry(String::from_utf8_lossy(path).into()).or_default();
            let (sum, missed_so_far) = parts.entry(part).or_default();
            sum.add(Raw { value, enabled, running });
            *missed_so_far = missed_so_far.saturating_add(missed);
        }
    }

    fn add_loss(&mut self, cpu: u32, loss: Loss) {
        let gap = match loss.kind {
            LossKind::CpuOffline => Gap::Offline { cpu, time: Duration::from_nanos(loss.amount) },
            LossKind::Detached => Gap::Detached { thread: loss.amount as u32, threads: 1 },
            LossKind::Throttled => Gap::Throttled { times: loss.amount },
            LossKind::CpuAdded => Gap::CpuAdded { cpu: loss.amount as u32 },
            LossKind::Samples | LossKind::Dropped | LossKind::Switches => return,
            LossKind::Cgroups => {
                self.cgroups_merged = self.cgroups_merged.max(loss.amount);
                return;
            }
            // Only a count by thread rests on thread records.
            LossKind::Tracking if self.threads.is_none() => return,
            _ => Gap::Lost,
        };
        self.add_gap(loss.event, gap);
    }

    fn add_gap(&mut self, event: EventId, gap: Gap) {
        for column in &mut self.columns {
            if column.event.id().is_some_and(|id| event == id || event == EventId::NONE)
                && !column.gaps.iter_mut().any(|known| merge(known, gap))
            {
                column.gaps.push(gap);
            }
        }
    }

    /// Forgets the readings and gaps, to begin another interval.
    pub fn clear(&mut self) {
        (self.is_of_pause, self.cgroups_merged) = (None, 0);
        for column in &mut self.columns {
            column.readings.values_mut().for_each(|raw| *raw = None);
            column.exited.clear();
            column.cgroups.clear();
            column.gaps.clear();
        }
    }

    /// The CPU time for which the scope's threads were measured. There is none if the scope is
    /// CPUs, or if no event follows it.
    pub fn cpu_time(&self) -> Option<Duration> {
        let follows_task = |count: &Count| count.event.info.as_ref().is_ok_and(|i| !i.system_wide);
        let times = self.totals().filter(follows_task).map(|count| count.enabled());
        times.max().filter(|_| !self.of_cpus)
    }

    /// Compares a whole run of a command with the CPU time that its `wait` reported. When a
    /// process starts a setuid program, Linux stops counting it and leaves no other sign.
    pub fn unseen(&self, user: Duration, system: Duration) -> Option<Gap> {
        let measured = self.cpu_time()?;
        // Exiting takes system time that is never measured, and much of it for a large process.
        let suspect = user > measured * 5 / 4 + USUAL_UNSEEN_TIME
            || user + system > measured * 3 / 2 + USUAL_UNSEEN_TIME;
        (self.of_command && suspect && !measured.is_zero())
            .then_some(Gap::Unseen { measured, used: user + system })
    }

    /// Adds a gap to every count that follows the scope.
    pub fn qualify(&mut self, gap: Gap) {
        for column in &mut self.columns {
            if column.event.info.as_ref().is_ok_and(|info| !info.system_wide) {
                column.gaps.push(gap);
            }
        }
    }

    /// Each event's count, over the whole scope.
    pub fn totals(&self) -> impl ExactSizeIterator<Item = Count> + '_ {
        (0..self.columns.len()).map(|event| self.total(event))
    }

    /// One event's count, over the whole scope.
    pub fn total(&self, event: usize) -> Count {
        self.count_where(event, |_| true)
    }

    /// Its count on each CPU, even one that was offline throughout. There are none if it belongs
    /// to no CPU.
    pub fn by_cpu(&self, event: usize) -> Vec<(u32, Count)> {
        let column = &self.columns[event];
        let mut cpus = grouped(column, |place| place.cpu);
        // An uncore counter has CPUs of its own, whichever were chosen.
        let is_uncore = |info: &EventInfo| info.system_wide && info.kind == Kind::Counter;
        if cpus.keys().any(Option::is_some) && !column.event.info.as_ref().is_ok_and(is_uncore) {
            for cpu in column.gaps.iter().filter_map(offline_cpu) {
                cpus.entry(Some(cpu)).or_default();
            }
        }
        let counts = cpus.into_iter().filter_map(|(cpu, readings)| {
            let (cpu, mut count) = (cpu?, self.count(column, readings));
            count.gaps.retain(|gap| offline_cpu(gap).is_none_or(|offline| offline == cpu));
            Some((cpu, count))
        });
        counts.collect()
    }

    /// Its count on `cpus` together, such as those of one socket. `None` if it has none there.
    pub fn on_cpus(&self, event: usize, cpus: &[u32]) -> Option<Count> {
        let is_there = |place: &Place| place.cpu.is_some_and(|cpu| cpus.contains(&cpu));
        let mut count = self.count_where(event, is_there);
        count.gaps.retain(|gap| offline_cpu(gap).is_none_or(|offline| cpus.contains(&offline)));
        self.columns[event].readings.keys().any(is_there).then_some(count)
    }

    /// Its count in each cgroup, with the groups below it, in the order of their paths. There are
    /// none unless the stream was split by cgroup, and none for the root.
    ///
    /// Each flush has every group that exists, and for the last time any that was just removed.
    pub fn by_cgroup(&self, event: usize) -> Vec<(&str, Count)> {
        let column = &self.columns[event];
        let count = |parts: &CgroupSum| {
            let place = |part| Place { part, cpu: None, root_thread: 0 };
            let mut count = self.count(column, parts.iter().map(|(&part, it)| (place(part), it.0)));
            if let Some(missed @ 1..) = parts.values().map(|it| it.1).max() {
                let missed = (missed != u64::MAX).then(|| Duration::from_nanos(missed));
                count.gaps.push(Gap::CgroupFoundLate { missed, measured: count.enabled() });
            }
            count
        };
        column.cgroups.iter().map(|(path, parts)| (&**path, count(parts))).collect()
    }

    /// Says how many cgroups are missing from [`by_cgroup`](Self::by_cgroup), if any are.
    pub fn cgroups_merged(&self) -> Option<crate::gap::Gap> {
        let gap = || crate::gap::Gap::new(crate::gap::Kind::CgroupsMerged);
        (self.cgroups_merged > 0).then(|| gap().count(self.cgroups_merged))
    }

    /// Its count on each core type. There are none if the machine has only one.
    pub fn by_part(&self, event: usize) -> Vec<(&str, Count)> {
        let parts = self.columns[event].event.info.iter().flat_map(|info| &info.parts);
        (parts.zip(0..))
            .map(|(name, part)| (&**name, self.count_where(event, |place| place.part == part)))
            .filter(|(_, count)| count.found != Found::NoReading)
            .collect()
    }

    /// Its count for each thread that counters were opened on, with all that descend from it.
    /// Unlike [`by_thread`](Self::by_thread), this is true of any interval.
    pub fn by_family(&self, event: usize) -> Vec<ThreadCount> {
        let column = &self.columns[event];
        let parents = self.root_threads_of(|_| true);
        let roots = grouped(column, |place| place.root_thread).into_iter();
        (roots.filter(|&(root_thread, _)| root_thread != 0))
            .map(|(id, readings)| self.thread_count(column, id, parents.contains(&id), readings))
            .collect()
    }

    /// Its count for each thread, in a tally that was never cleared. There are none unless the
    /// stream was split by thread and the event follows threads.
    pub fn by_thread(&self, event: usize) -> Vec<ThreadCount> {
        let column = &self.columns[event];
        let mut threads: BTreeMap<u32, BTreeMap<u16, Raw>> = BTreeMap::new();
        for (place, raw) in &column.readings {
            if let (1.., Some(raw)) = (place.root_thread, raw) {
                threads
                    .entry(place.root_thread)
                    .or_default()
                    .entry(place.part)
                    .or_default()
                    .add(*raw);
            }
        }
        // What no ended thread accounts for belongs to the root thread, or to the living.
        for (&(root_thread, thread, part), &raw) in &column.exited {
            if let Some(rest) = threads.get_mut(&root_thread).and_then(|parts| parts.get_mut(&part))
            {
                rest.combine(raw, u64::saturating_sub);
                threads.entry(thread).or_default().entry(part).or_default().add(raw);
            }
        }
        let shared = self.root_threads_of(|thread| !threads.contains_key(&thread));
        let count = |(thread, parts): (u32, BTreeMap<u16, Raw>)| {
            let place = |part| Place { part, cpu: None, root_thread: thread };
            let readings = parts.into_iter().map(|(part, raw)| (place(part), raw));
            self.thread_count(column, thread, shared.contains(&thread), readings)
        };
        threads.into_iter().map(count).collect()
    }

    /// Whether threads began and ended, and none gave its own counts, as on Linux 5.13 to 6.18.
    /// [`by_thread`](Self::by_thread) then has them only as descendants.
    pub fn lacks_ended_threads(&self) -> bool {
        self.threads.as_ref().is_some_and(Threads::any_came_and_went)
            && self.columns.iter().all(|column| column.exited.is_empty())
    }

    /// The root threads of the `wanted` threads among those that began during the run.
    fn root_threads_of(&self, wanted: impl Fn(u32) -> bool) -> BTreeSet<u32> {
        let begun = self.threads.iter().flat_map(Threads::begun);
        begun.filter(|&(thread, _)| wanted(thread)).map(|(_, root_thread)| root_thread).collect()
    }

    fn thread_count(
        &self,
        column: &Column,
        thread: u32,
        with_descendants: bool,
        readings: impl IntoIterator<Item = (Place, Raw)>,
    ) -> ThreadCount {
        let name = self.threads.as_ref().map_or("", |threads| threads.name(thread)).into();
        ThreadCount { thread, name, with_descendants, count: self.count(column, readings) }
    }

    fn count_where(&self, event: usize, wanted: impl Fn(&Place) -> bool) -> Count {
        let column = &self.columns[event];
        let readings = column.readings.iter().filter(|(place, _)| wanted(place));
        self.count(column, readings.filter_map(|(&place, &raw)| Some((place, raw?))))
    }

    fn count(&self, column: &Column, readings: impl IntoIterator<Item = (Place, Raw)>) -> Count {
        let (event, gaps) = (Arc::clone(&column.event), column.gaps.clone());
        let mut count = Count { event, found: Found::NoReading, enabled: 0, running: 0, gaps };
        let Ok(info) = &column.event.info else { return count };
        let each_cpu = self.of_cpus || info.system_wide || info.kind == Kind::Gauge;
        // Memory, disks and the network are read whole, whichever CPUs are online.
        if info.system_wide && column.readings.keys().map(|place| place.cpu).eq([None]) {
            count.gaps.retain(|gap| offline_cpu(gap).is_none());
        }
        let whole = |place: Place| (place.part, place.cpu.filter(|_| each_cpu));

        let mut sum = Sum::default();
        let mut readings = readings.into_iter().peekable();
        while let Some((first, mut raw)) = readings.next() {
            while let Some((_, more)) = readings.next_if(|&(place, _)| whole(place) == whole(first))
            {
                raw.add(more);
            }
            sum.add(raw);
        }
        (count.enabled, count.running) = (sum.raw.enabled, sum.raw.running);
        count.found = match sum.found(info) {
            _ if self.is_of_pause == Some(true) => Found::Paused,
            Found::Value(_) if self.of_command && !each_cpu && !column.ever_enabled => {
                Found::NeverEnabled
            }
            Found::Value(value) if sum.starved && info.kind == Kind::Counter => {
                count.gaps.push(Gap::NeverRanSomewhere);
                Found::Value(value)
            }
            found => found,
        };
        count
    }
}

/// A column's readings, in their order, under each `key`.
fn grouped<K: Ord>(column: &Column, key: fn(&Place) -> K) -> BTreeMap<K, Vec<(Place, Raw)>> {
    let mut groups: BTreeMap<K, Vec<_>> = BTreeMap::new();
    for (place, raw) in &column.readings {
        groups.entry(key(place)).or_default().extend(raw.map(|raw| (*place, raw)));
    }
    groups
}

fn offline_cpu(gap: &Gap) -> Option<u32> {
    match *gap {
        Gap::Offline { cpu, .. } => Some(cpu),
        _ => None,
    }
}

/// Folds `new` into `known` if they are about the same thing.
fn merge(known: &mut Gap, new: Gap) -> bool {
    match (known, new) {
        (Gap::Offline { cpu, time }, Gap::Offline { cpu: same, time: more }) if *cpu == same => {
            *time = time.saturating_add(more);
        }
        (Gap::Detached { threads, .. }, Gap::Detached { .. }) => *threads += 1,
        (Gap::Throttled { times }, Gap::Throttled { times: more }) => {
            *times = times.saturating_add(more)
        }
        (known, new) => return *known == new,
    }
    true
}
