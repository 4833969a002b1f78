//! Turns switch records into waits with stacks, and into running time for the samples.
//!
//! Each thread has a time up to which its life has been written. Every step moves that on, and
//! gives the time in between to one row or to the gap for lost records. So the rows add up to the
//! life, which the totals measure by its two ends alone.

mod output;
mod reason;
mod running;

use super::context::Context;
use super::processes::Processes;
use super::stack::{self, KernelSpace};
use crate::model::{self, Facts, Id, NoStack, Stack, State, WallEvents};
use crate::source::{Location, Record, Sample, WaitPlan};
use output::{Callers, Output, Stretch};
use perfmon::buffer::{SleepReason, Sleeper, Switch, ThreadState};
use perfmon::gap::{Gap, Kind};
use reason::Reason;
use running::{RunningTime, Sampled};
use rustc_hash::FxHashMap;

const MILLISECOND: u64 = 1_000_000;
/// A wait that goes on is written in pieces of at least this length, and of a quarter of its age,
/// so that a recorder that is killed leaves most of it.
const LEAST_PIECE: u64 = 1000 * MILLISECOND;
/// A thread's shorter waits are merged once they come more often than one in this time, ...
const LEAST_WHOLE_WAIT: u64 = MILLISECOND;
/// ... and it is this far ahead of that rate.
const BURST_OF_WAITS: u64 = 50 * MILLISECOND;
/// The host is asked about a wait of this length that still lacks a whole stack or a reason.
const LEAST_WAIT_TO_ASK: u64 = 2 * MILLISECOND;
const MOST_ASKED_A_BATCH: usize = 512;
/// Few waits are asked about, so each can have far more of its stack than a sample.
const ASKED_STACK_BYTES: usize = 256 << 10;

pub(super) struct Waits {
    events: WallEvents,
    plan: WaitPlan,
    lives: FxHashMap<u32, Life>,
    output: Output,
    /// Those of the latest sample.
    weights: Vec<u64>,
    /// By the address of a kernel frame.
    kernel_reasons: FxHashMap<u64, Option<Reason>>,
    /// Whether the latest sample of a switch could not tell any reason.
    lacks_reasons: bool,
    totals: Totals,
    /// The end of the latest batch.
    now: u64,
}

/// In nanoseconds, of what has ended or been written.
#[derive(Default)]
struct Totals {
    lives: u64,
    blocked: u64,
    preempted: u64,
    unknown: u64,
}

#[derive(Default)]
struct Life {
    pid: u32,
    cpu: u32,
    /// When it began to be measured, in this segment.
    began: u64,
    state: ThreadState,
    /// When that state began.
    since: u64,
    /// The time up to which all of it is in rows, in `running` or in a gap.
    written: u64,
    running: RunningTime,
    has_run: bool,
    wait: Wait,
    /// The stack of a sample of a switch, until the switch itself follows.
    leaving: Option<Place>,
    /// When its waits so far will have been paid for, at one in [`LEAST_WHOLE_WAIT`].
    paid_at: u64,
}

/// What is known of the wait that a thread is in.
#[derive(Default)]
struct Wait {
    place: Place,
    /// A reading of the sleeping thread, which holds if the wait lasts until the time beside it.
    unconfirmed: Option<(Place, u64)>,
    /// Why a reading gave no stack.
    failure: Option<NoStack>,
    was_asked: bool,
    /// Whether a piece of it has been written.
    is_begun: bool,
}

#[derive(Default)]
struct Place {
    callers: Option<Callers>,
    reason: Option<Reason>,
}

impl Wait {
    /// The wait has lasted until `time`.
    fn confirm(&mut self, time: u64) {
        let Some((new, _)) = self.unconfirmed.take_if(|(_, until)| *until <= time) else { return };
        let Place { callers, reason } = &mut self.place;
        if matches!((*callers, new.callers), (None, _) | (Some((_, true)), Some((_, false)))) {
            *callers = new.callers;
        }
        *reason = reason.take().or(new.reason);
    }

    fn is_worth_asking_about(&self) -> bool {
        let is_known = matches!(self.place, Place { callers: Some((_, false)), reason: Some(_) });
        !is_known && !self.was_asked && self.unconfirmed.is_none()
    }
}

