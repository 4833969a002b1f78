//! Finds a sample's callers in its copy of the stack.
//!
//! Each frame is left by its unwind table or, if it has none, by its frame pointer. A stack is whole
//! only if it reaches a frame that says it has no caller; any other end is marked as cut short.

#[cfg_attr(target_arch = "aarch64", path = "arm64.rs")]
#[cfg_attr(not(target_arch = "aarch64"), path = "x86_64.rs")]
pub(super) mod arch;

use super::catalog::Catalog;
use super::process::{Code, Process};
use crate::file::MAX_DEPTH;
use crate::model::{Frame, Id};
use framehop::{FrameAddress, Unwinder};
use perfmon::buffer::{Registers, Sample};

/// How to get from the code at an address to its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// By its unwind table.
    Table { keeps_frame_pointer: bool },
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
    fn keeps_frame_pointer(self) -> bool {
        matches!(self, Self::FramePointer | Self::Table { keeps_frame_pointer: true })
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

#[derive(Default)]
pub(super) struct Walker {
    cache: arch::Cache,
}

impl Walker {
    /// Adds the user-mode frames of `sample` to `frames`, innermost first. Returns whether they
    /// are all there.
    pub fn walk(
        &mut self,
        sample: &Sample<'_>,
        process: &mut Process,
        catalog: &mut Catalog,
        frames: &mut Vec<Id<Frame>>,
    ) -> bool {
        let Some(first) = sample.registers else {
            let pc =
                if sample.in_kernel { sample.user_frames.iter().next() } else { Some(sample.pc) };
            // With no user mode at all, it is one of the kernel's own threads.
            let Some(pc) = pc else { return sample.kernel_frames.iter().len() > 0 };
            process.resolve(pc, catalog, frames);
            return false;
        };
        let memory = Memory { start: first.sp, bytes: sample.stack };
        let mut registers = first;
        // A return address is looked up one byte back, in the call: that may be a function's last.
        let mut is_return = false;
        let mut followed_pointer = false;
        while frames.len() < MAX_DEPTH {
            let address = registers.pc.wrapping_sub(is_return.into());
            let Some(code) = process.resolve(address, catalog, frames) else { return false };
            let step = match code.step {
                Step::Table { keeps_frame_pointer: true }
                    if followed_pointer && arch::CHAINS_FRAMES =>
                {
                    Step::FramePointer
                }
                Step::Table { .. } if followed_pointer && arch::CHAINS_FRAMES => return false,
                step => step,
            };
            let caller = match step {
                Step::Outermost => return true,
                Step::FramePointer if followed_pointer && registers.fp == 0 => return true,
                Step::FramePointer => memory.follow(registers),
                Step::Stub => arch::leave_stub(registers, memory).filter(|_| !is_return),
                Step::Signal => arch::leave_signal(registers, memory),
                Step::Table { keeps_frame_pointer } => self
                    .by_table(&code, is_return, registers, memory)
                    .or_else(|| memory.follow(registers).filter(|_| keeps_frame_pointer)),
            };
            let Some(caller) = caller else {
                return step.keeps_frame_pointer()
                    && beyond_the_copy(sample, registers.fp, memory)
                        .is_some_and(|callers| along_the_chain(callers, process, catalog, frames));
            };
            registers = caller;
            is_return = step != Step::Signal;
            followed_pointer = step == Step::FramePointer;
        }
        false
    }

    fn by_table(
        &mut self,
        code: &Code<'_>,
        is_return: bool,
        registers: Registers,
        memory: Memory<'_>,
    ) -> Option<Registers> {
        let address = match is_return {
            true => FrameAddress::from_return_address(code.address.wrapping_add(1))?,
            false => FrameAddress::from_instruction_pointer(code.address),
        };
        let mut state = arch::to_framehop(registers);
        let mut read = |address| memory.word(address, 0).ok_or(());
        let unwinder = &code.image.elf()?.cfi.unwinder;
        let pc = unwinder.unwind_frame(address, &mut state, &mut self.cache, &mut read).ok()??;
        Some(arch::from_framehop(pc & arch::ADDRESS_MASK, &state))
    }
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
            Some(code) if code.step.keeps_frame_pointer() => {}
            code => return code.is_some_and(|code| code.step == Step::Outermost),
        }
    }
    false
}
