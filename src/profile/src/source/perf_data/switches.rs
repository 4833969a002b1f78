//! perf's records of context switches, as changes of each thread's state.
//!
//! The kernel says only that a thread came or left. A thread is followed from its first record of
//! any sort, and after a loss its state is unknown until its next.

use super::attr::Attr;
use super::columns::Columns;
use super::record::Switch;
use super::scan::Scan;
use crate::model::{NoStack, Rate};
use crate::source::{Batch, Record, WaitPlan};
use linux_perf_data::linux_perf_event_reader::AttrFlags;
use perfmon::buffer::{self, Thread, ThreadChange, ThreadState};
use std::collections::HashMap;

/// `None` unless the file has every switch of its threads. Their events follow those of `columns`.
pub(super) fn plan(scan: &Scan, columns: &Columns) -> Option<WaitPlan> {
    let header = &scan.header;
    let switching = |index: usize| header.attrs[index].has(AttrFlags::CONTEXT_SWITCH);
    let cpus = header.ids.values().filter(|&&index| switching(index)).count();
    // A thread that left one of only some CPUs may have run on another. A hardware trace has
    // the switches of every process, for its own decoder.
    let is_partial = scan.has_switches_of_cpus && cpus < header.online_cpus as usize;
    if scan.switches == 0 || scan.times.is_none() || is_partial || scan.trace.is_some() {
        return None;
    }
    let timebase = &header.attrs[columns.timebase];
    let period = match timebase.rate() {
        Some(Rate::Period(nanoseconds)) if timebase.is_clock() => nanoseconds,
        _ if !timebase.is_clock() && !timebase.is_cycles() => 0,
        Some(Rate::Frequency(hertz)) => 1_000_000_000 / hertz.max(1),
        _ => u64::MAX,
    };
    let (column, samples_switches) =
        (columns.events.len() as u16, header.attrs.iter().any(Attr::is_switch));
    Some(WaitPlan { column, period, samples_switches, no_stack: Some(NoStack::NotRecorded) })
}

struct Followed {
    state: ThreadState,
    since: u64,
    /// How many losses there had been by then.
    losses: u64,
}

pub(super) struct Switches {
    threads: HashMap<u32, Followed>,
    losses: u64,
    /// Whether a thread that begins will have its switches recorded.
    follows_new_threads: bool,
}

impl Switches {
    pub fn new(scan: &Scan) -> Self {
        let is_inherited =
            |it: &Attr| it.has(AttrFlags::CONTEXT_SWITCH) && it.has(AttrFlags::INHERIT);
        let follows_new_threads =
            scan.has_switches_of_cpus || scan.header.attrs.iter().any(is_inherited);
        Self { threads: HashMap::new(), losses: 0, follows_new_threads }
    }

    fn state(&self, tid: u32) -> Option<ThreadState> {
        let thread = self.threads.get(&tid)?;
        let is_known = thread.losses == self.losses || thread.state == ThreadState::Absent;
        Some(if is_known { thread.state } else { ThreadState::Unknown })
    }

    fn change(
        &mut self,
        (pid, tid, cpu): (u32, u32, u32),
        is: ThreadState,
        time: u64,
        batch: &mut Batch<'_>,
    ) {
        let was = self.state(tid).unwrap_or(ThreadState::Absent);
        // An idle CPU is no thread, and -1 is any that has been reaped.
        if was != is && !matches!(tid, 0 | u32::MAX) {
            let old =
                self.threads.insert(tid, Followed { state: is, since: time, losses: self.losses });
            let switch =
                buffer::Switch { pid, tid, was, since: old.map_or(time, |it| it.since), is };
            batch.push(time, Record::Switch { cpu, switch });
        }
    }

    pub fn switched(&mut self, switch: Switch, time: u64, batch: &mut Batch<'_>) {
        let Switch { pid, tid, cpu, is_out, is_preempted } = switch;
        let is = match (is_out, is_preempted) {
            (false, _) => ThreadState::Running,
            (true, true) => ThreadState::Preempted,
            (true, false) => ThreadState::Blocked,
        };
        // A thread leaves its CPU once more after the record of its end.
        if self.state(tid) != Some(ThreadState::Absent) {
            self.change((pid, tid, cpu), is, time, batch);
        }
    }

    pub fn sampled(&mut self, place: (u32, u32, u32), time: u64, batch: &mut Batch<'_>) {
        if matches!(self.state(place.1), None | Some(ThreadState::Unknown)) {
            self.change(place, ThreadState::Running, time, batch);
        }
    }

    pub fn thread_changed(&mut self, thread: &Thread<'_>, time: u64, batch: &mut Batch<'_>) {
        let is = match thread.change {
            ThreadChange::Started { .. } if self.follows_new_threads => ThreadState::Preempted,
            ThreadChange::Exec(_) => ThreadState::Running,
            ThreadChange::Exited => ThreadState::Absent,
            _ => return,
        };
        self.change((thread.pid, thread.tid, 0), is, time, batch);
    }

    pub fn lost(&mut self, time: u64, batch: &mut Batch<'_>) {
        self.losses += 1;
        batch.push(time, Record::SwitchesLost);
    }
}
