//! Unwinding on x86-64. Architectures that cannot unwind build this too: their samples have no
//! registers, so it never runs there.

use super::Memory;
use gimli::{Register, X86_64};
use perfmon::buffer::Registers;

pub(in crate::record) const VENDOR: gimli::Vendor = gimli::Vendor::Default;
pub(in crate::record) const FP: Register = X86_64::RBP;
/// A function may save `rbp` just to have one more register.
pub(super) const CHAINS_FRAMES: bool = false;
pub(super) const ADDRESS_MASK: u64 = !0;

pub(super) fn register(registers: Registers, name: Register) -> Option<u64> {
    match name {
        X86_64::RSP => Some(registers.sp),
        X86_64::RBP => Some(registers.fp),
        X86_64::RA => Some(registers.pc),
        _ => None,
    }
}

pub(super) fn leave_stub(registers: Registers, memory: Memory<'_>) -> Option<Registers> {
    Some(Registers {
        pc: memory.word(registers.sp, 0)?,
        sp: registers.sp.checked_add(8)?,
        ..registers
    })
}

/// The stack holds a `ucontext_t`, whose registers begin 40 bytes in.
pub(super) fn leave_signal(registers: Registers, memory: Memory<'_>) -> Option<Registers> {
    let saved = |number: u64| memory.word(registers.sp, 40 + 8 * number);
    Some(Registers { fp: saved(10)?, sp: saved(15)?, pc: saved(16)?, lr: 0 })
}
