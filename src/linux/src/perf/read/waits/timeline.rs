//! Divides each thread's life into stretches of one state, from the kernel's switch records.
//!
//! A thread's stretches follow one another with no overlap and no hole, so they add up to its life.
//! Where records were lost, or contradict each other, the stretch is of an unknown state.

use perfmon_abi::buffer::{Switch, ThreadState};
use std::collections::HashMap;

/// On whole CPUs a thread still switches after its exit record, while it frees its memory. Its id
/// is ignored for this many nanoseconds, unless a new thread takes it.
const ENDING_TIME: u64 = 10_000_000_000;

#[derive(Default)]
pub struct Timeline {
    threads: HashMap<u32, Thread>,
    /// When each thread that ended lately did so.
    ended: HashMap<u32, u64>,
    /// Switches up to this time are ignored, since some of them were lost.
    ignored_until: u64,
}

#[derive(Clone, Copy)]
pub struct Thread {
    pub pid: u32,
    pub state: ThreadState,
    pub since: u64,
    /// The CPU that it was last on.
    pub cpu: u32,
    /// Whether `state` is from `/proc`, which does not tell running from preempted.
    is_assumed: bool,
}

/// A change of state, with its time and its CPU.
pub type Change = (u64, u32, Switch);

impl Timeline {
    pub fn get(&self, tid: u32) -> Option<&Thread> {
        self.threads.get(&tid)
    }

    pub fn threads(&self) -> impl Iterator<Item = (u32, &Thread)> {
        self.threads.iter().map(|(&tid, thread)| (tid, thread))
    }

    /// The thread came onto `cpu`, or left it.
    pub fn switch(
        &mut self,
        time: u64,
        cpu: u32,
        (pid, tid): (u32, u32),
        is: ThreadState,
    ) -> Option<Change> {
        use ThreadState::*;
        if time <= self.ignored_until {
            return None;
        }
        match self.threads.get_mut(&tid) {
            Some(thread) => {
                thread.state = match (thread.state, is) {
                    (Running, Running) if thread.is_assumed => Preempted,
                    (Running, Running) => Unknown,
                    (Preempted | Blocked, Preempted | Blocked) if thread.is_assumed => Running,
                    (Preempted | Blocked, Preempted | Blocked) => Unknown,
                    (was, _) => was,
                };
                thread.cpu = cpu;
            }
            // The idle thread is 0, and one that has been reaped is -1.
            None if tid as i32 <= 0 || self.ended.contains_key(&tid) => return None,
            None => {}
        }
        Some(self.set(time, cpu, (pid, tid), is))
    }

    /// Ends the thread's stretch, if it has one, and begins another.
    pub fn set(&mut self, time: u64, cpu: u32, (pid, tid): (u32, u32), is: ThreadState) -> Change {
        let absent =
            Thread { pid, state: ThreadState::Absent, since: time, cpu, is_assumed: false };
        let thread = self.threads.entry(tid).or_insert(absent);
        let Thread { state: was, since, .. } = *thread;
        let time = time.max(since);
        // A record that changes nothing repeats the stretch, and does not end it.
        *thread = Thread { state: is, since: if is == was { since } else { time }, ..absent };
        (time, cpu, Switch { pid, tid, was, since, is })
    }

    /// As [`set`](Self::set), for a state that `/proc` gave. A later switch may correct it.
    pub fn assume(&mut self, time: u64, (pid, tid): (u32, u32), is: ThreadState) -> Change {
        let cpu = self.get(tid).map_or(0, |thread| thread.cpu);
        let change = self.set(time, cpu, (pid, tid), is);
        self.threads.entry(tid).and_modify(|thread| thread.is_assumed = true);
        change
    }

    pub fn end(&mut self, time: u64, tid: u32) -> Option<Change> {
        self.ended.insert(tid, time);
        let Thread { pid, state: was, since, cpu, .. } = self.threads.remove(&tid)?;
        Some((time.max(since), cpu, Switch { pid, tid, was, since, is: ThreadState::Absent }))
    }

