//! How to get from the code at an address to its caller.
//!
//! framehop applies unwind tables too, but it rejects those of code that signs its return addresses,
//! as distributions' arm64 libraries do, and cannot follow the rules of a stack that was realigned.

use super::memory::Memory;
use super::{Arch, Registers, Stop};
use gimli::{AArch64, Encoding, EndianSlice, EvaluationResult, LittleEndian, Location};
use gimli::{Register, Value, X86_64};
use std::rc::Rc;

/// Real expressions have a dozen operations; a damaged one could loop.
const MAX_OPERATIONS: u32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    /// A row of an unwind table.
    Table(Rc<Row>),
    /// The code has no table, but is known to keep a frame pointer, as generated code does.
    FramePointer,
    /// The code has no table, so its caller must be guessed.
    Missing,
    /// The code moves to another stack, as Go's runtime does.
    SwitchesStack { keeps_frame_pointer: bool },
    /// The code has a frame of 16 bytes, with or without a frame pointer, as CPython's has that
    /// stands for a Python function.
    Trampoline,
    /// The code has no table, and has left the return address where the call put it.
    Stub,
    /// A signal handler returns here, and the interrupted registers are on the stack.
    Signal,
    /// The code has no caller.
    Outermost,
}

impl Rule {
    /// Whether the frame pointer may lead to this frame's return address.
    pub(super) fn keeps_frame_pointer(&self, arch: Arch) -> bool {
        match self {
            Self::Table(row) => row.keeps_frame_pointer(arch),
            Self::SwitchesStack { keeps_frame_pointer } => *keeps_frame_pointer,
            rule => matches!(rule, Self::FramePointer | Self::Missing),
        }
    }
}

/// A DWARF expression.
#[derive(Debug, PartialEq)]
pub(crate) struct Expression(pub Box<[u8]>);

/// How to work out the canonical frame address, which is the caller's stack pointer.
#[derive(Debug, PartialEq)]
pub(crate) enum Cfa {
    Register(Register, i64),
    Expression(Expression),
}

/// Where the caller's value of a register is.
#[derive(Debug, PartialEq)]
pub(crate) enum Saved {
    /// In memory, so far from the CFA.
    AtOffset(i64),
    /// It is the CFA plus this.
    IsOffset(i64),
    AtExpression(Expression),
    IsExpression(Expression),
    InRegister(Register),
    Undefined,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Row {
    pub cfa: Cfa,
    pub return_address: Saved,
    /// The registers that are left out still have the caller's values.
    pub saved: Box<[(Register, Saved)]>,
    /// Whether the language promises a frame pointer here, although the CFA does not use it.
    pub promises_frame_pointer: bool,
}

impl Row {
    /// On arm64, a function that saves `x29` links its frame into the chain. On x86-64 it may save
    /// `rbp` just to have one more register.
    fn keeps_frame_pointer(&self, arch: Arch) -> bool {
        let fp = arch.fp();
        let saves =
            self.saved.iter().any(|it| matches!(it, (name, Saved::AtOffset(_)) if *name == fp));
        let uses = matches!(self.cfa, Cfa::Register(name, _) if name == fp);
        self.promises_frame_pointer || (saves && (arch == Arch::Arm64 || uses))
    }

    /// Turns `registers` into the caller's, or leaves them alone and fails. A function that
    /// `has_called` another has a frame of its own, and has lost what was in its link register.
    pub(super) fn apply(
        &self,
        registers: &mut Registers,
        has_called: bool,
        memory: Memory<'_>,
    ) -> Result<(), Stop> {
        let (callee, arch) = (*registers, registers.arch);
        let cfa = match &self.cfa {
            Cfa::Register(name, offset) => {
                callee.get(*name).ok_or(Stop::UnknownRegister)?.wrapping_add_signed(*offset)
            }
            Cfa::Expression(expression) => expression.evaluate(&callee, None, memory)?,
        };
        let returns_to_itself = match (arch, &self.return_address) {
            (Arch::X86_64, Saved::InRegister(X86_64::RA)) => true,
            (Arch::Arm64, Saved::InRegister(AArch64::X30)) => has_called,
            _ => false,
        };
        if cfa < memory.start {
            return Err(Stop::OtherStack);
        }
        if cfa < callee.sp() || (has_called && cfa == callee.sp()) || returns_to_itself {
            return Err(Stop::BadRule);
        }
        registers.pc = arch.strip(self.return_address.value(&callee, cfa, memory)?);
        registers.set(arch.sp(), Some(cfa));
        for (name, saved) in &self.saved {
            match saved.value(&callee, cfa, memory) {
                // In an epilogue, the table may still point at a slot that has been popped.
                Err(Stop::OtherStack) if !has_called => {}
                Err(_) if *name == arch.sp() => {}
                value => registers.set(*name, value.ok()),
            }
        }
        Ok(())
    }
}

impl Saved {
    #[inline]
    fn value(&self, callee: &Registers, cfa: u64, memory: Memory<'_>) -> Result<u64, Stop> {
        match self {
            Self::AtOffset(offset) => memory.word(cfa.wrapping_add_signed(*offset)),
            Self::IsOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            Self::AtExpression(at) => memory.word(at.evaluate(callee, Some(cfa), memory)?),
            Self::IsExpression(value) => value.evaluate(callee, Some(cfa), memory),
            Self::InRegister(name) => callee.get(*name).ok_or(Stop::UnknownRegister),
            Self::Undefined => Err(Stop::UnknownRegister),
        }
    }
}

impl Expression {
    fn evaluate(
        &self,
        registers: &Registers,
        cfa: Option<u64>,
        memory: Memory<'_>,
    ) -> Result<u64, Stop> {
        let encoding = Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation =
            gimli::Expression(EndianSlice::new(&self.0, LittleEndian)).evaluation(encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(|_| Stop::BadRule)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    let value = registers.get(register).ok_or(Stop::UnknownRegister)?;
                    evaluation.resume_with_register(Value::Generic(value))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let value = memory.word(address)? & u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                _ => return Err(Stop::BadRule),
            };
        }
        match evaluation.as_result().last().map(|piece| &piece.location) {
            Some(Location::Address { address }) => Ok(*address),
            Some(Location::Value { value }) => value.to_u64(!0).map_err(|_| Stop::BadRule),
            _ => Err(Stop::BadRule),
        }
    }
}
