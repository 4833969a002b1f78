//! How large each ring buffer should be.

use crate::events::{TYPE_BREAKPOINT, TYPE_SOFTWARE, TYPE_TRACEPOINT};
use crate::perf::sys::attr::{Attr, Flags, SampleType, SOFTWARE_CONTEXT_SWITCHES};

const KIB: usize = 1024;
const MIB: usize = KIB * KIB;
/// All the rings of a run together.
pub const MOST_BYTES: usize = 256 * MIB;
/// The share of that for threads' exit counts, which can need thousands of rings.
const MOST_EXIT_COUNT_BYTES: usize = 4 * MIB;

pub fn has_exit_counts(attr: &Attr) -> bool {
    attr.flags.contains(Flags::INHERIT_STAT)
}

/// About the most that one of `attr`'s records takes. A copy of the stack takes its full size in
/// the ring, however shallow the stack is.
pub fn record_size(attr: &Attr) -> usize {
    let has_list = attr.sample_type.intersects(SampleType::CALLCHAIN | SampleType::BRANCH_STACK);
    attr.sample_stack_user as usize + if has_list { 2 * KIB } else { KIB / 2 }
}

/// The size of the ring for each of `attrs`, halved `halvings` times as far as it can be.
pub fn ring_sizes<'a>(
    attrs: impl Iterator<Item = &'a Attr> + Clone,
    asked_bytes: u32,
    halvings: u32,
) -> Vec<usize> {
    let exit_counts = attrs.clone().filter(|attr| has_exit_counts(attr)).count();
    let size = |attr: &Attr| {
        let least = (2 * record_size(attr)).max(rustix::param::page_size());
        let is_asked = asked_bytes > 0 && attr.sample_period > 0;
        let best = if is_asked { asked_bytes as usize } else { best_size(attr, exit_counts) };
        (best >> halvings).max(least).next_power_of_two()
    };
    attrs.map(size).collect()
}

fn best_size(attr: &Attr, exit_counts: usize) -> usize {
    // At 1,000 samples a second, the reader can be kept off the CPU for a good part of a second.
    const RECORDS: usize = 256;
    // Faults and system calls come in bursts of one every few microseconds. This many last for
    // the few milliseconds that the reader may wait for a busy CPU.
    const BURST_RECORDS: usize = 4096;
    let holding = |records: usize, most| {
        (record_size(attr).saturating_mul(records).min(2 * most).next_power_of_two() / 2)
            .max(512 * KIB)
    };
    if has_exit_counts(attr) {
        (MOST_EXIT_COUNT_BYTES / exit_counts / 2 + 1).min(512 * KIB)
    } else if attr.flags.contains(Flags::MMAP) {
        // As much as samples have without stacks: a build maps files in bursts.
        512 * KIB
    } else if attr.flags.contains(Flags::CONTEXT_SWITCH) {
        // A tenth of a second of two threads that do nothing but wake each other.
        2 * MIB
    } else if (attr.perf_type, attr.config) == (TYPE_SOFTWARE, SOFTWARE_CONTEXT_SWITCHES)
        && attr.sample_stack_user > 8 * KIB as u32
    {
        // The stacks of waits, whose rate the controller limits.
        holding(2 * RECORDS, 16 * MIB)
    } else if attr.flags.contains(Flags::FREQ) {
        // An eighth of a second. Only root may lock more than that, and root's reader is prompt.
        holding((attr.sample_period as usize / 8).max(RECORDS / 2), 16 * MIB)
    } else if attr.sample_period > 0
        && matches!(attr.perf_type, TYPE_SOFTWARE | TYPE_TRACEPOINT | TYPE_BREAKPOINT)
    {
        holding((BURST_RECORDS as u64 / attr.sample_period).max(RECORDS as u64) as usize, 64 * MIB)
    } else {
        holding(RECORDS, 16 * MIB)
    }
}

/// A power of two of at least 1,024, in words.
pub fn in_binary_units(bytes: usize) -> String {
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mebibytes => format!("{mebibytes} MiB"),
    }
}
