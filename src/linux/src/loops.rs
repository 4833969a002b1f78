//! Small loops whose counts are known, for testing a machine's counters.
//!
//! Those for hardware events are written in assembly, so that no compiler can change them.

#![allow(unsafe_code)]

use crate::seam::stand_in;
use rustix::mm::{madvise, mmap_anonymous, munmap, Advice, MapFlags, ProtFlags};
use std::io;

/// Whether this architecture has the loops for hardware events.
pub const HAS_ASSEMBLY: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// The additions in a round of [`additions`]. Each waits for the one before, and takes one cycle.
pub const ADDITIONS: u64 = 254;
/// With the decrement and the branch that end the round.
pub const ADDITION_INSTRUCTIONS: u64 = ADDITIONS + 2;
const ADDITION_BYTES: u64 = if cfg!(target_arch = "x86_64") { 3 } else { 4 };

/// The code of [`additions`].
#[derive(Clone, Copy, Default)]
pub struct AdditionsCode {
    first: u64,
}

impl AdditionsCode {
    /// How many instructions after the loop's branch `pc` is; `None` if it is outside the loop.
    pub fn past_branch(self, pc: u64) -> Option<u64> {
        match pc.checked_sub(self.first)? / ADDITION_BYTES {
            addition @ ..ADDITIONS => Some(addition + 1),
            // x86 fuses the decrement with the branch.
            place => (place < ADDITION_INSTRUCTIONS).then_some(0),
        }
    }
}

/// Runs `rounds` rounds of [`ADDITIONS`] additions, and one branch.
pub fn additions(rounds: u64) -> AdditionsCode {
    let first = assembly::additions(rounds.max(1));
    announce("additions", rounds, first + (ADDITIONS + 1) * ADDITION_BYTES);
    AdditionsCode { first }
}

/// Runs `rounds` rounds of two branches: the loop's own, and one that is taken at random.
pub fn coin_tosses(rounds: u64) {
    assembly::coin_tosses(rounds.max(1));
    announce("coin_tosses", rounds, 0);
}

/// Cache lines that point to each other in a random cycle, which no prefetcher can follow.
pub struct PointerChase(Vec<Line>);

#[derive(Clone)]
#[repr(align(64))]
struct Line(*const Line);

impl Default for PointerChase {
    fn default() -> Self {
        // 1 MiB is many times any level-1 cache, and yet within reach of the second-level TLB.
        const LINES: usize = (1 << 20) / size_of::<Line>();
        // Sattolo's shuffle makes a single cycle.
        let (mut next, mut random) = (Vec::from_iter(0..LINES), 1u64);
        for last in (1..LINES).rev() {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            next.swap(last, (random >> 33) as usize % last);
        }
        let mut lines = vec![Line(std::ptr::null()); LINES];
        let start = lines.as_ptr();
        lines.iter_mut().zip(next).for_each(|(line, next)| line.0 = start.wrapping_add(next));
        Self(lines)
    }
}

impl PointerChase {
    /// Makes `rounds` loads, each of which misses the level-1 cache.
    pub fn run(&self, rounds: u64) {
        // SAFETY: each line begins with the address of another, and `self` keeps them all.
        unsafe { assembly::chase(self.0[0].0.cast(), rounds.max(1)) };
        announce("pointer_chase", rounds, 0);
    }
}

