//! Arm cores, by implementer and part number.

/// A core's design.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ArmCore {
    pub implementer: u8,
    pub part: u16,
    pub name: &'static str,
    /// What today's gator calls its PMU.
    pub gator: &'static str,
    /// Programmable counters, which a chip or a hypervisor may reduce.
    pub counters: u8,
}

impl ArmCore {
    pub fn find(implementer: u8, part: u16) -> Option<&'static Self> {
        CORES.iter().find(|core| (core.implementer, core.part) == (implementer, part))
    }

    /// Whether Linux or any version of gator calls this core's PMU `pmu`.
    pub fn is_called(&self, pmu: &str) -> bool {
        let stem = stem(pmu);
        let old_arm11 = stem == "11" && matches!(self.name, "ARM1136" | "ARM1156" | "ARM1176");
        old_arm11 || stem == self::stem(self.gator)
    }

    /// The event number of the cycle counter.
    pub fn cycle_event(&self) -> u64 {
        if self.gator.starts_with("ARMv6") || self.gator.starts_with("ARMv7") {
            0xff
        } else {
            0x11
        }
    }
}

/// The spellings differ only in case, punctuation and a prefix: `ARM_Cortex-A53`,
/// `ARMv8_Cortex_A53` and `armv8_cortex_a53` all give `cortexa53`.
fn stem(pmu: &str) -> String {
    let name = pmu.to_ascii_lowercase().replace(['_', '-', ' '], "");
    let prefixes = ["armv6", "armv7", "armv8", "armv9", "armarm", "arm"];
    prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name).to_owned()
}

const fn core(
    implementer: u8,
    part: u16,
    name: &'static str,
    gator: &'static str,
    counters: u8,
) -> ArmCore {
    ArmCore { implementer, part, name, gator, counters }
}

