//! Unwinding on arm64.

use super::Memory;
use gimli::{AArch64, Register};
use perfmon::buffer::Registers;

pub(in crate::record) const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
pub(in crate::record) const FP: Register = AArch64::X29;
/// A function that saves `x29` links its frame into the chain, but anywhere within that frame. So
/// a frame pointer does not tell the caller's stack pointer, and once followed it must be kept to.
pub(super) const CHAINS_FRAMES: bool = true;
/// Pointer authentication signs return addresses in the bits above these.
pub(super) const ADDRESS_MASK: u64 = (1 << 48) - 1;

pub(super) fn register(registers: Registers, name: Register) -> Option<u64> {
    match name {
        AArch64::SP => Some(registers.sp),
        AArch64::X29 => Some(registers.fp),
        AArch64::X30 => Some(registers.lr),
        _ => None,
    }
}

pub(super) fn leave_stub(registers: Registers, _: Memory<'_>) -> Option<Registers> {
    Some(Registers { pc: registers.lr & ADDRESS_MASK, ..registers })
}

/// The stack holds a `siginfo_t` of 128 bytes and a `ucontext_t`, whose registers begin 184 bytes in.
pub(super) fn leave_signal(registers: Registers, memory: Memory<'_>) -> Option<Registers> {
    let saved = |number: u64| memory.word(registers.sp, 128 + 184 + 8 * number);
    Some(Registers { fp: saved(29)?, lr: saved(30)?, sp: saved(31)?, pc: saved(32)? })
}
