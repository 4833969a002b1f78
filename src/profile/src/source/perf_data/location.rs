//! Where a sample was: its instruction, its call chain, or its registers and stack.

use super::attr::Attr;
use super::sample::Sample;
use crate::source::Location;
use crate::unwind::Arch;
use linux_perf_data::linux_perf_event_reader::constants::PERF_SAMPLE_BRANCH_CALL_STACK;
use linux_perf_data::linux_perf_event_reader::SampleFormat;
use perfmon::buffer::{self, Registers, Words};
use std::cell::OnceCell;
use zerocopy::little_endian::U64;

/// perf's numbers for an architecture's registers.
struct Numbers {
    /// In the order of their DWARF numbers.
    general: &'static [u8],
    pc: u8,
    sp: u8,
    fp: u8,
    lr: Option<u8>,
}

const X86_64: Numbers = Numbers {
    general: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23],
    pc: 8,
    sp: 7,
    fp: 6,
    lr: None,
};

#[rustfmt::skip]
const ARM64: Numbers = Numbers {
    general: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
        26, 27, 28, 29, 30, 31,
    ],
    pc: 32,
    sp: 31,
    fp: 29,
    lr: Some(30),
};

/// Whether the event's branch records are its callers, as with `--call-graph lbr`.
pub(super) fn has_calls_as_branches(attr: &Attr) -> bool {
    attr.samples(SampleFormat::BRANCH_STACK)
        && attr.branch_format & PERF_SAMPLE_BRANCH_CALL_STACK != 0
}

/// The location, and the general registers. `arch` is `None` for a machine that cannot be unwound.
pub(super) fn of<'a>(
    sample: &Sample<'a>,
    attr: &Attr,
    arch: Option<Arch>,
    derived: &'a OnceCell<Vec<U64>>,
) -> (Location<'a>, Words<'a>) {
    let &Sample { pid, tid, in_kernel, stack, .. } = sample;
    let without_registers = |location| (location, Words::default());
    let Some(pc) = sample.pc.filter(|_| !sample.in_guest) else {
        return without_registers(Location::Unknown);
    };
    if !attr.samples(SampleFormat::CALLCHAIN) && !attr.samples(SampleFormat::STACK_USER) {
        return without_registers(Location::PcInMode { pc, in_kernel });
    }
    let (kernel_frames, user_frames) = (sample.kernel_chain.into(), sample.user_chain.into());
    let mut found = buffer::Sample {
        pid,
        tid,
        pc,
        in_kernel,
        kernel_frames,
        user_frames,
        ..Default::default()
    };

    let numbers = arch.map(|arch| if arch == Arch::Arm64 { ARM64 } else { X86_64 });
    let register = |number: u8| {
        let (mask, bit) = (attr.layout.sample_regs_user, 1_u64 << number);
        let value = sample.registers.get((mask & (bit - 1)).count_ones() as usize);
        value.copied().filter(|_| mask & bit != 0)
    };
    let registers = numbers.as_ref().and_then(|numbers| {
        let [pc, sp, fp] = [numbers.pc, numbers.sp, numbers.fp].map(|it| Some(register(it)?.get()));
        let lr = numbers.lr.map_or(Some(U64::ZERO), register)?.get();
        Some(Registers { pc: pc?, sp: sp?, fp: fp?, lr })
    });
    // A precise event's address can be from before the interrupt that copied the stack.
    let registers = registers.filter(|it| in_kernel || it.pc == pc);
    if let (Some(numbers), Some(_), true) =
        (numbers, registers, attr.samples(SampleFormat::STACK_USER))
    {
        let general = numbers.general.iter().map_while(|&number| register(number));
        let general = derived.get_or_init(|| general.collect());
        (found.registers, found.stack) = (registers, stack);
        return (Location::Stack(found.into()), general[..].into());
    }

    let is_exact = has_calls_as_branches(attr);
    if is_exact {
        // A branch is from the call itself, and a chain has an address after that.
        let calls = sample.branches().map(|call| U64::new(call.from.wrapping_add(1)));
        let user_pc = sample.user_chain.first().copied().or((!in_kernel).then_some(pc.into()));
        let chain =
            || user_pc.map(|pc| [pc].into_iter().chain(calls).collect()).unwrap_or_default();
        found.user_frames = derived.get_or_init(chain)[..].into();
    }
    let has_user_mode = sample.has_user_mode || sample.deferred.is_some();
    without_registers(Location::Chain { sample: found.into(), is_exact, has_user_mode })
}
