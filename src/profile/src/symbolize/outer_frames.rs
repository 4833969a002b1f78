//! Infers the callers that lie beyond a sample's copy of the stack, from the thread's live stack.
//!
//! The live stack is read after each batch, and so not at the moment of any sample. A walk goes on
//! through the latest three readings, which lie on both sides of the sample. Its frames are taken
//! only if all three reach the outermost frame by the same calls.
//!
//! Two callers that take turns quickly could agree by chance. So they must stay the same for several
//! batches before they are believed, and for longer each time that they soon change.

use crate::source::Host;
use crate::unwind::{self, Code, Registers, Snapshot, Stop};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;

const READINGS: usize = 3;
/// The readings must all be this many nanoseconds or less from the sample.
const MAX_AGE: u64 = 250_000_000;
/// For how many batches callers must stay the same, and how many more for each time that they changed.
const BATCHES_FOR_A_CHANGE: u32 = 8;
/// The most that is read of one thread's stack, and of all threads', for one batch.
const MAX_STACK_BYTES: u64 = 2 << 20;
const MAX_BATCH_BYTES: u64 = 16 << 20;
/// A reading starts this far below the deepest frame, in case a later sample is deeper still.
const MARGIN_BYTES: u64 = 64 << 10;
/// More frames than this are not remembered for one thread.
const MAX_FRAMES: usize = 4096;

struct Reading {
    time: u64,
    start: u64,
    bytes: Vec<u8>,
}

/// What has been seen above the frame at one stack pointer.
#[derive(Default)]
struct Steadiness {
    has_differed: bool,
    /// How often the callers changed soon after they had agreed. The end of a long phase is not counted.
    changes: u32,
    /// In how many batches since the latest change the readings agreed.
    steady_batches: u32,
    batch: u64,
}

struct Thread {
    readings: VecDeque<Reading>,
    /// The batch of the latest reading, and when a sample last needed one.
    batch: u64,
    needed_at: u64,
    /// The lowest stack pointer at which a walk has stopped.
    lowest: u64,
    /// The mapping that holds `lowest`.
    stack: Range<u64>,
    frames: FxHashMap<u64, Steadiness>,
    /// This batch's answers, by the frame's address, stack pointer and frame pointer.
    answers: FxHashMap<(u64, u64, Option<u64>), Option<Vec<u64>>>,
}

#[derive(Default)]
pub(super) struct OuterFrames {
    /// Nothing is read or inferred unless this is set.
    pub is_enabled: bool,
    /// By process and thread.
    threads: FxHashMap<(u32, u32), Thread>,
    batch: u64,
    bytes_left: u64,
}

impl OuterFrames {
    /// Whether stacks are being read, which works best with batches a few milliseconds apart.
    pub fn is_active(&self) -> bool {
        self.threads.values().any(|thread| !thread.readings.is_empty())
    }

    /// Reads the stacks of the threads that were lately too deep.
    pub fn begin_batch(&mut self, host: &dyn Host) {
        (self.batch, self.bytes_left) = (self.batch + 1, MAX_BATCH_BYTES);
        self.threads.retain(|&(pid, _), thread| {
            thread.answers.clear();
            thread.read(pid, self.batch, &mut self.bytes_left, host);
            host.now().saturating_sub(thread.needed_at) < 4 * MAX_AGE
        });
    }

    /// The callers of the frame that has `registers`, innermost first, if they can be inferred.
    pub fn callers(
        &mut self,
        (pid, tid): (u32, u32),
        time: u64,
        registers: Registers,
        code: &mut impl Code,
        host: &dyn Host,
    ) -> Option<&[u64]> {
        let (sp, batch) = self.is_enabled.then_some((registers.sp(), self.batch))?;
        let thread = self.threads.entry((pid, tid)).or_insert_with(|| Thread {
            readings: VecDeque::new(),
            batch: 0,
            needed_at: time,
            lowest: sp,
            stack: 0..0,
            frames: FxHashMap::default(),
            answers: FxHashMap::default(),
        });
        // A thread that has gone to another stack starts afresh.
        let is_near = thread.lowest.abs_diff(sp) < MAX_STACK_BYTES / 2;
        (thread.needed_at, thread.lowest) =
            (time, if is_near { thread.lowest.min(sp) } else { sp });
        if thread.batch != batch {
            thread.read(pid, batch, &mut self.bytes_left, host);
        }
        let Thread { readings, frames, answers, .. } = thread;
        let surround = readings.len() == READINGS
            && readings[0].time <= time
            && time <= readings[READINGS - 1].time
            && readings.iter().all(|reading| reading.time.abs_diff(time) <= MAX_AGE);
        if !surround {
            return None;
        }
        let answer = answers.entry((registers.pc(), sp, registers.fp())).or_insert_with(|| {
            let mut walks = readings.iter().map(|reading| reading.callers(registers, code));
            let first = walks.next()?;
            let is_same = walks.all(|walk| walk == first);
            if frames.len() == MAX_FRAMES {
                frames.retain(|_, frame| frame.has_differed);
            }
            let is_steady = frames.entry(sp).or_default().observe(is_same, batch);
            first.filter(|_| is_steady)
        });
        answer.as_deref()
    }
}

