//! Decodes machine code of x86-64 and arm64, on any host.

use crate::unwind::Arch;
use iced_x86::{DecoderOptions, FlowControl, Formatter, GasFormatter, Mnemonic, OpKind};
use std::fmt::Write;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, Opcode, Operand};

/// Where the CPU goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Call,
    /// To the target, or to an address in a register if there is none.
    Jump,
    /// To the target or to the next instruction.
    Branch,
    /// It returns or traps.
    End,
}

pub(crate) struct Decoded {
    pub length: usize,
    pub flow: Flow,
    /// Where a direct call or jump goes.
    pub target: Option<u64>,
    /// The address of an operand that is relative to the instruction.
    pub operand: Option<u64>,
    instruction: Instruction,
}

enum Instruction {
    X86(iced_x86::Instruction),
    Arm64(a64::Instruction),
    Unknown,
}

/// Decodes the instruction that `code`, which is at `address` and not empty, begins with.
pub(crate) fn decode(arch: Arch, code: &[u8], address: u64) -> Decoded {
    match arch {
        Arch::X86_64 => x86_64(code, address).unwrap_or(Decoded::unknown(1)),
        Arch::Arm64 => arm64(code, address).unwrap_or(Decoded::unknown(code.len().min(4))),
    }
}

/// Every instruction of `code`, with its address.
pub(crate) fn sweep(
    arch: Arch,
    mut code: &[u8],
    mut address: u64,
) -> impl Iterator<Item = (u64, Decoded)> + '_ {
    std::iter::from_fn(move || {
        let (at, decoded) = (address, (!code.is_empty()).then(|| decode(arch, code, address))?);
        (code, address) = (&code[decoded.length..], at.wrapping_add(decoded.length as u64));
        Some((at, decoded))
    })
}

fn x86_64(code: &[u8], address: u64) -> Option<Decoded> {
    let instruction = iced_x86::Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    let flow = match instruction.flow_control() {
        _ if instruction.is_invalid() => return None,
        _ if matches!(instruction.mnemonic(), Mnemonic::Int3 | Mnemonic::Hlt) => Flow::End,
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call,
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump,
        FlowControl::ConditionalBranch => Flow::Branch,
        FlowControl::Return | FlowControl::Exception => Flow::End,
        _ => Flow::Next,
    };
    let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
    let is_relative = instruction.is_ip_rel_memory_operand();
    Some(Decoded {
        length: instruction.len(),
        flow,
        target: is_direct.then(|| instruction.near_branch64()),
        operand: is_relative.then(|| instruction.ip_rel_memory_address()),
        instruction: Instruction::X86(instruction),
    })
}

fn arm64(code: &[u8], address: u64) -> Option<Decoded> {
    use Opcode::*;
    let instruction = a64::InstDecoder::default().decode(&mut U8Reader::new(code)).ok()?;
    let flow = match instruction.opcode {
        Invalid => return None,
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call,
        B | BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::Jump,
        Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => Flow::Branch,
        RET | RETAA | RETAB | ERET | BRK | HLT | UDF => Flow::End,
        _ => Flow::Next,
    };
    let base = if instruction.opcode == ADRP { address & !0xfff } else { address };
    let relative = instruction.operands.iter().find_map(|operand| match *operand {
        Operand::PCOffset(offset) => Some(base.wrapping_add_signed(offset)),
        _ => None,
    });
    Some(Decoded {
        length: 4,
        flow,
        target: relative.filter(|_| flow != Flow::Next),
        operand: relative.filter(|_| flow == Flow::Next),
        instruction: Instruction::Arm64(instruction),
    })
}

impl Decoded {
    /// So many bytes that are no known instruction.
    pub fn unknown(length: usize) -> Self {
        let instruction = Instruction::Unknown;
        Self { length, flow: Flow::Next, target: None, operand: None, instruction }
    }

    /// Whether it is what compilers put between blocks of code, to align them.
    pub fn is_padding(&self) -> bool {
        match self.instruction {
            Instruction::X86(it) => matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Int3),
            Instruction::Arm64(it) => it.opcode == Opcode::HINT,
            Instruction::Unknown => true,
        }
    }

    /// The address that a name would explain. That of an `adrp` is only a page's.
    pub fn reference(&self) -> Option<u64> {
        match self.instruction {
            Instruction::Arm64(it) if it.opcode == Opcode::ADRP => None,
            _ => self.target.or(self.operand),
        }
    }
}

/// Writes instructions in objdump's syntax, which on x86 is AT&T's.
pub(crate) struct Printer(GasFormatter);

impl Printer {
    pub fn new() -> Self {
        let mut formatter = GasFormatter::new();
        let options = formatter.options_mut();
        options.set_uppercase_hex(false);
        options.set_branch_leading_zeros(false);
        options.set_rip_relative_addresses(true);
        options.set_first_operand_char_index(7);
        Self(formatter)
    }

    /// `code` begins with the bytes of `decoded`.
    pub fn text(&mut self, decoded: &Decoded, code: &[u8]) -> String {
        let mut text = String::new();
        match &decoded.instruction {
            Instruction::X86(instruction) => self.0.format(instruction, &mut text),
            Instruction::Arm64(instruction) if write!(text, "{instruction}").is_ok() => {
                // A relative operand is last, and is written as `$+0x10`.
                if let Some((address, at)) = decoded.target.or(decoded.operand).zip(text.find('$'))
                {
                    text.replace_range(at.., &format!("{address:#x}"));
                }
                if let Some((mnemonic, operands)) = text.split_once(' ') {
                    text = format!("{mnemonic:6} {operands}");
                }
            }
            _ => {
                let bytes = code[..decoded.length].iter().map(|byte| format!("{byte:#04x}"));
                text = format!(".byte  {}", Vec::from_iter(bytes).join(","));
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(arch: Arch, code: &[u8]) -> Vec<String> {
        let text = |(address, decoded): (u64, Decoded)| {
            Printer::new().text(&decoded, &code[address as usize - 0x1ff8..])
        };
        sweep(arch, code, 0x1ff8).map(text).collect()
    }

    #[test]
    fn targets_are_addresses_and_the_unknown_is_bytes() {
        let x86 = texts(Arch::X86_64, &[0x48, 0xf7, 0xf1, 0x06, 0x75, 0xfa, 0x48]);
        assert_eq!(x86, ["div    %rcx", ".byte  0x06", "jne    0x1ff8", ".byte  0x48"]);
        // `udiv`, `b.ne` back to it, `adrp` of the next page, and one of SVE.
        let words = [0x9ac1_0800_u32, 0x54ff_ffe1, 0xb000_0000, 0x2518_e3e0];
        let arm = texts(Arch::Arm64, words.map(u32::to_le_bytes).as_flattened());
        assert_eq!(arm[..3], ["udiv   x0, x0, x1", "b.ne   0x1ff8", "adrp   x0, 0x3000"]);
        assert_eq!(arm[3], ".byte  0xe0,0xe3,0x18,0x25");
    }
}