impl Waits {
    /// `None` unless `facts` has the events of waits.
    pub fn new(facts: &Facts, plan: WaitPlan) -> Option<Self> {
        let events = facts.wall_events()?;
        let output = Output::new(events, facts.events.len());
        let (lives, weights, kernel_reasons, totals) = Default::default();
        Some(Self {
            events,
            plan,
            lives,
            output,
            weights,
            kernel_reasons,
            lacks_reasons: false,
            totals,
            now: 0,
        })
    }

    /// Whether `sample` is of a thread that is leaving its CPU, and not of one of the user's events.
    pub fn is_of_switch(&self, sample: &Sample<'_>) -> bool {
        usize::from(sample.event) == self.events.wall_time
    }

    /// Whether only the host can tell reasons, for which batches should be frequent.
    pub fn asks_for_reasons(&self) -> bool {
        self.lacks_reasons
    }

    /// Takes the stack of a sample of a switch.
    pub fn leaving(&mut self, sample: &Sample<'_>, callers: Callers, kernel: &mut KernelSpace) {
        let (Some(life), Location::Stack(copied) | Location::Chain { sample: copied, .. }) =
            (self.lives.get_mut(&sample.tid), &sample.location)
        else {
            return;
        };
        let reason = copied.kernel_frames.iter().rev().find_map(|address| {
            let name = || reason::of_kernel_function(kernel.name(address.wrapping_sub(1))?);
            self.kernel_reasons.entry(address).or_insert_with(name).clone()
        });
        self.lacks_reasons = kernel.name(copied.pc).is_none();
        life.leaving = Some(Place { callers: Some(callers), reason });
    }

    /// The `weights` of a sample of the thread `tid`, with its share of the running time.
    pub fn weigh(&mut self, tid: u32, sample: &model::Sample, weights: &[u64]) -> &[u64] {
        weights.clone_into(&mut self.weights);
        let life = self.lives.get_mut(&tid).filter(|life| life.state == ThreadState::Running);
        if let (Some(life), 0) = (life, sample.event) {
            let (time, stack) = (sample.time, sample.stack);
            life.running.add(time.saturating_sub(life.written));
            life.written = life.written.max(time);
            self.weights[self.events.wall_time] =
                life.running.sample(Sampled { time, stack }, self.plan.period);
        }
        &self.weights
    }

    /// Takes a record of a switch, of a sleeper, or of lost switches.
    pub fn add(
        &mut self,
        record: &Record<'_>,
        processes: &mut Processes,
        kernel: &mut KernelSpace,
        cx: &mut Context<'_>,
    ) {
        match record {
            Record::Switch { cpu, switch } => self.switch(*cpu, switch, processes, cx),
            Record::Sleeper(sleeper) => self.sleeper(sleeper, processes, kernel, cx),
            // Each thread's next record will say what it was doing.
            _ => self.lives.values_mut().for_each(|life| life.state = ThreadState::Unknown),
        }
    }

    /// Takes a reading of a thread that was blocked when it began.
    fn sleeper(
        &mut self,
        sleeper: &Sleeper<'_>,
        processes: &mut Processes,
        kernel: &mut KernelSpace,
        cx: &mut Context<'_>,
    ) {
        let life = self.lives.get_mut(&sleeper.tid).filter(|it| it.state == ThreadState::Blocked);
        let Some(Life { wait, .. }) = life else { return };
        if sleeper.reason == SleepReason::Forbidden {
            (wait.failure, wait.was_asked) = (Some(NoStack::Forbidden), true);
            return;
        }
        let callers = stack::of_sleeper(sleeper, processes.sampled(sleeper.pid, cx), kernel, cx);
        let place = Place { callers: Some(callers), reason: reason::of_sleeper(sleeper.reason) };
        wait.confirm(cx.time);
        (wait.unconfirmed, wait.failure) =
            (Some((place, sleeper.read_until)), Some(NoStack::Moved));
    }

    fn switch(
        &mut self,
        cpu: u32,
        switch: &Switch,
        processes: &mut Processes,
        cx: &mut Context<'_>,
    ) {
        let (&Switch { pid, tid, was, since, is }, time) = (switch, cx.time);
        let new = || {
            let began =
                if was == ThreadState::Absent { time } else { since.max(self.now).min(time) };
            Life { pid, cpu, began, since, written: began, ..Life::default() }
        };
        let mut life = self.lives.remove(&tid).unwrap_or_else(new);
        if since != life.since {
            // Records were lost, and with them what the thread did until `since`.
            life.wait = Wait::default();
            self.write(tid, &mut life, ThreadState::Unknown, since, processes, cx);
        }
        (life.state, life.since) = (is, since);
        if was != is {
            self.write(tid, &mut life, was, time, processes, cx);
            let place = life.leaving.take().filter(|_| was == ThreadState::Running);
            life.wait = Wait { place: place.unwrap_or_default(), ..Wait::default() };
            (life.since, life.cpu) = (time, cpu);
            life.has_run |= was == ThreadState::Running;
        }
        match is {
            ThreadState::Absent => {
                self.write_running(tid, &mut life, true, processes, cx);
                self.totals.lives += life.written - life.began;
                return;
            }
            ThreadState::Blocked => self.end_burst(tid, &mut life, processes, cx),
            _ => {}
        }
        self.lives.insert(tid, life);
    }

