//! Finds a sample's callers: registers, a copy of the stack and a rule lookup in, addresses out.
//!
//! Each frame is left by its unwind table or, if it has none, by a guess that is checked against
//! the code. A stack is whole only if it reaches a frame that says it has no caller. Nothing here
//! does I/O.

mod arch;
mod call;
pub(crate) mod chain;
mod generated;
mod guess;
mod memory;
mod prologue;
mod recover;
mod rule;
mod signal;
#[cfg(test)]
mod tests;

pub(crate) use arch::{Arch, Registers};
pub(crate) use call::Call;
pub(crate) use prologue::FrameLayout;
pub(crate) use rule::{Cfa, Expression, Row, Rule, Saved};

use gimli::AArch64;
use memory::Memory;

/// The code of the sampled process.
pub(crate) trait Code {
    /// The rule at `address`, or `None` if no code is mapped there. A walk asks once for each
    /// frame, innermost first, and gives exactly the addresses that had a rule.
    fn rule(&mut self, address: u64) -> Option<Rule>;

    /// The call that would return to `address`, or `None` if nothing returns there.
    fn call_before(&mut self, address: u64) -> Option<Call>;

    /// Where the function at `address` begins, if that is known.
    fn function_start(&mut self, address: u64) -> Option<u64>;

    /// Up to `length` bytes of generated code. Empty if they are not to be had.
    fn bytes_at(&mut self, _address: u64, _length: usize) -> Vec<u8> {
        Vec::new()
    }

    /// The latest frame has this stack pointer. That of a frame from the kernel's chain is unknown.
    fn reached(&mut self, _sp: u64) {}

    /// The frame of the function at `address`, if its code sets a frame pointer.
    fn frame_layout(&mut self, _address: u64) -> Option<FrameLayout> {
        None
    }

    /// The next frame's function is confirmed, but not the place within it.
    fn inferred(&mut self) {}

    /// The next frame is a guess that the code does not confirm: a caller may have been skipped.
    fn guessed(&mut self) {}

    /// The latest frame could not be left. A walk of more of the stack can start from `frame`.
    fn stopped_at(&mut self, _frame: Registers) {}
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

impl<Chain> Snapshot<'_, Chain> {
    /// The eight bytes at `address`, if they are in the copy.
    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.registers.sp())?).ok()?;
        self.stack.get(offset..)?.first_chunk().map(|word| u64::from_le_bytes(*word))
    }

    /// The address that follows the copy.
    pub fn end(&self) -> u64 {
        self.registers.sp().saturating_add(self.stack.len() as u64)
    }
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
    /// The caller's frame is on another stack, as a coroutine's may be.
    OtherStack,
    /// The next address is in no known code.
    Unmapped,
    /// The last frame has no unwind table, and no guess leads to a caller.
    NoRule,
    /// The last frame's rule is damaged, or gives a caller that cannot be one.
    BadRule,
    /// The last frame's rule needs a register that was not sampled, or is lost.
    UnknownRegister,
    /// The limit on frames was reached.
    TooDeep,
}

/// How a frame was left.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// In a way that gives the caller's stack pointer.
    Exact,
    /// By its frame pointer. An arm64 frame record may be anywhere in its frame, so the caller's
    /// stack pointer is then unknown, and only frame pointers lead on.
    FramePointer,
}

/// Appends at most `limit` frames to `addresses`, innermost first. A caller's address is one before
/// its return address, and so inside the call, which may be a function's last instruction.
pub(crate) fn walk(
    snapshot: Snapshot<'_, impl Iterator<Item = u64>>,
    code: &mut impl Code,
    limit: usize,
    addresses: &mut Vec<u64>,
) -> Stop {
    let Snapshot { registers, stack, chain } = snapshot;
    let copy = Snapshot { registers, stack, chain: () };
    walk_in(&|address| copy.word(address), registers, chain, code, limit, addresses)
}

