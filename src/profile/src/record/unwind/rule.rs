//! One row of an unwind table, applied to a copy of the stack.
//!
//! framehop does this too, but it rejects the tables of code that signs its return addresses, as
//! distributions' arm64 libraries do, and cannot follow the rules of a stack that was realigned.

use super::{arch, Memory};
use gimli::{Encoding, EndianRcSlice, EvaluationResult, Expression, Location, NativeEndian};
use gimli::{Register, Value};
use perfmon::buffer::Registers;

/// Real expressions have a dozen operations; a damaged one could loop.
const MAX_OPERATIONS: u32 = 100;

pub(in crate::record) type Bytes = EndianRcSlice<NativeEndian>;

/// How to work out an address.
pub(in crate::record) enum Formula {
    Register(Register, i64),
    /// So far from the frame's own address, which is the caller's stack pointer.
    Frame(i64),
    Expression(Expression<Bytes>, Encoding),
}

pub(in crate::record) struct Rule {
    pub frame: Formula,
    /// Where the return address is saved; `None` if it is still in the link register.
    pub return_address: Option<Formula>,
    /// Where the caller's frame pointer is saved; `None` if it is still in its register.
    pub frame_pointer: Option<Formula>,
}

impl Rule {
    /// Whether the frame pointer leads to this frame's return address.
    pub fn keeps_frame_pointer(&self) -> bool {
        matches!(self.frame_pointer, Some(Formula::Frame(_)))
            && (arch::CHAINS_FRAMES || matches!(self.frame, Formula::Register(arch::FP, _)))
    }

    /// How far up the stack this frame reaches, if that is past the copy.
    pub(super) fn reach_past(&self, registers: Registers, memory: Memory<'_>) -> Option<u64> {
        let reach = self.frame.value(registers, None, memory)?.checked_sub(memory.start)?;
        (reach > memory.bytes.len() as u64).then_some(reach)
    }

    /// The caller's registers. A function that `has_called` another has a frame of its own, and
    /// has lost what was in its link register.
    pub(super) fn apply(
        &self,
        registers: Registers,
        has_called: bool,
        memory: Memory<'_>,
    ) -> Option<Registers> {
        let sp = self.frame.value(registers, None, memory)?;
        if sp < registers.sp || (has_called && sp == registers.sp) {
            return None;
        }
        let saved = |at: &Formula| memory.word(at.value(registers, Some(sp), memory)?, 0);
        let pc = match &self.return_address {
            Some(at) => saved(at)?,
            None if has_called => return None,
            None => registers.lr,
        };
        // In an epilogue, the table may still point at a slot that has been popped.
        let fp = self.frame_pointer.as_ref().and_then(saved).unwrap_or(registers.fp);
        Some(Registers { pc: pc & arch::ADDRESS_MASK, sp, fp, lr: pc })
    }
}

impl Formula {
    fn value(&self, registers: Registers, frame: Option<u64>, memory: Memory<'_>) -> Option<u64> {
        let mut evaluation = match self {
            Self::Register(name, offset) => {
                return arch::register(registers, *name)?.checked_add_signed(*offset)
            }
            Self::Frame(offset) => return frame?.checked_add_signed(*offset),
            Self::Expression(expression, encoding) => expression.clone().evaluation(*encoding),
        };
        evaluation.set_max_iterations(MAX_OPERATIONS);
        frame.into_iter().for_each(|frame| evaluation.set_initial_value(frame));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = arch::register(registers, register)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory.word(address, 0)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().last()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
