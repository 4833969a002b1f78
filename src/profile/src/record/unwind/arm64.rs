//! Unwinding on arm64.

use super::Memory;
use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use perfmon::buffer::Registers;
use std::rc::Rc;

pub(in crate::record) type Unwinder = UnwinderAarch64<Rc<[u8]>>;
pub(super) type Cache = CacheAarch64;

pub(in crate::record) const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
pub(in crate::record) const FRAME_POINTER: gimli::Register = gimli::AArch64::X29;
/// A function that saves `x29` links its frame into the chain, but anywhere within that frame. So
/// a frame pointer does not tell the caller's stack pointer, and once followed it must be kept to.
pub(in crate::record) const CHAINS_FRAMES: bool = true;
/// Pointer authentication signs return addresses in the bits above these.
pub(super) const ADDRESS_MASK: u64 = (1 << 48) - 1;

pub(super) fn to_framehop(Registers { lr, sp, fp, .. }: Registers) -> UnwindRegsAarch64 {
    UnwindRegsAarch64::new_with_ptr_auth_mask(PtrAuthMask(ADDRESS_MASK), lr, sp, fp)
}

pub(super) fn from_framehop(pc: u64, state: &UnwindRegsAarch64) -> Registers {
    Registers { pc, sp: state.sp(), fp: state.fp(), lr: state.lr() }
}

pub(super) fn leave_stub(registers: Registers, _: Memory<'_>) -> Option<Registers> {
    Some(Registers { pc: registers.lr & ADDRESS_MASK, ..registers })
}

/// The stack holds a `siginfo_t` of 128 bytes and a `ucontext_t`, whose registers begin 184 bytes in.
pub(super) fn leave_signal(registers: Registers, memory: Memory<'_>) -> Option<Registers> {
    let saved = |number: u64| memory.word(registers.sp, 128 + 184 + 8 * number);
    Some(Registers { fp: saved(29)?, lr: saved(30)?, sp: saved(31)?, pc: saved(32)? })
}
