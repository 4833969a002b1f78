//! Unwinding on x86-64. Architectures that cannot unwind build this too: their samples have no
//! registers, so it never runs there.

use super::Memory;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use perfmon::buffer::Registers;
use std::rc::Rc;

pub(in crate::record) type Unwinder = UnwinderX86_64<Rc<[u8]>>;
pub(super) type Cache = CacheX86_64;

pub(in crate::record) const VENDOR: gimli::Vendor = gimli::Vendor::Default;
pub(in crate::record) const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
/// A function may save `rbp` just to have one more register.
pub(in crate::record) const CHAINS_FRAMES: bool = false;
pub(super) const ADDRESS_MASK: u64 = !0;

pub(super) fn to_framehop(registers: Registers) -> UnwindRegsX86_64 {
    UnwindRegsX86_64::new(registers.pc, registers.sp, registers.fp)
}

pub(super) fn from_framehop(pc: u64, state: &UnwindRegsX86_64) -> Registers {
    Registers { pc, sp: state.sp(), fp: state.bp(), lr: 0 }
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
