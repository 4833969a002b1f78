use super::*;
use crate::source::StackReading;
use crate::unwind::{Arch, Call, Registers, Rule};
use std::cell::Cell;

const SP: u64 = 0x7000_0000;
const READING: u64 = 10 * MILLISECOND;
/// Functions begin at multiples of this. The one at 0 has the huge frame, and the rest no callers.
const FUNCTION: u64 = 0x100;
/// A call of another function, which a reading finds once the huge frame has returned.
const ELSEWHERE: u64 = 0x910;

struct Program;

impl Code for Program {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        Some(if address < FUNCTION { Rule::FramePointer } else { Rule::Outermost })
    }

    fn call_before(&mut self, address: u64) -> Option<Call> {
        Some(Call::To(if address == ELSEWHERE + 1 { 0x5000 } else { 0 }))
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        Some(address - address % FUNCTION)
    }
}

/// A thread whose frame at [`SP`] was called from `caller_at` at each time.
struct Machine<F> {
    caller_at: F,
    first_reading: u64,
    next_reading: Cell<u64>,
}

impl<F: Fn(u64) -> u64> Host for Machine<F> {
    fn stack_readings(&self, _: ThreadId, until: u64) -> Vec<StackReading> {
        let mut readings = Vec::new();
        let until = until.max(self.first_reading);
        while self.next_reading.get() < until + READING {
            let time = self.next_reading.replace(self.next_reading.get() + READING);
            let mut page = [0; StackReading::PAGE_BYTES];
            page[8..16].copy_from_slice(&((self.caller_at)(time) + 1).to_le_bytes());
            readings.push(StackReading::default().next(time, SP, &page).0);
        }
        readings
    }
}

/// The inferred caller of each of 2,000 samples, a millisecond apart. The thread is `in_frame` at only
/// some, and the first reading is at `first_reading`.
fn inferred(
    caller_at: impl Fn(u64) -> u64,
    in_frame: impl Fn(u64) -> bool,
    first_reading: u64,
) -> Vec<(u64, Option<u64>)> {
    let host = Machine { caller_at, first_reading, next_reading: first_reading.into() };
    let mut outer = OuterFrames { is_enabled: true, reads_stacks: true, ..Default::default() };
    let (frame, batch) = (Registers::new(Arch::X86_64, 8, SP, SP, 0), Batch::default());
    let mut found = Vec::new();
    for time in (0..2000).map(|sample| sample * MILLISECOND + 1) {
        if in_frame(time) {
            let cut = Cut { time, frame, chain: &[] };
            let callers = outer.callers((1, 1), &cut, &batch, &mut Program, &host);
            found.push((time, callers.map(|callers| callers[0])));
        } else {
            outer.was_enough((1, 1), time, SP);
        }
        if time % READING == 1 {
            outer.end_batch(time, &host);
        }
    }
    found
}

/// How many samples get their true caller, and how many another.
fn right_and_wrong(caller_at: impl Fn(u64) -> u64 + Copy, first_reading: u64) -> (usize, usize) {
    let found = inferred(caller_at, |_| true, first_reading);
    let right = found.iter().filter(|&&(time, caller)| caller == Some(caller_at(time))).count();
    (right, found.iter().filter(|(_, caller)| caller.is_some()).count() - right)
}

/// Whether an event of this many `percent` happens at `time`.
fn chance(seed: u64, time: u64, percent: u64) -> bool {
    fastrand::Rng::with_seed(seed << 48 ^ time).u64(..100) < percent
}

#[test]
fn a_steady_caller_is_inferred_from_before_the_first_reading() {
    assert_eq!(right_and_wrong(|_| 0x110, 100 * MILLISECOND), (2000, 0));
}

#[test]
fn phases_are_inferred_but_for_their_ends() {
    for length in [33, 77, 150, 500] {
        let caller_at = |time| 0x110 + time / (length * MILLISECOND) % 2 * FUNCTION;
        let (right, wrong) = right_and_wrong(caller_at, 100 * MILLISECOND);
        // Short phases take some of the first 400 ms to prove that they last.
        let unknown = if length < 100 { 400 } else { 100 } + 2000 / length as usize * 10;
        assert!(right >= 2000 - unknown && wrong == 0, "{length} ms: {right}, {wrong}");
    }
}

#[test]
fn callers_that_take_turns_quickly_are_not_inferred() {
    for percent in [50, 25, 5] {
        let wrong = (0..20).map(|seed| {
            let caller_at = |time| if chance(seed, time, percent) { 0x210 } else { 0x110 };
            right_and_wrong(caller_at, READING).1
        });
        let wrong: usize = wrong.sum();
        assert!(wrong <= 400, "{wrong} of 40,000, with {percent}% from the second");
    }
}

#[test]
fn callers_that_agree_in_pairs_by_chance_are_not_inferred() {
    let caller_at = |time| 0x110 + time / (2 * READING) % 2 * FUNCTION;
    assert!(inferred(caller_at, |_| true, READING).iter().all(|(_, caller)| caller.is_none()));
}

#[test]
fn one_function_that_calls_from_two_lines_is_given_without_either() {
    let found = inferred(|time| if chance(1, time, 50) { 0x110 } else { 0x120 }, |_| true, READING);
    assert!(found[200..].iter().all(|(_, caller)| *caller == Some(0x100)));
}

#[test]
fn other_calls_in_the_frames_place_are_passed_over() {
    let in_frame = |time| chance(1, time, 50);
    let found = inferred(|time| if in_frame(time) { 0x110 } else { ELSEWHERE }, in_frame, READING);
    let right = found.iter().filter(|(_, caller)| *caller == Some(0x110)).count();
    assert!(right * 100 >= found.len() * 98, "{right} of {}", found.len());
}

#[test]
fn a_second_caller_is_not_passed_over_for_coming_by_a_tail_call() {
    let caller_at = |time| if chance(1, time, 50) { 0x110 } else { ELSEWHERE };
    // It takes some ten readings to show that the thread is found here too seldom.
    assert!(inferred(caller_at, |_| true, READING)[100..]
        .iter()
        .all(|(_, caller)| caller.is_none()));
}

#[test]
fn a_shallower_sample_gives_the_callers_unless_they_take_turns() {
    let callers = |seen: &[u64]| {
        let (mut deep, mut starts) = (Deep::default(), FxHashMap::default());
        let places = &mut Places { code: &mut Program, function_starts: &mut starts };
        let frame = Registers::new(Arch::X86_64, 8, SP, SP, 0);
        for (time, caller) in (0..).step_by(2).zip(seen) {
            let stack = &[0, caller + 1].map(u64::to_le_bytes).concat();
            deep.add_sample(time, &Snapshot { registers: frame, stack, chain: () }, places);
        }
        deep.callers(&Cut { time: 1, frame, chain: &[] }, false, places).ok()
    };
    assert_eq!(callers(&[0x110]), Some(vec![0x110]));
    assert_eq!(callers(&[0x110, 0x110, 0x210, 0x210]), Some(vec![0x110]));
    assert_eq!(callers(&[0x110, 0x210]), None);
    assert_eq!(callers(&[0x110, 0x110, 0x210, 0x110]), None);
}