pub(super) const CORES: &[ArmCore] = &[
    core(0x41, 0xb02, "ARM11MPCore", "ARMv6_11mpcore", 3),
    core(0x41, 0xb36, "ARM1136", "ARMv6_1136", 3),
    core(0x41, 0xb56, "ARM1156", "ARMv6_1156", 3),
    core(0x41, 0xb76, "ARM1176", "ARMv6_1176", 3),
    core(0x41, 0xc05, "Cortex-A5", "ARMv7_Cortex_A5", 2),
    core(0x41, 0xc07, "Cortex-A7", "ARMv7_Cortex_A7", 4),
    core(0x41, 0xc08, "Cortex-A8", "ARMv7_Cortex_A8", 4),
    core(0x41, 0xc09, "Cortex-A9", "ARMv7_Cortex_A9", 6),
    core(0x41, 0xc0d, "Cortex-A12", "ARMv7_Cortex_A12", 6),
    core(0x41, 0xc0e, "Cortex-A17", "ARMv7_Cortex_A17", 6),
    core(0x41, 0xc0f, "Cortex-A15", "ARMv7_Cortex_A15", 6),
    core(0x41, 0xd01, "Cortex-A32", "ARMv8_Cortex_A32", 6),
    core(0x41, 0xd02, "Cortex-A34", "ARMv8_Cortex_A34", 6),
    core(0x41, 0xd03, "Cortex-A53", "ARMv8_Cortex_A53", 6),
    core(0x41, 0xd04, "Cortex-A35", "ARMv8_Cortex_A35", 6),
    core(0x41, 0xd05, "Cortex-A55", "ARMv8_Cortex_A55", 6),
    core(0x41, 0xd06, "Cortex-A65", "ARMv8_Cortex_A65", 6),
    core(0x41, 0xd07, "Cortex-A57", "ARMv8_Cortex_A57", 6),
    core(0x41, 0xd08, "Cortex-A72", "ARMv8_Cortex_A72", 6),
    core(0x41, 0xd09, "Cortex-A73", "ARMv8_Cortex_A73", 6),
    core(0x41, 0xd0a, "Cortex-A75", "ARMv8_Cortex_A75", 6),
    core(0x41, 0xd0b, "Cortex-A76", "ARMv8_Cortex_A76", 6),
    core(0x41, 0xd0c, "Neoverse-N1", "ARMv8_Neoverse_N1", 6),
    core(0x41, 0xd0d, "Cortex-A77", "ARMv8_Cortex_A77", 6),
    core(0x41, 0xd0e, "Cortex-A76AE", "ARMv8_Cortex_A76AE", 6),
    core(0x41, 0xd40, "Neoverse-V1", "ARMv8_Neoverse_V1", 6),
    core(0x41, 0xd41, "Cortex-A78", "ARMv8_Cortex_A78", 6),
    core(0x41, 0xd42, "Cortex-A78AE", "ARMv8_Cortex_A78AE", 6),
    core(0x41, 0xd43, "Cortex-A65AE", "ARMv8_Cortex_A65AE", 6),
    core(0x41, 0xd44, "Cortex-X1", "ARMv8_Cortex_X1", 6),
    core(0x41, 0xd46, "Cortex-A510", "ARMv8_Cortex_A510", 6),
    core(0x41, 0xd47, "Cortex-A710", "ARMv8_Cortex_A710", 6),
    core(0x41, 0xd48, "Cortex-X2", "ARMv8_Cortex_X2", 6),
    core(0x41, 0xd49, "Neoverse-N2", "ARMv8_Neoverse_N2", 6),
    core(0x41, 0xd4a, "Neoverse-E1", "ARMv8_Neoverse_E1", 6),
    core(0x41, 0xd4b, "Cortex-A78C", "ARMv8_Cortex_A78C", 6),
    core(0x41, 0xd4c, "Cortex-X1C", "ARMv8_Cortex_X1C", 6),
    core(0x41, 0xd4d, "Cortex-A715", "ARMv9_Cortex_A715", 6),
    core(0x41, 0xd4e, "Cortex-X3", "ARMv9_Cortex_X3", 6),
    core(0x41, 0xd4f, "Neoverse-V2", "ARMv9_Neoverse_V2", 6),
    core(0x41, 0xd80, "Cortex-A520", "ARMv9_Cortex_A520", 6),
    core(0x41, 0xd81, "Cortex-A720", "ARMv9_Cortex_A720", 6),
    core(0x41, 0xd82, "Cortex-X4", "ARMv9_Cortex_X4", 6),
    core(0x41, 0xd83, "Neoverse-V3AE", "ARMv9_Neoverse_V3AE", 6),
    core(0x41, 0xd84, "Neoverse-V3", "ARMv9_Neoverse_V3", 6),
    core(0x41, 0xd85, "Cortex-X925", "ARMv9_Cortex_X925", 6),
    core(0x41, 0xd87, "Cortex-A725", "ARMv9_Cortex_A725", 6),
    core(0x41, 0xd88, "Cortex-A520AE", "ARMv9_Cortex_A520AE", 6),
    core(0x41, 0xd89, "Cortex-A720AE", "ARMv9_Cortex_A720AE", 6),
    core(0x41, 0xd8a, "C1-Nano", "armv9_c1_nano", 20),
    core(0x41, 0xd8b, "C1-Pro", "armv9_c1_pro", 31),
    core(0x41, 0xd8c, "C1-Ultra", "armv9_c1_ultra", 31),
    core(0x41, 0xd8e, "Neoverse-N3", "ARMv9_Neoverse_N3", 6),
    core(0x41, 0xd90, "C1-Premium", "armv9_c1_premium", 31),
    core(0x51, 0x00f, "Scorpion", "ARMv7_Scorpion", 4),
    core(0x51, 0x02d, "ScorpionMP", "ARMv7_Scorpion_MP", 4),
    core(0x51, 0x049, "KraitSIM", "ARMv7_Krait", 4),
    core(0x51, 0x04d, "Krait", "ARMv7_Krait", 4),
    core(0x51, 0x06f, "Krait S4 Pro", "ARMv7_Krait", 4),
    core(0x6d, 0xd49, "Neoverse-N2", "ARMv8_Neoverse_N2", 6),
];
