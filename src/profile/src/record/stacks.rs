//! Puts a sample's kernel and user frames together.

use super::catalog::Catalog;
use super::kallsyms::Kernel;
use super::process::Process;
use crate::file::MAX_DEPTH;
use crate::model::{Frame, Id, Stack};
use crate::unwind::{self, Arch, Code, Registers, Rule, Snapshot, Stop};
use perfmon::buffer::Sample;
use std::collections::BTreeMap;

/// The default of the sysctl `kernel.perf_event_max_stack`, where the kernel's own walk ends.
const MAX_KERNEL_FRAMES: usize = 127;
/// About the most of a stack that fits in a record, beside the rest of its sample.
const LARGEST_COPY: u64 = 63 << 10;

/// Why a stack was cut short. Each has another remedy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    SmallCopy,
    BeyondAnyCopy,
    UntouchedPage,
    NoCaller,
}

#[derive(Default)]
pub(super) struct Stacks {
    pub kernel: Kernel,
    /// Innermost first.
    frames: Vec<Id<Frame>>,
    stack_bytes: usize,
    cuts: BTreeMap<Cause, u64>,
}

impl Stacks {
    /// For samples that ask for `stack_bytes` of the stack.
    pub fn new(stack_bytes: u32) -> Self {
        Self { stack_bytes: stack_bytes as usize, ..Self::default() }
    }

    /// The sample's stack, and whether it is cut short.
    pub fn of(
        &mut self,
        sample: &Sample<'_>,
        process: &mut Process,
        catalog: &mut Catalog,
    ) -> (Id<Stack>, bool) {
        self.frames.clear();
        if sample.in_kernel && sample.pc != 0 {
            self.frames.push(self.kernel.frame(sample.pc, catalog));
            // The chain usually begins with the sampled address; the rest are return addresses.
            let mut chain = sample.kernel_frames.iter().peekable();
            chain.next_if_eq(&sample.pc);
            self.frames
                .extend(chain.map(|caller| self.kernel.frame(caller.wrapping_sub(1), catalog)));
        } else if sample.in_kernel {
            self.frames.push(Kernel::hidden_frame(catalog));
        }
        let end = match self.frames.len() {
            ..MAX_KERNEL_FRAMES => walk(sample, process, catalog, &mut self.frames),
            _ => Stop::NoRule,
        };
        let cause = match end {
            Stop::Outermost if (1..=MAX_DEPTH).contains(&self.frames.len()) => None,
            Stop::CopyUsedUp { needed: LARGEST_COPY.. } => Some(Cause::BeyondAnyCopy),
            Stop::CopyUsedUp { .. } if sample.stack.len() < self.stack_bytes => {
                Some(Cause::UntouchedPage)
            }
            Stop::CopyUsedUp { .. } => Some(Cause::SmallCopy),
            _ => Some(Cause::NoCaller),
        };
        cause.into_iter().for_each(|cause| *self.cuts.entry(cause).or_default() += 1);
        self.frames.truncate(MAX_DEPTH);
        (catalog.stack(&self.frames, cause.is_some()), cause.is_some())
    }

    /// Why stacks were cut short, and what would help.
    pub fn note(&self) -> Option<String> {
        const WORTH_TELLING: f64 = 0.05;

        let all: u64 = self.cuts.values().sum();
        let shares = self.cuts.iter().map(|(cause, &count)| (cause, count as f64 / all as f64));
        let parts = shares.filter(|&(_, share)| share >= WORTH_TELLING).map(|(cause, share)| {
            let why = match cause {
                Cause::SmallCopy => {
                    "were deeper than the copy (a larger --stack-size goes further)"
                }
                Cause::BeyondAnyCopy => {
                    "went past the 64 KiB that Linux can copy (build with frame pointers)"
                }
                Cause::UntouchedPage => {
                    "had an untouched page, where Linux stops copying (build with frame pointers)"
                }
                Cause::NoCaller => "ended in code that is unknown or has no usable unwind table",
            };
            format!("{:.0}% {why}", share * 100.0)
        });
        let parts = Vec::from_iter(parts).join("; ");
        (all > 0).then(|| format!("Of the stacks that were cut short, {parts}."))
    }
}

/// Adds the frames of each address that the unwinder asks about.
struct Naming<'a> {
    process: &'a mut Process,
    catalog: &'a mut Catalog,
    frames: &'a mut Vec<Id<Frame>>,
}

impl Code for Naming<'_> {
    fn rule(&mut self, address: u64) -> Option<Rule> {
        self.process.resolve(address, self.catalog, self.frames)
    }
}

/// Adds the user-mode frames of `sample` to `frames`, innermost first.
fn walk(
    sample: &Sample<'_>,
    process: &mut Process,
    catalog: &mut Catalog,
    frames: &mut Vec<Id<Frame>>,
) -> Stop {
    let whole_if = |whole| if whole { Stop::Outermost } else { Stop::Unmapped };
    let Some(sampled) = sample.registers else {
        let pc = if sample.in_kernel { sample.user_frames.iter().next() } else { Some(sample.pc) };
        // With no user mode at all, it is one of the kernel's own threads.
        let Some(pc) = pc else { return whole_if(sample.kernel_frames.iter().len() > 0) };
        process.resolve(pc, catalog, frames);
        return Stop::UnknownRegister;
    };
    // Inside `exec` the registers are the old program's, whose stack is gone, and whose addresses
    // may by now be the new one's.
    if sample.in_kernel && process.is_starting() && sample.stack.is_empty() {
        return whole_if(!process.has_mapped(sampled.pc));
    }
    let registers = Registers::new(Arch::HOST, sampled.pc, sampled.sp, sampled.fp, sampled.lr);
    let snapshot = Snapshot { registers, stack: sample.stack, chain: sample.user_frames.iter() };
    let mut code = Naming { process, catalog, frames };
    match unwind::walk(snapshot, &mut code, MAX_DEPTH, &mut Vec::new()) {
        // Inside `exec`, the old program's frames are gone and the new one has none yet.
        Stop::Unmapped => whole_if(sample.in_kernel && process.is_starting()),
        stop => stop,
    }
}
