//! Leaves a function that has no unwind table.
//!
//! Its frame pointer may be its own, or still its caller's. Following the caller's would skip the
//! caller without a sign. So a guess counts as checked only in two cases:
//!
//! - The instruction before the return address is a call of this very function.
//! - No other return address lies between the stack pointer and the frame pointer. A skipped
//!   caller's would have to be there, or in arm64's link register.
//!
//! Any other guess is reported through [`Code::guessed`].

use super::memory::Memory;
use super::{follow_frame_pointer, Arch, Call, Code, Registers, Step, Stop};
use gimli::AArch64;

/// How many words of a frame are searched for its return address.
const SEARCHED_WORDS: usize = 512;
/// Further up than this, a return address that nothing confirms is too likely a stale one.
const TRUSTED_WORDS: u64 = 64;
/// A call of an address up to this far back may be of a function whose start is unknown.
const MAX_FUNCTION_BYTES: u64 = 16 << 10;

/// A word of the stack that has a call before it.
#[derive(Clone, Copy)]
struct Candidate {
    slot: u64,
    address: u64,
    call: Call,
}

pub(super) fn leave(
    registers: &mut Registers,
    has_called: bool,
    memory: Memory<'_>,
    code: &mut impl Code,
) -> Result<Step, Stop> {
    let (arch, sp) = (registers.arch, registers.sp());
    let inside = registers.pc.wrapping_sub(has_called.into());
    let start = code.function_start(inside);
    let mut linked = *registers;
    let linked_call = follow_frame_pointer(&mut linked, memory)
        .ok()
        .filter(|_| start != Some(inside))
        .and_then(|_| code.call_before(linked.pc));
    if linked_call.is_some_and(|call| call.is_to(start)) {
        *registers = linked;
        return Ok(Step::FramePointer);
    }

    // Until an arm64 function has made a call, its return address is in the link register.
    let link = registers.get(AArch64::X30).filter(|_| arch == Arch::Arm64 && !has_called);
    let link = link.map(|link| arch.strip(link)).filter(|&link| {
        let is_saved = linked_call.is_some() && link == linked.pc;
        !is_saved && (start.is_none() || code.function_start(link.wrapping_sub(1)) != start)
    });
    if let Some((link, call)) = link.and_then(|link| Some((link, code.call_before(link)?))) {
        if call.is_to(start) || call == Call::Indirect {
            if call == Call::Indirect {
                code.guessed();
            }
            registers.pc = link;
            return Ok(Step::FramePointer);
        }
    }

    let end = registers.fp().filter(|_| linked_call.is_some()).unwrap_or(u64::MAX);
    let mut first = None;
    for slot in (sp..end).step_by(8).take(SEARCHED_WORDS) {
        let Ok(address) = memory.word(slot).map(|word| arch.strip(word)) else { break };
        let Some(call) = code.call_before(address) else { continue };
        let candidate = Candidate { slot, address, call };
        if call.is_to(start) {
            return Ok(candidate.return_to(registers));
        }
        first.get_or_insert(candidate);
    }

    let may_be_of_this = |candidate: &Candidate| match candidate.call {
        Call::To(target) => start.is_none() && inside.wrapping_sub(target) < MAX_FUNCTION_BYTES,
        call => call == Call::Indirect,
    };
    match (first, linked_call) {
        // Nothing but the outermost function is left to skip.
        (Some(first), None) if first.call == Call::ByOutermost => Ok(first.return_to(registers)),
        (Some(first), Some(_)) if !has_called && first.slot == sp && may_be_of_this(&first) => {
            code.guessed();
            Ok(first.return_to(registers))
        }
        (_, Some(_)) => {
            if first.is_some() || link.is_some() || (end - sp) / 8 > SEARCHED_WORDS as u64 {
                code.guessed();
            }
            *registers = linked;
            Ok(Step::FramePointer)
        }
        (Some(first), None) if (first.slot - sp) / 8 < TRUSTED_WORDS && may_be_of_this(&first) => {
            code.guessed();
            Ok(first.return_to(registers))
        }
        (_, None) => Err(Stop::NoRule),
    }
}

impl Candidate {
    /// What the function did to other registers is unknown. The frame pointer is kept, since most
    /// code leaves it alone, and one that is wrong leads to no call.
    fn return_to(self, registers: &mut Registers) -> Step {
        let (arch, fp) = (registers.arch, registers.fp());
        *registers = Registers::new(arch, self.address, self.slot.saturating_add(8), 0, 0);
        registers.set(arch.fp(), fp);
        match arch {
            Arch::X86_64 => Step::Exact,
            Arch::Arm64 => Step::FramePointer,
        }
    }
}
