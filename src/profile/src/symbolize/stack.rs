//! Puts a sample's kernel and user frames together.

use super::address_space::{AddressSpace, Found};
use super::code::{CodeSource, Kallsyms};
use super::context::Context;
use super::outer_frames::{Cut, OuterFrames};
use super::process::Process;
use super::registers::registers;
use crate::model::{Frame, FrameKind, Id, Library, Stack, MAX_DEPTH};
use crate::source::{self, Batch, Host, Location, ThreadId};
use crate::unwind::{self, Arch, Call, Code, FrameLayout, Registers, Rule, Snapshot, Stop};
use perfmon::buffer::{Sample, Sleeper, Words};
use perfmon::gap::Kind;

/// The default of the sysctl `kernel.perf_event_max_stack`, where the kernel's own walk ends.
const MAX_KERNEL_FRAMES: usize = 127;
/// About the most of a stack that fits in a record, beside the rest of its sample.
const LARGEST_COPY: u64 = 63 << 10;

/// The addresses that every process shares.
pub(super) struct KernelSpace {
    /// Files that a source placed there. The host's list of symbols names the rest.
    pub files: AddressSpace,
    symbols: Kallsyms,
}

impl KernelSpace {
    pub fn new(host: &dyn Host) -> Self {
        Self { files: AddressSpace::default(), symbols: Kallsyms::new(host) }
    }

    pub fn begin_segment(&mut self) {
        self.symbols.begin_segment();
    }

    pub fn name(&mut self, address: u64) -> Option<&str> {
        self.symbols.name(address)
    }

    fn add_frames(&mut self, address: u64, cx: &mut Context<'_>) {
        match self.files.find(address) {
            Found::Region(it) => {
                it.image.borrow_mut().add_frames(address.wrapping_add(it.to_offset), cx)
            }
            _ => self.symbols.add_frames(address, cx),
        };
    }
}

/// The sample's stack, and whether it is cut short. It asked for a copy of `stack_bytes`.
pub(super) fn of(
    sample: &source::Sample<'_>,
    batch: &Batch<'_>,
    stack_bytes: usize,
    process: &mut Process,
    kernel: &mut KernelSpace,
    outer: &mut OuterFrames,
    cx: &mut Context<'_>,
) -> (Id<Stack>, bool) {
    cx.state.begin_stack();
    let truncation = match &sample.location {
        Location::Stack(copied) => {
            let stop = add_stack(copied, sample.registers, batch, process, kernel, outer, cx);
            // The copy may since have grown to the largest.
            let length = copied.stack.len();
            let is_short = length != stack_bytes && (length as u64) < LARGEST_COPY;
            truncation(stop, cx.state.frames.len(), is_short)
        }
        &Location::Pc(pc) => {
            add_instruction(pc, pc >> 63 == 1, process, kernel, cx);
            None
        }
        &Location::PcInMode { pc, in_kernel } => {
            cx.state.kernel_frames = Some(0);
            add_instruction(pc, in_kernel, process, kernel, cx);
            None
        }
        &Location::Chain { ref sample, is_exact, has_user_mode } => {
            add_chain(sample, is_exact, has_user_mode, process, kernel, cx)
        }
        Location::Unknown => {
            let library = Library::new(Library::UNKNOWN);
            cx.state.frames.push(cx.interner.label("[no pc]", library, FrameKind::Unknown));
            None
        }
    };
    end_stack(truncation, sample.event == 0, process, cx)
}

/// The stack of a sleeping thread, and whether it is cut short.
pub(super) fn of_sleeper(
    &Sleeper { pc, sp, argument, stack, .. }: &Sleeper<'_>,
    process: &mut Process,
    kernel: &mut KernelSpace,
    cx: &mut Context<'_>,
) -> (Id<Stack>, bool) {
    cx.state.begin_stack();
    let stop = if pc == 0 {
        kernel.symbols.add_hidden_frame(cx);
        Stop::Outermost
    } else {
        cx.state.kernel_frames = Some(0);
        let registers = Registers::of_sleeper(Arch::HOST, pc, sp, argument);
        let snapshot = Snapshot { registers, stack, chain: std::iter::empty() };
        let mut code = UserCode { process, cx, is_innermost: true, asked: 0, stopped_at: None };
        unwind::walk(snapshot, &mut code, MAX_DEPTH, &mut Vec::new())
    };
    end_stack(truncation(stop, cx.state.frames.len(), false), false, process, cx)
}

fn end_stack(
    truncation: Option<Kind>,
    is_timebase: bool,
    process: &mut Process,
    cx: &mut Context<'_>,
) -> (Id<Stack>, bool) {
    truncation.into_iter().for_each(|kind| cx.state.flag(kind));
    if cx.state.is_in_runtime {
        process.generated.count_stack();
    }
    cx.state.end_stack(is_timebase);
    cx.state.frames.truncate(MAX_DEPTH);
    (cx.interner.stack(&cx.state.frames, truncation.is_some()), truncation.is_some())
}

