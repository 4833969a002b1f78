//! The model workload: what any measured program is taken to do in each cycle, on every machine.

use super::machines::Core;

pub const CYCLES_PER_NS: f64 = 2.0;

pub const INSTRUCTIONS: f64 = 1.5;
pub const BRANCHES: f64 = 0.3;
pub const MISPREDICTS: f64 = 0.006;
pub const LOADS: f64 = 0.45;
pub const STORES: f64 = 0.15;
pub const L1D_MISSES: f64 = 0.018;
pub const L1I_MISSES: f64 = 0.003;
pub const LLC_LOADS: f64 = 0.004;
pub const LLC_MISSES: f64 = 0.001;
/// Misses of the first-level data TLB, and those of them that walk the page tables.
pub const L1_DTLB_MISSES: f64 = 0.009;
pub const DTLB_WALKS: f64 = 0.0009;
pub const ITLB_WALKS: f64 = 0.0003;
/// Cache lines that a memory controller reads, or writes.
pub const DRAM_LINES: f64 = 0.002;
/// Any event that the model does not know.
pub const OTHER: f64 = 0.001;

// Shares of the issue slots. The other thread of an SMT core is idle.
pub const RETIRING: f64 = 0.4;
pub const BAD_SPECULATION: f64 = 0.1;
pub const FRONTEND: f64 = 0.2;
pub const BACKEND: f64 = 0.3;
// A part of each of those four.
pub const HEAVY_OPERATIONS: f64 = 0.05;
pub const MISPREDICT_SLOTS: f64 = 0.08;
pub const FETCH_LATENCY: f64 = 0.12;
pub const MEMORY_BOUND: f64 = 0.18;

/// Flushes of the pipeline that are not for a branch, so that the two share the bad speculation.
const CLEARS: f64 = MISPREDICTS * (BAD_SPECULATION / MISPREDICT_SLOTS - 1.0);

/// What an event counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Instructions,
    Branches,
    Mispredicts,
    L1dMisses,
    LlcMisses,
    PerCycle(f64),
}
use Quantity::*;

impl Quantity {
    pub fn per_ns(self) -> f64 {
        CYCLES_PER_NS
            * match self {
                Instructions => INSTRUCTIONS,
                Branches => BRANCHES,
                Mispredicts => MISPREDICTS,
                L1dMisses => L1D_MISSES,
                LlcMisses => LLC_MISSES,
                PerCycle(rate) => rate,
            }
    }

    /// Its count in one round of the loop `name` of `verify`, from reading that loop's assembly.
    pub fn in_a_round_of(self, name: &str) -> f64 {
        match (name, self) {
            ("additions", Instructions) => 256.0,
            ("additions", PerCycle(1.0)) => 254.0,
            ("coin_tosses", Branches) => 2.0,
            ("coin_tosses", Mispredicts) => 0.5,
            ("pointer_chase", L1dMisses) => 1.0,
            _ => panic!("{self:?} is not known for {name}"),
        }
    }

    /// What the raw event `code` counts on `core`. `extra` is its `config1`.
    pub fn of(core: Core, code: u64, extra: u64) -> Self {
        const ANY_THREAD: u64 = 1 << 21;
        match core {
            Core::Skylake | Core::GoldenCove | Core::Gracemont => {
                intel(core, code & !ANY_THREAD, extra)
            }
            Core::Zen3 | Core::Zen4 => amd(code),
            Core::AppleM1 => apple(code),
            Core::MemoryController => PerCycle(DRAM_LINES),
            _ => arm(core, code),
        }
    }
}

/// Stands in `config1` for the bits that make an offcore event count misses alone.
pub const OFFCORE_MISSES: u64 = 1;

