//! Finds a sample's callers in its copy of the stack.
//!
//! Each frame is left by its unwind table or, if it has none, by its frame pointer. A stack is whole
//! only if it reaches a frame that says it has no caller; any other end is marked as cut short.

#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
pub(super) mod arch;
mod rule;

pub(super) use rule::{Bytes, Formula, Rule};

use super::catalog::Catalog;
use super::process::Process;
use crate::file::MAX_DEPTH;
use crate::model::{Frame, Id};
use perfmon::buffer::{Registers, Sample};
use std::rc::Rc;

/// How to get from the code at an address to its caller.
#[derive(Clone)]
pub(super) enum Step {
    /// By its unwind table.
    Table(Rc<Rule>),
    /// It has no table.
    FramePointer,
    /// It has no table, and has left the return address where the call put it.
    Stub,
    /// A signal handler returns here, and the interrupted registers are on the stack.
    Signal,
    /// It has no caller.
    Outermost,
}

impl Step {
    fn keeps_frame_pointer(&self) -> bool {
        match self {
            Self::Table(rule) => rule.keeps_frame_pointer(),
            step => matches!(step, Self::FramePointer),
        }
    }
}

/// Where a walk ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    /// At a frame that has no caller.
    Whole,
    /// At a frame that reaches this many bytes up the stack, which is past the copy.
    PastCopy(u64),
    /// At code that is unknown, or that could not be left.
    NoCaller,
}

impl End {
    fn whole_if(whole: bool) -> Self {
        if whole {
            Self::Whole
        } else {
            Self::NoCaller
        }
    }
}

/// The top of a thread's stack, as the kernel copied it.
#[derive(Clone, Copy)]
struct Memory<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl Memory<'_> {
    fn word(self, base: u64, offset: u64) -> Option<u64> {
        let at = usize::try_from(base.checked_add(offset)?.checked_sub(self.start)?).ok()?;
        Some(u64::from_ne_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    /// The caller's registers, by the saved frame pointer and return address at `fp`.
    fn follow(self, Registers { sp, fp, .. }: Registers) -> Option<Registers> {
        let pc = self.word(fp, 8).filter(|_| fp >= sp)? & arch::ADDRESS_MASK;
        Some(Registers { pc, sp: fp.checked_add(16)?, fp: self.word(fp, 0)?, lr: pc })
    }
}

/// Adds the user-mode frames of `sample` to `frames`, innermost first.
pub(super) fn walk(
    sample: &Sample<'_>,
    process: &mut Process,
    catalog: &mut Catalog,
    frames: &mut Vec<Id<Frame>>,
) -> End {
    let Some(mut registers) = sample.registers else {
        let pc = if sample.in_kernel { sample.user_frames.iter().next() } else { Some(sample.pc) };
        // With no user mode at all, it is one of the kernel's own threads.
        let Some(pc) = pc else { return End::whole_if(sample.kernel_frames.iter().len() > 0) };
        process.resolve(pc, catalog, frames);
        return End::NoCaller;
    };
    // Inside `exec` the registers are the old program's, whose stack is gone, and whose addresses
    // may by now be the new one's.
    if sample.in_kernel && process.is_starting() && sample.stack.is_empty() {
        return End::whole_if(!process.has_mapped(registers.pc));
    }
    let memory = Memory { start: registers.sp, bytes: sample.stack };
    // A return address is looked up one byte back, in the call: that may be a function's last.
    let mut is_return = false;
    let mut followed_pointer = false;
    while frames.len() < MAX_DEPTH {
        let address = registers.pc.wrapping_sub(is_return.into());
        let Some(mut step) = process.resolve(address, catalog, frames) else {
            // Inside `exec`, the old program's frames are gone and the new one has none yet.
            return End::whole_if(sample.in_kernel && process.is_starting());
        };
        if followed_pointer && arch::CHAINS_FRAMES && matches!(step, Step::Table(_)) {
            if !step.keeps_frame_pointer() {
                return End::NoCaller;
            }
            step = Step::FramePointer;
        }
        let caller = match &step {
            Step::Outermost => return End::Whole,
            Step::FramePointer if followed_pointer && registers.fp == 0 => return End::Whole,
            Step::FramePointer => memory.follow(registers),
            Step::Stub => arch::leave_stub(registers, memory).filter(|_| !is_return),
            Step::Signal => arch::leave_signal(registers, memory),
            Step::Table(rule) => rule.apply(registers, is_return, memory),
        };
        let Some(caller) = caller else {
            let chained = step.keeps_frame_pointer()
                && beyond_the_copy(sample, registers.fp, memory)
                    .is_some_and(|callers| along_the_chain(callers, process, catalog, frames));
            return match &step {
                Step::Table(rule) if !chained => {
                    rule.reach_past(registers, memory).map_or(End::NoCaller, End::PastCopy)
                }
                _ => End::whole_if(chained),
            };
        };
        registers = caller;
        is_return = !matches!(step, Step::Signal);
        followed_pointer = matches!(step, Step::FramePointer);
    }
    End::NoCaller
}

/// The kernel follows frame pointers past the end of its copy. If its chain passes through the
/// frame at `fp`, these are the return addresses from there on.
fn beyond_the_copy<'a>(
    sample: &Sample<'a>,
    fp: u64,
    memory: Memory<'_>,
) -> Option<impl Iterator<Item = u64> + 'a> {
    let mut chain = std::iter::successors(sample.registers, |&frame| memory.follow(frame));
    let depth = chain.position(|frame| frame.fp == fp)?;
    Some(sample.user_frames.iter().skip(1 + depth))
}

/// Takes return addresses for as long as each function is known to have kept the chain.
fn along_the_chain(
    callers: impl Iterator<Item = u64>,
    process: &mut Process,
    catalog: &mut Catalog,
    frames: &mut Vec<Id<Frame>>,
) -> bool {
    for caller in callers {
        match process.resolve((caller & arch::ADDRESS_MASK).wrapping_sub(1), catalog, frames) {
            Some(step) if step.keeps_frame_pointer() => {}
            step => return matches!(step, Some(Step::Outermost)),
        }
    }
    false
}