impl Thread {
    fn read(&mut self, pid: u32, batch: u64, bytes_left: &mut u64, host: &dyn Host) {
        self.batch = batch;
        if !self.stack.contains(&self.lowest) {
            self.stack = host.stack_range(pid, self.lowest).unwrap_or_default();
        }
        let start = self.lowest.saturating_sub(MARGIN_BYTES).max(self.stack.start);
        let length = self.stack.end.saturating_sub(start).min(MAX_STACK_BYTES).min(*bytes_left);
        let bytes = host.memory(pid, start, length as usize);
        if bytes.is_empty() {
            return;
        }
        *bytes_left -= bytes.len() as u64;
        if self.readings.len() == READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back(Reading { time: host.now(), start, bytes });
    }
}

impl Reading {
    fn callers(&self, registers: Registers, code: &mut impl Code) -> Option<Vec<u64>> {
        let stack = self.bytes.get(registers.sp().checked_sub(self.start)? as usize..)?;
        let (snapshot, mut addresses) =
            (Snapshot { registers, stack, chain: [].into_iter() }, Vec::new());
        let stop = unwind::walk(snapshot, code, crate::model::MAX_DEPTH, &mut addresses);
        (stop == Stop::Outermost).then(|| addresses.split_off(1))
    }
}

impl Steadiness {
    /// Takes in whether this batch's readings agree, and says whether to believe them.
    fn observe(&mut self, is_same: bool, batch: u64) -> bool {
        let is_new_batch = std::mem::replace(&mut self.batch, batch) != batch;
        if is_same {
            self.steady_batches += u32::from(is_new_batch);
        } else {
            let steady = std::mem::take(&mut self.steady_batches);
            self.changes += u32::from((1..BATCHES_FOR_A_CHANGE).contains(&steady));
            self.has_differed = true;
        }
        let needed = (1 + self.changes).saturating_mul(BATCHES_FOR_A_CHANGE);
        is_same && self.steady_batches >= needed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unwind::{Arch, Call, Rule};
    use std::cell::Cell;

    const SP: u64 = 0x7000_0000;
    const BATCH: u64 = 10_000_000;

    /// A thread whose frame at [`SP`] has one caller, the outermost function.
    #[derive(Default)]
    struct Live {
        time: Cell<u64>,
        caller: Cell<u64>,
    }

    impl Host for Live {
        fn now(&self) -> u64 {
            self.time.get()
        }

        fn memory(&self, _: u32, _: u64, _: usize) -> Vec<u8> {
            [0, self.caller.get() + 1].map(u64::to_le_bytes).concat()
        }

        fn stack_range(&self, _: u32, _: u64) -> Option<Range<u64>> {
            Some(SP..SP + 16)
        }
    }

    struct Program;

    impl Code for Program {
        fn rule(&mut self, address: u64) -> Option<Rule> {
            Some(if address == 0 { Rule::FramePointer } else { Rule::Outermost })
        }

        fn call_before(&mut self, _: u64) -> Option<Call> {
            None
        }

        fn function_start(&mut self, _: u64) -> Option<u64> {
            None
        }
    }

    /// Of 200 samples, each between two readings: how many get their true caller, and how many another.
    fn right_and_wrong(mut caller_at: impl FnMut(u64) -> u64) -> (u32, u32) {
        let (live, registers) = (Live::default(), Registers::new(Arch::X86_64, 0, SP, SP, 0));
        let mut outer = OuterFrames { is_enabled: true, ..OuterFrames::default() };
        let (mut right, mut wrong) = (0, 0);
        for time in (1..=200).map(|batch| batch * BATCH) {
            let truth = caller_at(time - BATCH / 2);
            live.time.set(time);
            live.caller.set(caller_at(time));
            outer.begin_batch(&live);
            if let Some(found) =
                outer.callers((1, 1), time - BATCH / 2, registers, &mut Program, &live)
            {
                *if found == [truth] { &mut right } else { &mut wrong } += 1;
            }
        }
        (right, wrong)
    }

    #[test]
    fn steady_callers_and_long_phases_are_inferred() {
        assert_eq!(right_and_wrong(|_| 1), (191, 0));
        let (right, wrong) = right_and_wrong(|time| 1 + time / (50 * BATCH) % 2);
        assert!(right >= 155 && wrong == 0, "{right}, {wrong}");
    }

    #[test]
    fn callers_that_take_turns_quickly_are_not() {
        let mut wrong = 0;
        for mut state in 1..=50_u64 {
            let random = |_| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                1 + (state >> 63)
            };
            wrong += right_and_wrong(random).1;
        }
        assert!(wrong <= 5, "{wrong} of 10,000");
    }
}
