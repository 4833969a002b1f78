//! Discovery's entry for a fuzzer.

use super::{properties, Machine};

/// The machine whose `/sys` and `/proc` are under `root`.
pub fn machine(root: &std::path::Path) -> Machine {
    Machine::under(root.into())
}

/// Reads all that discovery reads, and resolves each event that a PMU names.
pub fn discover(machine: &Machine) {
    properties::of(machine);
    machine.events();
    for pmu in machine.pmus() {
        for event in pmu.events() {
            let _ = machine.resolve(&format!("{}/{event}/", pmu.name()));
        }
    }
    for name in ["cycles", "L1-dcache-loads", "r11", "fixed:instructions_retired"] {
        let _ = machine.resolve(name);
    }
}
