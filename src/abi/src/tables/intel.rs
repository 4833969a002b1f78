//! Intel's fixed and architectural events. An `arch` event's number is also the bit of
//! CPUID.0AH:EBX that says the CPU lacks it.

use super::{fixed, intel_arch, Event};

#[rustfmt::skip]
pub const EVENTS: &[Event] = &[
    fixed(1, 0, "instructions_retired", "Instructions that completed"),
    fixed(2, 1, "unhalted_core_cycles", "Core clock cycles while not halted"),
    fixed(3, 2, "unhalted_reference_cycles", "Cycles at the TSC's rate while not halted"),
    intel_arch(0, 0x3c, 0x00, "unhalted_core_cycles", "Core clock cycles while not halted"),
    intel_arch(1, 0xc0, 0x00, "instructions_retired", "Instructions that completed"),
    intel_arch(2, 0x3c, 0x01, "unhalted_reference_cycles", "Cycles of a constant-rate clock while not halted"),
    intel_arch(3, 0x2e, 0x4f, "llc_references", "Requests that reached the last-level cache"),
    intel_arch(4, 0x2e, 0x41, "llc_misses", "Requests that missed the last-level cache"),
    intel_arch(5, 0xc4, 0x00, "branch_instructions_retired", "Branches that completed"),
    intel_arch(6, 0xc5, 0x00, "branch_misses_retired", "Completed branches that had been mispredicted"),
];
