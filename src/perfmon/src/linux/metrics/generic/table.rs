//! The generic metrics. To add one, add a row.

use super::{Metric, TOP_DOWN};

/// Other names for the events in formulas: perf's aliases, Arm's and Fuchsia's.
#[rustfmt::skip]
pub(super) const SYNONYMS: &[(&str, &[&str])] = &[
    ("cycles", &["cpu-cycles", "cpu_cycles", "arch:cpu_cycles", "fixed:cycle_counter", "fixed:unhalted_core_cycles", "arch:unhalted_core_cycles"]),
    ("instructions", &["inst_retired", "arch:inst_retired", "fixed:instructions_retired", "arch:instructions_retired"]),
    ("branches", &["branch-instructions", "arch:branch_instructions_retired"]),
    ("branch-misses", &["arch:branch_misses_retired"]),
    ("cache-references", &["arch:llc_references"]),
    ("cache-misses", &["arch:llc_misses"]),
    ("page-faults", &["faults"]),
];

#[rustfmt::skip]
pub(super) const METRICS: &[Metric] = &[
    Metric {
        name: "ipc", family: "core", unit: "", caption: "instructions per cycle",
        description: "Instructions retired in each cycle",
        formulas: &["instructions / cycles"],
    },
    Metric {
        name: "frequency", family: "core", unit: "GHz", caption: "while running",
        description: "Cycles in each nanosecond of CPU time",
        formulas: &["cycles / task-clock"],
    },
    // A generic name always resolves, so it comes last. On Arm, `branches` is missing from many
    // cores, and counts retired branches where `branch-misses` counts speculative ones too.
    Metric {
        name: "branch-miss-rate", family: "branch", unit: "%", caption: "of branches",
        description: "Share of branches that the core predicted wrongly",
        formulas: &["br_mis_pred_retired / br_retired", "br_mis_pred / br_pred", "branch-misses / branches"],
    },
    Metric {
        name: "cache-miss-rate", family: "cache", unit: "%", caption: "of cache accesses",
        description: "Cache accesses that missed: usually the last level on x86, level 1 on Arm",
        formulas: &["cache-misses / cache-references"],
    },
    Metric {
        name: "l1d-miss-rate", family: "cache", unit: "%", caption: "of L1 data accesses",
        description: "Loads (on Arm, all accesses) that missed the level-1 data cache",
        formulas: &["L1-dcache-load-misses / L1-dcache-loads", "l1d_cache_refill / l1d_cache"],
    },
    Metric {
        name: "l1i-miss-rate", family: "cache", unit: "%", caption: "of L1 fetches",
        description: "Fetches that missed the level-1 instruction cache",
        formulas: &["L1-icache-load-misses / L1-icache-loads", "l1i_cache_refill / l1i_cache"],
    },
    Metric {
        name: "llc-miss-rate", family: "cache", unit: "%", caption: "of last-level loads",
        description: "Loads that reached the last-level cache and missed it",
        formulas: &["LLC-load-misses / LLC-loads", "ll_cache_miss_rd / ll_cache_rd"],
    },
    Metric {
        name: "dtlb-miss-rate", family: "tlb", unit: "%", caption: "of data TLB lookups",
        description: "Loads (on Arm, all accesses) that missed the data TLB",
        formulas: &["dTLB-load-misses / dTLB-loads", "l1d_tlb_refill / l1d_tlb"],
    },
    // Intel's `iTLB-loads` counts hits in the second-level TLB, not lookups, so it is no divisor.
    Metric {
        name: "itlb-mpki", family: "tlb", unit: "", caption: "per 1,000 instructions",
        description: "Misses of the instruction TLB in each 1,000 instructions",
        formulas: &["1000 * iTLB-load-misses / instructions", "1000 * l1i_tlb_refill / instructions"],
    },
    Metric {
        name: "fault-rate", family: "memory", unit: "", caption: "per CPU second",
        description: "Page faults in each second of CPU time",
        formulas: &["1e9 * page-faults / task-clock"],
    },
    // In each: Intel from Ice Lake on and its Atoms, Intel before that, then Arm.
    Metric {
        name: "retiring", family: TOP_DOWN, unit: "%", caption: "retiring",
        description: "Issue slots that did useful work",
        formulas: &[
            "topdown-retiring / ( topdown-retiring + topdown-bad-spec + topdown-fe-bound + topdown-be-bound )",
            "topdown-slots-retired / topdown-total-slots",
            "op_retired / op_spec * ( 1 - stall_slot / slots )",
        ],
    },
    Metric {
        name: "bad-speculation", family: TOP_DOWN, unit: "%", caption: "bad speculation",
        description: "Issue slots spent on work that was thrown away",
        formulas: &[
            "topdown-bad-spec / ( topdown-retiring + topdown-bad-spec + topdown-fe-bound + topdown-be-bound )",
            "( topdown-recovery-bubbles + topdown-slots-issued - topdown-slots-retired ) / topdown-total-slots",
            "( op_spec - op_retired ) / op_spec * ( 1 - stall_slot / slots )",
        ],
    },
    Metric {
        name: "frontend-bound", family: TOP_DOWN, unit: "%", caption: "frontend bound",
        description: "Issue slots left empty for want of decoded instructions",
        formulas: &[
            "topdown-fe-bound / ( topdown-retiring + topdown-bad-spec + topdown-fe-bound + topdown-be-bound )",
            "topdown-fetch-bubbles / topdown-total-slots",
            "stall_slot_frontend / slots",
        ],
    },
    Metric {
        name: "backend-bound", family: TOP_DOWN, unit: "%", caption: "backend bound",
        description: "Issue slots left empty while waiting for memory or execution units",
        formulas: &[
            "topdown-be-bound / ( topdown-retiring + topdown-bad-spec + topdown-fe-bound + topdown-be-bound )",
            "( topdown-total-slots - topdown-fetch-bubbles - topdown-slots-issued - topdown-recovery-bubbles ) / topdown-total-slots",
            "stall_slot_backend / slots",
        ],
    },
];
