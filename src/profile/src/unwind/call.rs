//! Recognises the call instruction that precedes every true return address.

use super::Arch;

/// The instruction before a possible return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    /// A call of this address.
    To(u64),
    /// A call through a register, memory or a PLT stub, which may have reached any function.
    Indirect,
    /// A call by a function that has no caller itself, such as `_start`.
    ByOutermost,
    /// There is code, but its bytes are not to be had, as when it is generated.
    Unreadable,
}

impl Call {
    /// The most bytes that [`decode`](Self::decode) looks at.
    pub const MAX_BYTES: usize = 7;

    /// The call that `code` ends with, if any. `end` is the address that follows `code`.
    pub fn decode(arch: Arch, code: &[u8], end: u64) -> Option<Self> {
        match arch {
            Arch::X86_64 => x86_64(code, end),
            Arch::Arm64 => arm64(u32::from_le_bytes(*code.last_chunk()?), end.wrapping_sub(4)),
        }
    }

    pub(super) fn is_to(self, function: Option<u64>) -> bool {
        function.is_some_and(|start| self == Self::To(start))
    }
}

/// Instructions vary in length, so the tail of another can look like a call.
fn x86_64(code: &[u8], end: u64) -> Option<Call> {
    if let Some([0xe8, distance @ ..]) = code.last_chunk::<5>() {
        return Some(Call::To(end.wrapping_add_signed(i32::from_le_bytes(*distance).into())));
    }
    let is_indirect_call = |instruction: &[u8]| {
        let &[0xff, modrm, ref rest @ ..] = instruction else { return false };
        let (mode, operation, base) = (modrm >> 6, modrm >> 3 & 7, modrm & 7);
        let has_index = mode != 3 && base == 4;
        let base = if has_index { rest.first().map_or(0, |index| index & 7) } else { base };
        let displacement = match (mode, base) {
            (0, 5) | (2, _) => 4,
            (1, _) => 1,
            _ => 0,
        };
        operation == 2 && rest.len() == usize::from(has_index) + displacement
    };
    (0..code.len()).any(|start| is_indirect_call(&code[start..])).then_some(Call::Indirect)
}

fn arm64(instruction: u32, address: u64) -> Option<Call> {
    if instruction >> 26 == 0b10_0101 {
        // `bl` has a signed distance of 26 bits, in instructions.
        let distance = (instruction << 6) as i32 >> 4;
        return Some(Call::To(address.wrapping_add_signed(distance.into())));
    }
    // `blr`, and its forms that authenticate the pointer.
    (instruction & 0xfeff_f000 == 0xd63f_0000).then_some(Call::Indirect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_of_x86_64() {
        let decode = |code: &[u8]| Call::decode(Arch::X86_64, code, 0x1000);
        assert_eq!(decode(&[0x90, 0xe8, 0xf0, 0xff, 0xff, 0xff]), Some(Call::To(0xff0)));
        for (text, code) in [
            ("call *%rax", &[0xff, 0xd0][..]),
            ("call *%r12", &[0x41, 0xff, 0xd4]),
            ("call *8(%rbx)", &[0xff, 0x53, 8]),
            ("call *(%rsp)", &[0xff, 0x14, 0x24]),
            ("call *1(%rip)", &[0xff, 0x15, 1, 0, 0, 0]),
            ("call *1(,%rax,8)", &[0xff, 0x14, 0xc5, 1, 0, 0, 0]),
        ] {
            assert_eq!(decode(code), Some(Call::Indirect), "{text}");
        }
        for other in [&[0xff, 0xe0][..], &[0xff, 0xd0, 0x90], &[0xe9, 0, 0, 0, 0], &[]] {
            assert_eq!(decode(other), None, "{other:x?}");
        }
    }

    #[test]
    fn calls_of_arm64() {
        let decode = |word: u32| Call::decode(Arch::Arm64, &word.to_le_bytes(), 0x1004);
        assert_eq!(decode(0x9400_0002), Some(Call::To(0x1008)));
        assert_eq!(decode(0x97ff_fffe), Some(Call::To(0xff8)));
        // `blr x3` and `blraa x1, x2`; then `b`, `br x3` and `ret`.
        assert_eq!([0xd63f_0060, 0xd73f_0822].map(decode), [Some(Call::Indirect); 2]);
        assert_eq!([0x1400_0002, 0xd61f_0060, 0xd65f_03c0].map(decode), [None; 3]);
    }
}
