//! Decides when a program needs a larger copy of its stack.

/// A few deep stacks, as in a program's start-up, do not pay for doubling every sample's room.
const MIN_STACKS: u64 = 3;
const ONE_IN: u64 = 200;

#[derive(Default)]
pub(in crate::symbolize) struct Copies {
    /// How many bytes samples ask for at first.
    pub bytes: usize,
    stacks: u64,
    outgrown: u64,
    has_said_so: bool,
}

impl Copies {
    /// Counts a stack, whose copy had `bytes`. If it ran out, the next frame may fit the largest.
    pub fn count(&mut self, bytes: usize, would_fit: bool) {
        // A shorter copy ended at an untouched page, as a larger one would.
        let is_outgrown = would_fit && bytes == self.bytes;
        (self.stacks, self.outgrown) = (self.stacks + 1, self.outgrown + u64::from(is_outgrown));
    }

    pub fn are_just_outgrown(&mut self) -> bool {
        let is_due = self.outgrown >= MIN_STACKS.max(self.stacks / ONE_IN);
        is_due && !std::mem::replace(&mut self.has_said_so, true)
    }
}
