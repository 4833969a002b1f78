//! The common events of Arm's PMUv3. Upstream exchanges the codes of `l1d_cache` and
//! `l1d_cache_refill`; these are Arm's.

use super::{arm_arch, fixed, Event};

#[rustfmt::skip]
pub const EVENTS: &[Event] = &[
    fixed(1, 0, "cycle_counter", "Core clock cycles"),
    arm_arch(1, 0x00, "sw_incr", "Increments made by software, through PMSWINC"),
    arm_arch(2, 0x01, "l1i_cache_refill", "Fetches that missed the L1 instruction cache"),
    arm_arch(3, 0x02, "l1i_tlb_refill", "Fetches that missed the L1 instruction TLB"),
    arm_arch(4, 0x04, "l1d_cache", "Accesses to the L1 data cache"),
    arm_arch(5, 0x03, "l1d_cache_refill", "Accesses that missed the L1 data cache"),
    arm_arch(6, 0x05, "l1d_tlb_refill", "Accesses that missed the L1 data TLB"),
    arm_arch(7, 0x06, "ld_retired", "Loads that completed"),
    arm_arch(8, 0x07, "st_retired", "Stores that completed"),
    arm_arch(9, 0x08, "inst_retired", "Instructions that completed"),
    arm_arch(10, 0x09, "exc_taken", "Exceptions taken"),
    arm_arch(11, 0x0a, "exc_return", "Returns from exceptions"),
    arm_arch(12, 0x0b, "cid_write_retired", "Writes to the context id register"),
    arm_arch(13, 0x0c, "pc_write_retired", "Instructions that changed the program counter"),
    arm_arch(14, 0x0d, "br_immed_retired", "Direct branches that completed"),
    arm_arch(15, 0x0e, "br_return_retired", "Returns from functions that completed"),
    arm_arch(16, 0x0f, "unaligned_ldst_retired", "Unaligned loads and stores that completed"),
    arm_arch(17, 0x10, "br_mis_pred", "Branches predicted wrongly or not at all, speculative ones too"),
    arm_arch(18, 0x11, "cpu_cycles", "Core clock cycles"),
    arm_arch(19, 0x12, "br_pred", "Branches open to prediction, speculative ones too"),
    arm_arch(20, 0x13, "mem_access", "Reads and writes of data"),
    arm_arch(21, 0x14, "l1i_cache", "Accesses to the L1 instruction cache"),
    arm_arch(22, 0x15, "l1d_cache_wb", "Lines written back from the L1 data cache"),
    arm_arch(23, 0x16, "l2d_cache", "Accesses to the L2 cache"),
    arm_arch(24, 0x17, "l2d_cache_refill", "Accesses that missed the L2 cache"),
    arm_arch(25, 0x18, "l2d_cache_wb", "Lines written back from the L2 cache"),
    arm_arch(26, 0x19, "bus_access", "Transfers over the core's bus"),
    arm_arch(27, 0x1a, "memory_error", "Parity or ECC errors in the core's own memories"),
    arm_arch(28, 0x1b, "inst_spec", "Operations executed, speculative ones too"),
    arm_arch(29, 0x1c, "ttbr_write_retired", "Writes to a page table base register"),
    arm_arch(30, 0x1d, "bus_cycles", "Cycles of the bus clock"),
    arm_arch(32, 0x1f, "l1d_cache_allocate", "Lines placed in the L1 data cache without a refill"),
    arm_arch(33, 0x20, "l2d_cache_allocate", "Lines placed in the L2 cache without a refill"),
];