    /// Writes all of the thread `tid` so far, since it is about to run another program.
    pub fn exec(&mut self, tid: u32, processes: &mut Processes, cx: &mut Context<'_>) {
        // A command has no entry until its first `exec`, and has no time either.
        let is_old = |life: &Life| life.began < cx.time;
        if self.lives.get(&tid).is_some_and(is_old) {
            self.cut(tid, cx.time, processes, cx);
        }
    }

    /// Writes the time from `life.written` until `time`, in which the thread was in `state`.
    fn write(
        &mut self,
        tid: u32,
        life: &mut Life,
        state: ThreadState,
        time: u64,
        processes: &mut Processes,
        cx: &mut Context<'_>,
    ) {
        let (from, length) = (life.written, time.saturating_sub(life.written));
        life.written += length;
        let (state, total) = match state {
            _ if length == 0 => return,
            ThreadState::Running => return life.running.add(length),
            ThreadState::Preempted => (State::Preempted, &mut self.totals.preempted),
            ThreadState::Blocked => (State::Blocked, &mut self.totals.blocked),
            _ => return self.totals.unknown += length,
        };
        *total += length;
        let wait = &mut life.wait;
        wait.confirm(time);
        let cause = match (state, self.plan.samples_switches) {
            (State::Preempted, _) if !life.has_run => NoStack::NotYetRun,
            (_, true) if life.has_run && !wait.is_begun => NoStack::TooFrequent,
            (State::Preempted, false) => NoStack::Unprivileged,
            _ => NoStack::Short,
        };
        let is_first = !std::mem::replace(&mut wait.is_begun, true);
        let is_short = is_first && length < LEAST_WHOLE_WAIT;
        let is_frequent = is_short && life.paid_at > time + BURST_OF_WAITS;
        if is_short && !is_frequent {
            life.paid_at = life.paid_at.max(time) + LEAST_WHOLE_WAIT;
        }
        let stretch = Stretch {
            thread: processes.sampled(life.pid, cx).thread_entry(tid, cx),
            cpu: life.cpu,
            time: from,
            length,
            state,
            callers: wait.place.callers.ok_or(
                wait.failure
                    .or(self.plan.no_stack.filter(|_| cause != NoStack::NotYetRun))
                    .unwrap_or(cause),
            ),
            // A thread can be preempted inside a call, but does not wait for it.
            reason: wait.place.reason.clone().filter(|_| state == State::Blocked),
            count: is_first.into(),
        };
        self.output.add(stretch, is_frequent, cx);
    }

    fn end_burst(
        &mut self,
        tid: u32,
        life: &mut Life,
        processes: &mut Processes,
        cx: &mut Context<'_>,
    ) {
        if let Some((Sampled { time, stack }, length)) = life.running.end_burst(self.plan.period) {
            self.add_running(tid, life, (time, length), Ok((stack, false)), processes, cx);
        }
    }

    /// Writes the running time that no sample will stand for: all that is left, if it `is_last`.
    fn write_running(
        &mut self,
        tid: u32,
        life: &mut Life,
        is_last: bool,
        processes: &mut Processes,
        cx: &mut Context<'_>,
    ) {
        if is_last {
            self.end_burst(tid, life, processes, cx);
        }
        let length = life.running.take_unsampled(if is_last { 0 } else { self.plan.period });
        if length > 0 {
            let time = life.written - length;
            self.add_running(tid, life, (time, length), Err(NoStack::NotSampled), processes, cx);
        }
    }

    fn add_running(
        &mut self,
        tid: u32,
        &Life { pid, cpu, .. }: &Life,
        (time, length): (u64, u64),
        callers: Result<Callers, NoStack>,
        processes: &mut Processes,
        cx: &mut Context<'_>,
    ) {
        let (thread, state) = (processes.sampled(pid, cx).thread_entry(tid, cx), State::Running);
        let stretch = Stretch { thread, cpu, time, length, state, callers, reason: None, count: 1 };
        self.output.add(stretch, false, cx);
    }

