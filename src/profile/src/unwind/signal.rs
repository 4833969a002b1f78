//! The registers that Linux saves on the stack before it runs a signal handler.

use super::memory::Memory;
use super::{Arch, Registers, Stop};
use gimli::Register;

/// The DWARF numbers of the registers in x86-64's `sigcontext`, in its order.
const X86_64_ORDER: [u16; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7];
/// On arm64 a `siginfo_t` lies between the stack pointer and the `ucontext_t`.
const ARM64_SIGINFO_BYTES: u64 = 128;

/// Turns the registers at a signal trampoline into those of the interrupted code. Returns whether
/// the handler ran on a `sigaltstack`, and that code did not.
pub(super) fn leave(registers: &mut Registers, memory: Memory<'_>) -> Result<bool, Stop> {
    let (arch, handler_sp) = (registers.arch, registers.sp());
    let (context, saved_at, count) = match arch {
        Arch::X86_64 => (handler_sp, 40, 16),
        Arch::Arm64 => (handler_sp.wrapping_add(ARM64_SIGINFO_BYTES), 184, 32),
    };
    let word = |offset: u64| memory.word(context.wrapping_add(offset));
    registers.pc = word(saved_at + 8 * u64::from(count))?;
    for index in 0..count {
        let number = if arch == Arch::X86_64 { X86_64_ORDER[usize::from(index)] } else { index };
        registers.set(Register(number), Some(word(saved_at + 8 * u64::from(index))?));
    }
    // `uc_stack.ss_sp` and `uc_stack.ss_size` describe the alternate stack.
    let (base, size) = (word(16)?, word(32)?);
    let on_alternate = |sp: u64| sp.wrapping_sub(base) < size;
    Ok(on_alternate(handler_sp) && !on_alternate(registers.sp()))
}
