//! Works out from a function's code where it keeps its frame pointer.

use super::Arch;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

/// The frame of a function that sets up a frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameLayout {
    /// The address of the function.
    pub start: u64,
    /// How many bytes into the function the prologue ends.
    pub body: u64,
    /// How far the stack pointer is then below the frame pointer.
    pub depth: u64,
    /// Whether the function moves the stack pointer by amounts that the code does not give, as
    /// `alloca` and realigning do. `depth` is then the least that it can be.
    pub is_dynamic: bool,
}

/// What an instruction means to the frame.
enum Effect {
    /// The frame pointer becomes the stack pointer plus this.
    SetsFramePointer(u64),
    Grows(u64),
    GrowsDynamically,
    Branches,
    None,
}

impl FrameLayout {
    /// The most of a function that is looked at.
    pub const MAX_CODE_BYTES: u64 = 64 << 10;

    /// Of the function at `start`, whose instructions are `code`. `None` if it sets no frame pointer.
    pub fn of(arch: Arch, start: u64, code: &[u8]) -> Option<Self> {
        match arch {
            Arch::X86_64 => {
                let decoder = Decoder::new(64, code, DecoderOptions::NONE);
                Self::follow(start, decoder.into_iter().map(|it| (it.ip(), x86_64(&it))))
            }
            Arch::Arm64 => {
                let words = code.as_chunks().0.iter().map(|&word| arm64(u32::from_le_bytes(word)));
                Self::follow(start, (0..).step_by(4).zip(words))
            }
        }
    }

    /// A function may test for an early return first, so its prologue begins wherever it sets the
    /// frame pointer, and ends at the next branch.
    fn follow(start: u64, mut effects: impl Iterator<Item = (u64, Effect)>) -> Option<Self> {
        let (body, depth) = effects.find_map(|(offset, effect)| match effect {
            Effect::SetsFramePointer(depth) => Some((offset, depth)),
            _ => None,
        })?;
        let (mut layout, mut in_prologue) = (Self { start, body, depth, is_dynamic: false }, true);
        for (offset, effect) in effects {
            if in_prologue {
                layout.body = offset;
            }
            match effect {
                Effect::Grows(bytes) if in_prologue => layout.depth += bytes,
                Effect::GrowsDynamically => layout.is_dynamic = true,
                Effect::Branches => in_prologue = false,
                _ => {}
            }
        }
        Some(layout)
    }
}

fn x86_64(instruction: &iced_x86::Instruction) -> Effect {
    let register = |operand| {
        let is_register =
            operand < instruction.op_count() && instruction.op_kind(operand) == OpKind::Register;
        is_register.then(|| instruction.op_register(operand))
    };
    let amount = || instruction.try_immediate(1).ok().map(|it| it as i32);
    match (instruction.mnemonic(), register(0), register(1)) {
        _ if instruction.flow_control() != FlowControl::Next => Effect::Branches,
        (Mnemonic::Mov, Some(Register::RBP), Some(Register::RSP)) => Effect::SetsFramePointer(0),
        (Mnemonic::Push, ..) => Effect::Grows(8),
        (Mnemonic::Mov, Some(Register::RSP), Some(Register::RBP)) => Effect::None,
        (Mnemonic::Mov | Mnemonic::And, Some(Register::RSP), _) => Effect::GrowsDynamically,
        (Mnemonic::Sub, Some(Register::RSP), _) => match amount() {
            Some(bytes @ 0..) => Effect::Grows(bytes.unsigned_abs().into()),
            Some(_) => Effect::None,
            None => Effect::GrowsDynamically,
        },
        // Adding -128 is a byte shorter than subtracting 128.
        (Mnemonic::Add, Some(Register::RSP), _) => match amount() {
            Some(bytes @ ..0) => Effect::Grows(bytes.unsigned_abs().into()),
            _ => Effect::None,
        },
        _ => Effect::None,
    }
}

fn arm64(instruction: u32) -> Effect {
    const FP: u32 = 29;
    const SP: u32 = 31;
    let (to, from) = (instruction & 31, instruction >> 5 & 31);
    let amount = u64::from(instruction >> 10 & 0xfff) << (12 * (instruction >> 22 & 1));
    let (adds, subtracts) = (instruction >> 23 == 0x122, instruction >> 23 == 0x1a2);
    let is_system = instruction >> 24 == 0xd5;
    match (to, from) {
        (FP, SP) if adds => Effect::SetsFramePointer(amount),
        (SP, SP) if subtracts => Effect::Grows(amount),
        (SP, ..FP) if adds || subtracts => Effect::GrowsDynamically,
        // `sub sp, sp, x1` and `and sp, x1, #-64`.
        (SP, _) if instruction >> 21 == 0x659 || instruction >> 23 == 0x124 => {
            Effect::GrowsDynamically
        }
        _ if instruction >> 26 & 7 == 5 && !is_system => Effect::Branches,
        _ => Effect::None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(arch: Arch, code: &[u8]) -> Option<(u64, bool)> {
        FrameLayout::of(arch, 0, code).map(|it| (it.depth, it.is_dynamic))
    }

    #[test]
    fn frames_of_x86_64() {
        // push %rbp; mov %rsp,%rbp; push %r15; push %rbx; sub $0x28,%rsp; call; push %rax
        let fixed = [0x55, 0x48, 0x89, 0xe5, 0x41, 0x57, 0x53, 0x48, 0x83, 0xec, 0x28, 0xff, 0xd0];
        assert_eq!(layout(Arch::X86_64, &[&fixed[..], &[0x50]].concat()), Some((0x38, false)));
        // sub %rax,%rsp
        let alloca = [&fixed[..], &[0x48, 0x29, 0xc4]].concat();
        assert_eq!(layout(Arch::X86_64, &alloca), Some((0x38, true)));
        assert_eq!(layout(Arch::X86_64, &fixed[4..]), None);
    }

    #[test]
    fn frames_of_arm64() {
        let layout = |code: &[u32]| {
            layout(Arch::Arm64, &Vec::from_iter(code.iter().flat_map(|it| it.to_le_bytes())))
        };
        // paciasp; sub sp, sp, #0x40; stp x29, x30, [sp, #0x30]; add x29, sp, #0x30; bl
        let fixed = [0xd503_233f, 0xd101_03ff, 0xa903_7bfd, 0x9100_c3fd, 0x9400_0002];
        assert_eq!(layout(&fixed), Some((0x30, false)));
        // stp x29, x30, [sp, #-16]!; mov x29, sp; sub sp, sp, #1, lsl #12; sub sp, sp, x0
        assert_eq!(
            layout(&[0xa9bf_7bfd, 0x9100_03fd, 0xd140_07ff, 0xcb20_63ff]),
            Some((4096, true))
        );
    }
}