/// As [`walk`], in a stack whose words `read` gives.
pub(crate) fn walk_in(
    read: &dyn Fn(u64) -> Option<u64>,
    sampled: Registers,
    chain: impl Iterator<Item = u64>,
    code: &mut impl Code,
    limit: usize,
    addresses: &mut Vec<u64>,
) -> Stop {
    let (mut registers, arch) = (sampled, sampled.arch);
    let memory = Memory { start: sampled.sp(), read };
    let (mut has_called, mut previous, mut left_signal_stack) = (false, Step::Exact, false);
    for depth in 1..=limit {
        let address = registers.pc.wrapping_sub(has_called.into());
        let Some(mut rule) = code.rule(address) else { return Stop::Unmapped };
        addresses.push(address);
        code.reached(registers.sp());
        if previous == Step::FramePointer && arch == Arch::Arm64 && matches!(rule, Rule::Table(_)) {
            if !rule.keeps_frame_pointer(arch) {
                return Stop::UnknownRegister;
            }
            rule = Rule::FramePointer;
        }
        recover::frame_pointer(&mut registers, (address, &rule), memory, code);
        // The ABIs end the chain of frame pointers with a zero.
        let ends_chain = previous == Step::FramePointer && registers.fp() == Some(0);
        let exact = |()| Step::Exact;
        let left = match &rule {
            Rule::Outermost => return Stop::Outermost,
            Rule::FramePointer if ends_chain => return Stop::Outermost,
            Rule::FramePointer if !has_called => generated::leave(&mut registers, memory, code),
            Rule::FramePointer => follow_frame_pointer(&mut registers, memory),
            Rule::Missing => match guess::leave(&mut registers, has_called, memory, code) {
                Err(Stop::NoRule) if ends_chain => return Stop::Outermost,
                left => left,
            },
            Rule::SwitchesStack { keeps_frame_pointer: true } => {
                follow_frame_pointer(&mut registers, memory).map_err(|_| Stop::OtherStack)
            }
            Rule::SwitchesStack { .. } => Err(Stop::OtherStack),
            Rule::Stub if has_called => Err(Stop::BadRule),
            Rule::Stub => leave_stub(&mut registers, memory).map(exact),
            Rule::Trampoline => leave_trampoline(&mut registers, memory).map(exact),
            Rule::Signal => {
                signal::leave(&mut registers, memory).map(|it| left_signal_stack |= it).map(exact)
            }
            Rule::Table(_) if !has_called && recover::lacks_link(&registers, &rule) => {
                recover::leave_without_link(&mut registers, &rule, memory, code)
            }
            Rule::Table(row) => row.apply(&mut registers, has_called, memory).map(exact),
        };
        previous = match left {
            Ok(step) => step,
            Err(mut stop) => {
                registers.pc = address;
                code.stopped_at(registers);
                let skipped = position_in_chain(sampled, registers.fp(), memory);
                if let Some(skipped) = skipped.filter(|_| rule.keeps_frame_pointer(arch)) {
                    let before = addresses.len();
                    let callers = chain.skip(1 + skipped).take(limit - depth);
                    if follow_chain(callers, (address, rule), arch, code, addresses) {
                        return Stop::Outermost;
                    }
                    // The frame pointer led to code, so it was a true one that is out of reach.
                    if stop == Stop::NoRule && addresses.len() > before {
                        let record = registers.fp().map(|fp| memory.word(fp.saturating_add(8)));
                        stop = record.and_then(Result::err).unwrap_or(stop);
                    }
                }
                return match stop {
                    Stop::CopyUsedUp { .. } | Stop::OtherStack if left_signal_stack => {
                        Stop::SignalStack
                    }
                    stop => stop,
                };
            }
        };
        has_called = !matches!(rule, Rule::Signal);
    }
    Stop::TooDeep
}

/// Takes the caller's frame pointer and return address from where the frame pointer points.
fn follow_frame_pointer(registers: &mut Registers, memory: Memory<'_>) -> Result<Step, Stop> {
    let arch = registers.arch;
    let fp = registers.fp().filter(|&fp| fp >= registers.sp()).ok_or(Stop::NoRule)?;
    let word = |offset| memory.word(fp.saturating_add(offset)).map_err(|_| Stop::NoRule);
    let (caller_fp, pc) = (word(0)?, arch.strip(word(8)?));
    *registers = Registers::new(arch, pc, fp.saturating_add(16), caller_fp, pc);
    Ok(Step::FramePointer)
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

fn leave_trampoline(registers: &mut Registers, memory: Memory<'_>) -> Result<(), Stop> {
    let (arch, sp, fp) = (registers.arch, registers.sp(), registers.fp());
    let (first, second) = (memory.word(sp)?, memory.word(sp.saturating_add(8))?);
    let has_frame = match arch {
        // A call leaves the stack pointer 8 past a multiple of 16, and the frame aligns it again.
        Arch::X86_64 => sp.is_multiple_of(16),
        Arch::Arm64 => {
            fp == Some(sp) || (fp, registers.get(AArch64::X30)) == (Some(first), Some(second))
        }
    };
    if !has_frame {
        return leave_stub(registers, memory);
    }
    if fp == Some(sp) {
        registers.set(arch.fp(), Some(first));
    }
    registers.pc = arch.strip(second);
    registers.set(arch.sp(), Some(sp.saturating_add(16)));
    Ok(())
}

/// How many frames the kernel's chain had passed when it came to the frame at `fp`, if it did.
fn position_in_chain(sampled: Registers, fp: Option<u64>, memory: Memory<'_>) -> Option<usize> {
    let next = |frame: &Registers| {
        let mut caller = *frame;
        follow_frame_pointer(&mut caller, memory).ok().map(|_| caller)
    };
    std::iter::successors(Some(sampled), next).position(|frame| frame.fp() == fp)
}

/// Takes return addresses, from the callers of `callee` on, for as long as each function may have
/// kept the chain. Returns whether they reach the outermost frame.
fn follow_chain(
    callers: impl Iterator<Item = u64>,
    mut callee: (u64, Rule),
    arch: Arch,
    code: &mut impl Code,
    addresses: &mut Vec<u64>,
) -> bool {
    for caller in callers.map(|caller| arch.strip(caller)) {
        if callee.1 == Rule::Missing {
            let Some(call) = code.call_before(caller) else { return false };
            if !call.is_to(code.function_start(callee.0)) {
                code.guessed();
            }
        }
        let address = caller.wrapping_sub(1);
        let Some(rule) = code.rule(address) else { return false };
        addresses.push(address);
        if !rule.keeps_frame_pointer(arch) {
            return matches!(rule, Rule::Outermost);
        }
        callee = (address, rule);
    }
    false
}
