//! The events that Arm's PMUv3 defines for every core. Each core has only some.

use perfmon_abi::{Encoding, Model};

/// Number, name and description of those that Fuchsia's table lacks.
#[rustfmt::skip]
const LATER: &[(u16, &str, &str)] = &[
    (0x21, "br_retired", "Branches that completed"),
    (0x22, "br_mis_pred_retired", "Mispredicted branches that completed"),
    (0x23, "stall_frontend", "Cycles with nothing to issue"),
    (0x24, "stall_backend", "Cycles in which nothing could issue"),
    (0x25, "l1d_tlb", "Lookups in the L1 data TLB"),
    (0x26, "l1i_tlb", "Lookups in the L1 instruction TLB"),
    (0x27, "l2i_cache", "Accesses to the L2 instruction cache"),
    (0x28, "l2i_cache_refill", "Accesses that missed the L2 instruction cache"),
    (0x29, "l3d_cache_allocate", "Lines placed in the L3 cache without a refill"),
    (0x2a, "l3d_cache_refill", "Accesses that missed the L3 cache"),
    (0x2b, "l3d_cache", "Accesses to the L3 cache"),
    (0x2c, "l3d_cache_wb", "Lines written back from the L3 cache"),
    (0x2d, "l2d_tlb_refill", "Lookups that missed the L2 data TLB"),
    (0x2e, "l2i_tlb_refill", "Lookups that missed the L2 instruction TLB"),
    (0x2f, "l2d_tlb", "Lookups in the L2 data TLB"),
    (0x30, "l2i_tlb", "Lookups in the L2 instruction TLB"),
    (0x31, "remote_access", "Accesses to another socket"),
    (0x32, "ll_cache", "Accesses to the last-level cache"),
    (0x33, "ll_cache_miss", "Accesses that missed the last-level cache"),
    (0x34, "dtlb_walk", "Data accesses that walked the page tables"),
    (0x35, "itlb_walk", "Fetches that walked the page tables"),
    (0x36, "ll_cache_rd", "Reads from the last-level cache"),
    (0x37, "ll_cache_miss_rd", "Reads that missed the last-level cache"),
    (0x38, "remote_access_rd", "Reads from another socket"),
    (0x39, "l1d_cache_lmiss_rd", "Reads that missed the L1 data cache and took long"),
    (0x3a, "op_retired", "Micro-operations that completed"),
    (0x3b, "op_spec", "Micro-operations executed, speculative ones too"),
    (0x3c, "stall", "Cycles in which nothing issued"),
    (0x3d, "stall_slot_backend", "Issue slots that the backend left empty"),
    (0x3e, "stall_slot_frontend", "Issue slots that the frontend left empty"),
    (0x3f, "stall_slot", "Issue slots left empty"),
    (0x4000, "sample_pop", "Operations that statistical profiling could have sampled"),
    (0x4001, "sample_feed", "Operations that statistical profiling sampled"),
    (0x4002, "sample_filtrate", "Samples that passed statistical profiling's filter"),
    (0x4003, "sample_collision", "Samples dropped while an earlier one was in flight"),
    (0x4004, "cnt_cycles", "Cycles of the system counter, at a constant rate"),
    (0x4005, "stall_backend_mem", "Cycles stalled on a miss of the core's last cache"),
    (0x4006, "l1i_cache_lmiss", "Fetches that missed the L1 instruction cache and took long"),
    (0x4009, "l2d_cache_lmiss_rd", "Reads that missed the L2 data cache and took long"),
    (0x400a, "l2i_cache_lmiss", "Fetches that missed the L2 instruction cache and took long"),
    (0x400b, "l3d_cache_lmiss_rd", "Reads that missed the L3 cache and took long"),
    (0x400c, "trb_wrap", "Times that the trace buffer began again at its start"),
    (0x400e, "trb_trig", "Triggers seen by the trace buffer"),
    (0x4010, "trcextout0", "Signals on the trace unit's line 0"),
    (0x4011, "trcextout1", "Signals on the trace unit's line 1"),
    (0x4012, "trcextout2", "Signals on the trace unit's line 2"),
    (0x4013, "trcextout3", "Signals on the trace unit's line 3"),
    (0x4018, "cti_trigout4", "Signals on cross-trigger line 4"),
    (0x4019, "cti_trigout5", "Signals on cross-trigger line 5"),
    (0x401a, "cti_trigout6", "Signals on cross-trigger line 6"),
    (0x401b, "cti_trigout7", "Signals on cross-trigger line 7"),
    (0x4020, "ldst_align_lat", "Loads and stores slowed by their alignment"),
    (0x4021, "ld_align_lat", "Loads slowed by their alignment"),
    (0x4022, "st_align_lat", "Stores slowed by their alignment"),
    (0x4024, "mem_access_checked", "Loads and stores whose memory tag was compared"),
    (0x4025, "mem_access_checked_rd", "Loads whose memory tag was compared"),
    (0x4026, "mem_access_checked_wr", "Stores whose memory tag was compared"),
];

/// A common event.
#[derive(Clone, Copy)]
pub(super) struct Common {
    pub code: u64,
    pub name: &'static str,
    pub description: &'static str,
}

impl Common {
    pub fn all() -> impl Iterator<Item = Self> {
        let first = Model::Arm64.events().filter_map(|event| match event.encoding {
            Encoding::Arm { code } => Some((code, event.name, event.description)),
            _ => None,
        });
        let rows = first.chain(LATER.iter().copied());
        rows.map(|(code, name, description)| Self { code: code.into(), name, description })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|event| event.name.eq_ignore_ascii_case(name))
    }

    pub fn numbered(code: u64) -> Option<Self> {
        Self::all().find(|event| event.code == code)
    }
}

/// The common events that the kernel would choose for perf's generic ones.
#[rustfmt::skip]
pub(super) const GENERIC: &[(&str, &str)] = &[
    ("cycles", "cpu_cycles"),
    ("instructions", "inst_retired"),
    ("cache-references", "l1d_cache"),
    ("cache-misses", "l1d_cache_refill"),
    ("branches", "br_retired"),
    ("branches", "pc_write_retired"),
    ("branch-misses", "br_mis_pred"),
    ("bus-cycles", "bus_cycles"),
    ("stalled-cycles-frontend", "stall_frontend"),
    ("stalled-cycles-backend", "stall_backend"),
    ("L1-dcache-loads", "l1d_cache"),
    ("L1-dcache-load-misses", "l1d_cache_refill"),
    ("L1-icache-loads", "l1i_cache"),
    ("L1-icache-load-misses", "l1i_cache_refill"),
    ("LLC-loads", "ll_cache_rd"),
    ("LLC-load-misses", "ll_cache_miss_rd"),
    ("dTLB-loads", "l1d_tlb"),
    ("dTLB-load-misses", "l1d_tlb_refill"),
    ("iTLB-loads", "l1i_tlb"),
    ("iTLB-load-misses", "l1i_tlb_refill"),
    ("branch-loads", "br_pred"),
    ("branch-load-misses", "br_mis_pred"),
];
