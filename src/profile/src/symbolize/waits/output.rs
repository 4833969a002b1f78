//! Writes stretches of wall time to the sink, and counts those that have no stack.

use super::reason::Reason;
use crate::model::{
    self, Frame, FrameKind, Id, Library, NoStack, Stack, State, Thread, WallEvents,
};
use crate::symbolize::context::Context;
use perfmon::gap::{Gap, Kind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A stack, and whether it is cut short.
pub(super) type Callers = (Id<Stack>, bool);

/// Some of a thread's time in one state.
pub(super) struct Stretch {
    pub thread: Id<Thread>,
    pub cpu: u32,
    pub time: u64,
    pub length: u64,
    pub state: State,
    pub callers: Result<Callers, NoStack>,
    pub reason: Option<Reason>,
    /// 0 if it continues the thread's previous wait.
    pub count: u64,
}

pub(super) struct Output {
    events: WallEvents,
    weights: Vec<u64>,
    stand_ins: FxHashMap<(State, Option<Reason>), Id<Frame>>,
    causes: FxHashMap<NoStack, Id<Stack>>,
    /// Frequent waits, each with the sum of their lengths, until the batch ends.
    merged: FxHashMap<(Id<Thread>, Id<Stack>), (model::Sample, u64)>,
    waited: u64,
    without_stack: BTreeMap<NoStack, u64>,
    cut_short: u64,
}

impl Output {
    pub fn new(events: WallEvents, columns: usize) -> Self {
        let (stand_ins, causes, merged, without_stack) = Default::default();
        let weights = vec![0; columns];
        Self { events, weights, stand_ins, causes, merged, waited: 0, without_stack, cut_short: 0 }
    }

    /// Forgets every id and amount.
    pub fn clear(&mut self) {
        *self = Self::new(self.events, self.weights.len());
    }

    /// Writes `stretch` or, if it `is_frequent`, adds it to the others with its thread and stack.
    pub fn add(&mut self, stretch: Stretch, is_frequent: bool, cx: &mut Context<'_>) {
        let Stretch { thread, cpu, time, length, state, callers, reason, count } = stretch;
        let (mut stack, cut_short) = callers.unwrap_or_else(|cause| (self.cause(cause, cx), false));
        if state != State::Running {
            let frame = *self.stand_ins.entry((state, reason)).or_insert_with_key(|(_, reason)| {
                label(&state.frame_name(reason.as_deref()), FrameKind::Wait, cx)
            });
            stack = cx.interner.call(Stack { caller: Some(stack), frame, cut_short });
            self.waited += length;
            self.cut_short += if cut_short { length } else { 0 };
            if let Err(cause) = callers {
                *self.without_stack.entry(cause).or_default() += length;
            }
        }
        let event = self.events.wall_time as u16;
        let sample = model::Sample { time, cpu, thread, stack, event, state, count };
        if is_frequent {
            let none = (model::Sample { count: 0, ..sample }, 0);
            let (merged, sum) = self.merged.entry((thread, stack)).or_insert(none);
            (merged.count, *sum) = (merged.count + 1, *sum + length);
        } else {
            self.write(&sample, length, cx);
        }
    }

    pub fn write_merged(&mut self, cx: &mut Context<'_>) {
        let mut merged = Vec::from_iter(self.merged.drain().map(|(_, it)| it));
        merged.sort_by_key(|(sample, _)| (sample.time, sample.thread));
        merged.iter().for_each(|(sample, length)| self.write(sample, *length, cx));
    }

    fn write(&mut self, sample: &model::Sample, length: u64, cx: &mut Context<'_>) {
        self.events.weigh(sample.state, length, &mut self.weights);
        cx.interner.sink.sample(sample, &self.weights, false);
    }

    fn cause(&mut self, cause: NoStack, cx: &mut Context<'_>) -> Id<Stack> {
        *self.causes.entry(cause).or_insert_with(|| {
            let frame = label(cause.name(), FrameKind::Unknown, cx);
            cx.interner.stack(&[frame], false)
        })
    }

    /// These are rows too, so none has an event.
    pub fn gaps(&self) -> impl Iterator<Item = Gap> + '_ {
        let causes = self.without_stack.iter().filter_map(|(cause, &time)| {
            let kind = match cause {
                NoStack::Short => Kind::ShortWaits,
                NoStack::Moved => Kind::MovedStacks,
                NoStack::Forbidden => Kind::UnreadableStacks,
                NoStack::Unprivileged => Kind::UnsampledPreemption,
                NoStack::TooFrequent => Kind::FrequentSwitches,
                NoStack::NotRecorded => Kind::UnrecordedWaits,
                // Nothing was missed: it had no stack yet.
                NoStack::NotYetRun | NoStack::NotSampled => return None,
            };
            Some((kind, time))
        });
        let all = causes.chain([(Kind::TruncatedWaits, self.cut_short)]).filter(|&(_, it)| it > 0);
        all.map(|(kind, time)| Gap::new(kind).amount(time, "ns").of(self.waited))
    }
}

fn label(name: &str, kind: FrameKind, cx: &mut Context<'_>) -> Id<Frame> {
    cx.interner.label(name, Library::new(Library::WAIT), kind)
}
