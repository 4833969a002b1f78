//! Puts a sample's kernel and user frames together.

use super::catalog::Catalog;
use super::kallsyms::Kernel;
use super::process::Process;
use super::unwind;
use crate::file::MAX_DEPTH;
use crate::model::{Frame, Id, Stack};
use perfmon::buffer::Sample;

/// The default of the sysctl `kernel.perf_event_max_stack`, where the kernel's own walk ends.
const MAX_KERNEL_FRAMES: usize = 127;

#[derive(Default)]
pub(super) struct Stacks {
    pub kernel: Kernel,
    /// Innermost first.
    frames: Vec<Id<Frame>>,
}

impl Stacks {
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
        let whole = self.frames.len() < MAX_KERNEL_FRAMES
            && unwind::walk(sample, process, catalog, &mut self.frames)
            && (1..=MAX_DEPTH).contains(&self.frames.len());
        self.frames.truncate(MAX_DEPTH);
        (catalog.stack(&self.frames, !whole), !whole)
    }
}