    /// Every thread's stretch, as if it ended at `time` in the state `is`, or began then if `is` is
    /// `None`. The threads keep their states.
    pub fn cut(&mut self, time: u64, is: Option<ThreadState>) -> Vec<Change> {
        let change = |(&tid, thread): (&u32, &mut Thread)| {
            let (Thread { pid, state, since, cpu, .. }, time) = (*thread, time.max(thread.since));
            thread.since = time;
            let switch = match is {
                Some(is) => Switch { pid, tid, was: state, since, is },
                None => Switch { pid, tid, was: ThreadState::Absent, since: time, is: state },
            };
            (time, cpu, switch)
        };
        self.threads.iter_mut().map(change).collect()
    }

    /// Records were lost from `time` on. Switches are ignored until [`recover`](Self::recover).
    pub fn lose(&mut self, time: u64) -> Vec<Change> {
        self.ignored_until = u64::MAX;
        let threads = Vec::from_iter(self.threads().map(|(tid, it)| (it.cpu, (it.pid, tid))));
        threads.into_iter().map(|(cpu, id)| self.set(time, cpu, id, ThreadState::Unknown)).collect()
    }

    pub fn is_lost(&self) -> bool {
        self.ignored_until == u64::MAX
    }

    /// Whether records that were lost from `time` on have been allowed for.
    pub fn has_lost(&self, time: u64) -> bool {
        time <= self.ignored_until
    }

    /// No record after `time` was lost.
    pub fn recover(&mut self, time: u64) {
        self.ignored_until = time;
    }

    pub fn forget_ended(&mut self, now: u64) {
        self.ended.retain(|_, time| now.saturating_sub(*time) < ENDING_TIME);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ThreadState::*;

    const ID: (u32, u32) = (1, 2);

    fn stretches(changes: impl IntoIterator<Item = Option<Change>>) -> Vec<(ThreadState, u64)> {
        let changes = changes.into_iter().flatten().filter(|(_, _, it)| it.was != Absent);
        changes.map(|(time, _, it)| (it.was, time - it.since)).collect()
    }

    //  time  10    20    35        70    75   90
    //        | new | run | blocked | run | preempted
    #[test]
    fn stretches_add_up_to_the_life() {
        let mut line = Timeline::default();
        let changes = [
            Some(line.set(10, 0, ID, Preempted)),
            line.switch(20, 0, ID, Running),
            line.switch(35, 0, ID, Blocked),
            line.switch(70, 1, ID, Running),
            line.switch(75, 1, ID, Preempted),
            line.end(90, ID.1),
            line.switch(95, 1, ID, Blocked),
        ];
        let expected =
            [(Preempted, 10), (Running, 15), (Blocked, 35), (Running, 5), (Preempted, 15)];
        assert_eq!(stretches(changes), expected);
        assert_eq!(line.threads().count(), 0);
    }

    #[test]
    fn a_first_switch_corrects_proc_and_a_later_one_contradicts() {
        let mut line = Timeline::default();
        line.assume(10, ID, Running);
        let changes = [line.switch(30, 0, ID, Running), line.switch(35, 0, ID, Running)];
        assert_eq!(stretches(changes), [(Preempted, 20), (Unknown, 5)]);
    }

    #[test]
    fn a_wait_does_not_reach_across_lost_records() {
        let mut line = Timeline::default();
        line.set(10, 0, ID, Blocked);
        let mut changes = vec![line.lose(20).pop(), line.switch(25, 1, ID, Running)];
        line.recover(50);
        changes.extend([Some(line.assume(50, ID, Blocked)), line.switch(60, 0, ID, Running)]);
        assert_eq!(stretches(changes), [(Blocked, 10), (Unknown, 30), (Blocked, 10)]);
    }
}