    /// Writes all of a thread's life up to `time`.
    fn cut(&mut self, tid: u32, time: u64, processes: &mut Processes, cx: &mut Context<'_>) {
        let Some(mut life) = self.lives.remove(&tid) else { return };
        let state = life.state;
        self.write(tid, &mut life, state, time, processes, cx);
        self.write_running(tid, &mut life, true, processes, cx);
        self.lives.insert(tid, life);
    }

    fn tids(&self) -> Vec<u32> {
        let mut tids = Vec::from_iter(self.lives.keys().copied());
        tids.sort_unstable();
        tids
    }

    /// Follows a batch that has all records up to `now`.
    pub fn end_batch(
        &mut self,
        now: u64,
        processes: &mut Processes,
        kernel: &mut KernelSpace,
        cx: &mut Context<'_>,
    ) {
        self.now = self.now.max(now);
        let (mut asked, mut copy, host) = (0, Vec::new(), cx.host);
        for tid in self.tids() {
            let Some(mut life) = self.lives.remove(&tid) else { continue };
            let (state, pid, age) = (life.state, life.pid, now.saturating_sub(life.since));
            let is_waiting = matches!(state, ThreadState::Blocked | ThreadState::Preempted);
            if is_waiting {
                life.wait.confirm(now);
            }
            let is_due = now.saturating_sub(life.written) >= LEAST_PIECE.max(age / 4);
            if state == ThreadState::Running || is_waiting && is_due {
                self.write(tid, &mut life, state, now, processes, cx);
            }
            self.write_running(tid, &mut life, false, processes, cx);
            let asks = state == ThreadState::Blocked
                && age >= LEAST_WAIT_TO_ASK
                && asked < MOST_ASKED_A_BATCH
                && life.wait.is_worth_asking_about();
            life.wait.was_asked |= asks;
            self.lives.insert(tid, life);
            if asks {
                asked += 1;
                copy.resize(ASKED_STACK_BYTES, 0);
                if let Some(sleeper) = host.sleeper(pid, tid, &mut copy) {
                    self.sleeper(&sleeper, processes, kernel, cx);
                }
            }
        }
        self.output.write_merged(cx);
        self.account(cx.interner.sink.facts());
    }

    /// Writes every life up to the end of the latest batch.
    pub fn write_all(&mut self, processes: &mut Processes, cx: &mut Context<'_>) {
        cx.time = self.now;
        self.tids().into_iter().for_each(|tid| self.cut(tid, self.now, processes, cx));
        self.output.write_merged(cx);
        self.account(cx.interner.sink.facts());
    }

    /// Follows [`write_all`](Self::write_all). `carry` gives a stack of the old sink to the new one.
    pub fn begin_segment(&mut self, mut carry: impl FnMut(Id<Stack>) -> Option<Id<Stack>>) {
        self.output.clear();
        self.totals = Totals::default();
        for Life { began, written, wait, leaving, .. } in self.lives.values_mut() {
            *began = *written;
            let unconfirmed = wait.unconfirmed.as_mut().map(|(place, _)| place);
            for place in
                [Some(&mut wait.place), unconfirmed, leaving.as_mut()].into_iter().flatten()
            {
                place.callers = place.callers.and_then(|(stack, cut)| Some((carry(stack)?, cut)));
            }
        }
    }

    fn account(&self, facts: &mut Facts) {
        let Totals { mut lives, mut blocked, mut preempted, .. } = self.totals;
        for life in self.lives.values() {
            let end = self.now.max(life.written);
            lives += end - life.began;
            match life.state {
                ThreadState::Blocked => blocked += end - life.written,
                ThreadState::Preempted => preempted += end - life.written,
                _ => {}
            }
        }
        facts.events[self.events.wall_time].total = Some(lives);
        facts.events[self.events.blocked].total = Some(blocked);
        facts.events[self.events.preempted].total = Some(preempted);
    }

    pub fn gaps(&self) -> Vec<Gap> {
        let lost = Gap::new(Kind::LostSwitches).event(WallEvents::NAMES[0]);
        let lost = (self.totals.unknown > 0).then(|| lost.amount(self.totals.unknown, "ns"));
        self.output.gaps().chain(lost).collect()
    }
}
