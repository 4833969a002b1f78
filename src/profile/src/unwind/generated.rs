//! Leaves the sampled function when it is generated code with no table.
//!
//! Such code keeps a frame pointer, but not yet in its prologue, no longer in its epilogue, and never
//! in a small leaf. There the frame pointer is the caller's, and following it would skip the caller.
//! The instructions ahead tell which it is.

use super::memory::Memory;
use super::{follow_frame_pointer, leave_stub, Arch, Code, Registers, Step, Stop};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Mnemonic, Register};

/// Prologues and epilogues are shorter than this.
const SCANNED_BYTES: usize = 64;

#[derive(Debug, PartialEq)]
enum Frame {
    Whole,
    /// The return address is where the call put it.
    Absent,
    /// The caller's frame pointer has been pushed, and not yet replaced.
    Begun,
    Unknown,
}

pub(super) fn leave(
    registers: &mut Registers,
    memory: Memory<'_>,
    code: &mut impl Code,
) -> Result<Step, Stop> {
    let (arch, sp) = (registers.arch, registers.sp());
    let mut is_return_address =
        |slot| memory.word(slot).is_ok_and(|word| code.call_before(word).is_some());
    let is_pushed = memory.word(sp).ok() == registers.fp();
    let frame = match arch {
        Arch::X86_64 if is_return_address(sp.saturating_add(if is_pushed { 8 } else { 0 })) => {
            x86_64(&code.bytes_at(registers.pc, SCANNED_BYTES))
        }
        Arch::X86_64 => Frame::Whole,
        Arch::Arm64 => arm64(&code.bytes_at(registers.pc, SCANNED_BYTES)),
    };
    match frame {
        Frame::Whole => return follow_frame_pointer(registers, memory),
        Frame::Unknown => {
            code.guessed();
            return follow_frame_pointer(registers, memory);
        }
        Frame::Begun => registers.set(arch.sp(), Some(sp.saturating_add(8))),
        Frame::Absent => {}
    }
    leave_stub(registers, memory)?;
    Ok(if arch == Arch::X86_64 { Step::Exact } else { Step::FramePointer })
}

fn x86_64(code: &[u8]) -> Frame {
    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    let verdict = instructions.take_while(|it| !it.is_invalid()).find_map(|instruction| {
        let operands = (instruction.op0_register(), instruction.op1_register());
        Some(match (instruction.mnemonic(), operands) {
            (Mnemonic::Ret, _) | (Mnemonic::Push, (Register::RBP, _)) => Frame::Absent,
            (Mnemonic::Mov, (Register::RBP, Register::RSP)) => Frame::Begun,
            (Mnemonic::Cmp | Mnemonic::Test, _) => return None,
            (Mnemonic::Leave, _) | (_, (Register::RBP | Register::RSP, _)) => Frame::Whole,
            _ if instruction.is_stack_instruction() => Frame::Whole,
            _ => match instruction.flow_control() {
                FlowControl::Next | FlowControl::ConditionalBranch => return None,
                // A tail call, or a jump through a table.
                FlowControl::IndirectBranch => Frame::Unknown,
                _ => Frame::Whole,
            },
        })
    });
    verdict.unwrap_or(if code.is_empty() { Frame::Unknown } else { Frame::Whole })
}

/// Any sample could be in a prologue here, so code that cannot be read is taken to have its frame.
fn arm64(code: &[u8]) -> Frame {
    let mut instructions = code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
    let verdict = instructions.find_map(|instruction| {
        let is = |mask, value| instruction & mask == value;
        let (ret, br) = (is(!0, 0xd65f_03c0), is(0xffff_fc1f, 0xd61f_0000));
        // `stp x29, x30, [sp, ...]` and `add x29, sp, ...`
        let begins = is(0xfe40_7fff, 0xa800_7bfd) || is(0xff80_03ff, 0x9100_03fd);
        // `ldp x29, x30, [sp, ...]`, `b` or `bl`, and `blr`
        let has_frame = is(0xfe40_7fff, 0xa840_7bfd)
            || is(0x7c00_0000, 0x1400_0000)
            || is(0xffff_fc1f, 0xd63f_0000);
        [(ret || begins, Frame::Absent), (has_frame, Frame::Whole), (br, Frame::Unknown)]
            .into_iter()
            .find_map(|(holds, frame)| holds.then_some(frame))
    });
    verdict.unwrap_or(Frame::Whole)
}

#[cfg(test)]
mod tests {
    use super::{Frame::*, *};

    /// What is found at each of `instructions`.
    fn frames(scan: fn(&[u8]) -> Frame, instructions: &[&[u8]]) -> Vec<Frame> {
        Vec::from_iter((0..instructions.len()).map(|at| scan(&instructions[at..].concat())))
    }

    #[test]
    fn a_method_as_hotspot_compiles_it_for_x86_64() {
        let method: [&[u8]; 9] = [
            &[0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff], // mov %eax,-0x14000(%rsp)
            &[0x55],                                  // push %rbp
            &[0x48, 0x8b, 0xec],                      // mov %rsp,%rbp
            &[0x48, 0x83, 0xec, 0x10],                // sub $0x10,%rsp
            &[0x48, 0x83, 0xc4, 0x10],                // add $0x10,%rsp
            &[0x5d],                                  // pop %rbp
            &[0x49, 0x3b, 0xa7, 0x40, 3, 0, 0],       // cmp 0x340(%r15),%rsp
            &[0x77, 1],                               // ja
            &[0xc3],                                  // ret
        ];
        let expected = [Absent, Absent, Begun, Whole, Whole, Whole, Absent, Absent, Absent];
        assert_eq!(frames(x86_64, &method), expected);
        assert_eq!([x86_64(&[0xff, 0xe0]), x86_64(&[])], [Unknown, Unknown]);
    }

    #[test]
    fn a_function_of_arm64() {
        // stp x29, x30, [sp, #-16]!; mov x29, sp; bl; ldp x29, x30, [sp], #16; ret
        let function = [0xa9bf_7bfd, 0x9100_03fd, 0x9400_0002, 0xa8c1_7bfd, 0xd65f_03c0_u32];
        let bytes = function.map(u32::to_le_bytes);
        let found = frames(arm64, &bytes.each_ref().map(|it| &it[..]));
        assert_eq!(found, [Absent, Absent, Whole, Whole, Absent]);
    }
}
