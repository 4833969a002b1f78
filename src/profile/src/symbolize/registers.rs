//! A sample's registers, as the unwinder takes them.

use crate::unwind::{Arch, Registers};
use perfmon::buffer::{Sample, Words};

/// The user-mode registers of `sample`, which has `general` ones too.
pub(super) fn registers(sample: &Sample<'_>, general: Words<'_>, arch: Arch) -> Option<Registers> {
    let sampled = sample.registers?;
    let mut registers = Registers::new(arch, sampled.pc, sampled.sp, sampled.fp, sampled.lr);
    for (number, value) in (0..).zip(general.iter().take(Registers::COUNT)) {
        registers.set(gimli::Register(number), Some(value));
    }
    Some(registers)
}
