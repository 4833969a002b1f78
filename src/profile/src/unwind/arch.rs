//! What differs between architectures, and a frame's registers.

use gimli::{AArch64, Register, X86_64};

/// An architecture whose stacks can be unwound, on any host. Both are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arch {
    X86_64,
    Arm64,
}

impl Arch {
    /// The architecture of live samples. On other hosts samples have no registers, so nothing is unwound.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    /// [`HOST`](Self::HOST), unless that only stands in for another architecture.
    pub fn of_host() -> Option<Self> {
        cfg!(any(target_arch = "x86_64", target_arch = "aarch64")).then_some(Self::HOST)
    }

    pub fn sp(self) -> Register {
        match self {
            Self::X86_64 => X86_64::RSP,
            Self::Arm64 => AArch64::SP,
        }
    }

    pub fn fp(self) -> Register {
        match self {
            Self::X86_64 => X86_64::RBP,
            Self::Arm64 => AArch64::X29,
        }
    }

    /// Removes the signature that pointer authentication puts in a return address's top bits.
    pub(super) fn strip(self, address: u64) -> u64 {
        match self {
            Self::X86_64 => address,
            Self::Arm64 => address & ((1 << 48) - 1),
        }
    }
}

/// The general registers of one frame, by their DWARF numbers. Any may be unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Registers {
    pub(super) arch: Arch,
    pub(super) pc: u64,
    values: [u64; Self::COUNT],
    /// A bit for each of `values`.
    known: u32,
}

impl Registers {
    pub const COUNT: usize = 32;

    /// The registers that every sample has. x86-64 has no link register, and ignores `lr`.
    pub fn new(arch: Arch, pc: u64, sp: u64, fp: u64, lr: u64) -> Self {
        let mut registers = Self { arch, pc, values: [0; Self::COUNT], known: 0 };
        registers.set(arch.sp(), Some(sp));
        registers.set(arch.fp(), Some(fp));
        if arch == Arch::Arm64 {
            registers.set(AArch64::X30, Some(lr));
        }
        registers
    }

    /// The registers that Linux shows of a sleeping thread. On x86-64, `vfork` keeps its return
    /// address in that of the first `argument`.
    pub fn of_sleeper(arch: Arch, pc: u64, sp: u64, argument: u64) -> Self {
        let mut registers = Self { arch, pc, values: [0; Self::COUNT], known: 0 };
        registers.set(arch.sp(), Some(sp));
        if arch == Arch::X86_64 {
            registers.set(X86_64::RDI, Some(argument).filter(|&it| it != 0));
        }
        registers
    }

    /// Sets or forgets a register. Only the general ones are kept.
    pub fn set(&mut self, Register(number): Register, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }

    pub(super) fn get(&self, register: Register) -> Option<u64> {
        match (self.arch, register) {
            (Arch::X86_64, X86_64::RA) | (Arch::Arm64, AArch64::PC) => Some(self.pc),
            (_, Register(number)) => self
                .values
                .get(usize::from(number))
                .copied()
                .filter(|_| self.known >> number & 1 == 1),
        }
    }

    pub fn pc(&self) -> u64 {
        self.pc
    }

    pub fn sp(&self) -> u64 {
        self.values[usize::from(self.arch.sp().0)]
    }

    pub fn fp(&self) -> Option<u64> {
        self.get(self.arch.fp())
    }
}