/// The frame at `address` of the function that was really called, and not inlined.
pub(super) fn called_frame(
    address: u64,
    process: &mut Process,
    kernel: &mut KernelSpace,
    cx: &mut Context<'_>,
) -> Id<Frame> {
    cx.state.begin_stack();
    add_instruction(address, address >> 63 == 1, process, kernel, cx);
    cx.state.frames.pop().expect("an address has a frame")
}

/// Why a stack of `depth` frames is not whole, if it is not.
fn truncation(stop: Stop, depth: usize, copy_is_short: bool) -> Option<Kind> {
    Some(match stop {
        Stop::Outermost if (1..=MAX_DEPTH).contains(&depth) => return None,
        Stop::CopyUsedUp { needed: LARGEST_COPY.. } => Kind::TruncatedByLimit,
        Stop::CopyUsedUp { .. } if copy_is_short => Kind::TruncatedAtPage,
        Stop::CopyUsedUp { .. } => Kind::TruncatedByCopy,
        Stop::SignalStack | Stop::OtherStack => Kind::TruncatedAtOtherStack,
        Stop::Unmapped | Stop::NoRule | Stop::BadRule => Kind::TruncatedNoRule,
        _ => Kind::Truncated,
    })
}

fn add_instruction(
    pc: u64,
    in_kernel: bool,
    process: &mut Process,
    kernel: &mut KernelSpace,
    cx: &mut Context<'_>,
) {
    if in_kernel {
        kernel.add_frames(pc, cx);
    } else if let Err(kind) = process.add_frames(pc, cx) {
        add_address(pc, cx);
        // A source that has no mappings at all says so itself.
        if !process.space.is_empty() {
            cx.state.flag(kind);
        }
    }
}

fn add_address(address: u64, cx: &mut Context<'_>) {
    let library = cx.interner.library(Library::new(Library::UNKNOWN));
    cx.state.frames.push(cx.interner.bare_frame(None, library, address, FrameKind::Unknown));
}

fn add_kernel_frames(sample: &Sample<'_>, kernel: &mut KernelSpace, cx: &mut Context<'_>) {
    if sample.in_kernel && sample.pc != 0 {
        kernel.add_frames(sample.pc, cx);
        // The chain usually begins with the sampled address; the rest are return addresses.
        let mut chain = sample.kernel_frames.iter().peekable();
        chain.next_if_eq(&sample.pc);
        chain.for_each(|caller| kernel.add_frames(caller.wrapping_sub(1), cx));
    } else if sample.in_kernel {
        kernel.symbols.add_hidden_frame(cx);
    }
}

/// Adds the frames of a [`Location::Chain`], and says why they are not the whole stack.
fn add_chain(
    sample: &Sample<'_>,
    is_exact: bool,
    has_user_mode: bool,
    process: &mut Process,
    kernel: &mut KernelSpace,
    cx: &mut Context<'_>,
) -> Option<Kind> {
    add_kernel_frames(sample, kernel, cx);
    let mut chain = sample.user_frames.iter().take(MAX_DEPTH);
    let interrupted = chain.next();
    let Some(pc) = (if sample.in_kernel { interrupted } else { Some(sample.pc) }) else {
        let is_kernel_thread = !has_user_mode && sample.kernel_frames.iter().len() > 0;
        let is_whole = is_kernel_thread && cx.state.frames.len() < MAX_KERNEL_FRAMES;
        return (!is_whole).then_some(Kind::Truncated);
    };
    // Inside `exec` the chain is the old program's, and the new one has no frames yet.
    if sample.in_kernel && process.is_starting && !process.has_mapped(pc) {
        return None;
    }
    cx.state.kernel_frames = Some(cx.state.frames.len());
    let arch = cx.host.arch();
    let mut code = UserCode { process, cx, is_innermost: true, asked: 0, stopped_at: None };
    match unwind::chain::walk(pc, chain, is_exact, arch, &mut code) {
        true if cx.state.frames.len() <= MAX_DEPTH => None,
        false if !is_exact && interrupted.is_some() => Some(Kind::TruncatedChain),
        _ => Some(Kind::Truncated),
    }
}

