//! The PMU types that every kernel has, and the refusal for when no hardware stands behind them.

use perfmon_abi::{Refusal, Status};

pub const TYPE_HARDWARE: u32 = 0;
pub const TYPE_SOFTWARE: u32 = 1;
pub const TYPE_TRACEPOINT: u32 = 2;
pub const TYPE_HW_CACHE: u32 = 3;
pub const TYPE_RAW: u32 = 4;
pub const TYPE_BREAKPOINT: u32 = 5;

pub fn no_pmu() -> Refusal {
    let cpuinfo =
        std::fs::read_to_string(crate::system::root().join("proc/cpuinfo")).unwrap_or_default();
    if cpuinfo.split_ascii_whitespace().any(|flag| flag == "hypervisor") {
        Refusal::new(Status::NOT_SUPPORTED, "this virtual machine has no PMU")
            .fix("turn on its virtual PMU, or use bare metal")
    } else {
        Refusal::new(Status::NOT_SUPPORTED, "the kernel found no PMU on this machine")
            .fix("in a virtual machine, turn on its virtual PMU; on a board, check the device tree")
    }
}
