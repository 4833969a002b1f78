//! Finds a sample's callers: registers, a copy of the stack and a rule lookup in, addresses out.
//!
//! Each frame is left by its unwind table or, if it has none, by its frame pointer. A stack is whole
//! only if it reaches a frame that says it has no caller. Nothing here does I/O.

mod arch;
mod memory;
mod rule;
mod signal;

pub(crate) use arch::{Arch, Registers};
pub(crate) use rule::{Cfa, Expression, Row, Rule, Saved};

use gimli::AArch64;
use memory::Memory;

/// The code of the sampled process.
pub(crate) trait Code {
    /// The rule at `address`, or `None` if no code is mapped there. A walk asks once for each
    /// frame, innermost first, and gives exactly the addresses that had a rule.
    fn rule(&mut self, address: u64) -> Option<Rule>;
}

/// The user-mode state of a sampled thread.
pub(crate) struct Snapshot<'a, Chain> {
    pub registers: Registers,
    /// The bytes from the stack pointer up.
    pub stack: &'a [u8],
    /// The addresses that the kernel found by frame pointers, from the program counter on. They
    /// reach past the copy. It may be empty.
    pub chain: Chain,
}

/// Why a walk stopped. Each says only what was observed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// The last frame has no caller: the stack is whole.
    Outermost,
    /// A rule reads above the copy, which would have needed at least this many bytes.
    CopyUsedUp { needed: u64 },
    /// A handler ran on a `sigaltstack`, and the stack that it interrupted is not in the copy.
    SignalStack,
    /// The caller's frame is below the copy, and so on another stack.
    OtherStack,
    /// The next address is in no known code.
    Unmapped,
    /// The last frame has no unwind table, and its frame pointer leads to no caller.
    NoRule,
    /// The last frame's rule is damaged, or gives a caller that cannot be one.
    BadRule,
    /// The last frame's rule needs a register that was not sampled, or is lost.
    UnknownRegister,
    /// The limit on frames was reached.
    TooDeep,
}

/// Appends at most `limit` frames to `addresses`, innermost first. A caller's address is one before
/// its return address, and so inside the call, which may be a function's last instruction.
pub(crate) fn walk(
    snapshot: Snapshot<'_, impl Iterator<Item = u64>>,
    code: &mut impl Code,
    limit: usize,
    addresses: &mut Vec<u64>,
) -> Stop {
    let Snapshot { registers: sampled, stack, chain } = snapshot;
    let (mut registers, arch) = (sampled, sampled.arch);
    let memory = Memory { start: sampled.sp(), bytes: stack };
    let (mut has_called, mut followed_pointer, mut left_signal_stack) = (false, false, false);
    for depth in 1..=limit {
        let address = registers.pc.wrapping_sub(has_called.into());
        let Some(mut rule) = code.rule(address) else { return Stop::Unmapped };
        addresses.push(address);
        // An arm64 frame record may be anywhere in its frame, so it does not tell the caller's
        // stack pointer. Once frame pointers are followed, they must be kept to.
        if followed_pointer && arch == Arch::Arm64 && matches!(rule, Rule::Table(_)) {
            if !rule.keeps_frame_pointer(arch) {
                return Stop::UnknownRegister;
            }
            rule = Rule::FramePointer;
        }
        let left = match &rule {
            Rule::Outermost => return Stop::Outermost,
            Rule::FramePointer if followed_pointer && registers.fp() == Some(0) => {
                return Stop::Outermost
            }
            Rule::FramePointer => follow_frame_pointer(&mut registers, memory),
            Rule::Stub if has_called => Err(Stop::BadRule),
            Rule::Stub => leave_stub(&mut registers, memory),
            Rule::Signal => signal::leave(&mut registers, memory).map(|it| left_signal_stack |= it),
            Rule::Table(row) => row.apply(&mut registers, has_called, memory),
        };
        if let Err(stop) = left {
            let skipped = position_in_chain(sampled, registers.fp(), memory);
            if let Some(skipped) = skipped.filter(|_| rule.keeps_frame_pointer(arch)) {
                let callers = chain.skip(1 + skipped).take(limit - depth);
                if follow_chain(callers, arch, code, addresses) {
                    return Stop::Outermost;
                }
            }
            return match stop {
                Stop::CopyUsedUp { .. } | Stop::OtherStack if left_signal_stack => {
                    Stop::SignalStack
                }
                stop => stop,
            };
        }
        has_called = !matches!(rule, Rule::Signal);
        followed_pointer = matches!(rule, Rule::FramePointer);
    }
    Stop::TooDeep
}

/// Takes the caller's frame pointer and return address from where the frame pointer points.
fn follow_frame_pointer(registers: &mut Registers, memory: Memory<'_>) -> Result<(), Stop> {
    let arch = registers.arch;
    let fp = registers.fp().filter(|&fp| fp >= registers.sp()).ok_or(Stop::NoRule)?;
    let word = |offset| memory.word(fp.saturating_add(offset)).map_err(|_| Stop::NoRule);
    let (caller_fp, pc) = (word(0)?, arch.strip(word(8)?));
    *registers = Registers::new(arch, pc, fp.saturating_add(16), caller_fp, pc);
    Ok(())
}

fn leave_stub(registers: &mut Registers, memory: Memory<'_>) -> Result<(), Stop> {
    let (arch, sp) = (registers.arch, registers.sp());
    match arch {
        Arch::X86_64 => {
            registers.pc = memory.word(sp)?;
            registers.set(arch.sp(), Some(sp.saturating_add(8)));
        }
        Arch::Arm64 => {
            registers.pc = arch.strip(registers.get(AArch64::X30).ok_or(Stop::UnknownRegister)?);
        }
    }
    Ok(())
}

/// How many frames the kernel's chain had passed when it came to the frame at `fp`, if it did.
fn position_in_chain(sampled: Registers, fp: Option<u64>, memory: Memory<'_>) -> Option<usize> {
    let next = |frame: &Registers| {
        let mut caller = *frame;
        follow_frame_pointer(&mut caller, memory).ok().map(|()| caller)
    };
    std::iter::successors(Some(sampled), next).position(|frame| frame.fp() == fp)
}

/// Takes return addresses for as long as each function is known to have kept the chain. Returns
/// whether they reach the outermost frame.
fn follow_chain(
    callers: impl Iterator<Item = u64>,
    arch: Arch,
    code: &mut impl Code,
    addresses: &mut Vec<u64>,
) -> bool {
    for caller in callers {
        let address = arch.strip(caller).wrapping_sub(1);
        let Some(rule) = code.rule(address) else { return false };
        addresses.push(address);
        if !rule.keeps_frame_pointer(arch) {
            return matches!(rule, Rule::Outermost);
        }
    }
    false
}