/// Maps `pages` new pages and writes to each, which takes one fault for each.
pub fn fresh_pages(pages: u64) -> io::Result<()> {
    let page = rustix::param::page_size();
    let (size, access) = (pages as usize * page, ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the kernel chooses the address, and every write is inside that mapping.
    unsafe {
        let start = mmap_anonymous(std::ptr::null_mut(), size, access, MapFlags::PRIVATE)?;
        // This fails only on a kernel that has no huge pages to give.
        let _ = madvise(start, size, Advice::LinuxNoHugepage);
        (0..size).step_by(page).for_each(|offset| start.cast::<u8>().add(offset).write_volatile(1));
        Ok(munmap(start, size)?)
    }
}

fn announce(name: &str, rounds: u64, branch: u64) {
    stand_in().inspect(|kernel| kernel.ran_loop(name, rounds, branch));
}

#[cfg(target_arch = "x86_64")]
mod assembly {
    use std::arch::asm;

    /// Returns the address of the first addition.
    pub fn additions(rounds: u64) -> u64 {
        let first;
        // SAFETY: this changes only the registers that it declares.
        unsafe {
            asm!(
                "lea {first}, [rip + 2f]",
                "2:",
                ".rept {additions}",
                "add {sum}, {rounds}",
                ".endr",
                "dec {rounds}",
                "jnz 2b",
                first = out(reg) first,
                additions = const super::ADDITIONS,
                sum = inout(reg) 0u64 => _,
                rounds = inout(reg) rounds => _,
                options(nomem, nostack),
            );
        }
        first
    }

    pub fn coin_tosses(rounds: u64) {
        // SAFETY: this changes only the registers that it declares.
        unsafe {
            asm!(
                "2:",
                "imul {random}, {multiplier}",
                "add {random}, 1",
                "js 3f",
                "nop",
                "3:",
                "dec {rounds}",
                "jnz 2b",
                random = inout(reg) 1u64 => _,
                multiplier = in(reg) 6_364_136_223_846_793_005u64,
                rounds = inout(reg) rounds => _,
                options(nomem, nostack),
            );
        }
    }

    /// # Safety
    /// `pointer` must begin a cycle of readable pointers.
    pub unsafe fn chase(pointer: *const u8, rounds: u64) {
        // SAFETY: the caller vouches for each address that is read.
        unsafe {
            asm!(
                "2:",
                "mov {pointer}, [{pointer}]",
                "dec {rounds}",
                "jnz 2b",
                pointer = inout(reg) pointer => _,
                rounds = inout(reg) rounds => _,
                options(readonly, nostack),
            );
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod assembly {
    use std::arch::asm;

    /// Returns the address of the first addition.
    pub fn additions(rounds: u64) -> u64 {
        let first;
        // SAFETY: this changes only the registers that it declares.
        unsafe {
            asm!(
                "adr {first}, 2f",
                "2:",
                ".rept {additions}",
                "add {sum}, {sum}, {rounds}",
                ".endr",
                "subs {rounds}, {rounds}, 1",
                "b.ne 2b",
                first = out(reg) first,
                additions = const super::ADDITIONS,
                sum = inout(reg) 0u64 => _,
                rounds = inout(reg) rounds => _,
                options(nomem, nostack),
            );
        }
        first
    }

    pub fn coin_tosses(rounds: u64) {
        // SAFETY: this changes only the registers that it declares.
        unsafe {
            asm!(
                "2:",
                "mul {random}, {random}, {multiplier}",
                "adds {random}, {random}, 1",
                "b.mi 3f",
                "nop",
                "3:",
                "subs {rounds}, {rounds}, 1",
                "b.ne 2b",
                random = inout(reg) 1u64 => _,
                multiplier = in(reg) 6_364_136_223_846_793_005u64,
                rounds = inout(reg) rounds => _,
                options(nomem, nostack),
            );
        }
    }

    /// # Safety
    /// `pointer` must begin a cycle of readable pointers.
    pub unsafe fn chase(pointer: *const u8, rounds: u64) {
        // SAFETY: the caller vouches for each address that is read.
        unsafe {
            asm!(
                "2:",
                "ldr {pointer}, [{pointer}]",
                "subs {rounds}, {rounds}, 1",
                "b.ne 2b",
                pointer = inout(reg) pointer => _,
                rounds = inout(reg) rounds => _,
                options(readonly, nostack),
            );
        }
    }
}

/// Callers check [`HAS_ASSEMBLY`] first.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod assembly {
    pub fn additions(_rounds: u64) -> u64 {
        0
    }

    pub fn coin_tosses(_rounds: u64) {}

    pub unsafe fn chase(_pointer: *const u8, _rounds: u64) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chase_visits_every_line_before_it_repeats() {
        let PointerChase(lines) = PointerChase::default();
        let next = |&at: &usize| Some((lines[at].0.addr() - lines.as_ptr().addr()) / 64);
        let cycle = std::iter::successors(next(&0), next).position(|at| at == 0);
        assert_eq!(cycle, Some(lines.len() - 1));
    }

    /// The loop's own bytes show that its instructions are as many and as long as is claimed.
    #[cfg(target_arch = "x86_64")]
    #[test]
    fn the_additions_end_in_a_branch_to_the_first() {
        let code = additions(1);
        let branch = code.first + (ADDITIONS + 1) * ADDITION_BYTES;
        // SAFETY: this is the program's own code.
        let [0x0f, 0x85, offset @ ..] = (unsafe { (branch as *const [u8; 6]).read() }) else {
            panic!("not jnz")
        };
        assert_eq!((branch + 6).wrapping_add_signed(i32::from_le_bytes(offset).into()), code.first);
        let places = [code.first - 1, code.first, code.first + 30, branch, branch + 6];
        assert_eq!(places.map(|pc| code.past_branch(pc)), [None, Some(1), Some(11), Some(0), None]);
    }
}