fn add_stack(
    sample: &Sample<'_>,
    general: Words<'_>,
    batch: &Batch<'_>,
    process: &mut Process,
    kernel: &mut KernelSpace,
    outer: &mut OuterFrames,
    cx: &mut Context<'_>,
) -> Stop {
    add_kernel_frames(sample, kernel, cx);
    if cx.state.frames.len() >= MAX_KERNEL_FRAMES {
        return Stop::TooDeep;
    }

    let whole_if = |whole| if whole { Stop::Outermost } else { Stop::Unmapped };
    let in_exec = sample.in_kernel && process.is_starting;
    cx.state.kernel_frames = Some(cx.state.frames.len());
    let mut code = UserCode { process, cx, is_innermost: !in_exec, asked: 0, stopped_at: None };
    let Some(registers) = registers(sample, general, code.cx.host.arch()) else {
        let pc = if sample.in_kernel { sample.user_frames.iter().next() } else { Some(sample.pc) };
        // With no user mode at all, it is one of the kernel's own threads.
        let Some(pc) = pc else { return whole_if(sample.kernel_frames.iter().len() > 0) };
        code.rule(pc);
        return Stop::UnknownRegister;
    };
    // Inside `exec` the registers are the old program's, whose stack is gone, and whose addresses
    // may by now be the new one's.
    if in_exec && sample.stack.is_empty() {
        return whole_if(!code.process.has_mapped(registers.pc()));
    }
    let snapshot = Snapshot { registers, stack: sample.stack, chain: sample.user_frames.iter() };
    let (thread, end, mut addresses) = ((sample.pid, sample.tid), snapshot.end(), Vec::new());
    let stop = unwind::walk(snapshot, &mut code, MAX_DEPTH, &mut addresses);
    let would_fit = matches!(stop, Stop::CopyUsedUp { needed: ..LARGEST_COPY });
    outer.copies.count(sample.stack.len(), would_fit);
    if !matches!(stop, Stop::CopyUsedUp { .. }) {
        outer.was_enough(thread, code.cx.time, end);
    }
    match stop {
        Stop::CopyUsedUp { .. } => {
            code.add_inferred(thread, &addresses, batch, outer).map_or(stop, |()| Stop::Outermost)
        }
        // Inside `exec`, the old program's frames are gone and the new one has none yet.
        Stop::Unmapped => whole_if(sample.in_kernel && code.process.is_starting),
        stop => stop,
    }
}

/// Adds the frames of each address that the unwinder asks about.
struct UserCode<'a, 'b> {
    process: &'a mut Process,
    cx: &'a mut Context<'b>,
    /// Whether the next address is the sampled one. A caller's may be any number from the stack.
    is_innermost: bool,
    /// How many addresses the walk has asked about.
    asked: usize,
    /// The frame that could not be left, and how many had been found by then.
    stopped_at: Option<(Registers, usize)>,
}

impl UserCode<'_, '_> {
    /// Adds the callers beyond `addresses`, which a walk found before the copy ran out.
    fn add_inferred(
        &mut self,
        thread: ThreadId,
        addresses: &[u64],
        batch: &Batch<'_>,
        outer: &mut OuterFrames,
    ) -> Option<()> {
        let ((frame, depth), Self { process, cx, .. }) = (self.stopped_at?, self);
        let (cut, host) = (Cut { time: cx.time, frame, chain: addresses.get(depth..)? }, cx.host);
        let callers = outer.callers(thread, &cut, batch, &mut Rules { process, cx }, host)?;
        cx.state.is_inferring = true;
        cx.state.flag(Kind::InferredCallers);
        callers.iter().try_for_each(|&address| process.add_frames(address, cx).ok().map(drop))
    }
}

/// Answers the unwinder, and adds no frames.
struct Rules<'a, 'b> {
    process: &'a mut Process,
    cx: &'a mut Context<'b>,
}

impl Code for Rules<'_, '_> {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self.process.rule(address, self.cx)
    }

    fn call_before(&mut self, address: u64) -> Option<Call> {
        self.process.call_before(address, self.cx)
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        self.process.function_start(address, self.cx)
    }

    fn bytes_at(&mut self, address: u64, length: usize) -> Vec<u8> {
        self.cx.host.memory(self.process.pid, address, length)
    }
}

impl Code for UserCode<'_, '_> {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self.asked += 1;
        let is_innermost = std::mem::take(&mut self.is_innermost);
        let rule = self.process.add_frames(address, self.cx);
        if let Err(kind) = rule {
            if is_innermost {
                add_address(address, self.cx);
            }
            if is_innermost || kind != Kind::Unmapped {
                self.cx.state.flag(kind);
            }
        }
        rule.ok()
    }

    fn call_before(&mut self, address: u64) -> Option<Call> {
        self.process.call_before(address, self.cx)
    }

    fn function_start(&mut self, address: u64) -> Option<u64> {
        self.process.function_start(address, self.cx)
    }

    fn bytes_at(&mut self, address: u64, length: usize) -> Vec<u8> {
        self.cx.host.memory(self.process.pid, address, length)
    }

    fn frame_layout(&mut self, address: u64) -> Option<FrameLayout> {
        self.process.frame_layout(address, self.cx)
    }

    fn inferred(&mut self) {
        self.cx.state.is_inferring = true;
    }

    fn guessed(&mut self) {
        self.cx.state.is_inferring = true;
        self.cx.state.flag(Kind::GuessedCallers);
    }

    fn stopped_at(&mut self, frame: Registers) {
        self.stopped_at = Some((frame, self.asked));
    }
}