fn intel(core: Core, code: u64, extra: u64) -> Quantity {
    // Golden Cove's metrics charge these slots to the front end, though their work was dropped.
    const DROPPED: f64 = 0.01;
    // The part of Skylake's bad speculation in which nothing issues.
    const RECOVERY: f64 = 0.04;
    let slots = |share: f64| share * core.width();
    PerCycle(match (core, code) {
        (_, 0xc0 | 0x100 | 0x1c0) => return Instructions,
        (_, 0xc4 | 0x4c4) => return Branches,
        (_, 0xc5 | 0x4c5) => return Mispredicts,
        (_, 0x151 | 0xe124 | 0x8d1) => return L1dMisses,
        (_, 0x412e | 0x20d1) => return LlcMisses,
        (_, 0x1b7 | 0x12a) if extra == OFFCORE_MISSES => return LlcMisses,
        (_, 0x3c | 0x200 | 0x300 | 0x13c) => 1.0,
        (_, 0x4f2e | 0x1b7 | 0x12a) => LLC_LOADS,
        (_, 0x81d0) => LOADS,
        (_, 0x82d0) => STORES,
        (_, 0x283 | 0xe424 | 0x280) => L1I_MISSES,
        (_, 0xe08 | 0xe12) => DTLB_WALKS,
        (_, 0xe85 | 0xe11 | 0x481) => ITLB_WALKS,
        (_, 0x0104_01c3) => CLEARS,

        // The core's other thread idles all the time.
        (Core::Skylake, 0x23c) => 1.0,
        (Core::Skylake, 0x10e) => slots(RETIRING + BAD_SPECULATION - RECOVERY),
        (Core::Skylake | Core::GoldenCove, 0x2c2) => slots(RETIRING),
        (Core::Skylake, 0x19c) => slots(FRONTEND),
        (Core::Skylake, 0x0400_019c) => FETCH_LATENCY,
        (Core::Skylake, 0x10d | 0x0100_010d) => RECOVERY,
        (Core::Skylake, 0x4c2) => slots(HEAVY_OPERATIONS - RETIRING) + INSTRUCTIONS,
        // Stalls on loads and stores are 0.18 of 0.2 + 0.04 + 0.4 * 0.1 + 0.02 cycles.
        (Core::Skylake, 0x1400_14a3) => 0.16,
        (Core::Skylake, 0x40a6) => 0.02,
        (Core::Skylake, 0x0400_04a3) => 0.2,
        (Core::Skylake, 0x2a6) => 0.04,
        (Core::Skylake, 0x4a6) => 0.1,

        (Core::GoldenCove, 0x400 | 0x1a4) => slots(1.0),
        (Core::GoldenCove, 0x8000) => slots(RETIRING),
        (Core::GoldenCove, 0x8100) => slots(BAD_SPECULATION - DROPPED),
        (Core::GoldenCove, 0x8200 | 0x19c) => slots(FRONTEND + DROPPED),
        (Core::GoldenCove, 0x8300 | 0x2a4) => slots(BACKEND),
        (Core::GoldenCove, 0x8400 | 0x1c2) => slots(HEAVY_OPERATIONS),
        (Core::GoldenCove, 0x8500 | 0x8a4) => slots(MISPREDICT_SLOTS),
        (Core::GoldenCove, 0x8600) => slots(FETCH_LATENCY + DROPPED),
        (Core::GoldenCove, 0x8700 | 0x10a4) => slots(MEMORY_BOUND),
        (Core::GoldenCove, 0x10ad) => slots(DROPPED),

        (Core::Gracemont, 0xc2) => slots(RETIRING),
        (Core::Gracemont, 0x73) => slots(BAD_SPECULATION),
        (Core::Gracemont, 0x473) => slots(MISPREDICT_SLOTS),
        (Core::Gracemont, 0x373) => slots(BAD_SPECULATION - MISPREDICT_SLOTS),
        (Core::Gracemont, 0x71) => slots(FRONTEND),
        (Core::Gracemont, 0x7271) => slots(FETCH_LATENCY),
        (Core::Gracemont, 0x8d71) => slots(FRONTEND - FETCH_LATENCY),
        (Core::Gracemont, 0x74) => slots(BACKEND),
        (Core::Gracemont, 0x174) => slots(BACKEND - MEMORY_BOUND),
        _ => OTHER,
    })
}

fn amd(code: u64) -> Quantity {
    let slots = |share: f64| share * Core::Zen4.width();
    PerCycle(match code {
        0xc0 => return Instructions,
        0xc2 => return Branches,
        0xc3 => return Mispredicts,
        0xc860 => return L1dMisses,
        0x964 => return LlcMisses,
        0x76 | 0x1_0000_0120 => 1.0,
        0xff60 => LLC_LOADS,
        0x40 | 0x129 => LOADS,
        0x229 => STORES,
        0x429 => 0.0,
        0x81 => L1I_MISSES,
        0xff45 => L1_DTLB_MISSES,
        0xf045 => DTLB_WALKS,
        0xff85 => ITLB_WALKS,
        0xa9 => FRONTEND,
        0x96 => CLEARS,
        0xc1 => slots(RETIRING),
        0x7aa => slots(RETIRING + BAD_SPECULATION),
        0x1_0000_00c2 => slots(HEAVY_OPERATIONS),
        0x1_0000_01a0 => slots(FRONTEND),
        0x1_0600_01a0 => FETCH_LATENCY,
        0x1_0000_1ea0 => slots(BACKEND),
        0x1_0000_60a0 => 0.0,
        0x2d6 => BACKEND,
        0xa2d6 => MEMORY_BOUND,
        _ => OTHER,
    })
}

fn arm(core: Core, code: u64) -> Quantity {
    // A misprediction costs four cycles, which the core counts as stalls.
    let (in_front, in_back) = if core == Core::NeoverseV1 { (4.0, 0.0) } else { (1.0, 3.0) };
    // Before r0p3, N2 counts one stalled slot too many in every cycle.
    let erratum = if core == Core::EarlyNeoverseN2 { 1.0 } else { 0.0 };
    let frontend = core.width() * (FRONTEND + in_front * MISPREDICTS);
    let backend = core.width() * (BACKEND + in_back * MISPREDICTS);
    PerCycle(match code {
        0x39..=0x3f if core == Core::NeoverseN1 => 0.0,
        0x08 => return Instructions,
        0x21 | 0x12 => return Branches,
        0x10 | 0x22 => return Mispredicts,
        0x03 => return L1dMisses,
        0x37 => return LlcMisses,
        0x11 => 1.0,
        0x04 | 0x25 | 0x13 => LOADS,
        0x01 => L1I_MISSES,
        0x36 => LLC_LOADS,
        0x05 | 0x2f => L1_DTLB_MISSES,
        0x34 | 0x2d => DTLB_WALKS,
        0x35 => ITLB_WALKS,
        0x14 | 0x26 | 0x1b => INSTRUCTIONS,
        0x16 => L1D_MISSES,
        0x23 => FRONTEND,
        0x24 => BACKEND,
        0x3a => core.width() * RETIRING,
        0x3b => core.width() - frontend - backend,
        0x3d => backend,
        0x3e => frontend + erratum,
        0x3f => frontend + backend + erratum,
        _ => OTHER,
    })
}

fn apple(code: u64) -> Quantity {
    match code {
        0x02 => PerCycle(1.0),
        0x8c => Instructions,
        _ => PerCycle(OTHER),
    }
}
