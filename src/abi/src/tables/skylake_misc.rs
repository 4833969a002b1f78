//! Registers of Skylake's memory controller and package. The kernel knows where each one is.

use super::{misc_count, misc_value, Event};

#[rustfmt::skip]
pub const EVENTS: &[Event] = &[
    misc_count(0, "memory_bytes_read", "Bytes read from DRAM"),
    misc_count(1, "memory_bytes_written", "Bytes written to DRAM"),
    misc_count(2, "memory_gt_requests", "Memory requests from the GPU"),
    misc_count(3, "memory_ia_requests", "Memory requests from the cores"),
    misc_count(4, "memory_io_requests", "Memory requests from I/O devices"),
    misc_count(10, "all_active_core_cycles", "Cycles in which a core was active, summed over the cores"),
    misc_count(11, "any_active_core_cycles", "Cycles with at least one core active"),
    misc_count(12, "active_gt_cycles", "Cycles with the GPU active"),
    misc_count(13, "active_ia_gt_cycles", "Cycles with both a core and the GPU active"),
    misc_count(14, "active_gt_slice_cycles", "Cycles with a GPU slice active"),
    misc_count(15, "active_gt_engine_cycles", "Cycles with a GPU engine active"),
    misc_value(20, "peci_thermal_margin", "Headroom below the thermal target, in PECI's encoding"),
    misc_value(21, "rapl_performance_status", "How long the power limit has throttled the package"),
    misc_value(22, "ia_frequency_clamping", "Why the cores' frequency is limited, as bit fields"),
    misc_value(23, "gt_frequency_clamping", "Why the GPU's frequency is limited, as bit fields"),
    misc_value(24, "fp_gt_slice_freq", "Frequency of the GPU's slices, in MHz"),
    misc_value(25, "rp_gt_unslice_freq", "Frequency of the GPU outside its slices, in MHz"),
    misc_value(26, "rp_gt_voltage", "The GPU's voltage, as the register encodes it"),
    misc_value(27, "edram_temperature", "Temperature of the eDRAM, in degrees Celsius"),
    misc_value(28, "package_temperature", "Temperature of the package, in degrees Celsius"),
    misc_value(29, "ia_temperature", "Temperature of the cores, in degrees Celsius"),
    misc_value(30, "gt_temperature", "Temperature of the GPU, in degrees Celsius"),
];
